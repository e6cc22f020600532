package test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	amqp "github.com/rabbitmq/amqp091-go"
)

// awaitNoQueue asks over HTTP, since a passive declaration would renew the queue's lease.
func (h *hub) awaitNoQueue(name string) {
	h.t.Helper()
	eventually(h.t, "the status of "+name, func() int {
		status, _ := h.request(http.MethodGet, nil, "queues", h.vhost, url.PathEscape(name))
		return status
	}, http.StatusNotFound)
}

func TestMQTTSessionKeepsItsSubscriptionsUntilACleanStart(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	d, publisher := h.device("d", kept), h.anyDevice()
	equal(t, "present at first", d.connack.SessionPresent, false)
	d.subscribeWith(9, mqttFilter{Topic: "t", QoS: 1})
	d.subscribe("dropped", 1).leave()
	publisher.publish("t", 1, "while away")

	d = h.device("d", kept)
	equal(t, "present on return", d.connack.SessionPresent, true)
	p := d.take()
	equal(t, "message", fmt.Sprint(string(p.Payload), " ", *p.Properties.SubscriptionIdentifier), "while away 9")
	equal(t, "reasons", d.unsubscribe("dropped"), []byte{0})
	equal(t, "reason after unsubscribing", publisher.offer(mqttPublish{Topic: "dropped", QoS: 1}), 0x10)
	d.leave()

	equal(t, "present at a clean start", h.device("d").connack.SessionPresent, false)
	equal(t, "reason after a clean start", publisher.offer(mqttPublish{Topic: "t", QoS: 1}), 0x10)
}

func TestMQTTUnacknowledgedMessagesComeAgainInOrder(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	d := h.device("d", kept).subscribe("t", 1)
	h.anyDevice().publish("t", 1, numbers(1, 3)...)
	d.take()
	unacknowledged := []*mqttPublish{d.delivery(), d.delivery()}
	d.leave()
	d = h.device("d", kept)
	for i, before := range unacknowledged {
		p := d.take()
		equal(t, "message", fmt.Sprint(string(p.Payload), p.Duplicate), fmt.Sprint(string(before.Payload), true))
		equal(t, "identifier", p.PacketID, departure[uint16]{before.PacketID, uint16(i + 1)}.want())
	}
}

func TestMQTTSessionsEnd(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	h.device("brief", keptFor(1)).subscribe("t", 1).leave()
	h.device("clean").subscribe("t", 1).vanish()
	shortened := h.device("shortened", kept).subscribe("t", 1)
	shortened.send(&packets.Disconnect{Properties: &mqttProperties{SessionExpiryInterval: new(uint32(1))}})
	for _, id := range []string{"brief", "clean", "shortened"} {
		h.awaitNoQueue("mqtt-subscription-" + id + "qos1")
		equal(t, id+" is present", h.device(id, kept).connack.SessionPresent, false)
	}
	equal(t, "the longest expiry", *h.anyDevice(keptFor(1<<32 - 1)).connack.Properties.SessionExpiryInterval, 86400)
}

func TestMQTTClientWhoseQueueIsDeletedIsToldToSubscribeAgain(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	d := h.device("d", kept).subscribe("t", 1)
	d.quiet()
	check(t, errorOf(h.guest().QueueDelete("mqtt-subscription-dqos1", false, false, false)))
	d.ending()
	equal(t, "present", h.device("d", kept).connack.SessionPresent, false)
}

func TestMQTTSessionIsResumedFromRabbitMQsDefinitions(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	c := h.guest()
	check(t, c.declareQueue("mqtt-subscription-movedqos1", flags{durable: true}, amqp.Table{"x-expires": int64(86400000)}))
	c.bind("mqtt-subscription-movedqos1", "amq.topic", "a.*")
	d := h.device("moved", kept)
	equal(t, "present", d.connack.SessionPresent, true)
	h.anyDevice().publish("a/b", 1, "x")
	d.expect("a/b x")
	equal(t, "reasons", d.unsubscribe("a/+"), []byte{0})
	equal(t, "reason after unsubscribing", h.anyDevice().offer(mqttPublish{Topic: "a/b", QoS: 1}), 0x10)
}

func TestMQTTTakeoverEndsTheOlderConnection(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	watcher := h.anyDevice().subscribe("wills", 1)
	older := h.device("d", kept, withWill("wills", 0)).subscribe("t", 1)
	newer := h.device("d", kept)
	equal(t, "reason", older.ending(), 0x8e)
	watcher.expect("wills gone")
	h.anyDevice().publish("t", 1, "x")
	newer.expect("t x")
}

func TestMQTTOneOfManyRivalsForAnIdentifierIsLeft(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	rivals := make([]*device, 20)
	for i := range rivals {
		rivals[i] = h.dialDevice()
	}
	for _, d := range rivals {
		d.send(h.connectPacket("d", kept), &packets.Subscribe{PacketID: 1, Subscriptions: []mqttFilter{{Topic: "t", QoS: 1}}})
	}
	ended := make(chan struct{})
	var readers sync.WaitGroup
	for _, d := range rivals {
		readers.Go(func() {
			for _, err := d.read(); err == nil; {
				_, err = d.read()
			}
			ended <- struct{}{}
		})
	}
	for range len(rivals) - 1 {
		receive(t, "the end of a rival", ended)
	}
	c := h.guest()
	eventually(t, "consumers", func() bool {
		return c.hasQueue("mqtt-subscription-dqos1") && c.counts("mqtt-subscription-dqos1").Consumers == 1
	}, true)
	equal(t, "present", h.device("d", kept).connack.SessionPresent, true)
	receive(t, "the end of the last", ended)
	readers.Wait()
}

func TestMQTTWillIsPublishedUnlessTheClientSaysGoodbye(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	watcher := h.anyDevice().subscribe("wills/+", 1)
	h.anyDevice(withWill("wills/polite", 0)).leave()
	h.anyDevice(withWill("wills/asked", 0)).send(&packets.Disconnect{ReasonCode: 4})
	watcher.expect("wills/asked gone")
	h.anyDevice(withWill("wills/lost", 0), func(p *mqttConnect) { p.WillRetain = true }).vanish()
	p := watcher.take()
	equal(t, "will", fmt.Sprintln(p.Topic, p.QoS, p.Properties.User), "wills/lost 1 [{k v}]\n")

	silent := h.anyDevice(withWill("wills/silent", 0), func(p *mqttConnect) { p.KeepAlive = 1 })
	equal(t, "reason for silence", silent.ending(), 0x8d)
	watcher.expect("wills/silent gone")
	equal(t, "the will is retained", h.anyDevice().subscribe("wills/lost", 1).take().Retain, true)
}

func TestMQTTDelayedWill(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	watcher := h.anyDevice().subscribe("wills/+", 1)
	h.device("returns", kept, withWill("wills/returns", 600)).vanish()
	h.device("returns", kept).leave()
	h.anyDevice(kept, withWill("wills/due", 1)).vanish()
	watcher.expect("wills/due gone")
	h.anyDevice(keptFor(0), withWill("wills/ended", 600)).vanish()
	watcher.expect("wills/ended gone")
	// Had the first will been left waiting, the end of its session would publish it.
	h.device("returns").leave()
	h.device("restarts", kept, withWill("wills/restarts", 600))
	h.device("restarts")
	if !isRabbitMQ { // which loses this one
		watcher.expect("wills/restarts gone")
	}
}

func TestMQTTPublishOfQoS2IsTakenOnceHoweverOftenItIsSent(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	subscriber, d := h.anyDevice().subscribe("t", 1), h.device("d", kept)
	message := &mqttPublish{Topic: "t", QoS: 2, PacketID: 7, Payload: []byte("once")}
	d.send(message, message)
	expectPacket[*packets.Pubrec](d)
	expectPacket[*packets.Pubrec](d)
	d = h.device("d", kept)
	d.send(message)
	expectPacket[*packets.Pubrec](d)
	equal(t, "reason", d.release(7), 0)
	equal(t, "reason the second time", d.release(7), 0x92)
	d.lastID = 6
	d.publish("t", 2, "another")
	subscriber.expect("t once", "t another")
}

// interruptQoS2 leaves a session with a delivery at each stage, and a publish that is not released.
func (h *hub) interruptQoS2() (d *device, released, unanswered *mqttPublish) {
	h.t.Helper()
	d = h.device("d", kept).subscribe("t", 2)
	h.anyDevice().publish("t", 2, "done", "released", "unanswered")
	done, released, unanswered := d.delivery(), d.delivery(), d.delivery()
	d.complete(done)
	d.send(&packets.Pubrec{PacketID: released.PacketID})
	expectPacket[*packets.Pubrel](d)
	d.send(&mqttPublish{Topic: "t", QoS: 2, PacketID: 99, Payload: []byte("own")})
	for range 2 { // its PUBREC and its delivery, in either order
		check(h.t, errorOf(d.read()))
	}
	return d, released, unanswered
}

func (h *hub) resumeQoS2(released, unanswered *mqttPublish) {
	h.t.Helper()
	d := h.device("d", kept)
	var got []string
	for range 3 {
		switch p, err := d.read(); {
		case err != nil:
			h.t.Fatal(err)
		case p.Type == packets.PUBLISH:
			again := p.Content.(*mqttPublish)
			got = append(got, fmt.Sprintln(again.PacketID, string(again.Payload), again.QoS, again.Duplicate))
		default:
			got = append(got, fmt.Sprintln(p.PacketID(), p.PacketType()))
		}
	}
	slices.Sort(got)
	equal(h.t, "what is sent again", got, []string{
		fmt.Sprintln(released.PacketID, "PUBREL"), fmt.Sprintln(unanswered.PacketID, "unanswered 2 true"), fmt.Sprintln(unanswered.PacketID+1, "own 2 true"),
	})
	d.send(&mqttPublish{Topic: "t", QoS: 2, PacketID: 99, Duplicate: true, Payload: []byte("own")})
	expectPacket[*packets.Pubrec](d)
	h.anyDevice().publish("t", 2, "new")
	d.expect("t new")
}

func TestMQTTDeliveriesOfQoS2GoOnFromWhereTheyWere(t *testing.T) {
	t.Parallel()
	run(t, "after a takeover", func(t *testing.T) {
		h := openLepusHub(t)
		_, released, unanswered := h.interruptQoS2()
		h.resumeQoS2(released, unanswered)
	})
	for _, kind := range []string{"classic", "quorum"} {
		run(t, "after a restart, from a "+kind+" queue", func(t *testing.T) {
			h := openOwnHub(t, t.TempDir(), settings{"mqtt.durable_queue_type": kind})
			d, released, unanswered := h.interruptQoS2()
			d.vanish()
			h.restart()
			check(t, h.guest().declareQueue("mqtt-subscription-dqos1", flags{durable: true}, amqp.Table{"x-queue-type": kind, "x-expires": 86400000}))
			h.resumeQoS2(released, unanswered)
		})
	}
}

func TestMQTTClientIsToldToLetGoOfAMessageThatIsGone(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	d := h.device("d", kept).subscribe("t", 2)
	h.anyDevice().publish("t", 2, "purged")
	id := d.delivery().PacketID
	d.leave()
	check(t, errorOf(h.guest().QueuePurge("mqtt-subscription-dqos1", false)))
	equal(t, "PUBREL's identifier", expectPacket[*packets.Pubrel](h.device("d", kept)).PacketID, id)
}

// Some clients hand a message over only at its PUBREL, which therefore cannot wait for a new publish.
func TestMQTTClientIsToldToLetGoThoughOtherMessagesComeAgain(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	d := h.device("d", kept).subscribe("t", 2)
	h.anyDevice().publish("t", 2, "gone", "left")
	gone, left := d.delivery(), d.delivery()
	d.leave()
	c := h.guest()
	check(t, c.get("mqtt-subscription-dqos1").Ack(false))
	c.awaitReady("mqtt-subscription-dqos1", 1)
	d = h.device("d", kept)
	equal(t, "PUBLISH's identifier", d.delivery().PacketID, left.PacketID)
	equal(t, "PUBREL's identifier", expectPacket[*packets.Pubrel](d).PacketID, gone.PacketID)
}

func TestMQTTSessionsAndWillsOutlastARestart(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, t.TempDir(), nil)
	watcher := h.device("watcher", kept).subscribe("a.b/+", 1).subscribe("wills/+", 1)
	watcher.subscribeWith(5, mqttFilter{Topic: "$share/g/jobs", QoS: 1})
	watcher.leave()
	h.device("brief", keptFor(2)).subscribe("t", 1).leave()
	h.device("polite", kept, withWill("wills/polite", 0)).leave()
	h.device("delayed", kept, withWill("wills/delayed", 600)).vanish()
	publisher := h.anyDevice()
	publisher.publish("a.b/c", 1, "before")
	publisher.retain("retained", "kept")
	publisher.retain("cleared", "x")
	publisher.retain("cleared", "")
	publisher.leave()
	h.restart()

	watcher, publisher = h.device("watcher", kept), h.anyDevice()
	watcher.expect("a.b/c before")
	publisher.publish("a/b/c", 1, "matches only in AMQP")
	publisher.publish("jobs", 1, "shared")
	equal(t, "the shared subscription's identifier", *watcher.take().Properties.SubscriptionIdentifier, 5)
	h.device("delayed")
	watcher.expect("wills/delayed gone")
	equal(t, "retained", h.retained("#"), []string{"retained kept"})
	h.awaitNoQueue("mqtt-subscription-briefqos1")
}

func TestMQTTClientsAreToldOfAShutdown(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", nil)
	d, stopped := h.anyDevice(kept).subscribe("t", 1), make(chan error, 1)
	go func() { stopped <- h.broker.Close() }()
	equal(t, "reason", d.ending(), 0x8b)
	d.vanish()
	check(t, receive(t, "the end of Close", stopped))
}

func TestMQTTSharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	one := func(p *mqttConnect) { p.Properties.ReceiveMaximum = new(uint16(1)) }
	publisher, auditor := h.anyDevice(), h.anyDevice().subscribe("$share/audit/jobs/+", 0)
	first, second := h.anyDevice(one).subscribe("$share/work/jobs/+", 1), h.anyDevice(one)
	equal(t, "granted QoS", second.subscribeWith(0, mqttFilter{Topic: "$share/work/jobs/+", QoS: 2}), []byte{1})
	first.quiet()
	second.quiet()
	publisher.publish("jobs/a", 1, "1", "2")
	got := []string{string(first.delivery().Payload), string(second.take().Payload)}
	equal(t, "what the members get", slices.Sorted(slices.Values(got)), []string{"1", "2"})
	publisher.publish("jobs/a", 1, "3", "4")
	second.expect("jobs/a 3", "jobs/a 4")
	first.vanish()
	second.expect("jobs/a " + got[0])
	for _, want := range []string{"1 0", "2 0"} {
		p := auditor.take()
		equal(t, "the other group's message", fmt.Sprint(string(p.Payload), " ", p.QoS), want)
	}
	equal(t, "reasons", second.unsubscribe("$share/work/jobs/+"), []byte{0})
	h.awaitNoQueue("mqtt-subscription-work/jobs/+-shared")
}

func TestMQTTSharedSubscriptionLastsAsLongAsAMembersSession(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	publisher := h.anyDevice()
	publisher.retain("jobs", "retained, and so not for a group")
	h.device("member", kept).subscribe("$share/g/jobs", 1).leave()
	h.anyDevice().subscribe("$share/g/jobs", 1).leave()
	publisher.publish("jobs", 1, "waiting")
	h.device("member", kept).expect("jobs waiting")
	h.device("member")
	equal(t, "reason after its last member's session", publisher.offer(mqttPublish{Topic: "jobs", QoS: 1}), 0x10)
}

func TestMQTTSessionsAreLimited(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{"mqtt.max_sessions": "1"})
	h.device("first", kept).leave()
	equal(t, "reason beyond the limit", h.attempt("second", kept).connack.ReasonCode, 0x97)
	equal(t, "reasons for a group", h.device("second").subscribeWith(0, mqttFilter{Topic: "$share/g/t"}), []byte{0x97})
	h.device("first", kept).leave()
	h.device("first").leave()
	h.device("second", kept)
}

func TestMQTTMessageThatAwaitsTheWindowExpiresAndIsNoDuplicate(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	narrow := func(p *mqttConnect) { p.Properties.ReceiveMaximum = new(uint16(1)) }
	d, publisher := h.device("d", kept, narrow).subscribe("t", 2), h.anyDevice()
	publisher.publish("t", 2, "first")
	first := d.delivery()
	// Its message leaves the queue, which hands over the next, and its identifier still fills the window.
	d.send(&packets.Pubrec{PacketID: first.PacketID})
	expectPacket[*packets.Pubrel](d)
	publisher.publishMessage(mqttPublish{Topic: "t", QoS: 1, Payload: []byte("brief"), Properties: &mqttProperties{MessageExpiry: new(uint32(0))}})
	publisher.publish("t", 2, "second")
	publisher.publish("t", 1, "third")
	d.send(&packets.Pubcomp{PacketID: first.PacketID})
	second := d.delivery()
	equal(t, "after the one that has expired", string(second.Payload), "second")
	d.send(&packets.Pubrec{PacketID: second.PacketID})
	expectPacket[*packets.Pubrel](d)
	d.leave()

	d = h.device("d", kept, narrow)
	d.send(&packets.Pubcomp{PacketID: expectPacket[*packets.Pubrel](d).PacketID})
	third := d.take()
	equal(t, "what was never sent", fmt.Sprint(string(third.Payload), " ", third.Duplicate), "third false")
}

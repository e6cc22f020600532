package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestClassicQueueIsRefusedAndKeptWhileItsNodeIsDown(t *testing.T) {
	sites := startSites(t, 3)
	home, c := sites[2], sites[0].connect()
	queue := home.connect().queueWith(flags{durable: true}, nil)
	source, held := c.queueWith(flags{durable: true}, deadLettersTo(queue)), c.queueWith(flags{durable: true}, nil)
	equal(t, "taken", []bool{c.isTaken(queue, "before"), c.isTaken(source, "dead"), c.isTaken(held, "held")}, []bool{true, true, true})
	home.connect().get(held)
	cancelled, consumer := c.NotifyCancel(make(chan string, 1)), c.consume(queue, manualAck)
	late := consumer.expect("before")

	home.Stop()
	equal(t, "cancelled", receive(t, "a cancel", cancelled), consumer.tag)
	check(t, late.Ack(false))
	equal(t, "taken", c.isTaken(queue, "meanwhile"), false)
	equal(t, "state", sites[0].view(queue).State, "down")
	other := c.sibling()
	other.refused(other.declareQueue(queue, flags{durable: true}, nil), replyf(404, "NOT_FOUND - home node of queue '%s' in vhost '/' is down or inaccessible", queue))
	check(t, c.get(source).Reject(false))
	c.consume(held, noAck).expect("held*")

	home.Start()
	sites[0].awaitRunning(3)
	c.consume(queue, noAck).expect("before*", "dead")
}

func TestConsumersCarryOnUnderANewLeader(t *testing.T) {
	sites := startSites(t, 3)
	founder := sites[0].connect()
	queue := founder.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": "quorum"})
	stream := founder.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": "stream"})
	founder.counts(queue) // which waits for a leader
	leader := sites[0].view(queue).Leader
	at := slices.IndexFunc(sites, func(s site) bool { return s.Name == leader })
	sites[0], sites[at] = sites[at], sites[0]
	c := sites[1].connect()
	c.publish("", stream, "too early")
	check(t, c.Qos(2, 0, false))
	consumer, reader := c.consume(queue, manualAck), c.consume(stream, manualAck)
	c.publish("", queue, "1", "2", "3")
	late := consumer.expect("1", "2")
	for _, name := range []string{queue, stream} {
		sites[2].awaitReplicas(name, 3)
		equal(t, "members", len(sites[2].view(name).Online), 3)
	}

	sites[0].Stop()
	sites[1].awaitRunning(2)
	sites[2].awaitRunning(2)
	other := sites[2].connect()
	eventually(t, "a publish is taken", func() bool { return other.isTaken(stream, "later") }, true)
	reader.expect("later")
	eventually(t, "consumers", func() int { return other.counts(queue).Consumers }, 1)
	check(t, late.Ack(true))
	for _, want := range numbers(1, 3) {
		d := consumer.next()
		equal(t, "delivery", string(d.Body), want)
		check(t, d.Ack(false))
	}
	status, _ := sites[1].operator().request(http.MethodGet, nil, "health", "checks", "node-is-quorum-critical")
	equal(t, "status of the check", status, http.StatusServiceUnavailable)
	out := sites[1].ctl(0, "quorum_status", queue)
	equal(t, out, strings.Contains(out, sites[0].Name+"    noproc") && strings.Contains(out, " leader "), true)
	response, err := http.Get(strings.Replace(sites[1].ManagementURL(), "//", "//guest:guest@", 1) + "/metrics")
	check(t, err)
	metrics, err := io.ReadAll(response.Body)
	check(t, errors.Join(err, response.Body.Close()))
	http.DefaultClient.CloseIdleConnections()
	equal(t, "a peer is unreachable", strings.Contains(string(metrics), "\nrabbitmq_unreachable_cluster_peers_count 1\n"), true)

	sites[2].Stop()
	equal(t, "taken by a minority", c.isTaken(queue, "alone"), false)
}

func TestQueueKeepsItsConsumerAndMessagesAsMirroringComesAndGoes(t *testing.T) {
	sites := startSites(t, 3)
	c := sites[0].connect()
	queue := c.queueWith(flags{durable: true}, nil)
	check(t, c.Qos(2, 0, false))
	consumer := c.consume(queue, manualAck)
	equal(t, "taken", []bool{c.isTaken(queue, "1"), c.isTaken(queue, "2"), c.isTaken(queue, "3")}, []bool{true, true, true})
	late := consumer.expect("1", "2")
	other, o := sites[1].connect(), sites[1].operator()
	c.queueWith(flags{durable: true}, nil) // with two to lead, the node gives up the older
	o.put(object{"pattern": "^test-", "definition": object{"ha-mode": "all"}}, "policies", "%2F", "ha")
	eventually(t, "another node leads", func() bool {
		o.request(http.MethodPost, nil, "rebalance", "queues")
		leader := sites[1].view(queue).Leader
		return leader != "" && leader != sites[0].Name
	}, true)
	eventually(t, "consumers", func() int { return other.counts(queue).Consumers }, 1)
	check(t, late.Ack(true))
	for _, want := range numbers(1, 3) {
		d := consumer.next()
		equal(t, "delivery", string(d.Body), want)
		check(t, d.Ack(false))
	}
	check(t, c.Close())

	equal(t, "taken", other.isTaken(queue, "mirrored"), true)
	o.delete("policies", "%2F", "ha")
	eventually(t, "the home is the only member", func() bool {
		v := sites[1].view(queue)
		return v.Leader == sites[0].Name && len(v.Lag) == 1
	}, true)
	equal(t, "taken", other.isTaken(queue, "alone"), true)
	sites[0].Stop()
	sites[0].Start()
	sites[1].awaitRunning(3)
	other.drain(queue, "mirrored*", "alone*")
}

func TestDrainedNodeTakesNoClientsAndLeadsNothingUntilItIsRevived(t *testing.T) {
	sites := startSites(t, 3)
	node, other := sites[0], sites[1]
	c, stays, o := node.connect(), other.connect(), node.operator()
	queue := c.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": "quorum"})
	consumer := stays.consume(queue, noAck)
	stomp, device := o.dialSTOMP().logIn(), (&hub{operator: o}).anyDevice()
	health := func(want int) {
		t.Helper()
		for _, check := range []string{"is-in-service", "ready-to-serve-clients", "protocol-listener/amqp,mqtt,stomp"} {
			status, _ := o.request(http.MethodGet, nil, "health", "checks", check)
			equal(t, check, status, want)
		}
	}
	node.ctl(0, "await_online_quorum_plus_one")

	node.ctl(0, "drain")
	equal(t, "the close", c.refusal(nil), replyf(320, "CONNECTION_FORCED - Node was put into maintenance mode"))
	equal(t, "MQTT's reason", device.ending(), 0x98)
	equal(t, "STOMP's error", strings.Contains(fmt.Sprint(stomp.refusal()), "maintenance mode"), true)
	equal(t, "listeners", node.AddrsOf("amqp", "mqtt", "stomp", "http/web-mqtt", "http/web-stomp"), nil)
	health(http.StatusServiceUnavailable)
	equal(t, "it leads", other.view(queue).Leader == node.Name, false)
	eventually(t, "a publish is taken", func() bool { return stays.isTaken(queue, "meanwhile") }, true)
	consumer.expect("meanwhile")
	equal(t, "status", strings.Contains(node.ctl(0, "status"), "Is under maintenance?: true"), true)
	equal(t, "the cluster's", strings.Contains(other.ctl(0, "cluster_status"), node.Name+", status: marked for maintenance"), true)
	eventually(t, "the others are needed", func() int {
		status, _ := other.operator().request(http.MethodGet, nil, "health", "checks", "node-is-quorum-critical")
		return status
	}, http.StatusServiceUnavailable)
	out := other.ctl(69, "check_if_node_is_quorum_critical")
	equal(t, out, strings.Contains(out, queue+"' in vhost '/' would lose quorum") && strings.Contains(out, "rabbitmq_metadata would"), true)
	for range 2 {
		name := stays.queueWith(flags{}, amqp.Table{"x-queue-leader-locator": "balanced"})
		equal(t, "it is given a queue", other.view(name).Node == node.Name, false)
	}

	node.ctl(0, "revive")
	health(http.StatusOK)
	equal(t, "taken", node.connect().isTaken(queue, "again"), true)
	other.ctl(0, "await_online_quorum_plus_one")
}

func TestAlarmOnOneNodeBlocksThePublishersOfAll(t *testing.T) {
	sites := startSites(t, 2)
	a, b := sites[0], sites[1]
	c := a.connect()
	queue, blocked := c.queue(), c.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	health := func(check string) int {
		status, _ := a.operator().request(http.MethodGet, nil, "health", "checks", check)
		return status
	}
	b.Stop()
	b.Config.Settings["disk_free_limit.absolute"] = "1000000GB"
	b.Start()
	eventually(t, "alarms", func() int { return health("alarms") }, http.StatusServiceUnavailable)
	equal(t, "local alarms", health("local-alarms"), http.StatusOK)
	check(t, c.Publish("", queue, false, false, amqp.Publishing{Body: []byte("waits")}))
	equal(t, "notice", receive(t, "a block", blocked), amqp.Blocking{Active: true, Reason: "low on disk"})
	b.Stop()
	a.connect().consume(queue, noAck).expect("waits")
}

func TestNoPublishIsRefusedOrDoubledWhileQueuesAreMirroredAndRebalanced(t *testing.T) {
	// A disk that stalls in the midst of a handover leads to an election, which may nack.
	var err error
	for range 3 {
		if err = publishWhileRebalancing(t); err == nil {
			return
		}
	}
	t.Fatal(err)
}

// publishWhileRebalancing returns why a publish was not confirmed, and fails the test for all else.
func publishWhileRebalancing(t *testing.T) error {
	sites := startSites(t, 3)
	home, c, o := sites[0].connect(), sites[1].connect(), sites[2].operator()
	queues := []string{home.queueWith(flags{durable: true}, nil), home.queueWith(flags{durable: true}, nil), home.queueWith(flags{durable: true}, nil)}
	exchange := c.exchange("fanout")
	for _, queue := range queues {
		c.bind(queue, exchange, "")
	}
	check(t, c.Confirm(false))
	publishing, stop := context.WithCancel(t.Context())
	published, outcome := 0, make(chan error, 1)
	go func() {
		var err error
		for pace := time.Tick(time.Millisecond); err == nil && publishing.Err() == nil; <-pace {
			published++
			confirm, failure := c.PublishWithDeferredConfirm(exchange, "", false, false, amqp.Publishing{Body: []byte(strconv.Itoa(published))})
			if err = failure; err == nil && !confirm.Wait() {
				err = fmt.Errorf("message %d was nacked", published)
			}
		}
		outcome <- err
	}()

	o.put(object{"pattern": "^test-", "definition": object{"ha-mode": "all"}}, "policies", "%2F", "ha")
	eventually(t, "leaders", func() int {
		o.request(http.MethodPost, nil, "rebalance", "queues")
		leaders := map[string]bool{}
		for _, queue := range queues {
			leaders[sites[2].view(queue).Leader] = true
		}
		delete(leaders, "")
		return len(leaders)
	}, 3)
	stop()
	if err := receive(t, "the last confirm", outcome); err != nil {
		return err
	}
	for _, queue := range queues {
		for consumer, n := c.consume(queue, noAck), 1; n <= published; n++ {
			equal(t, "message", string(consumer.next().Body), strconv.Itoa(n))
		}
		equal(t, "left over", c.counts(queue).Messages, 0)
	}
	return nil
}

func TestMQTTSessionsOfANodeThatIsDownEndAllTheSame(t *testing.T) {
	sites := startSites(t, 3)
	hubAt := func(i int) *hub { return &hub{operator: sites[i].operator()} }
	watcher := hubAt(1).anyDevice().subscribe("wills", 1)
	hubAt(0).device("d", keptFor(2), withWill("wills", 2))
	sites[0].Stop()
	watcher.expect("wills gone")
	equal(t, "present", hubAt(2).device("d", kept).connack.SessionPresent, false)
}

package test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

// retained returns the few messages that a new subscriber is sent, as "topic payload".
func (h *hub) retained(filter string) (got []string) {
	h.t.Helper()
	end := "$end/" + rand.Text()
	d := h.anyDevice().subscribe(end, 0).subscribe(filter, 0)
	d.send(&mqttPublish{Topic: end})
	for p := d.take(); p.Topic != end; p = d.take() {
		equal(h.t, "retain flag", p.Retain, true)
		got = append(got, p.Topic+" "+string(p.Payload))
	}
	d.leave()
	return got
}

// awaitRetained waits for what the topic t has. That allows for RabbitMQ, which acknowledges a message before it retains it.
func (h *hub) awaitRetained(want string) {
	h.t.Helper()
	eventually(h.t, "retained", func() string { return strings.Join(h.retained("t"), ",") }, want)
}

func TestMQTTRetainedMessageIsReplacedAndCleared(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	publisher := h.anyDevice()
	publisher.retain("t", "old")
	publisher.publishMessage(mqttPublish{Topic: "t", QoS: 1, Retain: true, Payload: []byte("new"), Properties: richProperties()})
	publisher.publish("t", 1, "not retained")
	h.awaitRetained("t new")
	p := h.anyDevice().subscribe("t", 1).take()
	equal(t, "QoS and retain flag", fmt.Sprint(p.QoS, p.Retain), "1 true")
	equal(t, "properties", p.Properties, richProperties())
	publisher.retain("t", "")
	h.awaitRetained("")
}

func TestMQTTRetainHandling(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	publisher := h.anyDevice()
	publisher.retain("t", "x")
	h.awaitRetained("t x")
	for handling, want := range [][2]bool{{true, true}, {true, false}, {false, false}} {
		d := h.anyDevice()
		for _, sent := range want {
			if d.subscribeWith(0, mqttFilter{Topic: "t", RetainHandling: byte(handling)}); sent {
				d.expect("t x")
			}
			d.quiet()
		}
	}
}

func TestMQTTRetainedMessagesAnswerWildcards(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	publisher := h.anyDevice()
	for _, topic := range []string{"a/2/t", "a/1/t", "a/1/h", "a", "$a/1/t"} {
		publisher.retain(topic, "x")
	}
	for filter, want := range map[string][]string{"+/+/t": {"a/1/t x", "a/2/t x"}, "a/#": {"a x", "a/1/h x", "a/1/t x", "a/2/t x"}, "$a/#": {"$a/1/t x"}} {
		equal(t, "retained for "+filter, h.retained(filter), departure[[]string]{want, nil}.want())
	}
}

func TestMQTTRetainedMessageExpires(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	publisher := h.anyDevice()
	publisher.retain("t", "lasting")
	h.awaitRetained("t lasting")
	publisher.publishMessage(mqttPublish{Topic: "t", QoS: 1, Retain: true, Payload: []byte("brief"), Properties: &mqttProperties{MessageExpiry: new(uint32(1))}})
	h.awaitRetained("")
}

func TestMQTTManyRetainedMessagesAllArrive(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	const count = 3000
	publisher, payload := h.anyDevice(), randomBytes(1000)
	for n := range count {
		publisher.send(&mqttPublish{Topic: fmt.Sprintf("t/%04d", n), QoS: 1, PacketID: publisher.nextID(), Retain: true, Payload: payload})
	}
	for range count {
		expectPacket[*packets.Puback](publisher)
	}
	for qos := range byte(2) {
		d := h.anyDevice()
		d.subscribeWith(3, mqttFilter{Topic: "t/+", QoS: qos})
		for n := range count {
			p := d.take()
			equal(t, "message", fmt.Sprintln(p.Topic, p.QoS, p.Retain, *p.Properties.SubscriptionIdentifier), fmt.Sprintf("t/%04d %d true 3\n", n, qos))
		}
	}
}

func (h *hub) metrics() string {
	request, err := http.NewRequest(http.MethodGet, h.api+"/metrics", nil)
	check(h.t, err)
	request.Close = true
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	check(h.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(h.t, err)
	return string(text)
}

func TestMQTTRetainedMessagesAreLimited(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{"mqtt.retained_message_store.max_messages": "2", "mqtt.retained_message_store.max_size_bytes": "1000"})
	d, large := h.anyDevice(), randomBytes(1000)
	d.retain("a", "1")
	d.retain("b", "1")
	equal(t, "reason for a third", d.offer(mqttPublish{Topic: "c", QoS: 1, Retain: true, Payload: []byte("1")}), 0x97)
	equal(t, "reason for a large one", d.offer(mqttPublish{Topic: "a", QoS: 1, Retain: true, Payload: large}), 0x97)
	d.retain("b", "2")
	equal(t, "retained", h.retained("#"), []string{"a 1", "b 2"})
	d.publishMessage(mqttPublish{Topic: "a", Retain: true, Payload: large})
	d.retain("c", "1")
	equal(t, "retained after one of QoS 0 that has no room", h.retained("#"), []string{"b 2", "c 1"})

	h.anyDevice(kept)
	metrics := h.metrics()
	for _, line := range []string{"lepus_mqtt_retained_messages 2", "lepus_mqtt_sessions 1", `rabbitmq_global_messages_received_total{protocol="mqtt50"}`} {
		equal(t, "the metrics have "+line, strings.Contains(metrics, line), true)
	}
}

func TestMQTTStateGoesWithItsVHost(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, t.TempDir(), nil)
	d := h.device("d", kept)
	d.retain("t", "x")
	h.delete("vhosts", h.vhost)
	equal(t, "reason", d.ending(), 0x98)
	d.vanish()
	h.put(object{}, "vhosts", h.vhost)
	h.grant("guest", everything)
	equal(t, "retained", h.retained("#"), nil)
	h.restart()
	equal(t, "retained after a restart", h.retained("#"), nil)
	equal(t, "present", h.device("d", kept).connack.SessionPresent, false)
}

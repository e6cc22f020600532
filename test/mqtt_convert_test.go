package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"
	amqp "github.com/rabbitmq/amqp091-go"
)

func richProperties() *mqttProperties {
	return &mqttProperties{
		PayloadFormat: new(byte(1)), ContentType: "text/plain", ResponseTopic: "back/here", CorrelationData: []byte("42"),
		User: []packets.User{{Key: "z", Value: "1"}, {Key: "a", Value: "é"}, {Key: "z", Value: "2"}},
	}
}

func TestMQTTPropertiesReachMQTTUntouched(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber := h.anyDevice().subscribe("t", 1)
	older, inbox := h.paho3(4, "older", true)
	awaitToken(t, older.Subscribe("t", 1, nil))
	h.anyDevice().publishMessage(mqttPublish{Topic: "t", QoS: 1, Payload: []byte("text"), Properties: richProperties()})
	equal(t, "properties", subscriber.take().Properties, richProperties())
	equal(t, "payload in MQTT 3.1.1", string(receive(t, "a message", inbox).Payload()), "text")
}

func TestMQTTMessageReachesAMQP(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	c := h.guest()
	check(t, c.declareQueue("q", flags{durable: true}, nil))
	c.bind("q", "amq.topic", "a.*.c")
	publisher, properties := h.anyDevice(), richProperties()
	properties.MessageExpiry = new(uint32(600))
	publisher.publishMessage(mqttPublish{Topic: "a/b/c", QoS: 1, Payload: []byte("text"), Properties: properties})
	d := c.get("q")
	delete(d.Headers, "timestamp_in_ms")
	equal(t, "message", fmt.Sprintln(d.Exchange, d.RoutingKey, d.DeliveryMode, d.ContentType, d.CorrelationId, d.Expiration, d.Headers, string(d.Body)),
		"amq.topic a.b.c 2 text/plain 42 600000 map[a:é x-reply-to-topic:back.here z:1] text\n")

	publisher.publishMessage(mqttPublish{Topic: "a.x/c", Properties: &mqttProperties{CorrelationData: []byte{255}}})
	c.awaitReady("q", 1)
	d = c.get("q")
	equal(t, "message", fmt.Sprintln(d.RoutingKey, d.DeliveryMode, d.CorrelationId, d.Headers), "a.x.c 1  map[x-correlation-id:\xff]\n")
}

func TestAMQPMessageReachesMQTT(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber, c := h.anyDevice().subscribe("a/+", 1).subscribe("with.dot", 1), h.guest()
	c.publishMessages("amq.topic", "a.b", amqp.Publishing{
		DeliveryMode: amqp.Persistent, ContentType: "text/plain", CorrelationId: "42", Expiration: "600000", Body: []byte("text"),
		Headers: amqp.Table{"x-reply-to-topic": "back.here", "n": int32(-7), "f": 1.5, "b": true, "v": nil, "list": []any{1}, "raw": "\xff"},
	})
	p := subscriber.take()
	slices.SortFunc(p.Properties.User, func(a, b packets.User) int { return strings.Compare(a.Key, b.Key) })
	equal(t, "message", fmt.Sprint(p.Topic, " ", p.QoS, " ", string(p.Payload)), "a/b 1 text")
	equal(t, "properties", p.Properties, &mqttProperties{
		ContentType: "text/plain", ResponseTopic: "back/here", CorrelationData: []byte("42"),
		User: []packets.User{{Key: "b", Value: "true"}, {Key: "f", Value: "1.50000000000000000000e+00"}, {Key: "n", Value: "-7"}, {Key: "v"}},
	})
	c.publish("amq.topic", "with.dot", "transient")
	p = subscriber.take()
	equal(t, "message", fmt.Sprint(p.Topic, " ", p.QoS), "with/dot 0")
	c.publish("amq.topic", "a.#", "no topic has a wildcard")
	equal(t, "topic", subscriber.take().Topic, departure[string]{"a/_", "a/#"}.want())
}

func TestMQTTAndAMQP10ConvertEachOthersProperties(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	c, c10, d := h.guest(), h.as10("guest", "guest"), h.anyDevice().subscribe("down/+", 1)
	check(t, c.declareQueue("q", flags{durable: true}, nil))
	c.bind("q", "amq.topic", "up.*")
	properties := richProperties()
	properties.User = append(properties.User, packets.User{Key: "x-hop", Value: "3"})
	d.publishMessage(mqttPublish{Topic: "up/1", QoS: 1, Payload: []byte("text"), Properties: properties})
	m := c10.receiver(addressOf("q")).next()
	equal(t, "message in AMQP 1.0",
		fmt.Sprintln(m.Header.Durable, m.Annotations, *m.Properties.ReplyTo, m.Properties.CorrelationID, *m.Properties.ContentType, m.ApplicationProperties, string(m.GetData())),
		"true map[x-exchange:amq.topic x-hop:3 x-routing-key:up.1] /exchanges/amq.topic/back.here [52 50] text/plain map[a:é z:1] text\n")

	sender := c10.sender("/exchanges/amq.topic/down.1")
	sender.sendMessage(&amqp10.Message{
		Header: &amqp10.MessageHeader{Durable: true}, Annotations: amqp10.Annotations{"x-hop": int64(3)}, Data: [][]byte{[]byte("te"), []byte("xt")},
		Properties:            &amqp10.MessageProperties{ReplyTo: new("/exchanges/amq.topic/back.h%C3%A9re"), CorrelationID: uint64(42), ContentType: new("text/plain")},
		ApplicationProperties: map[string]any{"b": true},
	})
	p := d.take()
	equal(t, "message in MQTT", fmt.Sprint(p.Topic, " ", p.QoS, " ", string(p.Payload)), "down/1 1 text")
	equal(t, "properties", p.Properties, &mqttProperties{
		ContentType: "text/plain", ResponseTopic: "back/hére", CorrelationData: []byte("42"), User: []packets.User{{Key: "x-hop", Value: "3"}, {Key: "b", Value: "true"}},
	})
	sender.sendMessage(&amqp10.Message{Header: &amqp10.MessageHeader{}, Value: "v"})
	p = d.take()
	equal(t, "a value in MQTT", fmt.Sprintf("%d %s %x", p.QoS, p.Properties.ContentType, p.Payload), "0 message/vnd.rabbitmq.amqp 005377a10176")
}

func TestMQTTMessageThatDiesKeepsItsPropertiesUnderItsNewTopic(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	c, d := h.guest(), h.anyDevice().subscribe("dead/letters", 1)
	check(t, c.declareQueue("q", flags{durable: true}, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "dead.letters"}))
	c.bind("q", "amq.topic", "a.b")
	properties := richProperties()
	properties.MessageExpiry = new(uint32(600))
	h.anyDevice().publishMessage(mqttPublish{Topic: "a.b", QoS: 1, Properties: properties})
	p := d.take()
	equal(t, "topic", p.Topic, "dead/letters")
	equal(t, "properties", p.Properties, richProperties())
}

package test

import (
	"crypto/rand"
	"net"
	"strconv"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"
	amqp "github.com/rabbitmq/amqp091-go"
)

// A parcel is what every protocol can say of a message.
type parcel struct{ body, contentType, colour string }

// A speaker uses one protocol for the key WORD.x of amq.topic.
type speaker struct {
	publish   func(h *hub, word string, p parcel)
	subscribe func(h *hub, word string) (next func() parcel)
}

var speakers = map[string]speaker{
	"AMQP 0-9-1": {
		func(h *hub, word string, p parcel) {
			h.guest().publishMessages("amq.topic", word+".x", amqp.Publishing{Body: []byte(p.body), ContentType: p.contentType, Headers: amqp.Table{"colour": p.colour}})
		},
		func(h *hub, word string) func() parcel {
			consumer := h.guest().consume(h.topicQueue(word), noAck)
			return func() parcel {
				d := consumer.next()
				colour, _ := d.Headers["colour"].(string)
				return parcel{string(d.Body), d.ContentType, colour}
			}
		},
	},
	"AMQP 1.0": {
		func(h *hub, word string, p parcel) {
			m := text10(p.body)
			m.Properties, m.ApplicationProperties = &amqp10.MessageProperties{ContentType: &p.contentType}, map[string]any{"colour": p.colour}
			h.as10("guest", "guest").sender("/exchanges/amq.topic/" + word + ".x").sendMessage(m)
		},
		func(h *hub, word string) func() parcel {
			receiver := h.as10("guest", "guest").receiver(addressOf(h.topicQueue(word)))
			return func() parcel {
				m := receiver.next()
				colour, _ := m.ApplicationProperties["colour"].(string)
				return parcel{string(m.GetData()), *m.Properties.ContentType, colour}
			}
		},
	},
	"MQTT":      mqttSpeaker(plainly("mqtt")),
	"Web MQTT":  mqttSpeaker(byWebSocket("http/web-mqtt", "mqtt")),
	"STOMP":     stompSpeaker(plainly("stomp")),
	"Web STOMP": stompSpeaker(byWebSocket("http/web-stomp", "v12.stomp")),
}

func (h *hub) topicQueue(word string) string {
	c := h.guest()
	check(h.t, c.declareQueue(word, flags{durable: true}, nil))
	c.bind(word, "amq.topic", word+".*")
	return word
}

func plainly(listener string) func(*hub) net.Conn {
	return func(h *hub) net.Conn { return dialAddress(h.t, "tcp", h.addressOf(listener)) }
}

func byWebSocket(listener, subprotocol string) func(*hub) net.Conn {
	return func(h *hub) net.Conn { return webSocketOver(h.t, plainly(listener)(h), nil, subprotocol) }
}

func mqttSpeaker(dial func(*hub) net.Conn) speaker {
	connect := func(h *hub) *device { return (&device{t: h.t, socket: dial(h)}).open(h.connectPacket(rand.Text())) }
	return speaker{
		func(h *hub, word string, p parcel) {
			properties := &mqttProperties{ContentType: p.contentType, User: []packets.User{{Key: "colour", Value: p.colour}}}
			connect(h).publishMessage(mqttPublish{Topic: word + "/x", QoS: 1, Payload: []byte(p.body), Properties: properties})
		},
		func(h *hub, word string) func() parcel {
			d := connect(h).subscribe(word+"/+", 1)
			return func() parcel {
				m := d.take()
				p := parcel{body: string(m.Payload), contentType: m.Properties.ContentType}
				for _, property := range m.Properties.User {
					if property.Key == "colour" {
						p.colour = property.Value
					}
				}
				return p
			}
		},
	}
}

func stompSpeaker(dial func(*hub) net.Conn) speaker {
	connect := func(h *hub) *stompClient { return stompOver(h.t, dial(h)).logIn("host:" + h.vhost) }
	return speaker{
		func(h *hub, word string, p parcel) {
			connect(h).call("SEND", p.body, "destination:/topic/"+word+".x", "content-type:"+p.contentType, "colour:"+p.colour, "content-length:"+strconv.Itoa(len(p.body)))
		},
		func(h *hub, word string) func() parcel {
			c := connect(h)
			c.subscribe("s", "/topic/"+word+".*")
			return func() parcel {
				f := c.await("MESSAGE")
				return parcel{f.body, f.headers["content-type"], f.headers["colour"]}
			}
		},
	}
}

func TestEveryProtocolReachesEveryOther(t *testing.T) {
	t.Parallel()
	for from, sender := range speakers {
		run(t, from, func(t *testing.T) {
			h := openHub(t)
			for to, receiver := range speakers {
				word := rand.Text()
				next := receiver.subscribe(h, word)
				for _, body := range []string{"\x00\xff\r\n", strings.Repeat("large", 40_000)} {
					want := parcel{body, "application/octet-stream", "grün"}
					sender.publish(h, word, want)
					if got := next(); got != want {
						t.Errorf("%s gets %.40q, want %.40q", to, got, want)
					}
				}
			}
		})
	}
}

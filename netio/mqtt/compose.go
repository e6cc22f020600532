package mqtt

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// readProperties gives a message those of a PUBLISH or a will that go on to its subscribers.
func (st *station) readProperties(native *convert.MQTTMessage, ps mqtt.Properties) {
	st.passed = st.passed[:0]
	for p := range ps.All() {
		switch p.ID {
		case mqtt.MessageExpiry:
			native.Expires, native.Expiry, native.Since = true, p.Number, st.shard.Now()/int64(time.Millisecond)
		case mqtt.TopicAlias, mqtt.WillDelay:
		default:
			st.passed = st.passed.With(p)
		}
	}
	native.Properties = st.passed
}

// A composition is what a loop last made a message of and, if a client published that, where it went.
type composition struct {
	route, properties []byte
	traits            message.Traits
	queues            []*meta.Queue
}

// compose returns a message whose body the caller must fill, and leaves its whole routing key in st.key.
func (st *station) compose(native *convert.MQTTMessage, topic []byte, payloadSize int) (message.Ref, error) {
	st.key = st.keys.AppendKey(st.key[:0], topic)
	key := st.key[:min(len(st.key), math.MaxUint8)]
	if native.Topic = nil; len(key) < len(st.key) || !mqtt.IsPlain(topic) {
		native.Topic = topic
	}
	if native.QoS == 2 && native.Nonce == 0 {
		native.Nonce = newNonce()
	}
	last := &st.composed
	last.route = append(append(append(append(last.route[:0], byte(len(st.exchange))), st.exchange...), byte(len(key))), key...)
	last.properties, last.traits = st.in.FromMQTT(native), message.Traits{Persistent: native.QoS > 0, HasTTL: native.Expires}
	if native.Expires {
		last.traits.TTL = max(native.Deadline()-st.shard.Now()/int64(time.Millisecond), 0)
	}
	m, err := st.shard.NewMessage(last.route, last.properties, payloadSize)
	if err == nil {
		m.SetTraits(last.traits)
	}
	return m, err
}

// topicOf returns the topic of a message, which may be appended to buffer.
func (s *server) topicOf(buffer *[]byte, m message.Ref, native *convert.MQTTMessage) []byte {
	if len(native.Topic) > 0 && m.Past()&message.Rekeyed == 0 {
		return native.Topic
	}
	*buffer = s.keys.AppendTopic((*buffer)[:0], m.Key())
	return *buffer
}

func isSubscriber(q *meta.Queue) bool { return strings.HasPrefix(q.Name, queuePrefix) }

// routeMessage returns the queues for a message, which has a topic of its own if its key does not tell it.
// MQTT's queues are then found by the exact key, and all others by the key that RabbitMQ would give it.
func (st *station) routeMessage(se *shard.Session, x *meta.Exchange, m message.Ref, ownTopic []byte) []*meta.Queue {
	e := &st.envelope
	e.Properties = m.Properties()
	e.Headers = convert.Dialect{}.Headers(e.Properties)
	routeBy := func(key []byte) []*meta.Queue {
		e.Keys = append(e.Keys[:0], key)
		queues, _ := se.Route(x, e) // only further keys can match too much
		return queues
	}
	if len(ownTopic) == 0 {
		return routeBy(m.Key())
	}
	st.key = st.keys.AppendKey(st.key[:0], ownTopic)
	st.queues = slices.DeleteFunc(append(st.queues[:0], routeBy(st.key)...), isSubscriber)
	st.key = mqtt.AppendExactKey(st.key[:0], ownTopic)
	for _, q := range routeBy(st.key) {
		if isSubscriber(q) {
			st.queues = append(st.queues, q)
		}
	}
	return st.queues
}

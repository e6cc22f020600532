package convert

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/codec/wire091"
)

// An MQTTMessage is what MQTT has of a message beside its payload. These are its native bytes:
//
//	+-------+----------------+-------+-------------+------------+
//	| flags | expiry, since  | nonce | size, topic | properties |
//	+-------+----------------+-------+-------------+------------+
//	    1        4 + 8           8        2 + n
//
// The three in the middle are there only if the message expires, has QoS 2, and has a topic of its own.
type MQTTMessage struct {
	QoS    uint8
	Retain bool
	// Replayed marks the copy of a retained message that was made for one subscription.
	Replayed bool
	// Expiry is how many seconds it lives, if it Expires, from Since in Unix milliseconds.
	Expires bool
	Expiry  uint32
	Since   int64
	// Nonce tells a message of QoS 2 from all others when a queue delivers it again.
	Nonce uint64
	// Topic is empty if the routing key tells it.
	Topic []byte
	// Properties are without the expiry interval and the topic alias.
	Properties mqtt.Properties
}

// Deadline returns when it expires, if it does, in Unix milliseconds.
func (m *MQTTMessage) Deadline() int64 { return m.Since + int64(m.Expiry)*1000 }

// The flags, after two bits of QoS.
const (
	mqttRetain = 4 << iota
	mqttReplayed
	mqttExpires
	mqttTopic
)

func (m *MQTTMessage) appendTo(b []byte) []byte {
	b = append(b, m.QoS|flagIf(m.Retain, mqttRetain)|flagIf(m.Replayed, mqttReplayed)|flagIf(m.Expires, mqttExpires)|flagIf(len(m.Topic) > 0, mqttTopic))
	if m.Expires {
		b = be.AppendUint64(be.AppendUint32(b, m.Expiry), uint64(m.Since))
	}
	if m.QoS == 2 {
		b = be.AppendUint64(b, m.Nonce)
	}
	if len(m.Topic) > 0 {
		b = append(be.AppendUint16(b, uint16(len(m.Topic))), m.Topic...)
	}
	return append(b, m.Properties...)
}

func (m *MQTTMessage) decode(f *Foreign) {
	flags, b := f.Native[0], f.Native[1:]
	m.QoS, m.Retain, m.Replayed, m.Expires, m.Topic = flags&3, flags&mqttRetain != 0, flags&mqttReplayed != 0, false, nil
	if flags&mqttExpires != 0 {
		m.Expires, m.Expiry, m.Since, b = !f.TTLVoid, be.Uint32(b), int64(be.Uint64(b[4:])), b[12:]
	}
	if m.QoS == 2 {
		m.Nonce, b = be.Uint64(b), b[8:]
	}
	if flags&mqttTopic != 0 {
		end := 2 + int(be.Uint16(b))
		m.Topic, b = b[2:end], b[end:]
	}
	m.Properties = b
}

// The headers that stand for what 0-9-1's properties cannot hold.
const (
	replyTopicHeader  = "x-reply-to-topic"
	correlationHeader = "x-correlation-id"
)

// An MQTTConverter is a [Converter] with what MQTT needs beside.
type MQTTConverter struct {
	Converter
	Keys mqtt.Keys
	// Exchange is the one that topics are keys of.
	Exchange []byte

	named      []mqtt.Property
	properties mqtt.Properties
	text       []byte
}

// FromMQTT returns the properties with which the engine keeps a message.
func (c *MQTTConverter) FromMQTT(m *MQTTMessage) []byte {
	f := Foreign{Protocol: MQTT}
	if len(m.Properties) > 0 {
		f.Headers = c.headersOf(m.Properties)
	}
	c.encoded = m.appendTo(f.AppendTo(c.encoded[:0]))
	return c.encoded
}

// headersOf returns the headers in order of name, with the first value of each.
func (c *MQTTConverter) headersOf(properties mqtt.Properties) field.Table {
	c.named, c.headers = c.named[:0], c.headers[:0]
	for p := range properties.All() {
		switch {
		case p.ID == mqtt.UserProperty && len(p.Name) <= 255:
		case p.ID == mqtt.ResponseTopic:
			c.text = c.Keys.AppendKey(c.text[:0], p.Data)
			p.Name, p.Data = replyTopicName, c.text
		case p.ID == mqtt.CorrelationData && !isShortText(p.Data):
			p.Name = correlationName
		default:
			continue
		}
		c.named = append(c.named, p)
	}
	slices.SortStableFunc(c.named, func(a, b mqtt.Property) int {
		if order := bytes.Compare(a.Name, b.Name); order != 0 {
			return order
		}
		return int(a.ID) - int(b.ID) // a user property comes last
	})
	for i, p := range c.named {
		if i == 0 || !bytes.Equal(p.Name, c.named[i-1].Name) {
			c.headers = c.headers.With(string(p.Name), field.Value{Kind: field.KindString, Data: p.Data})
		}
	}
	return c.headers
}

var replyTopicName, correlationName = []byte(replyTopicHeader), []byte(correlationHeader)

func isShortText(b []byte) bool { return len(b) <= 255 && mqtt.IsText(b) }

func isASCIIText(b []byte) bool {
	return !slices.ContainsFunc(b, func(c byte) bool { return c == 0 || c >= 0x80 })
}

// basicFromMQTT is the entry of toBasic.
func basicFromMQTT(c *Converter) {
	var m MQTTMessage
	m.decode(&c.foreign)
	c.set(wire091.DeliveryMode, append(c.values, 1+min(m.QoS, 1)))
	if m.Expires {
		c.set(wire091.Expiration, strconv.AppendUint(c.values, uint64(m.Expiry)*1000, 10))
	}
	for p := range m.Properties.All() {
		if p.ID == mqtt.ContentType && len(p.Data) <= 255 && isASCIIText(p.Data) {
			c.basic.Set(wire091.ContentType, p.Data)
		} else if p.ID == mqtt.CorrelationData && isShortText(p.Data) {
			c.basic.Set(wire091.CorrelationID, p.Data)
		}
	}
}

// ToMQTT fills m from any message's properties.
func (c *MQTTConverter) ToMQTT(m *MQTTMessage, properties []byte) {
	if ProtocolOf(properties) == MQTT {
		c.foreign.Decode(properties)
		m.decode(&c.foreign)
		return
	}
	*m, c.properties = MQTTMessage{}, c.properties[:0]
	if ProtocolOf(properties) == AMQP10 {
		m.QoS = flagIf(c.mqttFrom10(properties), 1)
	} else {
		m.QoS = flagIf(c.mqttFromBasic(c.Basic(properties)), 1)
	}
	m.Properties = c.properties
}

// mqttFromBasic makes the properties of a message of AMQP 0-9-1, and returns whether that is persistent.
func (c *MQTTConverter) mqttFromBasic(basic *wire091.Properties) bool {
	if contentType, given := basic.Get(wire091.ContentType); given {
		c.add(mqtt.ContentType, nil, contentType)
	}
	correlation, correlated := basic.Get(wire091.CorrelationID)
	answerable := false
	for name, v := range basic.Headers().All() {
		switch isText := v.Kind == field.KindString; {
		case isText && !answerable && string(name) == replyTopicHeader:
			answerable = true
			c.addResponseTopic(v.Data)
		case isText && !correlated && string(name) == correlationHeader:
			correlation, correlated = v.Data, true
		default:
			c.addUserProperty(name, v)
		}
	}
	if correlated {
		c.add(mqtt.CorrelationData, nil, correlation)
	}
	mode, _ := basic.Get(wire091.DeliveryMode)
	return len(mode) > 0 && mode[0] == 2
}

// add adds a property, unless MQTT cannot carry it.
func (c *MQTTConverter) add(id mqtt.PropertyID, name, data []byte) {
	if mqtt.IsText(name) && (mqtt.IsText(data) || id == mqtt.CorrelationData && len(data) <= 0xffff) {
		c.properties = c.properties.With(mqtt.Property{ID: id, Name: name, Data: data})
	}
}

func (c *MQTTConverter) addResponseTopic(key []byte) {
	c.text = c.Keys.AppendTopic(c.text[:0], key)
	c.add(mqtt.ResponseTopic, nil, c.text)
}

// textOfField spells a value as RabbitMQ does for a user property, if it has a spelling.
func (c *MQTTConverter) textOfField(v field.Value) (text []byte, ok bool) {
	n, isInt := v.Int()
	f, isFloat := v.Float()
	switch {
	case v.Kind == field.KindString || v.Kind == field.KindVoid:
		return v.Data, true
	case isInt:
		c.text = strconv.AppendInt(c.text[:0], n, 10)
	case isFloat:
		c.text = strconv.AppendFloat(c.text[:0], f, 'e', 20, 64)
	case v.Kind == field.KindTimestamp:
		c.text = strconv.AppendUint(c.text[:0], be.Uint64(v.Data), 10)
	case v.Kind == field.KindBool:
		c.text = strconv.AppendBool(c.text[:0], v.IsTrue())
	default:
		return nil, false
	}
	return c.text, true
}

package convert

import (
	"bytes"
	"math"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/codec/percent"
	"github.com/lepusmq/lepus/codec/wire10"
)

// encodedContentType is that, in MQTT, of a message whose payload is sections of AMQP 1.0.
const encodedContentType = "message/vnd.rabbitmq.amqp"

// writeMQTT writes what precedes the body of a message of MQTT.
func (c *Converter) writeMQTT(w *wire10.Writer, d *Delivery) {
	var m MQTTMessage
	c.foreign.Decode(d.Properties)
	m.decode(&c.foreign)
	header := wire10.Header{Durable: m.QoS > 0, HasTTL: m.Expires, TTL: uint32(min(uint64(m.Expiry)*1000, math.MaxUint32))}
	contentType, hasType := m.Properties.Get(mqtt.ContentType)
	correlation, correlated := m.Properties.Get(mqtt.CorrelationData)
	_, answerable := m.Properties.Get(mqtt.ResponseTopic)
	hasType = hasType && isASCIIText(contentType.Data)

	headers := c.foreign.Headers
	annotations := openAnnotations(w, d, header, headers)
	writeExtensions(w, headers, func(name []byte) bool {
		isProperty := answerable && string(name) == replyTopicHeader || correlated && string(name) == correlationHeader
		return isExtension(name) && isASCIIText(name) && !d.overrides(name) && !isProperty
	})
	if w.Close(annotations); hasType || correlated || answerable {
		list := w.Composite(wire10.PropertiesSection)
		if w.Null().Null().Null().Null(); answerable {
			key, _ := headers.Get(replyTopicHeader)
			c.values = percent.AppendEncoded(appendExchangeAddress(c.values[:0], d.Exchange), key.Data)
			w.Bytes(wire10.String, c.values)
		} else {
			w.Null()
		}
		switch uuid, isUUID := parseURN(correlation.Data); {
		case isUUID:
			w.Fixed(wire10.UUID, uuid[:])
		case correlated:
			w.Bytes(wire10.Binary, correlation.Data)
		default:
			w.Null()
		}
		if hasType {
			w.Bytes(wire10.Symbol, contentType.Data)
		}
		w.Close(list)
	}
	writeApplication(w, headers)
	w.DataHead(len(d.Body))
}

// appendExchangeAddress appends the address of an exchange, up to where a key follows.
func appendExchangeAddress(b, exchange []byte) []byte {
	return append(percent.AppendEncoded(append(b, wire10.ExchangePrefix...), exchange), '/')
}

// mqttFrom10 makes the properties of a message of AMQP 1.0, and returns whether that is durable.
func (c *MQTTConverter) mqttFrom10(properties []byte) bool {
	var n native10
	var p wire10.Properties
	c.foreign.Decode(properties)
	n.decode(&c.foreign)
	if p.Decode(n.properties); len(n.data) == 0 {
		c.add(mqtt.ContentType, nil, []byte(encodedContentType))
	} else if p[wire10.ContentType].IsText() {
		c.add(mqtt.ContentType, nil, p[wire10.ContentType].Data)
	}
	c.values = appendExchangeAddress(c.values[:0], c.Exchange)
	if quoted, ok := bytes.CutPrefix(p[wire10.ReplyTo].Data, c.values); ok {
		if c.values, ok = percent.AppendDecoded(c.values[:0], quoted); ok {
			c.addResponseTopic(c.values)
		}
	}
	id := p[wire10.CorrelationID]
	switch number, isNumber := id.Unsigned(); {
	case isNumber:
		c.values = strconv.AppendUint(c.values[:0], number, 10)
		c.add(mqtt.CorrelationData, nil, c.values)
	case id.Type() == wire10.UUID:
		c.values = appendURN(c.values[:0], id.Data)
		c.add(mqtt.CorrelationData, nil, c.values)
	case id.Type() != wire10.Null:
		c.add(mqtt.CorrelationData, nil, id.Data)
	}
	// The headers are the annotations that start with x-, and then the application's properties.
	for name, v := range c.foreign.Headers.All() {
		isLongID := string(name) == "x-message-id" && p[wire10.MessageID].Type() != wire10.Null || string(name) == correlationHeader && id.Type() != wire10.Null
		if !isLongID {
			c.addUserProperty(name, v)
		}
	}
	return n.header.Durable
}

func (c *MQTTConverter) addUserProperty(name []byte, v field.Value) {
	if text, ok := c.textOfField(v); ok {
		c.add(mqtt.UserProperty, name, text)
	}
}

package mqtt

import (
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/netio/front"
)

// A shipment is a delivery made ready to be written. It is valid until the next is made on its loop.
type shipment struct {
	mqtt.Publish
	native convert.MQTTMessage
	// wanted is false if the queue's bindings have let through more than the filters do.
	wanted bool
	// It serves for the next delivery too, if that has this source, route and properties.
	from              *source
	route, properties []byte
}

// prepare works out how a message goes to the client.
func (s *source) prepare(sh *shipment, d *queue.Delivery) {
	route, properties, _ := d.Message.Parts()
	if sh.from != s || string(route) != string(sh.route) || string(properties) != string(sh.properties) {
		sh.from, sh.route, sh.properties = s, route, properties
		s.prepareAnew(sh, d.Message)
	}
}

func (s *source) prepareAnew(sh *shipment, m message.Ref) {
	c, native := s.c, &sh.native
	c.out.ToMQTT(native, sh.properties)
	sh.Topic, sh.Properties, sh.QoS = c.topicOf(&c.topic, m, native), native.Properties, min(native.QoS, s.qos)
	sh.Retain, sh.wanted = native.Replayed, true
	if native.Expires {
		waited := (c.Shard.Now()/int64(time.Millisecond) - native.Since) / 1000
		sh.addNumber(c, mqtt.MessageExpiry, uint32(max(int64(native.Expiry)-max(waited, 0), 0)))
	}
	if native.Replayed {
		sh.QoS = min(native.QoS, 2*s.qos)
		return
	}
	if s.particular == 0 && sh.Topic[0] != '$' && (native.QoS < 2 || s.qos == 0) {
		return
	}
	matched := s.match(m, sh.Topic)
	if len(matched) == 0 {
		// Otherwise its subscription has ended since it came, or an operator has bound the queue.
		sh.wanted = sh.Topic[0] != '$' && s.inexact == 0
		return
	}
	sh.QoS = 0
	for _, sub := range matched {
		sh.QoS, sh.Retain = max(sh.QoS, min(sub.QoS, native.QoS)), sh.Retain || native.Retain && sub.RetainAsPublished
		if sub.ID != 0 {
			sh.addNumber(c, mqtt.SubscriptionID, sub.ID)
		}
	}
}

// addNumber adds a property, in the station's buffer, to those that the message has.
func (sh *shipment) addNumber(c *connection, id mqtt.PropertyID, n uint32) {
	if len(sh.Properties) == len(sh.native.Properties) {
		c.outgoing = append(c.outgoing[:0], sh.Properties...)
	}
	c.outgoing = c.outgoing.WithNumber(id, n)
	sh.Properties = c.outgoing
}

// write reports whether the client takes a packet of that size.
func (c *connection) write(sh *shipment, d *queue.Delivery) bool {
	out, body := &c.sending, d.Message.Body()
	size := sh.Size(c.version, len(body))
	if size > out.mostPacketBytes {
		c.Warn("an MQTT message is dropped", errTooLarge)
		return false
	}
	if out.mostAliases > 0 && size+aliasBytes <= out.mostPacketBytes {
		c.alias(sh)
	}
	if sh.QoS == 0 {
		c.traffic.DeliveredNoAck++
	} else if c.traffic.Delivered++; d.Flags&queue.Redelivered != 0 {
		c.traffic.Redelivered++
	}
	b := c.Conn.Buffer(size + aliasBytes - len(body) + min(len(body), front.SharedBodyBytes))
	c.Conn.Commit(c.AppendBody(sh.AppendTo(b, c.version, len(body)), d.Message, body))
	return true
}

var errTooLarge = mqtt.Errorf(mqtt.PacketTooLarge, "it is larger than the client's maximum packet size")

// aliasBytes is the most that an alias adds to a packet, with the two sizes that it can lengthen.
const aliasBytes = 5

// alias has a number stand for each of the first topics that the client is sent.
func (c *connection) alias(sh *shipment) {
	out := &c.sending
	alias, known := out.aliases[string(sh.Topic)]
	switch {
	case known:
		sh.Topic = nil
	case len(out.aliases) >= out.mostAliases:
		return
	default:
		if out.aliases == nil {
			out.aliases = map[string]uint16{}
		}
		alias = uint16(len(out.aliases) + 1)
		out.aliases[string(sh.Topic)] = alias
	}
	sh.from = nil
	sh.addNumber(c, mqtt.TopicAlias, uint32(alias))
}

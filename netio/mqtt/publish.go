package mqtt

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// publishing is the way of the client's messages to their queues.
type publishing struct {
	outlet           front.Outlet
	plain, confirmed *shard.Publisher
	aliases          [][]byte // the topic of each, from 1
	held             []heldMessage

	// The rest is of the PUBLISH in hand, whose payload goes straight into the message as it comes.
	message          message.Ref
	unfilled         []byte
	verdict          mqtt.Reason // a failure, if it is not to be published
	nonce            uint64
	id               uint16
	qos              uint8
	retain, ownTopic bool
}

// publish takes as much of a PUBLISH as there is, once all that precedes its payload is there.
func (c *connection) publish(h mqtt.Header, b []byte) (used int, err error) {
	var p mqtt.Publish
	body := b[h.Size:min(h.Size+h.BodySize, len(b))]
	payloadAt, err := p.Read(c.version, h.Flags, body[:min(len(body), mostHeadBytes)])
	if err != nil {
		switch {
		case !errors.Is(err, mqtt.ErrTruncated) || min(len(body), mostHeadBytes) == h.BodySize:
			return 0, err
		case len(body) >= mostHeadBytes:
			return 0, mqtt.Errorf(mqtt.PacketTooLarge, "the topic and properties of a PUBLISH are larger than %d bytes", mostHeadBytes)
		}
		return 0, nil
	}
	if size := h.BodySize - payloadAt; size > c.Settings.MaxMessageSize {
		return 0, mqtt.Errorf(mqtt.PacketTooLarge, "%s", c.TooLarge(uint64(size)))
	}
	if !c.Session.MayPublish(0) {
		return 0, nil
	}
	if err := c.begin(&p, h.BodySize-payloadAt); err != nil {
		return 0, err
	}
	used = h.Size + payloadAt + c.continuePayload(body[payloadAt:])
	if in := &c.publishing; used < len(b) && b[used] == b[0] && in.qos < 2 && !in.retain && !in.verdict.Failed() {
		used += c.publishAlike(b[0], body[:payloadAt], b[used:])
	}
	return used, nil
}

// publishAlike takes the packets at the start of b that differ from the last only in identifier and
// payload. They came with it, so nothing that their client can know of has changed their way.
func (c *connection) publishAlike(first byte, head, b []byte) (used int) {
	in, last := &c.publishing, &c.composed
	topicEnd := 2 + int(binary.BigEndian.Uint16(head))
	propertiesAt := topicEnd + 2*int(in.qos)
	for c.phase == running && !c.mustPause() {
		h, _ := mqtt.ReadHeader(b[used:])
		size := h.Size + h.BodySize
		if h.Size == 0 || b[used] != first || h.BodySize < len(head) || size > min(len(b)-used, c.mostPacketBytes, c.Settings.MaxMessageSize) {
			break
		}
		body, a := b[used+h.Size:used+size], answer{kind: mqtt.TypePubAck}
		if in.qos > 0 {
			a.id = binary.BigEndian.Uint16(body[topicEnd:])
		}
		if string(body[:topicEnd]) != string(head[:topicEnd]) || string(body[propertiesAt:len(head)]) != string(head[propertiesAt:]) ||
			in.qos > 0 && a.id == 0 || !c.Session.MayPublish(0) {
			break
		}
		m, err := c.shard.NewMessage(last.route, last.properties, len(body)-len(head))
		if err != nil {
			break
		}
		m.SetTraits(last.traits)
		copy(m.Body(), body[len(head):])
		c.dispatch(m, a, last.queues)
		used += size
	}
	return used
}

// begin makes the message of a PUBLISH, and checks that the user may publish it.
func (c *connection) begin(p *mqtt.Publish, payloadSize int) error {
	in, native := &c.publishing, convert.MQTTMessage{QoS: p.QoS, Retain: p.Retain}
	if len(p.Properties) > 0 {
		if err := c.resolveAlias(p); err != nil {
			return err
		}
		c.readProperties(&native, p.Properties)
	}
	if len(p.Topic) == 0 {
		return mqtt.Errorf(mqtt.ProtocolError, "a PUBLISH has neither a topic nor an alias that stands for one")
	}
	if p.QoS == 2 {
		native.Nonce = c.nonceFor(p.ID)
	}
	if err := c.Receive(payloadSize); err != nil {
		return err
	}
	m, err := c.compose(&native, p.Topic, payloadSize)
	if err != nil {
		return err
	}
	if err = c.Aim(&in.outlet, c.exchange); err == nil {
		c.envelope.Keys = append(c.envelope.Keys[:0], c.key)
		err = c.PermitKeys(&in.outlet, c.envelope.Keys)
	}
	if in.verdict = mqtt.Success; err != nil {
		if c.options.DisconnectOnUnauthorized || !meta.Refused(err, meta.AccessRefused) {
			c.Shard.Release(m)
			return err
		}
		c.Warn("an MQTT publish is refused", err)
		in.verdict = mqtt.NotAuthorized
	}
	in.nonce = native.Nonce
	in.message, in.unfilled, in.id, in.qos, in.retain, in.ownTopic = m, m.Body(), p.ID, p.QoS, p.Retain, native.Topic != nil
	return nil
}

func (c *connection) resolveAlias(p *mqtt.Publish) error {
	in := &c.publishing
	for property := range p.Properties.All() {
		switch alias := int(property.Number); {
		case property.ID == mqtt.SubscriptionID:
			return mqtt.Errorf(mqtt.ProtocolError, "a client's PUBLISH has a subscription identifier")
		case property.ID != mqtt.TopicAlias:
		case alias == 0 || alias > c.options.TopicAliases:
			return mqtt.Errorf(mqtt.TopicAliasInvalid, "the topic alias %d is not between 1 and %d", alias, c.options.TopicAliases)
		case len(p.Topic) > 0:
			in.aliases = append(in.aliases, make([][]byte, max(alias-len(in.aliases), 0))...)
			in.aliases[alias-1] = append(in.aliases[alias-1][:0], p.Topic...)
		case alias <= len(in.aliases):
			p.Topic = in.aliases[alias-1]
		}
	}
	return nil
}

// continuePayload takes what b has of the payload, and sends a complete message on its way.
func (c *connection) continuePayload(b []byte) (used int) {
	in := &c.publishing
	used = copy(in.unfilled, b)
	if in.unfilled = in.unfilled[used:]; len(in.unfilled) > 0 {
		return used
	}
	c.Received(0)
	m, a := in.message, answer{kind: mqtt.TypePubAck, id: in.id, reason: in.verdict}
	if in.message = 0; in.qos == 2 {
		a.kind = mqtt.TypePubRec
	}
	switch {
	case in.qos == 2 && c.received.has(in.id):
		a.reason = mqtt.Success
		c.withhold(m, a)
	case a.reason.Failed():
		c.withhold(m, a)
	case in.outlet.Exchange().Deleted() && !c.findAgain():
		c.Shard.Release(m)
	case in.retain:
		c.retainAndDispatch(m, a)
	default:
		c.composed.queues = append(c.composed.queues[:0], c.queuesFor(m)...)
		c.dispatch(m, a, c.composed.queues)
	}
	return used
}

// findAgain reports whether another exchange has the name of the deleted one, and fails the connection if not.
func (c *connection) findAgain() bool {
	err := c.FindAgain(&c.publishing.outlet)
	if err != nil {
		c.publishing.verdict = mqtt.UnspecifiedError // which keeps those like it from following
		c.failOnceAnswered(err, front.AnswerTime)
	}
	return err == nil
}

// withhold answers for a message that is refused, or that has come before.
func (c *connection) withhold(m message.Ref, a answer) {
	if c.Shard.Release(m); c.publishing.qos > 0 {
		c.answer(a)
	}
}

// retainAndDispatch does so in that order, so that a subscriber who comes in between gets the message one way or the other.
func (c *connection) retainAndDispatch(m message.Ref, a answer) {
	qos := c.publishing.qos
	c.retain(c.Session, m, qos == 0, func(err error) {
		fatal := err != nil && (!meta.Refused(err, meta.Exhausted) || qos > 0 && c.version < mqtt.V5)
		if fatal {
			c.failOnceAnswered(err, front.AnswerTime)
		} else if err != nil {
			c.Warn("an MQTT message cannot be retained", err)
		}
		switch {
		case fatal || c.phase == finished:
			c.Shard.Release(m)
		case err != nil && qos > 0:
			a.reason = mqtt.QuotaExceeded
			c.withhold(m, a)
		default:
			c.saving.unsavedBytes += m.Size()
			a.round = c.nextRound()
			c.dispatch(m, a, c.queuesFor(m))
		}
	})
}

func (c *connection) dispatch(m message.Ref, a answer, queues []*meta.Queue) {
	in := &c.publishing
	in.outlet.Count(len(queues) > 0, &c.traffic, in.qos > 0)
	if in.qos == 0 {
		c.publishAfter(0, c.unconfirmed(), m, queues)
		return
	}
	if len(queues) == 0 {
		a.reason = mqtt.NoMatchingSubscribers
	}
	var round uint64
	if a.published = true; in.qos == 2 {
		round = c.intend(a.id, in.nonce)
	}
	c.answer(a)
	c.publishAfter(round, c.confirming(), m, queues)
}

func (c *connection) unconfirmed() *shard.Publisher {
	in := &c.publishing
	if in.plain == nil {
		in.plain = c.Session.NewPublisher()
	}
	return in.plain
}

func (c *connection) confirming() *shard.Publisher {
	in := &c.publishing
	if in.confirmed == nil {
		in.confirmed = c.Session.NewPublisher()
		in.confirmed.Confirm(c.wake)
	}
	return in.confirmed
}

func (c *connection) queuesFor(m message.Ref) []*meta.Queue {
	in := &c.publishing
	var native convert.MQTTMessage
	if in.ownTopic {
		c.in.ToMQTT(&native, m.Properties())
	}
	queues := c.routeMessage(c.Session, in.outlet.Exchange(), m, native.Topic)
	if c.noLocal == 0 {
		return queues
	}
	return slices.DeleteFunc(queues, func(q *meta.Queue) bool {
		s := c.sources[q.Name]
		if s == nil {
			return false
		}
		matched := s.match(m, c.topicOf(&c.key, m, &native))
		return len(matched) > 0 && !slices.ContainsFunc(matched, func(sub *subscription) bool { return !sub.NoLocal })
	})
}

func (c *connection) stopPublishing() {
	in := &c.publishing
	if in.outlet.Tally(); in.message != 0 {
		c.Shard.Release(in.message)
		in.message = 0
	}
}

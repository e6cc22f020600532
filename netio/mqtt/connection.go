package mqtt

import (
	"errors"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

const (
	// mostHeadBytes bounds what is gathered before it is acted on: a PUBLISH up to its payload, and any other packet.
	mostHeadBytes = 256 << 10
	// stepWork keeps a packet with many filters from holding up its loop.
	stepWork shard.Work = 10
)

type phase uint8

const (
	awaitingConnect phase = iota
	connecting            // its CONNACK has yet to be sent
	running
	finished // no input matters any more
)

type connection struct {
	front.Client
	*station
	session
	phase   phase
	version mqtt.Version
	// steps are what is left to do for the last packet. Each may leave the connection
	// waiting, and one that meets [front.ErrAsking] is run again.
	steps        []func() error
	awaitingSeat bool
	// These two are guarded by the lock of the seats.
	eviction   error
	travelling bool

	keepAlive       uint16
	userProperties  field.Table
	mostPacketBytes int // from the client
	traffic         shard.Traffic

	publishing publishing
	answers    answers
	sending    sending
	sources    map[string]*source // by the name of their queue
	noLocal    int                // how many subscriptions have that option
	replaying  replaying
	saving     saving
}

// Input implements [loop.Handler].
func (c *connection) Input(b []byte) (used int, pause bool) {
	c.Hear()
	for c.phase != finished {
		var n int
		var err error
		switch {
		case c.mustPause():
			return used, true
		case len(c.steps) > 0 && !c.Session.Affords(stepWork):
			c.Session.Gradually(0, func() bool { return false })
		case len(c.steps) > 0:
			err = c.step()
		case c.publishing.message != 0:
			if n = c.continuePayload(b[used:]); n == 0 {
				return used, false
			}
		default:
			if n, err = c.packet(b[used:]); n == 0 && err == nil && !c.mustPause() {
				return used, false
			}
		}
		if used += n; err != nil {
			c.failOnceAnswered(err, front.AnswerTime)
		}
	}
	return len(b), false
}

func (c *connection) mustPause() bool {
	return c.MustPause() || c.awaitingSeat || c.answers.isFull() || c.saving.isBehind() || len(c.steps) > 0 && len(c.publishing.held) > 0
}

// then adds steps to those of the packet in hand.
func (c *connection) then(steps ...func() error) { c.steps = append(c.steps, steps...) }

func (c *connection) step() error {
	err := c.steps[0]()
	switch {
	case errors.Is(err, front.ErrAsking):
	case len(c.steps) > 1:
		c.steps = c.steps[1:]
	default:
		c.steps = nil
	}
	return err
}

// packet acts on the packet that b starts with, and returns how much of it is used, which is none if it must come again.
func (c *connection) packet(b []byte) (used int, err error) {
	h, err := mqtt.ReadHeader(b)
	size := h.Size + h.BodySize
	switch {
	case h.Size == 0:
		return 0, err
	case (h.Type == mqtt.TypeConnect) != (c.phase == awaitingConnect):
		return 0, mqtt.Errorf(mqtt.ProtocolError, "%s has come out of turn", h.Type)
	case size > c.mostPacketBytes:
		return 0, mqtt.Errorf(mqtt.PacketTooLarge, "%s of %d bytes is larger than %d", h.Type, size, c.mostPacketBytes)
	case h.Type == mqtt.TypePublish:
		return c.publish(h, b)
	case size > mostHeadBytes:
		return 0, mqtt.Errorf(mqtt.PacketTooLarge, "%s of %d bytes is larger than %d", h.Type, size, mostHeadBytes)
	case len(b) < size:
		return 0, nil
	}
	if err = h.CheckFlags(c.version); err == nil {
		err = c.control(h.Type, b[h.Size:size])
	}
	if err != nil {
		return 0, err
	}
	return size, nil
}

func (c *connection) control(t mqtt.Type, body []byte) error {
	switch t {
	case mqtt.TypePubAck, mqtt.TypePubRec, mqtt.TypePubRel, mqtt.TypePubComp:
		id, reason, err := mqtt.ReadAck(c.version, body)
		if err == nil && t == mqtt.TypePubRel {
			c.release(id)
		} else if err == nil {
			c.acknowledge(t, id, reason)
		}
		return err
	case mqtt.TypeConnect:
		return c.connect(body)
	case mqtt.TypeSubscribe, mqtt.TypeUnsubscribe:
		return c.changeSubscriptions(t, body)
	case mqtt.TypePingReq:
		if len(body) > 0 {
			return mqtt.Errorf(mqtt.MalformedPacket, "PINGREQ has a body")
		}
		c.then(c.fence, func() error { return c.reply([]byte(mqtt.PingResp)) })
		return nil
	case mqtt.TypeDisconnect:
		return c.disconnect(body)
	default:
		return mqtt.Errorf(mqtt.ProtocolError, "a client may not send %s", t)
	}
}

// fence is a step that lets earlier publishes and acknowledgements take effect.
func (c *connection) fence() error {
	c.Session.Fence()
	return nil
}

// reply sends a packet off the message path, after the answers that are ready.
func (c *connection) reply(packet []byte) error {
	if len(packet) > c.sending.mostPacketBytes {
		return mqtt.Errorf(mqtt.PacketTooLarge, "the client takes no packet of %d bytes", len(packet))
	}
	c.sendAnswers()
	c.Reply(append(c.Conn.Buffer(len(packet)), packet...))
	return nil
}

// Flushing implements [loop.Handler]. Each part can give the others more to do.
func (c *connection) Flushing() {
	for c.phase == running {
		c.sendWaiting()
		c.sendAnswers()
		if !c.settleDone() && !c.save() {
			return
		}
	}
}

// Drained implements [loop.Handler].
func (c *connection) Drained() {
	c.Client.Drained()
	c.wantReplay()
}

// Blocked implements [shard.Client]. MQTT has no way to tell a client.
func (c *connection) Blocked(string) {}

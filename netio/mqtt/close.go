package mqtt

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// windUpTime is how long a socket stays open for its session to be put in order.
const windUpTime = 10 * time.Second

// mostReasonBytes bounds the text that a client is given with a reason code.
const mostReasonBytes = 1000

func reasonFor(err error) mqtt.Reason {
	if e, ok := errors.AsType[*mqtt.Error](err); ok {
		return e.Reason
	}
	switch {
	case meta.Refused(err, meta.AccessRefused):
		return mqtt.NotAuthorized
	case meta.Refused(err, meta.Exhausted), meta.Refused(err, meta.PreconditionFailed): // the limit on queues
		return mqtt.QuotaExceeded
	case errors.Is(err, front.ErrSilent):
		return mqtt.KeepAliveTimeout
	}
	return mqtt.UnspecifiedError
}

// fail closes the connection because of an error, if there is one, and tells the client as much as its version can.
func (c *connection) fail(err error) {
	if err == nil || errors.Is(err, front.ErrAsking) || c.phase == finished {
		return
	}
	reason := reasonFor(err)
	if reason != mqtt.ServerShuttingDown && reason != mqtt.AdministrativeAction {
		c.Warn("closing an MQTT connection", err)
	}
	if c.phase == running {
		c.Session.Fence() // deliveries that are due on this loop go before the last packet
	}
	var packet []byte
	switch {
	case c.phase == running && c.version == mqtt.V5:
		text := strings.ReplaceAll(err.Error(), "\x00", "?")
		text = strings.ToValidUTF8(text[:min(len(text), mostReasonBytes)], "?")
		packet = mqtt.AppendDisconnect(nil, c.version, reason, mqtt.Properties{}.With(mqtt.Property{ID: mqtt.ReasonString, Data: []byte(text)}))
		if len(packet) > c.sending.mostPacketBytes {
			packet = mqtt.AppendDisconnect(nil, c.version, reason, nil)
		}
	case c.phase != running:
		packet = refusal(c.version, reason)
	}
	_ = c.reply(packet) // if the client takes no packet of that size, it gets none
	c.finish()
}

// failOnceAnswered is fail after the answers that the client is owed.
func (c *connection) failOnceAnswered(err error, patience time.Duration) {
	if !errors.Is(err, front.ErrAsking) && c.phase != finished {
		c.WhenAnswered(func() bool { return c.answers.owed.Len() == 0 }, patience, func() { c.fail(err) })
	}
}

// refusal returns the CONNACK for a reason, if there is one. The version is zero if it is not known.
func refusal(v mqtt.Version, reason mqtt.Reason) []byte {
	switch reason {
	case mqtt.ServerShuttingDown, mqtt.AdministrativeAction, mqtt.SessionTakenOver, mqtt.KeepAliveTimeout:
		reason = mqtt.UnspecifiedError
	case mqtt.MalformedPacket, mqtt.ProtocolError, mqtt.TopicNameInvalid, mqtt.PacketTooLarge:
		if v < mqtt.V5 {
			return nil
		}
	default:
	}
	if v == 0 && reason != mqtt.UnsupportedVersion {
		return nil
	}
	return mqtt.AppendConnAck(nil, v, false, reason, nil)
}

func (c *connection) disconnect(body []byte) error {
	reason, ps, err := mqtt.ReadDisconnect(c.version, body)
	if err != nil {
		return err
	}
	if expiry, given := ps.Get(mqtt.SessionExpiry); given {
		if c.expiry == 0 && expiry.Number > 0 {
			return mqtt.Errorf(mqtt.ProtocolError, "a session that was to end with its connection cannot be given an expiry interval")
		}
		c.askExpiry(expiry.Number)
	}
	if reason == mqtt.Success {
		c.will = nil
	}
	c.then(c.fence, func() error {
		c.sendAnswers()
		c.finish()
		return nil
	})
	return nil
}

// finish ends the connection's work. The socket is closed, and the seat is left, once the session is in order.
func (c *connection) finish() {
	if c.phase == finished {
		return
	}
	if c.phase != running {
		c.will = nil
	}
	c.phase, c.steps = finished, nil
	c.Conn.Resume()
	c.Conn.CloseAfter(windUpTime)
	if c.Session == nil {
		c.leave()
		return
	}
	c.stopPublishing()
	c.stopSending()
	c.Session.Retire(&c.traffic)
	c.leftAt, c.saving.changed = c.Shard.Now(), true
	c.windUp()
}

// windUp publishes what is held and then the will, and writes the record. It writes that
// again when the outcome of a publish or a delivery of QoS 2 is known.
func (c *connection) windUp() {
	if c.Session == nil {
		return
	}
	if len(c.publishing.held) > 0 {
		c.save()
		return
	}
	c.takeConfirms()
	switch c.executeWill(); {
	case !c.opened || !c.recorded:
	case c.will != nil && c.willIsOut:
		return
	case c.expiry == 0:
		c.Session.Issue(meta.DeleteClient{VHost: c.VHost(), ID: c.ClientID}, c.afterLastChange)
	default:
		if c.saving.changed {
			c.Session.Issue(c.record(), c.afterLastChange)
		}
		if !c.saving.failed && (c.answers.isUndecided() || c.isSettling()) {
			c.save()
			return
		}
	}
	c.leave()
}

func (c *connection) afterLastChange(_ meta.Effects, err error) {
	if err != nil && !meta.Refused(err, meta.NotFound) {
		c.Warn("cannot save an MQTT session", err)
	}
}

func (c *connection) leave() {
	se := c.Session
	c.Leave(func() {
		if c.seat != (clientKey{}) {
			c.seats.leave(c.seat, c)
			// The keeper passes over a session whose seat is taken, even by a client that is then refused.
			if c.recorded || se.VHost().Client(c.ClientID) != nil {
				c.keeper.watch(c.seat)
			}
		}
		c.Conn.Close()
	})
}

// wake has the connection act, before long, on what the engine has just told it.
func (c *connection) wake() {
	if c.phase != finished {
		c.Conn.WantFlush()
	} else if c.Session != nil {
		c.Shard.Post(c.windUp)
	}
}

// Drop implements [front.Connection].
func (c *connection) Drop(cause error) {
	if c.fail(cause); c.Conn.Congested() {
		c.Conn.CloseAfter(0)
	}
}

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.failOnceAnswered(mqtt.Errorf(mqtt.AdministrativeAction, "%s", reason), front.AnswerTime)
}

// Stopping implements [loop.Handler].
func (c *connection) Stopping() {
	c.failOnceAnswered(mqtt.Errorf(mqtt.ServerShuttingDown, "the broker is stopping"), front.StoppingTime)
}

// Closed implements [loop.Handler].
func (c *connection) Closed(cause error) {
	if c.phase == running && !errors.Is(cause, io.EOF) {
		c.Warn("MQTT connection lost", cause)
	}
	c.finish()
}

package amqp10

import (
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// A scope is what a failure ends.
type scope uint8

const (
	ofLink scope = iota
	ofSession
	ofConnection
)

type failure struct {
	told  wire10.Error
	scope scope
}

func (f *failure) Error() string { return f.told.Error() }

func failf(of scope, condition, format string, args ...any) error {
	return &failure{wire10.Error{Condition: condition, Description: fmt.Sprintf(format, args...)}, of}
}

var conditions = map[meta.Refusal]string{
	meta.NotFound:           wire10.NotFound,
	meta.AccessRefused:      wire10.UnauthorizedAccess,
	meta.Locked:             wire10.ResourceLocked,
	meta.PreconditionFailed: wire10.PreconditionFailed,
	meta.NotImplemented:     wire10.NotImplemented,
	meta.Exhausted:          wire10.ResourceLimitExceeded,
	meta.Failed:             wire10.InternalError,
}

// asFailure finds the condition and the scope of an error. One that has none comes from decoding a frame.
func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*meta.Error](err); ok {
		return &failure{wire10.Error{Condition: conditions[e.Refusal], Description: e.Text}, ofLink}
	}
	return &failure{wire10.Error{Condition: wire10.DecodeError, Description: err.Error()}, ofConnection}
}

// denied has a refusal of permission end the session, as in RabbitMQ.
func denied(err error) error {
	if err != nil && meta.Refused(err, meta.AccessRefused) {
		return failf(ofSession, wire10.UnauthorizedAccess, "%s", err)
	}
	return err
}

// sendEnding sends close or end, with an error unless that is nil.
func (c *connection) sendEnding(channel uint16, performative wire10.Descriptor, e *wire10.Error) {
	w := c.writer()
	frame := w.OpenFrame(channel, performative)
	w.Error(e).CloseFrame(frame, 0)
	c.send(&w)
}

// fail closes the connection because of an error.
func (c *connection) fail(err error) { c.WhenConfirmed(front.AnswerTime, func() { c.closeFor(err) }) }

func (c *connection) closeFor(err error) {
	if c.phase >= awaitingClose {
		return
	}
	f := asFailure(err)
	if f.told.Condition != wire10.ConnectionForced {
		c.Warn("closing a connection", f)
	}
	if c.phase < awaitingOpen {
		c.finish() // SASL has no frame for it
		return
	}
	c.Flushing() // the last outcomes
	if c.leave(func() {}); c.phase == awaitingOpen {
		c.sendOpen()
	}
	c.sendEnding(0, wire10.CloseFrame, &f.told)
	c.phase = awaitingClose
	c.Conn.CloseAfter(front.ClosingTime)
}

// abort fails a connection whose input can no longer be cut into frames.
func (c *connection) abort(err error) {
	c.WhenConfirmed(front.AnswerTime, func() {
		c.closeFor(err)
		c.finish()
	})
}

func (c *connection) finish() {
	c.phase = finished
	c.leave(func() {})
	c.Conn.Close()
}

// close answers the client's close, once its exclusive queues are gone and its unsettled messages are back.
func (c *connection) close() {
	c.Flushing()
	c.phase = finished
	c.leave(func() {
		c.sendEnding(0, wire10.CloseFrame, nil)
		c.Conn.Close()
	})
}

// leave gives back all that the connection holds in the engine, and then calls then.
func (c *connection) leave(then func()) {
	// Consumers first, or one session's requeued messages could go to another's.
	for _, s := range c.sessions {
		s.stopLinks()
	}
	for _, s := range c.sessions {
		s.release()
	}
	c.sessions, c.recent = nil, nil
	c.Leave(then)
}

// Drop implements [front.Connection].
func (c *connection) Drop(cause error) {
	if errors.Is(cause, front.ErrSilent) {
		c.closeFor(failf(ofConnection, wire10.ResourceLimitExceeded, "no frame received from client within idle timeout threshold"))
	} else {
		c.Warn("dropping a connection", cause)
	}
	c.finish()
	c.Conn.CloseAfter(time.Second)
}

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.fail(failf(ofConnection, wire10.ConnectionForced, "%s", reason))
}

// Stopping implements [loop.Handler].
func (c *connection) Stopping() {
	c.WhenConfirmed(front.StoppingTime, func() {
		c.closeFor(failf(ofConnection, wire10.ConnectionForced, front.ShutdownReason))
	})
}

// Closed implements [loop.Handler].
func (c *connection) Closed(cause error) {
	if c.phase == running {
		c.Lost(cause, "a close frame")
	}
	c.leave(func() {})
	c.phase = finished
}

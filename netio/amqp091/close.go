package amqp091

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// An exception is an error with its reply code.
type exception struct {
	code wire091.ReplyCode
	text string
}

func (e *exception) Error() string { return e.code.String() + " - " + e.text }

func exceptionf(code wire091.ReplyCode, format string, args ...any) error {
	return &exception{code, fmt.Sprintf(format, args...)}
}

var errFrameEnd = exceptionf(wire091.FrameError, "a frame does not end with 0xCE")

func unknownMethod(m wire091.Method) error { return exceptionf(wire091.FrameError, "unknown %s", m) }

// asException finds the code for an error. One that has none comes from decoding.
func asException(err error) *exception {
	if e, ok := errors.AsType[*exception](err); ok {
		return e
	}
	if e, ok := errors.AsType[*meta.Error](err); ok {
		return &exception{front.ReplyCodes[e.Refusal], e.Text}
	}
	return &exception{wire091.FrameError, err.Error()}
}

// sendClose sends connection.close or channel.close.
func (c *connection) sendClose(number uint16, closer wire091.Method, e *exception, cause wire091.Method) {
	// Clients decode the text as UTF-8, and it quotes names that may be anything.
	text := strings.ToValidUTF8(e.Error(), "?")
	if len(text) > 255 {
		text = strings.ToValidUTF8(text[:252], "") + "..."
	}
	c.send(c.begin(number, closer).Short(uint16(e.code)).ShortStr(text).Long(uint32(cause)))
}

// fail closes the connection because of an error, if there is one.
func (c *connection) fail(cause wire091.Method, err error) {
	if err == nil || errors.Is(err, front.ErrAsking) || c.phase >= awaitingCloseOK {
		return
	}
	c.WhenConfirmed(front.AnswerTime, func() { c.closeFor(cause, asException(err)) })
}

func (c *connection) closeFor(cause wire091.Method, e *exception) {
	if c.phase >= awaitingCloseOK {
		return
	}
	if e.code != wire091.ConnectionForced {
		c.Warn("closing a connection", e)
	}
	c.Flushing() // the last confirms
	c.leave(func() {})
	c.sendClose(0, c.dialect.close, e, cause)
	c.phase = awaitingCloseOK
	c.Conn.CloseAfter(front.ClosingTime)
}

// abort fails a connection whose input can no longer be cut into frames.
func (c *connection) abort(err error) {
	c.WhenConfirmed(front.AnswerTime, func() {
		c.closeFor(0, asException(err))
		c.finish()
	})
}

func (c *connection) finish() {
	c.phase = finished
	c.leave(func() {})
	c.Conn.Close()
}

// Drop implements [front.Connection].
func (c *connection) Drop(cause error) {
	c.Warn("dropping a connection", cause)
	c.finish()
	c.Conn.CloseAfter(0)
}

func (c *connection) whileClosing(number uint16, method wire091.Method) {
	switch {
	case number != 0:
	case method == wire091.ConnectionClose:
		c.send(c.begin(0, c.dialect.closeOK()))
		c.finish()
	case method == wire091.ConnectionCloseOK:
		c.finish()
	}
}

// close answers the client's connection.close, once its exclusive queues are
// gone and its unacknowledged messages are back.
func (c *connection) close() {
	c.Flushing() // the last confirms
	c.phase = finished
	c.leave(func() {
		c.send(c.begin(0, c.dialect.closeOK()))
		// The client hangs up. If the broker did, some would report an error before they saw the answer.
		c.Conn.CloseAfter(front.ClosingTime)
	})
}

// Stopping implements [loop.Handler].
func (c *connection) Stopping() {
	if c.phase == awaitingProtocol {
		c.finish()
	}
	c.WhenConfirmed(front.StoppingTime, func() {
		c.closeFor(0, &exception{wire091.ConnectionForced, front.ShutdownReason})
	})
}

// readClose checks the arguments of a client's connection.close or channel.close.
func readClose(args *wire091.Reader) error {
	args.Short()
	args.ShortStr()
	args.Long()
	return args.Done()
}

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.Flushing() // the last confirms
	c.fail(0, exceptionf(wire091.ConnectionForced, "%s", reason))
}

// Closed implements [loop.Handler].
func (c *connection) Closed(cause error) {
	if c.phase == running {
		c.Lost(cause, "connection.close")
	}
	c.leave(func() {})
	c.phase = finished
	c.echo.drop(c.Shard)
}

// leave gives back all that the connection holds in the engine, and then calls then.
func (c *connection) leave(then func()) {
	// Consumers first, or one channel's requeued messages could go to another's.
	for _, ch := range c.channels {
		ch.abandonConsumers()
	}
	for _, ch := range c.channels {
		ch.release()
	}
	c.channels, c.recent = nil, nil
	c.Leave(then)
}

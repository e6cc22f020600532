package stomp

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

func coded(code wire091.ReplyCode, text string) *stomp.Error {
	return &stomp.Error{Message: strings.ToLower(code.String()), Detail: code.String() + " - " + text}
}

func asError(err error) *stomp.Error {
	if e, ok := errors.AsType[*stomp.Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*meta.Error](err); ok {
		return coded(front.ReplyCodes[e.Refusal], e.Text)
	}
	return coded(wire091.ResourceError, err.Error())
}

// startError starts an ERROR frame, about the frame that asked for a receipt unless that is nil.
func (c *connection) startError(e *stomp.Error, receipt []byte) []byte {
	b := append(stomp.AppendHeader(c.start("ERROR"), c.version, "message", e.Message), "content-type:text/plain\nversion:"+stomp.Versions+"\n"...)
	if receipt != nil {
		b = stomp.AppendHeader(b, c.version, "receipt-id", receipt)
	}
	return b
}

func (c *connection) sendError(e *stomp.Error, receipt []byte) {
	// Clients decode the text as UTF-8, and it quotes names that may be anything.
	c.finishFrame(c.startError(e, receipt), strings.ToValidUTF8(e.Detail, "?"))
}

// refuse answers a frame with an ERROR. As in RabbitMQ, the connection outlives a
// frame that STOMP itself finds fault with, and not one that the engine refuses.
func (c *connection) refuse(err error, receipt []byte) {
	if e, ok := errors.AsType[*stomp.Error](err); ok && c.phase == running {
		c.Warn("refusing a frame", e)
		c.sendError(e, receipt)
	} else {
		c.fail(err, receipt)
	}
}

// fail ends the connection with an ERROR.
func (c *connection) fail(err error, receipt []byte) {
	if c.phase != finished {
		c.Warn("closing a connection", err)
		c.end(asError(err), slices.Clone(receipt), front.AnswerTime)
	}
}

func (c *connection) end(e *stomp.Error, receipt []byte, patience time.Duration) {
	c.WhenAnswered(func() bool { return c.publishing.receipts.Len() == 0 }, patience, func() {
		if c.phase != finished {
			c.leave(func() {})
			c.sendError(e, receipt)
			c.Conn.Close()
		}
	})
}

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.end(coded(wire091.ConnectionForced, reason), nil, front.AnswerTime)
}

// Stopping implements [loop.Handler].
func (c *connection) Stopping() {
	c.end(coded(wire091.ConnectionForced, front.ShutdownReason), nil, front.StoppingTime)
}

// Drop implements [front.Connection].
func (c *connection) Drop(cause error) {
	c.Warn("dropping a connection", cause)
	c.leave(func() {})
	c.Conn.Close()
	c.Conn.CloseAfter(0)
}

func (c *connection) disconnect() error {
	c.phase, c.publishing.farewell = disconnecting, slices.Clone(c.receiptID())
	c.release()
	c.Conn.WantFlush()
	return nil
}

// Flushing implements [loop.Handler]. The receipt for DISCONNECT is the last, and
// comes once the exclusive queues are gone and the unacknowledged messages are back.
func (c *connection) Flushing() {
	if c.sendReceipts(); c.phase == disconnecting && c.publishing.isSettled() {
		c.leave(func() {
			if id := c.publishing.farewell; id != nil {
				c.sendReceipt(id, false)
			}
			c.Conn.Close()
		})
	}
}

// release gives back the messages, consumers and queues that the connection holds.
func (c *connection) release() {
	c.dropIncoming()
	// Consumers first, or one subscription's requeued messages could go to another.
	for _, s := range c.subscriptions {
		s.Abandon()
	}
	for name := range c.transactions {
		c.rollBack(name)
	}
	for _, s := range c.subscriptions {
		s.end()
	}
	if name := c.queues.unused; name != "" {
		c.queues.unused = ""
		c.Session.DeleteQueue(name, true, false, func(shard.Status, error) {})
	}
}

func (c *connection) leave(then func()) {
	if c.phase = finished; c.Session != nil {
		c.release()
		c.Session.Retire(&c.traffic)
	}
	c.Leave(then)
}

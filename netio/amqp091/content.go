package amqp091

import (
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
)

// sharedBodyBytes is the size from which a body is written from the message's
// own memory instead of being copied into the output.
const sharedBodyBytes = 8 << 10

// A bodyFrame is the body frame that is arriving. Its payload goes straight into
// the message as it comes, so a connection never has to hold a whole one.
type bodyFrame struct {
	open    bool
	left    int
	channel *channel // nil if the frame is being dropped
}

// contentChannel returns the channel for a header or body frame, or nil to drop the frame.
func (c *connection) contentChannel(number uint16) *channel {
	ch := c.channel(number)
	if ch == nil {
		c.fail(0, exceptionf(wire091.UnexpectedFrame, "content on channel %d, which is not open", number))
	} else if ch.closing {
		return nil
	}
	return ch
}

func (c *connection) startBody(number uint16, size int) {
	ch := c.contentChannel(number)
	c.body = bodyFrame{open: true, left: size}
	switch {
	case ch == nil:
	case ch.incoming.stage != awaitingBody:
		c.fail(0, ch.incoming.unexpected())
	case size > len(ch.incoming.unfilled):
		c.fail(wire091.BasicPublish, exceptionf(wire091.FrameError, "the body is larger than its header says"))
	default:
		c.body.channel = ch
	}
}

// continueBody takes what b has of the open body frame, and returns its size.
func (c *connection) continueBody(b []byte) int {
	n, ch := min(len(b), c.body.left), c.body.channel
	if c.body.left -= n; ch != nil {
		in := &ch.incoming
		in.unfilled = in.unfilled[copy(in.unfilled, b[:n]):]
	}
	if n == len(b) {
		return n
	}
	c.body = bodyFrame{}
	if b[n] != wire091.FrameEnd {
		c.abort(errFrameEnd)
	} else if ch != nil && len(ch.incoming.unfilled) == 0 {
		ch.route()
	}
	return n + 1
}

// beginContent starts a method frame, which [channel.sendContent] finishes.
func (ch *channel) beginContent(method wire091.Method, m message.Ref, properties []byte) wire091.Writer {
	room := smallFrameBytes + wire091.HeaderFrameSize(properties) + min(len(m.Body()), sharedBodyBytes) + 3*wire091.FrameOverhead
	return wire091.Begin(ch.conn.Buffer(room), ch.number, method)
}

func (ch *channel) sendContent(w wire091.Writer, m message.Ref, properties []byte) {
	body := m.Body()
	b := wire091.AppendHeader(w.End(), ch.number, len(body), properties)
	if len(body) < sharedBodyBytes {
		ch.conn.Commit(wire091.AppendBody(b, ch.number, body, ch.frameMax))
		return
	}
	for part := range slices.Chunk(body, ch.frameMax-wire091.FrameOverhead) {
		ch.conn.Commit(wire091.AppendFrameStart(b, wire091.FrameBody, ch.number, len(part)))
		ch.conn.Share(part, m)
		b = append(ch.conn.Buffer(wire091.FrameOverhead), wire091.FrameEnd)
	}
	ch.conn.Commit(b)
}

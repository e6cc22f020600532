package amqp091

import (
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/netio/front"
)

// A bodyFrame is the body frame that is arriving. Its payload goes straight into
// the message as it comes, so a connection never has to hold a whole one.
type bodyFrame struct {
	open    bool
	left    int
	channel *channel // nil if the frame is being dropped
}

// strayContent deals with a header or body frame that its channel, which may be nil, does not await.
func (c *connection) strayContent(number uint16, ch *channel) {
	if ch == nil {
		c.fail(0, exceptionf(wire091.UnexpectedFrame, "content on channel %d, which is not open", number))
	} else if !ch.closing {
		c.fail(0, ch.incoming.unexpected())
	}
}

// strayBody deals with a body frame that its channel, which may be nil, cannot take.
func (c *connection) strayBody(number uint16, ch *channel, size int) {
	if ch != nil && ch.incoming.stage == awaitingBody {
		c.fail(wire091.BasicPublish, exceptionf(wire091.FrameError, "a body frame of %d bytes is more than its header announced", size))
	} else {
		c.strayContent(number, ch)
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
	c.body.open, c.body.channel = false, nil
	if b[n] != wire091.FrameEnd {
		c.abort(errFrameEnd)
	} else if ch != nil && len(ch.incoming.unfilled) == 0 {
		ch.route()
	}
	return n + 1
}

// contentRoom is the most that a message, with its method frame, adds to the output buffer.
func contentRoom(properties, body []byte) int {
	return smallFrameBytes + wire091.HeaderFrameSize(properties) + min(len(body), front.SharedBodyBytes) + 3*wire091.FrameOverhead + wire091.Slack
}

// appendContent adds to the output buffer b, which ends with a method frame, that method's
// content. It returns the buffer for the caller to commit.
func (ch *channel) appendContent(b []byte, m message.Ref, properties, body []byte) []byte {
	b = wire091.AppendHeader(b, ch.number, len(body), properties)
	if len(body) < front.SharedBodyBytes {
		return wire091.AppendBody(b, ch.number, body, ch.frameMax)
	}
	return ch.shareBody(b, m, body)
}

func (ch *channel) shareBody(b []byte, m message.Ref, body []byte) []byte {
	for part := range slices.Chunk(body, ch.frameMax-wire091.FrameOverhead) {
		ch.Conn.Commit(wire091.AppendFrameStart(b, wire091.FrameBody, ch.number, len(part)))
		ch.Conn.Share(part, m)
		b = append(ch.Conn.Buffer(wire091.FrameOverhead), wire091.FrameEnd)
	}
	return b
}

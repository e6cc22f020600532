// Package amqp091 is the AMQP 0-9-1 front end: a state machine for each
// connection, which turns frames into calls on an engine session and back.
//
// A connection belongs to its loop's thread. It acts on frames strictly in the
// order that they came, and pauses its input while the engine owes it an answer.
package amqp091

import (
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/loop"
)

// A scratch is working memory that the connections of one loop share.
type scratch struct {
	decoded             wire091.Properties
	converter           convert.Converter
	echo                echo   // dropped before the turn ends
	headers, properties []byte // where a message's properties are rewritten
	_                   ring.Pad
}

// A service is what the connections of a listener share.
type service struct {
	scratches front.PerLoop[scratch]
	successor loop.Protocol
}

// Protocol returns AMQP 0-9-1 for a listener. A client that starts as one of AMQP 1.0 goes to the successor.
func Protocol(s *front.Server, successor loop.Protocol) loop.Protocol {
	all := &service{successor: successor}
	return func(conn *loop.Conn) loop.Handler {
		c := &connection{scratch: all.scratches.Of(conn.Shard()), service: all, dialect: amqp091, frameMax: s.Settings.FrameMax}
		c.Start(s, conn, c)
		return c
	}
}

type phase uint8

const (
	awaitingProtocol phase = iota
	awaitingStartOK
	awaitingTuneOK
	awaitingOpen
	running
	awaitingCloseOK // the broker has sent connection.close
	finished        // no input matters any more
)

type connection struct {
	front.Client
	*scratch
	*service
	loan             loan
	dialect          *dialect
	mechanism        string
	clientProperties field.Table
	phase            phase

	frameMax, channelMax int
	heartbeat            time.Duration
	wantsBlocked         bool
	wantsCancels         bool

	channels map[uint16]*channel
	recent   *channel   // the one that the last frame was for
	pending  []*channel // have something to do before the flush

	body             bodyFrame
	announcedBytes   int // of bodies that are still arriving
	uncommittedBytes int
}

// Input implements [loop.Handler].
func (c *connection) Input(b []byte) (used int, pause bool) {
	if c.phase == awaitingProtocol && wire10.IsHeader(b) {
		c.Leave(func() {})
		return c.Conn.Switch(c.successor).Input(b)
	}
	c.Hear()
	for !c.MustPause() {
		rest := b[used:]
		if c.body.open || c.phase == awaitingProtocol || c.phase == finished {
			n := c.unframed(rest)
			if used += n; n == 0 {
				return used, false
			}
			continue
		}
		if len(rest) < wire091.FrameStartSize {
			return used, false
		}
		kind, number, size := wire091.FrameStart(rest)
		end, ch := wire091.FrameStartSize+size, c.channel(number)
		if ch != nil && !ch.closing {
			if n := ch.takeMessages(rest); n > 0 || c.MustPause() {
				used += n
				continue
			}
		}
		switch {
		case size > c.frameMax:
			// Some clients take frame_max for the size of the payload, and RabbitMQ lets them.
			c.abort(exceptionf(wire091.FrameError, "a frame of %d bytes is larger than frame_max %d", size+wire091.FrameOverhead, c.frameMax))
		case kind == wire091.FrameBody:
			if ch == nil || ch.incoming.stage != awaitingBody || size > len(ch.incoming.unfilled) {
				c.strayBody(number, ch, size)
				ch = nil
			}
			c.body.open, c.body.left, c.body.channel = true, size, ch
			used += wire091.FrameStartSize + c.continueBody(rest[wire091.FrameStartSize:])
		case len(rest) <= end:
			return used, false
		case rest[end] != wire091.FrameEnd:
			c.abort(errFrameEnd)
		case kind == wire091.FrameMethod:
			if c.request(number, ch, rest[wire091.FrameStartSize:end]) {
				used += end + 1
			}
		default:
			c.otherFrame(kind, number, ch)
			used += end + 1
		}
	}
	return used, true
}

// unframed takes input that does not start with a frame, and returns how much.
func (c *connection) unframed(b []byte) int {
	switch c.phase {
	case finished:
		return len(b)
	case awaitingProtocol:
		return c.protocolHeader(b)
	default:
		return c.continueBody(b)
	}
}

func (c *connection) otherFrame(kind wire091.FrameType, number uint16, ch *channel) {
	switch {
	case kind == wire091.FrameHeader:
		c.strayContent(number, ch)
	case kind != wire091.FrameHeartbeat:
		c.fail(0, exceptionf(wire091.FrameError, "unknown frame type %d", kind))
	case number != 0:
		c.fail(0, exceptionf(wire091.UnexpectedFrame, "heartbeat on channel %d", number))
	}
}

// request acts on a method that is off the message path, or returns false to be given it again after a pause.
func (c *connection) request(number uint16, ch *channel, payload []byte) bool {
	method, args := wire091.ReadMethod(payload)
	method = c.dialect.translate(method)
	// A get follows earlier work down the same ring, and so need not wait for it.
	if c.phase == running && method != wire091.BasicGet && !c.Session.Fence() {
		return false
	}
	switch {
	case c.phase == awaitingCloseOK:
		c.whileClosing(number, method)
	case ch != nil:
		ch.check(method, ch.method(method, &args))
	case !method.Known():
		c.fail(method, unknownMethod(method))
	case number == 0:
		c.fail(method, c.connectionMethod(method, &args))
	default:
		c.fail(method, c.openChannel(number, method, &args))
	}
	return !c.IsAsking()
}

func (c *connection) channel(number uint16) *channel {
	if c.recent == nil || c.recent.number != number {
		c.recent = c.channels[number]
	}
	return c.recent
}

// begin starts a method frame, which [connection.send] finishes.
func (c *connection) begin(number uint16, m wire091.Method) wire091.Writer {
	return wire091.Begin(c.Conn.Buffer(smallFrameBytes), number, m)
}

// smallFrameBytes holds any method frame that the broker sends to a running
// connection: the largest has three short strings.
const smallFrameBytes = 800

func (c *connection) send(w wire091.Writer) { c.Reply(w.End()) }

// Flushing implements [loop.Handler].
func (c *connection) Flushing() {
	c.echo.drop(c.Shard)
	for _, ch := range c.pending {
		ch.endTurn()
	}
	clear(c.pending)
	c.pending = c.pending[:0]
}

// Blocked implements [shard.Client].
func (c *connection) Blocked(reason string) {
	switch {
	case !c.wantsBlocked:
	case reason == "":
		c.send(c.begin(0, wire091.ConnectionUnblocked))
	default:
		c.send(c.begin(0, wire091.ConnectionBlocked).ShortStr(reason))
	}
}

// Package amqp10 is the AMQP 1.0 front end: a state machine for each connection,
// with its sessions and their links.
//
// A connection belongs to its loop's thread. It acts on frames strictly in the
// order that they came, and pauses its input while the engine owes it an answer.
// The broker gives each session and link the number that the client gave it.
package amqp10

import (
	"errors"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/loop"
)

// A scratch is working memory that the connections of one loop share.
type scratch struct {
	frame      wire10.Frame
	message    wire10.Message
	properties wire10.Properties
	envelope   meta.Envelope
	last       precedent
	route      []byte
	// A publish may lead straight to a delivery, so each has its own.
	inbound, outbound convert.Converter
	_                 ring.Pad
}

// Protocol returns AMQP 1.0 for a listener.
func Protocol(s *front.Server) loop.Protocol {
	all := new(front.PerLoop[scratch])
	return func(conn *loop.Conn) loop.Handler {
		c := &connection{scratch: all.Of(conn.Shard()), scratches: all}
		c.Start(s, conn, c)
		return c
	}
}

type phase uint8

const (
	awaitingSASLHeader phase = iota
	awaitingSASLInit
	awaitingSASLResponse
	awaitingHeader
	awaitingOpen
	running
	awaitingClose // the broker has sent its own
	finished      // no input matters any more
)

type connection struct {
	front.Client
	*scratch
	scratches        *front.PerLoop[scratch]
	phase            phase
	mechanism        string
	containerID      string
	clientProperties field.Table
	mostPayload      int // in a frame to the client
	channelMax       uint16

	sessions map[uint16]*session
	recent   *session   // the one that the last frame was for
	pending  []*session // have something to do before the flush

	settled         *shard.Publisher // for the messages that want no outcome
	unfinishedBytes int              // of messages that are still arriving
	alarmed         bool
	overrunBytes    int    // of messages since the alarm began
	nextName        string // for a queue, kept while permission for it is being asked
}

// errAgain ends a frame that has had no effect yet, and is to be given again after the pause.
var errAgain = front.ErrAsking

// Input implements [loop.Handler].
func (c *connection) Input(b []byte) (used int, pause bool) {
	c.Hear()
	c.last.link = nil
	for !c.MustPause() {
		rest := b[used:]
		switch {
		case c.phase == finished:
			return len(b), false
		case len(rest) < wire10.FrameHeaderSize:
			return used, false
		case c.phase == awaitingSASLHeader || c.phase == awaitingHeader:
			c.protocolHeader(string(rest[:len(wire10.AMQPHeader)]))
			used += len(wire10.AMQPHeader)
			continue
		}
		size := wire10.FrameSize(rest)
		if size > c.Settings.FrameMax {
			c.abort(failf(ofConnection, wire10.FramingError, "frame size (%d bytes) > maximum frame size (%d bytes)", size, c.Settings.FrameMax))
			continue
		}
		if len(rest) < size {
			return used, false
		}
		if err := c.act(rest[:size]); err == nil {
			used += size
		} else if !errors.Is(err, errAgain) {
			c.fail(err)
			used += size
		}
	}
	return used, true
}

// act carries out a frame. The errors that it returns are the connection's.
func (c *connection) act(encoded []byte) error {
	f := &c.frame
	switch err := f.Decode(encoded); {
	case errors.Is(err, wire10.ErrFraming):
		c.abort(failf(ofConnection, wire10.FramingError, "%s", err))
		return nil
	case err != nil || f.Descriptor == 0:
		return err
	case c.phase != running || f.IsSASL:
		return c.actOutside(f)
	}
	s := c.session(f.Channel)
	// These go ahead while earlier work is still on its way to other cores.
	switch {
	case s == nil || s.ending:
	case f.Descriptor == wire10.TransferFrame:
		if err := s.transfer(f); err != nil {
			return s.check(err)
		}
		return nil
	case f.Descriptor == wire10.DispositionFrame:
		return s.check(s.disposition(&f.Fields))
	case f.Descriptor == wire10.FlowFrame:
		return s.check(s.flow(&f.Fields))
	}
	if c.last.link = nil; !c.Session.Fence() {
		return errAgain
	}
	return c.request(s, encoded)
}

// request is act for all that is off the message path.
func (c *connection) request(s *session, encoded []byte) error {
	switch f := &c.frame; {
	case f.Descriptor == wire10.CloseFrame:
		c.close()
	case f.Descriptor < wire10.BeginFrame || f.Descriptor > wire10.EndFrame:
		return unexpected(f)
	case s == nil && f.Descriptor == wire10.BeginFrame:
		return c.begin(f)
	case s == nil:
		return failf(ofConnection, wire10.IllegalState, "%s on channel %d, which has no session", f.Descriptor, f.Channel)
	case f.Descriptor == wire10.EndFrame:
		s.end()
	case f.Descriptor == wire10.BeginFrame:
		return failf(ofConnection, wire10.IllegalState, "channel %d has a session already", f.Channel)
	case s.ending:
	case f.Descriptor == wire10.AttachFrame:
		return s.check(s.attach(encoded))
	default:
		return s.check(s.detach(&f.Fields))
	}
	return nil
}

func unexpected(f *wire10.Frame) error {
	return failf(ofConnection, wire10.IllegalState, "unexpected frame %s", f.Descriptor)
}

func (c *connection) session(channel uint16) *session {
	if c.recent == nil || c.recent.channel != channel {
		c.recent = c.sessions[channel]
	}
	return c.recent
}

// writer starts frames that are not transfers, which [connection.send] finishes.
func (c *connection) writer() wire10.Writer {
	const usualFrameBytes = 512
	return wire10.Writer{B: c.Conn.Buffer(usualFrameBytes)}
}

func (c *connection) send(w *wire10.Writer) { c.Reply(w.B) }

// Flushing implements [loop.Handler].
func (c *connection) Flushing() {
	// Ending one link can end others, and so add to the list.
	for i := 0; i < len(c.pending); i++ {
		c.pending[i].endTurn()
	}
	clear(c.pending)
	c.pending = c.pending[:0]
}

// Blocked implements [shard.Client]. The client knows already, from its windows.
func (*connection) Blocked(string) {}

func (c *connection) onAlarm(alarmed bool) {
	c.alarmed, c.overrunBytes = alarmed, 0
	for _, s := range c.sessions {
		s.adjustWindow()
	}
}

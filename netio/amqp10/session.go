package amqp10

import (
	"errors"
	"math"

	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// incomingWindow is how many transfers a client may send beyond those that it has heard
// of. It is wide, since a queue that is behind pauses the connection's input by itself.
const incomingWindow = 1 << 16

type session struct {
	*connection
	channel   uint16
	handleMax uint32
	ending    bool // the broker has sent end
	isPending bool // in the connection's list
	traffic   shard.Traffic

	links      map[uint32]link
	lastInlet  *inlet // the link that the last transfer was for
	busy       []link // have something to do before the flush
	publishers int    // links to exchanges
	consumers  int    // links from queues

	nextIncomingID, windowLeft uint32
	remoteOutgoingWindow       uint32
	windowClosed               bool
	unfinished                 int // messages that are still arriving

	nextOutgoingID uint32
	remoteWindow   int64
	nextDelivery   uint64               // its lower half is the delivery-id
	waiting        ring.Deque[outgoing] // for the client's window
	begun          payload              // what is left of the first of them, if part of it has gone
	unsettled      front.Unacked
	unsent         []unsent
}

func (c *connection) begin(f *wire10.Frame) error {
	_, isAnswer := f.Optional()
	s := &session{connection: c, channel: f.Channel, links: map[uint32]link{}, windowLeft: incomingWindow, nextDelivery: 1 << 32}
	s.nextIncomingID, s.remoteWindow, s.remoteOutgoingWindow = f.Uint(), int64(f.Uint()), f.Uint()
	s.handleMax = min(f.Or(math.MaxUint32), uint32(c.Settings.LinkMax-1))
	switch {
	case f.Err != nil:
		return f.Err
	case isAnswer:
		return failf(ofConnection, wire10.IllegalState, "begin answers a session that the broker has not begun")
	case s.channel > c.channelMax:
		return failf(ofConnection, wire10.FramingError, "channel number (%d) exceeds maximum channel number (%d)", s.channel, c.channelMax)
	}
	if err := c.OpenChannel(); err != nil {
		return failf(ofConnection, wire10.ResourceLimitExceeded, "%s", err)
	}
	c.sessions[s.channel] = s
	s.unsettled.Start(&c.Client, s.takeBack)
	w := c.writer()
	frame := w.OpenFrame(s.channel, wire10.BeginFrame)
	w.Number(wire10.Ushort, int64(s.channel)).Uint(0).Uint(incomingWindow).Uint(math.MaxUint32).Uint(s.handleMax).CloseFrame(frame, 0)
	c.send(&w)
	return nil
}

// check ends the session for an error of its own. It returns any other.
func (s *session) check(err error) error {
	if err == nil || errors.Is(err, errAgain) {
		return err
	}
	f := asFailure(err)
	if f.scope == ofConnection {
		return err
	}
	s.Warn("ending a session", f)
	s.WhenConfirmed(front.AnswerTime, func() {
		s.endTurn()
		s.release()
		s.sendEnding(s.channel, wire10.EndFrame, &f.told)
	})
	return nil
}

// end takes the client's end, and answers it unless it is the answer.
func (s *session) end() {
	delete(s.sessions, s.channel)
	if s.recent = nil; !s.ending {
		s.endTurn()
		s.release()
		s.Session.WhenQuiet(func() { s.sendEnding(s.channel, wire10.EndFrame, nil) })
	}
}

func (s *session) stopLinks() {
	for _, l := range s.links {
		stop(l)
	}
}

// release gives back all that the session holds.
func (s *session) release() {
	if s.ending {
		return
	}
	s.ending = true
	s.stopLinks()
	s.dropWaiting()
	s.requeue(nil)
	s.unsettled.Stop()
	s.Session.Retire(&s.traffic)
	s.CloseChannel()
	s.links, s.lastInlet = nil, nil
}

func (s *session) wantEndTurn() {
	if !s.isPending {
		s.isPending, s.pending = true, append(s.pending, s)
		s.Conn.WantFlush()
	}
}

func (s *session) endTurn() {
	for i := 0; i < len(s.busy); i++ {
		l := s.busy[i]
		if l.common().isBusy = false; !l.common().stopped {
			l.endTurn()
		}
	}
	clear(s.busy)
	s.busy, s.isPending = s.busy[:0], false
	s.settleUnsent()
}

// sendFlow sends the state of a link, if f has one, with that of the session, whose window it renews.
func (s *session) sendFlow(f *wire10.Flow) {
	if s.windowLeft, s.windowClosed = incomingWindow, s.mustCloseWindow(); s.windowClosed {
		s.windowLeft = 0
	}
	f.NextIncomingID, f.IncomingWindow, f.NextOutgoingID, f.OutgoingWindow = s.nextIncomingID, s.windowLeft, s.nextOutgoingID, math.MaxUint32
	w := s.writer()
	w.Flow(s.channel, f)
	s.send(&w)
}

// mustCloseWindow leaves it open for a session that only manages or consumes, and for
// messages that are half sent, since only finishing them frees their memory.
func (s *session) mustCloseWindow() bool { return s.alarmed && s.publishers > 0 && s.unfinished == 0 }

func (s *session) adjustWindow() {
	if closed := s.mustCloseWindow(); !s.ending && (closed != s.windowClosed || !closed && s.windowLeft <= incomingWindow/2) {
		s.sendFlow(&wire10.Flow{})
	}
}

func (s *session) flow(fields *wire10.Fields) error {
	var f wire10.Flow
	if err := f.Decode(fields); err != nil {
		return err
	}
	l, onTheirWay := s.links[f.Handle], int32(s.nextOutgoingID-f.NextIncomingID)
	switch {
	case (f.Drain || f.Echo) && !s.Session.Fence():
		return errAgain
	case onTheirWay < 0:
		return failf(ofSession, wire10.WindowViolation, "next-incoming-id from FLOW (%d) leads next-outgoing-id (%d)", f.NextIncomingID, s.nextOutgoingID)
	case f.HasHandle && l == nil:
		return unattached(f.Handle)
	}
	s.nextIncomingID, s.remoteOutgoingWindow = f.NextOutgoingID, f.OutgoingWindow
	s.remoteWindow = max(int64(f.IncomingWindow)-int64(onTheirWay), 0)
	s.sendWaiting()
	if !f.HasHandle && f.Echo {
		s.sendFlow(&wire10.Flow{})
	} else if f.HasHandle && !l.common().stopped {
		l.flow(f)
	}
	return nil
}

func unattached(handle uint32) error {
	return failf(ofSession, wire10.UnattachedHandle, "Unattached link handle: %d", handle)
}

package shard

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
)

// A session is handed to another shard in three steps. Its input stops, and the queues'
// shards detain what they have for its consumers. It waits for all that is on its
// way: deliveries, confirms and answers. Then it moves, and what was detained follows.
// If the wait is long, it stays. The queues notice none of this.

const (
	handoffPoll     = 50 * time.Microsecond
	handoffPatience = 20 * time.Millisecond
	// mostHandedConsumers keeps each step short.
	mostHandedConsumers = 256
)

// A Traveller is a [Connection] that can change shards.
type Traveller interface {
	Connection
	// Depart lets go of all that belongs to the old shard's thread, or reports that it cannot now.
	Depart() bool
	// Arrive is called on the new shard's thread.
	Arrive(s *Shard)
	// Timers returns all of the connection's timers.
	Timers() []*clock.Timer
}

// A standstill keeps sessions on their shards while someone visits them all.
type standstill struct {
	mu       sync.Mutex // held while a session leaves one shard and is posted to the next
	visitors int
}

// KeepSessions has every session stay where it is until release is called. Tasks
// that are posted meanwhile find each on exactly one shard. Any goroutine may call it.
func (g *Group) KeepSessions() (release func()) {
	add := func(n int) {
		g.standstill.mu.Lock()
		defer g.standstill.mu.Unlock()
		g.standstill.visitors += n
	}
	add(1)
	return func() { add(-1) }
}

type handoff struct {
	session   *Session
	to        *Shard
	consumers []*Consumer
	timer     clock.Timer
	deadline  int64
}

// HandOff starts to move the session of a [Traveller], unless it has gone or is in the midst of something.
func (s *Shard) HandOff(se *Session, to *Shard) {
	if _, here := s.positions[se]; !here || to == s || se.Waiting() || len(se.consumers) > mostHandedConsumers {
		return
	}
	h := &handoff{session: se, to: to, deadline: s.Now() + int64(handoffPatience)}
	h.timer.Fire = h.proceed
	se.waits++
	h.consumers = slices.Collect(maps.Keys(se.consumers))
	for _, c := range h.consumers {
		se.ask(opDetain, c.queue, &request{consumer: c})
	}
	h.proceed()
}

func (h *handoff) proceed() {
	se, s := h.session, h.session.shard
	switch se.Fence(); {
	case se.closed || s.Now() > h.deadline:
	case se.waits > 1 || se.unconfirmed > 0:
		s.After(&h.timer, handoffPoll)
		return
	case h.depart():
		return
	}
	h.end()
}

func (h *handoff) depart() bool {
	se, s, traveller := h.session, h.session.shard, h.session.client.(Traveller)
	s.group.standstill.mu.Lock()
	defer s.group.standstill.mu.Unlock()
	if s.group.standstill.visitors > 0 || !traveller.Depart() {
		return false
	}
	timers := slices.DeleteFunc(traveller.Timers(), func(t *clock.Timer) bool { return !t.Pending() })
	for _, t := range timers {
		s.Stop(t)
	}
	s.unlist(se)
	h.to.Post(func() {
		se.shard = h.to
		se.shard.list(se)
		for _, t := range timers {
			se.shard.By(t, t.Due())
		}
		traveller.Arrive(se.shard)
		h.end()
	})
	return true
}

func (h *handoff) end() {
	s := h.session.shard
	for _, c := range h.consumers {
		h.session.tellAnywhere(c.queue.Shard, &command{op: opRedirect, queue: c.queue, party: c, number: int64(s.id)})
	}
	h.session.stopWaiting()
}

// nowhere is the destination of a consumer whose commands are detained.
const nowhere = -1

// direct says where a consumer's session is. Like forward and redirect, it is for the queue's shard.
func (c *Consumer) direct(shard int) {
	// A delivery that is not made at once may find its consumer gone, and must then come back.
	c.destination, c.seat.Final = shard, c.noAck && shard == c.queue.Shard
}

// forward sends a command to a consumer's session. Its window bounds those that are detained.
func (s *Shard) forward(c *Consumer, command *command) {
	if c.destination == nowhere {
		c.detained = append(c.detained, *command)
	} else {
		s.send(c.destination, command)
	}
}

func (s *Shard) redirect(c *Consumer, to int) {
	detained := c.detained
	c.detained = nil
	if c.direct(to); to == s.id {
		s.handleAll(detained)
		return
	}
	for i := range detained {
		s.post(to, &detained[i])
	}
}

package queue

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
)

// errExclusive refuses a consumer that would share a queue with an exclusive one.
var errExclusive = errors.New("queue is in exclusive use")

// A Consumer is what a queue knows of one consumer. The exported fields are set
// before [Queue.Subscribe]; from then on it belongs to the queue's core.
type Consumer struct {
	// Owner is the host's way back to the client.
	Owner any
	// Prefetch is the most deliveries that may be unsettled. Zero is no limit.
	Prefetch int
	// Shared is a further limit, or nil.
	Shared *SharedLimit
	// Refused, unless nil, is called when that has kept a message from it.
	Refused func()
	// WindowBytes is how much more the consumer's connection is ready to take.
	// It is what leaves a slow consumer's messages in the queue.
	WindowBytes int
	// Priority puts it before consumers of a lower one, while it has room.
	Priority  int64
	Exclusive bool
	// Final says that its deliveries are never settled: the host takes over their references.
	Final bool
	// Metered has it get only as many deliveries as [Queue.Allow] says.
	Metered bool
	// Cursor is where it reads a stream.
	Cursor *Cursor

	subscribed bool
	yielding   bool // the active consumer, until its deliveries are settled
	inLine     bool
	arrival    uint64
	index      int // in Queue.consumers
	unsettled  int
	delivered  uint64
	allowed    uint64
	prev, next *Consumer
}

func (c *Consumer) hasRoom() bool {
	return c.WindowBytes > 0 && (c.Prefetch == 0 || c.unsettled < c.Prefetch) && (!c.Metered || c.delivered < c.allowed)
}

// Progress returns how many deliveries it has yet to settle, has had, and may have if it is metered.
func (c *Consumer) Progress() (unsettled int, delivered, allowed uint64) {
	return c.unsettled, c.delivered, c.allowed
}

// room returns how many of a batch it can take, apart from its window.
func (c *Consumer) room() int {
	n := BatchSize
	if c.Prefetch != 0 {
		n = min(n, c.Prefetch-c.unsettled)
	}
	if c.Metered {
		n = int(min(uint64(n), c.allowed-c.delivered))
	}
	return n
}

// Consumers returns the number of consumers.
func (q *Queue) Consumers() int { return len(q.consumers) }

// Hungry reports whether the queue is empty, and a consumer whose priority is not negative has room.
func (q *Queue) Hungry() bool { return q.Len() == 0 && q.first != nil && q.first.Priority >= 0 }

// Subscribe adds a consumer, whose turn comes last. Its deliveries start in [Core.Run].
func (q *Queue) Subscribe(c *Consumer) error {
	if c.Exclusive && q.SingleActiveConsumer || len(q.consumers) > 0 && (c.Exclusive || q.consumers[0].Exclusive) {
		return errExclusive
	}
	if q.arrivals++; len(q.consumers) == 0 {
		now := q.core.clock.Now()
		q.usage.from, q.usage.starved, q.usage.starvedSince, q.usage.earlier = now, 0, now, 1
	}
	c.subscribed, c.index, c.arrival = true, len(q.consumers), q.arrivals
	q.consumers = append(q.consumers, c)
	switch active := q.active; {
	case q.Kind == Stream:
		q.place(c.Cursor)
	case !q.SingleActiveConsumer:
	case active == nil:
		q.elect()
	case q.Kind == Quorum && c.Priority > active.Priority:
		q.park(active)
		if active.yielding = true; active.unsettled == 0 {
			q.elect()
		}
	}
	q.unpark(c)
	q.schedule()
	return nil
}

// Cancel removes a consumer, and reports whether it was one.
func (q *Queue) Cancel(c *Consumer) bool {
	if !c.subscribed {
		return false
	}
	if q.park(c); c.Cursor != nil {
		q.core.dropItems(c.Cursor)
	}
	last := len(q.consumers) - 1
	q.consumers[last].index = c.index
	q.consumers[c.index] = q.consumers[last]
	q.consumers[last], q.consumers, c.subscribed = nil, q.consumers[:last], false
	if q.Renew(); c == q.active {
		q.elect()
	}
	return true
}

func (q *Queue) dismiss(c *Consumer) {
	q.core.handOut()
	q.Cancel(c)
	q.core.host.Ended(c)
}

// elect chooses the single active consumer: the first to come or, in a quorum
// queue, the first of the highest priority.
func (q *Queue) elect() {
	if q.active != nil {
		q.active.yielding, q.active = false, nil
	}
	if len(q.consumers) == 0 || q.closed {
		return
	}
	q.active = slices.MinFunc(q.consumers, func(a, b *Consumer) int {
		if q.Kind == Quorum && a.Priority != b.Priority {
			return cmp.Compare(b.Priority, a.Priority)
		}
		return cmp.Compare(a.arrival, b.arrival)
	})
	q.unpark(q.active)
	q.schedule()
}

// Credit changes a consumer's window, and lets it try its shared limit again.
func (q *Queue) Credit(c *Consumer, bytes int) {
	if c.WindowBytes += bytes; !c.hasRoom() {
		q.park(c)
	} else if q.unpark(c); q.count > 0 {
		q.schedule()
	}
}

// claimConsumer returns the consumer whose turn it is, or nil, and how many messages it may
// take in this turn, for as long as its window lasts. The caller must deliver at least one.
func (q *Queue) claimConsumer() (c *Consumer, most int, counted Flags) {
	for c = q.first; c != nil; c = q.first {
		switch {
		case c.Shared != nil && c.Shared.Active():
			if c.Shared.Claim() {
				return c, 1, Counted
			}
			if q.park(c); c.Refused != nil {
				c.Refused()
			}
		case c.next != nil && c.next.Priority == c.Priority, q.isCrammed():
			return c, 1, 0
		default:
			return c, c.room(), 0
		}
	}
	return nil, 0, 0
}

// deliver gives a consumer entries that have left a lane, or have yet to wait in it.
func (q *Queue) deliver(c *Consumer, l *lane, entries []Entry, counted Flags) {
	core := q.core
	if core.outgoingTo != c || core.outgoingCount+len(entries) > BatchSize {
		core.handOut()
		core.outgoingTo = c
	}
	bytes := q.lend(l, entries, core.outgoing[core.outgoingCount:], counted, c.Final)
	c.WindowBytes -= bytes
	c.delivered += uint64(len(entries))
	core.outgoingBytes += bytes
	core.outgoingCount += len(entries)
	if q.counters.Delivered += uint64(len(entries)); c.Final {
		q.counters.Sent += uint64(len(entries))
	} else {
		c.unsettled += len(entries)
	}
	if !c.hasRoom() {
		core.handOut() // which may renew its window
	} else if c == q.last {
		return
	}
	q.park(c)
	q.unpark(c)
}

func (c *Core) handOut() {
	if n := c.outgoingCount; n > 0 {
		to, bytes := c.outgoingTo, c.outgoingBytes
		c.outgoingCount, c.outgoingBytes, c.outgoingTo = 0, 0, nil
		c.host.Deliver(to, c.outgoing[:n], bytes)
	}
}

// park takes a consumer out of the line.
func (q *Queue) park(c *Consumer) {
	if !c.inLine {
		return
	}
	if c.prev != nil {
		c.prev.next = c.next
	} else if q.first = c.next; q.first == nil {
		q.usage.starvedSince = q.core.clock.Now()
	}
	if c.next != nil {
		c.next.prev = c.prev
	} else {
		q.last = c.prev
	}
	c.inLine, c.prev, c.next = false, nil, nil
}

// unpark puts a consumer that can take a message in line, after all of its priority or above.
func (q *Queue) unpark(c *Consumer) {
	if c.inLine || !c.subscribed || !c.hasRoom() || q.SingleActiveConsumer && (c != q.active || c.yielding) {
		return
	}
	if q.first == nil {
		q.usage.starved += q.core.clock.Now() - q.usage.starvedSince
	}
	c.inLine, c.prev = true, q.last
	for c.prev != nil && c.prev.Priority < c.Priority {
		c.prev, c.next = c.prev.prev, c.prev
	}
	if c.prev != nil {
		c.prev.next = c
	} else {
		q.first = c
	}
	if c.next != nil {
		c.next.prev = c
	} else {
		q.last = c
	}
}

// A SharedLimit bounds the unsettled deliveries of several consumers together,
// whose queues may be on any cores. A queue parks a consumer that finds it
// reached; whoever makes room must then send that consumer a credit.
// The zero value is no limit.
type SharedLimit struct{ limit, used atomic.Int32 }

// Set changes the limit. Zero lifts it.
func (s *SharedLimit) Set(limit int) { s.limit.Store(int32(limit)) }

// Restart frees all places, and changes the limit. It is for a limit that one core has to itself.
func (s *SharedLimit) Restart(limit int) {
	s.used.Store(0)
	s.Set(limit)
}

// Active reports whether there is a limit.
func (s *SharedLimit) Active() bool { return s.limit.Load() != 0 }

// Limit returns the limit, or zero.
func (s *SharedLimit) Limit() int { return int(s.limit.Load()) }

// Claim takes a place for a delivery, and reports whether there was one.
func (s *SharedLimit) Claim() bool {
	for {
		used := s.used.Load()
		if used >= s.limit.Load() {
			return false
		}
		if s.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

// Count takes a place for a delivery that was made before the limit was set.
func (s *SharedLimit) Count() { s.used.Add(1) }

// Release frees the place of a counted delivery, and reports whether that made room.
func (s *SharedLimit) Release() bool { return s.used.Add(-1) == s.limit.Load()-1 }

// MarshalBinary lets a consumer's description go to another node, with the limit alone.
func (s *SharedLimit) MarshalBinary() ([]byte, error) {
	return strconv.AppendInt(nil, int64(s.Limit()), 10), nil
}

// UnmarshalBinary undoes [SharedLimit.MarshalBinary].
func (s *SharedLimit) UnmarshalBinary(text []byte) error {
	limit, err := strconv.Atoi(string(text))
	s.Set(limit)
	return err
}

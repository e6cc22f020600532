package queue

import (
	"errors"
	"sync/atomic"
)

// ErrExclusive refuses a consumer that would share a queue with an exclusive one.
var ErrExclusive = errors.New("queue is in exclusive use")

// A Consumer is what a queue knows of one consumer. The exported fields are set
// before [Queue.Subscribe]; from then on it belongs to the queue's core.
type Consumer struct {
	// Owner is the host's way back to the client.
	Owner any
	// Prefetch is the most deliveries that may be unsettled. Zero is no limit.
	Prefetch int
	// Shared is a further limit, or nil.
	Shared *SharedLimit
	// WindowBytes is how much more the consumer's connection is ready to take.
	// It is what leaves a slow consumer's messages in the queue.
	WindowBytes int
	Exclusive   bool

	subscribed bool
	index      int // in Queue.consumers
	unsettled  int
	prev, next *Consumer // in the circle; nil while parked
}

func (c *Consumer) hasRoom() bool {
	return c.WindowBytes > 0 && (c.Prefetch == 0 || c.unsettled < c.Prefetch)
}

// Consumers returns the number of consumers.
func (q *Queue) Consumers() int { return len(q.consumers) }

// Subscribe adds a consumer, whose turn comes last.
func (q *Queue) Subscribe(c *Consumer) error {
	if len(q.consumers) > 0 && (c.Exclusive || q.consumers[0].Exclusive) {
		return ErrExclusive
	}
	c.subscribed, c.index = true, len(q.consumers)
	q.consumers = append(q.consumers, c)
	q.unpark(c)
	return nil
}

// Cancel removes a consumer, and reports whether it was one.
func (q *Queue) Cancel(c *Consumer) bool {
	if !c.subscribed {
		return false
	}
	q.park(c)
	last := len(q.consumers) - 1
	q.consumers[last].index = c.index
	q.consumers[c.index] = q.consumers[last]
	q.consumers[last], q.consumers, c.subscribed = nil, q.consumers[:last], false
	return true
}

// Credit changes a consumer's window, and lets it try its shared limit again.
func (q *Queue) Credit(c *Consumer, bytes int) {
	c.WindowBytes += bytes
	if c.hasRoom() {
		q.unpark(c)
	} else {
		q.park(c)
	}
}

// claimConsumer returns the consumer whose turn it is, or nil. The caller must deliver to it.
func (q *Queue) claimConsumer() (c *Consumer, counted Flags) {
	for c = q.turn; c != nil; c = q.turn {
		if c.Shared == nil || !c.Shared.Active() {
			return c, 0
		}
		if c.Shared.claim() {
			return c, Counted
		}
		q.park(c)
	}
	return nil, 0
}

func (q *Queue) deliver(h Host, c *Consumer, e Entry, counted Flags) {
	c.unsettled++
	c.WindowBytes -= int(e.Size)
	if q.turn = c.next; !c.hasRoom() {
		q.park(c)
	}
	d := q.unacked.hold(e)
	d.Flags |= counted
	h.Deliver(c, d)
}

func (q *Queue) park(c *Consumer) {
	switch c.next {
	case nil:
		return
	case c:
		q.turn = nil
	default:
		if c.prev.next, c.next.prev = c.next, c.prev; q.turn == c {
			q.turn = c.next
		}
	}
	c.prev, c.next = nil, nil
}

func (q *Queue) unpark(c *Consumer) {
	switch {
	case c.next != nil || !c.subscribed || !c.hasRoom():
	case q.turn == nil:
		q.turn, c.prev, c.next = c, c, c
	default:
		c.prev, c.next = q.turn.prev, q.turn
		c.prev.next, c.next.prev = c, c
	}
}

// A SharedLimit bounds the unsettled deliveries of several consumers together,
// whose queues may be on any cores. A queue parks a consumer that finds it
// reached; whoever makes room must then send that consumer a credit.
// The zero value is no limit.
type SharedLimit struct{ limit, used atomic.Int32 }

// Set changes the limit. Zero lifts it.
func (s *SharedLimit) Set(limit int) { s.limit.Store(int32(limit)) }

// Active reports whether there is a limit.
func (s *SharedLimit) Active() bool { return s.limit.Load() != 0 }

func (s *SharedLimit) claim() bool {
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

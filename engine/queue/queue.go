// Package queue is the state machine of a queue: which message goes to which
// consumer, and what becomes of it afterwards.
//
// A queue belongs to one core, and does no I/O: the clock and everything that
// it sets in motion are the [Host] that each call is given. Every message that
// enters leaves through [Host.Drop] exactly once, provided that every delivery
// is settled exactly once, even after its consumer or the queue is gone.
package queue

import (
	"container/heap"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
)

// A Host is the core that a queue lives on.
type Host interface {
	// Now returns the Unix time in nanoseconds.
	Now() int64
	// Deliver takes a message to a consumer. It may call Settle and Credit.
	Deliver(c *Consumer, d Delivery)
	// Drop takes back the queue's reference to a message from that heap.
	Drop(m message.Ref, home int)
	// Pool returns the core's spare blocks.
	Pool() *ring.Pool[Entry]
}

// Flags are facts about an entry or a delivery.
type Flags uint8

// The flags.
const (
	// Redelivered marks a message that a client may have seen.
	Redelivered Flags = 1 << iota
	// Expires marks a message that has an expiry time.
	Expires
	// Counted marks a delivery that took a place in its consumer's [SharedLimit].
	Counted
)

// An Entry is a message's place in a queue. It has no pointers, and repeats what
// the queue needs to know of the message, whose memory is often in another core's cache.
type Entry struct {
	Message message.Ref
	seq     uint64 // order of arrival
	Size    uint32
	Home    uint8
	Flags   Flags
}

// NewEntry returns the entry for a message.
func NewEntry(m message.Ref) Entry {
	e := Entry{Message: m, Size: uint32(m.Size()), Home: uint8(m.Home())}
	if m.ExpiresAt() != 0 {
		e.Flags = Expires
	}
	return e
}

func (e Entry) drop(h Host) { h.Drop(e.Message, int(e.Home)) }

// A Queue holds messages for its consumers. The zero value is empty and open.
type Queue struct {
	ready    ring.Blocks[Entry]
	returned bySeq // requeued, and so all older than those in ready
	unacked  slots
	nextSeq  uint64

	consumers []*Consumer
	turn      *Consumer // next in the circle of those that can take a message
	closed    bool
}

// Len returns the number of messages that wait for a consumer.
func (q *Queue) Len() int { return q.ready.Len() + len(q.returned) }

// Closed reports whether the queue has been deleted.
func (q *Queue) Closed() bool { return q.closed }

// Enqueue adds a message, and takes over one reference to it.
func (q *Queue) Enqueue(h Host, e Entry) {
	if q.closed {
		e.drop(h)
		return
	}
	e.seq = q.nextSeq
	q.nextSeq++
	if q.Len() == 0 {
		if c, counted := q.claimConsumer(); c != nil {
			q.deliver(h, c, e, counted)
			return
		}
	}
	q.ready.Push(h.Pool(), e)
}

// Runnable reports whether [Queue.Dispatch] has work. That can become so through
// Subscribe, Credit and Settle, which leave the dispatching to the host so that
// a batch of requeued messages is back in order before the first one leaves.
func (q *Queue) Runnable() bool { return q.turn != nil && q.Len() > 0 }

// Dispatch delivers waiting messages until their sizes pass the budget, and returns their sum.
func (q *Queue) Dispatch(h Host, budgetBytes int) (spent int) {
	for spent < budgetBytes && q.Runnable() {
		spent += int(q.head().Size)
		if q.dropExpiredHead(h) {
			continue
		}
		if c, counted := q.claimConsumer(); c != nil {
			q.deliver(h, c, q.pop(h), counted)
		}
	}
	return spent
}

// DropExpired drops the expired messages at the head of the queue.
func (q *Queue) DropExpired(h Host) {
	for more := true; more; {
		more = q.Len() > 0 && q.dropExpiredHead(h)
	}
}

func (q *Queue) dropExpiredHead(h Host) bool {
	if e := q.head(); e.Flags&Expires == 0 || e.Message.ExpiresAt() > h.Now() {
		return false
	}
	q.pop(h).drop(h)
	return true
}

// Get takes the next message for a client that has no consumer.
func (q *Queue) Get(h Host) (d Delivery, ok bool) {
	if q.DropExpired(h); q.Len() == 0 {
		return Delivery{}, false
	}
	return q.unacked.hold(q.pop(h)), true
}

func (q *Queue) head() *Entry {
	if len(q.returned) > 0 {
		return &q.returned[0]
	}
	return q.ready.At(0)
}

func (q *Queue) pop(h Host) Entry {
	if len(q.returned) > 0 {
		return q.returned.take()
	}
	return q.ready.Pop(h.Pool())
}

// Purge moves the waiting messages, in constant time, to a queue of their own,
// which the host empties with [Queue.Discard] when it has time.
func (q *Queue) Purge() *Queue {
	purged := &Queue{ready: q.ready, returned: q.returned}
	q.ready, q.returned = ring.Blocks[Entry]{}, nil
	return purged
}

// Discard drops up to n waiting messages.
func (q *Queue) Discard(h Host, n int) {
	for range min(n, q.Len()) {
		q.pop(h).drop(h)
	}
}

// Close ends the queue. It returns the consumers that it had, and its messages as [Queue.Purge] does.
func (q *Queue) Close() (consumers []*Consumer, purged *Queue) {
	consumers = q.consumers
	for _, c := range consumers {
		q.park(c)
		c.subscribed = false
	}
	q.consumers, q.closed = nil, true
	return consumers, q.Purge()
}

// bySeq is a heap with the oldest entry first.
type bySeq []Entry

func (b *bySeq) Len() int           { return len(*b) }
func (b *bySeq) Less(i, j int) bool { return (*b)[i].seq < (*b)[j].seq }
func (b *bySeq) Swap(i, j int)      { (*b)[i], (*b)[j] = (*b)[j], (*b)[i] }

// Push and Pop only resize: an entry passed as an interface would be allocated.
func (b *bySeq) Push(any) {}
func (b *bySeq) Pop() any { *b = (*b)[:len(*b)-1]; return nil }

func (b *bySeq) add(e Entry) {
	*b = append(*b, e)
	heap.Push(b, nil)
}

func (b *bySeq) take() Entry {
	e := (*b)[0]
	if heap.Pop(b); len(*b) == 0 && cap(*b) > keptEntries {
		*b = nil
	}
	return e
}

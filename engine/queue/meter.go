package queue

import "github.com/lepusmq/lepus/engine/message"

// Allow sets how many deliveries a metered consumer may have had in all. Unlike a
// change, a total means the same however many deliveries are on their way.
func (q *Queue) Allow(c *Consumer, total uint64) {
	c.allowed = total
	q.Credit(c, 0)
}

// Available returns how many messages wait that the consumer could get.
func (q *Queue) Available(c *Consumer) int {
	switch {
	case !c.subscribed || q.SingleActiveConsumer && (c != q.active || c.yielding):
		return 0
	case q.Kind == Stream:
		return int(q.stream.committed - min(max(c.Cursor.next, q.stream.firstSeq), q.stream.committed))
	default:
		return q.Len()
	}
}

// Drain takes back what a metered consumer is still allowed, unless more is
// about to come for it, and reports whether it is allowed no more.
func (q *Queue) Drain(c *Consumer) bool {
	if q.Available(c) == 0 || q.holdsTooMuch() {
		q.Allow(c, c.delivered)
	}
	return c.delivered >= c.allowed
}

// Held returns the message of a delivery that is not settled.
func (q *Queue) Held(slot uint32) message.Ref { return q.held(slot).Message }

func (q *Queue) held(slot uint32) *Entry {
	return q.lanes[slot>>slotBits].held.at(slot & (1<<slotBits - 1))
}

// Replace gives a delivery of a quorum queue another message with the same body, and
// takes over one reference to that. If it is then put back, it goes to the end of the queue.
func (q *Queue) Replace(slot uint32, m message.Ref) {
	e := q.held(slot)
	growth := m.Size() - int(e.Size)
	q.heldBytes += growth
	q.core.heldBytes += growth
	q.core.release(e)
	e.Message, e.Size, e.Home, e.Flags = m, uint32(m.Size()), uint8(m.Home()), e.Flags|replaced
}

package queue

import "github.com/lepusmq/lepus/engine/message"

// keptEntries is the most that an empty table of entries holds on to.
const keptEntries = 1 << 14

// A Delivery is a message that a queue has handed out. The queue keeps the
// message alive until the delivery is settled.
type Delivery struct {
	Message message.Ref
	Slot    uint32 // names the delivery in [Queue.Settle]
	Flags   Flags
}

// An Outcome is what became of a delivery.
type Outcome uint8

// The outcomes.
const (
	// Accepted means that the consumer is done with the message.
	Accepted Outcome = iota
	// Rejected means that the consumer refuses the message for good.
	Rejected
	// Requeued puts the message back in its old place, marked as redelivered.
	Requeued
	// Unsent puts back a message that never reached the client.
	Unsent
)

// Settle ends a delivery to c, which is a consumer that never subscribed if the
// delivery came from [Queue.Get].
func (q *Queue) Settle(h Host, c *Consumer, slot uint32, outcome Outcome) {
	e := q.unacked.release(slot)
	c.unsettled--
	q.unpark(c)
	if outcome < Requeued || q.closed {
		e.drop(h)
		return
	}
	if outcome == Requeued {
		e.Flags |= Redelivered
	}
	q.returned.add(e)
}

// slots holds the entries that are out for delivery. A vacant slot's seq is the
// next vacant slot.
type slots struct {
	entries []Entry
	vacant  uint32 // len(entries) if there is none
	held    int
}

func (s *slots) hold(e Entry) Delivery {
	slot := s.vacant
	if int(slot) == len(s.entries) {
		s.entries = append(s.entries, e)
		s.vacant++
	} else {
		s.vacant, s.entries[slot] = uint32(s.entries[slot].seq), e
	}
	s.held++
	return Delivery{e.Message, slot, e.Flags}
}

func (s *slots) release(slot uint32) Entry {
	e := s.entries[slot]
	s.entries[slot], s.vacant = Entry{seq: uint64(s.vacant)}, slot
	if s.held--; s.held == 0 && len(s.entries) > keptEntries {
		*s = slots{}
	}
	return e
}

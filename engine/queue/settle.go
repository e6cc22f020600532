package queue

import (
	"math"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
)

// A slot names a lane in its upper byte and a place there in the rest. No lane
// holds more than that: [Queue.holdsTooMuch] sees to it.
const slotBits = 24

// The last 1<<spareBits places of each lane are never used.
const (
	spareBits = 19
	spareMark = 1<<slotBits - 1<<spareBits
)

// SpareSlot returns a slot that no queue gives out, for deliveries that a host makes beside a queue's.
func SpareSlot(index uint32) uint32 {
	return index>>spareBits<<slotBits | spareMark | index&(1<<spareBits-1)
}

// IsSpare reports whether a slot is from [SpareSlot].
func IsSpare(slot uint32) bool { return slot&spareMark == spareMark }

// SpareIndex undoes [SpareSlot].
func SpareIndex(slot uint32) uint32 { return slot>>slotBits<<spareBits | slot&(1<<spareBits-1) }

// A Delivery is a message that a queue has handed out. The queue keeps the
// message alive until the delivery is settled.
type Delivery struct {
	Message message.Ref
	// Number is explained by the flags.
	Number int64
	// Slot names the delivery in [Queue.Settle].
	Slot  uint32
	Flags Flags
	// Releases is how many of its returns, if it is [WithReturns], were [Released].
	Releases uint16
}

// An Outcome is what became of a delivery.
type Outcome uint8

// The outcomes.
const (
	// Sent ends a delivery that needed no acknowledgement.
	Sent Outcome = iota
	// Accepted means that the consumer is done with the message.
	Accepted
	// Rejected means that the consumer refuses the message for good.
	Rejected
	// Lapsed means that the message has expired before it could be sent.
	Lapsed
	// Requeued puts the message back in its old place.
	Requeued
	// Unsent puts back a message that never reached the client. That is not counted as a return.
	Unsent
	// Released is Requeued, with the consumer's word that the message is not at fault.
	Released
)

// A count of returns has, from this bit on, how many of them were releases.
const releasesShift = 32

// lend makes the deliveries of one or more entries, in order of their numbers, and returns their bytes.
// The lane holds them unless they are final.
func (q *Queue) lend(l *lane, entries []Entry, deliveries []Delivery, counted Flags, final bool) (bytes int) {
	// The usual case takes only this loop, which makes no call.
	deliveries = deliveries[:len(entries)]
	var flags Flags
	for i := range entries {
		e, d := &entries[i], &deliveries[i]
		d.Message, d.Number, d.Flags = e.Message, 0, e.Flags&Persistent|counted
		bytes, flags = bytes+int(e.Size), flags|e.Flags
	}
	first, last := entries[0].seq, entries[len(entries)-1].seq
	if q.Kind == Classic && len(l.returns) == 0 && first >= l.deliveredSeq {
		l.deliveredSeq = last + 1
	} else {
		for i := range entries {
			q.annotate(l, &entries[i], &deliveries[i])
		}
	}
	switch {
	case !final:
		for i := range entries {
			deliveries[i].Slot = uint32(l.id.Lane)<<slotBits | l.hold(&entries[i])
		}
	case flags&Persistent != 0 || first < l.spilledSeq:
		for i := range entries {
			l.leave(&entries[i])
		}
	}
	return bytes
}

func (q *Queue) annotate(l *lane, e *Entry, d *Delivery) {
	switch {
	case q.Kind == Stream:
		d.Flags, d.Number = WithOffset, int64(e.seq)
	case e.seq >= l.deliveredSeq:
		l.deliveredSeq = e.seq + 1
	default:
		d.Flags |= Redelivered
		q.counters.Redelivered++
	}
	if len(l.returns) > 0 && l.returns[e.seq] > 0 {
		returns := l.returns[e.seq]
		d.Flags, d.Number = d.Flags|Redelivered|WithReturns, int64(uint32(returns))
		d.Releases = uint16(min(returns>>releasesShift, math.MaxUint16))
	}
	if q.Kind == Quorum {
		q.urgentRun = min(q.urgentRun+1, 2) * uint8(l.id.Lane)
	}
}

// Settle ends a delivery to c, which is a consumer that never subscribed if the
// delivery came from [Queue.Get].
func (q *Queue) Settle(c *Consumer, slot uint32, outcome Outcome) {
	l := q.lanes[slot>>slotBits]
	var e Entry
	l.unhold(slot&(1<<slotBits-1), &e)
	switch outcome {
	case Sent:
		q.counters.Sent++
	case Accepted:
		q.counters.Acknowledged++
	default:
	}
	switch {
	case q.Kind == Stream || q.closed || e.isVoid():
		q.core.release(&e)
	case outcome <= Accepted:
		l.end(&e)
	case outcome == Rejected:
		q.kill(l, &e, WasRejected)
	case outcome == Lapsed:
		q.kill(l, &e, Expired)
	default:
		q.requeue(l, &e, outcome)
	}
	if c.unsettled--; c.unsettled == 0 && c.yielding {
		q.elect()
	}
	if q.unpark(c); q.count > 0 && (q.first != nil || outcome >= Requeued) {
		q.schedule()
	}
}

func (q *Queue) requeue(l *lane, e *Entry, outcome Outcome) {
	counted, returns := q.Kind == Quorum && outcome != Unsent, l.returns[e.seq]+1
	if !counted {
		returns = 0
	} else if outcome == Released {
		returns += 1 << releasesShift
	}
	switch {
	case counted && q.DeliveryLimit != None && int64(uint32(returns)) > q.DeliveryLimit:
		q.kill(l, e, DeliveryLimit)
		return
	case counted && q.DeliveryLimit == None, e.Flags&replaced != 0:
		// To the back, or a message that always fails would keep the rest waiting for ever.
		// That is also what logs a replaced message.
		e.Flags &^= replaced
		l.moveTo(l, e, returns)
	default:
		if l.putBack(e); counted {
			l.setReturns(e.seq, returns)
			q.replica.proposeEdit(store.Edit{Kind: store.EditReturns, Lane: l.id.Lane, Seq: e.seq, Count: returns})
		}
	}
	q.top = max(q.top, int(l.id.Lane))
	q.noteDue(e.time)
}

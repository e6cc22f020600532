package queue

import (
	"math/bits"
	"time"

	"github.com/lepusmq/lepus/engine/store"
)

// BatchSize is the most messages that arrive, or are delivered, in one call.
const BatchSize = 64

// A Set is some of the positions in a [Batch].
type Set uint64

// First returns the lowest position in a set that is not empty.
func (s Set) First() int { return bits.TrailingZeros64(uint64(s)) % BatchSize }

// Rest returns the set without that position.
func (s Set) Rest() Set { return s & (s - 1) }

// Len returns the number of positions.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// A Batch is messages that arrive on a core together, each for any of its queues.
// Those that several queues log are written once.
type Batch struct {
	Entries [BatchSize]Entry
	places  [BatchSize]store.Place
	placed  bool
}

// Reset makes a batch ready for other messages.
func (b *Batch) Reset() {
	if b.placed {
		b.places, b.placed = [BatchSize]store.Place{}, false
	}
}

// Enqueue adds some of a batch's messages, and takes over one reference to each. Those
// that are logged may be confirmed when the store's current batch is done, those
// refused must be nacked, and the rest may be confirmed at once.
func (q *Queue) Enqueue(b *Batch, which Set) (logged, refused Set) {
	c := q.core
	if q.closed {
		for ; which != 0; which = which.Rest() {
			c.release(&b.Entries[which.First()])
		}
		return 0, 0
	}
	bounded := q.Kind.expires() && (q.MaxLength != None || q.MaxBytes != None || q.TTL == 0)
	for rest := which; rest != 0; rest = rest.Rest() {
		i := rest.First()
		var e Entry
		if e.set(&b.Entries[i]); bounded && !q.makeRoom(&e) {
			refused |= 1 << i
			continue
		}
		if q.prepare(&e); e.isLogged() {
			logged |= 1 << i
		}
		switch q.Kind {
		case Classic, Quorum:
			q.add(&e, &b.places[i])
		case Stream:
			q.appendToStream(&e, &b.places[i])
		case Delay:
			q.postpone(&e, &b.places[i])
		}
	}
	c.handOut()
	q.counters.Published += uint64((which &^ refused).Len())
	b.placed = b.placed || logged != 0
	return logged, refused
}

// makeRoom reports whether a queue that has limits takes an entry, and disposes of it if not.
func (q *Queue) makeRoom(e *Entry) bool {
	// Room that consumers have just made counts, though their turn has not come.
	if q.scheduled && q.count > 0 && q.first != nil {
		q.Step()
	}
	if q.Overflow != DropHead && q.over(1, int64(e.BodySize)) {
		q.refuse(e)
		return false
	}
	return true
}

// prepare gives an arriving entry its time, and leaves it marked as persistent if it is to be logged.
func (q *Queue) prepare(e *Entry) {
	if e.time = store.Never; q.TTL != None || e.Flags&HasTTL != 0 {
		e.time = q.expiryOf(e)
	}
	switch {
	case !q.Durable:
		e.Flags = 0
	case q.Kind == Quorum || q.Kind == Stream:
		e.Flags = Persistent
	default:
		e.Flags &= Persistent
	}
}

func (q *Queue) expiryOf(e *Entry) int64 {
	ttl := q.TTL
	if e.Flags&HasTTL != 0 {
		if own := e.Message.Traits().TTL; ttl == None || own < ttl {
			ttl = own
		}
	}
	return after(q.core.clock.Now(), ttl)
}

// after adds milliseconds to a time. The sum stays below [store.Never].
func after(now, ms int64) int64 {
	return now + min(ms, (store.Never-1-now)/int64(time.Millisecond))*int64(time.Millisecond)
}

// add gives an entry to a consumer that is waiting for one, or else has it wait.
func (q *Queue) add(e *Entry, place *store.Place) {
	l := q.only
	if l == nil {
		l = q.lane(q.priorityOf(e))
	}
	if l.admit(e, place); q.count == 0 && q.first != nil && !q.holdsTooMuch() {
		if consumer, counted := q.claimConsumer(); consumer != nil {
			q.deliver(consumer, l, e, counted)
			return
		}
	}
	l.append(e)
	q.noteDue(e.time)
	if q.Lazy {
		q.wakeBy(q.core.clock.Now() + int64(lazyDelay))
	}
	if q.mustTrim() {
		q.Step()
	} else if q.first != nil || q.Lazy && l.residentBytes >= spillBytes {
		q.schedule()
	}
}

// urgentPriority is where a quorum queue's high priority starts.
const urgentPriority = 5

func (q *Queue) priorityOf(e *Entry) uint64 {
	switch {
	case q.MaxPriority > 0:
		return uint64(min(e.Message.Traits().Priority, q.MaxPriority))
	case q.Kind == Quorum && e.Message.Traits().Priority >= urgentPriority:
		return 1
	default:
		return 0
	}
}

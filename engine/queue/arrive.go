package queue

import (
	"math/bits"
	"time"

	"github.com/lepusmq/lepus/engine/message"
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
	entries [BatchSize]Entry
	// Bytes is the sum of their sizes.
	Bytes  int
	places [BatchSize]store.Place
	placed bool
}

// At returns the entry at a position, for the caller to fill in.
func (b *Batch) At(position uint) *Entry {
	e := &b.entries[position%BatchSize]
	e.time, e.position = store.Never, uint8(position)
	return e
}

// Entry returns the entry that was filled in at a position.
func (b *Batch) Entry(position int) *Entry { return &b.entries[position] }

// Reset makes a batch ready for other messages.
func (b *Batch) Reset() {
	if b.Bytes = 0; b.placed {
		b.places, b.placed = [BatchSize]store.Place{}, false
	}
}

// Enqueue adds some of a batch's messages, and takes over one reference to each. Those
// that are logged may be confirmed when the store's current batch is done, those
// refused must be nacked, and the rest may be confirmed at once. In a replicated queue,
// those that are logged wait for [Replica.WhenCommitted] instead.
func (q *Queue) Enqueue(b *Batch, which Set) (logged, refused Set) {
	c := q.core
	if q.replica != nil {
		return q.replica.enqueue(b, which)
	}
	if q.closed {
		for ; which != 0; which = which.Rest() {
			c.release(&b.entries[which.First()])
		}
		return 0, 0
	}
	rest, logged := q.prepare(b, which)
	for len(rest) > 0 {
		e, n := &rest[0], 1
		switch {
		case q.Kind == Stream:
			n = len(rest)
			q.appendToStream(b, rest)
		case q.Kind == Delay:
			q.postpone(b, rest[:1])
		case q.TTL != 0 && !q.over(int64(len(rest)), int64(b.Bytes)):
			n = q.add(b, rest)
		case q.makeRoom(e, 0, 0):
			q.add(b, rest[:1])
		default:
			refused |= 1 << e.position
		}
		rest = rest[n:]
	}
	c.handOut()
	q.counters.Published += uint64((which &^ refused).Len())
	b.placed = b.placed || logged != 0
	return logged &^ refused, refused
}

// makeRoom reports whether a queue that is near a limit takes an entry after so many
// others that are on their way, and disposes of it if not.
func (q *Queue) makeRoom(e *Entry, others, othersBytes int64) bool {
	// Room that consumers have just made counts, though their turn has not come.
	if q.scheduled && q.count > 0 && q.first != nil {
		q.Step()
	}
	switch over := q.over(others+1, othersBytes+int64(e.BodySize)); {
	case e.isRestored() && (over || q.TTL == 0):
		q.core.release(e)
	case over && q.Overflow != DropHead:
		q.refuse(e)
	default:
		return true
	}
	return false
}

// isRestored reports whether an arriving entry must neither be dropped nor have another dropped.
func (e *Entry) isRestored() bool { return e.Message.Past()&message.Restored != 0 }

// prepare returns the queue's own copies of arriving entries. Each has its time, and
// is marked as persistent if it is to be logged.
func (q *Queue) prepare(b *Batch, which Set) (entries []Entry, logged Set) {
	var kept, given Flags
	if q.Durable {
		if kept = Persistent; q.Kind == Quorum || q.Kind == Stream {
			given = Persistent
		}
	}
	entries = q.core.arriving[:which.Len()]
	var all Flags
	if which&(which+1) == 0 { // the first of the batch, or all
		copy(entries, b.entries[:])
	} else {
		for n, rest := 0, which; n < len(entries); n, rest = n+1, rest.Rest() {
			entries[n] = b.entries[rest.First()]
		}
	}
	for n := range entries {
		e := &entries[n]
		e.Flags, all = e.Flags&kept|given, all|e.Flags
	}
	for n := 0; all&kept|given != 0 && n < len(entries); n++ {
		logged |= Set(entries[n].Flags) << entries[n].position
	}
	timed := q.TTL != None || all&HasTTL != 0
	for n := 0; timed && n < len(entries); n++ {
		q.setExpiry(&entries[n])
	}
	return entries, logged
}

func (q *Queue) setExpiry(e *Entry) {
	ttl := q.TTL
	if own := e.Message.Traits(); own.HasTTL && (ttl == None || own.TTL < ttl) {
		ttl = own.TTL
	}
	if ttl != None {
		e.time, q.timed = after(q.core.clock.Now(), ttl), true
	}
}

// after adds milliseconds to a time. The sum stays below [store.Never].
func after(now, ms int64) int64 {
	return now + min(ms, (store.Never-1-now)/int64(time.Millisecond))*int64(time.Millisecond)
}

// add takes the first of the entries that are for one lane, and returns how many.
func (q *Queue) add(b *Batch, entries []Entry) int {
	l := q.only
	if l == nil {
		priority, n := q.priorityOf(&entries[0]), 1
		for n < len(entries) && q.priorityOf(&entries[n]) == priority {
			n++
		}
		l, entries = q.lane(priority), entries[:n]
	}
	l.admit(entries, b)
	q.offer(l, entries, b.Bytes)
	return len(entries)
}

// offer gives admitted entries, of no more than that size, to consumers that are waiting
// for them. The rest wait themselves.
func (q *Queue) offer(l *lane, rest []Entry, bytes int) {
	for q.count == 0 && q.first != nil && q.pauses == 0 && !q.holdsTooMuch() {
		if q.isCrammed() && rest[0].BodySize >= smallBytes {
			break
		}
		c, most, counted := q.claimConsumer()
		if c == nil {
			break
		}
		n := min(most, len(rest))
		if bytes > c.WindowBytes {
			n = fitting(rest[:n], c.WindowBytes)
		}
		if q.deliver(c, l, rest[:n], counted); n == len(rest) {
			return
		}
		rest = rest[n:]
	}
	due := int64(store.Never)
	for i := range rest {
		l.append(&rest[i])
		due = min(due, rest[i].time)
	}
	q.noteDue(due)
	if q.Lazy {
		q.wakeBy(q.core.clock.Now() + int64(lazyDelay))
	}
	if q.mustTrim() {
		q.Step()
	} else if q.first != nil || q.Lazy && l.residentBytes >= spillBytes {
		q.schedule()
	}
}

// fitting returns how many entries it takes to use up a window, or all.
func fitting(entries []Entry, windowBytes int) (n int) {
	for ; n < len(entries) && windowBytes > 0; n++ {
		windowBytes -= int(entries[n].Size)
	}
	return n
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

package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/store"
)

const (
	// A stream keeps about tailBytes of its newest messages in memory. While it has
	// consumers it keeps followedTailBytes: one that keeps up is still behind by
	// all that was published during a sync.
	tailBytes         = 4 << 20
	followedTailBytes = 16 << 20
	// cursorBytes is how much a consumer that is further back reads at a time.
	cursorBytes = 256 << 10
	filterValue = "x-stream-filter-value"
)

// A stream is a queue's one lane, read without taking. The lane's back is the
// newest messages, with no gap, and a message's number is its offset.
type stream struct {
	firstSeq       uint64   // the oldest that retention has left
	committed      uint64   // messages below it are durable; only those are read, so no offset is ever seen twice
	commitBatch    uint64   // the last batch of the log that will advance committed
	commits        []uint64 // what committed becomes with each batch that is not done
	unspilledBytes int64
	retaining      bool
	retainAgain    bool
}

// An Origin is what a [Cursor]'s start is measured from.
type Origin uint8

// The origins.
const (
	AtNext Origin = iota
	AtLast
	// AtOffset starts at the offset that Start is, or the oldest after it.
	AtOffset
	// AtTime starts at the first message that came at or after Start, in Unix milliseconds.
	AtTime
	// AtAge starts at the first message that is no older than Start milliseconds.
	AtAge
)

// A Cursor is where a consumer reads a stream, and what it wants of it.
type Cursor struct {
	Origin Origin
	Start  int64
	// Filters, if there are any, are the values of x-stream-filter-value that it wants.
	Filters []string
	// Unfiltered also lets through messages that have no such value.
	Unfiltered bool

	next    uint64
	since   int64
	items   *store.Items // read from the disk, and not yet delivered
	loading bool
}

// Next returns the offset that a subscribed cursor reads next, or the least that it may be.
func (c *Cursor) Next() uint64 { return c.next }

func (q *Queue) place(c *Cursor) {
	end, now := q.lane(0).nextSeq, q.core.clock.Now()
	switch c.Origin {
	case AtNext:
		c.next = end
	case AtLast:
		c.next = max(end, 1) - 1
	case AtOffset:
		c.next = uint64(max(c.Start, 0))
	case AtTime:
		// A time that is yet to come means the next message.
		if c.since = after(0, max(c.Start, 0)); c.since > now {
			c.next, c.since = end, 0
		}
	case AtAge:
		c.since = now - after(0, min(c.Start, now/int64(time.Millisecond)))
	}
}

func (q *Queue) appendToStream(b *Batch, entries []Entry) {
	s, l, c := q.stream, q.lane(0), q.core
	for i := range entries {
		entries[i].time = c.clock.Now()
	}
	l.admit(entries, b)
	q.extendStream(entries)
	if batch := c.disk.Barrier(); s.commitBatch != batch {
		s.commitBatch = batch
		q.commitLater()
	}
	s.commits[len(s.commits)-1] = l.nextSeq
}

func (q *Queue) extendStream(entries []Entry) {
	for i := range entries {
		q.lanes[0].append(&entries[i])
		q.stream.unspilledBytes += int64(entries[i].Size)
	}
	if q.mustSpill() {
		q.schedule()
	}
}

// commitLater lets the consumers read, once the log's current batch is durable, what it holds.
func (q *Queue) commitLater() {
	s := q.stream
	s.commits = append(s.commits, 0)
	q.core.WhenSynced(func() {
		q.commitStream(s.commits[0])
		s.commits = slices.Delete(s.commits, 0, 1)
	})
}

func (q *Queue) commitStream(end uint64) {
	q.stream.committed = max(q.stream.committed, end)
	for _, c := range q.consumers {
		q.unpark(c)
	}
	q.schedule()
}

func (q *Queue) mustSpill() bool {
	return q.stream.unspilledBytes >= min(cmp.Or(q.SegmentBytes, spillBytes), spillBytes)
}

func (q *Queue) stepStream() (spent int) {
	s, l := q.stream, q.lane(0)
	for spent < queueTurnBytes && q.first != nil && !q.holdsTooMuch() {
		c := q.first
		e, ok := q.read(c)
		if !ok {
			q.park(c)
			continue
		}
		if spent += int(e.Size); q.wanted(c.Cursor, &e) {
			q.deliver(c, l, []Entry{e}, 0)
		} else {
			q.core.release(&e)
		}
	}
	if q.mustSpill() && !q.core.disk.PagerCongested() {
		if spent += l.spill(l.nextSeq); l.spilledSeq == l.nextSeq {
			s.unspilledBytes = 0
		}
		q.alarmed = true
	}
	tail := tailBytes
	if len(q.consumers) > 0 {
		tail = followedTailBytes
	}
	if l.residentBytes > tail && !q.core.disk.PagerCongested() {
		spent += l.pageOut(tail)
	}
	// No publish may follow to finish this, and retention sees only what is spilled.
	if q.mustSpill() || l.residentBytes > tail {
		q.wakeBy(q.core.clock.Now() + int64(sweepInterval))
	}
	if q.alarmed {
		q.alarmed = false
		q.retain()
	}
	return spent
}

// read returns the consumer's next message, with a reference of its own, if it is at hand.
func (q *Queue) read(consumer *Consumer) (e Entry, ok bool) {
	s, l, c := q.stream, q.lanes[0], consumer.Cursor
	c.next = max(c.next, s.firstSeq)
	if c.items != nil && c.next < s.committed {
		var item store.Item
		if c.items.Next(&item) {
			var err error
			if e, err = q.core.entryOf(&item); err == nil {
				c.next = item.Seq + 1
				return e, true
			}
			// As with damage, the consumer stays where it is and skips nothing.
			l.damage, c.loading = err, true
		}
		c.items.Free()
		c.items = nil
	}
	inMemory := l.nextSeq - uint64(l.back.len())
	switch {
	case c.next >= s.committed || c.loading:
		return Entry{}, false
	case c.next < inMemory:
		q.readFromDisk(consumer, inMemory)
		return Entry{}, false
	}
	e = *l.back.entries.At(int(c.next - inMemory))
	e.Message.Retain(1)
	c.next++
	return e, true
}

func (q *Queue) readFromDisk(consumer *Consumer, end uint64) {
	l, c := q.lanes[0], consumer.Cursor
	load := &store.Load{Lane: l.id, Kind: store.LoadCopies, Bytes: cursorBytes, From: c.next, Time: c.since}
	c.loading = true
	q.core.load(load, func() bool { return consumer.subscribed }, func() {
		if !consumer.subscribed {
			return
		}
		if c.loading = load.Err != nil; c.loading {
			l.damage = load.Err
			q.dismiss(consumer)
			return
		}
		if c.items = load.Items; c.items.Size() == 0 {
			c.next = end
		}
		q.unpark(consumer)
		q.schedule()
	})
}

func (q *Queue) wanted(c *Cursor, e *Entry) bool {
	if e.time < c.since {
		return false
	}
	if c.since = 0; len(c.Filters) == 0 {
		return true
	}
	value, ok := q.core.dialect.Headers(e.Message.Properties()).Get(filterValue)
	if !ok || value.Kind != field.KindString {
		return c.Unfiltered
	}
	return slices.ContainsFunc(c.Filters, func(filter string) bool { return filter == string(value.Data) })
}

// retain has the store drop the segments that are beyond the stream's limits.
func (q *Queue) retain() {
	s, l := q.stream, q.lanes[0]
	if q.MaxBytes == None && q.MaxAge == None || q.closed {
		return
	}
	if s.retainAgain = s.retaining; s.retaining {
		return
	}
	s.retaining = true
	purges := l.purges
	limits := store.Retention{Bytes: q.MaxBytes, Age: None}
	if q.MaxAge != None {
		limits.Age = time.Duration(after(0, q.MaxAge))
	}
	q.core.disk.Retain(l.id, limits, q.core.clock.Now(), func(first uint64, droppedBytes, again int64) {
		if s.retaining = false; l.purges != purges {
			return
		}
		if first > s.firstSeq {
			// The log may still have them, and a restart would bring them back.
			s.firstSeq = first
			q.core.disk.LogPurge(l.id, first, nil)
		}
		l.count = int(l.nextSeq - s.firstSeq)
		q.count, q.bodyBytes = l.count, q.bodyBytes-droppedBytes
		if q.wakeBy(again); s.retainAgain {
			q.retain()
		}
	})
}

package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/store"
)

const (
	// A stream keeps about tailBytes of its newest messages in memory. While it has
	// consumers it keeps followedTailBytes: one that keeps up is still behind by
	// all that was published during a sync.
	tailBytes         = 4 << 20
	followedTailBytes = 16 << 20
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
	for spent < DeliveryTurnBytes && q.first != nil && !q.holdsTooMuch() {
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

package queue

import (
	"math"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lepusmq/lepus/engine/store"
)

// Apply carries out committed edits, which are at that place in the log if at any. Those that a
// leader is given are its own. After an error it may be called again with the same.
func (r *Replica) Apply(edits []byte, place store.Place) error {
	q, seq, moves := r.queue, r.NextSeq, 0
	a := arrivals{queue: q, entries: q.core.committed[:0]}
	err := store.ReadEdits(edits, place, func(edit *store.Edit) error {
		switch {
		case q.closed:
		case q.Kind != Delay && edit.Lane > math.MaxUint8:
			return store.ErrBadEdit
		case edit.Kind == store.EditArrival:
			seq++
			return a.add(edit, seq-1)
		case edit.Kind == store.EditCopy:
			return a.add(edit, edit.Seq)
		case edit.Kind == store.EditSkip:
			seq = max(seq, edit.Seq)
		case q.Kind == Stream:
			return store.ErrBadEdit
		case !r.leading:
			a.flush()
			r.follow(edit)
		case edit.Kind == store.EditMoved:
			moves++
		}
		return nil
	})
	// Ending a move cannot be repeated, so it waits until no second try can come.
	for ; err == nil && moves > 0 && !q.closed; moves-- {
		var e Entry
		l, slot := r.endMove()
		l.unhold(slot, &e)
		l.end(&e)
	}
	if a.flush(); err == nil {
		r.NextSeq = seq
	}
	q.core.handOut()
	return err
}

// arrivals gathers committed messages for one lane, so that consumers get them together.
type arrivals struct {
	queue   *Queue
	lane    *lane
	entries []Entry
	bytes   int
}

func (a *arrivals) add(edit *store.Edit, seq uint64) error {
	q := a.queue
	if a.lane == nil || a.lane.id.Lane != edit.Lane || len(a.entries) == BatchSize {
		a.flush()
		a.lane = q.lane(edit.Lane)
	}
	l := a.lane
	if seq < l.nextSeq || q.closed {
		return nil
	}
	e, err := q.core.entryOf(&edit.Item)
	if err != nil {
		return err
	}
	if q.Kind == Stream && seq > l.nextSeq {
		a.flush()
		q.restartStream(seq)
	}
	l.nextSeq, a.entries, a.bytes = seq, append(a.entries, e), a.bytes+int(e.Size)
	newest := a.entries[len(a.entries)-1:]
	l.admit(newest, nil) // which logs nothing, since it is not yet marked
	newest[0].Flags = Persistent
	q.core.disk.LogEdit(l.id, seq, edit)
	if l.noteLogged(); l.alive != nil {
		l.alive.Add(seq)
	}
	if edit.Count > 0 {
		l.setReturns(seq, edit.Count)
	}
	return nil
}

func (a *arrivals) flush() {
	q, l, entries, bytes := a.queue, a.lane, a.entries, a.bytes
	if a.entries, a.bytes = entries[:0], 0; len(entries) == 0 {
		return
	}
	switch {
	case q.Kind == Stream:
		q.extendStream(entries)
		q.commitStream(l.nextSeq)
	case q.Kind == Delay || l.isAside:
		for i := range entries {
			if l.id.Lane == 0 && q.replica.leading {
				q.await(l, &entries[i])
			} else {
				l.append(&entries[i])
			}
		}
		if q.schedule(); l.isAside {
			q.retryLater()
		}
	default:
		q.top = max(q.top, int(l.id.Lane))
		q.offer(l, entries, bytes)
	}
}

// restartStream has a stream go on from an offset, before which the others have kept nothing.
func (q *Queue) restartStream(seq uint64) {
	q.lanes[0].purge()
	q.emptied()
	*q.stream = stream{firstSeq: seq, committed: seq}
}

// follow does what the leader has done already.
func (r *Replica) follow(edit *store.Edit) {
	if edit.Kind == store.EditKeepLanes {
		r.eachLane(func(l *lane) {
			if !edit.Kept.Contains(l.id.Lane) {
				l.remove(0, edit.Seq)
			}
		})
	} else if l := r.queue.findLane(edit.Lane); l != nil {
		switch edit.Kind {
		case store.EditKeep:
			l.keep(edit.Seq, edit.Kept)
		case store.EditReturns:
			if l.alive.Contains(edit.Seq) {
				l.setReturns(edit.Seq, edit.Count)
			}
		default:
			l.remove(edit.Seq, edit.Seq+edit.Count)
		}
	}
	if r.queue.Kind == Delay {
		r.queue.schedule()
	}
}

func (q *Queue) findLane(key uint64) *lane {
	if q.Kind == Delay {
		if i, found := q.searchDelayLanes(key); found {
			return q.lanes[i]
		}
	} else if key < uint64(len(q.lanes)) {
		return q.lanes[key]
	}
	return nil
}

// firstFrom returns the lowest number in a set from one on, or end if that is lower.
func firstFrom(set *roaring64.Bitmap, from, end uint64) uint64 {
	numbers := set.Iterator()
	if numbers.AdvanceIfNeeded(from); numbers.HasNext() {
		return min(numbers.Next(), end)
	}
	return end
}

// keep removes the numbers below one, but for those kept.
func (l *lane) keep(below uint64, kept *roaring64.Bitmap) {
	gone := roaring64.AndNot(l.alive, kept)
	for from := firstFrom(gone, 0, below); from < below; {
		end := firstFrom(kept, from, below)
		l.remove(from, end)
		from = firstFrom(gone, end, below)
	}
}

// remove takes a run of numbers from a follower's lane, wherever their messages are.
func (l *lane) remove(from, end uint64) {
	q, c := l.queue, l.queue.core
	if end = min(end, l.nextSeq); from >= end {
		return
	}
	count := int(l.alive.Rank(end - 1))
	if from > 0 {
		count -= int(l.alive.Rank(from - 1))
	}
	if count == 0 {
		return
	}
	l.alive.RemoveRange(from, end)
	drop := func(e *Entry) {
		count--
		l.tally(e, -1)
		l.addResident(-int(e.Size))
		c.release(e)
	}
	for _, r := range []*run{&l.front, &l.back} {
		entries := &r.entries
		i := sort.Search(entries.Len(), func(i int) bool { return entries.At(i).seq >= from })
		for ; i < entries.Len() && entries.At(i).seq < end; i++ {
			if e := entries.At(i); e.Message != 0 {
				if r == &l.front {
					l.frontBytes -= int(e.Size)
				}
				drop(e)
				e.Message = 0
			}
		}
		l.addResident(-entryBytes * r.skipHoles(&c.pool))
	}
	returned := l.returned.Len()
	for count > 0 && l.returned.Len() > 0 && l.returned.at(0).seq >= from && l.returned.at(0).seq < end {
		e := l.returned.take(0)
		drop(&e)
	}
	if count > 0 && l.returned.Len() > 0 && l.returned.at(0).seq < from {
		var kept bySeq
		for i := range l.returned.Len() {
			if e := l.returned.at(i); e.seq >= from && e.seq < end {
				drop(e)
			} else {
				kept.add(e)
			}
		}
		l.returned = kept
	}
	l.addResident(-entryBytes * (returned - l.returned.Len()))
	if l.paged, l.count = l.paged-count, l.count-count; count > 0 && !l.isAside {
		q.bodyBytes -= int64(float64(q.bodyBytes) * float64(count) / float64(q.count))
		q.count, q.replica.guessed = q.count-count, true
	}
	l.forgetReturns(from, end)
	if c.disk.LogSettled(l.id, from, end-from); from < l.spilledSeq {
		c.disk.Settle(l.id, from, end-from)
	}
}

func (l *lane) forgetReturns(from, end uint64) {
	if end-from < uint64(len(l.returns)) {
		for seq := from; seq < end; seq++ {
			if l.returns[seq] != 0 {
				l.setReturns(seq, 0)
			}
		}
		return
	}
	for seq := range l.returns {
		if seq >= from && seq < end {
			l.setReturns(seq, 0)
		}
	}
}

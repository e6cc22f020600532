package queue

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lepusmq/lepus/engine/store"
)

// A lane is messages in order of their numbers. Those that wait are, oldest first:
//
//	returned and front  ·  paged out  ·  back
//
// Without paging, only back and returned are ever used. The others are held:
// out with a consumer, or on their way to another queue.
//
// Every message that is alive, and has a number below spilledSeq, is in the
// lane's segments, whether or not it is in memory as well.
type lane struct {
	queue *Queue
	id    store.LaneID

	returned    bySeq
	front, back run
	held        slots
	count       int // waiting, wherever they are

	nextSeq      uint64
	deliveredSeq uint64 // messages below it have been delivered
	heldSeq      uint64 // no message from it on has ever been held
	spilledSeq   uint64
	returns      map[uint64]uint64 // how often a message has come back, where that is counted
	returnedDue  int64             // no later than the earliest time in returned
	lastTime     int64             // of the newest message
	orderedSeq   uint64            // from it on, no message is due before an older one

	residentBytes int // of those that wait in memory
	frontBytes    int
	paged         int
	pagedSeq      uint64 // no message below it is paged out
	pagedDue      int64
	evictedDue    int64 // as pagedDue, of those paged out since the last load was asked for
	sweptLast     bool  // the last load was for what is due
	loading       bool
	peeks         int32  // that wait for the store
	purges        uint32 // tells a load that was overtaken by a purge
	damage        error
	moving        int // of those held, how many wait for a replica's move to be committed

	// In a replica, alive has the numbers of all its messages. Until the spilled ones
	// have been added, goneEarly has those that have left meanwhile.
	alive, goneEarly *roaring64.Bitmap

	settled    span
	isAside    bool // it has letters that were refused, which no consumer gets
	hasMoved   bool
	isSettling bool // in Core.settling
	isLogging  bool // in Core.logging
	isHolding  bool // in Core.holding
}

// A span is a run of numbers that are gone, and who must be told.
type span struct {
	from, count     uint64
	logged, spilled bool
}

func (q *Queue) newLane(key uint64) *lane {
	l := &lane{queue: q, id: store.LaneID{Queue: q.ID, Lane: key}, returnedDue: store.Never, pagedDue: store.Never, isAside: q.Kind == Quorum && key >= firstAside}
	if q.replica != nil {
		l.track()
	}
	return l
}

// admit numbers entries, and logs those that are to be. They have come with that batch, if with any.
func (l *lane) admit(entries []Entry, b *Batch) {
	seq, time, flags := l.nextSeq, l.lastTime, Flags(0)
	for i := range entries {
		e := &entries[i]
		if e.time < time {
			l.orderedSeq = seq
		}
		e.seq, seq, time, flags = seq, seq+1, e.time, flags|e.Flags
	}
	l.nextSeq, l.lastTime = seq, time
	for i := 0; flags&Persistent != 0 && i < len(entries); i++ {
		switch e := &entries[i]; {
		case !e.isLogged():
		case b == nil:
			l.log(e, &store.Place{})
		default:
			l.log(e, &b.places[e.position])
		}
	}
}

func (l *lane) log(e *Entry, place *store.Place) {
	l.queue.core.disk.Log(l.id, e.seq, e.time, e.Message, place)
	l.noteLogged()
}

func (l *lane) noteLogged() {
	if c := l.queue.core; !l.isLogging {
		l.isLogging, c.logging = true, append(c.logging, l)
	}
}

// tally counts entries into the lane's waiting messages, or out of them.
func (l *lane) tally(e *Entry, n int) {
	if l.count += n; l.isAside {
		return
	}
	l.queue.count += n
	l.queue.transient += n * e.transience()
	l.queue.bodyBytes += int64(n) * int64(e.BodySize)
}

func (l *lane) addResident(bytes int) {
	c := l.queue.core
	l.residentBytes += bytes
	if c.residentBytes += bytes; !l.isHolding && bytes > 0 {
		l.isHolding = true
		c.holding.Push(l)
	}
}

func (l *lane) push(r *run, e *Entry) {
	r.push(&l.queue.core.pool, e, e.time != store.Never && l.queue.Kind.expires())
	l.addResident(int(e.Size) + entryBytes)
}

// append makes an admitted entry wait.
func (l *lane) append(e *Entry) {
	l.push(&l.back, e)
	l.tally(e, 1)
}

// head returns the oldest waiting entry of a lane that has one, or nil if it must be loaded first.
func (l *lane) head() *Entry {
	var e *Entry
	switch {
	case l.front.len() > 0:
		e = l.front.entries.At(0)
	case l.paged == 0 && l.back.len() > 0:
		e = l.back.entries.At(0)
	}
	if l.returned.Len() > 0 && (e == nil && (l.paged == 0 || l.returned.at(0).seq < l.pagedSeq) || e != nil && l.returned.at(0).seq < e.seq) {
		e = l.returned.at(0)
	}
	if l.paged > 0 {
		l.readAhead()
	}
	return e
}

// pop removes the entry that head returned.
func (l *lane) pop(head *Entry) Entry {
	e := *head
	l.tally(&e, -1)
	l.unload(head)
	return e
}

// unload takes from memory an entry that is the first of returned, front or back.
func (l *lane) unload(e *Entry) {
	size := int(e.Size)
	switch {
	case l.returned.Len() > 0 && e == l.returned.at(0):
		l.returned.take(0)
		size += entryBytes
	case l.front.len() > 0 && e == l.front.entries.At(0):
		e.Message, l.frontBytes = 0, l.frontBytes-size
		size += entryBytes * l.front.skipHoles(&l.queue.core.pool)
	default:
		e.Message = 0
		size += entryBytes * l.back.skipHoles(&l.queue.core.pool)
	}
	l.addResident(-size)
}

// hold keeps an entry that has left the lane until it is settled.
func (l *lane) hold(e *Entry) (slot uint32) {
	l.heldSeq = max(l.heldSeq, e.seq+1)
	l.queue.heldCount++
	l.queue.heldTransient += e.transience()
	l.queue.heldBodyBytes += int64(e.BodySize)
	l.queue.heldBytes += int(e.Size)
	l.queue.core.heldBytes += int(e.Size)
	return l.held.hold(e)
}

// unhold vacates a slot, and gives what it held to e.
func (l *lane) unhold(slot uint32, e *Entry) {
	l.held.release(slot, e)
	l.queue.heldCount--
	l.queue.heldTransient -= e.transience()
	l.queue.heldBodyBytes -= int64(e.BodySize)
	l.queue.heldBytes -= int(e.Size)
	l.queue.core.heldBytes -= int(e.Size)
}

// putBack makes an entry that was held wait again, in its old place.
func (l *lane) putBack(e *Entry) {
	l.returned.add(e)
	l.returnedDue = min(l.returnedDue, e.time)
	l.addResident(int(e.Size) + entryBytes)
	l.tally(e, 1)
}

// moveTo makes an entry that is neither waiting nor held the newest of a lane, under a
// new number, with a count of returns unless that is zero.
func (l *lane) moveTo(to *lane, e *Entry, returns uint64) {
	if r := l.queue.replica; r != nil {
		r.move(l, to, e, returns)
		return
	}
	if l.leave(e); e.isLogged() && e.seq >= l.spilledSeq {
		l.queue.core.disk.Moved(l.id)
	}
	l.hasMoved = true
	moved := []Entry{*e}
	to.admit(moved, nil)
	*e = moved[0]
	if to.append(e); returns > 0 {
		to.setReturns(e.seq, returns)
	}
}

// end is the last of an entry that is neither waiting nor held.
func (l *lane) end(e *Entry) {
	l.leave(e)
	l.queue.core.release(e)
}

// leave is end for an entry whose reference lives on.
func (l *lane) leave(e *Entry) {
	if e.isLogged() || e.seq < l.spilledSeq {
		l.forget(e)
	}
}

// forget tells the store that an entry is gone.
func (l *lane) forget(e *Entry) {
	if l.returns[e.seq] != 0 {
		l.setReturns(e.seq, 0)
	}
	s, logged, spilled := &l.settled, e.isLogged(), e.seq < l.spilledSeq
	if s.from+s.count != e.seq || s.logged != logged || s.spilled != spilled {
		l.recordSettled()
		*s = span{from: e.seq, logged: logged, spilled: spilled}
	}
	if s.count++; !l.isSettling {
		c := l.queue.core
		l.isSettling, c.settling = true, append(c.settling, l)
	}
}

func (l *lane) recordSettled() {
	s, c := l.settled, l.queue.core
	if l.settled = (span{}); s.count == 0 || l.queue.closed {
		return
	}
	if l.alive != nil {
		l.shareGone(s.from, s.count)
	}
	if s.logged {
		c.disk.LogSettled(l.id, s.from, s.count)
	}
	switch {
	case !s.spilled:
	case s.logged && l.hasMoved:
		// It may have been moved, and be nowhere else until that is synced.
		c.WhenSynced(func() { c.disk.Settle(l.id, s.from, s.count) })
	default:
		c.disk.Settle(l.id, s.from, s.count)
	}
}

func (l *lane) setReturns(seq, count uint64) {
	if l.returns == nil {
		l.returns = map[uint64]uint64{}
	}
	if l.returns[seq] = count; count == 0 {
		delete(l.returns, seq)
	}
	l.queue.core.disk.LogReturns(l.id, seq, count)
}

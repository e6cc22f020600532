package queue

import (
	"sort"

	"github.com/lepusmq/lepus/engine/store"
)

const (
	// spillBytes is the most that a lane writes out in one step.
	spillBytes = 256 << 10
	// pagingTurnBytes is the most that a core writes out in one turn.
	pagingTurnBytes = 512 << 10
	// readAheadBytes is how much a lane that is being consumed loads at a time, if memory allows.
	readAheadBytes = 512 << 10
	// strayWindow bounds the held and returned entries that one spill has to sort.
	strayWindow = 1 << 11
	// strayCost is the work of looking at one of them, in bytes spilled.
	strayCost = 64
)

// Memory is one core's share of the memory for messages.
type Memory struct {
	// ResidentBytes of waiting messages make the core take part in relieving pressure.
	ResidentBytes int
	// HeldBytes of unsettled deliveries stop the queues that have most of them.
	HeldBytes int
	// ImminentBytes in a delay's timetable hold back its publishers. It sorts a quarter more in memory.
	ImminentBytes int
	// Pressure is how far the messages of all cores are over their budget.
	Pressure Pressure
}

// Pressure is a degree of being over budget.
type Pressure uint8

// The degrees.
const (
	WithinBudget Pressure = iota
	// OverBudget has queues paged out.
	OverBudget
	// Overrun also holds back the publishers that paging cannot keep up with.
	Overrun
	// Crammed also takes from queues their spare room for unsettled deliveries.
	Crammed
)

// SetPressure tells the core how memory stands.
func (c *Core) SetPressure(p Pressure) {
	if c.memory.Pressure == Crammed && p < Crammed {
		c.unthrottle()
	}
	c.memory.Pressure = p
}

// SetHeldBytes changes [Memory.HeldBytes].
func (c *Core) SetHeldBytes(bytes int) { c.memory.HeldBytes = bytes }

// EntryBytes returns the memory that waiting entries take beside their messages.
func (c *Core) EntryBytes() int { return c.pool.Lent() * entryBytes }

func (c *Core) mustRelieve() bool {
	return c.memory.Pressure >= OverBudget && c.residentBytes > c.memory.ResidentBytes && !c.disk.PagerCongested()
}

// isLarge reports whether a lane has at least half the average of what lanes have in memory.
func (l *lane) isLarge() bool {
	c := l.queue.core
	return l.residentBytes > 0 && 2*l.residentBytes*c.holding.Len() >= c.residentBytes
}

// relieve pages out part of the large lanes, in turn.
func (c *Core) relieve() {
	// Lanes that have emptied leave the list a few at a time, pressure or none.
	for n := min(c.holding.Len(), 2); n > 0; n-- {
		c.rotate()
	}
	budget := pagingTurnBytes
	for visits := 1024; budget > 0 && visits > 0 && c.mustRelieve(); visits-- {
		if l := *c.holding.At(0); l.isLarge() {
			budget -= l.pageOut(0)
		}
		c.rotate()
	}
	c.reliefWaits = budget == pagingTurnBytes && c.loads > 0
}

func (c *Core) rotate() {
	l := c.holding.Pop()
	if l.isHolding = l.residentBytes > 0; l.isHolding {
		c.holding.Push(l)
	}
}

// spill writes to the segments the next of the lane's messages that are not in
// them, up to a number, and returns about how much work that was, in bytes.
func (l *lane) spill(end uint64) (bytes int) {
	items := store.NewItems()
	w := l.strays(end)
	strays, end := w.sorted(), w.end
	back := &l.back.entries
	i := sort.Search(back.Len(), func(i int) bool { return back.At(i).seq >= l.spilledSeq })
	for {
		var e *Entry
		if i < back.Len() && (len(strays) == 0 || back.At(i).seq < strays[0].seq) {
			e, i = back.At(i), i+1
		} else if len(strays) > 0 {
			e, strays = strays[0], strays[1:]
		}
		if e == nil || e.seq >= end {
			break
		}
		if items.Size() >= spillBytes {
			end = e.seq
			break
		}
		if e.Message != 0 {
			items.Add(e.seq, e.time, e.isLogged(), e.Message)
		}
	}
	if l.spilledSeq, bytes = end, items.Size(); bytes > 0 {
		l.queue.core.disk.Spill(l.id, items, l.queue.SegmentBytes)
	} else {
		items.Free()
	}
	return bytes + strayCost*w.looks
}

// strays returns a window on the first held and returned entries that are not spilled.
func (l *lane) strays(end uint64) *window {
	w := &window{from: l.spilledSeq, end: end, most: strayWindow}
	if l.queue.Kind == Stream || l.heldSeq <= l.spilledSeq {
		l.held.index = nil
		return w // what a stream holds are copies
	}
	l.held.between(w, l.heldSeq)
	l.returned.between(w)
	return w
}

// pageOut frees some of the lane's memory, unless it has no more than keepBytes,
// and returns about how much work that was. The back goes first, since
// consumers will reach it last.
func (l *lane) pageOut(keepBytes int) (bytes int) {
	var out span
	flush := func() {
		if out.count > 0 && l.queue.Kind != Stream {
			l.queue.core.disk.PageOut(l.id, out.from, out.count)
		}
	}
	evict := func(e *Entry) {
		if e.seq != out.from+out.count {
			flush()
			out = span{from: e.seq}
		}
		out.count++
		bytes += int(e.Size)
		l.notePaged(e)
		l.queue.core.release(e)
		l.unload(e)
	}
	defer flush()

	if l.back.len() > 0 {
		if l.back.entries.At(0).seq >= l.spilledSeq {
			bytes = l.spill(l.nextSeq) / 2
		}
		for l.back.len() > 0 && l.back.entries.At(0).seq < l.spilledSeq && l.residentBytes > keepBytes && bytes < 2*spillBytes {
			evict(l.back.entries.At(0))
		}
		return bytes
	}
	// A load under way counts on the front being older than all that is paged out, and a peek on finding it.
	if l.loading || l.peeks > 0 {
		return 0
	}
	for l.front.len() > 0 {
		evict(l.front.entries.At(0))
	}
	for l.returned.Len() > 0 && bytes < spillBytes {
		if l.returned.at(0).seq >= l.spilledSeq {
			return bytes + l.spill(l.nextSeq)
		}
		evict(l.returned.at(0))
	}
	return bytes
}

func (l *lane) notePaged(e *Entry) {
	if l.queue.Kind == Stream {
		return
	}
	if l.paged == 0 || e.seq < l.pagedSeq {
		l.pagedSeq = e.seq
	}
	l.paged++
	l.pagedDue, l.evictedDue = min(l.pagedDue, e.time), min(l.evictedDue, e.time)
}

// readAhead keeps a load under way for a lane that is being consumed.
func (l *lane) readAhead() {
	c := l.queue.core
	want := readAheadBytes
	if c.memory.Pressure > WithinBudget {
		want = min(want, c.memory.ResidentBytes/(1+c.holding.Len()))
	}
	if l.frontBytes > want || l.loading || l.damage != nil {
		return
	}
	l.load(&store.Load{Kind: store.LoadNext, Bytes: max(want, 1)}, func(e *Entry) {
		l.push(&l.front, e)
		l.frontBytes, l.pagedSeq = l.frontBytes+int(e.Size), e.seq+1
	})
}

// load pages messages in, and gives each to take.
func (l *lane) load(load *store.Load, take func(*Entry)) {
	purges := l.purges
	l.sweptLast = load.Kind == store.LoadDue
	load.Lane, l.loading, l.evictedDue = l.id, true, store.Never
	l.queue.load(load, func() bool { return l.purges == purges }, func() {
		l.loading = false
		if l.queue.schedule(); l.purges != purges {
			return
		}
		l.damage = load.Err
		var item store.Item
		for l.damage == nil && load.Items.Next(&item) {
			if l.alive != nil && l.goneEarly == nil && !l.alive.Contains(item.Seq) {
				continue // the leader has taken it away meanwhile
			}
			var e Entry
			if e, l.damage = l.queue.core.entryOf(&item); l.damage == nil {
				l.paged--
				take(&e)
				l.queue.noteDue(e.time)
			}
		}
		load.Items.Free()
		l.pagedDue = min(load.Due, l.evictedDue)
		l.queue.noteDue(l.pagedDue)
	})
}

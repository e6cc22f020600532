package store

import (
	"slices"
	"sync/atomic"
	"time"
)

// A pager is the goroutine that owns one core's segments.
//
// It never waits for space: what a full disk does not take stays in the
// segments' tails, and is read from there, so that consumers go on.
type pager struct {
	store *Store
	core  *Core
	epoch uint64
	inbox *inbox
	lanes map[LaneID]*backlog

	reader     segmentReader
	buffer     []byte     // for the next tail
	unwritten  []*segment // in the order of their tails' making
	takenBytes int64      // of Core.spilledBytes, those that are in tails or written
	full       bool

	unsynced      map[*segment]struct{}
	unsyncedBytes atomic.Int64
	obsolete      []string // files that the next checkpoint frees
	oldestLog     uint64
	wantedLog     uint64 // what oldestLog may become, once all that was spilled is synced
	checkpointing bool
	owesFirst     bool // its part of the first checkpoint, after a cramped start
	stopping      bool
}

func (p *pager) run() {
	if p.store.OnPager != nil {
		p.store.OnPager()
	}
	for !p.stopping || p.checkpointing {
		var retry <-chan time.Time
		if (p.full || len(p.unwritten) > 0) && p.store.Failure() == nil {
			retry = time.After(retryInterval)
		}
		select {
		case <-p.inbox.signal:
		case <-retry:
		}
		for _, task := range p.inbox.take() {
			task()
		}
		p.reader.use(nil)
		if !p.full || !p.store.reserving.Load() {
			p.writeTails()
		}
		if len(p.unwritten) == 0 && p.takenBytes > 0 {
			p.core.spilledBytes.Add(-p.takenBytes)
			p.takenBytes = 0
			p.core.post(func() {}) // it may be congested no longer
		}
		p.maybeCheckpoint()
	}
}

func (p *pager) lane(id LaneID) *backlog {
	l := p.lanes[id]
	if l == nil {
		l = &backlog{id: id}
		p.lanes[id] = l
	}
	return l
}

func (p *pager) spill(id LaneID, encoded []byte, segmentBytes int64, awaits uint64) {
	l := p.lane(id)
	touched := max(len(l.segments)-1, 0)
	l.add(p.store, encoded, segmentBytes, awaits, p.buffer)
	p.buffer = nil
	for _, g := range l.segments[touched:] {
		if g.tail != nil && !slices.Contains(p.unwritten, g) {
			p.unwritten = append(p.unwritten, g)
		}
	}
	if !p.full {
		p.writeTails()
	}
}

// writeTails stops at the first failure, so that a lane's files never have a gap.
func (p *pager) writeTails() {
	var err error
	for len(p.unwritten) > 0 && p.store.Failure() == nil {
		g := p.unwritten[0]
		if err = g.write(p.store); err != nil {
			break
		}
		g.unsynced += int64(len(g.tail))
		p.unsynced[g] = struct{}{}
		p.unsyncedBytes.Add(int64(len(g.tail)))
		p.buffer = recycle(g.tail)
		if g.tail, p.unwritten = nil, p.unwritten[1:]; g.sealed {
			g.blocks = nil
		}
	}
	if p.store.noteFull(&p.full, isFull(err)); err != nil && !passes(err) {
		_ = p.store.fail(err)
	}
}

// update changes a lane, if it has anything on disk, and lets go of what that empties.
func (p *pager) update(id LaneID, change func(*backlog)) {
	l := p.lanes[id]
	if l == nil {
		return
	}
	change(l)
	for _, g := range l.takeEmptied() {
		p.unwritten = slices.DeleteFunc(p.unwritten, func(other *segment) bool { return other == g })
		p.unsyncedBytes.Add(-g.unsynced)
		if delete(p.unsynced, g); g.listed {
			p.obsolete = append(p.obsolete, g.name)
		} else {
			_ = p.store.FS.Remove(g.name) // or else the next start will
		}
	}
	if len(l.segments) == 0 && len(l.returns) == 0 {
		delete(p.lanes, id)
	}
}

func (p *pager) setReturns(id LaneID, seq, count uint64) {
	p.lane(id)
	p.update(id, func(l *backlog) { l.setReturns(seq, count) })
}

func (l *backlog) setReturns(seq, count uint64) {
	if l.returns == nil {
		l.returns = map[uint64]uint64{}
	}
	if l.returns[seq] = count; count == 0 {
		delete(l.returns, seq)
	}
}

func (p *pager) load(load *Load) {
	load.Items, load.Due = NewItems(), Never
	l := p.lanes[load.Lane]
	if l == nil {
		return
	}
	switch load.Kind {
	case LoadNext:
		load.Err = l.loadNext(&p.reader, load)
	case LoadDue:
		load.Err = l.loadDue(&p.reader, load)
	case LoadPeek:
		load.Err = l.peek(&p.reader, load)
	case LoadCopies:
		load.Err = l.loadCopies(&p.reader, load)
	}
	// What comes before the damage is delivered first. The next load meets it again.
	if load.Items.Size() > 0 {
		load.Err = nil
	}
	if load.Err != nil {
		p.store.Log.Error("cannot read a queue's messages", "error", load.Err)
	}
	_, load.Due = l.firstDue()
}

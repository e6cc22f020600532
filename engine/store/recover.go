package store

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// The logs of all cores together roll at about allLogBytes, which bounds the time that recovery takes.
const (
	allLogBytes      = 64 << 20
	smallestLogBytes = 4 << 20
	largestLogBytes  = 32 << 20
	// Logs keep their space when the queues are empty, so they must never be what fills a small disk.
	logsInDisk = 32
)

// A Recovered is a lane as a restart finds it, with all its messages paged out.
type Recovered struct {
	ID               LaneID
	Count, BodyBytes int64
	// FirstSeq is the number of its first message, and EndSeq is above that of its last.
	FirstSeq, EndSeq uint64
	// Delivered is the number below which messages may have been delivered.
	// After a crash that is all of them, since deliveries do not wait for the disk.
	Delivered uint64
	// Due is no later than the earliest time among its messages.
	Due     int64
	Returns map[uint64]uint64
	// Minutes are what a [LedgerLane] holds.
	Minutes *Minutes
}

// A Home is the core that a lane is to live on, and the size of its segments as for [Core.Spill].
type Home struct {
	Core         int
	SegmentBytes int64
}

// Recover replays the logs into segments, and deals the lanes out to that many
// cores, however many there were before. place gives a lane's home, or false if
// its queue no longer exists. A crash on the way leaves the old state in force.
func (s *Store) Recover(cores int, place func(LaneID) (Home, bool)) ([]Recovered, error) {
	names, err := s.FS.List()
	if err != nil {
		return nil, err
	}
	old, epoch := s.checkpoint, s.checkpoint.epoch+1
	for _, name := range names {
		// A crash leaves files that no checkpoint names. Their names are not used again.
		if n := parseName(name, segmentSuffix); n != nil && n[2] > s.lastSegment.Load() {
			s.lastSegment.Store(n[2])
		} else if n := parseName(name, logSuffix); n != nil && n[0] >= epoch {
			epoch = n[0] + 1
		}
	}
	if err := s.sweep(math.MaxUint64); err != nil {
		return nil, err
	}
	wasCramped := slices.Contains(names, crampedName)
	for index := range cores {
		s.cores = append(s.cores, s.newCore(index, cores, epoch))
	}
	var recovered []Recovered
	adopt := func(r *replay) error {
		if s.Fold != nil {
			if err := s.fold(r); err != nil {
				return err
			}
		}
		for _, id := range slices.SortedFunc(maps.Keys(r.lanes), compareLanes) {
			home, exists := place(id)
			if !exists {
				continue
			}
			var err error
			lane := Recovered{ID: id}
			if c := s.cores[home.Core]; id.Lane == LedgerLane {
				lane.Minutes, err = c.adoptLedger(r.lanes[id])
			} else {
				lane, err = c.pager.adopt(r.lanes[id], r.clean && !wasCramped, home.SegmentBytes)
			}
			if err != nil {
				return err
			}
			if lane.Count > 0 || lane.Minutes != nil {
				recovered = append(recovered, lane)
			}
		}
		return nil
	}
	if old.rebuild {
		err = s.rebuild(names, adopt)
	}
	for core := 0; core < len(old.cores) && err == nil; core++ {
		var r *replay
		if r, err = s.replayCore(old, core, names); err == nil {
			err = adopt(r)
		}
	}
	if err != nil {
		return nil, err
	}
	return recovered, s.begin(epoch)
}

func compareLanes(a, b LaneID) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Lane, b.Lane))
}

func (s *Store) newCore(index, cores int, epoch uint64) *Core {
	c := &Core{store: s, index: index, number: 1, offset: fileHeaderSize, writes: make(chan logWrite, 1)}
	c.moved, c.ledgers = map[LaneID]uint64{}, map[*Ledger]struct{}{}
	usual := min(max(allLogBytes/int64(cores), smallestLogBytes), largestLogBytes)
	c.logBytes = cmp.Or(s.LogBytes, min(usual, cmp.Or(s.FS.TotalBytes()/logsInDisk/int64(cores), usual)))
	c.pager = &pager{store: s, core: c, epoch: epoch, inbox: newInbox(), lanes: map[LaneID]*backlog{}, unsynced: map[*segment]struct{}{}}
	c.pager.reader.store = s
	return c
}

func (s *Store) replayCore(old checkpoint, core int, names []string) (*replay, error) {
	oldest, lanes, _ := decodeSnapshot(old.cores[core]) // checked when it was read
	r := &replay{store: s, lanes: map[LaneID]*recovering{}}
	for _, l := range lanes {
		r.add(l)
	}
	// A log is made by its first batch, so the oldest that is needed may not exist.
	end := oldest
	for _, name := range names {
		if n := parseName(name, logSuffix); n != nil && n[0] == old.epoch && n[1] == uint64(core) {
			end = max(end, n[2]+1)
		}
	}
	for generation := oldest; generation < end; generation++ {
		if err := r.log(logName(old.epoch, core, generation), generation == end-1); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// adopt moves what a lane has in the logs to its segments, and sums it up.
func (p *pager) adopt(l *recovering, clean bool, segmentBytes int64) (Recovered, error) {
	defer p.reader.use(nil)
	p.lanes[l.id] = l.backlog
	l.takeEmptied()
	if p.store.Salvage != nil {
		if err := p.salvage(l.backlog); err != nil {
			return Recovered{}, err
		}
	}
	if err := p.spillNow(l.id, l.appendLogged(nil), segmentBytes); err != nil {
		return Recovered{}, err
	}
	lane := Recovered{ID: l.id, EndSeq: l.endSeq, Delivered: l.endSeq, Due: Never}
	if clean {
		lane.Delivered = l.delivered
	}
	for _, g := range slices.Backward(l.segments) {
		g.paged, g.due = *g.alive.Clone(), g.all.earliest
		lane.FirstSeq, lane.Due = g.firstSeq+uint64(g.alive.Minimum()), min(lane.Due, g.due)
		lane.Count += int64(g.alive.GetCardinality())
		lane.BodyBytes += p.aliveBodyBytes(g)
	}
	maps.DeleteFunc(l.returns, func(seq, _ uint64) bool {
		from := l.from(seq)
		return len(from) == 0 || seq < from[0].firstSeq || !from[0].alive.Contains(uint32(seq-from[0].firstSeq))
	})
	lane.Returns = maps.Clone(l.returns)
	p.update(l.id, func(*backlog) {})
	return lane, nil
}

func (l *recovering) appendLogged(items []byte) []byte {
	for _, item := range l.logged {
		if item.message != nil {
			items = append(appendItemStart(items, item.seq, item.time, true), item.message...)
		}
	}
	return items
}

// aliveBodyBytes reads a segment only if part of it is gone, which is mostly so of a lane's first alone.
func (p *pager) aliveBodyBytes(g *segment) (bytes int64) {
	if g.alive.GetCardinality() == g.all.durable && g.transient.IsEmpty() {
		return int64(g.all.bodyBytes)
	}
	// Damage is reported when a consumer reaches it.
	blocks, _ := p.reader.index(g)
	scratch := NewItems()
	defer scratch.Free()
	for i := range blocks {
		if g.alive.CardinalityInRange(g.span(blocks[i].firstSeq(), blocks[i].endSeq())) == 0 {
			continue
		}
		scratch.encoded, _ = p.reader.items(scratch.encoded, &blocks[i], func(item *Item) bool {
			if g.alive.Contains(uint32(item.Seq - g.firstSeq)) {
				bytes += int64(len(item.Message.Body))
			}
			return false
		})
	}
	return bytes
}

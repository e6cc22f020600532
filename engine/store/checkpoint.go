package store

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"
)

// syncsAtOnce lets a file system commit many small files together.
const syncsAtOnce = 16

// A checkpoint is one frame, whose notes are the epoch, the last serial number
// of a segment, and the number of cores. For each core its payload has a size, and then:
//
//	the oldest generation of the log that is needed
//	for each lane: its two numbers
//	  a count of segments, and for each: serial number, marker, first number,
//	    its extent, and a size and a portable Roaring bitmap of what is alive and durable
//	  a count of messages that have come back, and for each: its number, how often
type checkpoint struct {
	epoch   uint64
	cores   [][]byte
	rebuild bool // it could not be read, and a salvage must do without
}

func (s *Store) readCheckpoint(names []string) error {
	if !slices.ContainsFunc(names, func(name string) bool { return name == checkpointName || isDataFile(name) }) {
		return nil
	}
	file, err := s.readFile(checkpointName)
	if err == nil {
		err = s.decodeCheckpoint(file)
	}
	s.checkpoint.rebuild = err != nil
	return s.tolerate(err)
}

func (s *Store) decodeCheckpoint(file []byte) error {
	m, err := s.readFileHeader(checkpointName, file)
	if err != nil {
		return err
	}
	f, payload, ok := m.readFrame(file[fileHeaderSize:], fileHeaderSize)
	var cores [][]byte
	d := decoder{rest: payload}
	for ok && d.more() {
		cores = append(cores, d.bytes())
	}
	if !ok || d.failed || uint64(len(cores)) != f.notes[2] {
		return s.damage(checkpointName, fileHeaderSize, "it fails its checksum")
	}
	for _, core := range cores {
		if _, _, ok := decodeSnapshot(core); !ok {
			return s.damage(checkpointName, fileHeaderSize, "it cannot be decoded")
		}
	}
	s.checkpoint = checkpoint{epoch: f.notes[0], cores: cores}
	s.lastSegment.Store(f.notes[1])
	return nil
}

// writeCheckpoint replaces the file. The caller holds the lock, or is alone.
func (s *Store) writeCheckpoint() error {
	m := newMarker()
	b := beginFrame(m.appendFileHeader(nil))
	for _, core := range s.checkpoint.cores {
		b = appendBytes(b, core)
	}
	m.seal(b[fileHeaderSize:], [3]uint64{s.checkpoint.epoch, s.lastSegment.Load(), uint64(len(s.checkpoint.cores))})
	// On a full disk, space comes back only through a checkpoint. So the room that
	// the last one leaves is taken for the next, before a writer that waits gets it.
	s.reserving.Store(true)
	defer s.reserving.Store(false)
	f, err := s.install(checkpointName+spareSuffix, checkpointName, b)
	if err != nil {
		return err
	}
	s.reserve(checkpointName+spareSuffix, int64(len(b)))
	return f.Close()
}

// snapshot encodes the core's part of a checkpoint, from what is in the files.
func (p *pager) snapshot(oldestLog uint64) []byte {
	b, done := appendNumbers(nil, oldestLog), p.core.done.Load()
	for _, l := range p.lanes {
		var segments []byte
		var count uint64
		for _, g := range l.segments {
			if g.awaits > done {
				break
			}
			if g.written.durable == 0 {
				continue
			}
			alive := roaring.AndNot(&g.alive, &g.transient)
			alive.RemoveRange(g.span(g.written.endSeq, g.all.endSeq))
			alive.RunOptimize()
			bitmap, _ := alive.ToBytes() // to memory, which cannot fail
			w := &g.written
			segments = appendNumbers(segments, g.serial, uint64(g.marker), g.firstSeq,
				uint64(w.size), w.endSeq, uint64(w.earliest), uint64(w.latest), w.durable, w.bodyBytes)
			segments, count, g.listed = appendBytes(segments, bitmap), count+1, true
		}
		if count == 0 && len(l.returns) == 0 {
			continue
		}
		b = appendNumbers(append(appendNumbers(b, l.id.Queue, l.id.Lane, count), segments...), uint64(len(l.returns)))
		for seq, returns := range l.returns {
			b = appendNumbers(b, seq, returns)
		}
	}
	return b
}

// decodeSnapshot is the reverse of [pager.snapshot].
func decodeSnapshot(b []byte) (oldestLog uint64, lanes []*backlog, ok bool) {
	d := decoder{rest: b}
	for oldestLog = d.number(); d.more(); {
		l := &backlog{id: LaneID{d.number(), d.number()}, emptied: true}
		for range d.count() {
			// Sealed, so that a restart never writes to what it is recovering from.
			g := &segment{serial: d.number(), marker: marker(d.number()), firstSeq: d.number(), sealed: true, listed: true}
			g.all = extent{int64(d.number()), d.number(), int64(d.number()), int64(d.number()), d.number(), d.number()}
			g.name, g.written = segmentName(l.id, g.serial), g.all
			if err := g.alive.UnmarshalBinary(d.bytes()); err != nil || !g.isPlausible() {
				return 0, nil, false
			}
			l.segments = append(l.segments, g)
		}
		for range d.count() {
			l.setReturns(d.number(), d.number())
		}
		lanes = append(lanes, l)
	}
	return oldestLog, lanes, !d.failed
}

func (g *segment) isPlausible() bool {
	seqs := g.all.endSeq - g.firstSeq
	return g.firstSeq < g.all.endSeq && seqs <= seqsInSegment && g.all.size > fileHeaderSize &&
		g.alive.Validate() == nil && (g.alive.IsEmpty() || uint64(g.alive.Maximum()) < seqs)
}

// takeUnsynced returns the files that must be synced before a snapshot counts, and their bytes.
func (p *pager) takeUnsynced() (names []string, bytes int64) {
	for g := range p.unsynced {
		names, bytes, g.unsynced = append(names, g.name), bytes+g.unsynced, 0
	}
	clear(p.unsynced)
	return names, bytes
}

// syncSegments makes files and their names durable. One that no checkpoint needs may be gone already.
func (s *Store) syncSegments(names []string) error {
	if len(names) == 0 {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(syncsAtOnce)
	for _, name := range names {
		group.Go(func() error {
			f, err := s.FS.Open(name, false)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			return final(errors.Join(f.Sync(), f.Close()))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return final(s.FS.Sync())
}

// maybeCheckpoint starts a checkpoint if that would free a file, or if much is
// unsynced: dirty pages count against a cgroup's memory and cannot be dropped.
func (p *pager) maybeCheckpoint() {
	s, before, oldestLog := p.store, p.oldestLog, p.oldestLog
	if len(p.unwritten) == 0 {
		oldestLog = p.wantedLog
	}
	due := oldestLog != before || len(p.obsolete) > 0 || p.unsyncedBytes.Load() > p.core.logBytes/2
	if p.owesFirst {
		due = len(p.unwritten) == 0
	}
	if p.checkpointing || s.Failure() != nil || !due {
		return
	}
	p.owesFirst = false
	snapshot, obsolete := p.snapshot(oldestLog), p.obsolete
	unsynced, bytes := p.takeUnsynced()
	p.checkpointing, p.obsolete, p.oldestLog = true, nil, oldestLog
	go func() {
		err := s.persist(func() error { return s.syncSegments(unsynced) })
		if err == nil {
			// Or a queue whose deletion is lost could come back without its messages.
			err = s.Catalog.sync()
		}
		if err == nil {
			err = s.persist(func() error { return s.commit(p.core.index, snapshot) })
		}
		if err == nil {
			p.free(obsolete, before, oldestLog)
		}
		p.unsyncedBytes.Add(-bytes)
		p.core.post(func() {
			if err == nil && oldestLog > before {
				p.core.oldestLog, p.core.retiring = oldestLog, false
			}
		})
		p.inbox.add(func() { p.checkpointing = false })
	}()
}

// free removes what a checkpoint has made obsolete. What it cannot, the next start will.
func (p *pager) free(segments []string, fromLog, toLog uint64) {
	for _, name := range segments {
		_ = p.store.FS.Remove(name)
	}
	for generation := fromLog; generation < toLog; generation++ {
		_ = p.store.FS.Rename(logName(p.epoch, p.core.index, generation), spareLogName(p.core.index))
	}
}

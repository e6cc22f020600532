package store

import (
	"cmp"
	"fmt"
	"slices"
)

// salvage reads all of a lane's segments, and replaces each damaged one with a copy of what is whole in it.
func (p *pager) salvage(l *backlog) error {
	segments := l.segments
	l.segments = nil
	for _, g := range segments {
		items, damaged, err := p.store.readWhole(g.name, g.marker, g.all.size, func(item *Item) bool {
			return g.alive.Contains(uint32(item.Seq - g.firstSeq))
		})
		if err != nil {
			return err
		}
		if !damaged {
			l.segments = append(l.segments, g)
			continue
		}
		if err := p.spillNow(l.id, items, 0); err != nil {
			return err
		}
		if len(l.segments) > 0 {
			l.segments[len(l.segments)-1].sealed = true
		}
	}
	return nil
}

// readWhole returns the wanted items in the whole blocks of a segment's first
// size bytes, and reports the rest. With no size, it reads the whole file.
func (s *Store) readWhole(name string, m marker, size int64, keep func(*Item) bool) (items []byte, damaged bool, err error) {
	file, err := s.readFile(name)
	if err != nil {
		return nil, true, s.tolerate(err)
	}
	found, err := s.readFileHeader(name, file)
	if damaged, m = err != nil, cmp.Or(m, found); s.tolerate(err) != nil {
		return nil, false, err
	}
	size = cmp.Or(size, int64(len(file)))
	file = file[:min(int64(len(file)), size)]
	lost := func(from, to int64) {
		if to > from {
			damaged = true
			s.Salvage(s.damage(name, from, fmt.Sprintf("%d bytes are lost", to-from)))
		}
	}
	end := int64(fileHeaderSize)
	for f, payload, ok := m.nextFrame(file, end); ok; f, payload, ok = m.nextFrame(file, f.end()) {
		if kept, ok := unpackItems(items, payload, keep); ok {
			lost(end, f.offset)
			items, end = kept, f.end()
		}
	}
	lost(end, size)
	return items, damaged, nil
}

// rebuild recovers without a checkpoint. Every durable message in a segment then
// counts as alive, unless a log says otherwise, so some may be delivered again.
func (s *Store) rebuild(names []string, adopt func(*replay) error) error {
	order := map[string][]uint64{}
	var logs, segments []string
	for _, name := range names {
		if n := parseName(name, logSuffix); n != nil {
			order[name], logs = n, append(logs, name)
		} else if n := parseName(name, segmentSuffix); n != nil {
			// A salvaged copy is newer than the segments that follow it.
			order[name], segments = []uint64{n[0], n[1], s.firstSeqIn(name), n[2]}, append(segments, name)
		}
	}
	inOrder := func(a, b string) int { return slices.Compare(order[a], order[b]) }
	slices.SortFunc(logs, inOrder)
	slices.SortFunc(segments, inOrder)

	r := &replay{store: s, lanes: map[LaneID]*recovering{}}
	p := s.newCore(0, 1, 0).pager // makes the copies
	for _, name := range segments {
		id := LaneID{order[name][0], order[name][1]}
		l := r.lanes[id]
		if l == nil {
			l = r.add(p.lane(id))
		}
		items, _, err := s.readWhole(name, 0, 0, func(item *Item) bool {
			isNew := item.Seq >= l.endSeq
			l.endSeq = max(l.endSeq, item.Seq+1)
			return isNew && item.Durable
		})
		if err == nil {
			err = p.spillNow(id, items, 0)
		}
		if err != nil {
			return err
		}
	}
	copies, _ := p.takeUnsynced()
	if err := s.syncSegments(copies); err != nil {
		return err
	}
	for _, name := range logs {
		if err := r.log(name, true); err != nil {
			return err
		}
	}
	r.clean = false
	return adopt(r)
}

// firstSeqIn returns the first number in a segment's whole blocks. What it cannot read, [Store.readWhole] reports.
func (s *Store) firstSeqIn(name string) uint64 {
	file, _ := s.readFile(name)
	m, _ := s.readFileHeader(name, file)
	f, _, _ := m.nextFrame(file, fileHeaderSize)
	return f.notes[0]
}

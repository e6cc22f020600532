package route

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

const (
	groupSlots = 7
	// A segment grows when its groups hold groupLoad entries each, and splits
	// beyond segmentGroups. So no change moves more than about 512 entries.
	groupLoad     = 4
	segmentGroups = 128
)

// A dictionary is a hash table for one writer at a time and any number of
// readers, which take no lock. The zero value is empty.
//
// The top bits of a hash choose a segment, the low byte is a tag, and the bits
// above that choose a group. An entry never moves within a segment. One that is
// too full or too empty is replaced, and stays as it was for those reading it.
type dictionary[V any] struct {
	sole atomic.Pointer[entry[V]]   // its first entry, until a second comes
	root atomic.Pointer[segment[V]] // nil when it is empty, or has only that
}

func (d *dictionary[V]) isEmpty() bool { return d.sole.Load() == nil && d.root.Load() == nil }

// An entry's hash and text never change.
type entry[V any] struct {
	hash  uint64
	text  string
	value V
}

// A segment has groups of entries or, at the root of a large dictionary, parts.
type segment[V any] struct {
	parts  []atomic.Pointer[segment[V]]
	groups []group[V] // a power of two
	count  int32
	depth  uint8 // how many bits its hashes share, or choose a part
}

// A group has the size of a cache line. Each slot has a byte in the tags, which is zero
// if it is free. The top byte counts the entries that found the group full and went on.
type group[V any] struct {
	tags  atomic.Uint64
	slots [groupSlots]atomic.Pointer[entry[V]]
}

const (
	onePassed  = 1 << (8 * groupSlots)
	mostPassed = 0xFF * onePassed // a count that reaches it stays there
)

func tagOf(hash uint64) byte { return byte(hash) | 0x80 }

// partFor returns the segment that has the groups for a hash.
func (s *segment[V]) partFor(hash uint64) *segment[V] {
	if s.parts == nil {
		return s
	}
	return s.parts[hash>>((64-s.depth)%64)].Load()
}

// group returns the i-th group that a hash tries.
func (s *segment[V]) group(hash uint64, i int) *group[V] {
	return &s.groups[(int(hash>>8)+i)&(len(s.groups)-1)]
}

// probe yields each entry that has a hash, and perhaps a few that have another.
func (d *dictionary[V]) probe(hash uint64) iter.Seq[*entry[V]] {
	return func(yield func(*entry[V]) bool) {
		if e := d.sole.Load(); e != nil {
			yield(e)
			return
		}
		s := d.root.Load()
		if s == nil {
			return
		}
		s = s.partFor(hash)
		for i := 0; ; i++ {
			g := s.group(hash, i)
			tags := g.tags.Load()
			for found := findByte(tags, tagOf(hash)) % onePassed; found != 0; found &= found - 1 {
				if e := g.slots[uint(bits.TrailingZeros64(found))/8].Load(); e != nil && !yield(e) {
					return
				}
			}
			if tags < onePassed || i+1 == len(s.groups) {
				return
			}
		}
	}
}

// find returns the entry of a label, or nil.
func (d *dictionary[V]) find(l *label) *entry[V] {
	for e := range d.probe(l.hash) {
		if e.is(l) {
			return e
		}
	}
	return nil
}

// appendWithHash appends all entries that have a hash, whatever their texts.
func (d *dictionary[V]) appendWithHash(entries []*entry[V], hash uint64) []*entry[V] {
	for e := range d.probe(hash) {
		if e.hash == hash {
			entries = append(entries, e)
		}
	}
	return entries
}

// add adds an entry. Only a few may share a hash.
func (d *dictionary[V]) add(e *entry[V]) {
	root := d.root.Load()
	if sole := d.sole.Load(); sole != nil {
		d.root.Store(newSegment(0, []*entry[V]{sole, e}))
		d.sole.Store(nil)
		return
	} else if root == nil {
		d.sole.Store(e)
		return
	}
	s := root.partFor(e.hash)
	if s != root {
		root.count++
	}
	if s.add(e); int(s.count) > groupLoad*len(s.groups) {
		d.rebuild(s, e.hash)
	}
}

func (s *segment[V]) add(e *entry[V]) {
	s.count++
	for i := 0; ; i++ {
		g := s.group(e.hash, i)
		tags := g.tags.Load()
		if free := findByte(tags, 0) % onePassed; free != 0 {
			slot := bits.TrailingZeros64(free) / 8
			g.slots[slot].Store(e)
			g.tags.Store(tags | uint64(tagOf(e.hash))<<(8*slot))
			return
		}
		if tags < mostPassed {
			g.tags.Store(tags + onePassed)
		}
	}
}

// replace puts an entry of the same text in the place of old, or removes old if given nil.
func (d *dictionary[V]) replace(old, with *entry[V]) {
	if d.sole.CompareAndSwap(old, with) {
		return
	}
	root := d.root.Load()
	s := root.partFor(old.hash)
	passed, slot := s.locate(old)
	g := s.group(old.hash, passed)
	if g.slots[slot].Store(with); with != nil {
		return
	}
	g.tags.And(^(0xFF << (8 * slot)))
	for i := range passed {
		if tags := &s.group(old.hash, i).tags; tags.Load() < mostPassed {
			tags.Store(tags.Load() - onePassed)
		}
	}
	if s.count--; s != root {
		root.count--
	}
	if root.count == 0 {
		d.root.Store(nil)
	} else if int(s.count) < len(s.groups)/2 {
		d.rebuild(s, old.hash)
	}
}

// locate returns how many groups an entry has passed, and its slot in the next.
func (s *segment[V]) locate(e *entry[V]) (passed, slot int) {
	for ; ; passed++ {
		for slot := range groupSlots {
			if s.group(e.hash, passed).slots[slot].Load() == e {
				return passed, slot
			}
		}
	}
}

func (s *segment[V]) appendEntries(entries []*entry[V]) []*entry[V] {
	for i := range s.groups {
		for slot := range groupSlots {
			if e := s.groups[i].slots[slot].Load(); e != nil {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func newSegment[V any](depth uint8, entries []*entry[V]) *segment[V] {
	s := &segment[V]{depth: depth, groups: make([]group[V], 1<<bits.Len(uint(len(entries)/groupLoad)))}
	for _, e := range entries {
		s.add(e)
	}
	return s
}

// rebuild replaces the segment of a hash with one or two of the right size.
func (d *dictionary[V]) rebuild(old *segment[V], hash uint64) {
	entries := old.appendEntries(make([]*entry[V], 0, old.count))
	if len(entries) < groupLoad*segmentGroups {
		d.install(newSegment(old.depth, entries), hash)
		return
	}
	bit, lower := uint64(1)<<(63-old.depth), 0
	for i, e := range entries {
		if e.hash&bit == 0 {
			entries[i], entries[lower] = entries[lower], e
			lower++
		}
	}
	if root := d.root.Load(); root.depth == old.depth {
		wider := &segment[V]{parts: make([]atomic.Pointer[segment[V]], 2<<root.depth), count: root.count, depth: root.depth + 1}
		for i := range wider.parts {
			wider.parts[i].Store(root.partFor(uint64(i) << (64 - wider.depth)))
		}
		d.root.Store(wider)
	}
	d.install(newSegment(old.depth+1, entries[:lower]), hash&^bit)
	d.install(newSegment(old.depth+1, entries[lower:]), hash|bit)
}

// install makes s the segment of all hashes that start as this one does.
func (d *dictionary[V]) install(s *segment[V], hash uint64) {
	root := d.root.Load()
	if root.parts == nil {
		d.root.Store(s)
		return
	}
	spare := root.depth - s.depth
	for i := range uint64(1) << spare {
		root.parts[hash>>(64-s.depth)<<spare+i].Store(s)
	}
}

package route

import (
	"math/bits"
	"sync/atomic"
)

const (
	groupSlots = 7
	// A segment grows when its groups hold groupLoad entries each, and splits
	// beyond segmentGroups. So no change moves more than 640 entries.
	groupLoad     = 5
	segmentGroups = 128
)

// A dictionary is a hash table for one writer at a time and any number of
// readers, which take no lock. The zero value is empty.
//
// The top bits of a hash choose a segment, the low byte is a tag, and the bits
// above that choose a group. An entry never moves within a segment. One that is
// too full or too empty is replaced, and stays as it was for those reading it.
type dictionary[V any] struct {
	directory atomic.Pointer[directory[V]] // nil when it is empty
	count     atomic.Int64
}

// An entry's key is its scope, its code and its text, none of which changes.
type entry[V any] struct {
	code, scope uint64
	text        string
	value       V
}

type directory[V any] struct {
	depth    uint // how many bits choose a segment
	segments []atomic.Pointer[segment[V]]
}

type segment[V any] struct {
	groups []group[V] // a power of two
	depth  uint       // how many bits its hashes share
	count  int
}

// A group is one cache line. Each slot has a byte of tags, which is zero if it is
// free. The top byte counts the entries that found the group full and went on.
type group[V any] struct {
	tags  atomic.Uint64
	slots [groupSlots]atomic.Pointer[entry[V]]
}

const (
	onePassed  = 1 << (8 * groupSlots)
	mostPassed = 0xFF * onePassed // a count that reaches it stays there
)

func tagOf(hash uint64) byte { return byte(hash) | 0x80 }

func (e *entry[V]) hash() uint64 { return hashOf(e.scope, e.code) }

func hasText[V any, K string | []byte](e *entry[V], code uint64, text K) bool {
	return e.code == code && len(e.text) == len(text) && (len(text) <= shortText || e.text == string(text))
}

func (d *directory[V]) segment(hash uint64) *segment[V] {
	return d.segments[hash>>1>>((63-d.depth)%64)].Load()
}

// group returns the i-th group that a hash tries.
func (s *segment[V]) group(hash uint64, i int) *group[V] {
	return &s.groups[(int(hash>>8)+i)&(len(s.groups)-1)]
}

// find returns the entry of a key, or nil.
func find[V any, K string | []byte](d *dictionary[V], scope, code uint64, text K) *entry[V] {
	directory, hash := d.directory.Load(), hashOf(scope, code)
	if directory == nil {
		return nil
	}
	s := directory.segment(hash)
	for i := range s.groups {
		g := s.group(hash, i)
		tags := g.tags.Load()
		for found := findByte(tags, tagOf(hash)) % onePassed; found != 0; found &= found - 1 {
			if e := g.slots[bits.TrailingZeros64(found)/8].Load(); e != nil && e.scope == scope && hasText(e, code, text) {
				return e
			}
		}
		if tags < onePassed {
			break
		}
	}
	return nil
}

// add adds an entry whose key is new.
func (d *dictionary[V]) add(e *entry[V]) {
	if d.count.Add(1) == 1 {
		first := &directory[V]{segments: make([]atomic.Pointer[segment[V]], 1)}
		first.segments[0].Store(newSegment[V](0, nil))
		d.directory.Store(first)
	}
	s := d.directory.Load().segment(e.hash())
	if s.add(e); s.count > groupLoad*len(s.groups) {
		d.rebuild(s, e.hash())
	}
}

func (s *segment[V]) add(e *entry[V]) {
	s.count++
	for hash, i := e.hash(), 0; ; i++ {
		g := s.group(hash, i)
		tags := g.tags.Load()
		if free := findByte(tags, 0) % onePassed; free != 0 {
			slot := bits.TrailingZeros64(free) / 8
			g.slots[slot].Store(e)
			g.tags.Store(tags | uint64(tagOf(hash))<<(8*slot))
			return
		}
		if tags < mostPassed {
			g.tags.Store(tags + onePassed)
		}
	}
}

// replace puts an entry of the same key in the place of old, or removes old if given nil.
func (d *dictionary[V]) replace(old, with *entry[V]) {
	hash := old.hash()
	s := d.directory.Load().segment(hash)
	passed, slot := s.locate(old)
	g := s.group(hash, passed)
	if g.slots[slot].Store(with); with != nil {
		return
	}
	g.tags.And(^(0xFF << (8 * slot)))
	for i := range passed {
		if tags := &s.group(hash, i).tags; tags.Load() < mostPassed {
			tags.Store(tags.Load() - onePassed)
		}
	}
	if s.count--; d.count.Add(-1) == 0 {
		d.directory.Store(nil)
	} else if s.count < len(s.groups)/2 {
		d.rebuild(s, hash)
	}
}

// locate returns how many groups an entry has passed, and its slot in the next.
func (s *segment[V]) locate(e *entry[V]) (passed, slot int) {
	for hash := e.hash(); ; passed++ {
		for slot := range groupSlots {
			if s.group(hash, passed).slots[slot].Load() == e {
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

func newSegment[V any](depth uint, entries []*entry[V]) *segment[V] {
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
		if e.hash()&bit == 0 {
			entries[i], entries[lower] = entries[lower], e
			lower++
		}
	}
	d.install(newSegment(old.depth+1, entries[:lower]), hash&^bit)
	d.install(newSegment(old.depth+1, entries[lower:]), hash|bit)
}

// install makes s the segment of all hashes that start as this one does.
func (d *dictionary[V]) install(s *segment[V], hash uint64) {
	dir := d.directory.Load()
	if old := dir; s.depth > old.depth {
		dir = &directory[V]{s.depth, make([]atomic.Pointer[segment[V]], 2*len(old.segments))}
		for i := range dir.segments {
			dir.segments[i].Store(old.segments[i/2].Load())
		}
		d.directory.Store(dir)
	}
	spare := dir.depth - s.depth
	for i := range uint64(1) << spare {
		dir.segments[hash>>(64-s.depth)<<spare+i].Store(s)
	}
}

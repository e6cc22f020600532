package queue

import "github.com/lepusmq/lepus/engine/ring"

// keptEntries is the most that an empty table of entries holds on to, and that is searched without an index.
const keptEntries = 1 << 13

// slots holds the entries that have left a lane and are not settled. A vacant
// slot has no message, and its seq is the next vacant slot.
type slots struct {
	entries ring.Deque[Entry]
	vacant  uint32 // the number of slots, if there is none
	count   int
	index   *slotIndex // only while many entries are being spilled
}

func (s *slots) at(slot uint32) *Entry { return s.entries.At(int(slot)) }

func (s *slots) hold(e *Entry) (slot uint32) {
	if slot = s.vacant; int(slot) == s.entries.Len() {
		s.entries.Extend().seq = uint64(slot + 1)
	}
	held := s.at(slot)
	s.vacant = uint32(held.seq)
	held.set(e)
	if s.count++; s.index != nil && e.seq < s.index.end {
		s.reindex(slot)
	}
	return slot
}

// release vacates a slot, and gives what it held to e.
func (s *slots) release(slot uint32, e *Entry) {
	held := s.at(slot)
	e.set(held)
	held.Message, held.seq, s.vacant = 0, uint64(s.vacant), slot
	if s.count--; s.count == 0 && s.entries.Len() > keptEntries {
		*s = slots{}
	}
}

// A slotIndex has, for each span of strayWindow numbers below its end, every slot
// that holds one of them, and maybe others. It is built a part at a time.
type slotIndex struct {
	end                 uint64
	spans               map[uint64][]uint32
	scanned, latecomers int
}

func (x *slotIndex) add(slot uint32, e *Entry) {
	if e.Message != 0 && e.seq < x.end {
		x.spans[e.seq/strayWindow] = append(x.spans[e.seq/strayWindow], slot)
	}
}

// reindex notes a redelivery, or drops an index that those have doubled.
func (s *slots) reindex(slot uint32) {
	if s.index.latecomers++; s.index.latecomers > s.entries.Len() {
		s.index = nil
	} else {
		s.index.add(slot, s.at(slot))
	}
}

// between adds to a window its entries, none of which is from heldSeq on. While
// the index is being built, it narrows the window to nothing. Windows only move on.
func (s *slots) between(w *window, heldSeq uint64) {
	n := s.entries.Len()
	if n <= keptEntries {
		for i := range n {
			if e := s.entries.At(i); e.Message != 0 {
				w.narrowTo(e.seq)
			}
		}
		for i := range n {
			w.add(s.entries.At(i))
		}
		w.looks += n / 4 // these are in a row
		return
	}
	if s.index == nil || s.index.end <= w.from {
		s.index = &slotIndex{end: heldSeq, spans: map[uint64][]uint32{}}
	}
	x := s.index
	for end := min(n, x.scanned+keptEntries); x.scanned < end; x.scanned++ {
		if e := s.entries.At(x.scanned); e.seq >= w.from {
			x.add(uint32(x.scanned), e)
		}
		w.looks++
	}
	if x.scanned < n {
		w.end = w.from
		return
	}
	first := x.end / strayWindow
	for span := range x.spans {
		if span < w.from/strayWindow {
			delete(x.spans, span)
		} else {
			first = min(first, span)
		}
	}
	w.end = min(w.end, x.end, (first+1)*strayWindow)
	for _, slot := range x.spans[first] {
		w.add(s.at(slot))
	}
	w.looks += len(x.spans) + len(x.spans[first])
}

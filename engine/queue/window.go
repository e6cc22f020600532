package queue

import (
	"cmp"
	"slices"
	"sort"
)

// A window gathers a lane's entries from one number up to another, wherever in
// memory they are. Each place brings the end nearer, so that it adds at most so many.
type window struct {
	from, end uint64
	most      int
	entries   []*Entry
	looks     int
}

// narrowTo is told of an entry of a place that has no order, and reports whether it is from the window's start on.
func (w *window) narrowTo(seq uint64) bool {
	if seq >= w.from && seq < w.end {
		w.end = min(w.end, seq+uint64(w.most))
	}
	return seq >= w.from
}

func (w *window) add(e *Entry) {
	if e.Message != 0 && e.seq >= w.from && e.seq < w.end {
		w.entries = append(w.entries, e)
	}
}

func (w *window) addSorted(count int, at func(int) *Entry) {
	first := sort.Search(count, func(i int) bool { return at(i).seq >= w.from })
	if first+w.most < count {
		w.end = min(w.end, at(first+w.most).seq)
	}
	for i := first; i < count && at(i).seq < w.end; i++ {
		w.add(at(i))
		w.looks++
	}
}

// sorted returns in order all the entries that are in what is left of the window.
func (w *window) sorted() []*Entry {
	w.entries = slices.DeleteFunc(w.entries, func(e *Entry) bool { return e.seq >= w.end })
	slices.SortFunc(w.entries, func(a, b *Entry) int { return cmp.Compare(a.seq, b.seq) })
	return slices.Compact(w.entries)
}

func (w *window) isEmptyUpTo(end uint64) bool { return len(w.entries) == 0 && w.end >= end }

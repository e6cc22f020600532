package queue

import (
	"container/heap"

	"github.com/lepusmq/lepus/engine/ring"
)

// bySeq is a heap with the oldest entry first. Entries mostly come back in order.
// While they do it is sorted, and the oldest leaves without moving the rest.
type bySeq struct {
	entries  ring.Deque[Entry]
	shuffled bool
}

func (b *bySeq) at(i int) *Entry { return b.entries.At(i) }

func (b *bySeq) Len() int           { return b.entries.Len() }
func (b *bySeq) Less(i, j int) bool { return b.at(i).seq < b.at(j).seq }

func (b *bySeq) Swap(i, j int) {
	x, y := b.at(i), b.at(j)
	*x, *y, b.shuffled = *y, *x, true
}

// Push and Pop only resize: an entry passed as an interface would be allocated.
func (b *bySeq) Push(any) {}
func (b *bySeq) Pop() any { b.entries.PopNewest(); return nil }

func (b *bySeq) add(e *Entry) {
	n := b.Len()
	b.shuffled = n > 0 && (b.shuffled || e.seq < b.at(n-1).seq)
	if b.entries.Push(*e); b.shuffled {
		heap.Push(b, nil)
	}
}

func (b *bySeq) take(i int) Entry {
	if i == 0 && !b.shuffled {
		return b.entries.Pop()
	}
	e := *b.at(i)
	heap.Remove(b, i)
	return e
}

// isCostly reports whether taking an entry may miss the cache many times.
func (b *bySeq) isCostly() bool { return b.shuffled && b.Len() > keptEntries }

// between adds to a window its entries.
func (b *bySeq) between(w *window) {
	if !b.shuffled {
		w.addSorted(b.Len(), b.at)
		return
	}
	// Below an entry there are only newer ones.
	var descend func(i int, visit func(*Entry) bool)
	descend = func(i int, visit func(*Entry) bool) {
		if w.looks++; i < b.Len() && visit(b.at(i)) {
			descend(2*i+1, visit)
			descend(2*i+2, visit)
		}
	}
	descend(0, func(e *Entry) bool { return !w.narrowTo(e.seq) })
	descend(0, func(e *Entry) bool {
		w.add(e)
		return e.seq < w.end
	})
}

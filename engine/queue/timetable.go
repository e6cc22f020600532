package queue

import "github.com/lepusmq/lepus/engine/ring"

// An appointment is a held entry and its time.
type appointment struct {
	due  int64
	lane *lane
	slot uint32
}

// A timetable gives appointments back in order of time. Those that are added in
// order, as with one fixed delay, stand in line; only the rest go in a heap.
// That is not container/heap's, whose calls through an interface took a fifth
// of all the time for a delayed message.
type timetable struct {
	line  ring.Deque[appointment]
	heap  []appointment
	bytes int // of their messages
}

func (a *appointment) size() int { return int(a.lane.held.at(a.slot).Size) }

func (t *timetable) add(a appointment) {
	t.bytes += a.size()
	if n := t.line.Len(); n == 0 || t.line.At(n-1).due <= a.due {
		t.line.Push(a)
		return
	}
	at := len(t.heap)
	t.heap = append(t.heap, a)
	for ; at > 0 && t.heap[(at-1)/2].due > a.due; at = (at - 1) / 2 {
		t.heap[at] = t.heap[(at-1)/2]
	}
	t.heap[at] = a
}

func (t *timetable) lineIsFirst() bool {
	return t.line.Len() > 0 && (len(t.heap) == 0 || t.line.At(0).due <= t.heap[0].due)
}

// first returns the earliest appointment, or nil.
func (t *timetable) first() *appointment {
	switch {
	case t.lineIsFirst():
		return t.line.At(0)
	case len(t.heap) > 0:
		return &t.heap[0]
	default:
		return nil
	}
}

// take removes the earliest appointment, of which there is one.
func (t *timetable) take() (*lane, uint32) {
	var a appointment
	if t.lineIsFirst() {
		a = t.line.Pop()
	} else {
		a = t.popHeap()
	}
	t.bytes -= a.size()
	return a.lane, a.slot
}

func (t *timetable) popHeap() appointment {
	n := len(t.heap) - 1
	heap, first, last, at := t.heap[:n+1], t.heap[0], t.heap[n], 0
	for child := 1; child < n; child = 2*at + 1 {
		if heap[child+1].due < heap[child].due && child+1 < n {
			child++
		}
		if last.due <= heap[child].due {
			break
		}
		heap[at], at = heap[child], child
	}
	if heap[at], t.heap = last, heap[:n]; n == 0 && cap(heap) > keptEntries {
		t.heap = nil
	}
	return first
}

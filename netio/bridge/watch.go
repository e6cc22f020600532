package bridge

import (
	"sync"

	"github.com/lepusmq/lepus/codec/field"
)

// A binding is what all of an exchange's bindings with one key and one set of arguments are to its upstream.
type binding struct{ key, args string }

// A watch sums up the changes of an exchange's bindings. It grows with the bindings, however often they change.
type watch struct {
	bell chan struct{}

	mu     sync.Mutex
	counts map[binding]int
	// flipped are those that have come or gone since the last take.
	flipped map[binding]struct{}
}

func newWatch() *watch {
	return &watch{bell: make(chan struct{}, 1), counts: map[binding]int{}, flipped: map[binding]struct{}{}}
}

func (w *watch) note(key string, args field.Table, added bool) {
	b := binding{key, string(args)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if added {
		if w.counts[b]++; w.counts[b] > 1 {
			return
		}
	} else if w.counts[b]--; w.counts[b] > 0 {
		return
	} else {
		delete(w.counts, b)
	}
	if _, back := w.flipped[b]; back {
		delete(w.flipped, b)
	} else {
		w.flipped[b] = struct{}{}
		ring(w.bell)
	}
}

func (w *watch) take() (gained, lost []binding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for b := range w.flipped {
		if w.counts[b] > 0 {
			gained = append(gained, b)
		} else {
			lost = append(lost, b)
		}
	}
	w.flipped = map[binding]struct{}{}
	return gained, lost
}

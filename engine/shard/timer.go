package shard

import (
	"container/heap"
	"time"
)

// A Timer calls Fire on its shard. The zero value is stopped.
type Timer struct {
	Fire     func()
	due      int64
	position int // in the heap, from 1
}

// Pending reports whether the timer is set.
func (t *Timer) Pending() bool { return t.position != 0 }

// SetTime gives the shard the Unix time in nanoseconds, which must not go back.
func (s *Shard) SetTime(now int64) { s.now = now }

// Now returns the time that was last set.
func (s *Shard) Now() int64 { return s.now }

// After sets a timer, whether it is pending or not.
func (s *Shard) After(t *Timer, d time.Duration) {
	s.Stop(t)
	t.due = s.now + int64(max(d, 1))
	heap.Push(&s.timers, t)
}

// Stop stops a timer, if it is pending.
func (s *Shard) Stop(t *Timer) {
	if t.Pending() {
		heap.Remove(&s.timers, t.position-1)
	}
}

// NextTimer returns when the shard next needs a turn, if it has a timer.
func (s *Shard) NextTimer() (due int64, ok bool) {
	if len(s.timers) == 0 {
		return 0, false
	}
	return s.timers[0].due, true
}

func (s *Shard) fireTimers() {
	for len(s.timers) > 0 && s.timers[0].due <= s.now {
		heap.Pop(&s.timers).(*Timer).Fire()
	}
}

type timerHeap []*Timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *timerHeap) Swap(i, j int) {
	timers := *h
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].position, timers[j].position = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.position = nil, (*h)[:last], 0
	return t
}

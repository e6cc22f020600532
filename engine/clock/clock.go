// Package clock is one core's idea of the time, and its timers. It reads no real
// clock: the core's loop, or a test, sets it.
package clock

import (
	"container/heap"
	"time"
)

// A Timer calls Fire on its core. The zero value is stopped.
type Timer struct {
	Fire     func()
	due      int64
	position int32 // in the heap, from 1
	// Vital has it fire even after [Clock.WindDown].
	Vital bool
}

// Pending reports whether the timer is set.
func (t *Timer) Pending() bool { return t.position != 0 }

// Due returns the time that the timer is set to, or last was.
func (t *Timer) Due() int64 { return t.due }

// DueBy reports whether the timer is set to fire at that time or sooner.
func (t *Timer) DueBy(due int64) bool { return t.Pending() && t.due <= due }

// A Clock counts Unix time in nanoseconds. The zero value has no timers.
type Clock struct {
	now         int64
	timers      timerHeap
	windingDown bool
}

// SetTime moves the clock, which must not go back.
func (c *Clock) SetTime(now int64) { c.now = now }

// Now returns the time that was last set.
func (c *Clock) Now() int64 { return c.now }

// After sets a timer, whether it is pending or not.
func (c *Clock) After(t *Timer, d time.Duration) {
	c.Stop(t)
	c.By(t, c.now+int64(d))
}

// By has a timer fire at that time, unless it is set to fire sooner. It never
// fires before the clock has moved.
func (c *Clock) By(t *Timer, due int64) {
	if t.DueBy(due) {
		return
	}
	c.Stop(t)
	t.due = max(due, c.now+1)
	heap.Push(&c.timers, t)
}

// Stop stops a timer, if it is pending.
func (c *Clock) Stop(t *Timer) {
	if t.Pending() {
		heap.Remove(&c.timers, int(t.position)-1)
	}
}

// NextTimer returns when the first timer is due, if there is one.
func (c *Clock) NextTimer() (due int64, ok bool) {
	if len(c.timers) == 0 {
		return 0, false
	}
	return c.timers[0].due, true
}

// WindDown has the timers that are not vital pass without firing from now on.
func (c *Clock) WindDown() { c.windingDown = true }

// FireTimers fires those that are due.
func (c *Clock) FireTimers() {
	for len(c.timers) > 0 && c.timers[0].due <= c.now {
		if t := heap.Pop(&c.timers).(*Timer); t.Vital || !c.windingDown {
			t.Fire()
		}
	}
}

type timerHeap []*Timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *timerHeap) Swap(i, j int) {
	timers := *h
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].position, timers[j].position = int32(i+1), int32(j+1)
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.position = int32(len(*h))
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.position = nil, (*h)[:last], 0
	return t
}

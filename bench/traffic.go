package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The adaptive window holds what the broker delivers in two ticks, within these
// bounds. That keeps a fast broker busy, and lets a slow one drain in a moment.
const (
	tick           = 50 * time.Millisecond
	windowLeast    = 256
	windowMost     = 32 << 10
	windowMaxBytes = 8 << 20
)

// A traffic is the connections of a run that counts deliveries, and the loop that spins over them.
type traffic struct {
	*run
	*checker
	members  []member
	rebinder *rebinder // nil unless bindings change
	memory   memoryWatch
	copies   uint64 // the deliveries that one publish makes
	epoll    int
	events   [1024]unix.EpollEvent // each names one of members
	polled   []unix.EpollEvent     // the members that epoll cannot watch
	idle     int                   // turns on which nothing came

	start      time.Time
	now        time.Duration // since start
	window     uint64        // deliveries that may be outstanding
	publishing bool
	filling    bool // it is publishing a backlog
}

// A member is one connection of a traffic.
type member struct {
	*link
	client
	consumes bool
}

func (t *traffic) measure(ctx context.Context) (Sample, error) {
	phases := t.flow
	if t.workload.Kind == Backlog {
		phases = t.backlog
	}
	if err := t.memory.sample(); err != nil {
		return Sample{}, err
	}
	runtime.GC() // so that no collection of the set-up's garbage shares the generator's CPU
	sample, err := phases(ctx)
	for _, c := range t.members {
		if c.blockedFor != "" {
			sample.Note = "the broker blocked publishing for a time: " + c.blockedFor
		}
	}
	err = cmp.Or(err, t.lopsided(), t.memory.sample())
	sample.PeakRSS = float64(t.memory.peak)
	return sample, err
}

// flow publishes through the warm-up and the timed part, then drains.
func (t *traffic) flow(ctx context.Context) (Sample, error) {
	if t.workload.Rate > 0 {
		t.pace = newPace(t.workload, t.options)
	}
	t.start, t.publishing = time.Now(), true
	t.resize(0)
	sample, err := t.timed(func(phase string, d time.Duration) (uint64, error) {
		before, end := t.delivered, time.Since(t.start)+d
		err := t.spin(ctx, phase, func() bool { return t.now >= end })
		return t.delivered - before, err
	})
	if err != nil {
		return sample, err
	}
	if t.rebinder != nil {
		sample.Changes = float64(t.rebinder.changes) / t.now.Seconds()
	}
	behind := t.behind()
	if err := t.drain(ctx); err != nil {
		return sample, err
	}
	if sample.Behind = behind; t.pace != nil && !behind {
		sample.Latency, sample.Curve = t.pace.latency(), t.pace.curve()
	}
	return sample, nil
}

// behind reports whether a paced run lags by more than a passing stall explains.
func (t *traffic) behind() bool {
	for _, p := range t.publishers {
		if t.pace != nil && t.now-t.workload.Delay-t.pace.dueAt(p.index, p.finished(t.copies)) > max(t.now/20, 2*tick) {
			return true
		}
	}
	return false
}

// drain waits for all that was published. It then has the clients leave while
// still checking, to catch whatever the broker sends beyond that.
func (t *traffic) drain(ctx context.Context) error {
	t.publishing = false
	if err := t.spin(ctx, "draining", t.drained); err != nil {
		return err
	}
	for _, c := range t.members {
		c.leave()
	}
	shut := 0
	err := t.spin(ctx, "closing", func() bool {
		for shut < len(t.members) && t.members[shut].shut {
			shut++
		}
		return shut == len(t.members)
	})
	for i := 0; i < len(t.members) && err == nil; i++ {
		err = t.members[i].close(ctx)
	}
	return err
}

// drained reports whether the broker owes nothing.
func (t *traffic) drained() bool {
	return !slices.ContainsFunc(t.publishers, func(p *publisher) bool { return p.finished(t.copies) < p.sent }) &&
		!slices.ContainsFunc(t.members, func(m member) bool { return m.owed > 0 })
}

// progressed returns the deliveries so far or, while a backlog is published, the confirms.
func (t *traffic) progressed() (count uint64) {
	if !t.filling {
		return t.delivered
	}
	for _, p := range t.publishers {
		count += p.confirmed.next
	}
	return count
}

// spin turns the loop at least once, and until done. While it publishes or has a backlog,
// the time-out limits a stall; otherwise it limits the whole wait.
func (t *traffic) spin(ctx context.Context, phase string, done func() bool) error {
	t.now = time.Since(t.start)
	tickAt, tickCount, aliveAt := t.now, t.progressed(), t.now
	for {
		if err := t.turn(); err != nil || done() {
			return err
		}
		if t.now-tickAt < tick {
			continue
		}
		count := t.progressed() - tickCount
		if count > 0 && t.workload.Kind == Backlog || t.publishing && (count > 0 || t.drained()) {
			aliveAt = t.now
		}
		if err := cmp.Or(ctx.Err(), t.memory.sample()); err != nil {
			return err
		} else if t.now-aliveAt > t.options.Timeout+t.workload.Delay {
			return t.stalled()
		}
		rate := float64(count) / (t.now - tickAt).Seconds()
		t.resize(rate)
		t.show(phase, rate)
		tickAt, tickCount = t.now, tickCount+count
	}
}

// resize fits the window to a rate of deliveries. It shrinks by halves, so that one stall does not close it.
// Messages that are waiting out their delay come on top.
func (t *traffic) resize(rate float64) {
	w := &t.workload
	pending := uint64(min(max(rate, float64(w.Rate))*w.Delay.Seconds(), mostPending))
	want := max(uint64(rate*2*tick.Seconds()), t.window/2, windowLeast)
	if w.Delay > 0 && w.Rate > 0 {
		want = windowMost // no deliveries have shown the broker's speed by the time that it is needed
	}
	if t.window = pending + min(want, windowMost, uint64(windowMaxBytes/w.Size)); w.Window > 0 {
		t.window = uint64(w.Window)
	}
}

func (t *traffic) stalled() error {
	for _, c := range t.members {
		if c.blocked {
			return fmt.Errorf("the broker blocked publishing for more than %v: %s", t.options.Timeout, c.blockedFor)
		}
	}
	if t.filling {
		return fmt.Errorf("%w: no confirm came for %v", errCheck, t.options.Timeout)
	}
	if err := t.missing(); err != nil {
		return fmt.Errorf("%w after %v", err, t.options.Timeout)
	}
	if !t.drained() {
		return fmt.Errorf("waiting for the last acknowledgements: no answer in %v", t.options.Timeout)
	}
	return fmt.Errorf("closing: no answer in %v", t.options.Timeout)
}

// turn writes to each connection that has output, and reads once from each that has input.
func (t *traffic) turn() error {
	if err := t.send(); err != nil {
		return fmt.Errorf("sending: %w", err)
	}
	ready, err := t.polled, error(nil)
	if len(t.polled) == 0 {
		ready, err = pollNow(t.epoll, t.events[:])
	}
	t.idle++
	for i := 0; i < len(ready) && err == nil; i++ {
		m := &t.members[ready[i].Fd]
		had := len(m.in) - m.parsed
		if err = m.fill(); err == nil && len(m.in) > had {
			if t.idle = 0; t.pace != nil || t.delays != nil {
				t.readAt = time.Since(t.start)
			}
			err = m.parse()
		}
	}
	if t.idle%idleTurns == idleTurns-1 {
		yield()
	}
	t.now = time.Since(t.start)
	return err
}

// idleTurns is how often a loop that finds nothing offers its CPU to others.
const idleTurns = 8

// send flushes, and publishes what the window and the pace allow.
func (t *traffic) send() error {
	publishing := t.publishing
	for _, c := range t.members {
		if err := c.flush(); err != nil {
			return err
		}
		// Acks that the broker is slow to read hold the publishers back too.
		publishing = publishing && (!c.consumes || c.unsent() < writeBatch)
	}
	if !publishing {
		return nil
	}
	if t.rebinder != nil {
		t.rebinder.change(t.now)
	}
	share := max(t.window/t.copies/uint64(len(t.publishers)), 1)
	for _, p := range t.publishers {
		limit := p.finished(t.copies) + share
		switch {
		case t.filling:
			limit = min(p.confirmed.next+share, t.quota(p))
		case t.pace != nil:
			limit = min(limit, t.pace.due(p.index, t.now))
		case t.now-p.markAt > t.workload.Delay:
			p.markSent, p.markAt = p.sent, t.now
		}
		if err := p.publish(t.script, limit); err != nil {
			return err
		}
	}
	return nil
}

package bench

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/wire091"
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
	conns   []*conn
	parsers []func() error // for each of conns
	epoll   int
	events  [64]unix.EpollEvent

	start      time.Time
	now        time.Duration // since start
	window     uint64        // deliveries that may be outstanding
	publishing bool
}

func (r *run) deliveries(ctx context.Context) (sample Sample, err error) {
	w := r.workload
	routing, topology := newRouting(w), newTopology(w.Exchange, w.Queues, w.Persistent)
	t := &traffic{run: r}
	if t.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return sample, err
	}
	defer func() { _ = unix.Close(t.epoll) }()
	err = r.declared(ctx, topology, func(c *conn) error {
		defer func() {
			for _, c := range t.conns {
				c.drop()
			}
		}()
		t.checker = newChecker(w, newScript(w, topology.exchange, routing.routes, c.frameMax))
		err := c.callEach(ctx, len(routing.bindings), func(i int) wire091.Writer {
			return topology.bind(c, i%w.Queues, routing.bindings[i])
		}, wire091.QueueBindOK, nil)
		for i := 0; i < w.Consumers && err == nil; i++ {
			err = t.addConsumer(ctx, topology, t.subscriptions(i, w.Consumers))
		}
		for i := 0; i < w.Publishers && err == nil; i++ {
			err = t.addPublisher(ctx)
		}
		if err == nil {
			sample, err = t.measure(ctx)
		}
		return err
	})
	return sample, err
}

// join dials a connection for the loop, which hands its input to parse.
func (t *traffic) join(ctx context.Context, cpu int, parse func() error) (*conn, error) {
	c, err := t.dialer.dial(ctx, cpu)
	if err != nil {
		return nil, err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(t.conns))}
	t.conns, t.parsers = append(t.conns, c), append(t.parsers, parse)
	return c, unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, c.fd, &event)
}

func (t *traffic) addConsumer(ctx context.Context, topology topology, subscriptions []subscription) (err error) {
	c := &consumer{checker: t.checker, acks: t.workload.Acks, subscriptions: subscriptions}
	if c.conn, err = t.join(ctx, t.cpus.Consume, c.parse); err != nil {
		return err
	}
	c.bodySize = t.workload.Size
	if prefetch := t.workload.Prefetch; prefetch > 0 {
		if err := c.call(ctx, c.begin(wire091.BasicQos).Long(0).Short(uint16(prefetch)).Bits(), wire091.BasicQosOK); err != nil {
			return err
		}
	}
	return c.callEach(ctx, len(subscriptions), func(i int) wire091.Writer {
		return c.begin(wire091.BasicConsume).Short(0).ShortStr(topology.queue(subscriptions[i].queue)).
			ShortStr(consumerTag(i)).Bits(false, !c.acks).Table(nil)
	}, wire091.BasicConsumeOK, nil)
}

func (t *traffic) addPublisher(ctx context.Context) (err error) {
	p := &publisher{index: len(t.publishers), confirms: t.workload.Confirms}
	t.publishers = append(t.publishers, p)
	if p.conn, err = t.join(ctx, t.cpus.Publish, p.parse); err != nil || !p.confirms {
		return err
	}
	return p.call(ctx, p.begin(wire091.ConfirmSelect).Bits(), wire091.ConfirmSelectOK)
}

// measure publishes through the warm-up and the timed part, then drains.
func (t *traffic) measure(ctx context.Context) (Sample, error) {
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
	behind := t.behind()
	if err := t.drain(ctx); err != nil {
		return sample, err
	}
	if sample.Behind = behind; t.pace != nil && !behind {
		sample.Latency = t.pace.latency()
	}
	for _, c := range t.conns {
		if c.blockedFor != "" {
			sample.Note = "the broker blocked publishing for a time: " + c.blockedFor
		}
	}
	return sample, nil
}

// behind reports whether a paced run lags by more than a passing stall explains.
func (t *traffic) behind() bool {
	for _, p := range t.publishers {
		if t.pace != nil && t.now-t.pace.dueAt(p.index, p.finished(uint64(t.workload.copies()))) > max(t.now/20, 2*tick) {
			return true
		}
	}
	return false
}

// drain waits for all that was published. It then closes the channels while
// still checking, to catch whatever the broker sends beyond that.
func (t *traffic) drain(ctx context.Context) error {
	t.publishing = false
	if err := t.spin(ctx, "draining", func() bool { return t.outstanding() == 0 }); err != nil {
		return err
	}
	for _, c := range t.conns {
		c.out, c.closing = c.farewell(wire091.ChannelClose).End(), true
	}
	shut := 0
	err := t.spin(ctx, "closing", func() bool {
		for shut < len(t.conns) && t.conns[shut].shut {
			shut++
		}
		return shut == len(t.conns)
	})
	for i := 0; i < len(t.conns) && err == nil; i++ {
		err = t.conns[i].close(ctx)
	}
	return err
}

func (t *traffic) outstanding() (messages uint64) {
	for _, p := range t.publishers {
		messages += p.sent - p.finished(uint64(t.workload.copies()))
	}
	return messages
}

// spin turns the loop at least once, and until done. While it publishes, the time-out limits a
// stall; afterwards it limits the whole wait.
func (t *traffic) spin(ctx context.Context, phase string, done func() bool) error {
	t.now = time.Since(t.start)
	tickAt, tickCount, aliveAt := t.now, t.delivered, t.now
	for {
		if err := t.turn(); err != nil || done() {
			return err
		}
		if t.now-tickAt < tick {
			continue
		}
		count := t.delivered - tickCount
		if t.publishing && (count > 0 || t.outstanding() == 0) {
			aliveAt = t.now
		}
		if err := ctx.Err(); err != nil {
			return err
		} else if t.now-aliveAt > t.options.Timeout {
			return t.stalled()
		}
		rate := float64(count) / (t.now - tickAt).Seconds()
		t.resize(uint64(rate * 2 * tick.Seconds()))
		t.show(phase, rate)
		tickAt, tickCount = t.now, t.delivered
	}
}

// resize moves the window towards want. It shrinks by halves, so that one stall does not close it.
func (t *traffic) resize(want uint64) {
	if t.window = min(max(want, t.window/2, windowLeast), windowMost, uint64(windowMaxBytes/t.workload.Size)); t.workload.Window > 0 {
		t.window = uint64(t.workload.Window)
	}
}

func (t *traffic) stalled() error {
	for _, c := range t.conns {
		if c.blocked {
			return fmt.Errorf("the broker blocked publishing for more than %v: %s", t.options.Timeout, c.blockedFor)
		}
	}
	if err := t.missing(); err != nil {
		return fmt.Errorf("%w after %v", err, t.options.Timeout)
	}
	return fmt.Errorf("waiting for %v: no answer in %v", wire091.ChannelCloseOK, t.options.Timeout)
}

// turn writes to each connection that has output, and reads once from each that has input.
func (t *traffic) turn() error {
	if err := t.send(); err != nil {
		return fmt.Errorf("sending: %w", err)
	}
	ready, err := pollNow(t.epoll, t.events[:])
	if len(ready) == 0 {
		yield()
	}
	for i := 0; i < len(ready) && err == nil; i++ {
		if err = t.conns[ready[i].Fd].fill(); err == nil {
			if t.pace != nil {
				t.pace.readAt = time.Since(t.start)
			}
			err = t.parsers[ready[i].Fd]()
		}
	}
	t.now = time.Since(t.start)
	return err
}

// send flushes, and publishes what the window and the pace allow.
func (t *traffic) send() error {
	publishing := t.publishing
	for i, c := range t.conns {
		if err := c.flush(); err != nil {
			return err
		}
		// Acks that the broker is slow to read hold the publishers back too.
		publishing = publishing && (i >= t.workload.Consumers || c.unsent() < writeBatch)
	}
	if !publishing {
		return nil
	}
	copies := uint64(t.workload.copies())
	share := max(t.window/copies/uint64(len(t.publishers)), 1)
	for _, p := range t.publishers {
		limit := p.finished(copies) + share
		if t.pace != nil {
			limit = min(limit, t.pace.due(p.index, t.now))
		}
		if err := p.publish(t.script, limit); err != nil {
			return err
		}
	}
	return nil
}

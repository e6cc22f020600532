package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// A consumer is a link that receives from some of the queues.
type consumer struct {
	*link
	index         int
	checker       *checker
	subscriptions []subscription
}

// deliveries declares a workload's topology, connects its consumers and publishers, and measures their traffic.
func (r *run) deliveries(ctx context.Context) (sample Sample, err error) {
	w := r.workload
	r.routing = r.shared()
	t := &traffic{run: r, copies: uint64(w.copies())}
	if w.Kind == Backlog || w.Delay > 0 {
		t.memory.pid = r.dialer.target.PID
	}
	if t.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return sample, err
	}
	defer func() { _ = unix.Close(t.epoll) }()
	err = r.driver.declared(ctx, func() (err error) {
		defer func() {
			for _, m := range t.members {
				m.drop()
			}
		}()
		t.checker = newChecker(w, r.topology, newScript(w, r.routing.routes, r.driver))
		if w.Kind != Backlog {
			err = t.addConsumers(ctx)
		}
		for i := 0; i < w.Publishers && err == nil; i++ {
			err = t.addPublisher(ctx)
		}
		if err == nil && r.topology.feature.rebinds {
			err = t.addRebinder(ctx)
		}
		if err == nil {
			sample, err = t.measure(ctx)
		}
		return err
	})
	return sample, err
}

func (t *traffic) addConsumers(ctx context.Context) (err error) {
	for i := 0; i < t.workload.Consumers && err == nil; i++ {
		err = t.join(ctx, t.consumeDialer, t.cpus.Consume, true, func(l *link) (client, error) {
			l.bodySize = t.workload.Size
			return t.driver.consume(ctx, &consumer{l, i, t.checker, t.subscriptions(i, t.workload.Consumers)})
		})
	}
	return err
}

func (t *traffic) addPublisher(ctx context.Context) error {
	w := t.workload
	dial := func(p *publisher) error {
		return t.join(ctx, t.publishDialer, t.cpus.Publish, false, func(l *link) (client, error) {
			p.link = l
			return t.driver.publish(ctx, p)
		})
	}
	p := &publisher{index: len(t.publishers), checker: t.checker, confirms: w.Confirms, allowed: math.MaxUint64, batch: uint64(cmp.Or(w.Batch, mostWindow))}
	t.publishers = append(t.publishers, p)
	err := dial(p)
	for t.topology.feature.paired && err == nil && len(p.others) < w.Queues-1 {
		other := new(publisher)
		err = dial(other)
		p.batch, p.others = 1, append(p.others, other.link)
	}
	return err
}

// join dials a link for the loop.
func (t *traffic) join(ctx context.Context, d *dialer, cpu int, consumes bool, open func(*link) (client, error)) error {
	return d.dial(ctx, cpu, func(l *link) error {
		c, err := open(l)
		if err != nil {
			return err
		}
		event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(t.members))}
		if t.members = append(t.members, member{l, c, consumes}); l.descriptor() < 0 {
			t.polled = append(t.polled, event)
			return nil
		}
		return unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, l.descriptor(), &event)
	})
}

// bindInSteps has bind make the bindings, n at a time. After one time-out it gives
// up if, at the rate so far, they would take longer than a delete may.
func (r *run) bindInSteps(count int, bind func(first, n int) error) (err error) {
	const step = 2048
	timeout, start := r.options.Timeout, time.Now()
	for made := 0; made < count && err == nil; made += step {
		spent := time.Since(start)
		rate := float64(made) / spent.Seconds()
		if patience := deletePatience * timeout; made > 0 && spent > timeout && rate*patience.Seconds() < float64(count) {
			return unsupported(fmt.Sprintf("at %.0f binds a second, %d would take more than %v: raise --timeout", rate, count, patience))
		}
		err = bind(made, min(step, count-made))
	}
	return err
}

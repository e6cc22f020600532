package bench

import (
	"context"
	"math"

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
	r.routing = newRouting(w)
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
			p := &publisher{index: i, confirms: w.Confirms, allowed: math.MaxUint64}
			t.publishers = append(t.publishers, p)
			err = t.join(ctx, t.cpus.Publish, false, func(l *link) (client, error) {
				p.link = l
				return r.driver.publish(ctx, p)
			})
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
		err = t.join(ctx, t.cpus.Consume, true, func(l *link) (client, error) {
			l.bodySize = t.workload.Size
			return t.driver.consume(ctx, &consumer{l, i, t.checker, t.subscriptions(i, t.workload.Consumers)})
		})
	}
	return err
}

// join dials a link for the loop.
func (t *traffic) join(ctx context.Context, cpu int, consumes bool, open func(*link) (client, error)) error {
	return t.dialer.dial(ctx, cpu, func(l *link) error {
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

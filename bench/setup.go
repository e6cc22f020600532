package bench

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/wire091"
)

// deliveries declares a workload's topology, connects its consumers and publishers, and measures their traffic.
func (r *run) deliveries(ctx context.Context) (sample Sample, err error) {
	w := r.workload
	routing, topology := newRouting(w), newTopology(w)
	t := &traffic{run: r, copies: uint64(w.copies())}
	if w.Kind == Backlog || w.Delay > 0 {
		t.memory.pid = r.dialer.target.PID
	}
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
		t.checker = newChecker(w, topology, newScript(w, topology.exchange, routing.routes, c.frameMax))
		err := c.callEach(ctx, len(routing.bindings), func(i int) wire091.Writer {
			return topology.bind(c, i%topology.queues, routing.bindings[i])
		}, wire091.QueueBindOK, nil)
		for i := 0; i < w.Consumers && err == nil; i++ {
			err = t.addConsumer(ctx)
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
	if t.topology.feature.transactions {
		if err := c.call(ctx, c.begin(wire091.TxSelect), wire091.TxSelectOK); err != nil {
			return nil, err
		}
	}
	return c, unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, c.fd, &event)
}

func (t *traffic) addConsumer(ctx context.Context) (err error) {
	i, f := len(t.consumers), t.topology.feature
	c := &consumer{checker: t.checker, acks: t.workload.Acks, transactions: f.transactions, subscriptions: t.subscriptions(i, t.workload.Consumers)}
	if t.consumers = append(t.consumers, c); i < len(f.consumerArgs) {
		c.args = f.consumerArgs[i]
	}
	if c.conn, err = t.join(ctx, t.cpus.Consume, c.parse); err != nil {
		return err
	}
	c.bodySize = t.workload.Size
	if prefetch := t.workload.Prefetch; prefetch > 0 {
		if err := c.call(ctx, c.begin(wire091.BasicQos).Long(0).Short(uint16(prefetch)).Bits(), wire091.BasicQosOK); err != nil {
			return err
		}
	}
	if t.workload.Kind == Backlog {
		return nil
	}
	return c.callEach(ctx, len(c.subscriptions), func(i int) wire091.Writer { return t.consume(c, i, false) }, wire091.BasicConsumeOK, nil)
}

func (t *traffic) consume(c *consumer, subscription int, noWait bool) wire091.Writer {
	return c.begin(wire091.BasicConsume).Short(0).ShortStr(t.topology.queue(c.subscriptions[subscription].queue)).
		ShortStr(consumerTag(subscription)).Bits(false, !c.acks, false, noWait).Table(c.args)
}

func (t *traffic) addPublisher(ctx context.Context) (err error) {
	p := &publisher{index: len(t.publishers), confirms: t.workload.Confirms, transactions: t.topology.feature.transactions}
	t.publishers = append(t.publishers, p)
	if p.conn, err = t.join(ctx, t.cpus.Publish, p.parse); err != nil || !p.confirms {
		return err
	}
	return p.call(ctx, p.begin(wire091.ConfirmSelect).Bits(), wire091.ConfirmSelectOK)
}

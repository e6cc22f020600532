package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
)

func dialAMQP(ctx context.Context, d *dialer, cpu int) (*amqpConn, error) {
	c := new(amqpConn)
	return c, d.dial(ctx, cpu, func(l *link) error {
		c.link = l
		return c.open(ctx, d.target)
	})
}

func (t topology) bind(c *amqpConn, queue int, binding route) wire091.Writer {
	return c.begin(wire091.QueueBind).Short(0).ShortStr(t.queue(queue)).ShortStr(t.hop(len(t.feature.chain))).
		ShortStr(binding.key).Bits().Table(binding.table)
}

// withTopology calls use with the connection that has declared t, and deletes t
// afterwards however that ended. It is an error if messages were left behind.
func (r *run) withTopology(ctx context.Context, t *topology, use func(*amqpConn) error) error {
	c, err := dialAMQP(ctx, r.dialer, r.cpus.Declare)
	if err != nil {
		return err
	}
	defer c.drop()
	if err = t.declare(ctx, c); err == nil {
		err = use(c)
	}
	if err == nil {
		err = c.close(ctx)
	}
	c.drop()

	r.show("deleting", 0)
	left, deleteErr := t.delete(context.WithoutCancel(ctx), r.dialer)
	switch {
	case deleteErr != nil && err != nil:
		return fmt.Errorf("%w; and %s* may be left on the broker: %w", err, t.exchange, deleteErr)
	case deleteErr != nil:
		return fmt.Errorf("%s* may be left on the broker: %w", t.exchange, deleteErr)
	case err == nil && left > 0 && !t.feature.stream:
		return fmt.Errorf("%w: the queues still held %d after every message was delivered", errCheck, left)
	}
	return err
}

func (t topology) declare(ctx context.Context, c *amqpConn) error {
	for i, kind := range append(slices.Clone(t.feature.chain), t.kind) {
		exchange := c.begin(wire091.ExchangeDeclare).Short(0).ShortStr(t.hop(i)).ShortStr(kind).Bits(false, t.durable).Table(t.feature.exchangeArgs)
		err := c.call(context.WithoutCancel(ctx), exchange, wire091.ExchangeDeclareOK)
		if err == nil && i > 0 {
			bind := c.begin(wire091.ExchangeBind).Short(0).ShortStr(t.hop(i)).ShortStr(t.hop(i - 1)).ShortStr("*").Bits().Table(nil)
			err = c.call(context.WithoutCancel(ctx), bind, wire091.ExchangeBindOK)
		}
		if err != nil {
			return err
		}
	}
	return c.callEach(ctx, t.queues, func(i int) wire091.Writer { return t.declareQueue(c, i) }, wire091.QueueDeclareOK, nil)
}

func (t topology) declareQueue(c *amqpConn, i int) wire091.Writer {
	return c.begin(wire091.QueueDeclare).Short(0).ShortStr(t.queue(i)).Bits(false, t.durable).Table(t.queueArgs(i))
}

// deletePatience multiplies the time-out, because one delete can take a great many bindings with it.
const deletePatience = 6

// delete has a connection of its own, since a failed run's may be closed, blocked or halfway through a frame.
func (t topology) delete(ctx context.Context, d *dialer) (messages int, err error) {
	c, err := dialAMQP(ctx, d, anyCPU)
	if err != nil {
		return 0, err
	}
	defer c.drop()
	c.timeout *= deletePatience
	err = c.callEach(ctx, len(t.feature.chain)+1, func(i int) wire091.Writer {
		return c.begin(wire091.ExchangeDelete).Short(0).ShortStr(t.hop(i)).Bits()
	}, wire091.ExchangeDeleteOK, nil)
	if err != nil {
		return 0, err
	}
	err = c.callEach(ctx, t.queues, func(i int) wire091.Writer {
		return c.begin(wire091.QueueDelete).Short(0).ShortStr(t.queue(i)).Bits()
	}, wire091.QueueDeleteOK, func(reply wire091.Reader) { messages += int(reply.Long()) })
	if err != nil {
		return 0, err
	}
	return messages, c.close(ctx)
}

package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// A topology is the exchange and the queues of one run.
type topology struct {
	exchange string // random, so that runs can share a broker
	kind     string
	queues   int
	durable  bool
	feature  feature
}

// Where messages are dead-lettered, they are published to the live queue and end in the dead one.
const (
	deadQueue, deadKey = 0, "dead"
	liveQueue, liveKey = 1, "0"
)

func newTopology(w Workload) topology {
	f := w.feature()
	t := topology{"bench-" + rand.Text()[:6], cmp.Or(f.exchange, w.Exchange), w.Queues, w.Persistent, f}
	if f.death != "" {
		t.queues = 2
	}
	return t
}

func (t topology) queueArgs(i int) field.Table {
	switch {
	case t.feature.death == "":
		return t.feature.queueArgs
	case i == deadQueue:
		return nil
	}
	return slices.Clone(t.feature.queueArgs).
		With("x-dead-letter-exchange", field.String(t.exchange)).With("x-dead-letter-routing-key", field.String(deadKey))
}

func (t topology) queue(i int) string { return t.exchange + "-" + strconv.Itoa(i) }

func (t topology) bind(c *conn, queue int, binding route) wire091.Writer {
	return c.begin(wire091.QueueBind).Short(0).ShortStr(t.queue(queue)).ShortStr(t.exchange).
		ShortStr(binding.key).Bits().Table(binding.table)
}

// declared calls use with the connection that has declared t, and deletes t
// afterwards however that ended. It is an error if messages were left behind.
func (r *run) declared(ctx context.Context, t topology, use func(*conn) error) error {
	c, err := r.dialer.dial(ctx, r.cpus.Declare)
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
		return fmt.Errorf("%w: the queues still held %d after every message was delivered", ErrCheck, left)
	}
	return err
}

func (t topology) declare(ctx context.Context, c *conn) error {
	exchange := c.begin(wire091.ExchangeDeclare).Short(0).ShortStr(t.exchange).ShortStr(t.kind).Bits(false, t.durable).Table(t.feature.exchangeArgs)
	if err := c.call(context.WithoutCancel(ctx), exchange, wire091.ExchangeDeclareOK); err != nil {
		return err
	}
	return c.callEach(ctx, t.queues, func(i int) wire091.Writer {
		return c.begin(wire091.QueueDeclare).Short(0).ShortStr(t.queue(i)).Bits(false, t.durable).Table(t.queueArgs(i))
	}, wire091.QueueDeclareOK, nil)
}

// deletePatience multiplies the time-out, because one delete can take a great many bindings with it.
const deletePatience = 6

// delete has a connection of its own, since a failed run's may be closed, blocked or halfway through a frame.
func (t topology) delete(ctx context.Context, d *dialer) (messages int, err error) {
	c, err := d.dial(ctx, anyCPU)
	if err != nil {
		return 0, err
	}
	defer c.drop()
	c.timeout *= deletePatience
	if err := c.call(ctx, c.begin(wire091.ExchangeDelete).Short(0).ShortStr(t.exchange).Bits(), wire091.ExchangeDeleteOK); err != nil {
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

package bench

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// connections connects, logs in, opens a channel and closes, one connection at a time.
func (r *run) connections(ctx context.Context) (Sample, error) {
	return r.repeatedly(ctx, func() error {
		return r.dialer.dial(ctx, r.cpus.Declare, func(l *link) error {
			c, err := r.driver.greet(ctx, l)
			if err != nil {
				return err
			}
			return c.close(ctx)
		})
	})
}

// binds adds distinct patterns to a topic exchange, one round trip at a time.
func (r *run) binds(ctx context.Context) (sample Sample, err error) {
	t := newTopology(Workload{Exchange: "topic", Queues: 1})
	err = r.withTopology(ctx, &t, func(c *amqpConn) error {
		made := 0
		bind := func(int) wire091.Writer {
			made++
			e := event{regions[made%len(regions)], "a" + strconv.Itoa(made), services[made%len(services)]}
			return t.bind(c, 0, e.pattern(bindShapes[made%len(bindShapes)]))
		}
		want := r.workload.Bindings
		for start := time.Now(); made < want && time.Since(start) < r.options.Timeout; {
			if err := c.callEach(ctx, min(want-made, pipelineDepth), bind, wire091.QueueBindOK, nil); err != nil {
				return err
			}
			r.show("binding", float64(made)/time.Since(start).Seconds())
		}
		inPlace := made
		sample, err = r.repeatedly(ctx, func() error { return c.call(ctx, bind(0), wire091.QueueBindOK) })
		if inPlace < want {
			sample.Note = fmt.Sprintf("only %d of %d bindings were in place after %v", inPlace, want, r.options.Timeout)
		}
		return err
	})
	return sample, err
}

// declares makes new durable queues, one round trip at a time.
func (r *run) declares(ctx context.Context) (sample Sample, err error) {
	t := newTopology(Workload{Exchange: "direct", Persistent: true})
	err = r.withTopology(ctx, &t, func(c *amqpConn) error {
		sample, err = r.repeatedly(ctx, func() error {
			t.queues++
			// An interrupt waits for the answer, so that the queue cannot appear after the clean-up.
			return c.call(context.WithoutCancel(ctx), t.declareQueue(c, t.queues-1), wire091.QueueDeclareOK)
		})
		return err
	})
	return sample, err
}

var bindShapes = []string{"R.A.#", "*.A.S.*", "R.A.S"}

// repeatedly times an operation that waits for the broker.
func (r *run) repeatedly(ctx context.Context, operation func() error) (Sample, error) {
	return r.timed(func(phase string, d time.Duration) (count uint64, err error) {
		start, shownAt := time.Now(), time.Duration(0)
		for now := time.Duration(0); now < d && err == nil; count++ {
			if err = ctx.Err(); err == nil {
				err = operation()
			}
			if now = time.Since(start); now-shownAt > tick {
				r.show(phase, float64(count)/now.Seconds())
				shownAt = now
			}
		}
		return count, err
	})
}

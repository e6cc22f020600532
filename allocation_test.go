package lepus

import (
	"runtime"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// A flow is a steady stream of messages, each of which reaches every queue.
type flow struct {
	exchange, bindingKey, key string
	headers                   field.Table
	queues, batch, bodySize   int
	reliable                  bool // with confirms and acknowledgements
}

func TestSteadyFlowAllocatesNothing(t *testing.T) {
	colour := field.Table{}.With("colour", field.String("red"))
	for name, f := range map[string]flow{
		"default":  {key: "a", queues: 1, batch: 100, bodySize: 16},
		"direct":   {exchange: "amq.direct", bindingKey: "k", key: "k", queues: 1, batch: 100, bodySize: 16},
		"topic":    {exchange: "amq.topic", bindingKey: "*.b.#", key: "a.b.c.d", queues: 1, batch: 100, bodySize: 16},
		"headers":  {exchange: "amq.headers", headers: colour, queues: 1, batch: 100, bodySize: 16},
		"fan-out":  {exchange: "amq.fanout", queues: 8, batch: 100, bodySize: 16},
		"reliable": {exchange: "amq.fanout", queues: 2, batch: 100, bodySize: 1000, reliable: true},
		"large":    {exchange: "amq.fanout", queues: 2, batch: 2, bodySize: 300_000, reliable: true},
	} {
		t.Run(name+" on one core", func(t *testing.T) { f.check(t, overTCP(nil), false) })
		t.Run(name+" to a far queue", func(t *testing.T) { f.check(t, acrossCores(t), false) })
		t.Run(name+" to a far consumer", func(t *testing.T) { f.check(t, acrossCores(t), true) })
	}
}

func (f flow) check(t *testing.T, config Config, queuesAtPublisher bool) {
	b := started(t, config)
	publisher, consumer := connect(t, b), connect(t, b)
	for _, load := range b.loops.Loads() {
		if load.Connections == 0 {
			t.Fatal("a loop has no part in the flow")
		}
	}
	for i := range f.queues {
		queue := string(rune('a' + i))
		if queuesAtPublisher {
			publisher.depth(queue)
		}
		setUp := frames{}.declare(queue, true).consume(queue, !f.reliable)
		if f.exchange != "" {
			setUp = setUp.bind(queue, f.exchange, f.bindingKey, f.headers)
		}
		consumer.send(setUp)
		consumer.depth(queue)
	}
	if f.reliable {
		publisher.send(frames{}.method(wire091.ConfirmSelect).Bits(true).End())
	}

	batch := slices.Repeat(frames{}.publish(f.exchange, f.key, f.headers, f.bodySize), f.batch)
	var ack frames
	var published, confirmed uint64
	wantNoAllocation(t, func() {
		publisher.send(batch)
		for range f.batch * f.queues {
			args := consumer.await(wire091.BasicDeliver)
			if args.ShortStr(); f.reliable {
				ack = ack.method(wire091.BasicAck).LongLong(args.LongLong()).Bit(false).End()
			}
		}
		if !f.reliable {
			return
		}
		consumer.send(ack)
		ack = ack[:0]
		for published += uint64(f.batch); confirmed < published; {
			args := publisher.await(wire091.BasicAck)
			confirmed = args.LongLong()
		}
	})
}

// wantNoAllocation repeats a step until twenty in a row allocate nothing in the
// whole process. Buffers may grow before that, and the runtime has its own needs.
func wantNoAllocation(t *testing.T, step func()) {
	var before, after runtime.MemStats
	for range 50 {
		runtime.ReadMemStats(&before)
		for range 20 {
			step()
		}
		if runtime.ReadMemStats(&after); after.Mallocs == before.Mallocs {
			return
		}
	}
	t.Errorf("twenty steps still allocate %d times", after.Mallocs-before.Mallocs)
}

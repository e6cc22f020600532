package queue_test

import (
	"slices"
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"pgregory.net/rapid"
)

var queueNames = []string{"a", "b", "c"}

// A twin does each step to the engine and to the model, and compares them once the engine is at rest.
type twin struct {
	*rig
	t         *rapid.T
	model     model
	lastID    int
	unsettled []unsettled
}

type unsettled struct {
	receipt
	queue    *modelQueue
	consumer *modelConsumer
	item     *item
}

func TestQueuesBehaveAsTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := &twin{rig: newRig(t, drawSizes(t, 1, 4<<10, ample)), t: t, model: model{now: epoch, queues: map[string]*modelQueue{}}}
			defer w.stop()
			w.squeeze()
			w.play()
		})
	})
}

func (w *twin) play() {
	on := func(do func(*modelQueue)) func() {
		return func() {
			name := oneOf(w.t, "queue", queueNames...)
			if w.model.queues[name] == nil {
				w.declare(name)
			}
			do(w.model.queues[name])
		}
	}
	play(w.t, []step{
		{"publish", 24, on(w.publish)},
		{"get", 12, on(w.get)},
		{"consume", 6, on(w.consume)},
		{"cancel", 5, on(w.cancel)},
		{"purge", 1, on(w.purge)},
		{"delete", 1, on(w.delete)},
		{"settle", 30, w.settleOne},
		{"wait", 6, func() { w.advance(oneOf[int64](w.t, "wait", 30, 1_000, 7_000, 100_000)) }},
		{"squeeze", 2, w.squeeze},
		{"restart", 2, w.restart},
	}, func() bool {
		w.pause()
		return !w.model.raced
	})
	for _, name := range queueNames {
		if q := w.model.queues[name]; q != nil {
			for len(q.waiting) > 0 && !q.SingleActiveConsumer && !q.gone && !w.model.raced {
				w.get(q)
				w.pause()
			}
			w.delete(q)
		}
	}
	for _, u := range w.unsettled {
		w.settle(u.receipt, queue.Requeued)
	}
	w.finish(queueNames...)
}

func (w *twin) client() *client { return w.clients[rapid.IntRange(0, w.Shards-1).Draw(w.t, "shard")] }

func (w *twin) declare(name string) {
	t, q, args := w.t, &modelQueue{Config: queue.Plain, name: name}, arguments{}
	maybe := func(argument string, values ...int64) int64 {
		if oneOf(t, argument, false, false, true) {
			value := oneOf(t, argument, values...)
			args[argument] = value
			return value
		}
		return queue.None
	}
	q.Durable, q.Overflow = oneOf(t, "durable", true, true, false), oneOf(t, "overflow", queue.DropHead, queue.RejectPublish)
	if oneOf(t, "quorum", false, false, true) {
		q.Kind, q.Durable, q.DeliveryLimit = queue.Quorum, true, oneOf[int64](t, "delivery limit", 1, 0, 3, queue.None)
		args["x-queue-type"], args["x-delivery-limit"] = "quorum", q.DeliveryLimit
	} else {
		q.MaxPriority, args["x-queue-mode"] = uint8(max(maybe("x-max-priority", 1, 5, 255), 0)), oneOf(t, "mode", "default", "lazy")
		q.Overflow = oneOf(t, "overflow", q.Overflow, queue.RejectPublishDeadLetter)
	}
	args["x-overflow"] = []string{"drop-head", "reject-publish", "reject-publish-dlx"}[q.Overflow]
	q.TTL, q.Expires = maybe("x-message-ttl", 5_003, 50_021, 211, 0), maybe("x-expires", 150_001, 9_001)
	q.MaxLength, q.MaxBytes = maybe("x-max-length", 5, 20, 1, 0), maybe("x-max-length-bytes", 2_000, 500)
	q.SingleActiveConsumer = oneOf(t, "single", false, false, true)
	args["x-single-active-consumer"] = q.SingleActiveConsumer
	if q.DeadLetter = oneOf(t, "dead-letter", true, false); q.DeadLetter {
		q.target = oneOf(t, "target", queueNames...)
		args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", q.target
	}
	w.client().declare(name, q.Durable, args)
	w.model.queues[name] = q
	w.model.renew(q)
}

func (w *twin) publish(q *modelQueue) {
	t, c := w.t, w.client()
	for n := oneOf(t, "messages", 1, 3, 12); n > 0 && !q.gone && !w.model.raced; n-- {
		w.lastID++
		p := post{id: w.lastID, size: oneOf(t, "size", 8, 100, 300), Traits: message.Traits{
			Persistent: oneOf(t, "persistent", true, false), Priority: oneOf[uint8](t, "priority", 0, 1, 5, 9),
		}}
		if p.HasTTL = oneOf(t, "expires", false, false, true); p.HasTTL {
			p.TTL = oneOf[int64](t, "ttl", 3_001, 701, 70_001, 0)
		}
		taken, refused := c.taken, c.refused
		if c.publish("", q.name, p); w.model.enqueue(q, &item{post: p}) {
			taken++
		} else {
			refused++
		}
		if w.pause(); c.taken != taken || c.refused != refused {
			t.Fatalf("after message %d, %d are confirmed and %d refused; want %d and %d", p.id, c.taken, c.refused, taken, refused)
		}
	}
}

func (w *twin) get(q *modelQueue) {
	if q.Kind == queue.Quorum && q.SingleActiveConsumer {
		return
	}
	var got []receipt
	w.client().Get(q.name, func(from *shard.Consumer, d queue.Delivery, _ shard.Status, err error) {
		if w.must(err); d.Message != 0 {
			got = append(got, w.read(from, d))
		}
	})
	w.rest()
	getter := new(modelConsumer)
	if w.model.renew(q); len(q.waiting) > 0 {
		getter.expected = []*item{q.handOut(q.pop())}
	}
	w.match(q, getter, got)
}

func (w *twin) consume(q *modelQueue) {
	c := &modelConsumer{prefetch: oneOf(w.t, "prefetch", 1, 3, 10, 0), priority: oneOf(w.t, "priority", 0, 0, 5, -1)}
	c.real = w.client().consume(q.name, c.prefetch, arguments{"x-priority": c.priority})
	if len(q.consumers) > 0 && q.SingleActiveConsumer && q.Kind == queue.Quorum && c.priority > q.active.priority {
		q.yielding = true
	}
	q.consumers = append(q.consumers, c)
	w.model.dispatch(q)
}

func (w *twin) cancel(q *modelQueue) {
	if len(q.consumers) == 0 {
		return
	}
	i := rapid.IntRange(0, len(q.consumers)-1).Draw(w.t, "consumer")
	q.consumers[i].real.Cancel(func() {})
	q.consumers = slices.Delete(q.consumers, i, i+1)
	w.model.renew(q)
	w.model.dispatch(q)
}

func (w *twin) hadAll(q *modelQueue) func(shard.Status, error) {
	want := shard.Status{Messages: len(q.waiting), Consumers: len(q.consumers)}
	return func(got shard.Status, err error) {
		if w.must(err); got != want && !w.model.raced {
			w.t.Fatalf("queue %s had %+v, want %+v", q.name, got, want)
		}
	}
}

func (w *twin) purge(q *modelQueue) {
	w.client().PurgeQueue(q.name, w.hadAll(q))
	q.waiting = nil
}

func (w *twin) delete(q *modelQueue) {
	w.client().DeleteQueue(q.name, false, false, w.hadAll(q))
	w.model.remove(q)
	w.rest()
	for _, c := range q.consumers {
		if w.match(q, c, c.real.take()); !c.real.ended {
			w.t.Fatalf("a consumer was not told that queue %s is gone", q.name)
		}
	}
}

func (w *twin) settleOne() {
	if len(w.unsettled) == 0 {
		return
	}
	i := rapid.IntRange(0, len(w.unsettled)-1).Draw(w.t, "delivery")
	u, outcome := w.unsettled[i], oneOf(w.t, "outcome", queue.Requeued, queue.Accepted, queue.Rejected)
	w.unsettled = slices.Delete(w.unsettled, i, i+1)
	w.settle(u.receipt, outcome)
	w.model.settle(u.queue, u.consumer, u.item, outcome)
}

func (w *twin) restart() {
	for _, u := range w.unsettled {
		u.queue.waiting = append(u.queue.waiting, u.item)
	}
	w.unsettled = nil
	w.rig.restart(rapid.IntRange(1, 3).Draw(w.t, "shards"), 0)
	w.model.restart()
	w.squeeze()
}

// pause compares, and lets a little time pass, so that few messages are due at once.
func (w *twin) pause() {
	w.compare()
	w.advance(1)
}

// advance stops the clock wherever something runs out, and goes on until nothing is overdue.
func (w *twin) advance(ms int64) {
	m := &w.model
	for end := m.now + ms; (m.now < end || m.nextEvent() <= m.now) && !m.raced; {
		m.now = max(min(end, m.nextEvent()), m.now+1)
		w.setTime(m.now)
		m.expire()
		w.compare()
	}
}

func (w *twin) compare() {
	w.rest()
	w.model.forward()
	for _, name := range queueNames {
		got, q := w.find(name), w.model.queues[name]
		if (got == nil) != (q == nil) {
			w.t.Fatalf("queue %s exists: %t, want %t", name, got != nil, q != nil)
		}
		if q == nil {
			continue
		}
		w.hadAll(q)(shard.Status{Messages: got.Len(), Consumers: got.Consumers()}, nil)
		for _, c := range q.consumers {
			w.match(q, c, c.real.take())
		}
	}
}

func (w *twin) match(q *modelQueue, c *modelConsumer, got []receipt) {
	want := c.expected
	if c.expected = nil; w.model.raced {
		for _, r := range got {
			w.unsettled = append(w.unsettled, unsettled{receipt: r})
		}
		return
	}
	if len(got) != len(want) {
		w.t.Fatalf("queue %s made %d deliveries to a consumer, want %d", q.name, len(got), len(want))
	}
	for i, it := range want {
		r := got[i]
		redelivered, deaths := r.Flags&queue.Redelivered != 0, deathsOf(r.Message)
		if r.id != it.id || redelivered != it.delivered || r.Number != it.returns || !slices.Equal(deaths, it.deaths) {
			w.t.Fatalf("queue %s delivered message %d (redelivered %t, %d returns, deaths %v), want %d (%t, %d, %v)",
				q.name, r.id, redelivered, r.Number, deaths, it.id, it.delivered, it.returns, it.deaths)
		}
		it.delivered, w.unsettled = true, append(w.unsettled, unsettled{r, q, c, it})
	}
}

func deathsOf(m message.Ref) (deaths []death) {
	all, _ := bareHeaders{}.Headers(m.Properties()).Get("x-death")
	for v := range all.Elements() {
		name, _ := v.Table().Get("queue")
		reason, _ := v.Table().Get("reason")
		count, _ := v.Table().Get("count")
		n, _ := count.Int()
		deaths = append(deaths, death{string(name.Data), string(reason.Data), n})
	}
	return deaths
}

package queue_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"pgregory.net/rapid"
)

const year = 365 * 24 * 3_600_000

// declareDelay makes the exchange "later", which leads to the queue "due".
func (r *rig) declareDelay() {
	r.clients[r.Shards-1].declare("due", true, nil)
	spec := meta.ExchangeSpec{Name: "later", Kind: "x-delayed-message", Durable: true, Args: arguments{"x-delayed-type": "fanout"}.table()}
	r.clients[0].Change(meta.DeclareExchange{VHost: "/", ExchangeSpec: spec}, r.must)
	r.clients[0].Change(meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "later", Destination: "due"}}, r.must)
	r.rest()
}

type delayed struct {
	post
	due int64
}

// follows reports whether d must leave after one that stands before it.
func (d delayed) follows(other delayed) bool {
	return other.due < d.due || other.headers[queue.DelayHeader] == d.headers[queue.DelayHeader]
}

// The engine spaces the messages of one instant a nanosecond apart, and the
// rig's clock counts milliseconds: so a message may be seen one of those late.
func TestDelayedMessagesLeaveOnTimeAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			// Paging starts a queue at a quarter of the budget, and publishers wait at half.
			r := newRig(t, drawSizes(t, 128<<10, ample))
			defer r.stop()
			r.declareDelay()
			r.squeeze()
			var pending []delayed
			lastID, sink := 0, r.clients[0].consume("due", 0, nil)
			isLate := func() bool {
				slices.SortStableFunc(pending, func(a, b delayed) int { return cmp.Compare(a.due, b.due) })
				for _, id := range sink.drain() {
					i := slices.IndexFunc(pending, func(d delayed) bool { return d.id == id })
					if i < 0 || pending[i].due > r.now || slices.ContainsFunc(pending[:i], pending[i].follows) {
						t.Fatalf("message %d leaves at %d, when the first are %v", id, r.now, pending[:min(len(pending), 3)])
					}
					pending = slices.Delete(pending, i, i+1)
				}
				return len(pending) > 0 && pending[0].due < r.now
			}
			check := func() bool {
				// A delay that finds the log congested tries again a millisecond later.
				if isLate() && r.LogBytes < ample {
					r.setTime(r.now + 1)
				}
				if isLate() {
					t.Fatalf("message %d is %d ms late", pending[0].id, r.now-pending[0].due)
				}
				for _, q := range r.group.State.DurableQueues() {
					r.must(q.Contents.Audit())
				}
				return true
			}
			span := func(label string) int64 {
				return rapid.Int64Range(1, oneOf[int64](t, label, 50, 3_000, 100_000, year/365, year)).Draw(t, label)
			}
			play(t, []step{
				{"publish", 8, func() {
					c, delay, gap := oneOf(t, "client", r.clients...), span("delay"), oneOf[int64](t, "gap", 0, 1, 997)
					for i := range min(oneOf[int64](t, "messages", 1, 20), int64(200-len(pending))) {
						lastID++
						p := post{id: lastID, size: 200, Traits: message.Traits{Persistent: lastID%5 > 0}, headers: arguments{queue.DelayHeader: delay + i%7*gap}}
						pending = append(pending, delayed{p, r.now + delay + i%7*gap})
						c.publish("later", "", p)
					}
					check()
					r.setTime(r.now + 1)
				}},
				{"wait", 2, func() { r.setTime(r.now + span("wait")/8) }},
				{"approach", 6, func() {
					if len(pending) > 0 {
						r.setTime(max(r.now, pending[0].due+oneOf[int64](t, "miss", -1, 0, 1, -1_200, -(pending[0].due-r.now)/9)))
					}
				}},
				{"squeeze", 1, r.squeeze},
				{"restart", 1, func() {
					r.restart(rapid.IntRange(1, 3).Draw(t, "shards"), span("downtime")/8)
					r.squeeze()
					pending = slices.DeleteFunc(pending, func(d delayed) bool { return !d.Persistent })
					sink = r.clients[0].consume("due", 0, nil)
				}},
			}, check)
			if oneOf(t, "outlast", true, false) {
				r.setTime(r.now + 2*year)
				check()
			}
			r.clients[0].Change(meta.DeleteExchange{VHost: "/", Name: "later"}, r.must)
			r.finish("due")
		})
	})
}

func TestMoreDelayedMessagesThanFitInMemoryLeaveInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t, drawSizes(t, 2<<10, 16<<10))
			defer r.stop()
			r.declareDelay()
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			least, spread := oneOf[int64](t, "delay", 2_000, 60_000, year), oneOf[int64](t, "spread", 1, 5, 300, 60_000)
			pending := make([]delayed, 300)
			for id := range pending {
				delay := least + random.Int64N(spread)
				pending[id] = delayed{post{id: id, size: 200, Traits: message.Traits{Persistent: true}, headers: arguments{queue.DelayHeader: delay}}, r.now + delay}
				r.clients[0].publish("later", "", pending[id].post)
			}
			slices.SortStableFunc(pending, func(a, b delayed) int { return cmp.Compare(a.due, b.due) })
			r.rest()
			// The stop may be long, and may come in the midst of sorting.
			for range rapid.IntRange(0, 4).Draw(t, "restarts") {
				r.setTime(max(r.now, pending[random.IntN(100)].due-oneOf[int64](t, "ahead", 0, 200, 1_500)))
				for range random.IntN(150) * r.Shards {
					r.turn(random.IntN(r.Shards))
				}
				r.restart(r.Shards, oneOf(t, "downtime", 0, 0, spread/2, year))
			}
			sink := r.clients[0].consume("due", 0, nil)
			for waited := 0; len(pending) > 0; waited++ {
				for _, id := range sink.drain() {
					if len(pending) == 0 || pending[0].id != id || pending[0].due > r.now {
						t.Fatalf("message %d leaves at %d, when the first are %v", id, r.now, pending[:min(len(pending), 3)])
					}
					pending, waited = pending[1:], 0
				}
				if waited > 1000 {
					t.Fatalf("message %d does not leave", pending[0].id)
				} else if len(pending) > 0 {
					r.setTime(max(r.now+1, pending[0].due+oneOf[int64](t, "miss", -1, 0, spread/8)))
				}
			}
			r.clients[0].Change(meta.DeleteExchange{VHost: "/", Name: "later"}, r.must)
			r.finish("due")
		})
	})
}

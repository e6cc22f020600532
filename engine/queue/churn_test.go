package queue_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"pgregory.net/rapid"
)

// A churn never lets the engine come to rest between steps, so that they meet
// loads, spills and letters under way. It knows less than a [twin]: each message
// ends once, at a consumer or as a letter, and first deliveries keep their order.
type churn struct {
	*rig
	t         *rapid.T
	client    *client // one, so that steps reach the queue in order
	sent      []sent  // by id
	consumer  *consumer
	unsettled map[int]receipt
	latest    [2]int // the last id to be delivered, by priority
}

type sent struct {
	post
	delivered, ended, mayEnd bool
}

func TestEachMessageEndsOnceWhateverIsUnderWay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			c := &churn{rig: newRig(t, drawSizes(t, 1, 256<<10, ample)), t: t, sent: []sent{{ended: true}}, unsettled: map[int]receipt{}}
			defer c.stop()
			c.play()
		})
	})
}

func (c *churn) play() {
	t := c.t
	args := arguments{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-queue-mode": oneOf(t, "mode", "default", "lazy"), "x-max-priority": 1}
	if limit := oneOf(t, "limit", "", "x-max-length", "x-max-length-bytes"); limit != "" {
		args[limit] = map[string]int{"x-max-length": 300, "x-max-length-bytes": 500_000}[limit]
	}
	if oneOf(t, "expires", true, false) {
		args["x-message-ttl"] = 500
	}
	c.clients[0].declare("work", true, args)
	c.clients[c.Shards/2].declare("dead", true, nil)
	c.client = c.clients[c.Shards-1]
	play(t, []step{
		{"publish", 10, c.publish},
		{"turn", 20, func() { c.turn(rapid.IntRange(0, c.Shards-1).Draw(t, "shard")) }},
		{"settle", 10, c.settleSome},
		{"consume", 5, c.changeConsumer},
		{"get", 3, c.get},
		{"wait", 5, func() { c.setTime(c.now + oneOf[int64](t, "wait", 1, 60, 400)) }},
		{"squeeze", 2, c.squeeze},
		{"purge", 1, c.purge},
		{"restart", 1, c.restart},
	}, func() bool {
		c.collect()
		return c.find("work") != nil && c.find("dead") != nil
	})

	c.changeConsumer()
	if c.consumer == nil {
		c.changeConsumer()
	}
	for c.rest(); len(c.consumer.inbox)+len(c.unsettled) > 0; c.rest() {
		c.collect()
		for _, id := range slices.Sorted(maps.Keys(c.unsettled)) {
			c.settleOne(id, queue.Accepted)
		}
	}
	for _, id := range c.client.consume("dead", 0, nil).drain() {
		c.end(id)
	}
	if id := slices.IndexFunc(c.sent, func(s sent) bool { return !s.ended && !s.mayEnd }); id >= 0 {
		t.Fatalf("message %d is lost", id)
	}
	c.finish("work", "dead")
}

func (c *churn) publish() {
	t := c.t
	size, every := oneOf(t, "size", 8, 8, 300, 9_000), oneOf(t, "mix", 1, 2, 7)
	traits := message.Traits{Persistent: oneOf(t, "persistent", true, true, false), Priority: oneOf[uint8](t, "priority", 0, 0, 1)}
	if traits.HasTTL = oneOf(t, "expires", false, false, true); traits.HasTTL {
		traits.TTL = oneOf[int64](t, "ttl", 20, 300, 5_000)
	}
	for i := range min(oneOf(t, "messages", 1, 20, 200), 1_000_000/size) {
		p := post{id: len(c.sent), size: size, Traits: message.Traits{Persistent: true}}
		if i%every == 0 {
			p.Traits = traits
		}
		c.sent = append(c.sent, sent{post: p})
		c.client.publish("", "work", p)
	}
}

func (c *churn) collect() {
	if c.consumer != nil {
		for _, r := range c.consumer.take() {
			c.receive(r)
		}
	}
}

func (c *churn) receive(r receipt) {
	s, redelivered := &c.sent[r.id], r.Flags&queue.Redelivered != 0
	if _, twice := c.unsettled[r.id]; twice || s.ended || redelivered != s.delivered {
		c.t.Fatalf("message %d comes with redelivered %t; unsettled %t, %+v", r.id, redelivered, twice, s)
	}
	if !s.delivered {
		if r.id < c.latest[s.Priority] {
			c.t.Fatalf("message %d follows %d", r.id, c.latest[s.Priority])
		}
		c.latest[s.Priority] = r.id
	}
	s.delivered, c.unsettled[r.id] = true, r
}

func (c *churn) end(id int) {
	if c.sent[id].ended {
		c.t.Fatalf("message %d ends twice", id)
	}
	c.sent[id].ended = true
}

func (c *churn) settleOne(id int, outcome queue.Outcome) {
	if c.settle(c.unsettled[id], outcome); outcome == queue.Accepted {
		c.end(id)
	}
	delete(c.unsettled, id)
}

func (c *churn) settleSome() {
	outcome, every := oneOf(c.t, "outcome", queue.Requeued, queue.Accepted, queue.Rejected), oneOf(c.t, "every", 1, 2, 5)
	for i, id := range slices.Backward(slices.Sorted(maps.Keys(c.unsettled))) {
		if i%every == 0 {
			c.settleOne(id, outcome)
		}
	}
}

// await gives turns until the client has its answer, and no more.
func (c *churn) await() {
	for turns := 0; c.client.Waiting(); turns++ {
		if c.turn(turns % c.Shards); turns > mostTurns {
			c.t.Fatal("the client is never answered")
		}
	}
	c.collect()
}

func (c *churn) changeConsumer() {
	if c.consumer == nil {
		c.consumer = c.client.consume("work", oneOf(c.t, "prefetch", 30, 1, 500, 0), nil)
		return
	}
	c.consumer.Cancel(func() {})
	c.await()
	c.consumer = nil
}

func (c *churn) get() {
	c.client.Get("work", func(from *shard.Consumer, d queue.Delivery, _ shard.Status, err error) {
		if c.must(err); d.Message != 0 {
			c.collect()
			c.receive(c.read(from, d))
		}
	})
	c.await()
}

func (c *churn) purge() {
	for id := range c.sent {
		_, held := c.unsettled[id]
		c.sent[id].mayEnd = c.sent[id].mayEnd || !held
	}
	c.client.PurgeQueue("work", c.noError)
}

func (c *churn) restart() {
	if c.consumer != nil {
		c.changeConsumer()
	}
	clear(c.unsettled)
	for id, s := range c.sent {
		c.sent[id].ended = s.ended || !s.Persistent
	}
	c.rig.restart(rapid.IntRange(1, 3).Draw(c.t, "shards"), oneOf[int64](c.t, "downtime", 0, 400))
	c.client = c.clients[c.Shards-1]
}

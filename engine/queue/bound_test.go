package queue_test

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// withRig runs a test on an engine with one queue, "q", on the first shard.
func withRig(t *testing.T, s sizes, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, s)
		defer r.stop()
		r.clients[0].declare("q", true, nil)
		test(t, r)
		r.finish("q")
	})
}

func wantRange(t *testing.T, ids []int, from, end int) {
	t.Helper()
	for i, id := range ids {
		if id != from+i {
			t.Fatalf("message %d comes in place of %d", id, from+i)
		}
	}
	if len(ids) != end-from {
		t.Fatalf("%d messages come, want %d", len(ids), end-from)
	}
}

func TestAFullRingStallsOnlyItsPublisherAndDrainsInOrder(t *testing.T) {
	s := roomy
	s.Shards = 2
	withRig(t, s, func(t *testing.T, r *rig) {
		flooder, acker, sent := r.clients[1], r.connect(1), 1
		flooder.publish("", "q", post{id: 0})
		k := acker.consume("q", 1, nil)
		r.rest()
		for ; !flooder.Waiting(); sent++ {
			if flooder.publish("", "q", post{id: sent}); sent > 1<<16 {
				t.Fatal("a full ring does not stall its publisher")
			}
		}
		r.settle(k.take()[0], queue.Accepted)
		// What the publisher had read already comes all the same, and needs several ringfuls.
		for end := 3 * sent; sent < end; sent++ {
			flooder.publish("", "q", post{id: sent})
		}
		r.turn(1)
		if r.turn(1); acker.Waiting() || !flooder.Waiting() || flooder.shard.Busy() {
			t.Fatalf("with the ring full, the consumer waits: %t, the publisher waits: %t, their shard spins: %t", acker.Waiting(), flooder.Waiting(), flooder.shard.Busy())
		}
		if r.rest(); len(k.inbox) != 1 || flooder.taken != sent {
			t.Fatalf("the acknowledgement made room for %d messages, and %d of %d are confirmed", len(k.inbox), flooder.taken, sent)
		}
		k.Abandon()
		r.settle(k.take()[0], queue.Requeued)
		r.rest()
		wantRange(t, flooder.consume("q", 0, nil).drain(), 1, sent)
	})
}

func TestUnsettledBytesAreBoundedAndOtherQueuesGoOn(t *testing.T) {
	const messages, size, bound = 80, 100 << 10, 2 << 20
	withRig(t, sizes{1, 1 << 20, 4 * bound, ample}, func(t *testing.T, r *rig) {
		c := r.clients[0]
		k := c.consume("q", 0, nil)
		for id := range messages {
			c.publish("", "q", post{id: id, size: size})
			r.rest()
		}
		if held := len(k.inbox) * size; held < bound-size || held > bound+size {
			t.Fatalf("a consumer that settles nothing holds %d bytes, want about %d", held, bound)
		}
		var refusal error
		c.Get("q", func(_ *shard.Consumer, _ queue.Delivery, _ shard.Status, err error) { refusal = err })
		if !meta.Refused(refusal, meta.Exhausted) {
			t.Fatalf("a get beyond the bound is answered with %v", refusal)
		}
		c.declare("other", false, nil)
		c.publish("", "other", post{id: 7})
		wantRange(t, c.consume("other", 0, nil).drain(), 7, 8)
		wantRange(t, k.drain(), 0, messages)
	})
}

func TestGetsThatWaitForTheDiskTogetherAreBounded(t *testing.T) {
	const getters, size, bound = 20, 1 << 20, 2 << 20
	withRig(t, sizes{1, 1 << 20, 4 * bound, ample}, func(t *testing.T, r *rig) {
		c := r.clients[0]
		for id := range getters {
			c.publish("", "q", post{id: id, size: size})
			r.rest()
		}
		var refused int
		var requeues []func()
		for range getters {
			r.connect(0).Get("q", func(k *shard.Consumer, d queue.Delivery, _ shard.Status, err error) {
				if meta.Refused(err, meta.Exhausted) {
					refused++
				} else {
					requeues = append(requeues, func() { k.Settle(d.Slot, queue.Requeued) })
				}
			})
		}
		if r.rest(); len(requeues) != bound/size || refused != getters-bound/size {
			t.Errorf("%d gets are served and %d refused", len(requeues), refused)
		}
		for _, requeue := range requeues {
			requeue()
		}
		r.rest()
		wantRange(t, c.consume("q", 0, nil).drain(), 0, getters)
	})
}

func TestManyQueuesThatSettleNothingAreBoundedTogether(t *testing.T) {
	const queues, bound = 12, 2 << 20
	for _, size := range []int{50 << 10, 900 << 10} {
		withRig(t, sizes{1, 1 << 20, 4 * bound, ample}, func(t *testing.T, r *rig) {
			c, messages, held := r.clients[0], (1<<20)/size, 0
			var names []string
			var consumers []*consumer
			for i := range queues {
				names = append(names, strconv.Itoa(i))
				c.declare(names[i], false, nil)
				consumers = append(consumers, c.consume(names[i], 0, nil))
				for id := range messages {
					c.publish("", names[i], post{id: id, size: size})
					r.rest()
				}
				held += len(consumers[i].inbox) * size
			}
			if held > 5*bound/2 {
				t.Fatalf("consumers that settle nothing hold %d bytes in messages of %d", held, size)
			}
			for id := range 3 {
				c.publish("", "q", post{id: id})
			}
			wantRange(t, c.consume("q", 0, nil).drain(), 0, 3)
			for _, k := range consumers {
				wantRange(t, k.drain(), 0, messages)
			}
			for _, name := range names {
				c.DeleteQueue(name, false, false, r.noError)
				r.rest()
			}
		})
	}
}

// Each way to lose a backlog at once takes many turns, and leaves nothing behind.
func TestABacklogGoesALittleInEachTurn(t *testing.T) {
	const messages, mostInTurn = 30_000, 8_192
	expire := func(r *rig) { r.setTime(r.now + 1000) }
	purge := func(r *rig) { r.clients[0].PurgeQueue("q", r.noError) }
	for name, way := range map[string]struct {
		requeued, mixed bool
		lose            func(*rig)
	}{
		"purge":                              {lose: purge},
		"expiry":                             {lose: expire},
		"purge after a requeue":              {requeued: true, lose: purge},
		"expiry after a requeue":             {requeued: true, lose: expire},
		"expiry out of turn":                 {mixed: true, lose: expire},
		"expiry out of turn after a requeue": {mixed: true, requeued: true, lose: expire},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, roomy, func(t *testing.T, r *rig) {
				c := r.clients[0]
				var survivors []int
				for id := range messages {
					lasts := way.mixed && id%1000 == 0
					if c.publish("", "q", post{id: id, Traits: message.Traits{HasTTL: !lasts, TTL: 1000}}); lasts {
						survivors = append(survivors, id)
					}
				}
				if way.requeued {
					k := c.consume("q", 0, nil)
					r.rest()
					k.Abandon()
					for _, d := range k.take() {
						r.settle(d, queue.Requeued)
					}
				}
				r.rest()
				way.lose(r)
				for live := messages; live > len(survivors); {
					r.turn(0)
					gone := live - c.shard.LiveMessages()
					if live -= gone; gone == 0 || gone > mostInTurn || live > len(survivors) && !c.shard.Busy() {
						t.Fatalf("a turn frees %d messages and leaves %d; the shard is busy: %t", gone, live, c.shard.Busy())
					}
				}
				if ids := c.consume("q", 0, nil).drain(); !slices.Equal(ids, survivors) {
					t.Fatalf("messages %v are left, want %v", ids, survivors)
				}
			})
		})
	}
}

func TestAShardOverItsBudgetSleepsWhileALoadIsSlow(t *testing.T) {
	const messages, size = 100, 10 << 10
	withRig(t, sizes{1, 4 << 10, ample, ample}, func(t *testing.T, r *rig) {
		c := r.clients[0]
		r.squeeze()
		for id := range messages {
			c.publish("", "q", post{id: id, size: size})
		}
		k := c.consume("q", 1, nil)
		r.rest()
		slow := make(chan struct{})
		r.disk.Intercept(func(storetest.Op) error { <-slow; return nil })
		// The requeued message is too large to keep, and cannot go while its consumer's next ones are being loaded.
		r.settle(k.take()[0], queue.Requeued)
		r.turn(0)
		k.Abandon()
		for _, d := range k.take() {
			r.settle(d, queue.Requeued)
		}
		for range 10 {
			r.turn(0)
		}
		busy := c.shard.Busy()
		if close(slow); busy {
			t.Fatal("the shard spins")
		}
		wantRange(t, c.consume("q", 0, nil).drain(), 0, messages)
	})
}

func TestNewMessagesAreNotRedeliveredAfterARestart(t *testing.T) {
	withRig(t, roomy, func(t *testing.T, r *rig) {
		r.clients[0].consume("q", 0, nil)
		r.clients[0].publish("", "q", post{id: 0, Traits: message.Traits{Persistent: true}})
		r.clients[0].publish("", "q", post{id: 1})
		r.restart(1, 0)
		r.clients[0].publish("", "q", post{id: 2})
		k := r.clients[0].consume("q", 0, nil)
		if r.rest(); len(k.inbox) != 2 || k.inbox[0].Flags&queue.Redelivered == 0 || k.inbox[1].Flags&queue.Redelivered != 0 {
			t.Fatalf("the deliveries are %+v, want only the first redelivered", k.inbox)
		}
		k.drain()
	})
}

package queue_test

import (
	"encoding/binary"
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

func (c *client) fill(from, end, size int, traits message.Traits) {
	for id := from; id < end; id++ {
		if c.publish("", "q", post{traits, id, size, nil}); id%1000 == 0 {
			c.rig.rest()
		}
	}
	c.rig.rest()
}

// hold takes all that the queue has, and cancels.
func (c *client) hold() []receipt {
	k := c.consume("q", 0, nil)
	c.rig.rest()
	k.Cancel(func() {})
	c.rig.rest()
	return k.take()
}

func TestManyRequeuesTakeManyTurnsAndAreRedeliveredInOrder(t *testing.T) {
	const held, newer, mostInTurn = 10_000, 100, 4100
	for far := range 2 {
		s := roomy
		s.Shards = 2
		withRig(t, s, func(t *testing.T, r *rig) {
			holder := r.connect(far)
			r.clients[0].fill(0, held, 0, message.Traits{})
			receipts := holder.hold()
			// This one has room for no more until the requeueing has begun.
			other := r.clients[0].consume("q", 1, nil)
			r.clients[0].fill(held, held+newer, 0, message.Traits{})
			holder.Gradually(shard.SettleWork(queue.Requeued), func() bool {
				last := len(receipts) - 1
				r.settle(receipts[last], queue.Requeued)
				receipts = receipts[:last]
				return last > 0
			})
			for turns, left := 0, held; holder.Waiting(); turns, left = turns+1, len(receipts) {
				r.turn(far)
				if r.turn(1 - far); left-len(receipts) > mostInTurn {
					t.Fatalf("one turn requeues %d", left-len(receipts))
				}
				if turns == 0 {
					r.settle(other.take()[0], queue.Requeued)
				}
			}
			wantRange(t, other.drain(), 0, held+newer)
		})
	}
}

func TestManyHeldMessagesOutliveTheirLogAndAPurge(t *testing.T) {
	const held = 10_000
	s := roomy
	s.LogBytes = 128 << 10
	withRig(t, s, func(t *testing.T, r *rig) {
		persistent := message.Traits{Persistent: true}
		k := r.clients[0].consume("q", held, nil)
		r.clients[0].fill(0, 2*held, 0, persistent)
		k.Cancel(func() {})
		r.settle(k.take()[0], queue.Requeued)
		r.clients[0].PurgeQueue("q", r.noError)
		r.rest()
		r.clients[0].fill(held, held+10, 0, persistent)
		r.restart(1, 0)
		wantRange(t, r.clients[0].consume("q", 0, nil).drain(), 1, held+10)
	})
}

func TestAPeekMissesNothingWhileMessagesArePagedInAndOut(t *testing.T) {
	const count, size = 3000, 1000
	s := roomy
	s.BudgetBytes = 1 << 20
	for _, skip := range []int{0, 1, 700, count - 1, count + 1} {
		for pagingAt := range 4 {
			withRig(t, s, func(t *testing.T, r *rig) {
				c := r.clients[0]
				c.fill(0, count, size, message.Traits{})
				q, at := r.find("q"), queue.Bookmark{Skip: skip}
				if q.Stats().PagedOut == 0 {
					t.Fatal("nothing is paged out")
				}
				var ids []int
				for step := 0; !at.AtEnd; step++ {
					if step == pagingAt {
						// A get starts the read-ahead, which is then before the peek with the pager.
						c.Get("q", func(from *shard.Consumer, d queue.Delivery, _ shard.Status, err error) {
							r.must(err)
							from.Settle(d.Slot, queue.Unsent)
						})
					} else if step > pagingAt {
						r.squeeze()
					}
					q.Peek(&at, func(m message.Ref, _ bool) bool {
						ids = append(ids, int(binary.BigEndian.Uint64(m.Body())))
						return len(ids)%400 != 0
					}, r.must)
					r.rest()
				}
				wantRange(t, ids, min(skip, count), count)
			})
		}
	}
}

package queue_test

import (
	"slices"
	"testing"

	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store"
)

func TestALeaderEndsEachMoveOnceThoughApplyingIsTriedAgain(t *testing.T) {
	withRig(t, roomy, func(t *testing.T, r *rig) {
		c := r.clients[0]
		c.declare("copied", true, arguments{"x-queue-type": "quorum", "x-delivery-limit": int64(-1)})
		for id := range 3 {
			c.publish("", "copied", post{id: id})
		}
		taker := c.consume("copied", 0, nil)
		r.rest()
		r.find("copied").Replicate(true)
		for _, delivery := range taker.take() {
			r.settle(delivery, queue.Requeued) // which moves it to the back
		}
		replica := r.find("copied").Replica()
		replica.Take(func(edits []byte) bool {
			if replica.Apply(append(slices.Clone(edits), 0xFF), store.Place{}) == nil {
				t.Fatal("the first try is meant to fail at its end")
			}
			r.must(replica.Apply(edits, store.Place{}))
			return true
		})
		replica.Committed()
		wantRange(t, taker.drain(), 0, 3)
		r.finish("copied")
	})
}

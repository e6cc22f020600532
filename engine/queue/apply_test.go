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

// A lane that has emptied is all that remembers which of those numbers it has had.
func TestADelayTakesNoMessageTwiceThoughItsLaneHasEmptiedBeforeTheNextTry(t *testing.T) {
	for _, follows := range []bool{false, true} {
		withRig(t, roomy, func(t *testing.T, r *rig) {
			r.declareDelay()
			r.delay().Open(r.find("due").Core())
			r.delay().Replicate(true)
			r.postpone(0, 2_000)
			sink, replica := r.clients[0].consume("due", 0, nil), r.delay().Replica()
			r.rest()
			var edits []byte
			replica.Take(func(taken []byte) bool { edits = slices.Clone(taken); return true })
			if replica.Apply(append(slices.Clone(edits), 0xFF), store.Place{}) == nil {
				t.Fatal("the first try is meant to fail at its end")
			}
			r.setTime(r.now + 2_001)
			wantRange(t, sink.drain(), 0, 1)
			if follows {
				replica.Follow()
				r.delay().Step()
			}
			r.must(replica.Apply(edits, store.Place{}))
			replica.Committed()
			if r.rest(); len(sink.drain()) > 0 || r.delay().Holds() {
				t.Errorf("it has the message again; following: %t", follows)
			}
			if r.delay().Step(); len(r.delay().LaneKeys()) > 0 {
				t.Errorf("the lane stays; following: %t", follows)
			}
		})
	}
}

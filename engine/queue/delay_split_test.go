package queue_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

func (r *rig) postpone(id int, delay int64) {
	r.clients[0].publish("later", "", post{id: id, size: 200, Traits: message.Traits{Persistent: true}, headers: arguments{queue.DelayHeader: delay}})
}

// delay returns the hidden queue of the exchange "later".
func (r *rig) delay() *queue.Queue {
	queues := slices.Collect(maps.Values(r.group.State.DurableQueues()))
	return &queues[slices.IndexFunc(queues, func(q *meta.Queue) bool { return q.Feeds != nil })].Contents
}

// holdSyncs has every sync wait until release is called.
func (r *rig) holdSyncs() (release func()) {
	held := make(chan struct{})
	r.disk.Intercept(func(op storetest.Op) error {
		if op.Kind == "sync" {
			<-held
		}
		return nil
	})
	return func() { close(held) }
}

func TestDeletingADelayExchangeInTheMidstOfSortingFreesItsPublishers(t *testing.T) {
	withRig(t, sizes{1, 16 << 10, 4 * ample, ample}, func(t *testing.T, r *rig) {
		r.declareDelay()
		for id := range 5_000 {
			r.postpone(id, 60_000)
		}
		r.restart(1, 60_001)
		for turns := 0; !r.clients[0].Waiting(); turns++ {
			if turns > 10 {
				t.Fatal("the publisher is not held back")
			}
			r.postpone(0, 60_000)
			r.turn(0)
		}
		r.connect(0).Change(meta.DeleteExchange{VHost: "/", Name: "later"}, r.must)
		r.rest() // fails if a client waits
	})
}

// A confirm can take any time, if the message's queue is on a node that is down.
func TestSortingDoesNotWaitForTheConfirmsOfMessagesThatHaveLeft(t *testing.T) {
	const early, messages = 20, 200 // which fit in memory, but not quite in the timetable
	withRig(t, sizes{1, 1 << 20, 4 * ample, ample}, func(t *testing.T, r *rig) {
		r.declareDelay()
		for id := range messages {
			delay := 2_000 + 260*min(id/early, 1)
			r.clients[0].publish("later", "", post{id: id, size: 3_400, Traits: message.Traits{Persistent: true}, headers: arguments{queue.DelayHeader: delay}})
		}
		r.rest()
		r.setTime(r.now + 1_999)
		r.rest()
		release := r.holdSyncs()
		r.setTime(r.now + 60_000)
		r.rest()
		left := r.find("due").Len()
		if release(); left != messages {
			t.Errorf("only %d messages have left", left)
		}
		wantRange(t, r.clients[0].consume("due", 0, nil).drain(), 0, messages)
	})
}

func TestSortingTransientMessagesDoesNotOutrunTheDisk(t *testing.T) {
	const messages, size, watermark = 4_000, 4 << 10, 4 << 20
	withRig(t, sizes{1, 256 << 10, watermark, 32 << 10}, func(t *testing.T, r *rig) {
		r.declareDelay()
		for id := range messages {
			r.clients[0].publish("later", "", post{id: id, size: size, headers: arguments{queue.DelayHeader: 60_000}})
			r.turn(0)
		}
		sink := r.clients[0].consume("due", 10, nil)
		r.rest()
		release := r.holdSyncs()
		r.setTime(r.now + 60_001)
		r.rest()
		live := r.group.Shard(0).LiveMessages()
		if release(); live*size > watermark {
			t.Fatalf("%d of %d messages are in memory", live, messages)
		}
		var ids []int
		for range 1000 {
			ids = append(ids, sink.drain()...)
			r.setTime(r.now + 1)
		}
		wantRange(t, ids, 0, messages)
	})
}

// Transient messages that were paged out before there was a replica are in no log, but their moves are proposed like any.
func TestMovingTransientMessagesDoesNotOutrunTheOtherReplicas(t *testing.T) {
	const messages, size = 400, 64 << 10
	for _, wait := range []int64{58_000, 60_001} { // to narrower lanes, and by a split
		withRig(t, sizes{1, 256 << 10, 4 * ample, ample}, func(t *testing.T, r *rig) {
			r.declareDelay()
			for id := range messages {
				r.clients[0].publish("later", "", post{id: id, size: size, headers: arguments{queue.DelayHeader: 60_000}})
				r.rest()
			}
			r.delay().Replicate(true) // with no driver, so nothing is committed
			r.setTime(r.now + wait)
			r.rest()
			if live := r.group.Shard(0).LiveMessages(); live > messages/2 {
				t.Errorf("after %d ms, %d of %d messages are in memory", wait, live, messages)
			}
			r.connect(0).Change(meta.DeleteExchange{VHost: "/", Name: "later"}, r.must)
			r.finish("due")
		})
	}
}

func TestDelayedMessagesLeaveADiskThatHasNoRoomToSortThem(t *testing.T) {
	const messages = 5_000
	withRig(t, sizes{1, 64 << 10, 4 * ample, 64 << 10}, func(t *testing.T, r *rig) {
		r.declareDelay()
		for id := range messages {
			r.postpone(id, 60_000+int64(id%50))
			r.turn(0)
		}
		sink := r.clients[0].consume("due", 0, nil)
		r.rest()
		r.disk.Resize(r.disk.UsedBytes() + 400<<10)
		r.group.Report(0, true)
		var ids []int
		for r.setTime(r.now + 59_999); r.now < epoch+61_000; r.setTime(r.now + 1) {
			for _, id := range sink.drain() {
				if ids = append(ids, id); r.now < epoch+60_000+int64(id%50) {
					t.Fatalf("message %d leaves early", id)
				}
			}
		}
		slices.Sort(ids)
		wantRange(t, ids, 0, messages)
	})
}

// Other threads end an alarm, and so may in the midst of a step.
func TestDelayedMessagesLeaveWheneverTheDiskStopsBeingLow(t *testing.T) {
	const messages = 500
	for lowAnswers := range 6 {
		withRig(t, sizes{1, 16 << 10, 4 * ample, ample}, func(t *testing.T, r *rig) {
			r.declareDelay()
			for id := range messages {
				r.postpone(id, 60_000)
			}
			r.restart(1, 60_001)
			r.delay().Core().SetDiskLow(func() bool { lowAnswers--; return lowAnswers >= 0 })
			r.rest()
			wantRange(t, slices.Sorted(slices.Values(r.clients[0].consume("due", 0, nil).drain())), 0, messages)
		})
	}
}

// Messages that were published at different times are in lanes that overlap. Sorting those now and
// then makes a lane again that it had emptied, while the log still has that one's records.
func TestAPowerCutLosesNothingFromALaneThatIsMadeAgain(t *testing.T) {
	// One seed in hundreds leads to that, so the search starts at one that does.
	for seed, cuts := uint64(832), 0; cuts == 0; seed++ {
		if seed == 5_000 {
			t.Fatal("no lane is made again")
		}
		synctest.Test(t, func(t *testing.T) {
			r, random := newRig(t, sizes{1, 2 << 10, 4 * ample, ample}), rand.New(rand.NewPCG(seed, 0))
			defer r.stop()
			r.declareDelay()
			messages, due := 0, r.now+20_000
			for _, ahead := range []int64{20_000, 9_000, 4_500, 1_500, 100} {
				r.setTime(due - ahead)
				for range random.IntN(30) {
					r.postpone(messages, ahead+random.Int64N(1_000))
					messages++
				}
				r.turn(0)
			}
			r.setTime(due + 1_001)
			for lastSeen, turn := map[uint64]int{}, 1; turn == 1 || r.clients[0].shard.Busy(); turn++ {
				r.turn(0)
				for _, key := range r.delay().LaneKeys() {
					if last, seen := lastSeen[key]; seen && last < turn-1 {
						cuts++
						wantRange(t, r.deliveredAfterPowerCut(random), 0, messages)
					}
					lastSeen[key] = turn
				}
			}
		})
	}
}

func TestADelayThatBecomesAReplicaGivesNoNumberTwice(t *testing.T) {
	withRig(t, roomy, func(t *testing.T, r *rig) {
		r.declareDelay()
		for id := range 10 {
			r.postpone(id, 2_000)
		}
		sink := r.clients[0].consume("due", 0, nil)
		r.rest()
		r.setTime(r.now + 2_001)
		wantRange(t, sink.drain(), 0, 10)
		if r.delay().Replicate(true); r.delay().Replica().NextSeq < 10 {
			t.Errorf("it goes on from %d", r.delay().Replica().NextSeq)
		}
	})
}

// deliveredAfterPowerCut returns what a copy of the broker would then deliver, sorted and without doubles.
func (r *rig) deliveredAfterPowerCut(random *rand.Rand) []int {
	after := &rig{t: r.t, sizes: roomy, disk: r.disk.AfterPowerCut(random, 0.5), now: r.now}
	after.start()
	defer after.stop()
	return slices.Compact(slices.Sorted(slices.Values(after.clients[0].consume("due", 0, nil).drain())))
}

package quorum_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

const q = "q"

// withQueue runs a test on three nodes, of which the first leads a queue.
func withQueue(t *testing.T, args field.Table, test func(w *world, a, b, c *node)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, 3)
		defer w.end(kill, w.nodes...)
		w.declare(q, args, 1, 2, 3)
		if leader := w.awaitLeader(q); leader.id != 1 {
			t.Fatalf("the first leader is node %d", leader.id)
		}
		test(w, w.nodes[0], w.nodes[1], w.nodes[2])
	})
}

// post publishes the messages with ids in a range, and returns those that are confirmed.
func (n *node) post(from, end, size int) (confirmed []int) {
	c := n.connect(func(id int, taken bool) {
		if taken {
			confirmed = append(confirmed, id)
		}
	})
	for id := from; id < end; id++ {
		n.world.until("the publisher may go on", time.Minute, func() bool { return !c.Waiting() && len(c.pending) < 100 })
		c.publish(n.find(q), id, size, message.Traits{}, nil)
	}
	n.world.until("all publishes are answered", time.Minute, func() bool { return len(c.pending) == 0 })
	return confirmed
}

func span(from, end int) (ids []int) {
	for id := from; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

func (w *world) expect(what string, got, want []int) {
	if w.t.Helper(); !slices.Equal(got, want) {
		w.t.Fatalf("%s: %v, and should be %v", what, got, want)
	}
}

func (w *world) settled() []int {
	w.t.Helper()
	w.awaitSilence()
	return w.converged(q, nil)
}

func TestANewLeaderRedeliversWhatWasNotAcknowledged(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, _, _ *node) {
		a.post(0, 4, 8)
		c := a.connect(nil).consume(q, 0, nil)
		w.until("all are delivered", time.Second, func() bool { return len(c.inbox) == 4 })
		c.Settle(c.inbox[0].Slot, queue.Accepted)
		c.Settle(c.inbox[2].Slot, queue.Requeued)
		w.awaitSilence()
		w.end(powerCut, a)
		w.until("another leads", 2*time.Second, func() bool { return w.leader(q) != nil })

		c = w.leader(q).connect(nil).consume(q, 0, nil)
		w.pass(time.Second)
		var ids, returns []int
		for _, d := range c.inbox {
			if ids, returns = append(ids, w.idOf(d.Message)), append(returns, int(d.Number)); d.Flags&queue.Redelivered == 0 {
				t.Errorf("message %d is not marked as redelivered", w.idOf(d.Message))
			}
		}
		w.expect("delivered", ids, []int{1, 2, 3})
		w.expect("their returns", returns, []int{0, 1, 0})
	})
}

func TestAMinorityConfirmsNothingAndEndsItsConsumers(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, _, _ *node) {
		a.post(0, 1, 8)
		c := a.connect(nil).consume(q, 0, nil)
		w.until("it is delivered", time.Second, func() bool { return len(c.inbox) == 1 })
		w.isolate(a)
		w.expect("confirmed in a minority", a.post(1, 50, 8), nil)
		if !c.ended || a.find(q).Leader() != 0 {
			t.Fatalf("its consumer has ended: %v; its leader is %d", c.ended, a.find(q).Leader())
		}
		c.Settle(c.inbox[0].Slot, queue.Accepted) // too late to count
		w.expect("confirmed in the majority", w.awaitLeader(q).post(50, 52, 8), span(50, 52))
		w.heal()
		w.expect("left", w.settled(), []int{0, 50, 51})
	})
}

func TestAFollowerThatIsCutOffFromTheLeaderAloneDeposesNobody(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, b, _ *node) {
		w.cut[[2]link.NodeID{a.id, b.id}] = true
		for id := range 10 {
			w.expect("confirmed", a.post(id, id+1, 8), []int{id})
			w.pass(time.Second)
		}
		w.heal()
		if w.expect("left", w.settled(), span(0, 10)); !a.leads(q) {
			t.Error("the leader has changed")
		}
	})
}

func TestAReplicaThatWasAwayIsSentOnlyWhatItLacksAndIsAlive(t *testing.T) {
	withQueue(t, ofType("quorum").With("x-max-length", field.Int(300)), func(w *world, a, _, c *node) {
		const size = 1000
		a.post(0, 300, size)
		w.awaitSilence()
		w.end(cleanStop, c)
		a.post(300, 350, size)
		w.pass(3 * time.Second)
		w.heal()
		w.expect("left", w.settled(), span(50, 350))
		if sent := w.sent[link.Snapshots]; sent < 50*size || sent > 60*size {
			t.Errorf("it was sent %d bytes for 50 messages of %d", sent, size)
		}
	})
}

func TestAStreamGoesOnFromWhatRetentionHasLeft(t *testing.T) {
	args := ofType("stream").With("x-max-length-bytes", field.Int(2000)).With("x-stream-max-segment-size-bytes", field.Int(500))
	withQueue(t, args, func(w *world, a, _, c *node) {
		a.post(0, 10, 100)
		w.end(kill, c)
		for id := 10; id < 400; id += 10 {
			a.post(id, id+10, 100)
		}
		w.pass(3 * time.Second)
		w.heal()
		w.awaitSilence()
		for range 2 {
			ids, _ := c.contents(q)
			if len(ids) == 0 || ids[0] <= 10 {
				t.Fatalf("it has %v", ids)
			}
			w.expect("it has", ids, span(ids[0], 400))
			w.end(powerCut, c)
			w.heal()
		}
		w.awaitSilence()
		a.replicas.HandOver(a.find(q), c.id)
		w.until("it leads", time.Second, func() bool { return c.leads(q) })
		reader := c.connect(nil).consume(q, 1, field.Table{}.With("x-stream-offset", field.Int(399)))
		w.until("it delivers", time.Second, func() bool { return len(reader.inbox) > 0 })
		w.expect("the offset and the message", []int{int(reader.inbox[0].Number), w.idOf(reader.inbox[0].Message)}, []int{399, 399})
	})
}

func TestAFullQueueCountsWhatIsOnItsWay(t *testing.T) {
	withQueue(t, ofType("quorum").With("x-max-length", field.Int(5)).With("x-overflow", field.String("reject-publish")), func(w *world, a, _, _ *node) {
		w.expect("confirmed", a.post(0, 20, 8), span(0, 5))
		w.expect("left", w.settled(), span(0, 5))
	})
}

func TestANewLeaderExpiresMessagesAndRetriesDeadLetters(t *testing.T) {
	args := ofType("quorum").With("x-message-ttl", field.Int(10_000)).With("x-overflow", field.String("reject-publish")).
		With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String(due)).
		With("x-dead-letter-strategy", field.String("at-least-once"))
	withQueue(t, args, func(w *world, a, _, _ *node) {
		a.post(0, 3, 8)
		w.pass(11 * time.Second) // after which they wait for a queue to go to
		a.post(3, 6, 8)
		w.end(powerCut, a)
		heir := w.awaitLeader(q)
		w.declare(due, ofType("classic"), heir.id)
		w.pass(20 * time.Second)
		ids, _ := heir.contents(due)
		w.expect("dead letters", ids, span(0, 6))
		w.heal()
		w.expect("left", w.settled(), nil)
	})
}

func TestAPurgeIsAnsweredOnceAMajorityHasIt(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, _, _ *node) {
		a.post(0, 100, 8)
		purged := 0
		a.connect(nil).PurgeQueue(q, func(status shard.Status, err error) {
			w.must(err)
			purged = status.Messages
		})
		w.until("it is answered", time.Second, func() bool { return purged == 100 })
		w.end(powerCut, w.nodes...)
		w.heal()
		w.expect("left", w.settled(), nil)
	})
}

func TestAQueueMovesToAnotherNodeWithItsMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, 2)
		defer w.end(kill, w.nodes...)
		a, b := w.nodes[0], w.nodes[1]
		w.declare(q, ofType("classic"), a.id)
		w.awaitLeader(q)
		a.post(0, 200, 500)
		for i, to := range []*node{b, a, b} {
			w.change(a.find(q).WithMember(to.id))
			w.step()
			w.change(a.find(q).WithoutMember(3 - to.id))
			w.expect("moved", w.settled(), span(0, 200+i))
			to.post(200+i, 201+i, 8)
			w.end(powerCut, a, b)
			w.heal()
		}
		w.end(kill, a)
		w.expect("confirmed alone", w.awaitLeader(q).post(203, 204, 8), []int{203})
	})
}

func TestOneOfTwoMembersGoesOnOnceTheOtherIsForgotten(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed, 3)
			defer w.end(kill, w.nodes...)
			a, b, c := w.nodes[0], w.nodes[1], w.nodes[2]
			pair := []link.NodeID{a.id, c.id, a.id}[seed%2:][:2] // either leads
			w.declare(q, ofType("quorum"), pair...)
			w.awaitLeader(q).post(0, 20, 100)
			w.end(powerCut, c)
			if w.nodes = []*node{a, b}; seed == 4 {
				w.change(a.find(q).WithoutMember(c.id)) // which the leader proposes in vain
				w.pass(time.Second)
			}
			for _, n := range w.nodes {
				delete(n.linked, c.id)
				n.receivers[link.Replication].Linked(c.id, false)
			}
			if w.pass(5 * time.Second); w.leader(q) != nil {
				t.Fatal("one of two leads while the other may come back")
			}
			w.change(meta.Forget{Node: c.id})
			if w.pass(time.Duration(seed) * stepTime); seed > 1 {
				w.end(powerCut, a)
				w.heal()
			}
			w.expect("confirmed", w.awaitLeader(q).post(20, 22, 8), span(20, 22))
			w.change(a.find(q).WithMember(b.id))
			w.expect("left", w.settled(), span(0, 22))
		})
	}
}

// The other may have applied its removal and have the longer log, so that it can neither lead nor give its vote.
func TestALeaderThatForgetsHavingRemovedTheOtherMemberLeadsAgain(t *testing.T) {
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed, 3)
			defer w.end(kill, w.nodes...)
			w.declare(q, ofType("quorum"), 1, 2)
			leader := w.awaitLeader(q)
			publisher := leader.connect(func(int, bool) {})
			w.change(leader.find(q).WithoutMember(2))
			for id := range 3 + int(seed%10) {
				publisher.publish(leader.find(q), id, 8, message.Traits{}, nil)
				w.step()
			}
			w.end(powerCut, leader)
			w.change(w.nodes[2].find(q).WithMember(2))
			w.heal()
			w.expect("confirmed", w.awaitLeader(q).post(20, 22, 8), span(20, 22))
		})
	}
}

func TestAFollowerThatHasMissedAHandoverVotesThoughTheOldLeaderIsRemoved(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, b, c *node) {
		w.awaitSilence()
		deafen := func() { w.flying = slices.DeleteFunc(w.flying, func(p packet) bool { return p.to == b.process }) }
		a.replicas.HandOver(a.find(q), c.id)
		w.until("it has handed over", time.Minute, func() bool { deafen(); return c.leads(q) })
		w.change(c.find(q).WithoutMember(a.id))
		for range time.Second / stepTime {
			w.step()
			deafen()
		}
		w.end(kill, c)
		w.heal()
		w.expect("confirmed", w.awaitLeader(q).post(0, 2, 8), span(0, 2))
	})
}

func TestACandidateLeadsOnlyOnceItsDiskHasTheTerm(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, b, c *node) {
		w.awaitSilence()
		b.diskHangs.Store(true)
		a.replicas.HandOver(a.find(q), b.id)
		w.until("it campaigns", time.Minute, func() bool { return c.find(q).Leader() != a.id })
		for range 200 * time.Millisecond / stepTime {
			if w.step(); c.find(q).Leader() == b.id {
				t.Fatal("it leads by the votes of the others alone")
			}
		}
		b.diskHangs.Store(false)
		if leader := w.awaitLeader(q); leader != b {
			t.Errorf("node %d leads, so the votes have not counted", leader.id)
		}
	})
}

func TestAFollowerThatDoesNotSyncCatchesUpAfterAPowerCut(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, _, c *node) {
		w.end(cleanStop, c)
		w.noSync, w.logBytes = true, ample
		w.heal()
		w.awaitSilence()
		a.post(0, 10, 8)
		w.awaitSilence()
		disk := c.disk.AfterPowerCut(w.random, 0)
		w.end(kill, c)
		c.disk = disk
		w.heal()
		w.expect("left", w.settled(), span(0, 10))
	})
}

func TestALeaderWhoseSegmentsAreAheadOfItsLogIgnoresNothingNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, 1)
		defer w.end(kill, w.nodes...)
		a := w.nodes[0]
		w.declare(q, ofType("quorum"), a.id)
		w.awaitLeader(q).post(0, 3, 8)
		w.awaitSilence()
		w.end(cleanStop, a)
		w.start(a)
		// What a power cut without syncs can leave.
		a.engine.State.PlacedQueues()[0].Contents.Replica().NextSeq = 1
		w.expect("confirmed", w.awaitLeader(q).post(3, 5, 8), span(3, 5))
		w.expect("left", w.settled(), span(0, 5))
	})
}

func TestAnIdleGroupSetsNoTimerEvenWithAMemberDown(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, _, _, c *node) {
		w.end(kill, c)
		w.awaitSilence()
		for _, n := range w.nodes[:2] {
			for id := range n.engine.Shards {
				if _, set := n.engine.Shard(id).NextTimer(); set || n.engine.Shard(id).Busy() {
					t.Errorf("node %d has work", n.id)
				}
			}
		}
	})
}

func TestLeadersAreBalancedAndDrained(t *testing.T) {
	withQueue(t, ofType("quorum"), func(w *world, a, _, _ *node) {
		names := []string{q}
		for i := range 8 {
			names = append(names, fmt.Sprint(i))
			w.declare(names[i+1], ofType("quorum"), 1, 2, 3)
		}
		leaders := map[*meta.Queue]link.NodeID{}
		count := func() []int {
			w.awaitSilence()
			counts := make([]int, 3)
			for _, name := range names {
				leaders[a.find(name)] = w.leader(name).id
				counts[w.leader(name).id-1]++
			}
			return counts
		}
		w.expect("at first", count(), []int{9, 0, 0})
		all := func(link.NodeID) bool { return true }
		for queue, heir := range quorum.Balance(leaders, all) {
			a.replicas.HandOver(queue, heir)
		}
		if w.expect("balanced", count(), []int{3, 3, 3}); !maps.Equal(quorum.Balance(leaders, all), leaders) {
			t.Error("balancing again moves leaders")
		}
		a.replicas.SetDraining(true)
		w.expect("led by the drained node", count()[:1], []int{0})
	})
}

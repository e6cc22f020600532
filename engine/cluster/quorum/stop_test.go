package quorum_test

import (
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
)

func deadLettered(kind string) field.Table {
	return ofType(kind).With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String(due))
}

// stopPromptly is a clean stop that must not need its time limit.
func (w *world) stopPromptly(n *node, meanwhile func()) {
	w.t.Helper()
	start := time.Now()
	w.stopLinked(n, meanwhile)
	if took := time.Since(start); took > 3*time.Second {
		w.t.Errorf("the stop has taken %v", took)
	}
}

// The client is on another node, and goes on for longer than a stop would wait.
func TestAStopDoublesNoLetterOfAClassicQueueThatIsStillInUse(t *testing.T) {
	const messages = 1200
	for seed := range uint64(2) {
		withTunnels(t, seed, func(w *world) {
			w.logBytes, w.budgetBytes = ample, ample
			args, rejects := deadLettered("classic"), seed == 0
			if !rejects {
				args = args.With("x-message-ttl", field.Int(0))
			}
			w.declare(due, ofType("classic"), 1)
			w.declare(q, args, 3)
			w.heal()
			w.awaitSilence()
			away, home := w.nodes[0], w.nodes[2]
			var kept []int
			publisher, next := away.connect(func(id int, taken bool) {
				if taken {
					kept = append(kept, id)
				}
			}), 0
			use := func() {
				if !publisher.Waiting() {
					publisher.publish(away.find(q), next, 8, message.Traits{}, nil)
					next++
				}
			}
			var c *consumer
			if rejects {
				kept, c = home.post(0, messages, 8), away.connect(nil).consume(q, 0, nil)
				w.until("all are delivered", time.Second, func() bool { return len(c.inbox) == messages })
				use = func() {
					if len(c.inbox) > 0 {
						c.Settle(c.inbox[0].Slot, queue.Rejected)
						c.inbox = c.inbox[1:]
					}
				}
			}
			w.until("some have left", time.Minute, func() bool { use(); return w.left() >= 20 })
			w.stopPromptly(home, use)
			w.heal()
			w.pass(2 * time.Second)
			left, _ := away.contents(due)
			waiting, _ := home.contents(q)
			copies := map[int]int{}
			for _, id := range append(left, waiting...) {
				if copies[id]++; copies[id] > 1 {
					w.t.Errorf("%d is doubled", id)
				}
			}
			for _, id := range kept {
				if copies[id] == 0 {
					w.t.Errorf("%d is lost", id)
				}
			}
		})
	}
}

func TestAHandoverThatIsCalledOffDuringAStopHoldsUpNothing(t *testing.T) {
	const messages = 1200
	withTunnels(t, 0, func(w *world) {
		leader, c := w.lendAll(messages, w.nodes[0])
		reject := func() {
			if len(c.inbox) > 0 {
				c.Settle(c.inbox[0].Slot, queue.Rejected)
				c.inbox = c.inbox[1:]
			}
		}
		w.until("some have left", time.Minute, func() bool { reject(); return w.left() >= 20 })
		slow := w.nodes[0].process
		slow.diskHangs.Store(true)
		time.AfterFunc(500*time.Millisecond, func() { slow.diskHangs.Store(false) })
		leader.replicas.HandOver(leader.find(q), w.nodes[1].id)
		for range 4 {
			reject()
			w.step()
		}
		w.nodes[1].replicas.SetDraining(true)
		w.stopPromptly(leader, reject)
		w.heal()
		heir := w.awaitLeader(q)
		w.until("the rest have left", time.Minute, func() bool {
			for len(c.inbox) > 0 {
				reject()
			}
			return !heir.find(q).Contents.Holds()
		})
		w.expect("those that have left", w.awaitEmpty(q), span(0, messages))
	})
}

// Only a timer has a gateway ask for the next leader, or give up for want of one.
func TestAStopIsNotHeldUpByALetterWhoseQueueHasLostItsLeader(t *testing.T) {
	for seed := range uint64(2) {
		withTunnels(t, seed, func(w *world) {
			w.declare(due, ofType("quorum"), 1, 2, 3)
			w.declare(q, deadLettered("classic"), 3)
			w.heal()
			w.awaitSilence()
			home := w.nodes[2]
			w.handOver(due, w.nodes[0], time.Second, func() {})
			home.post(0, 1, 8)
			c := home.connect(nil).consume(q, 0, nil)
			w.until("it is delivered", time.Second, func() bool { return len(c.inbox) == 1 })
			w.end(kill, w.nodes[:1+seed]...)
			c.Settle(c.inbox[0].Slot, queue.Rejected)
			w.stopPromptly(home, func() {})
			w.heal()
			w.awaitSilence()
			left, _ := w.awaitLeader(due).contents(due)
			waiting, _ := home.contents(q)
			w.expect("those in either queue", append(left, waiting...), span(0, 1))
		})
	}
}

// A stop ends the node's consumers, and may then wait for longer than their queues' x-expires.
func TestNoQueueExpiresDuringAStop(t *testing.T) {
	withTunnels(t, 0, func(w *world) {
		w.declare(due, ofType("classic"), 1)
		w.declare(q, deadLettered("classic").With("x-expires", field.Int(3000)), 3)
		w.heal()
		home, slow := w.nodes[2], w.nodes[0].process
		home.post(0, 3, 8)
		c := home.connect(nil).consume(q, 0, nil)
		w.until("they are delivered", time.Second, func() bool { return len(c.inbox) == 3 })
		slow.diskHangs.Store(true)
		time.AfterFunc(4*time.Second, func() { slow.diskHangs.Store(false) })
		c.Settle(c.inbox[0].Slot, queue.Rejected)
		c.Abandon()
		w.stopLinked(home, func() {})
		w.heal()
		if home.find(q) == nil {
			w.t.Fatal("the queue has expired")
		}
		waiting, _ := home.contents(q)
		w.expect("those that wait", waiting, span(1, 3))
	})
}

package quorum_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
)

// withTunnels runs a test on three nodes that use each other's queues.
func withTunnels(t *testing.T, seed uint64, test func(*world)) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed, 3)
			defer w.end(kill, w.nodes...)
			w.end(cleanStop, w.nodes...)
			w.tunnels = true
			test(w)
		})
	})
}

func (w *world) handOver(name string, to *node, limit time.Duration, meanwhile func()) {
	w.t.Helper()
	w.until("it has handed over", limit, func() bool {
		if meanwhile(); !to.leads(name) {
			to.replicas.HandOver(to.find(name), to.id) // again and again, since it may have yet to catch up
		}
		return to.leads(name)
	})
}

func TestAHandoverDoublesNoDelayedMessage(t *testing.T) {
	for seed := range uint64(3) {
		withTunnels(t, seed, func(w *world) {
			w.postpone(300, 8)
			w.handOver(delay, w.nodes[0], time.Second, func() {})
			time.Sleep(58 * time.Second)
			for i, heir := range []*node{w.nodes[1], w.nodes[2], w.nodes[0]} {
				w.until("some have left", time.Minute, func() bool { return w.left() >= 20+80*i })
				w.handOver(delay, heir, time.Second, func() {})
			}
			w.expect("those that have left", w.awaitEmpty(delay), span(0, 300))
		})
	}
}

func TestAHandoverDoublesNoDeadLetter(t *testing.T) {
	for seed := range uint64(6) {
		withTunnels(t, seed, func(w *world) {
			ttl := []int64{1500, time.Hour.Milliseconds()}[seed%2] // they expire, or are rejected
			w.declare(due, ofType("classic"), 1)
			w.declare(q, ofType("quorum").With("x-message-ttl", field.Int(ttl)).
				With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String(due)), 1, 2, 3)
			w.heal()
			w.awaitSilence()
			leader := w.nodes[2]
			w.handOver(q, leader, time.Second, func() {})
			for id := range 200 {
				leader.connect(func(int, bool) {}).publish(leader.find(q), id, 8, message.Traits{}, nil)
				w.step()
			}
			reject := func() {}
			if ttl > 1500 {
				c := leader.connect(nil).consume(q, 2, nil)
				reject = func() {
					for ; len(c.inbox) > 0; c.inbox = c.inbox[1:] {
						c.Settle(c.inbox[0].Slot, queue.Rejected)
					}
				}
			}
			w.until("some have left", time.Minute, func() bool { reject(); return w.left() >= 20 })
			w.handOver(q, w.nodes[1], time.Second, reject)
			w.until("the rest have left", time.Minute, func() bool { reject(); return !w.nodes[1].find(q).Contents.Holds() })
			w.expect("those that have left", w.awaitEmpty(q), span(0, 200))
		})
	}
}

// lendAll has the last node lead a queue whose dead letters go to the first, and deliver that many messages to a client of a node.
func (w *world) lendAll(messages int, to *node) (leader *node, c *consumer) {
	w.logBytes, w.budgetBytes = ample, ample
	w.declare(due, ofType("classic"), 1)
	w.declare(q, deadLettered("quorum"), 1, 2, 3)
	w.heal()
	w.awaitSilence()
	leader = w.nodes[2]
	w.handOver(q, leader, time.Second, func() {})
	leader.post(0, messages, 8)
	c = to.connect(nil).consume(q, 0, nil)
	w.until("all are delivered", time.Second, func() bool { return len(c.inbox) == messages })
	return leader, c
}

func TestAHandoverThatIsCalledOffSendsTheLettersThatItWithheld(t *testing.T) {
	withTunnels(t, 0, func(w *world) {
		leader, c := w.lendAll(2, w.nodes[2])
		w.end(cleanStop, w.nodes[0])
		w.pass(time.Second)
		c.Settle(c.inbox[0].Slot, queue.Rejected) // which the handover waits for
		w.pass(100 * time.Millisecond)
		leader.replicas.HandOver(leader.find(q), w.nodes[1].id)
		w.pass(100 * time.Millisecond)
		c.Settle(c.inbox[1].Slot, queue.Rejected)
		w.nodes[1].replicas.SetDraining(true)
		w.pass(3 * time.Second)
		w.heal()
		w.expect("those that have left", w.awaitEmpty(q), span(0, 2))
		if !leader.leads(q) {
			t.Error("it has handed over")
		}
	})
}

// The consumer has enough messages to go on for longer than either would wait.
func TestAConsumerThatKeepsRejectingHoldsUpNoHandoverOrStop(t *testing.T) {
	const messages = 1200
	for seed := range uint64(2) {
		withTunnels(t, seed, func(w *world) {
			leader, c := w.lendAll(messages, w.nodes[0])
			reject := func() {
				if len(c.inbox) > 0 {
					c.Settle(c.inbox[0].Slot, queue.Rejected)
					c.inbox = c.inbox[1:]
				}
			}
			w.until("some have left", time.Minute, func() bool { reject(); return w.left() >= 20 })
			start := time.Now()
			if seed == 0 {
				w.handOver(q, w.nodes[1], time.Minute, reject)
			} else {
				w.stopLinked(leader, reject)
			}
			if took := time.Since(start); took > time.Second {
				t.Errorf("it has taken %v", took)
			}
			heir := w.awaitLeader(q)
			w.until("the rest have left", time.Minute, func() bool {
				for len(c.inbox) > 0 {
					reject()
				}
				return !heir.find(q).Contents.Holds()
			})
			w.heal()
			w.expect("those that have left", w.awaitEmpty(q), span(0, messages))
		})
	}
}

func TestAFormerLeaderGivesUpTheLettersThatCouldNotLeave(t *testing.T) {
	withTunnels(t, 0, func(w *world) {
		w.postpone(20, 8)
		w.handOver(delay, w.nodes[1], time.Second, func() {})
		w.end(cleanStop, w.nodes[0]) // which has their queue
		w.pass(time.Second)
		time.Sleep(time.Minute)
		w.pass(time.Second)
		w.handOver(delay, w.nodes[2], 3*time.Second, func() {})
		w.heal()
		w.expect("those that have left", w.awaitEmpty(delay), span(0, 20))
	})
}

func TestACleanStopDoublesNoDelayedMessage(t *testing.T) {
	for seed := range uint64(3) {
		withTunnels(t, seed, func(w *world) {
			w.postpone(300, 8)
			leader := w.nodes[2]
			w.handOver(delay, leader, time.Second, func() {})
			time.Sleep(58 * time.Second)
			w.until("some have left", time.Minute, func() bool { return w.left() >= 20 })
			// Its own disk is slow, so more have left than its proposals on their way can tell.
			slow := leader.process
			slow.diskHangs.Store(true)
			time.AfterFunc(500*time.Millisecond, func() { slow.diskHangs.Store(false) })
			w.pass(300 * time.Millisecond)
			w.stopLinked(leader, func() {})
			w.awaitLeader(delay)
			w.heal()
			w.expect("those that have left", w.awaitEmpty(delay), span(0, 300))
		})
	}
}

package quorum_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
)

// Each fault comes to the leader of a delay while a split's moves are not yet committed, in the first split or a later one.
func TestDelayedMessagesLeaveInOrderThoughTheirLeaderFailsWhileSorting(t *testing.T) {
	faults := []func(w *world, leader *node){
		func(w *world, leader *node) { w.end(kill, leader) },
		func(w *world, leader *node) { w.end(cleanStop, leader) },
		func(w *world, _ *node) { w.end(powerCut, w.nodes...); w.heal() },
		func(w *world, leader *node) { w.isolate(leader) },
		func(_ *world, leader *node) { leader.replicas.HandOver(leader.find(delay), leader.id%3+1) },
		// It steps down, and may lead again with what it has taken back.
		func(w *world, leader *node) { w.end(powerCut, w.nodes[leader.id%3], w.nodes[(leader.id+1)%3]) },
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed, 3)
				defer w.end(kill, w.nodes...)
				w.failWhileSorting(faults[seed%6], int(seed/6%3)*sorted/3)
			})
		})
	}
}

// sorted is how many messages of 500 bytes are due at once, with 10 KiB to sort them in.
const sorted = 300

// postpone has that many messages wait in a new delay. Their ids are in the order in which they are due, from a minute on.
func (w *world) postpone(count, size int) {
	w.newSubject(delay)
	w.heal()
	w.awaitSilence()
	leader, confirmed := w.awaitLeader(delay), 0
	c, dueAt := leader.connect(func(_ int, taken bool) {
		if taken {
			confirmed++
		}
	}), time.Now().Add(time.Minute)
	for _, id := range w.random.Perm(count) {
		w.until("the publisher may go on", time.Minute, func() bool { return !c.Waiting() })
		wait := time.Until(dueAt) + time.Duration(id)*2*stepTime // the leader may read its clock a step later
		c.publish(leader.find(delay), id, size, message.Traits{}, field.Table{}.With(queue.DelayHeader, field.Int(wait.Milliseconds())))
	}
	w.until("all are confirmed", time.Minute, func() bool { return confirmed == count })
}

// left returns how many messages the nodes have in the queue that letters go to.
func (w *world) left() (count int) {
	for _, n := range w.nodes {
		if q := n.find(due); q != nil {
			count += q.Contents.Len()
		}
	}
	return count
}

// awaitEmpty returns, sorted, the letters of a queue once it has no more messages.
func (w *world) awaitEmpty(name string) (all []int) {
	w.t.Helper()
	w.until(name+" is empty", time.Minute, func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.find(name).Contents.Holds() })
	})
	w.pass(2 * time.Second)
	for _, n := range w.nodes {
		ids, _ := n.contents(due)
		all = append(all, ids...)
	}
	return slices.Sorted(slices.Values(all))
}

func (w *world) failWhileSorting(fault func(*world, *node), after int) {
	w.budgetBytes = 16 << 10
	w.end(cleanStop, w.nodes...)
	w.postpone(sorted, 500)
	// After that stop all are due, so only a split moves any.
	w.end(cleanStop, w.nodes...)
	time.Sleep(2 * time.Minute)
	w.heal()

	var leader *node
	w.until("a split is under way", time.Minute, func() bool {
		if leader = w.leader(delay); leader == nil {
			return false
		}
		q := &leader.find(delay).Contents
		return w.left() >= after && q.IsBehind() && q.Replica().InDoubt()
	})
	fault(w, leader)
	w.pass(time.Second)
	w.heal()
	all := w.awaitEmpty(delay)
	// Only what has left the failed leader may leave again.
	var elsewhere []int
	for _, n := range w.nodes {
		ids, _ := n.contents(due)
		if n != leader {
			elsewhere = append(elsewhere, ids...)
		}
		var firsts []int
		for _, id := range ids {
			if !slices.Contains(firsts, id) {
				firsts = append(firsts, id)
			}
		}
		w.expect(fmt.Sprint("the order at node ", n.id), firsts, distinct(ids))
	}
	w.expect("those that have left the other nodes", slices.Sorted(slices.Values(elsewhere)), distinct(elsewhere))
	w.expect("those that have left", distinct(all), span(0, sorted))
}

func distinct(ids []int) []int { return slices.Compact(slices.Sorted(slices.Values(ids))) }

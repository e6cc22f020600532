package shard_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// wait gives the client's shard turns until the client may go on, and calls afterTurn after each.
func (c *client) wait(afterTurn func()) {
	for ; c.Waiting(); runtime.Gosched() {
		c.shard.Run()
		c.shard.Flush()
		afterTurn()
	}
}

func (c *client) noError(_ shard.Status, err error) { must(c.t, err) }

func TestExclusiveQueuesComeAndGoAFewInEachTurn(t *testing.T) {
	const count, mostInTurn = 1000, 100
	c := connect(t, newGroup(t, 1), 0)
	before := 0
	afterTurn := func() {
		now := len(c.VHost().Queues())
		if max(now-before, before-now) > mostInTurn {
			t.Fatalf("one turn has gone from %d queues to %d", before, now)
		}
		before = now
	}
	for i := range count {
		c.DeclareQueue(meta.QueueSpec{Name: strconv.Itoa(i), Owner: c.Owner()}, false, c.noError)
		c.wait(afterTurn)
	}
	left := -1
	c.Close(func() { left = len(c.VHost().Queues()) })
	if c.wait(afterTurn); left != 0 {
		t.Errorf("the session has closed with %d queues", left)
	}
}

func TestWhatFollowsAHeavyDeletionComesAfterIt(t *testing.T) {
	g := newGroup(t, 1)
	deleter, declarer := connect(t, g, 0), connect(t, g, 0)
	deleter.DeclareQueue(meta.QueueSpec{Name: "q"}, false, deleter.noError)
	for i := range 1000 {
		_, err := g.State.Apply(meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "amq.topic", Destination: "q", Key: strconv.Itoa(i)}})
		must(t, err)
	}
	if deleter.DeleteQueue("q", false, false, deleter.noError); !deleter.Waiting() {
		t.Fatal("the shard has removed the bindings itself")
	}
	// The declaration may still be on its way when its session closes.
	declarer.DeclareQueue(meta.QueueSpec{Name: "q", Owner: declarer.Owner()}, false, declarer.noError)
	declarer.Close(func() {})
	declarer.wait(func() {})
	if deleter.wait(func() {}); len(deleter.VHost().Queues()) != 0 || g.State.Churn.Created.Load() != 2 {
		t.Errorf("%d queues were made, and %v are left", g.State.Churn.Created.Load(), deleter.VHost().Queues())
	}
}

//go:build faults

// Package faults runs three processes of bin/lepus, each in its own network namespace,
// under load, and kills, freezes, parts and restarts them. It asserts what the
// cluster guarantees, and only reports how long each failover took.
package faults

import (
	"syscall"
	"testing"
	"time"

	"github.com/lepusmq/lepus/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A fault befalls the node that leads a queue. It returns what undoes it.
type fault struct {
	name string
	// endsClients says that the victim's own connections are lost.
	endsClients bool
	strike      func(victim *node) (undo func())
}

func faults(c *cluster) []fault {
	part := func(outwards, inwards bool) func(*node) func() {
		return func(victim *node) func() {
			c.part("add", victim, outwards, inwards)
			return func() { c.part("del", victim, outwards, inwards) }
		}
	}
	kill := func(victim *node) func() {
		victim.End(syscall.SIGKILL)
		return victim.Start
	}
	return []fault{
		{"SIGKILL", true, kill},
		{"SIGKILL of the next leader", true, kill},
		{"SIGSTOP", false, func(victim *node) func() {
			victim.Freeze()
			return func() { victim.Signal(syscall.SIGCONT) }
		}},
		{"a partition", false, part(true, true)},
		{"a partition of what it sends", false, part(true, false)},
		{"a partition of what it receives", false, part(false, true)},
	}
}

func TestNothingConfirmedIsLost(t *testing.T) {
	c := startCluster(t)
	l := startLoad(t, c)
	for i, f := range faults(c) {
		victim := c.leader(queues[i%len(queues)].name)
		l.suffer(f, victim)
	}
	for _, victim := range c.nodes {
		for _, q := range queues {
			c.leader(q.name)
		}
		l.suffer(fault{"a restart", true, func(victim *node) func() {
			victim.End(syscall.SIGTERM)
			return victim.Start
		}}, victim)
	}
	l.finish()
}

func (l *load) suffer(f fault, victim *node) {
	t := l.t
	t.Helper()
	victim.mayDropClients.Store(f.endsClients)
	began := time.Now()
	undo := f.strike(victim)
	era := l.era.Add(1)
	var longest time.Duration
	for _, n := range l.cluster.nodes {
		if n != victim {
			longest = max(longest, l.awaitService(n, era).Sub(began))
		}
	}
	// By now the others have a leader of their own, and the victim has had time to confirm if it would.
	if confirmed := l.confirmedAt(victim, era); confirmed != "" {
		t.Fatalf("after %s, %s has confirmed a publish to %s alone", f.name, victim.name, confirmed)
	}
	t.Logf("%-32s %s: all queues confirm and deliver again after %d ms", f.name, victim.name, longest.Milliseconds())
	era = l.era.Add(1)
	undo()
	for _, n := range l.cluster.nodes {
		l.awaitService(n, era)
	}
	victim.mayDropClients.Store(false)
}

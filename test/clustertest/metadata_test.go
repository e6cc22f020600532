package clustertest

import (
	"fmt"
	"testing"
)

func TestAChangeIsInForceOnEveryNodeWhenItIsAnswered(t *testing.T) {
	t.Parallel()
	nodes := Start(t, 3)
	for i, n := range nodes {
		name, next := fmt.Sprint("x", i), nodes[(i+1)%3]
		ch := n.channel(t)
		must(t, ch.ExchangeDeclare(name, "topic", false, false, false, false, nil), declare(ch, name, true, false))
		must(t, ch.QueueBind(name, "a.\xff", name, false, nil))
		publish(t, next.channel(t), name, "a.\xff", "routed elsewhere")
		expect(t, ch, name, "routed elsewhere")

		n.change(t, "PUT", "/users/"+name, `{"password":"p","tags":[]}`)
		next.change(t, "PUT", "/permissions/%2F/"+name, `{"configure":"","write":"","read":".*"}`)
		n.change(t, "PUT", "/policies/%2F/"+name, `{"pattern":"^(?!amq)x","definition":{"max-length":5}}`)
		_, want := n.api(t, "GET", "/definitions", "")
		if _, got := next.api(t, "GET", "/definitions", ""); got != want {
			t.Fatalf("%s has\n%s\nand %s has\n%s", n.Name, want, next.Name, got)
		}
	}
}

func TestAMinorityRefusesChangesAndKeepsItsQueues(t *testing.T) {
	t.Parallel()
	nodes := Start(t, 2)
	ch := nodes[0].channel(t)
	must(t, declare(ch, "kept", true, false))
	publish(t, ch, "", "kept", "one")
	nodes[1].Stop()
	refused(t, declare(nodes[0].channel(t), "first", true, false), "the cluster")
	_, err := nodes[0].channel(t).QueueDelete("kept", false, false, false)
	refused(t, err, "the cluster")
	expect(t, ch, "kept", "one")
	publish(t, ch, "", "kept", "two")
	expect(t, ch, "kept", "two")
	nodes[1].Start()
	nodes[0].settled(t)
}

func TestTransientQueuesEndWithTheirNode(t *testing.T) {
	t.Parallel()
	nodes := Start(t, 3)
	for _, n := range nodes {
		ch := n.channel(t)
		must(t, declare(ch, "own "+n.Name, false, true), declare(ch, "transient "+n.Name, false, false), declare(ch, "durable "+n.Name, true, false))
	}
	refused(t, declare(nodes[0].channel(t), "own n1@test", false, true), "exclusive")
	nodes[2].Stop()
	eventually(t, "the dead node's queue goes", func() bool { return !nodes[0].has(t, "/queues/%2F/transient n2@test") })
	nodes[2].Start()
	nodes[1].Stop()
	nodes[1].Start()
	nodes[1].settled(t)
	for queue, want := range map[string]bool{
		"own n0@test": true, "transient n0@test": true, "own n1@test": false, "transient n1@test": false, "durable n1@test": true,
		"own n2@test": false, "transient n2@test": false, "durable n2@test": true,
	} {
		if got := nodes[1].has(t, "/queues/%2F/"+queue); got != want {
			t.Errorf("%s exists: %v", queue, got)
		}
	}
}

package clustertest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAChangeIsInForceOnEveryNodeWhenItIsAnswered(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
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

func TestAnImportSpreadsItsQueuesOverTheNodes(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3, map[string]string{"queue_leader_locator": "balanced"})
	var queues []string
	for i := range 300 {
		queues = append(queues, fmt.Sprintf(`{"vhost":"/","name":"q%d","durable":true}`, i))
	}
	nodes[1].change(t, "POST", "/definitions", `{"queues":[`+strings.Join(queues, ",")+`]}`)
	nodes[1].change(t, "PUT", "/queues/%2F/pinned", `{"durable":true,"node":"n2@test"}`)
	_, listing := nodes[0].api(t, "GET", "/queues?columns=node", "")
	for _, n := range nodes {
		if count := strings.Count(listing, n.Name); count < 30 || strings.Count(listing, "@test") != 301 {
			t.Errorf("%s has %d of %d queues", n.Name, count, strings.Count(listing, "@test"))
		}
	}
	if _, pinned := nodes[0].api(t, "GET", "/queues/%2F/pinned?columns=node", ""); !strings.Contains(pinned, "n2@test") {
		t.Errorf("the queue is on %s", pinned)
	}
}

func TestAMinorityRefusesChangesAndKeepsItsQueues(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 2, hasty)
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
	nodes := linked(t, 3, hasty)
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

// BenchmarkDeclare makes and deletes a durable exchange, from one client and from many.
func BenchmarkDeclare(b *testing.B) {
	for _, clients := range []int{1, 64} {
		b.Run(fmt.Sprint(clients), func(b *testing.B) {
			nodes := linked(b, 3)
			var working sync.WaitGroup
			channels := make([]*amqp.Channel, clients)
			for i := range channels {
				channels[i] = nodes[i%3].channel(b)
			}
			b.ResetTimer()
			for i, ch := range channels {
				working.Go(func() {
					for range b.N/clients + 1 {
						if err := errors.Join(ch.ExchangeDeclare(fmt.Sprint(i), "direct", true, false, false, false, nil), ch.ExchangeDelete(fmt.Sprint(i), false, false)); err != nil {
							b.Error(err)
						}
					}
				})
			}
			working.Wait()
			b.StopTimer()
		})
	}
}

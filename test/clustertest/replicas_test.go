package clustertest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

type replicaSet struct {
	Leader  string
	Members []string
	Lag     map[string]int
}

func (n *Node) replicaSet(t *testing.T, queue string) (set replicaSet) {
	t.Helper()
	_, text := n.api(t, "GET", "/queues/%2F/"+queue, "")
	must(t, json.Unmarshal([]byte(text), &set))
	return set
}

// awaitReplicas returns when a queue has that many members, which have everything.
func (n *Node) awaitReplicas(t *testing.T, queue string, count int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s has %d replicas", queue, count), func() bool {
		lags := n.replicaSet(t, queue).Lag
		for _, lag := range lags {
			if lag > 0 {
				return false
			}
		}
		return len(lags) == count
	})
}

// insist publishes until it is confirmed, as a client does while a leader changes.
func insist(t *testing.T, ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	t.Helper()
	must(t, ch.Confirm(false))
	m.DeliveryMode = amqp.Persistent
	eventually(t, "a publish is confirmed", func() bool {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(t, err)
		return confirm.Wait()
	})
}

// receive expects the bodies in order, and leaves them. One that was published or delivered twice may come twice.
func (n *Node) receive(t *testing.T, queue string, bodies ...string) {
	t.Helper()
	eventually(t, queue+" has a leader", func() bool { return n.replicaSet(t, queue).Lag != nil })
	ch := n.channel(t)
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	for seen := map[string]bool{}; len(seen) < len(bodies); {
		d := <-deliveries
		if body := string(d.Body); !seen[body] && body != bodies[len(seen)] {
			t.Fatalf("%s delivers %q, and not %q", queue, body, bodies[len(seen)])
		}
		seen[string(d.Body)] = true
	}
	must(t, ch.Close()) // which puts them back
}

func TestAPolicyReplicatesAQueueWithItsMessagesAndPriorities(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
	ch := nodes[0].channel(t)
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-priority": 5})
	must(t, err)
	insist(t, ch, "", "q", amqp.Publishing{Body: []byte("before")})
	nodes[1].change(t, "PUT", "/policies/%2F/ha", `{"pattern":"^q$","definition":{"ha-mode":"all"}}`)
	nodes[1].awaitReplicas(t, "q", 3)
	insist(t, ch, "", "q", amqp.Publishing{Body: []byte("urgent"), Priority: 5})

	nodes[1].awaitReplicas(t, "q", 3)
	nodes[0].Stop()
	nodes[1].receive(t, "q", "urgent", "before")

	nodes[0].Start()
	nodes[0].settled(t)
	nodes[0].change(t, "DELETE", "/policies/%2F/ha", "")
	nodes[0].awaitReplicas(t, "q", 1)
	nodes[1].Stop()
	nodes[0].receive(t, "q", "urgent", "before")
}

func TestQuorumQueuesGrowToTheSizeOfTheirPolicy(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 2)
	a, ch := nodes[0], nodes[0].channel(t)
	_, err := ch.QueueDeclare("old", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	must(t, err)
	insist(t, ch, "", "old", amqp.Publishing{Body: []byte("kept")})
	const policy = `{"pattern":"","definition":{"target-group-size":%d}}`
	if status, text := a.api(t, "PUT", "/policies/%2F/p", fmt.Sprintf(policy, 0)); status != http.StatusBadRequest {
		t.Fatalf("a size of 0 gives %d %s", status, text)
	}
	a.change(t, "PUT", "/policies/%2F/p", fmt.Sprintf(policy, 3))
	a.awaitReplicas(t, "old", 2)

	third := New(t, 2, map[string]string{"cluster_formation.classic_config.nodes.1": a.ClusterNode()})
	third.Start()
	a.awaitReplicas(t, "old", 3)
	third.receive(t, "old", "kept")

	a.change(t, "PUT", "/policies/%2F/p", fmt.Sprintf(policy, 2))
	_, err = ch.QueueDeclare("new", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err)
	a.awaitReplicas(t, "new", 2)
	a.awaitReplicas(t, "old", 3)
}

func TestADelayedMessageOutlivesItsNode(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
	ch := nodes[0].channel(t)
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, ch.QueueBind("q", "", "later", false, nil))
	insist(t, ch, "later", "", amqp.Publishing{Body: []byte("due"), Headers: amqp.Table{"x-delay": 1000}})
	nodes[0].Stop()
	nodes[1].receive(t, "q", "due")
}

func TestOperatorsMoveMembersAndLeaders(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
	a, ch := nodes[0], nodes[0].channel(t)
	queues := []string{"q0", "q1", "q2"}
	for _, name := range queues {
		_, err := ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
		must(t, err)
		insist(t, ch, "", name, amqp.Publishing{Body: []byte(name)})
	}
	leaders := func() map[string]int {
		counts := map[string]int{}
		for _, name := range queues {
			counts[a.replicaSet(t, name).Leader]++
		}
		return counts
	}
	if status, text := a.api(t, "DELETE", "/queues/quorum/replicas/on/"+a.Name+"/shrink", ""); status != http.StatusBadRequest || !strings.Contains(text, "last member") {
		t.Fatalf("removing the last member gives %d %s", status, text)
	}
	a.change(t, "POST", "/queues/quorum/replicas/on/"+nodes[1].Name+"/grow", `{"strategy":"all"}`)
	a.change(t, "POST", "/queues/quorum/%2F/q0/replicas/add", `{"node":"`+nodes[2].Name+`"}`)
	a.change(t, "POST", "/queues/quorum/replicas/on/"+nodes[2].Name+"/grow", `{"strategy":"even","queue_pattern":"^(?=q)"}`)
	if a.change(t, "POST", "/rebalance/queues", ""); len(leaders()) != 3 {
		t.Fatalf("after a rebalance, the leaders are %v", leaders())
	}
	a.change(t, "DELETE", "/queues/quorum/replicas/on/"+a.Name+"/shrink", "")
	a.change(t, "DELETE", "/queues/quorum/%2F/q1/replicas/delete", `{"node":"`+nodes[1].Name+`"}`)
	a.Stop()
	for _, name := range queues {
		nodes[2].receive(t, name, name)
	}
}

package clustertest

import (
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// inUse returns three nodes that all have a copy of the queue q, with one message.
func inUse(t *testing.T) []*Node {
	t.Parallel()
	nodes := linked(t, 3, hasty)
	for _, n := range nodes { // so that it keeps its port through stop_app
		n.Stop()
		n.Start()
	}
	awaitLinks(t, nodes)
	ch := nodes[0].channel(t)
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err)
	insist(t, ch, "", "q", amqp.Publishing{Body: []byte("stays")})
	nodes[0].awaitReplicas(t, "q", 3)
	return nodes
}

func resetTogether(t *testing.T, nodes []*Node) {
	t.Helper()
	var resetting sync.WaitGroup
	faults := make([]error, len(nodes))
	for i, n := range nodes {
		resetting.Go(func() { faults[i] = n.Reset(false) })
	}
	resetting.Wait()
	must(t, faults...)
}

func TestAClusterIsTakenApartNodeByNode(t *testing.T) {
	nodes := inUse(t)
	for _, n := range nodes[:2] {
		must(t, n.StopApp(), n.Reset(false))
	}
	last := nodes[2]
	last.receive(t, "q", "stays")
	must(t, last.StopApp(), last.Reset(false), nodes[0].StartApp(), last.JoinCluster(nodes[0].ClusterNode()), last.StartApp())
	if last.has(t, "/queues/%2F/q") {
		t.Error("the new cluster has the old one's data")
	}
}

func TestTwoOfThreeNodesAreResetTogether(t *testing.T) {
	nodes := inUse(t)
	must(t, nodes[1].StopApp(), nodes[2].StopApp())
	resetTogether(t, nodes[1:])
	nodes[0].settled(t)
	nodes[0].receive(t, "q", "stays")
}

func TestAResetWaitsForAnotherThatComesAMomentLater(t *testing.T) {
	nodes := inUse(t)
	must(t, nodes[1].StopApp(), nodes[2].StopApp())
	first := make(chan error, 1)
	go func() { first <- nodes[1].Reset(false) }()
	nodes[0].settled(t) // which takes the first one's vote
	must(t, nodes[2].Reset(false), <-first)
	nodes[0].receive(t, "q", "stays")
}

func TestAllNodesAreResetTogether(t *testing.T) {
	nodes := inUse(t)
	must(t, nodes[0].StopApp(), nodes[1].StopApp(), nodes[2].StopApp())
	resetTogether(t, nodes)
}

func TestANodeThatHasBeenForgottenIsReset(t *testing.T) {
	nodes := inUse(t)
	must(t, nodes[2].StopApp())
	eventually(t, "the node is forgotten", func() bool { return nodes[0].ForgetNode("n2@test") == nil })
	must(t, nodes[2].Reset(false), nodes[2].JoinCluster(nodes[0].ClusterNode()), nodes[2].StartApp())
	nodes[2].receive(t, "q", "stays")
}

func TestAResetThatWouldLeaveNoMajoritySaysWhatToDo(t *testing.T) {
	nodes := inUse(t)
	nodes[2].Stop()
	must(t, nodes[1].StopApp())
	refused(t, nodes[1].Reset(false), "first start n2@test, or else run start_app")
	must(t, nodes[1].StartApp())
	eventually(t, "the node is forgotten", func() bool { return nodes[1].ForgetNode("n2@test") == nil })
	must(t, nodes[1].StopApp(), nodes[1].Reset(false))
	nodes[0].receive(t, "q", "stays")
}

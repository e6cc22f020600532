package clustertest

import (
	"net"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

func alone(t *testing.T, number int, settings ...map[string]string) *Node {
	n := New(t, number, settings...)
	n.Start()
	return n
}

func TestASingleNodeBecomesTheFirstMemberWithItsData(t *testing.T) {
	t.Parallel()
	first := New(t, 0)
	listen := first.Config.Settings["cluster.listen"]
	delete(first.Config.Settings, "cluster.listen")
	first.Start()
	ch := first.channel(t)
	must(t, declare(ch, "old", true, false))
	publish(t, ch, "", "old", "from before")
	refused(t, first.StopApp(), "no cluster.listen")
	first.Stop()
	first.Config.Settings["cluster.listen"] = listen
	first.Start()

	second := alone(t, 1)
	refused(t, first.JoinCluster(second.ClusterNode()), "would discard the node's data, such as queue 'old'")
	must(t, second.JoinCluster(first.ClusterNode()), second.JoinCluster(first.ClusterNode()), first.JoinCluster(second.ClusterNode()))
	expect(t, second.channel(t), "old", "from before")

	first.Stop()
	first.Config.Settings["node.name"] = "other@test"
	_, err := lepus.Start(first.Config)
	refused(t, err, "cannot be renamed")
	delete(first.Config.Settings, "cluster.listen")
	_, err = lepus.Start(first.Config)
	refused(t, err, "needs cluster.listen")
}

func TestANodeIsResetJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	first, second := alone(t, 0), alone(t, 1)
	must(t, declare(first.channel(t), "of the first", true, false), declare(second.channel(t), "of the second", true, false))
	publish(t, second.channel(t), "", "of the second", "is erased")
	refused(t, second.Reset(false), "stop_app")
	must(t, second.StopApp(), second.Reset(false), second.JoinCluster(first.ClusterNode()), second.StartApp())
	if !second.has(t, "/queues/%2F/of the first") || second.has(t, "/queues/%2F/of the second") {
		t.Fatal("the node does not have the cluster's queues alone")
	}
	expect(t, second.channel(t), "of the first", "")
	must(t, declare(second.channel(t), "leaves with it", true, false))
	_, err := second.channel(t).QueueDeclare("on both", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err)
	insist(t, second.channel(t), "", "on both", amqp.Publishing{Body: []byte("stays")})

	// The one that leaves leads the group, and half of two is no majority.
	must(t, first.StopApp(), first.Reset(false), first.StartApp())
	second.settled(t)
	if first.has(t, "/queues/%2F/of the first") || second.has(t, "/queues/%2F/of the first") || !second.has(t, "/queues/%2F/leaves with it") {
		t.Fatal("a queue has not gone with its node, or has gone with another")
	}
	second.receive(t, "on both", "stays")
}

func TestADeadNodeIsForgottenAndItsNameUsedAgain(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
	must(t, declare(nodes[2].channel(t), "lost", true, false))
	refused(t, nodes[0].ForgetNode("n2@test"), "is running")
	refused(t, nodes[0].ForgetNode("n7@test"), "not a member")
	nodes[2].Stop()
	successor := alone(t, 2)
	successor.change(t, "PUT", "/vhosts/%2F", `{"description":"its own"}`)
	refused(t, successor.JoinCluster(nodes[0].ClusterNode()), "forget it first")
	if _, vhost := successor.api(t, "GET", "/vhosts/%2F", ""); !strings.Contains(vhost, "its own") {
		t.Error("a node that was refused has been emptied")
	}
	eventually(t, "the node is forgotten", func() bool { return nodes[1].ForgetNode("n2@test") == nil })
	must(t, successor.JoinCluster(nodes[0].ClusterNode()))
	if successor.has(t, "/queues/%2F/lost") {
		t.Error("the forgotten node's queue is still there")
	}
	nodes[0].Stop()
	successor.settled(t) // which takes its vote
}

func TestANodeWithAnotherSecretCannotJoin(t *testing.T) {
	t.Parallel()
	first, stranger := alone(t, 0), alone(t, 1, map[string]string{"cluster.secret": "another"})
	refused(t, stranger.JoinCluster(first.ClusterNode()), "different cluster.secret")
	refused(t, first.JoinCluster(first.ClusterNode()), "is this one")
}

func TestListedNodesFormOneClusterUnaided(t *testing.T) {
	t.Parallel()
	nodes := []*Node{New(t, 0), New(t, 1), New(t, 2)}
	for _, n := range nodes {
		free, err := net.Listen("tcp", n.Config.Settings["cluster.listen"])
		must(t, err)
		must(t, free.Close())
		name, _, _ := strings.Cut(n.Name, "@")
		n.Config.Settings["cluster.listen"], n.Config.Settings["cluster_formation.discovery_retry_interval"] = free.Addr().String(), "50"
		for _, other := range nodes {
			other.Config.Settings["cluster_formation.classic_config.nodes."+name] = name + "@" + free.Addr().String()
		}
	}
	nodes[0].Config.Settings["cluster_formation.discovery_retry_limit"] = "1"
	_, err := lepus.Start(nodes[0].Config)
	refused(t, err, "form the cluster") // while the others may be a cluster that is out of reach

	var starting sync.WaitGroup
	faults := make([]error, len(nodes))
	for i, n := range nodes {
		n.Config.Settings["cluster_formation.discovery_retry_limit"] = "2000"
		starting.Go(func() { n.Broker, faults[i] = lepus.Start(n.Config) })
	}
	starting.Wait()
	must(t, faults...)
	awaitLinks(t, nodes)
	for _, n := range nodes {
		n.settled(t)
	}
	nodes[2].change(t, "PUT", "/vhosts/shared", "{}")
	if !nodes[0].has(t, "/vhosts/shared") || !nodes[1].has(t, "/vhosts/shared") {
		t.Error("there is more than one cluster")
	}
}

func TestANodeIsFoundByItsHostName(t *testing.T) {
	t.Parallel()
	first := alone(t, 0, map[string]string{"cluster.listen": "127.0.0.1:0"})
	second := New(t, 1, map[string]string{"cluster_formation.dns.hostname": "localhost"})
	port := first.ClusterNode()[strings.LastIndex(first.ClusterNode(), ":"):]
	second.Config.Settings["cluster.listen"] = strings.TrimSuffix(second.Config.Settings["cluster.listen"], ":0") + port
	first.change(t, "PUT", "/vhosts/shared", "{}")
	if second.Start(); !second.has(t, "/vhosts/shared") {
		t.Error("the node has not joined")
	}
}

func TestAResetWaitsForAQueuesOtherMembers(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3, hasty)
	ch := nodes[0].channel(t)
	must(t, declare(ch, "q", true, false))
	publish(t, ch, "", "q", "stays")
	nodes[1].Stop()
	nodes[0].change(t, "PUT", "/policies/%2F/ha", `{"pattern":"^q$","definition":{"ha-mode":"nodes","ha-params":["n0@test","n1@test"]}}`)
	eventually(t, "the queue has a second member", func() bool { return len(nodes[0].replicaSet(t, "q").Members) == 2 })
	must(t, nodes[0].StopApp())
	refused(t, nodes[0].Reset(false), "such as queue 'q'")
	nodes[1].Start()
	eventually(t, "the node leaves", func() bool { return nodes[0].Reset(false) == nil })
	nodes[1].receive(t, "q", "stays")
}

func TestTheLastNodeOfAClusterIsDetachedAndStartsAnother(t *testing.T) {
	t.Parallel()
	nodes := linked(t, 3)
	n, ch := nodes[1], nodes[0].channel(t)
	must(t, declare(ch, "elsewhere", true, false), declare(n.channel(t), "classic", true, false), declare(n.channel(t), "transient", false, false))
	_, err := ch.QueueDeclare("quorum", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err, ch.QueueBind("quorum", "", "amq.fanout", false, nil), ch.QueueBind("transient", "", "amq.direct", false, nil))
	publish(t, ch, "", "classic", "its own")
	insist(t, ch, "", "quorum", amqp.Publishing{Body: []byte("copied")})
	n.awaitReplicas(t, "quorum", 3)
	for _, n := range nodes {
		n.Stop()
	}

	var findings []string
	report := func(finding string) { findings = append(findings, finding) }
	_, err = lepus.Salvage(n.Config.DataDir, report)
	refused(t, err, "lepus detach")
	messages, err := lepus.Detach(n.Config.DataDir, report)
	if must(t, err); messages != 2 || strings.Join(findings, "\n") != "queue 'elsewhere' in vhost '/' has its messages on n0@test" {
		t.Errorf("%d messages remain, and it says %q", messages, findings)
	}
	n.Start()
	nodes[2] = alone(t, 2, map[string]string{"cluster_formation.classic_config.nodes.1": n.ClusterNode()})
	n.change(t, "POST", "/queues/quorum/replicas/on/n2@test/grow", `{"strategy":"all"}`)
	insist(t, n.channel(t), "amq.fanout", "", amqp.Publishing{Body: []byte("new")})
	nodes[2].receive(t, "quorum", "copied", "new")
	expect(t, nodes[2].channel(t), "classic", "its own")
	if expect(t, n.channel(t), "elsewhere", ""); n.has(t, "/queues/%2F/transient") {
		t.Error("a transient queue has been kept")
	}
}

func TestADelayExchangeWorksAfterItsOnlyNodeHasLeft(t *testing.T) {
	t.Parallel()
	first, second := alone(t, 0), alone(t, 1)
	must(t, first.channel(t).ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, second.JoinCluster(first.ClusterNode()))
	// The heir has had a copy, and has given it up.
	first.change(t, "POST", "/queues/quorum/replicas/on/n1@test/grow", `{"strategy":"all"}`)
	first.change(t, "DELETE", "/queues/quorum/replicas/on/n1@test/shrink", "")
	ch := second.channel(t)
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	must(t, err, ch.QueueBind("q", "", "later", false, nil), first.StopApp(), first.Reset(false))
	insist(t, ch, "later", "", amqp.Publishing{Body: []byte("due"), Headers: amqp.Table{"x-delay": 1}})
	second.receive(t, "q", "due")
}

func TestANodeThatMayNotStartAfterAResetMayJoinWithItsDefaultUsers(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"prevent_startup_if_node_was_reset": "true", "default_users.ann.password": "secret"}
	first, second, third := New(t, 0, settings), New(t, 1, settings), New(t, 2, settings)
	first.Start()
	second.Start()
	must(t, second.StopApp(), second.Reset(true))
	refused(t, second.StartApp(), "now has no metadata")
	must(t, second.JoinCluster(first.ClusterNode()), second.StartApp())
	third.Start()
	must(t, third.JoinCluster(first.ClusterNode()))
}

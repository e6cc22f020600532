package clustertest

import (
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/ctl"
)

// ctl returns what the command line prints, which must exit with that code.
func (n *Node) ctl(t *testing.T, code int, args ...string) string {
	t.Helper()
	var out strings.Builder
	tool := ctl.New(func() (string, error) { return n.Config.DataDir, nil })
	if got := tool.Run(t.Context(), cli.Env{Name: "ctl", Stdin: strings.NewReader(""), Stdout: &out, Stderr: &out}, args); got != code {
		t.Fatalf("%v on %s exits with %d: %s", args, n.Name, got, &out)
	}
	return out.String()
}

func TestRabbitMQsSequenceFormsACluster(t *testing.T) {
	t.Parallel()
	nodes := []*Node{alone(t, 0), alone(t, 1), alone(t, 2)}
	says := func(out, words string) {
		t.Helper()
		if !strings.Contains(out, words) {
			t.Fatalf("%q is not in\n%s", words, out)
		}
	}
	nodes[1].ctl(t, 0, "add_user", "someone", "secret")
	says(nodes[1].ctl(t, 69, "join_cluster", nodes[0].ClusterNode()), "user 'someone'")
	says(nodes[1].ctl(t, 64, "reset"), "stop_app")
	nodes[1].ctl(t, 0, "stop_app")
	nodes[1].ctl(t, 0, "ping")
	says(nodes[1].ctl(t, 0, "is_running"), "is not running")
	says(nodes[1].ctl(t, 69, "check_running"), "is not running")
	says(nodes[1].ctl(t, 64, "list_users"), "start_app")
	says(nodes[1].ctl(t, 69, "join_cluster", nodes[0].ClusterNode()), "user 'someone'")
	nodes[1].ctl(t, 0, "reset")
	nodes[1].ctl(t, 0, "join_cluster", nodes[0].ClusterNode())
	nodes[1].ctl(t, 0, "start_app")
	nodes[2].ctl(t, 0, "join_cluster", "--disc", nodes[1].ClusterNode())
	nodes[2].ctl(t, 0, "await_online_nodes", "3")
	status := nodes[2].ctl(t, 0, "cluster_status")
	says(status, "Cluster name: n0@test")
	says(status, "Running Nodes\n\nn0@test\nn1@test\nn2@test\n")
	says(nodes[2].ctl(t, 0, "listeners"), "protocol: clustering")
	eventually(t, "the links are listed", func() bool {
		_, links := nodes[0].api(t, "GET", "/nodes/n1@test?columns=cluster_links", "")
		return strings.Contains(links, "n0@test") && strings.Count(links, "peer_port") == 2
	})

	nodes[0].change(t, "PUT", "/queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum","x-quorum-initial-group-size":1}}`)
	says(nodes[1].ctl(t, 0, "grow", "n1@test", "all"), "vhost\tname\tsize\tresult\n/\tq\t2\tok\n")
	says(nodes[1].ctl(t, 0, "shrink", "n0@test"), "/\tq\t1\tok\n")
	eventually(t, "the queue's leader is shown", func() bool {
		return strings.Contains(nodes[1].ctl(t, 0, "rebalance"), "Node name\tNumber of quorum queues\nn1@test\t1\n")
	})
	says(nodes[1].ctl(t, 0, "force_boot"), "lepus detach")

	nodes[2].ctl(t, 0, "stop_app")
	nodes[2].ctl(t, 0, "force_reset")
	eventually(t, "the node is seen to be down", func() bool {
		return !strings.Contains(nodes[0].ctl(t, 0, "cluster_status"), "Running Nodes\n\nn0@test\nn1@test\nn2@test")
	})
	nodes[0].ctl(t, 0, "forget_cluster_node", nodes[2].ClusterNode())
	says(nodes[1].ctl(t, 0, "cluster_status"), "Disk Nodes\n\nn0@test\nn1@test\n\n")
	nodes[2].ctl(t, 0, "stop")
	<-nodes[2].Done()
}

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
	nodes[1].ctl(t, 0, "stop_app")
	says(nodes[1].ctl(t, 64, "list_users"), "start_app")
	says(nodes[1].ctl(t, 69, "join_cluster", nodes[0].ClusterNode()), "user 'someone'")
	nodes[1].ctl(t, 0, "reset")
	nodes[1].ctl(t, 0, "join_cluster", nodes[0].ClusterNode())
	nodes[1].ctl(t, 0, "start_app")
	nodes[2].ctl(t, 0, "join_cluster", nodes[1].ClusterNode())
	nodes[2].ctl(t, 0, "await_online_nodes", "3")
	status := nodes[2].ctl(t, 0, "cluster_status")
	says(status, "Cluster name: n0@test")
	says(status, "Running Nodes\n\nn0@test\nn1@test\nn2@test\n")
	says(nodes[2].ctl(t, 0, "listeners"), "protocol: clustering")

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

// Package clustertest starts clusters of brokers inside a test.
package clustertest

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lepusmq/lepus"
)

// A Node is a broker that can be closed, and started again as the same member.
type Node struct {
	*lepus.Broker
	// Name is such as n0@test.
	Name   string
	Config lepus.Config
	t      testing.TB
}

// Start returns the members of a new cluster, named n0@test and so on. The settings go to each.
func Start(t testing.TB, count int, settings ...map[string]string) []*Node {
	t.Helper()
	nodes := make([]*Node, count)
	for i := range nodes {
		nodes[i] = New(t, i, settings...)
		if i > 0 {
			nodes[i].Config.Settings["cluster_formation.classic_config.nodes.1"] = nodes[0].ClusterNode()
		}
		nodes[i].Start()
	}
	return nodes
}

// New returns a node that has not been started. It has a loopback address to itself, so that
// nobody takes its port while it is closed. Its links bear with a machine that is busy.
func New(t testing.TB, number int, settings ...map[string]string) *Node {
	n := &Node{Name: fmt.Sprintf("n%d@test", number), t: t}
	n.Config = lepus.Config{DataDir: t.TempDir(), Settings: map[string]string{
		"node.name": n.Name, "cluster.secret": "the secret of a test", "cluster.link_timeout": "4000",
		"cluster.listen":        fmt.Sprintf("127.%d.%d.%d:0", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250)),
		"listeners.tcp.default": "127.0.0.1:0", "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0",
		"tuning.cores": "2", "tuning.pin": "false", "tuning.spin": "never",
	}}
	n.Config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil)).With("on", n.Name)
	for _, more := range settings {
		maps.Copy(n.Config.Settings, more)
	}
	t.Cleanup(n.Stop)
	return n
}

// Start starts the node, with the data and the cluster's port that it had. Its other ports are new.
func (n *Node) Start() {
	n.t.Helper()
	var err error
	if n.Broker, err = lepus.Start(n.Config); err != nil {
		n.t.Fatalf("start %s: %v", n.Name, err)
	}
	if _, address, listens := strings.Cut(n.ClusterNode(), "@"); listens {
		n.Config.Settings["cluster.listen"] = address
	}
}

// Stop closes the node, if it runs.
func (n *Node) Stop() {
	if n.Broker != nil {
		if err := n.Close(); err != nil {
			n.t.Errorf("close %s: %v", n.Name, err)
		}
	}
}

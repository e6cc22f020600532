//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lepusmq/lepus/test/rig"
)

// A cluster's nodes reach each other only through the test's own namespace, which routes for them.
type cluster struct {
	t     *testing.T
	nodes []*node
}

type node struct {
	*rig.Broker
	name           string
	mayDropClients atomic.Bool
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	rig.Shell(t, "mount -t tmpfs run /run; ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward")
	for i := range 3 {
		host := fmt.Sprintf("10.0.%d.2", i)
		name := fmt.Sprintf("n%d@%s", i, host)
		settings := []string{"node.name=" + name, "cluster.listen=" + host + ":25672", "cluster.secret=the secret of a test", "loopback_users=none"}
		if i > 0 {
			settings = append(settings, "cluster_formation.classic_config.nodes.1="+c.nodes[0].name)
		}
		n := &node{Broker: rig.NewBroker(t, host, settings...), name: name}
		n.Prefix, n.Timeout = []string{"ip", "netns", "exec", fmt.Sprint("n", i)}, 5*time.Second
		rig.Shell(t, `ip netns add n%[1]d; ip link add v%[1]d type veth peer name eth0 netns n%[1]d
			ip address add 10.0.%[1]d.1/24 dev v%[1]d; ip link set v%[1]d up
			ip -n n%[1]d address add 10.0.%[1]d.2/24 dev eth0; ip -n n%[1]d link set eth0 up; ip -n n%[1]d link set lo up
			ip -n n%[1]d route add default via 10.0.%[1]d.1`, i)
		c.nodes = append(c.nodes, n)
		n.Start()
	}
	rig.Eventually(t, "all nodes run", func() bool {
		var nodes []struct{ Running bool }
		return c.nodes[0].Ask(http.MethodGet, "nodes", "", &nodes) == nil && len(nodes) == 3 && nodes[0].Running && nodes[1].Running && nodes[2].Running
	})
	return c
}

// leader waits until a queue has three members that lack little, and returns the one that leads.
func (c *cluster) leader(queue string) *node {
	c.t.Helper()
	at := -1
	rig.Eventually(c.t, queue+" has all its members", func() bool {
		var q struct {
			Leader string
			Online []string
			Lag    map[string]int
		}
		answered := c.nodes[0].Ask(http.MethodGet, "queues/%2F/"+queue, "", &q) == nil
		at = slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == q.Leader })
		return answered && at >= 0 && len(q.Online) == 3 && !slices.ContainsFunc(c.nodes, func(n *node) bool {
			lag, known := q.Lag[n.name]
			return !known || lag > 20
		})
	})
	return c.nodes[at]
}

// part adds or deletes the rules that drop packets between a node and the others. Its clients still reach it.
func (c *cluster) part(verb string, victim *node, outwards, inwards bool) {
	const rule = "ip rule %s from %s to %s blackhole"
	for _, other := range c.nodes {
		if other != victim && outwards {
			rig.Shell(c.t, rule, verb, victim.Host, other.Host)
		}
		if other != victim && inwards {
			rig.Shell(c.t, rule, verb, other.Host, victim.Host)
		}
	}
}

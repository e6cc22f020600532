package tuning

import (
	"errors"
	"net"
	"strconv"
	"strings"
	"time"
)

// clusterPort is where a node is taken to listen if its name has no port.
const clusterPort = 25672

// Cluster is the settings of a node among others.
type Cluster struct {
	Listen             string // empty on a single node
	Secret, SecretFile string // one of them, if it listens
	Compress           bool
	LinkTimeout        time.Duration

	Nodes         []string // the addresses at which an empty node looks for the cluster
	DNSName       string   // or a name that has them
	RetryLimit    int
	RetryInterval time.Duration

	Locator   string // "client-local" or "balanced"
	GroupSize int
}

func (d *draft) clusterRows() []setting {
	c := &d.Cluster
	var listeners []Listener
	listener := tcpListener(&listeners, false)
	locator := word(&c.Locator, "client-local", "balanced").orAlias("random", "balanced").orAlias("least-leaders", "balanced").orAlias("min-masters", "balanced")
	// Another back end is an error only to a node that would need it.
	discovery := form{"`classic_config` or `dns`", func(_, value string) error {
		if d.discovery = value; value == "classic" {
			d.discovery = "classic_config"
		}
		return nil
	}}
	return []setting{
		{key: "cluster.listen", form: form{listener.accepts, func(name, value string) error {
			err := listener.set(name, value)
			if err == nil {
				c.Listen = listeners[0].Address
			}
			return err
		}}, meaning: "Where to accept other nodes. Without it, the node is in no [cluster](clustering.md) and opens no such port."},
		{key: "cluster.secret", form: password(&c.Secret), meaning: "What all nodes of the cluster know, and nobody else. Make it long and random."},
		{key: "cluster.secret_file", form: filePath(&c.SecretFile), meaning: "A file that holds it, such as an Erlang cookie."},
		{key: "cluster.compression", preset: "false", form: boolean(&c.Compress), meaning: "Whether this node compresses what it sends to others."},
		{key: "cluster.link_timeout", preset: "1000", form: duration(&c.LinkTimeout, time.Millisecond, "milliseconds", 100, 600_000),
			meaning: "How long another node may be silent before it is taken to be down. Give all nodes the same."},
		{key: "cluster_formation.peer_discovery_backend", form: discovery.orModule("rabbit_peer_discovery_"),
			meaning: "How an empty node finds the cluster; by default, in the way that is configured."},
		{key: "cluster_formation.classic_config.nodes.NAME", form: form{"`name@host` or `name@host:port`", func(_, value string) error {
			address, err := NodeAddress(value)
			c.Nodes = append(c.Nodes, address)
			return err
		}}, meaning: "A node of the cluster."},
		{key: "cluster_formation.dns.hostname", form: shortString(&c.DNSName), meaning: "A name whose addresses are the nodes, all on the port of `cluster.listen`."},
		{key: "cluster_formation.discovery_retry_limit", preset: "300", form: integer(&c.RetryLimit, 1, maxInt32).orAlias("unlimited", strconv.Itoa(maxInt32)),
			meaning: "How often an empty node looks for the cluster before its start fails."},
		{key: "cluster_formation.discovery_retry_interval", preset: "500", form: duration(&c.RetryInterval, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "The time between those."},
		{key: "queue_leader_locator", form: locator,
			meaning: "Where a queue goes whose arguments and policy do not say: to the client's node, by default, or to the one that has fewest."},
		{key: "queue_master_locator", form: locator, meaning: "The same."},
		{key: "quorum_queue.initial_cluster_size", preset: "3", form: integer(&c.GroupSize, 1, 255), meaning: "How many members a quorum queue has, if it does not say."},
	}
}

// NodeAddress returns where a node such as rabbit@host, n0@127.0.0.1:25673 or n0@[::1]:25673 listens.
func NodeAddress(node string) (string, error) {
	name, place, _ := strings.Cut(node, "@")
	host, port, err := net.SplitHostPort(place)
	if err != nil {
		host, port = strings.Trim(place, "[]"), strconv.Itoa(clusterPort)
	}
	if _, err := scaled(port, 1, 1, 65535); err != nil || !isNodeName(name+"@"+host) {
		return "", errors.New("a node is named as name@host or name@host:port")
	}
	return net.JoinHostPort(host, port), nil
}

func (d *draft) finishCluster() error {
	const nodesKey, dnsKey, backendKey = "cluster_formation.classic_config.nodes", "cluster_formation.dns.hostname", "cluster_formation.peer_discovery_backend"
	c := &d.Cluster
	switch {
	case c.Listen == "":
		if key := d.firstGiven(backendKey, nodesKey, dnsKey, "cluster.secret", "cluster.secret_file"); key != "" {
			d.warn(d.origins[key], key, "without cluster.listen, lepus runs as one node")
		}
	case (c.Secret == "") == (c.SecretFile == ""):
		return d.conflict("cluster.listen", "it needs either cluster.secret or cluster.secret_file")
	case d.given(backendKey) && d.discovery != "classic_config" && d.discovery != "dns":
		return d.conflict(backendKey, "lepus finds its peers by classic_config or dns")
	case len(c.Nodes) > 0 && c.DNSName != "":
		return d.conflict(dnsKey, "give either a name or a list of nodes")
	case d.discovery == "dns" && c.DNSName == "":
		return d.conflict(backendKey, "it needs "+dnsKey)
	case d.discovery == "classic_config" && c.DNSName != "":
		return d.conflict(backendKey, "it does not use "+dnsKey)
	}
	return nil
}

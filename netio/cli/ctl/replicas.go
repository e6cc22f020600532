package ctl

import "github.com/lepusmq/lepus/netio/cli"

// selecting sends a request for the queues that the flags choose, with an argument under a name of the API's.
func selecting(route, name, argument string) func(*call) error {
	return func(c *call) error {
		return c.send(route, cli.Object{name: c.get(argument), "vhost_pattern": c.get("vhost-pattern"), "queue_pattern": c.get("queue-pattern")})
	}
}

func sending(route string) func(*call) error {
	return func(c *call) error { return c.send(route, nil) }
}

var replicaVerbs = []verb{{
	name: "add_member", args: "queue member", flags: "vhost",
	help:   "Give a quorum queue or a stream a replica on a node.",
	banner: "Adding a replica for queue {queue} on node {member}...",
	run:    selecting("POST /queues/quorum/{vhost}/{queue}/replicas/add", "node", "member"),
}, {
	name: "delete_member", args: "queue member", flags: "vhost",
	help:   "Remove its replica from a node.",
	banner: "Removing a replica of queue {queue} on node {member}...",
	run:    selecting("DELETE /queues/quorum/{vhost}/{queue}/replicas/delete", "node", "member"),
}, {
	name: "grow", args: "member strategy", flags: "vhost-pattern queue-pattern",
	help:   "Add a node to 'all' quorum queues, streams and delays, or to those with an 'even' number of members.",
	banner: "Growing {strategy} quorum queues on {member}...",
	run:    selecting("POST /queues/quorum/replicas/on/{member}/grow", "strategy", "strategy"),
}, {
	name: "shrink", args: "member",
	help:   "Remove a node from all of them.",
	banner: "Shrinking quorum queues on {member}...",
	run:    sending("DELETE /queues/quorum/replicas/on/{member}/shrink"),
}, {
	name: "rebalance", args: "[type]", flags: "vhost-pattern queue-pattern",
	help:   "Spread the leaders of all replicated queues, or of those of a type, over the nodes.",
	banner: "Re-balancing leaders of replicated queues...",
	run:    selecting("POST /rebalance/queues", "type", "type"),
}, {
	name:   "drain",
	help:   "Have other nodes lead this one's replicated queues, until revive or a restart.",
	banner: "Will put node {node} into maintenance mode.",
	run:    sending("POST /nodes/{node}/drain"),
}, {
	name:   "revive",
	help:   "Let it lead again.",
	banner: "Will put node {node} back into regular operating mode.",
	run:    sending("POST /nodes/{node}/revive"),
}}

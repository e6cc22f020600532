package ctl

import (
	"errors"
	"strings"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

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
	run:    showingSizes(selecting("POST /queues/quorum/replicas/on/{member}/grow", "strategy", "strategy")),
}, {
	name: "shrink", args: "member",
	help:   "Remove a node from all of them.",
	banner: "Shrinking quorum queues on {member}...",
	run:    showingSizes(sending("DELETE /queues/quorum/replicas/on/{member}/shrink")),
}, {
	name: "rebalance", args: "[type]", flags: "vhost-pattern queue-pattern",
	help:   "Spread the leaders of all replicated queues, or of those of a type, over the nodes.",
	banner: "Re-balancing leaders of replicated queues...",
	run:    showingLeaders(selecting("POST /rebalance/queues", "type", "type")),
}, {
	name:   "drain",
	help:   "Close the listeners and connections of clients, and hand over the lead of replicated queues, until revive or a restart.",
	banner: "Will put node {node} into maintenance mode.",
	run:    sending("POST /nodes/{node}/drain"),
}, {
	name:   "revive",
	help:   "Take clients and lead queues again.",
	banner: "Will put node {node} back into regular operating mode.",
	run:    sending("POST /nodes/{node}/revive"),
}, {
	name:   "check_if_node_is_quorum_critical",
	help:   "Fail if the metadata or a replicated queue would have no majority without this node.",
	banner: "Checking if node {node} is critical for quorum of any queues/streams ...",
	run: func(c *call) error {
		switch q, err := c.quorums(); {
		case err != nil:
			return err
		case len(q.Queues) > 0:
			lines := each(q.Queues, func(o cli.Object) string {
				return cli.Printable(cellText(o["readable_name"])) + c.expand(" would lose quorum if node {node} is stopped")
			})
			return &failure{exitUnavailable, strings.Join(lines, "\n"), cli.Object{"queues": q.Queues}}
		case q.Reason != "":
			return c.pass("Node {node} seems to be the only one in a single node cluster, the check does not apply")
		default:
			return c.pass("Node {node} reported no queues/streams with minimum quorum")
		}
	},
}, {
	name: "await_online_quorum_plus_one", timeout: 2 * time.Minute,
	help:   "Wait until that is no longer so.",
	banner: "Will wait for a quorum + 1 of nodes to be online for all quorum queues and streams for {seconds} seconds...",
	run:    awaitQuorums,
}}

const quorumsInterval = 200 * time.Millisecond

// quorums are those that need the node. With none, a reason says that it is alone.
type quorums struct {
	Reason string
	Queues []cli.Object
}

func (c *call) quorums() (q quorums, err error) {
	err = c.fetch("GET /health/checks/node-is-quorum-critical", &q)
	if refusal, ok := errors.AsType[*cli.Refusal](err); ok && cli.ParseJSON(refusal.Body, &q) == nil && len(q.Queues) > 0 {
		return q, nil
	}
	return q, err
}

func awaitQuorums(c *call) error {
	for waited := false; ; waited = true {
		q, err := c.quorums()
		switch {
		case err != nil && waited && c.ctx.Err() != nil:
			return fail(exitUnavailable, "Error:\ntime is up, no quorum + 1 online replicas came online for at least some quorum queues or streams")
		case err != nil:
			return err
		case len(q.Queues) > 0:
			_ = c.pause(quorumsInterval) // the next request has the error
		case q.Reason != "":
			return c.pass("Target node seems to be the only one in a single node cluster, the command does not apply")
		default:
			return nil
		}
	}
}

package ctl

import "time"

// A node may have to recover its messages in the course of these.
const appTimeout = 10 * time.Minute

func posting(route string) func(*call) error { return sending("POST /app/" + route) }

func whenStopped(route string) func(*call) error {
	return func(c *call) error {
		if !c.overview.AppStopped {
			return fail(exitUsage, "Error: this command requires the 'rabbit' app to be stopped on the target node. Stop it with 'stop_app'.")
		}
		return posting(route)(c)
	}
}

var clusterVerbs = []verb{{
	name: "stop_app", needs: needsNoApp, timeout: appTimeout,
	help:   "Stop a member of a cluster, and leave its process running.",
	banner: "Stopping rabbit application on node {node} ...",
	run:    posting("stop"),
}, {
	name: "start_app", needs: needsNoApp, timeout: appTimeout,
	help:   "Start it again.",
	banner: "Starting node {node} ...",
	run: func(c *call) error {
		if !c.overview.AppStopped {
			return nil
		}
		return posting("start")(c)
	},
}, {
	name: "reset", needs: needsNoApp, timeout: appTimeout,
	help:   "After stop_app, leave the cluster and delete all the node's data.",
	banner: "Resetting node {node} ...",
	run:    whenStopped("reset"),
}, {
	name: "force_reset", needs: needsNoApp, timeout: appTimeout,
	help:   "After stop_app, delete all the node's data without telling the cluster.",
	banner: "Forcefully resetting node {node} ...",
	run:    whenStopped("force-reset"),
}, {
	name: "join_cluster", args: "member", flags: "disc", needs: needsNoApp, timeout: appTimeout,
	help:   "Make an empty node a member of the cluster of name@host or name@host:port.",
	banner: "Clustering node {node} with {member}",
	run: func(c *call) error {
		if !c.on("disc") {
			return c.misuse("every member keeps the metadata on disk.")
		}
		return posting("join/{member}")(c)
	},
}, {
	name: "forget_cluster_node", args: "member",
	help:   "Remove a member that is down for good, with the queues that no other has.",
	banner: "Removing node {member} from the cluster",
	run:    posting("forget-node/{member}"),
}, {
	name: "force_boot", needs: needsNoNode,
	help: "Do nothing: a member always starts, whether or not it reaches the others.",
	run: func(c *call) error {
		return c.say("A member always starts without waiting for the others, but changes nothing without a majority. If that is lost for good, see 'lepus detach'.")
	},
}}

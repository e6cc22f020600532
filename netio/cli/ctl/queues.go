package ctl

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/lepusmq/lepus/netio/cli"
)

var queueVerbs = []verb{{
	name: "list_queues", args: anyColumns, flags: "vhost online offline local",
	help:   "List the queues.",
	banner: "Timeout: {seconds} seconds ...\nListing queues for vhost {vhost} ...",
	list: &listing{
		route: "GET /queues/{vhost}", shown: "name messages",
		others: `durable auto_delete arguments policy operator_policy effective_policy_definition exclusive
			messages_ready messages_unacknowledged messages_ram message_bytes message_bytes_ready
			message_bytes_unacknowledged messages_persistent consumers consumer_utilisation consumer_capacity
			memory state type node leader members online lag`,
		derived: map[string]derived{
			"arguments":                   as[fieldTable]("arguments"),
			"effective_policy_definition": as[definition]("effective_policy_definition"),
		},
		keep: func(c *call, queue cli.Object) bool {
			if c.on("local") {
				return queue["node"] == c.get("node")
			}
			return c.on("online") == c.on("offline") || c.on("offline") == (queue["state"] == "down" || queue["state"] == "minority")
		},
	},
}, {
	name: "purge_queue", args: "queue", flags: "vhost",
	help:   "Drop a queue's ready messages.",
	banner: "Purging queue '{queue}' in vhost '{vhost}' ...",
	run: func(c *call) error {
		return c.require("DELETE /queues/{vhost}/{queue}/contents", exitData, "Object (queue, stream, exchange, etc) was not found")
	},
}, {
	name: "delete_queue", args: "queue", flags: "vhost if-empty if-unused",
	help: "Delete a queue.",
	run:  deleteQueue,
}, {
	name: "quorum_status", args: "queue", flags: "vhost",
	help:   "Show each member of a replicated queue, and how many entries of the log it lacks.",
	banner: "Status of quorum queue {queue} on node {node} ...",
	run:    quorumStatus,
}, {
	name: "list_exchanges", args: anyColumns, flags: "vhost",
	help:   "List the exchanges.",
	banner: "Listing exchanges for vhost {vhost} ...",
	list: &listing{
		route: "GET /exchanges/{vhost}", shown: "name type", others: "durable auto_delete internal arguments policy",
		derived: map[string]derived{"arguments": as[fieldTable]("arguments")},
	},
}, {
	name: "list_bindings", args: anyColumns, flags: "vhost",
	help:   "List the bindings.",
	banner: "Listing bindings for vhost {vhost}...",
	list: &listing{
		route: "GET /bindings/{vhost}", shown: "source_name source_kind destination_name destination_kind routing_key arguments",
		derived: map[string]derived{
			"source_name":      field("source"),
			"source_kind":      func(cli.Object) any { return "exchange" },
			"destination_name": field("destination"),
			"destination_kind": field("destination_type"),
			"arguments":        as[fieldTable]("arguments"),
		},
	},
}}

func deleteQueue(c *call) error {
	query, conditions := url.Values{}, []string(nil)
	for _, state := range []string{"empty", "unused"} {
		if c.on("if-" + state) {
			query.Set("if-"+state, "true")
			conditions = append(conditions, "if queue is "+state+" ")
		}
	}
	c.inform("Deleting queue '{queue}' on vhost '{vhost}' " + strings.Join(conditions, "and ") + "...")

	var queue struct {
		Ready int64 `json:"messages_ready"`
	}
	err := c.fetch("GET /queues/{vhost}/{queue}", &queue)
	if err == nil {
		_, err = c.do(cli.Request{Route: "DELETE /queues/{vhost}/{queue}", Query: query})
	}
	switch {
	case err == nil:
		return c.say(fmt.Sprintf("Queue was successfully deleted with %d ready messages", queue.Ready))
	case cli.Refused(err, http.StatusNotFound):
		return fail(exitUsage, "Error:\nNo such queue was found")
	case cli.Refused(err, http.StatusBadRequest) && strings.HasSuffix(err.Error(), "not empty"):
		return fail(exitUsage, "Error:\nThe queue is not empty")
	case cli.Refused(err, http.StatusBadRequest) && strings.HasSuffix(err.Error(), "in use"):
		return fail(exitUsage, "Error:\nThe queue is in use")
	}
	return err
}

func quorumStatus(c *call) error {
	var queue struct {
		Leader          string
		Members, Online []string
		Lag             map[string]int64
	}
	switch err := c.fetch("GET /queues/{vhost}/{queue}", &queue); {
	case cli.Refused(err, http.StatusNotFound):
		return fail(exitUsage, "Error:\nNo such queue was found")
	case err != nil:
		return err
	case queue.Members == nil:
		return fail(exitUsage, "Error:\nCannot get quorum status of a classic queue")
	}
	var text strings.Builder
	columns, rows := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), []cli.Object{}
	fmt.Fprint(columns, "Node Name\tRaft State\tLag")
	for _, node := range queue.Members {
		state, lag := "follower", any("")
		if node == queue.Leader {
			state = "leader"
		} else if !slices.Contains(queue.Online, node) {
			state = "noproc"
		}
		if entries, known := queue.Lag[node]; known {
			lag = entries
		}
		fmt.Fprintf(columns, "\n%s\t%s\t%v", cli.Printable(node), state, lag)
		rows = append(rows, cli.Object{"Node Name": node, "Raft State": state, "Lag": lag})
	}
	err := columns.Flush()
	c.answerWith(text.String(), rows)
	return err
}

package ctl

import (
	"net/http"

	"github.com/lepusmq/lepus/netio/cli"
)

const (
	shovelPath   = "/shovels/vhost/{vhost}/{name}"
	noSuchShovel = "Error:\nShovel with the given name was not found on the target node '{node}' and/or virtual host '{vhost}'"
	noSuchLink   = "Error:\nLink with the given ID was not found"
)

var linkVerbs = []verb{{
	name: "shovel_status", args: anyColumns,
	help:   "List the shovels of all nodes.",
	banner: "Shovel status on node {node}",
	list: &listing{
		route: "GET /shovels",
		shown: `name pending type state source destination vhost last_changed termination_reason destination_protocol source_protocol
			source_queue destination_queue remaining remaining_unacked forwarded source_exchange source_exchange_key
			destination_exchange destination_exchange_key source_address destination_address`,
		others: "node failures last_error", derived: shovelColumns(),
	},
}, {
	name: "restart_shovel", args: "name", flags: "vhost",
	help:   "Have a shovel connect afresh. Without --vhost, it may be a static one.",
	banner: "Restarting Shovel {name} in virtual host {vhost} on node {node}",
	run: func(c *call) error {
		const dynamic = "DELETE " + shovelPath + "/restart"
		if c.flags.Changed("vhost") {
			return c.require(dynamic, exitUnavailable, noSuchShovel)
		} else if err := c.send(dynamic, nil); !cli.Refused(err, http.StatusNotFound) {
			return err
		}
		return c.require("DELETE /shovels/static/{name}/restart", exitUnavailable, noSuchShovel)
	},
}, {
	name: "delete_shovel", args: "name", flags: "vhost force",
	help:   "Delete a dynamic shovel.",
	banner: "Deleting shovel {name} in vhost {vhost}",
	run: func(c *call) error {
		if c.on("force") {
			return c.require("DELETE /parameters/shovel/{vhost}/{name}", exitUnavailable, noSuchShovel)
		} else if err := c.require("GET "+shovelPath, exitUnavailable, noSuchShovel); err != nil {
			return err
		}
		return c.send("DELETE "+shovelPath, nil)
	},
}, {
	name: "federation_status", args: anyColumns, flags: "only-down global",
	help:   "List the federation links of this node, or with --global of all.",
	banner: "Listing federation links on node {node}...",
	list: &listing{
		route:  "GET /federation-links",
		shown:  "error id status type exchange queue uri vhost last_changed local_connection upstream_exchange upstream_queue upstream consumer_tag",
		others: "node forwarded pending failures last_error", derived: map[string]derived{"last_changed": field("timestamp")},
		keep: func(c *call, link cli.Object) bool {
			return (c.on("global") || link["node"] == c.get("node")) && (!c.on("only-down") || link["status"] == "error")
		},
	},
}, {
	name: "restart_federation_link", args: "id",
	help:   "Have the federation link with an ID connect afresh.",
	banner: "Restarting federation link {id} on node {node}",
	run:    restartFederationLink,
}}

func shovelColumns() map[string]derived {
	columns := map[string]derived{"last_changed": field("timestamp"), "termination_reason": field("reason")}
	for end, prefix := range map[string]string{"source": "src", "destination": "dest"} {
		columns[end] = field(prefix + "_uri")
		for _, part := range []string{"_protocol", "_queue", "_exchange", "_exchange_key", "_address"} {
			columns[end+part] = field(prefix + part)
		}
	}
	return columns
}

func restartFederationLink(c *call) error {
	var links []struct{ ID, VHost string }
	if err := c.fetch("GET /federation-links", &links); err != nil {
		return err
	}
	for _, link := range links {
		if link.ID == c.get("id") {
			c.values["vhost"] = link.VHost
			return c.require("DELETE /federation-links/vhost/{vhost}/{id}/{node}/restart", exitUnavailable, noSuchLink)
		}
	}
	return fail(exitUnavailable, noSuchLink)
}

package ctl

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

const vhostFlags = "description tags default-queue-type"

var vhostVerbs = []verb{{
	name: "add_vhost", args: "vhost", flags: vhostFlags,
	help:   "Create a virtual host, unless it exists.",
	banner: `Adding vhost "{vhost}" ...`,
	run:    putVhost,
}, {
	name: "delete_vhost", args: "vhost", needs: needsVhost,
	help:   "Delete a virtual host and all that it holds.",
	banner: `Deleting vhost "{vhost}" ...`,
	run: func(c *call) error {
		err := c.send("DELETE /vhosts/{vhost}", nil)
		if cli.Refused(err, http.StatusPreconditionFailed) {
			return fail(exitData, "Error:\nCannot delete this virtual host: it is protected from deletion")
		}
		return err
	},
}, {
	name: "update_vhost_metadata", args: "vhost", flags: vhostFlags + " protected-from-deletion", needs: needsVhost,
	help:   "Change what the flags name, and keep the rest.",
	banner: `Updating metadata of vhost "{vhost}" ...`,
	run: func(c *call) error {
		if !slices.ContainsFunc(strings.Fields(c.verb.flags), c.flags.Changed) {
			return c.misuse("not enough arguments.")
		}
		if err := putVhost(c); err != nil || !c.flags.Changed("protected-from-deletion") {
			return err
		}
		return protect(c.on("protected-from-deletion"))(c)
	},
}, {
	name: "set_vhost_tags", args: "vhost [tag...]", needs: needsVhost,
	help:   "Replace a virtual host's tags.",
	banner: `Setting tags for virtual host "{vhost}" to [{tag}] ...`,
	run: func(c *call) error {
		c.values["tags"] = strings.Join(c.rest, ",")
		return putVhost(c)
	},
}, {
	name: "enable_vhost_deletion_protection", args: "vhost", needs: needsVhost,
	help:   "Refuse to delete a virtual host.",
	banner: `Protecting virtual host "{vhost}" from removal by updating its metadata...`,
	run:    protect(true),
}, {
	name: "disable_vhost_deletion_protection", args: "vhost", needs: needsVhost,
	help:   "Let a virtual host be deleted again.",
	banner: `Removing deletion protection from virtual host "{vhost}" by updating its metadata...`,
	run:    protect(false),
}, {
	name: "list_vhosts", args: anyColumns,
	help:   "List the virtual hosts.",
	banner: "Listing vhosts ...",
	list: &listing{
		route: "GET /vhosts", shown: "name",
		others: "description tags default_queue_type protected_from_deletion tracing cluster_state metadata",
	},
}}

// putVhost sends only what is to change, since the API keeps the rest.
func putVhost(c *call) error {
	vhost := cli.Object{}
	for flag := range strings.FieldsSeq(vhostFlags) {
		if c.flags.Changed(flag) || c.has(flag) {
			vhost[strings.ReplaceAll(flag, "-", "_")] = c.get(flag)
		}
	}
	return c.send("PUT /vhosts/{vhost}", vhost)
}

func protect(on bool) func(*call) error {
	return sending(either(on, "POST", "DELETE") + " /vhosts/{vhost}/deletion/protection")
}

package ctl

import (
	"maps"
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
	banner: `Protecting virtual host "{vhost}" from removal...`,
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

// putVhost sends back the metadata that it does not change, as a PUT replaces it all.
func putVhost(c *call) error {
	var old cli.Object
	if err := c.fetch("GET /vhosts/{vhost}", &old); err != nil && !cli.Refused(err, http.StatusNotFound) {
		return err
	}
	vhost := cli.Object{}
	for flag := range strings.FieldsSeq(vhostFlags) {
		key := strings.ReplaceAll(flag, "-", "_")
		if c.flags.Changed(flag) || c.has(flag) {
			vhost[key] = c.get(flag)
		} else if value := old[key]; value != nil && value != "undefined" {
			vhost[key] = value
		}
	}
	return c.send("PUT /vhosts/{vhost}", vhost)
}

func protect(on bool) func(*call) error {
	method := map[bool]string{true: "POST", false: "DELETE"}[on]
	return func(c *call) error { return c.send(method+" /vhosts/{vhost}/deletion/protection", nil) }
}

// limits is the path of the limits of one virtual host or user.
type limits string

const (
	vhostLimits limits = "/vhost-limits/{vhost}"
	userLimits  limits = "/user-limits/{username}"
)

var limitVerbs = []verb{{
	name: "set_vhost_limits", args: "definition", flags: "vhost", needs: needsVhost,
	help:   `Replace a virtual host's limits, such as {"max-connections": 256, "max-queues": 1024}.`,
	banner: `Setting vhost limits to "{definition}" for vhost "{vhost}" ...`,
	run: func(c *call) error {
		set, err := vhostLimits.set(c)
		if err != nil {
			return err
		}
		return vhostLimits.clearBut(c, set)
	},
}, {
	name: "clear_vhost_limits", flags: "vhost", needs: needsVhost,
	help:   "Remove a virtual host's limits.",
	banner: `Clearing vhost "{vhost}" limits ...`,
	run:    func(c *call) error { return vhostLimits.clearBut(c, nil) },
}, {
	name: "list_vhost_limits", flags: "vhost global", needs: needsVhost,
	help: "Show the limits of one virtual host, or of all.",
	run:  func(c *call) error { return vhostLimits.show(c, "vhost") },
}, {
	name: "set_user_limits", args: "username definition", needs: needsUser,
	help:   `Set some of a user's limits, such as {"max-connections": 10, "max-channels": 100}.`,
	banner: `Setting user limits to "{definition}" for user "{username}" ...`,
	run:    func(c *call) error { _, err := userLimits.set(c); return err },
}, {
	name: "clear_user_limits", args: "username limit_type", needs: needsUser,
	help: "Remove a user's limit: max-connections, max-channels or all.",
	run: func(c *call) error {
		if c.get("limit_type") == "all" {
			c.inform(`Clearing all limits for user "{username}" ...`)
			return userLimits.clearBut(c, nil)
		}
		c.inform(`Clearing "{limit_type}" limit for user "{username}" ...`)
		return c.clear("DELETE " + string(userLimits) + "/{limit_type}")
	},
}, {
	name: "list_user_limits", flags: "user global",
	help: "Show the limits of one user, or of all.",
	run: func(c *call) error {
		if c.values["username"] = c.get("user"); !c.on("global") {
			if err := c.requireUser(); err != nil {
				return err
			}
		}
		return userLimits.show(c, "user")
	},
}}

func (l limits) get(c *call) (cli.Object, error) {
	var found []struct{ Value cli.Object }
	if err := c.fetch("GET "+string(l), &found); err != nil || len(found) == 0 {
		return cli.Object{}, err
	}
	return found[0].Value, nil
}

func (l limits) set(c *call) (set cli.Object, err error) {
	if err := c.json("definition", &set); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		c.values["limit_type"] = name
		if err := c.send("PUT "+string(l)+"/{limit_type}", cli.Object{"value": set[name]}); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (l limits) clearBut(c *call, kept cli.Object) error {
	old, err := l.get(c)
	for name := range old {
		if _, keep := kept[name]; !keep && err == nil {
			c.values["limit_type"] = name
			err = c.clear("DELETE " + string(l) + "/{limit_type}")
		}
	}
	return err
}

func (l limits) show(c *call, owner string) error {
	if c.on("global") {
		c.inform("Listing limits for all " + owner + "s ...")
		c.answered = true
		all := listing{route: "GET /" + owner + "-limits", shown: owner + " limits", derived: map[string]derived{"limits": encoded("value")}}
		return all.run(c)
	}
	c.inform("Listing limits for " + owner + ` "{` + owner + `}" ...`)
	found, err := l.get(c)
	if err == nil {
		c.answerWith(cli.JSON(found, ""), found)
	}
	return err
}

package ctl

import "github.com/lepusmq/lepus/netio/cli"

const (
	limitsParameter = "/parameters/vhost-limits/{vhost}/limits" // all of them, so that they change as one
	userLimits      = "/user-limits/{username}"
)

var limitVerbs = []verb{{
	name: "set_vhost_limits", args: "definition", flags: "vhost", needs: needsVhost,
	help:   `Replace a virtual host's limits, such as {"max-connections": 256, "max-queues": 1024}.`,
	banner: `Setting vhost limits to "{definition}" for vhost "{vhost}" ...`,
	run:    setParameter("PUT "+limitsParameter, "definition"),
}, {
	name: "clear_vhost_limits", flags: "vhost", needs: needsVhost,
	help:   "Remove a virtual host's limits.",
	banner: `Clearing vhost "{vhost}" limits ...`,
	run:    func(c *call) error { return c.clear("DELETE " + limitsParameter) },
}, {
	name: "list_vhost_limits", flags: "vhost global", needs: needsVhost,
	help: "Show the limits of one virtual host, or of all.",
	run:  func(c *call) error { return showLimits(c, "vhost") },
}, {
	name: "set_user_limits", args: "username definition", needs: needsUser,
	help:   `Set some of a user's limits, such as {"max-connections": 10, "max-channels": 100}.`,
	banner: `Setting user limits to "{definition}" for user "{username}" ...`,
	run:    setParameter("PUT "+userLimits, "definition"),
}, {
	name: "clear_user_limits", args: "username limit_type", needs: needsUser,
	help: "Remove a user's limit: max-connections, max-channels or all.",
	run: func(c *call) error {
		if c.get("limit_type") == "all" {
			c.inform(`Clearing all limits for user "{username}" ...`)
			return c.send(putUser, cli.Object{"limits": cli.Object{}})
		}
		c.inform(`Clearing "{limit_type}" limit for user "{username}" ...`)
		return c.clear("DELETE " + userLimits + "/{limit_type}")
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
		return showLimits(c, "user")
	},
}}

// showLimits takes "vhost" or "user", which is also the flag that names one.
func showLimits(c *call, owner string) error {
	route := "GET /" + owner + "-limits"
	if c.on("global") {
		c.inform("Listing limits for all " + owner + "s ...")
		c.answered = true
		all := listing{route: route, shown: owner + " limits", derived: map[string]derived{"limits": encoded("value")}}
		return all.run(c)
	}
	c.inform("Listing limits for " + owner + ` "{` + owner + `}" ...`)
	var found []struct{ Value cli.Object }
	if err := c.fetch(route+"/{"+owner+"}", &found); err != nil {
		return err
	}
	limits := cli.Object{}
	if len(found) > 0 {
		limits = found[0].Value
	}
	c.answerWith(cli.JSON(limits, ""), limits)
	return nil
}

package ctl

import "github.com/lepusmq/lepus/netio/cli"

const (
	policyArgs  = "name pattern definition"
	policyFlags = "vhost priority apply-to"
)

var parameterVerbs = []verb{{
	name: "set_policy", args: policyArgs, flags: policyFlags, needs: needsVhost,
	help:   "Apply a JSON definition to the queues and exchanges whose names match.",
	banner: `Setting policy "{name}" for pattern "{pattern}" to "{definition}" with priority "{priority}" for vhost "{vhost}" ...`,
	run:    setPolicy("PUT /policies/{vhost}/{name}"),
}, {
	name: "clear_policy", args: "name", flags: "vhost", needs: needsVhost,
	help:   "Remove a policy.",
	banner: `Clearing policy "{name}" on vhost "{vhost}" ...`,
	run:    clearParameter("DELETE /policies/{vhost}/{name}"),
}, {
	name: "list_policies", flags: "vhost", needs: needsVhost,
	help:   "List the policies.",
	banner: `Listing policies for vhost "{vhost}" ...`,
	list:   policies("GET /policies/{vhost}"),
}, {
	name: "set_operator_policy", args: policyArgs, flags: policyFlags, needs: needsVhost,
	help:   "Set a policy that bounds what other policies and arguments ask for.",
	banner: `Setting operator policy override "{name}" for pattern "{pattern}" to "{definition}" with priority "{priority}" for vhost "{vhost}" ...`,
	run:    setPolicy("PUT /operator-policies/{vhost}/{name}"),
}, {
	name: "clear_operator_policy", args: "name", flags: "vhost", needs: needsVhost,
	help:   "Remove an operator policy.",
	banner: `Clearing operator policy "{name}" on vhost "{vhost}" ...`,
	run:    clearParameter("DELETE /operator-policies/{vhost}/{name}"),
}, {
	name: "list_operator_policies", flags: "vhost", needs: needsVhost,
	help:   "List the operator policies.",
	banner: `Listing operator policy overrides for vhost "{vhost}" ...`,
	list:   policies("GET /operator-policies/{vhost}"),
}, {
	name: "set_parameter", args: "component name value", flags: "vhost", needs: needsVhost,
	help: "Set a runtime parameter to a JSON value.",
	// The value is left out, because those of shovels and upstreams hold passwords.
	banner: `Setting runtime parameter "{name}" for component "{component}" in vhost "{vhost}" ...`,
	run:    setParameter("PUT /parameters/{component}/{vhost}/{name}", "value"),
}, {
	name: "clear_parameter", args: "component name", flags: "vhost", needs: needsVhost,
	help:   "Remove a runtime parameter.",
	banner: `Clearing runtime parameter "{name}" for component "{component}" on vhost "{vhost}" ...`,
	run:    clearParameter("DELETE /parameters/{component}/{vhost}/{name}"),
}, {
	name: "list_parameters", flags: "vhost", needs: needsVhost,
	help:   "List the runtime parameters.",
	banner: `Listing runtime parameters for vhost "{vhost}" ...`,
	list: &listing{
		route: "GET /parameters", shown: "component name value", derived: map[string]derived{"value": encoded("value")},
		keep: func(c *call, item cli.Object) bool { return item["vhost"] == c.get("vhost") },
	},
}, {
	name: "set_global_parameter", args: "name value",
	help:   "Set a global parameter to a JSON value.",
	banner: `Setting global runtime parameter "{name}" to "{value}" ...`,
	run:    setParameter("PUT /global-parameters/{name}", "value"),
}, {
	name: "clear_global_parameter", args: "name",
	help:   "Remove a global parameter.",
	banner: `Clearing global runtime parameter "{name}" ...`,
	run:    clearParameter("DELETE /global-parameters/{name}"),
}, {
	name:   "list_global_parameters",
	help:   "List the global parameters.",
	banner: "Listing global runtime parameters ...",
	list:   &listing{route: "GET /global-parameters", shown: "name value", derived: map[string]derived{"value": encoded("value")}},
}}

func policies(route string) *listing {
	return &listing{
		route: route, shown: "vhost name pattern apply-to definition priority",
		derived: map[string]derived{"definition": encoded("definition")},
	}
}

func setPolicy(route string) func(*call) error {
	return func(c *call) error {
		var keys any
		if err := c.json("definition", &keys); err != nil {
			return err
		}
		return c.send(route, cli.Object{
			"pattern": c.get("pattern"), "definition": keys, "priority": c.number("priority"), "apply-to": c.get("apply-to"),
		})
	}
}

func setParameter(route, argument string) func(*call) error {
	return func(c *call) error {
		var value any
		if err := c.json(argument, &value); err != nil {
			return err
		}
		return c.send(route, cli.Object{"value": value})
	}
}

func clearParameter(route string) func(*call) error {
	return func(c *call) error { return c.require(route, exitUnavailable, "Error:\nParameter does not exist") }
}

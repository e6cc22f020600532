package ctl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/tuning"
)

// NewPlugins returns rabbitmq-plugins. What lepus has of RabbitMQ's plugins is
// built in, so its verbs change nothing, and work while an image is being built.
func NewPlugins(dataDir func() (string, error)) *Tool {
	const builtIn = "its features are built in; the configuration says which listeners are open"
	refused := map[string]string{"disable": builtIn, "set": builtIn, "directories": builtIn}
	return &Tool{[]section{{"Plugins", pluginVerbs}}, slices.Concat(commonFlags, pluginFlags), refused, dataDir}
}

var pluginFlags = []flag{
	{"offline", "", false, "Do not ask the broker."},
	{"online", "", false, "Fail unless the broker runs."},
	{"all", "", false, "All that lepus has."},
	{"minimal", "m", false, "Print only the names."},
	{"enabled", "E", false, "Only the plugins that are enabled."},
	{"implicitly-enabled", "e", false, "The same as --enabled, since no plugin depends on another."},
}

var pluginVerbs = []verb{{
	name: "list", args: "[pattern]", flags: "minimal enabled implicitly-enabled offline online", needs: needsNoNode,
	help: "List the plugins whose features lepus has.",
	run:  listPlugins,
}, {
	name: "enable", args: "[plugin...]", flags: "all offline online", needs: needsNoNode,
	help: "Succeed if lepus has the features of these plugins.",
	run: func(c *call) error {
		if c.on("all") == (len(c.rest) > 0) {
			return c.misuse("give either plugins or --all.")
		}
		if _, err := c.requirePlugins(exitSoftware); err != nil {
			return err
		}
		if c.on("all") || slices.Contains(c.rest, "rabbitmq_prometheus") {
			c.warn("the metrics port opens only if the configuration sets prometheus.tcp.port, or the enabled_plugins file lists rabbitmq_prometheus")
		}
		return c.say("Plugin configuration unchanged: these features are built in.")
	},
}, {
	name: "is_enabled", args: "plugin...", flags: "offline online", needs: needsNoNode,
	help: "Fail unless the broker runs, and has the features of these plugins.",
	run: func(c *call) error {
		c.values["online"] = fmt.Sprint(!c.on("offline"))
		if _, err := c.requirePlugins(exitUnavailable); err != nil {
			return err
		}
		if len(c.rest) == 1 {
			return c.say("Plugin {plugin} is enabled")
		}
		return c.say("Plugins {plugin} are enabled")
	},
}}

// requirePlugins fails with code if an argument is not built in. It reports whether the broker runs.
func (c *call) requirePlugins(code int) (running bool, err error) {
	has := tuning.BuiltInPlugins()
	if missing := slices.DeleteFunc(slices.Clone(c.rest), func(name string) bool { return slices.Contains(has, name) }); len(missing) > 0 {
		return false, fail(code, "Error:\nlepus does not have the features of %s. It has: %s", joined(missing), joined(has))
	}
	switch {
	case c.on("online") && c.on("offline"):
		return false, badArgument("Cannot set both online and offline")
	case c.on("online"):
		return true, c.connect()
	case c.on("offline"):
		return false, nil
	}
	return c.up()
}

func listPlugins(c *call) error {
	pattern, err := regexp.Compile(c.get("pattern"))
	if err != nil {
		return badArgument("%v", err)
	}
	running, err := c.requirePlugins(exitSoftware)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(tuning.BuiltInPlugins(), func(name string) bool { return !pattern.MatchString(name) })
	mark := map[bool]string{true: "*", false: " "}[running]
	lines := names
	if !c.on("minimal") {
		c.inform(" Configured: E = enabled, as all that is built in is\n | Status: * = running\n |/")
		lines = each(names, func(name string) string { return fmt.Sprintf("[E%s] %-34s %s", mark, name, meta.RabbitMQVersion) })
	}
	c.answerWith(strings.Join(lines, "\n"), cli.Object{
		"status": map[bool]string{true: "running", false: "node_down"}[running],
		"plugins": each(names, func(name string) cli.Object {
			return cli.Object{"name": name, "enabled": "enabled", "running": running, "version": meta.RabbitMQVersion}
		}),
	})
	return nil
}

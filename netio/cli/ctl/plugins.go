package ctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/config"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/tuning"
)

// NewPlugins returns rabbitmq-plugins. It turns protocols on and off, in the enabled_plugins
// file and on a broker that runs. The features of the other plugins that lepus has are always on.
func NewPlugins(dataDir func() (string, error)) *Tool {
	refused := map[string]string{"directories": "its plugins are built in"}
	return &Tool{[]section{{"Plugins", pluginVerbs}, {"Status", []verb{versionVerb}}}, slices.Concat(commonFlags, pluginFlags), refused, dataDir}
}

var pluginFlags = []flag{
	{"offline", "", false, "Do not ask the broker."},
	{"online", "", false, "Fail unless the broker runs."},
	{"all", "", false, "All that lepus has."},
	{"minimal", "m", false, "Print only the names."},
	{"enabled", "E", false, "Only the plugins that are enabled."},
	{"implicitly-enabled", "e", false, "The same as --enabled."},
}

var pluginVerbs = []verb{{
	name: "list", args: "[pattern]", flags: "minimal enabled implicitly-enabled offline online", needs: needsNoNode,
	help: "List the plugins whose features lepus has.",
	run:  listPlugins,
}, {
	name: "enable", args: "[plugin...]", flags: "all offline online", needs: needsNoNode,
	help: "Turn protocols on, now and for later starts.",
	run: onPlugins(func(p *plugins, names []string) error {
		return p.change(slices.Concat(p.listed, names), nil)
	}),
}, {
	name: "disable", args: "[plugin...]", flags: "all offline online", needs: needsNoNode,
	help: "Turn protocols off, and close their connections.",
	run: onPlugins(func(p *plugins, names []string) error {
		if fixed := without(names, switchable()); len(fixed) > 0 && !p.on("all") {
			return fail(exitUsage, "Error:\nlepus cannot disable %s: its features are built in, and the configuration says which listeners are open.", joined(fixed))
		}
		doomed := slices.DeleteFunc(switchable(), func(name string) bool {
			needed := tuning.WithDependencies([]string{name})
			return len(without(needed, names)) == len(needed)
		})
		return p.change(without(p.listed, doomed), doomed)
	}),
}, {
	name: "set", args: "[plugin...]", flags: "offline online", needs: needsNoNode,
	help: "Turn these protocols on, and the others off.",
	run: func(c *call) error {
		p, err := c.findPlugins(exitSoftware)
		if err != nil {
			return err
		}
		return p.change(c.rest, tuning.ProtocolPlugins())
	},
}, {
	name: "is_enabled", args: "plugin...", flags: "offline online", needs: needsNoNode,
	help: "Fail unless the broker runs, and has these plugins on.",
	run: func(c *call) error {
		c.values["online"] = fmt.Sprint(!c.on("offline"))
		p, err := c.findPlugins(exitUnavailable)
		if err != nil {
			return err
		}
		switch off := without(c.rest, p.enabled()); {
		case len(off) > 0:
			return fail(exitUnavailable, "Error:\nNot enabled: %s. Enabled plugins and dependencies: %s", joined(off), joined(p.enabled()))
		case len(c.rest) == 1:
			return c.say("Plugin {plugin} is enabled")
		}
		return c.say("Plugins {plugin} are enabled")
	},
}}

// metricsPlugin is built in, but its being listed opens a port at the start.
const metricsPlugin = "rabbitmq_prometheus"

// switchable returns the plugins for which the file matters.
func switchable() []string { return append(tuning.ProtocolPlugins(), metricsPlugin) }

func allPlugins() []string {
	return slices.Sorted(slices.Values(slices.Concat(tuning.BuiltInPlugins(), tuning.ProtocolPlugins())))
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// plugins are what a verb finds.
type plugins struct {
	*call
	Running []string `json:"enabled_plugins"` // nil unless the broker runs
	File    string   `json:"enabled_plugins_file"`
	listed  []string // in the file
}

// findPlugins fails with code if lepus lacks one that an argument names.
func (c *call) findPlugins(code int) (p *plugins, err error) {
	if missing := without(c.rest, allPlugins()); len(missing) > 0 {
		return nil, fail(code, "Error:\nlepus does not have the features of %s. It has: %s", joined(missing), joined(allPlugins()))
	}
	running := c.on("online")
	switch {
	case c.on("online") && c.on("offline"):
		return nil, badArgument("Cannot set both online and offline")
	case c.on("online"):
		err = c.connect()
	case !c.on("offline"):
		running, err = c.up()
	}
	if p = (&plugins{call: c}); err == nil && running {
		err = c.fetch("GET /nodes/{node}", p)
	} else {
		p.File = config.PluginsFile(config.Dir())
	}
	if err == nil && p.File != "" {
		if p.listed, err = config.ReadPlugins(p.File); errors.Is(err, fs.ErrNotExist) {
			return p, nil
		}
	}
	return p, err
}

func onPlugins(run func(p *plugins, names []string) error) func(*call) error {
	return func(c *call) error {
		if c.on("all") == (len(c.rest) > 0) {
			return c.misuse("give either plugins or --all.")
		}
		p, err := c.findPlugins(exitSoftware)
		if err != nil {
			return err
		} else if c.on("all") {
			return run(p, allPlugins())
		}
		return run(p, c.rest)
	}
}

func (p *plugins) enabled() []string {
	if p.Running != nil {
		return p.Running
	}
	return slices.Concat(tuning.BuiltInPlugins(), tuning.WithDependencies(p.listed))
}

// change makes the list another. It stops what that no longer needs, and also the doomed, which their
// listeners' keys may have started. The broker comes first, so that a busy port does not end up in the file.
func (p *plugins) change(listed, doomed []string) error {
	listed = slices.Compact(slices.Sorted(slices.Values(listed)))
	before, after := tuning.WithDependencies(p.listed), tuning.WithDependencies(listed)
	differing := slices.Concat(without(listed, p.listed), without(p.listed, listed))
	saves := len(without(differing, switchable())) < len(differing)
	if saves && p.Running != nil && p.File != "" {
		// A file that cannot be written must show before the broker has changed.
		if err := p.checkWritable(); err != nil {
			return err
		}
	}
	var changes []string
	for _, name := range switchable() {
		was, wanted, runs := slices.Contains(before, name), slices.Contains(after, name), slices.Contains(p.Running, name)
		route, news := "", either(wanted, "Enabled ", "Disabled ")+name
		switch p.values["name"] = name; {
		case p.Running == nil:
		case name == metricsPlugin:
			news += " from the next start on"
		case wanted && !runs:
			route = "PUT /nodes/{node}/plugins/{name}"
		case !wanted && runs && (was || slices.Contains(doomed, name)):
			route = "DELETE /nodes/{node}/plugins/{name}"
		}
		if route != "" {
			if err := p.send(route, nil); err != nil {
				return err
			}
		}
		if route != "" || was != wanted {
			changes = append(changes, news)
		}
	}
	if saves {
		if err := p.save(listed); err != nil {
			return err
		}
	}
	if len(changes) == 0 {
		return p.say("Plugin configuration unchanged.")
	}
	return p.say(strings.Join(changes, "\n"))
}

func (p *plugins) save(listed []string) error {
	if p.File == "" {
		p.warn("this broker reads no enabled_plugins file, so the change ends when it stops")
		return nil
	}
	err := os.MkdirAll(filepath.Dir(p.File), 0o755)
	if err == nil {
		// It is written in place, since it is often a mount of its own.
		err = os.WriteFile(p.File, []byte("["+strings.Join(listed, ",")+"].\n"), 0o644)
	}
	return unsaved(err)
}

// checkWritable leaves a file that exists as it is, with its comments.
func (p *plugins) checkWritable() error {
	file, err := os.OpenFile(p.File, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return p.save(p.listed)
	} else if err != nil {
		return unsaved(err)
	}
	return file.Close()
}

func unsaved(cause error) error {
	if cause != nil {
		return fmt.Errorf("cannot save the plugins: %w; start the broker with RABBITMQ_ENABLED_PLUGINS_FILE naming a file that you may write", cause)
	}
	return nil
}

func listPlugins(c *call) error {
	pattern, err := regexp.Compile(c.get("pattern"))
	if err != nil {
		return badArgument("%v", err)
	}
	p, err := c.findPlugins(exitSoftware)
	if err != nil {
		return err
	}
	isOn := func(name string) bool { return slices.Contains(p.enabled(), name) }
	runs := func(name string) bool { return slices.Contains(p.Running, name) }
	names := slices.DeleteFunc(allPlugins(), func(name string) bool {
		return !pattern.MatchString(name) || !isOn(name) && (c.on("enabled") || c.on("implicitly-enabled"))
	})
	lines := names
	if !c.on("minimal") {
		c.inform(" Configured: E = enabled\n | Status: * = running\n |/")
		lines = each(names, func(name string) string {
			return fmt.Sprintf("[%1s%1s] %-34s %s", either(isOn(name), "E", ""), either(runs(name), "*", ""), name, meta.RabbitMQVersion)
		})
	}
	c.answerWith(strings.Join(lines, "\n"), cli.Object{
		"status": either(p.Running != nil, "running", "node_down"),
		"plugins": each(names, func(name string) cli.Object {
			return cli.Object{"name": name, "enabled": either(isOn(name), "enabled", "not_enabled"), "running": runs(name), "version": meta.RabbitMQVersion}
		}),
	})
	return nil
}

package ctl

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus/netio/cli"
)

// A flag's type is that of its default. A word of its help in backquotes names its value.
type flag struct {
	name, short string
	fallback    any
	help        string
}

var commonFlags = []flag{
	{"data-dir", "", "", "The broker's data `directory` (default: $LEPUS_DATA_DIR, or that of lepus serve)."},
	{"node", "n", "", "Fail unless the broker has this `name` (default: $RABBITMQ_NODENAME)."},
	{"longnames", "l", false, "The node's name has a domain. Either form is always understood."},
	{"quiet", "q", false, "Leave out informational messages."},
	{"silent", "s", false, "Leave out informational messages and table headers."},
	{"table-headers", "", true, "Print table headers; --no-table-headers leaves them out."},
	{"formatter", "", "table", "The output's `format`: " + strings.Join(formatters, ", ") + "."},
	{"timeout", "t", 0, "Give up after this many `seconds`; a negative number waits for ever."},
	{"dry-run", "", false, "Check the command and say what it would do."},
	{"help", "?", false, "Show help."},
}

var verbFlags = []flag{
	{"vhost", "p", "/", "The `name` of the virtual host."},
	{"pre-hashed-password", "", false, "The password is a hash, as hash_password prints it."},
	{"description", "d", "", "Any `text`."},
	{"tags", "", "", "A `list` with commas."},
	{"default-queue-type", "", "", "The `type` of a queue declared without one: classic, quorum or stream."},
	{"protected-from-deletion", "", false, "Refuse to delete the virtual host."},
	{"priority", "", 0, "Of the policies that match, that with the highest `number` applies."},
	{"apply-to", "", "all", "The `kind`: all, exchanges, queues, classic_queues, quorum_queues or streams."},
	{"global", "", false, "Cover all virtual hosts, users or nodes."},
	{"only-down", "", false, "Only links that have failed."},
	{"force", "", false, "Even if it is protected."},
	{"user", "", "guest", "The `name` of the user."},
	{"online", "", false, "Only queues that are available."},
	{"offline", "", false, "Only queues that are not available."},
	{"local", "", false, "Only queues that this node leads."},
	{"vhost-pattern", "", "", "Only in virtual hosts whose names match this `regexp`."},
	{"queue-pattern", "", "", "Only queues whose names match this `regexp`."},
	{"if-empty", "e", false, "Only if the queue has no messages."},
	{"if-unused", "u", false, "Only if the queue has no consumers."},
	{"limit", "", 0, "Close at most this `number`; 0 is all."},
	{"per-connection-delay", "", 0, "Wait these `milliseconds` between connections."},
	{"format", "", "json", "The file's `format`, which must be json."},
	{"disc", "", true, "Keep the metadata on disk, as every member does."},
	{"pid", "P", 0, "The broker's process `id`."},
	{"idempotent", "", false, "Succeed if the broker is not running."},
	{"wait", "", true, "Wait until the process has ended; --no-wait returns at once."},
	{"unit", "", "", "The `unit` of sizes (bytes, mb, mib, gb, gib, tb, tib; default gb) or of time (days, weeks, months, years; default weeks)."},
	{"address", "a", "", "Connect to this `host`, whatever the listeners are bound to."},
	{"within", "", 4, "Look this `number` of units ahead."},
}

func flagSet(flags []flag) *pflag.FlagSet {
	set := cli.NewFlagSet()
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	for _, f := range flags {
		switch fallback := f.fallback.(type) {
		case bool:
			set.BoolP(f.name, f.short, fallback, f.help)
		case int:
			set.IntP(f.name, f.short, fallback, f.help)
		case string:
			set.StringP(f.name, f.short, fallback, f.help)
		}
	}
	return set
}

// respell turns --no-x into --x=false, and -h into --help.
func respell(set *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, negated := strings.CutPrefix(arg, "--no-")
		switch f := set.Lookup(name); {
		case arg == "--":
			return args
		case arg == "-h":
			args[i] = "--help"
		case negated && f != nil && f.Value.Type() == "bool":
			args[i] = "--" + name + "=false"
		}
	}
	return args
}

func (t *Tool) flagsOf(v *verb) *pflag.FlagSet {
	return flagSet(slices.DeleteFunc(slices.Clone(t.flags), func(f flag) bool { return !v.takes(f.name) }))
}

func (v *verb) takes(flag string) bool { return slices.Contains(strings.Fields(v.flags), flag) }

// parse fills in the call. It leaves c.verb nil if it has answered with help.
func (c *call) parse(args []string) error {
	if slices.Equal(args, []string{"--version"}) { // rabbitmqctl too takes it only alone.
		args = []string{versionVerb.name}
	}
	if err := cli.Parse(c.flags, respell(c.flags, args)); err != nil {
		return fail(exitUsage, "Error (argument validation): %v", err)
	}
	words, help := c.flags.Args(), c.on("help")
	if len(words) > 0 && words[0] == "help" {
		words, help = words[1:], true
	}
	if len(words) == 0 {
		if !help {
			return fail(exitUsage, "%s", c.tool.help(c.env))
		}
		cli.Println(c.env.Stdout, c.tool.help(c.env))
		return nil
	}
	v := c.tool.find(words[0])
	switch {
	case v == nil:
		return c.tool.unknown(c.env, words[0])
	case help:
		cli.Println(c.env.Stdout, c.tool.verbHelp(c.env, v))
		return nil
	}
	c.verb = v
	if err := c.checkFlags(); err != nil {
		return err
	}
	return c.bind(words[1:])
}

func (c *call) checkFlags() error {
	for _, f := range c.tool.flags[len(commonFlags):] {
		switch {
		case !c.flags.Changed(f.name) || c.verb.takes(f.name):
		case f.name == "vhost": // rabbitmqctl takes it everywhere, and wrappers add it to every command.
			c.warn("%s is not limited to a virtual host; --vhost has no effect", c.verb.name)
		default:
			return c.misuse("Invalid options for this command:\n--" + f.name)
		}
	}
	switch formatter := c.get("formatter"); {
	case c.flags.Changed("data-dir") && c.get("data-dir") == "": // An unset variable must not choose another broker.
		return c.misuse("--data-dir is empty; give it a value, or leave it out")
	case !slices.Contains(formatters, formatter):
		return c.misuse("the formatter must be one of " + strings.Join(formatters, ", "))
	case c.verb.list == nil && formatter != "table" && formatter != "json":
		return c.misuse("the requested formatter is not supported by this command")
	}
	return nil
}

// bind gives each argument its name.
func (c *call) bind(args []string) error {
	for spec := range strings.FieldsSeq(c.verb.args) {
		name := strings.Trim(spec, "[].")
		switch {
		case len(args) == 0 && spec[0] != '[':
			return c.misuse("not enough arguments.")
		case strings.Contains(spec, "..."):
			c.rest, c.values[name], args = args, strings.Join(args, ", "), nil
		case len(args) > 0:
			c.values[name], args = args[0], args[1:]
		}
	}
	if len(args) > 0 {
		return c.misuse("too many arguments.")
	}
	if c.verb.list != nil {
		return c.verb.list.check(c)
	}
	return nil
}

func (c *call) misuse(problem string) error {
	return fail(exitUsage, "Error (argument validation): %s\n\nUsage: %s", problem, c.verb.usage(c.env))
}

package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

func help(env cli.Env) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Usage: %s [options] <action>\n\nDisplay:\n", env.Name)
	for _, action := range []string{"list", "show"} {
		for _, kind := range kindsOf(action) {
			fmt.Fprintf(&out, "  %s %s [<column>...]\n", action, kind)
		}
	}
	fmt.Fprintln(&out, "\nObjects:")
	for _, action := range []string{"declare", "delete", "close", "purge"} {
		for _, kind := range kindsOf(action) {
			fmt.Fprintf(&out, "  %s %s %s\n", action, kind, changes[action][kind].usage())
		}
	}
	fmt.Fprintf(&out, `
Messages:
  publish %s
      Without a payload, it is read from standard input.
  get %s

Definitions (- is standard input or output):
  export <file>
  import <file>

Options:
%s
The configuration file has a [section] for each broker. Its keys are the long
options with _ for -, and also hostname and declare_vhost.
`, messageForms["publish"].usage(), messageForms["get"].usage(), new(options).flagSet().FlagUsages())
	return out.String()
}

func (f form) usage() string {
	words := strings.Fields(f.required)
	for i := range words {
		words[i] += "=..."
	}
	for spec := range strings.FieldsSeq(f.optional) {
		if name, fallback, _ := strings.Cut(spec, "="); fallback == "" {
			spec = name + "=..."
		}
		words = append(words, "["+spec+"]")
	}
	return strings.Join(words, " ")
}

// Complete implements [cli.Tool].
func (Tool) Complete(args []string) (words []string) {
	if len(args) > 0 && slices.Contains([]string{"-f", "--format"}, args[len(args)-1]) {
		return formatNames()
	}
	flags := new(options).flagSet()
	if flags.Parse(args) != nil {
		return nil // a flag waits for its value
	}
	action, kind := flags.Arg(0), flags.Arg(1)
	switch {
	case action == "":
		words = slices.Concat(slices.Sorted(maps.Keys(views)), slices.Sorted(maps.Keys(changes)), slices.Sorted(maps.Keys(actions)))
	case kind == "":
		words = kindsOf(action)
	}
	for _, name := range slices.Concat(messageForms[action].names(), changes[action][kind].names()) {
		words = append(words, name+"=")
	}
	return append(words, cli.FlagNames(flags)...)
}

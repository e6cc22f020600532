package ctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

func (t *Tool) help(env cli.Env) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Usage: %s [flags] <command> [arguments]\n", env.Name)
	for _, s := range t.sections {
		fmt.Fprintf(&out, "\n%s:\n", s.title)
		for _, v := range s.verbs {
			fmt.Fprintf(&out, "  %-34s %s\n", v.name, v.help)
		}
	}
	fmt.Fprintf(&out, "\nFlags:\n%s\n'%s help <command>' tells more.", flagSet(commonFlags).FlagUsages(), env.Name)
	return out.String()
}

func (t *Tool) verbHelp(env cli.Env, v *verb) string {
	text := fmt.Sprintf("Usage: %s\n\n%s\n", v.usage(env), v.help)
	if v.choosesColumns() {
		text += "\nColumns (* if shown by default):\n"
		for name := range strings.FieldsSeq(v.list.shown + " " + v.list.others) {
			mark := " "
			if slices.Contains(strings.Fields(v.list.shown), name) {
				mark = "*"
			}
			text += fmt.Sprintf("  %s %s\n", mark, name)
		}
	}
	if v.flags != "" {
		text += "\nFlags:\n" + t.flagsOf(v).FlagUsages()
	}
	return text + "\nFlags of every command:\n" + strings.TrimRight(flagSet(commonFlags).FlagUsages(), "\n")
}

func (v *verb) usage(env cli.Env) string {
	usage := env.Name + " " + v.name
	if v.flags != "" {
		usage += " [flags]"
	}
	for spec := range strings.FieldsSeq(v.args) {
		name := strings.Trim(spec, "[].")
		usage += " " + strings.Replace(spec, name, "<"+name+">", 1)
	}
	return usage
}

func (v *verb) choosesColumns() bool { return v.args == anyColumns }

// Complete implements [cli.Tool].
func (t *Tool) Complete(args []string) (words []string) {
	if len(args) > 0 && args[len(args)-1] == "--formatter" {
		return formatters
	}
	set := flagSet(t.flags)
	if set.Parse(respell(set, args)) != nil {
		return nil // a flag waits for its value
	}
	common := append(cli.FlagNames(flagSet(commonFlags)), "--no-table-headers")
	if v := t.find(set.Arg(0)); v != nil {
		if v.choosesColumns() {
			words = v.list.columns()
		}
		return slices.Concat(words, cli.FlagNames(t.flagsOf(v)), common)
	}
	for _, s := range t.sections {
		for _, v := range s.verbs {
			words = append(words, v.name)
		}
	}
	return slices.Concat(words, []string{"help"}, common)
}

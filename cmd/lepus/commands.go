package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A command is one of the program's, other than the [tools].
type command interface {
	// define returns its syntax, whose flags and arguments fill the receiver.
	define() *cobra.Command
	// Run has a context that ends on SIGTERM or SIGINT.
	Run(context.Context) error
}

// The help lists the commands in the order of [commandLine].
func init() { cobra.EnableCommandSorting = false }

// commandLine returns the syntax of the program. Executing it runs nothing but sets chosen,
// so that a broker keeps none of it in memory.
func commandLine(chosen *command) *cobra.Command {
	root := &cobra.Command{
		Use: "lepus <command>", Short: "A message broker that takes RabbitMQ's place.",
		RunE:          func(*cobra.Command, []string) error { return errors.New("a command is missing") },
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().BoolP("help", "h", false, "")
	root.PersistentFlags().Lookup("help").Hidden = true
	root.SetHelpFunc(printHelp)
	root.SetHelpCommand(&cobra.Command{Hidden: true}) // main takes the word, since the tools have it too
	root.SetFlagErrorFunc(suggestFlag)
	add := func(parent *cobra.Command, c command) *cobra.Command {
		syntax := c.define()
		syntax.Run = func(*cobra.Command, []string) { *chosen = c }
		syntax.Flags().SortFlags = false
		parent.AddCommand(syntax)
		return syntax
	}

	add(root, &serveCommand{})
	bench := add(root, &benchRunCommand{})
	bench.Use, bench.Short = "bench [run] <url>...", "Measure brokers and compare them."
	add(bench, &benchRunCommand{})
	add(bench, &benchCompareCommand{})
	add(bench, &benchReportCommand{})
	add(bench, &benchRelayCommand{})
	add(root, &tuneCommand{})
	add(root, &salvageCommand{})
	add(root, &migrateCommand{})
	add(root, &detachCommand{})
	add(root, &linkCommand{})
	add(root, &completionCommand{})
	add(root, &versionCommand{})
	for _, t := range tools {
		// They are here to be listed. Each reads its own arguments.
		root.AddCommand(&cobra.Command{Use: t.command, Short: t.help})
	}
	return root
}

// A usageError is a command line that could not be read.
type usageError struct {
	error
	usage string
}

// parse returns the command that args ask for, ready to run. If they ask for help, it prints that and returns none.
func parse(args []string) (chosen command, _ error) {
	root := commandLine(&chosen)
	root.SetArgs(args)
	root.PersistentPreRunE = func(syntax *cobra.Command, _ []string) error { return checkValues(syntax.Flags(), args) }
	if syntax, err := root.ExecuteC(); err != nil {
		return nil, usageError{err, syntax.UseLine()}
	}
	return chosen, nil
}

// checkValues refuses a flag in the place of a value, which pflag takes for the value.
// With the variable unset, `serve --data-dir $DIR --check` would start a broker.
func checkValues(flags *pflag.FlagSet, args []string) error {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end+1]
	}
	for i, next := range args[1:] {
		var flag *pflag.Flag
		if name, long := strings.CutPrefix(args[i], "--"); long {
			flag = flags.Lookup(name)
		} else if len(name) == 2 && name[0] == '-' {
			flag = flags.ShorthandLookup(name[1:])
		}
		if flag != nil && flag.NoOptDefVal == "" && len(next) > 1 && next[0] == '-' {
			return fmt.Errorf("%s needs a value; give one that begins with a dash as --%s=VALUE", args[i], flag.Name)
		}
	}
	return nil
}

// suggestFlag does for a mistyped flag what cobra does only for a command.
func suggestFlag(syntax *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	known := &cobra.Command{SuggestionsMinimumDistance: 2}
	syntax.Flags().VisitAll(func(flag *pflag.Flag) { known.AddCommand(&cobra.Command{Use: flag.Name, Run: printHelp}) })
	if near := known.SuggestionsFor(unknown.GetSpecifiedName()); len(near) > 0 {
		return fmt.Errorf("%w; did you mean --%s?", err, strings.Join(near, " or --"))
	}
	return err
}

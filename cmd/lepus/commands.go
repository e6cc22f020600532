package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus/netio/cli"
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
		cli.Decimal(syntax.Flags())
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
		// They are here to be listed. Each reads its own arguments, and main has run it unless something came before it.
		root.AddCommand(&cobra.Command{Use: t.command, Short: t.help, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
			return errors.New("the command must be the first argument")
		}})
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
	root.PersistentPreRunE = func(syntax *cobra.Command, _ []string) error {
		return cli.CheckFlags(syntax.Flags(), args, checkValue)
	}
	if syntax, err := root.ExecuteC(); err != nil {
		return nil, usageError{errors.New(regexp.MustCompile(quotedLogin).ReplaceAllString(err.Error(), "://***@")), syntax.UseLine()}
	}
	return chosen, nil
}

// quotedLogin finds the user and password of a URL that an error quotes with %q.
// With the variable unset, `bench --pid $PID URL` has one in the place of a number.
const quotedLogin = `://(\\.|[^"\\])*@`

// checkValue refuses what an unset variable leaves. `serve --data-dir $DIR --check` would start a broker,
// since pflag takes a flag for a value, and `migrate --to "$URL"` would fill the one on this host.
func checkValue(flag *pflag.Flag, value string, apart bool) error {
	if value == "" {
		return fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
	} else if apart && len(value) > 1 && value[0] == '-' {
		return cli.MissingValue(flag)
	}
	return nil
}

// suggestFlag does for a mistyped flag what cobra does only for a command.
func suggestFlag(syntax *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return cli.FlagError(err)
	}
	known := &cobra.Command{SuggestionsMinimumDistance: 2}
	syntax.Flags().VisitAll(func(flag *pflag.Flag) { known.AddCommand(&cobra.Command{Use: flag.Name, Run: printHelp}) })
	if near := known.SuggestionsFor(unknown.GetSpecifiedName()); len(near) > 0 {
		return fmt.Errorf("%w; did you mean --%s?", err, strings.Join(near, " or --"))
	}
	return err
}

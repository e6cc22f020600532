// Command lepus is a message broker that takes RabbitMQ's place.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/migrate"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)

	if len(os.Args) > 2 && os.Args[1] == cli.CompleteWord {
		printCompletions(os.Args[0], os.Args[2:])
		return
	}
	name, args := unlink(os.Args[0], os.Args[1:])
	if len(args) == 0 || args[0] == "help" || isHelpFlag(args[0]) {
		// The flag follows the command at once, where no other can take it for its value.
		args = args[min(1, len(args)):]
		name, args = unlink(name, slices.Insert(args, min(1, len(args)), "--help"))
	}
	if args[0] == "--version" {
		args[0] = "version"
	}
	if t := toolFor(args[0]); t != nil {
		stop() // A tool has nothing to finish, and may be waiting for input.
		env := cli.Env{Name: name, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		os.Exit(t.Run(context.Background(), env, args[1:]))
	}
	run := func(args []string) error {
		chosen, err := parse(args)
		if chosen == nil {
			return err
		}
		return chosen.Run(ctx)
	}
	if name == serverLink {
		exitOn(asServer(args, run))
	} else {
		exitOn(run(args))
	}
}

// exitOn returns only if err is nil.
func exitOn(err error) {
	if err == nil {
		return
	}
	const lead = "lepus: error: "
	fmt.Fprintln(os.Stderr, lead+strings.ReplaceAll(strings.TrimRight(err.Error(), "\n"), "\n", "\n"+strings.Repeat(" ", len(lead))))
	if wrong, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintln(os.Stderr, "Usage:", wrong.usage)
		os.Exit(80)
	} else if unfinished, ok := errors.AsType[migrate.Unfinished](err); ok {
		os.Exit(unfinished.ExitCode())
	}
	os.Exit(1)
}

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
		// The flag comes before all others, where none can take it for its value.
		args = args[min(1, len(args)):]
		at := 0
		if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			at = 1
		}
		name, args = unlink(name, slices.Insert(args, at, "--help"))
	}
	if args[0] == "--version" {
		args[0] = "version"
	}
	if t := toolFor(args[0]); t != nil {
		stop() // A tool has nothing to finish, and may be waiting for input.
		env := cli.Env{Name: name, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		os.Exit(t.Run(context.Background(), env, args[1:]))
	}
	if name == serverLink {
		exitOn(runAsServer(ctx, args))
	} else if chosen, err := parse(args); chosen == nil {
		exitOn(err)
	} else {
		exitOn(chosen.Run(ctx))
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

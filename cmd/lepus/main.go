// Command lepus is a message broker that takes RabbitMQ's place.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/lepusmq/lepus/netio/cli"
)

// commands is the command line, but for the [tools]. Each command has a method
// Run(context.Context) error, whose context ends on SIGTERM or SIGINT.
type commands struct {
	Serving    serving           `embed:""`
	Bench      benchCommand      `cmd:"" help:"Measure brokers and compare them."`
	Tune       tuneCommand       `cmd:"" help:"Say what on this host costs latency, and how to fix it."`
	Salvage    salvageCommand    `cmd:"" help:"Check a data directory, and leave out what is damaged."`
	Migrate    migrateCommand    `cmd:"" help:"Move definitions and messages from a running RabbitMQ."`
	Detach     detachCommand     `cmd:"" help:"Make a stopped member of a cluster a single node, for good, with all that it holds."`
	Link       linkCommand       `cmd:"" help:"Make links to lepus under the names of RabbitMQ's programs."`
	Completion completionCommand `cmd:"" help:"Print a shell's completion script."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

// serving is all that a broker reads of the command line. The model of the rest would stay in its memory.
type serving struct {
	Serve serveCommand `cmd:"" help:"Run the broker."`
}

func newParser(ctx context.Context, grammar any) *kong.Kong {
	options := []kong.Option{
		kong.Name("lepus"),
		kong.Description("A message broker that takes RabbitMQ's place."),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Resolvers(kong.ResolverFunc(dataDirFromEnvironment)),
	}
	for _, t := range tools {
		// They are here to be listed in the help. Each reads its own arguments.
		options = append(options, kong.DynamicCommand(t.command, t.help, "", &struct{}{}))
	}
	return kong.Must(grammar, options...)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)

	if len(os.Args) > 2 && os.Args[1] == cli.CompleteWord {
		printCompletions(newParser(ctx, &commands{}).Model, os.Args[0], os.Args[2:])
		return
	}
	name, args := unlink(os.Args[0], os.Args[1:])
	if len(args) == 0 || args[0] == "help" {
		name, args = unlink(name, append(args[min(1, len(args)):], "--help"))
	}
	if args[0] == "--version" {
		args[0] = "version"
	}
	if t := toolFor(args[0]); t != nil {
		stop() // A tool has nothing to finish, and may be waiting for input.
		env := cli.Env{Name: name, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		os.Exit(t.Run(context.Background(), env, args[1:]))
	}
	var grammar any = &commands{}
	if args[0] == "serve" {
		grammar = &serving{}
	}
	parser := newParser(ctx, grammar)
	run := func() error {
		command, err := parser.Parse(args)
		if err != nil {
			return err
		}
		return command.Run()
	}
	if name == serverLink {
		parser.FatalIfErrorf(asServer(args[1:], run))
	} else {
		parser.FatalIfErrorf(run())
	}
}

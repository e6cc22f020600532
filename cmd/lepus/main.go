// Command lepus is a message broker that takes RabbitMQ's place.
package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// commands is the command line. Each command has a method
// Run(context.Context) error, whose context ends on SIGTERM or SIGINT.
type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run the broker."`
	Bench   benchCommand   `cmd:"" help:"Measure AMQP 0-9-1 brokers and compare them."`
	Salvage salvageCommand `cmd:"" help:"Check a data directory, and leave out what is damaged."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)

	command := kong.Parse(&commands{},
		kong.Name("lepus"),
		kong.Description("A message broker that takes RabbitMQ's place."),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command.FatalIfErrorf(command.Run())
}

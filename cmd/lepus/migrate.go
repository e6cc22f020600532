package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/migrate"
)

type migrateCommand struct {
	migrate.Options
}

func (c *migrateCommand) define() *cobra.Command {
	syntax := &cobra.Command{Use: "migrate --from URL", Short: "Move definitions and messages from a running RabbitMQ.", Args: arguments()}
	flags := syntax.Flags()
	flags.StringVar(&c.From.URL, "from", "", "The `URL` of the source's management API, as an administrator: http://admin@mq.example:15672. The password is in the URL, in $LEPUS_FROM_PASSWORD, or asked for.")
	flags.StringVar(&c.To.URL, "to", "", "The `URL` of the target's, with $LEPUS_TO_PASSWORD. By default it is the lepus on this host.")
	flags.StringVar(&c.DataDir, "data-dir", namedDataDir(), "The lepus on this host has its data in `DIR`.")
	flags.BoolVar(&c.Go, "go", false, "Go ahead. Without this, there is only a report.")
	flags.StringArrayVar(&c.VHosts, "vhost", nil, "Only the virtual host of this `NAME`, and its users. May be repeated.")
	flags.StringArrayVar(&c.Queues, "queue", nil, "Only the messages of the queue of this `NAME`; * stands for any text. May be repeated.")
	var steps []string
	flags.Func("steps", "The `LIST`, with commas, of what to move: definitions, messages, links. The default is the first two.", commaList(&steps))
	flags.BoolVar(&c.SkipRefused, "skip-refused", false, "Go on without the definitions that the target refuses.")
	flags.BoolVar(&c.AcceptRisk, "accept-risk", false, "Also move the messages of queues in which a crash or an expiry could lose them.")
	flags.IntVar(&c.Parallel, "parallel", 8, "Drain `N` queues at a time.")
	addGroup(flags, "Connecting", endFlags(&c.From, "from-"))
	addGroup(flags, "Connecting", endFlags(&c.To, "to-"))
	_ = syntax.MarkFlagRequired("from") // it fails only for a flag that is not defined
	syntax.PreRunE = func(*cobra.Command, []string) error {
		if steps == nil {
			c.Steps = []migrate.Step{migrate.Definitions, migrate.Messages}
		}
		for _, name := range steps {
			step := migrate.Step(name)
			if step != migrate.Definitions && step != migrate.Messages && step != migrate.Links {
				return fmt.Errorf("--steps takes definitions, messages and links, not %q", name)
			}
			c.Steps = append(c.Steps, step)
		}
		return nil
	}
	return syntax
}

func endFlags(end *migrate.End, prefix string) *pflag.FlagSet {
	flags := cli.NewFlagSet()
	flags.StringVar(&end.AMQP, prefix+"amqp", "", "The `URI` of its AMQP listener, if not where its API says: amqp://host:5672, or amqps.")
	flags.StringVar(&end.CAFile, prefix+"cacert", "", "Trust the authorities in this PEM `FILE` too.")
	flags.StringVar(&end.CertFile, prefix+"cert", "", "A client's certificate, in a PEM `FILE`.")
	flags.StringVar(&end.KeyFile, prefix+"key", "", "The `FILE` with its key.")
	return flags
}

// mostParallel keeps a migration's connections well within any broker's limits.
const mostParallel = 64

func (c *migrateCommand) Run(ctx context.Context) (err error) {
	switch {
	case c.Parallel < 1 || c.Parallel > mostParallel:
		return errors.New("--parallel must be from 1 to 64")
	case c.To.URL != "" && c.DataDir != namedDataDir():
		return errors.New("--to and --data-dir both name the target; give one")
	case c.To.URL == "" && c.DataDir == "":
		if c.DataDir, err = brokerDir(); err != nil {
			return err
		}
	}
	c.From.Password, c.To.Password = os.Getenv("LEPUS_FROM_PASSWORD"), os.Getenv("LEPUS_TO_PASSWORD")
	return migrate.Run(ctx, cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, c.Options)
}

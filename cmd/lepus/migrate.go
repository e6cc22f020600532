package main

import (
	"context"
	"errors"
	"os"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/migrate"
)

type migrateCommand struct {
	From    string `help:"The management API of the source, as an administrator: http://admin@mq.example:15672. The password is in the URL, in $$LEPUS_FROM_PASSWORD, or asked for." placeholder:"URL" required:""`
	To      string `help:"That of the target, with $$LEPUS_TO_PASSWORD. By default it is the lepus on this host." placeholder:"URL"`
	DataDir string `help:"The data directory of the lepus on this host." placeholder:"DIR"`
	Go      bool   `help:"Go ahead. Without this, there is only a report."`

	VHost       []string       `name:"vhost" help:"Only this virtual host and its users. May be repeated." placeholder:"NAME" sep:"none"`
	Queue       []string       `help:"Only the messages of this queue; * stands for any text. May be repeated." placeholder:"NAME" sep:"none"`
	Steps       []migrate.Step `help:"What to move: definitions, messages, links." enum:"definitions,messages,links" default:"definitions,messages"`
	SkipRefused bool           `help:"Go on without the definitions that the target refuses."`
	AcceptRisk  bool           `help:"Also move the messages of queues in which a crash or an expiry could lose them."`
	Parallel    int            `help:"How many queues to drain at a time." default:"8"`

	Source migrateEnd `embed:"" prefix:"from-" group:"Connecting"`
	Target migrateEnd `embed:"" prefix:"to-" group:"Connecting"`
}

type migrateEnd struct {
	AMQP   string `name:"amqp" help:"Where its AMQP listener is, if not where its API says: amqp://host:5672, or amqps." placeholder:"URI"`
	CACert string `name:"cacert" help:"Trust the authorities in this PEM file too." placeholder:"FILE"`
	Cert   string `help:"A client's certificate, in a PEM file." placeholder:"FILE"`
	Key    string `help:"Its key." placeholder:"FILE"`
}

func (e migrateEnd) at(url, passwordVariable string) migrate.End {
	return migrate.End{URL: url, Password: os.Getenv(passwordVariable), AMQP: e.AMQP, CAFile: e.CACert, CertFile: e.Cert, KeyFile: e.Key}
}

// mostParallel keeps a migration's connections well within any broker's limits.
const mostParallel = 64

func (c *migrateCommand) Run(ctx context.Context) (err error) {
	switch {
	case c.From == "" || len(c.Steps) == 0:
		return errors.New("--from and --steps cannot be empty")
	case c.Parallel < 1 || c.Parallel > mostParallel:
		return errors.New("--parallel must be from 1 to 64")
	case c.To != "" && c.DataDir != namedDataDir():
		return errors.New("--to and --data-dir both name the target; give one")
	case c.To == "" && c.DataDir == "":
		if c.DataDir, err = brokerDir(); err != nil {
			return err
		}
	}
	return migrate.Run(ctx, cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, migrate.Options{
		From: c.Source.at(c.From, "LEPUS_FROM_PASSWORD"), To: c.Target.at(c.To, "LEPUS_TO_PASSWORD"), DataDir: c.DataDir,
		VHosts: c.VHost, Queues: c.Queue, Steps: c.Steps,
		Go: c.Go, SkipRefused: c.SkipRefused, AcceptRisk: c.AcceptRisk, Parallel: c.Parallel,
	})
}

package main

import (
	"context"
	"errors"
	"strings"

	"github.com/lepusmq/lepus/bench"
)

type benchCompareCommand struct {
	Old string `arg:"" help:"A lepus program to start for each run, or the URL of a running broker."`
	New string `arg:"" help:"The same, for what is to be judged."`

	Confidence float64 `default:"0.95" help:"For all judged figures together."`
	Tolerance  float64 `default:"0.05" help:"The change for the worse that is let pass, however certain."`
	BrokerCPU  *int    `name:"broker-cpu" placeholder:"N" help:"The CPU for programs (default: 0)."`
	ClientCPU  int     `name:"client-cpu" default:"1" help:"The CPU for the generator."`

	Flags benchFlags `kong:"embed,set='duration=300ms',set='warmup=200ms',set='repeats=20'"`
}

// Run prints the changes, and fails if one is a regression.
func (c *benchCompareCommand) Run(ctx context.Context) error {
	targets, err := c.targets()
	if err != nil {
		return err
	}
	return c.Flags.measure(targets, func(workloads []bench.Workload, options bench.Options) (*bench.Report, error) {
		gate := bench.Gate{Confidence: c.Confidence, Tolerance: c.Tolerance}
		return bench.Compare(ctx, [2]bench.Target(targets), workloads, options, gate, c.ClientCPU)
	})
}

func (c *benchCompareCommand) targets() ([]bench.Target, error) {
	switch urls := strings.Contains(c.Old, "://"); {
	case urls != strings.Contains(c.New, "://"):
		return nil, errors.New("give two programs or two URLs")
	case urls && c.BrokerCPU != nil:
		return nil, errors.New("--broker-cpu applies only to programs")
	case urls:
		targets, err := bench.ParseTargets([]string{c.Old, c.New}, c.Flags.PID)
		if err == nil && len(targets) < 2 {
			err = errors.New("the two URLs need different labels")
		}
		return targets, err
	case c.Flags.PID != nil:
		return nil, errors.New("--pid applies only to URLs")
	case c.BrokerCPU == nil:
		c.BrokerCPU = new(0)
	}
	older, oldErr := bench.Build("old", c.Old, *c.BrokerCPU)
	newer, newErr := bench.Build("new", c.New, *c.BrokerCPU)
	return []bench.Target{older, newer}, errors.Join(oldErr, newErr)
}

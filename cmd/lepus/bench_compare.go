package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus/bench"
)

type benchCompareCommand struct {
	Old, New  string
	Gate      bench.Gate
	BrokerCPU *int
	ClientCPU int
	Flags     benchFlags
}

func (c *benchCompareCommand) define() *cobra.Command {
	syntax := &cobra.Command{
		Use: "compare <old> <new>", Short: "Interleave two builds or brokers, and fail if the second has regressed.", Args: arguments(&c.Old, &c.New),
		Long: "<old> is a lepus program to start for each run, or the URL of a running broker. <new> is the same, for what is to be judged.",
	}
	flags := syntax.Flags()
	flags.Float64Var(&c.Gate.Confidence, "confidence", 0.95, "The `LEVEL` for all judged figures together.")
	flags.Float64Var(&c.Gate.Tolerance, "tolerance", 0.05, "The `SHARE` by which a figure may get worse and pass, however certain that is.")
	flags.Func("broker-cpu", "The `CPU` for programs. (default 0)", optional(&c.BrokerCPU, strconv.Atoi))
	flags.IntVar(&c.ClientCPU, "client-cpu", 1, "The `CPU` for the generator.")
	c.Flags.bind(flags, bench.Options{Duration: 300 * time.Millisecond, Warmup: 200 * time.Millisecond, Repeats: 20})
	return syntax
}

// Run prints the changes, and fails if one is a regression.
func (c *benchCompareCommand) Run(ctx context.Context) error {
	targets, err := c.targets()
	if err != nil {
		return err
	}
	return c.Flags.measure(targets, func(workloads []bench.Workload, options bench.Options) (*bench.Report, error) {
		return bench.Compare(ctx, [2]bench.Target(targets), workloads, options, c.Gate, c.ClientCPU)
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

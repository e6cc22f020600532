package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lepusmq/lepus/bench"
)

type benchRunCommand struct {
	URLs  []string
	Flags benchFlags
}

func (c *benchRunCommand) define() *cobra.Command {
	syntax := &cobra.Command{
		Use: "run <url>...", Short: "Measure brokers side by side. The word run may be left out.",
		Long: "A <url> is a broker to measure, as [label=]scheme://[user:password@]host[:port][/vhost].\n" +
			"Schemes: " + strings.Join(bench.Schemes(), ", ") + ".\n" +
			"Workloads: " + strings.Join(bench.WorkloadNames(), ", ") + ".",
		Args: func(_ *cobra.Command, args []string) error {
			if c.URLs = args; len(args) == 0 {
				return errMissingArgument
			}
			return nil
		},
	}
	c.Flags.bind(syntax.Flags(), bench.Options{Duration: 2 * time.Second, Warmup: 500 * time.Millisecond, Repeats: 1})
	return syntax
}

// Run measures the brokers.
func (c *benchRunCommand) Run(ctx context.Context) error {
	targets, err := bench.ParseTargets(c.URLs, c.Flags.PID)
	if err != nil {
		return err
	}
	return c.Flags.measure(targets, func(workloads []bench.Workload, options bench.Options) (*bench.Report, error) {
		return bench.Run(ctx, targets, workloads, options)
	})
}

type benchReportCommand struct {
	Results string
	Output  benchOutput
}

func (c *benchReportCommand) define() *cobra.Command {
	syntax := &cobra.Command{
		Use: "report <results>", Short: "Show or convert saved results.", Args: arguments(&c.Results),
		Long: "<results> is a file that --save has written as JSON.",
	}
	c.Output.bind(syntax.Flags())
	return syntax
}

// Run shows saved results.
func (c *benchReportCommand) Run(context.Context) error {
	report, err := bench.Load(c.Results)
	if err != nil {
		return err
	}
	return c.Output.write(report)
}

// measure calls run as the flags say, and writes the report, even a partial one.
func (c *benchFlags) measure(targets []bench.Target, run func([]bench.Workload, bench.Options) (*bench.Report, error)) (err error) {
	var scenarios bench.Scenarios
	if c.Scenarios != "" {
		scenarios, err = bench.ReadScenarios(c.Scenarios)
	}
	if err == nil && c.CA != "" {
		err = bench.Trust(targets, c.CA)
	}
	for _, path := range c.Output.Save {
		err = cmp.Or(err, bench.CheckSavePath(path))
	}
	if err != nil {
		return err
	}
	workloads, err := scenarios.Select(c.Workload, c.Load)
	if err != nil {
		return err
	}
	options := c.Options
	if len(c.CPUs) == 3 {
		options.DialCPUs = &bench.DialCPUs{Declare: c.CPUs[0], Publish: c.CPUs[1], Consume: c.CPUs[2]}
	} else if c.CPUs != nil {
		return errors.New("--cpus needs three: for the declaring, the publishing and the consuming connections")
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = progressLine()
	}

	report, err := run(workloads, options)
	if options.Progress != nil {
		fmt.Fprint(os.Stderr, eraseLine)
	}
	if report == nil {
		return err
	}
	report.Goals = scenarios.Goals
	return errors.Join(c.Output.write(report), cmp.Or(err, report.Err()))
}

func (o *benchOutput) write(report *bench.Report) error {
	show := report.WriteTable
	if o.JSON {
		show = report.WriteJSON
	}
	var err error
	for _, path := range o.Save {
		err = errors.Join(err, report.Save(path))
	}
	return errors.Join(err, show(os.Stdout))
}

const eraseLine = "\r\x1b[K"

// progressLine redraws seldom, because the generator waits for the terminal.
func progressLine() func(bench.Progress) {
	var phase string
	var drawn time.Time
	return func(p bench.Progress) {
		if p.Phase != phase || time.Since(drawn) > 500*time.Millisecond {
			phase, drawn = p.Phase, time.Now()
			// Wrapping is off meanwhile, so that a long line can still be erased.
			fmt.Fprint(os.Stderr, eraseLine, "\x1b[?7l", p, "\x1b[?7h")
		}
	}
}

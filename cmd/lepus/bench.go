package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/lepusmq/lepus/bench"
)

type benchCommand struct {
	Run     benchRunCommand     `cmd:"" default:"withargs" help:"Measure brokers side by side. The word run may be left out."`
	Compare benchCompareCommand `cmd:"" help:"Interleave two builds or brokers, and fail if the second has regressed."`
	Report  benchReportCommand  `cmd:"" help:"Show or convert saved results."`
	Relay   benchRelayCommand   `cmd:"" help:"Run the ceiling: a relay with no broker in it."`
}

type benchRunCommand struct {
	URLs []string `arg:"" name:"url" help:"Brokers to measure, as [label=]scheme://[user:password@]host[:port][/vhost]."`

	Flags benchFlags `kong:"embed,set='duration=2s',set='warmup=500ms',set='repeats=1'"`
}

type benchReportCommand struct {
	Results string `arg:"" help:"A file that --save has written as JSON."`

	Output benchOutput `embed:""`
}

// benchFlags say what to measure, and how.
type benchFlags struct {
	Scenarios string        `short:"f" placeholder:"FILE" help:"A file of workloads and goals. Without --workload, all of them run."`
	Workload  []string      `short:"w" placeholder:"NAME" help:"Workloads to run, or the groups core, features, width and load. The default is core."`
	Duration  time.Duration `short:"d" default:"${duration}" help:"How long each run is timed."`
	Warmup    time.Duration `default:"${warmup}" help:"How long each run goes before it is timed."`
	Repeats   int           `short:"r" default:"${repeats}" help:"Runs of each workload on each broker. The median is reported."`
	Timeout   time.Duration `default:"10s" help:"The longest wait for a broker."`
	PID       []int         `name:"pid" help:"The process of each broker, or 0, to report its CPU time, and its memory under a backlog or delays."`
	CPUs      []int         `name:"cpus" placeholder:"A,B,C" help:"The CPUs to dial the declaring, publishing and consuming connections from."`
	PublishAt string        `placeholder:"HOST:PORT" help:"Connect the publishers to this other node of the broker's cluster."`
	ConsumeAt string        `placeholder:"HOST:PORT" help:"Connect the consumers to this one."`
	CA        string        `name:"ca" placeholder:"FILE" help:"The authorities, as PEM, that sign the certificates of amqps brokers. The default is the host's."`

	Output benchOutput `embed:""`
	Load   benchLoad   `embed:"" group:"Load (changes the chosen workloads; without --workload, describes a run from direct-16)"`
}

type benchOutput struct {
	JSON bool     `name:"json" help:"Print JSON in place of a table."`
	Save []string `placeholder:"FILE" sep:"none" help:"Write the results to a file too: .json, .html, .svg, or .txt for Go's benchmark format. Repeat for more."`
}

// benchLoad is [bench.Overrides] with flags.
type benchLoad struct {
	Via        *string        `placeholder:"SCHEME" help:"Which of the URLs that share a label to use. The default is the first."`
	Exchange   *string        `placeholder:"TYPE" help:"direct, fanout, topic or headers."`
	Bindings   *int           `placeholder:"N" help:"Bindings of a topic or headers exchange."`
	Size       *int           `placeholder:"BYTES" help:"Size of a body, from 8."`
	Rate       *int           `placeholder:"N" help:"Publishes a second, which also measures latency. 0 is unpaced."`
	Count      *int           `placeholder:"N" help:"Messages in a backlog, or idle connections."`
	Delay      *time.Duration `placeholder:"TIME" help:"The delay of a delayed message, or the longest of random ones."`
	Publishers *int           `placeholder:"N" help:"Publishing connections."`
	Consumers  *int           `placeholder:"N" help:"Consuming connections."`
	Queues     *int           `placeholder:"N" help:"Queues."`
	Batch      *int           `placeholder:"N" help:"The most messages in one write. 0 fills about 128 KiB."`
	Window     *int           `placeholder:"N" help:"Deliveries in flight. 0 adapts to the broker."`
	Prefetch   *int           `placeholder:"N" help:"Unacknowledged deliveries for each consumer. 0 is unlimited."`
	Confirms   *bool          `negatable:"" help:"Ask for publisher confirms."`
	Acks       *bool          `negatable:"" help:"Send an ack frame for each delivery."`
	Persistent *bool          `negatable:"" help:"Persistent messages in durable queues."`
}

// Help is what kong shows below the summary.
func (*benchRunCommand) Help() string {
	return "Schemes: " + strings.Join(bench.Schemes(), ", ") + ".\n\nWorkloads: " + strings.Join(bench.WorkloadNames(), ", ") + "."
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

// Run shows saved results.
func (c *benchReportCommand) Run() error {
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
	workloads, err := scenarios.Select(c.Workload, bench.Overrides(c.Load))
	if err != nil {
		return err
	}
	options := bench.Options{Warmup: c.Warmup, Duration: c.Duration, Repeats: c.Repeats, Timeout: c.Timeout, PublishAt: c.PublishAt, ConsumeAt: c.ConsumeAt}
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

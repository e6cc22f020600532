package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/lepusmq/lepus/bench"
)

type benchCommand struct {
	Run   benchRunCommand   `cmd:"" default:"withargs" help:"Measure brokers side by side. The word run may be left out."`
	Relay benchRelayCommand `cmd:"" help:"Run the ceiling: a relay with no broker in it."`
}

type benchRunCommand struct {
	URLs []string `arg:"" name:"url" help:"Brokers to measure, as [label=]scheme://[user:password@]host[:port][/vhost]."`

	Workload []string      `short:"w" placeholder:"NAME" help:"Workloads to run, or the groups core, features, width and load. The default is core."`
	Duration time.Duration `short:"d" default:"2s" help:"How long each run is timed."`
	Warmup   time.Duration `default:"500ms" help:"How long each run goes before it is timed."`
	Repeats  int           `short:"r" default:"1" help:"Runs of each workload on each broker. The median is reported."`
	Timeout  time.Duration `default:"10s" help:"The longest wait for a broker."`
	PID      []int         `name:"pid" help:"The process of each broker, or 0, to report its CPU time, and its memory under a backlog or delays."`
	CPUs     []int         `name:"cpus" placeholder:"A,B,C" help:"The CPUs to dial the declaring, publishing and consuming connections from."`
	CA       string        `name:"ca" placeholder:"FILE" help:"The authorities, as PEM, that sign the certificates of amqps brokers. The default is the host's."`
	JSON     bool          `name:"json" help:"Print JSON in place of a table."`

	Load benchLoad `embed:"" group:"Load (changes the chosen workloads; without --workload, describes a run from direct-16)"`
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

// Run measures the brokers and prints the report, even a partial one.
func (c *benchRunCommand) Run(ctx context.Context) error {
	targets, err := bench.ParseTargets(c.URLs, c.PID)
	if err == nil && c.CA != "" {
		err = bench.Trust(targets, c.CA)
	}
	if err != nil {
		return err
	}
	workloads, err := bench.Select(c.Workload, bench.Overrides(c.Load))
	if err != nil {
		return err
	}
	options := bench.Options{Warmup: c.Warmup, Duration: c.Duration, Repeats: c.Repeats, Timeout: c.Timeout}
	if len(c.CPUs) == 3 {
		options.DialCPUs = &bench.DialCPUs{Declare: c.CPUs[0], Publish: c.CPUs[1], Consume: c.CPUs[2]}
	} else if c.CPUs != nil {
		return errors.New("--cpus needs three: for the declaring, the publishing and the consuming connections")
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = progressLine()
	}

	report, err := bench.Run(ctx, targets, workloads, options)
	if options.Progress != nil {
		fmt.Fprint(os.Stderr, eraseLine)
	}
	if report == nil {
		return err
	}
	return cmp.Or(c.print(report), err, report.Err())
}

func (c *benchRunCommand) print(report *bench.Report) error {
	if !c.JSON {
		return report.WriteTable(os.Stdout)
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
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

package main

import (
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus/bench"
	"github.com/lepusmq/lepus/netio/cli"
)

// benchFlags say what to measure, and how.
type benchFlags struct {
	Scenarios, CA string
	Workload      []string
	PID, CPUs     []int
	Options       bench.Options
	Output        benchOutput
	Load          bench.Overrides
}

// bind takes the duration, the warm-up and the repeats from defaults.
func (c *benchFlags) bind(flags *pflag.FlagSet, defaults bench.Options) {
	flags.StringVarP(&c.Scenarios, "scenarios", "f", "", "A `FILE` of workloads and goals. Without --workload, all of them run.")
	flags.FuncP("workload", "w", "The `NAMES`, with commas, of workloads to run, or of the groups core, features, width and load. The default is core.", commaList(&c.Workload))
	flags.DurationVarP(&c.Options.Duration, "duration", "d", defaults.Duration, "The `TIME` for which each run is timed.")
	flags.DurationVar(&c.Options.Warmup, "warmup", defaults.Warmup, "The `TIME` that each run goes before it is timed.")
	flags.IntVarP(&c.Options.Repeats, "repeats", "r", defaults.Repeats, "Run each workload `N` times on each broker. The median is reported.")
	flags.DurationVar(&c.Options.Timeout, "timeout", 10*time.Second, "The longest `TIME` to wait for a broker.")
	flags.IntSliceVar(&c.PID, "pid", nil, "The brokers' `PIDS`, with commas and 0 for none, to report their CPU time, and their memory under a backlog or delays.")
	flags.IntSliceVar(&c.CPUs, "cpus", nil, "Dial the declaring, publishing and consuming connections from the CPUs `A,B,C`.")
	flags.StringVar(&c.Options.PublishAt, "publish-at", "", "Connect the publishers to `HOST:PORT`, another node of the broker's cluster.")
	flags.StringVar(&c.Options.ConsumeAt, "consume-at", "", "Connect the consumers to `HOST:PORT`.")
	flags.StringVar(&c.CA, "ca", "", "A PEM `FILE` of the authorities that sign the certificates of amqps brokers. The default is the host's.")
	c.Output.bind(flags)
	addGroup(flags, "Load (changes the chosen workloads; without --workload, describes a run from direct-16)", loadFlags(&c.Load))
}

func loadFlags(o *bench.Overrides) *pflag.FlagSet {
	flags := cli.NewFlagSet()
	flags.Func("via", "Of the URLs that share a label, use the one with this `SCHEME`. The default is the first.", optional(&o.Via, parseText))
	flags.Func("exchange", "The `TYPE` of exchange: direct, fanout, topic or headers.", optional(&o.Exchange, parseText))
	flags.Func("bindings", "`N` bindings of a topic or headers exchange.", optional(&o.Bindings, strconv.Atoi))
	flags.Func("size", "The `BYTES` in a body, from 8.", optional(&o.Size, strconv.Atoi))
	flags.Func("rate", "`N` publishes a second, which also measures latency. 0 is unpaced.", optional(&o.Rate, strconv.Atoi))
	flags.Func("count", "`N` messages in a backlog, or idle connections.", optional(&o.Count, strconv.Atoi))
	flags.Func("delay", "The `TIME` by which a message is delayed, or the longest of random ones.", optional(&o.Delay, time.ParseDuration))
	flags.Func("publishers", "`N` publishing connections.", optional(&o.Publishers, strconv.Atoi))
	flags.Func("consumers", "`N` consuming connections.", optional(&o.Consumers, strconv.Atoi))
	flags.Func("queues", "`N` queues.", optional(&o.Queues, strconv.Atoi))
	flags.Func("batch", "At most `N` messages in one write. 0 fills about 128 KiB.", optional(&o.Batch, strconv.Atoi))
	flags.Func("window", "`N` deliveries in flight. 0 adapts to the broker.", optional(&o.Window, strconv.Atoi))
	flags.Func("prefetch", "`N` unacknowledged deliveries for each consumer. 0 is unlimited.", optional(&o.Prefetch, strconv.Atoi))
	negatable(flags, &o.Confirms, "confirms", "Ask for publisher confirms.")
	negatable(flags, &o.Acks, "acks", "Send an ack frame for each delivery.")
	negatable(flags, &o.Persistent, "persistent", "Persistent messages in durable queues.")
	return flags
}

type benchOutput struct {
	JSON bool
	Save []string
}

func (o *benchOutput) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&o.JSON, "json", false, "Print JSON in place of a table.")
	flags.StringArrayVar(&o.Save, "save", nil, "Write the results to a `FILE` too: .json, .html, .svg, or .txt for Go's benchmark format. Repeat for more.")
}

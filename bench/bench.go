// Package bench is a load generator for message brokers, with a driver for each protocol.
//
// The goroutine that calls [Run] does all the work, spinning over non-blocking
// sockets, and allocates nothing for a message. Every delivery and confirm is
// checked: a run gives a figure only if nothing was lost, doubled, reordered,
// misrouted or changed.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Options say how to measure, whatever the workload.
type Options struct {
	// Each run has a Warmup, and is then timed for a Duration.
	Warmup, Duration time.Duration
	// Repeats is how many runs each workload gets on each broker.
	Repeats int
	// Timeout limits each wait for the broker.
	Timeout time.Duration
	// DialCPUs, unless nil, says where to connect from.
	DialCPUs *DialCPUs
	// PublishAt and ConsumeAt, unless empty, are the host:port of other nodes of the broker's cluster, for those connections.
	PublishAt, ConsumeAt string
	// Progress, unless nil, is called on the generator's thread, up to twenty times a second while it is timing.
	Progress func(Progress)
}

// DialCPUs are the CPUs on which the generator dials each kind of connection.
// Over loopback, that is the CPU on which the broker's kernel receives it.
type DialCPUs struct{ Declare, Publish, Consume int }

// Progress is the state of the current run.
type Progress struct {
	Workload, Broker, Phase string
	Run, Runs               int     // Run counts from 1
	Rate                    float64 // a second, lately
}

func (o *Options) validate() error {
	const longest = 30 * 24 * time.Hour
	switch {
	case o.Duration <= 0 || o.Duration > longest:
		return fmt.Errorf("--duration must be above 0 and at most %v", longest)
	case o.Warmup < 0 || o.Warmup > longest:
		return fmt.Errorf("--warmup must be from 0 to %v", longest)
	case o.Timeout <= 0 || o.Timeout > longest:
		return fmt.Errorf("--timeout must be above 0 and at most %v", longest)
	}
	if c := o.DialCPUs; c != nil {
		for _, cpu := range []int{c.Declare, c.Publish, c.Consume} {
			if cpu < 0 {
				return fmt.Errorf("--cpus: there is no CPU %d", cpu)
			} else if err := onCPU(cpu, func() error { return nil }); err != nil {
				return fmt.Errorf("--cpus: %w", err)
			}
		}
	}
	return within("repeats", o.Repeats, 1, 1000)
}

// Run measures each workload on each broker. A repeat goes through all workloads, and in each the brokers take turns,
// in reverse in the next repeat. So a slow drift in the machine's speed affects all figures alike.
//
// A failure ends only its own cell; see [Report.Err]. Run returns an error for
// bad arguments, and, with the report so far, when ctx ends.
func Run(ctx context.Context, targets []Target, workloads []Workload, options Options) (*Report, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	if len(targets) == 0 {
		return nil, errors.New("there is no broker to measure")
	}
	for _, w := range workloads {
		if err := w.validate(); err != nil {
			return nil, fmt.Errorf("workload %s: %w", w.Name, err)
		} else if !slices.ContainsFunc(targets, w.runsOn) {
			return nil, fmt.Errorf("workload %s: no broker has one of the labels %s", w.Name, w.Brokers)
		}
	}
	cpus := DialCPUs{anyCPU, anyCPU, anyCPU}
	if options.DialCPUs != nil {
		cpus = *options.DialCPUs
	}
	report := newReport(targets, &options)
	progress := Progress{Runs: len(workloads) * options.Repeats * len(targets)}
	for repeat := range options.Repeats {
		for row, w := range workloads {
			if repeat == 0 {
				report.addRow(w)
			}
			cells, shared := report.Rows[row].Cells, sync.OnceValue(func() routing { return newRouting(w) })
			for i := range targets {
				if repeat%2 == 1 {
					i = len(targets) - 1 - i
				}
				target := targets[i]
				progress.Workload, progress.Broker = w.Name, target.Label
				if progress.Run++; !w.runsOn(target) || cells[i].Error+cells[i].Unsupported != "" || w.Kind == Idle && repeat > 0 {
					continue
				}
				r := run{workload: w, options: &options, cpus: cpus, progress: progress, shared: shared}
				sample, err := r.against(ctx, target)
				if ctx.Err() != nil {
					return report, fmt.Errorf("interrupted in %s on %s: %w", w.Name, target.Label, cmp.Or(err, ctx.Err()))
				}
				cells[i].add(sample, err)
			}
		}
	}
	return report, nil
}

// A run is one measurement of one workload on one broker.
type run struct {
	workload Workload
	options  *Options
	cpus     DialCPUs
	progress Progress
	dialer   *dialer
	// These are the dialer, unless publishers or consumers use another URL.
	publishDialer, consumeDialer *dialer
	driver                       driver
	topology                     topology
	routing                      routing
	shared                       func() routing // makes the routing once for all brokers
}

func (r *run) against(ctx context.Context, target Target) (sample Sample, err error) {
	if r.show("setting up", 0); target.build != nil {
		err = target.build.serve(ctx, r.workload, r.options.Timeout, func(started Target) error {
			sample, err = r.against(ctx, started)
			return err
		})
		return sample, err
	}
	if target, err = target.via(r.workload.Via); err != nil {
		return Sample{}, err
	}
	r.dialer, r.topology = newDialer(target, r.options.Timeout), newTopology(r.workload)
	var publishErr, consumeErr error
	r.publishDialer, publishErr = r.dialerAt(r.options.PublishAt)
	r.consumeDialer, consumeErr = r.dialerAt(r.options.ConsumeAt)
	if err := cmp.Or(publishErr, consumeErr); err != nil {
		return Sample{}, err
	}
	if r.driver, err = schemes[target.scheme].drive(r); err != nil {
		return Sample{}, err
	}
	switch r.workload.Kind {
	case Connections:
		return r.connections(ctx)
	case Binds:
		return r.binds(ctx)
	case Declares:
		return r.declares(ctx)
	case Idle:
		return r.idle(ctx)
	default:
		return r.deliveries(ctx)
	}
}

// dialerAt returns that of another node, if there is one.
func (r *run) dialerAt(address string) (*dialer, error) {
	if address == "" {
		return r.dialer, nil
	}
	target := r.dialer.target
	node, err := parseTarget(target.scheme + "://" + address)
	if err != nil || strings.ContainsAny(address, "@/") || r.workload.Kind != Deliveries && r.workload.Kind != Backlog {
		return nil, errors.New("--publish-at and --consume-at take a host and port, and are for flows and backlogs")
	}
	if target.host, target.port = node.host, node.port; target.tls != nil {
		target.tls = target.tls.Clone()
		target.tls.ServerName = node.host
	}
	return newDialer(target, r.options.Timeout), nil
}

// timed calls work for the warm-up and again for the part that counts. work returns how much it got done.
// The warm-up is longer by any delay, since deliveries reach their full rate only then.
func (r *run) timed(work func(phase string, d time.Duration) (uint64, error)) (Sample, error) {
	if _, err := work("warming up", r.options.Warmup+r.workload.Delay); err != nil {
		return Sample{}, err
	}
	cpuBefore, beforeErr := processTime(r.dialer.target.PID)
	start := time.Now()
	count, err := work("measuring", r.options.Duration)
	elapsed := time.Since(start)
	cpuAfter, afterErr := processTime(r.dialer.target.PID)
	sample := Sample{Rate: float64(count) / elapsed.Seconds()}
	if count > 0 {
		sample.CPU = float64(cpuAfter-cpuBefore) / 1e3 / float64(count)
	}
	return sample, cmp.Or(err, beforeErr, afterErr)
}

func (r *run) show(phase string, rate float64) {
	if r.options.Progress != nil {
		r.progress.Phase, r.progress.Rate = phase, rate
		r.options.Progress(r.progress)
	}
}

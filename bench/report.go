package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Report is the outcome of [Run]. Its JSON form is the output of `lepus bench --json`.
type Report struct {
	Started         time.Time `json:"started"`
	Machine         Machine   `json:"machine"`
	Repeats         int       `json:"repeats"`
	WarmupSeconds   float64   `json:"warmup_seconds"`
	DurationSeconds float64   `json:"duration_seconds"`
	Brokers         []string  `json:"brokers"`
	Rows            []Row     `json:"rows"`
	// Goals are shown beside the figures, and fail nothing.
	Goals []Goal `json:"goals,omitempty"`
	// Gate is there if this is a comparison, of an old broker and a new.
	Gate *Gate `json:"gate,omitempty"`
}

// A Row is one workload, with a cell for each broker.
type Row struct {
	Workload Workload `json:"workload"`
	Cells    []Cell   `json:"cells"`
}

// A Cell is the runs of one workload on one broker.
type Cell struct {
	Broker string `json:"broker"`
	// Median has the median of each figure. It is nil if a run failed or none was made.
	Median  *Sample  `json:"median,omitempty"`
	Samples []Sample `json:"samples,omitempty"`
	Error   string   `json:"error,omitempty"`
	// Unsupported says why the broker cannot run the workload, which is no failure.
	Unsupported string `json:"unsupported,omitempty"`
}

// A Sample is the figures of one run.
type Sample struct {
	// Rate is what the workload's [Kind] counts, a second. For a [Backlog], that is deliveries while it drains.
	Rate float64 `json:"per_second"`
	// PublishRate is the confirmed publishes a second while a [Backlog] grows.
	PublishRate float64 `json:"publishes_per_second,omitempty"`
	// PeakRSS is the broker's most resident memory in bytes, if its process is known and it had a backlog or delays.
	PeakRSS float64 `json:"broker_peak_rss_bytes,omitempty"`
	// CPU is the broker's time for each of those in microseconds, if its process is known.
	CPU float64 `json:"broker_cpu_us,omitempty"`
	// Changes is the binds and unbinds a second, if bindings changed meanwhile.
	Changes float64 `json:"binding_changes_per_second,omitempty"`
	// Rest is the whole result of [Idle].
	Rest *Rest `json:"rest,omitempty"`
	// Latency is there if the run was paced and the broker kept up.
	Latency *Latency `json:"latency_us,omitempty"`
	// Curve has the latency at the percentiles 1, 25, 50, 75, 90, 95, 99, 99.5, 99.9, 99.95 and 99.99.
	Curve []float64 `json:"latency_curve_us,omitempty"`
	// Behind says that the broker could not keep the pace.
	Behind bool `json:"behind,omitempty"`
	// Note is anything else that a reader of the figures must know.
	Note string `json:"note,omitempty"`
}

// Rest is what a broker costs while it does nothing.
type Rest struct {
	RSS           float64 `json:"rss_bytes"`
	CPUShare      float64 `json:"cpu_share"` // of one CPU
	ConnectionRSS float64 `json:"connection_rss_bytes"`
}

func newReport(targets []Target, o *Options) *Report {
	r := &Report{Started: time.Now().UTC().Truncate(time.Second), Machine: thisMachine(), Repeats: o.Repeats,
		WarmupSeconds: o.Warmup.Seconds(), DurationSeconds: o.Duration.Seconds()}
	for _, t := range targets {
		r.Brokers = append(r.Brokers, t.Label)
	}
	return r
}

func (r *Report) addRow(w Workload) (cells []Cell) {
	for _, broker := range r.Brokers {
		cells = append(cells, Cell{Broker: broker})
	}
	r.Rows = append(r.Rows, Row{w, cells})
	return cells
}

// Err returns an error if any cell failed, or any figure regressed.
func (r *Report) Err() error {
	failed := 0
	for _, row := range r.Rows {
		for _, cell := range row.Cells {
			if cell.Error != "" {
				failed++
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d measurements failed", failed, len(r.Rows)*len(r.Brokers))
	}
	for _, c := range r.changes() {
		if c.verdict == regressed {
			return fmt.Errorf("%s has regressed in %s", r.Brokers[1], c.row.Workload.Name)
		}
	}
	return nil
}

func (c *Cell) add(s Sample, err error) {
	if reason, ok := errors.AsType[unsupported](err); ok {
		c.Unsupported = string(reason)
		return
	} else if err != nil {
		c.Error, c.Median = err.Error(), nil
		return
	}
	c.Samples = append(c.Samples, s)
	m := Sample{
		Rate: median(c.Samples, func(s Sample) float64 { return s.Rate }),
		CPU:  median(c.Samples, func(s Sample) float64 { return s.CPU }),

		PublishRate: median(c.Samples, func(s Sample) float64 { return s.PublishRate }),
		Changes:     median(c.Samples, func(s Sample) float64 { return s.Changes }),
		Rest:        s.Rest, // it is measured once, since a second run would find the first one's memory
		PeakRSS:     median(c.Samples, func(s Sample) float64 { return s.PeakRSS }),
	}
	timed, behind := 0, 0
	for _, s := range c.Samples {
		if m.Note = cmp.Or(m.Note, s.Note); s.Behind {
			behind++
		} else if s.Latency != nil {
			timed, m.Curve = timed+1, slices.Clone(s.Curve)
		}
	}
	if m.Behind = 2*behind >= len(c.Samples); timed > behind {
		// A run that fell behind ranks as slower than any other.
		ranked := slices.DeleteFunc(slices.Clone(c.Samples), func(s Sample) bool { return s.Latency == nil && !s.Behind })
		latency := func(of func(Sample) float64) float64 {
			return median(ranked, func(s Sample) float64 {
				if s.Behind {
					return math.Inf(1)
				}
				return of(s)
			})
		}
		m.Latency = &Latency{
			P50:  latency(func(s Sample) float64 { return s.Latency.P50 }),
			P99:  latency(func(s Sample) float64 { return s.Latency.P99 }),
			P999: latency(func(s Sample) float64 { return s.Latency.P999 }),
			Max:  latency(func(s Sample) float64 { return s.Latency.Max }),
		}
		for i := range m.Curve {
			m.Curve[i] = latency(func(s Sample) float64 { return s.Curve[i] })
		}
	} else {
		m.Curve = nil
	}
	if behind > 0 && !m.Behind {
		m.Note = cmp.Or(m.Note, fmt.Sprintf("fell behind in %d of %d runs", behind, len(c.Samples)))
	}
	c.Median = &m
}

func median[T any](items []T, figure func(T) float64) float64 {
	var values []float64
	for _, item := range items {
		values = append(values, figure(item))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

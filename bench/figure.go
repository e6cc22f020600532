package bench

import (
	"slices"
	"strings"
)

// A metric is one of the numbers in a [Sample].
type metric struct {
	key   string // in a scenario file
	title string // in a table
	unit  string // in Go's benchmark format
	// higher says that more is better.
	higher bool
	// of returns 0 where it was not measured.
	of func(*Sample) float64
}

func ofLatency(of func(*Latency) float64) func(*Sample) float64 {
	return func(s *Sample) float64 { return ofPart(s.Latency, of) }
}

func ofRest(of func(*Rest) float64) func(*Sample) float64 {
	return func(s *Sample) float64 { return ofPart(s.Rest, of) }
}

func ofPart[T any](part *T, of func(*T) float64) float64 {
	if part == nil {
		return 0
	}
	return of(part)
}

// metrics returns those that a workload's samples may have, starting with the one that always shows.
func (w Workload) metrics() []metric {
	rate := metric{"rate", string(w.Kind) + "/s", string(w.Kind) + "/s", true, func(s *Sample) float64 { return s.Rate }}
	all, late := []metric{rate}, ""
	switch {
	case w.Kind == Idle:
		return []metric{
			{"rest-mib", "MiB at rest", "rest-MiB", false, ofRest(func(r *Rest) float64 { return r.RSS / (1 << 20) })},
			{"rest-cpu", "% CPU at rest", "rest-CPU-%", false, ofRest(func(r *Rest) float64 { return r.CPUShare * 100 })},
			{"connection-kib", "KiB a connection", "KiB/connection", false, ofRest(func(r *Rest) float64 { return r.ConnectionRSS / (1 << 10) })},
		}
	case w.Kind == Backlog:
		rate.title, rate.unit = "deliveries/s", "deliveries/s"
		all = []metric{{"publish-rate", "publishes/s", "publishes/s", true, func(s *Sample) float64 { return s.PublishRate }}, rate}
	case w.Delay > 0:
		late = " late"
	}
	latency := func(key string, of func(*Latency) float64) metric {
		return metric{key, key + late + " µs", key + "-us", false, ofLatency(of)}
	}
	if w.Rate > 0 {
		all = append(all,
			latency("p50", func(l *Latency) float64 { return l.P50 }),
			latency("p99", func(l *Latency) float64 { return l.P99 }),
			latency("p99.9", func(l *Latency) float64 { return l.P999 }),
			latency("max", func(l *Latency) float64 { return l.Max }))
	}
	return append(all,
		metric{"changes", "binding changes/s", "changes/s", true, func(s *Sample) float64 { return s.Changes }},
		metric{"cpu", "CPU µs each", "broker-us/op", false, func(s *Sample) float64 { return s.CPU }},
		metric{"peak-mib", "peak RSS MiB", "peak-MiB", false, func(s *Sample) float64 { return s.PeakRSS / (1 << 20) }})
}

func (w Workload) metric(key string) (metric, bool) {
	all := w.metrics()
	if at := slices.IndexFunc(all, func(m metric) bool { return m.key == key }); at >= 0 {
		return all[at], true
	}
	return metric{}, false
}

// A figure is one line of a row. Its value is 0 where it was not measured.
type figure struct {
	name  string
	value func(broker int) float64
}

// figure returns a line that shows one metric of each cell's median.
func (row Row) figure(m metric) figure {
	return figure{m.title, func(broker int) float64 { return ofPart(row.Cells[broker].Median, m.of) }}
}

func (r *Report) row(workload string) (Row, bool) {
	if at := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Workload.Name == workload }); at >= 0 {
		return r.Rows[at], true
	}
	return Row{}, false
}

func (r *Report) figures(row Row) (all []figure) {
	w := row.Workload
	for _, m := range w.metrics() {
		all = append(all, row.figure(m))
		// At a set pace, the ratio would be 1 whatever the feature costs.
		if plain, ok := r.row(w.Baseline); ok && m.key == "rate" && w.Rate == 0 {
			with, without := row.figure(m), plain.figure(m)
			name, _, _ := strings.Cut(w.Baseline, " ")
			all = append(all, figure{"÷ " + name, func(broker int) float64 {
				if base := without.value(broker); base > 0 {
					return with.value(broker) / base
				}
				return 0
			}})
		}
	}
	return all
}

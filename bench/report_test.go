package bench

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"
)

func TestTableShowsMediansRatiosAndFailures(t *testing.T) {
	report := &Report{Brokers: []string{"a", "b"}}
	cells := report.addRow(Workload{Name: "flat", Kind: Deliveries})
	for _, rate := range []float64{9e6, 1e6, 2e6} {
		cells[0].add(Sample{Rate: rate, CPU: 0.25}, nil)
		cells[1].add(Sample{Rate: rate / 40}, nil)
	}
	cells = report.addRow(Workload{Name: "paced", Kind: Deliveries, Rate: 1000})
	cells[0].add(Sample{Rate: 1000, Latency: &Latency{1, 2, 3, 4}}, nil)
	cells[0].add(Sample{Rate: 1000, Latency: &Latency{10, 20, 30, 40}}, nil)
	cells[0].add(Sample{Rate: 10, Behind: true}, nil)
	cells[1].add(Sample{Rate: 500, Behind: true}, nil)
	cells = report.addRow(Workload{Name: "bind", Kind: Binds})
	cells[0].add(Sample{Rate: 999_999}, nil)
	cells[1].add(Sample{Rate: 5}, nil)
	cells[1].add(Sample{}, errors.New("refused"))

	const want = `workload   figure         a          b                a/b
flat       deliveries/s   2.00M      50.0k            40.0×
           CPU µs each    0.250      -                -
paced      deliveries/s   1000 [1]   500 behind [2]   2.00×
           p50 µs         10.0       -                -
           p99 µs         20.0       -                -
           p99.9 µs       30.0       -                -
           max µs         40.0       -                -
bind       binds/s        1.00M      FAILED [3]       -

[1] paced on a: fell behind in 1 of 3 runs
[2] paced on b: cannot keep up with 1000 publishes a second
[3] bind on b: refused
`
	var got strings.Builder
	if err := report.WriteTable(&got); err != nil || got.String() != want {
		t.Errorf("error %v with the table\n%s", err, &got)
	}
}

func TestAStallCountsAgainstEveryMessageThatItDelays(t *testing.T) {
	p := newPace(Workload{Rate: 1000, Publishers: 2}, &Options{Warmup: time.Second})
	const readAt = 2 * time.Second
	for publisher := range 2 {
		due := p.due(publisher, readAt-time.Microsecond)
		if due != 1000 || p.due(publisher, 0) != uint64(1-publisher) {
			t.Errorf("publisher %d has %d due at first and %d at last", publisher, p.due(publisher, 0), due)
		}
		for n := range due {
			if err := p.record(newMessageID(publisher, n), readAt); err != nil {
				t.Fatal(err)
			}
		}
	}
	got := p.latency()
	for _, pair := range [][2]float64{{got.P50, 500e3}, {got.P99, 990e3}, {got.P999, 999e3}, {got.Max, 1000e3}} {
		if math.Abs(pair[0]/pair[1]-1) > 0.002 {
			t.Errorf("got %v µs, want %v", pair[0], pair[1])
		}
	}
}

package bench

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

var usualGate = Gate{Confidence: 0.95, Tolerance: 0.05}

// synthetic is a comparison of 20 pairs in each of that many workloads, on a machine that drifts by a third, where
// runs scatter by 3% and one in twenty loses up to half. In the first workload the new broker's rate is times factor.
func synthetic(seed uint64, workloads int, factor float64, gate Gate) *Report {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &Report{Brokers: []string{"old", "new"}, Gate: &gate}
	for i := range workloads {
		cells := r.addRow(Workload{Name: "w" + strconv.Itoa(i), Kind: Deliveries})
		for range 20 {
			drift := 1 - random.Float64()/3
			for j, rate := range []float64{1e6, 1e6 * factor} {
				if rate *= drift * math.Exp(0.03*random.NormFloat64()); random.IntN(20) == 0 {
					rate *= 1 - random.Float64()/2
				}
				cells[j].Samples = append(cells[j].Samples, Sample{Rate: rate})
			}
		}
		factor = 1
	}
	return r
}

func TestTheGateFailsRealRegressionsOnly(t *testing.T) {
	const trials = 200
	for _, test := range []struct {
		name        string
		workloads   int
		factor      float64
		gate        Gate
		least, most int // failures
	}{
		{"a tenth slower", 1, 0.9, usualGate, 195, trials},
		{"a tenth slower in one of many", 13, 0.9, usualGate, 180, trials},
		{"the same", 13, 1, usualGate, 0, 1},
		{"the same, by the interval alone", 13, 1, Gate{Confidence: 0.95}, 0, trials / 20},
		{"within the tolerance", 1, 0.99, usualGate, 0, 1},
		{"faster", 1, 1.5, usualGate, 0, 0},
	} {
		failures := 0
		for seed := range uint64(trials) {
			if synthetic(seed, test.workloads, test.factor, test.gate).Err() != nil {
				failures++
			}
		}
		if failures < test.least || failures > test.most {
			t.Errorf("%s: %d of %d comparisons failed, want %d to %d", test.name, failures, trials, test.least, test.most)
		}
	}
}

func TestLatencyRegressesUpwards(t *testing.T) {
	timed := func(p50 float64) Sample { return Sample{Rate: 1, Latency: &Latency{p50, 99 * p50 * p50, 1, 1}} }
	for _, test := range []struct {
		older, newer Sample
		runs         int
		want         string
	}{
		{timed(10), timed(12), 6, "p50 µs 10.0 12.0 +20.0% +20.0% to +20.0% REGRESSED"},
		{timed(10), timed(8), 6, "-20.0% improved"},
		{timed(10), timed(10.4), 6, "+4.0% no clear change"},
		{timed(10), timed(12), 5, "+20.0% - too few runs"},
		{timed(10), Sample{Rate: 1, Behind: true}, 6, "REGRESSED"},
		{Sample{Rate: 1, Behind: true}, timed(10), 6, "improved"},
	} {
		r := &Report{Brokers: []string{"old", "new"}, Gate: &usualGate}
		cells := r.addRow(Workload{Name: "paced", Kind: Deliveries, Rate: 1})
		for range test.runs {
			cells[0].add(test.older, nil)
			cells[1].add(test.newer, nil)
		}
		if got := words(t, r.WriteTable); !strings.Contains(got, test.want) || (r.Err() != nil) != strings.HasSuffix(test.want, regressed) {
			t.Errorf("got %q and error %v, want %q", got, r.Err(), test.want)
		}
	}
}

func TestAComparisonThatCouldNotFailIsRefused(t *testing.T) {
	options := brief
	options.Repeats = 5
	for want, gate := range map[string]Gate{
		"--repeats must be at least 6": usualGate,
		"--confidence":                 {Confidence: 95},
		"--tolerance":                  {Confidence: 0.95, Tolerance: 5},
	} {
		_, err := Compare(t.Context(), [2]Target{}, coreWorkloads()[:1], options, gate, anyCPU)
		wantError(t, err, want)
	}
}

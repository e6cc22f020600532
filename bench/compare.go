package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// A Gate says what counts as a regression: a change for the worse whose
// confidence interval excludes no change, and whose median exceeds the tolerance.
type Gate struct {
	// Confidence is for all judged figures together, so more workloads do not raise more false alarms.
	Confidence float64 `json:"confidence"`
	Tolerance  float64 `json:"tolerance"`
}

func (g Gate) validate() error {
	switch {
	case !(g.Confidence >= 0.5 && g.Confidence <= 0.999):
		return errors.New("--confidence must be from 0.5 to 0.999")
	case !(g.Tolerance >= 0 && g.Tolerance < 1):
		return errors.New("--tolerance must be at least 0 and below 1, such as 0.05")
	}
	return nil
}

// Compare measures two targets, the old and the new, from one CPU, and adds the gate to the report.
func Compare(ctx context.Context, targets [2]Target, workloads []Workload, options Options, gate Gate, cpu int) (report *Report, err error) {
	if err := gate.validate(); err != nil {
		return nil, err
	}
	// The widest interval runs from the least ratio to the greatest. It misses the median if all fall on one side.
	if least := int(math.Ceil(1 - math.Log2(1-gate.each(workloads)))); options.Repeats < least {
		return nil, fmt.Errorf("--repeats must be at least %d for that confidence in these workloads", least)
	}
	err = onCPU(cpu, func() (err error) {
		report, err = Run(ctx, targets[:], workloads, options)
		return err
	})
	if report != nil {
		report.Gate = &gate
	}
	return report, err
}

// judges reports whether a figure can fail a comparison. Tails are mostly the machine's
// own noise, and CPU time includes polling, so those are only shown.
func judges(w Workload, m metric) bool {
	return m.key == "p50" || m.key == "publish-rate" || m.key == "rate" && w.Rate == 0
}

// each returns the confidence for one figure, by Bonferroni's correction.
func (g Gate) each(workloads []Workload) float64 {
	judged := 0
	for _, w := range workloads {
		judged += len(slices.DeleteFunc(w.metrics(), func(m metric) bool { return !judges(w, m) }))
	}
	return 1 - (1-g.Confidence)/float64(max(judged, 1))
}

// The verdicts on a change.
const (
	regressed = "REGRESSED"
	improved  = "improved"
	unchanged = "no clear change"
	tooFew    = "too few runs"
)

// A change is how one figure differs between the old target and the new.
type change struct {
	row     Row
	metric  metric
	ratio   benchmath.Summary // new over old
	verdict string            // empty if it is not judged
}

// changes pairs each run with the other target's run beside it, so that drift cancels, and
// takes the median of their ratios. Its interval assumes nothing of their distribution.
func (r *Report) changes() (all []change) {
	if r.Gate == nil {
		return nil
	}
	var workloads []Workload
	for _, row := range r.Rows {
		workloads = append(workloads, row.Workload)
	}
	confidence := r.Gate.each(workloads)
	for _, row := range r.Rows {
		for _, m := range row.Workload.metrics() {
			judged, ratios := judges(row.Workload, m), row.ratios(m)
			if len(ratios) == 0 || !judged && m.key != "p99" && m.key != "cpu" {
				continue
			}
			c := change{row, m, benchmath.AssumeNothing.Summary(benchmath.NewSample(ratios, &benchmath.DefaultThresholds), confidence), ""}
			if judged {
				c.verdict = r.Gate.judge(c.ratio, m.higher)
			}
			all = append(all, c)
		}
	}
	return all
}

// behindRatio stands for the latency of a run that fell behind over that of one that did not. Only its rank counts.
const behindRatio = 1000

func (row Row) ratios(m metric) (all []float64) {
	older, newer := row.Cells[0].Samples, row.Cells[1].Samples
	for i := range min(len(older), len(newer)) {
		switch before, after := m.of(&older[i]), m.of(&newer[i]); {
		case m.key == "p50" && newer[i].Behind && !older[i].Behind:
			all = append(all, behindRatio)
		case m.key == "p50" && older[i].Behind && !newer[i].Behind:
			all = append(all, 1.0/behindRatio)
		case before > 0 && (after > 0 || m.higher):
			all = append(all, after/before)
		}
	}
	return all
}

func (g Gate) judge(ratio benchmath.Summary, higherIsBetter bool) string {
	rose, fell := ratio.Lo > 1 && ratio.Center > 1+g.Tolerance, ratio.Hi < 1 && ratio.Center < 1-g.Tolerance
	switch {
	case len(ratio.Warnings) > 0:
		return tooFew
	case !rose && !fell:
		return unchanged
	case rose == higherIsBetter:
		return improved
	}
	return regressed
}

// changeLines has a heading and a line for each change, or nothing.
func (r *Report) changeLines() (lines [][]string) {
	percent := func(ratio float64) string { return fmt.Sprintf("%+.1f%%", 100*(ratio-1)) }
	for _, c := range r.changes() {
		f, interval := c.row.figure(c.metric), "-"
		if len(c.ratio.Warnings) == 0 {
			interval = percent(c.ratio.Lo) + " to " + percent(c.ratio.Hi)
		}
		lines = append(lines, []string{c.row.Workload.Name, f.name, number(f.value(0), ""), number(f.value(1), ""), percent(c.ratio.Center), interval, c.verdict})
	}
	if lines == nil {
		return nil
	}
	return slices.Insert(lines, 0, []string{"workload", "figure", r.Brokers[0], r.Brokers[1], "change", fmt.Sprintf("%.4g%% interval", 100*r.Gate.Confidence), ""})
}

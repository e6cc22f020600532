package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Goal is a bound on one of the first broker's figures, or on its ratio to another broker's in the same report.
type Goal struct {
	Workload string  `json:"workload"`
	Figure   string  `json:"figure"`
	AtLeast  bool    `json:"at_least"` // or else at most
	Bound    float64 `json:"bound"`
	// Other, unless empty, is the broker whose figure in OtherWorkload divides it.
	Other         string `json:"other,omitempty"`
	OtherWorkload string `json:"other_workload"`
}

func parseGoal(w Workload, text string) (Goal, error) {
	words := strings.Fields(strings.NewReplacer(">=", " >= ", "<=", " <= ").Replace(strings.ToLower(text)))
	if len(words) < 3 || len(words) > 5 || words[1] != ">=" && words[1] != "<=" {
		return Goal{}, errors.New("want FIGURE >= NUMBER [BROKER [WORKLOAD]], or the same with <=")
	}
	g := Goal{Workload: w.Name, Figure: words[0], AtLeast: words[1] == ">=", OtherWorkload: w.Name}
	if _, ok := w.metric(g.Figure); !ok {
		var keys []string
		for _, m := range w.metrics() {
			keys = append(keys, m.key)
		}
		return g, fmt.Errorf("this workload's figures are %s", strings.Join(keys, ", "))
	}
	var err error
	if g.Bound, err = strconv.ParseFloat(words[2], 64); err != nil || !(g.Bound > 0) || math.IsInf(g.Bound, 0) {
		return g, fmt.Errorf("%q is not a number above 0, such as 0.5", words[2])
	}
	if len(words) > 3 {
		g.Other = words[3]
	}
	if len(words) > 4 {
		g.OtherWorkload = words[4]
	}
	return g, nil
}

// median returns a figure, and whether it was measured.
func (r *Report) median(workload string, broker int, key string) (float64, bool) {
	row, _ := r.row(workload)
	m, ok := row.Workload.metric(key)
	if !ok || broker < 0 || broker >= len(row.Cells) || row.Cells[broker].Median == nil {
		return 0, false
	}
	value := m.of(row.Cells[broker].Median)
	return value, value > 0 || row.Workload.Kind == Idle
}

// goalLines has a heading and a line for each goal whose workload was run, or nothing.
func (r *Report) goalLines() (lines [][]string) {
	for _, g := range r.Goals {
		row, ran := r.row(g.Workload)
		m, known := row.Workload.metric(g.Figure)
		if !ran || !known {
			continue
		}
		value, measured := r.median(g.Workload, 0, g.Figure)
		own, against, ratio, unit := row.text(row.figure(m), 0), "", "", ""
		if g.Other != "" {
			broker := slices.IndexFunc(r.Brokers, func(label string) bool { return strings.EqualFold(label, g.Other) })
			other, _ := r.median(g.OtherWorkload, broker, g.Figure)
			if against = g.Other; g.OtherWorkload != g.Workload {
				against += " in " + g.OtherWorkload
			}
			value, measured, unit = value/other, measured && other > 0, "×"
			against, ratio = against+": "+number(other, ""), number(value, unit)
		}
		bound, met := "≤ ", value <= g.Bound
		if g.AtLeast {
			bound, met = "≥ ", value >= g.Bound
		}
		verdict := "MISSED"
		if behind := row.Cells[0].Median != nil && row.Cells[0].Median.Behind; !measured && !behind {
			verdict = "not measured"
		} else if measured && met {
			verdict = "met"
		}
		lines = append(lines, []string{g.Workload, m.title, own, against, ratio, bound + strconv.FormatFloat(g.Bound, 'f', -1, 64) + unit, verdict})
	}
	if lines == nil {
		return nil
	}
	return slices.Insert(lines, 0, []string{"workload", "figure", r.Brokers[0], "against", "ratio", "goal", ""})
}

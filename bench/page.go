package bench

import (
	"cmp"
	_ "embed" // for the template
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
)

//go:embed page.html
var pageText string

// writePage writes one HTML file that needs no other, and no script.
func (r *Report) writePage(out io.Writer) error {
	page, err := template.New("").Parse(pageText)
	if err != nil {
		return err
	}
	drawn := func(plots []plot) (all template.HTML) {
		for _, p := range plots {
			all += template.HTML(p.svg(r.Brokers))
		}
		return all
	}
	figures, notes := r.figureLines()
	return page.Execute(out, map[string]any{
		"Report": r, "Method": r.method(), "Goals": r.goalLines(), "Changes": r.changeLines(), "Figures": figures, "Notes": notes,
		"Bars":        template.HTML(r.bars(func(w Workload) bool { return w.Rate == 0 }, "")),
		"Percentiles": drawn(r.percentilePlots()),
		"Loads":       drawn(r.loadPlots()),
	})
}

// writeHeadline writes the bars of the unpaced flows as an image.
func (r *Report) writeHeadline(out io.Writer) error {
	image := r.bars(func(w Workload) bool { return w.Rate == 0 && w.Kind == Deliveries }, r.method()+"\n"+r.Machine.String())
	if image == "" {
		return errors.New("no unpaced flow was measured, so there are no bars to draw")
	}
	_, err := io.WriteString(out, image)
	return err
}

func (r *Report) method() string {
	runs := "One run"
	if r.Repeats > 1 {
		runs = fmt.Sprintf("Medians of %d runs", r.Repeats)
	}
	return fmt.Sprintf("%s of %v s after %v s of warm-up, with the brokers taking turns and every delivery checked.", runs, r.DurationSeconds, r.WarmupSeconds)
}

// percentilePlots has one for each paced workload. Each further nine takes the same width.
func (r *Report) percentilePlots() (plots []plot) {
	for _, row := range r.Rows {
		p := plot{
			title: row.Workload.Name, across: "percentile", ticks: []float64{1, 2, 10, 100, 1000, 10_000},
			label: func(x float64) string { return fmt.Sprintf("%.4g", 100-100/x) },
		}
		for _, cell := range row.Cells {
			var line []point
			for i, percentile := range curvePercentiles {
				if cell.Median != nil && i < len(cell.Median.Curve) {
					line = append(line, point{100 / (100 - percentile), cell.Median.Curve[i]})
				}
			}
			p.lines = append(p.lines, line)
		}
		plots = append(plots, p)
	}
	return plots
}

// loadPlots has the median and the tail of each flow that was run at several paces. A line ends where its broker fell behind.
func (r *Report) loadPlots() (plots []plot) {
	var flows []Workload
	paces := map[Workload][]Row{}
	for _, row := range slices.SortedStableFunc(slices.Values(r.Rows), func(a, b Row) int { return cmp.Compare(a.Workload.Rate, b.Workload.Rate) }) {
		if flow := row.Workload; flow.Rate > 0 {
			if flow.Name, flow.Rate, flow.Brokers = "", 0, ""; paces[flow] == nil {
				flows = append(flows, flow)
			}
			paces[flow] = append(paces[flow], row)
		}
	}
	for _, flow := range flows {
		rows := paces[flow]
		if rows[0].Workload.Rate == rows[len(rows)-1].Workload.Rate {
			continue
		}
		for _, key := range []string{"p50", "p99"} {
			p := plot{title: key + " from " + rows[0].Workload.Name + " up", across: "publishes a second", label: round, lines: make([][]point, len(r.Brokers))}
			for _, row := range rows {
				m, _ := row.Workload.metric(key)
				p.ticks = append(p.ticks, float64(row.Workload.Rate))
				for i := 0; i < len(p.lines) && m.of != nil; i++ {
					p.lines[i] = append(p.lines[i], point{float64(row.Workload.Rate), row.figure(m).value(i)})
				}
			}
			plots = append(plots, p)
		}
	}
	return plots
}

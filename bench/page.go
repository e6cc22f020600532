package bench

import (
	_ "embed" // for the head of the page
	"errors"
	"fmt"
	"html"
	"io"
	"slices"
	"sort"
	"strings"
)

// markup is HTML that this package has written. A constant is taken for it, and a string is not.
type markup string

//go:embed page.html
var pageHead markup

type page struct{ strings.Builder }

// add is the one way into a page. Each value that is not markup is escaped, and stands for a %s.
func (p *page) add(format markup, values ...any) {
	escaped := make([]any, len(values))
	for i, value := range values {
		if _, ours := value.(markup); !ours {
			value = html.EscapeString(fmt.Sprint(value))
		}
		escaped[i] = value
	}
	fmt.Fprintf(p, string(format), escaped...)
}

// table takes the first line for the heading, and adds nothing without lines.
func (p *page) table(title string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	p.add("<h2>%s</h2>\n<table>\n", title)
	for i, line := range lines {
		p.add("<tr>")
		for _, cell := range line {
			switch {
			case i == 0:
				p.add("<th>%s</th>", cell)
			case cell == "MISSED" || cell == "REGRESSED":
				p.add(`<td class="bad">%s</td>`, cell)
			case cell == "met" || cell == "improved":
				p.add(`<td class="good">%s</td>`, cell)
			default:
				p.add("<td>%s</td>", cell)
			}
		}
		p.add("</tr>\n")
	}
	p.add("</table>\n")
}

// plots adds nothing if none has a line to draw.
func (p *page) plots(title, caption string, plots []plot, brokers []string) {
	var images markup
	for _, plot := range plots {
		images += markup(plot.svg(brokers))
	}
	if images != "" {
		p.add("<h2>%s</h2>\n<p>%s</p>\n<div>%s</div>\n", title, caption, images)
	}
}

// writePage writes one HTML file that needs no other, and no script.
func (r *Report) writePage(out io.Writer) error {
	var p page
	p.add("%s<p>%s. %s", pageHead, r.Started.Format("2 January 2006, 15:04 MST"), r.Machine)
	if r.Machine.Governor != "" {
		p.add(", governor %s", r.Machine.Governor)
	}
	p.add(".</p>\n<p>Generator %s, built with %s.</p>\n<p>%s</p>\n", r.Machine.Version, r.Machine.Go, r.method())
	p.table("Changes", r.changeLines())
	p.table("Goals", r.goalLines())
	if bars := r.bars(func(w Workload) bool { return w.Rate == 0 }, ""); bars != "" {
		p.add("<h2>Throughput</h2>\n%s\n", markup(bars))
	}
	p.plots("Latency against load", "A line ends where its broker could not keep the pace, or was not run.", r.loadPlots(), r.Brokers)
	p.plots("Latency by percentile", "From the time at which a message was due to be sent until it was read.", r.percentilePlots(), r.Brokers)
	figures, notes := r.figureLines()
	p.table("All figures", figures)
	for _, note := range notes {
		p.add("<p>%s</p>\n", note)
	}
	p.add("</html>\n")
	_, err := io.WriteString(out, p.String())
	return err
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
	byRate := slices.Clone(r.Rows)
	sort.SliceStable(byRate, func(i, j int) bool { return byRate[i].Workload.Rate < byRate[j].Workload.Rate })
	for _, row := range byRate {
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

package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A figure is one line of a row. Its value is 0 where it was not measured.
type figure struct {
	name  string
	value func(broker int) float64
}

// figure returns a line that shows one value of each cell's median.
func (row Row) figure(name string, of func(*Sample) float64) figure {
	return figure{name, func(broker int) float64 {
		if s := row.Cells[broker].Median; s != nil {
			return of(s)
		}
		return 0
	}}
}

func (r *Report) figures(row Row) []figure {
	w := row.Workload
	latency := func(name string, of func(*Latency) float64) figure {
		if w.Delay > 0 {
			name += " late"
		}
		return row.figure(name+" µs", func(s *Sample) float64 {
			if s.Latency == nil {
				return 0
			}
			return of(s.Latency)
		})
	}
	rate := func(s *Sample) float64 { return s.Rate }
	all := []figure{row.figure(string(w.Kind)+"/s", rate)}
	if w.Kind == Backlog {
		all = []figure{
			row.figure("publishes/s", func(s *Sample) float64 { return s.PublishRate }),
			row.figure("deliveries/s", rate),
		}
	}
	// At a set pace, the ratio would be 1 whatever the feature costs.
	if at := slices.IndexFunc(r.Rows, func(other Row) bool { return other.Workload.Name == w.Baseline }); at >= 0 && w.Rate == 0 {
		with, without := all[0], r.Rows[at].figure("", rate)
		plain, _, _ := strings.Cut(w.Baseline, " ")
		all = append(all, figure{"÷ " + plain, func(broker int) float64 {
			if base := without.value(broker); base > 0 {
				return with.value(broker) / base
			}
			return 0
		}})
	}
	return append(all,
		latency("p50", func(l *Latency) float64 { return l.P50 }),
		latency("p99", func(l *Latency) float64 { return l.P99 }),
		latency("p99.9", func(l *Latency) float64 { return l.P999 }),
		latency("max", func(l *Latency) float64 { return l.Max }),
		row.figure("CPU µs each", func(s *Sample) float64 { return s.CPU }),
		row.figure("peak RSS MiB", func(s *Sample) float64 { return s.PeakRSS / (1 << 20) }))
}

// WriteTable writes the medians, the ratio of the first broker's to each other's, and notes on the cells that need one.
func (r *Report) WriteTable(out io.Writer) error {
	heading := append([]string{"workload", "figure"}, r.Brokers...)
	for _, other := range r.Brokers[1:] {
		heading = append(heading, r.Brokers[0]+"/"+other)
	}
	lines := []string{strings.Join(heading, "\t")}
	var notes []string
	for _, row := range r.Rows {
		for i, f := range r.figures(row) {
			columns, measured := row.columns(f)
			if i > 0 {
				if measured {
					lines = append(lines, "\t"+f.name+"\t"+strings.Join(columns, "\t"))
				}
				continue
			}
			for j, cell := range row.Cells {
				if mark, note := cell.remark(row.Workload); note != "" {
					notes = append(notes, fmt.Sprintf("[%d] %s on %s: %s", len(notes)+1, row.Workload.Name, cell.Broker, note))
					columns[j] = strings.TrimPrefix(fmt.Sprintf("%s %s[%d]", columns[j], mark, len(notes)), "- ")
				}
			}
			lines = append(lines, row.Workload.Name+"\t"+f.name+"\t"+strings.Join(columns, "\t"))
		}
	}
	if len(notes) > 0 {
		lines = slices.Concat(lines, []string{""}, notes)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(lines, "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

// columns returns a figure for each broker, then the ratios.
func (row Row) columns(f figure) (columns []string, measured bool) {
	values := make([]float64, len(row.Cells))
	for i := range values {
		values[i] = f.value(i)
		columns = append(columns, number(values[i], ""))
	}
	for _, other := range values[1:] {
		columns = append(columns, number(values[0]/other, "×"))
	}
	return columns, slices.Max(values) > 0
}

func (c Cell) remark(w Workload) (mark, note string) {
	switch {
	case c.Error != "":
		return "FAILED ", c.Error
	case c.Unsupported != "":
		return "n/a ", c.Unsupported
	case c.Median == nil:
		return "", ""
	case c.Median.Behind:
		return "behind ", strings.TrimSuffix(fmt.Sprintf("cannot keep up with %d publishes a second; %s", w.Rate, c.Median.Note), "; ")
	case c.Median.Rate == 0 && c.Median.Note == "":
		return "none ", "nothing arrived in the timed part"
	}
	return "", c.Median.Note
}

// number gives three significant digits, and a dash for what is not a positive number.
func number(n float64, unit string) string {
	if !(n > 0) || math.IsInf(n, 0) {
		return "-"
	}
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64)
	switch {
	case n >= 1e6:
		n, unit = n/1e6, "M"+unit
	case n >= 1e4:
		n, unit = n/1e3, "k"+unit
	}
	return strconv.FormatFloat(n, 'f', max(2-int(math.Floor(math.Log10(n))), 0), 64) + unit
}

// String describes the progress on one line.
func (p Progress) String() string {
	line := fmt.Sprintf("%d/%d  %s on %s: %s", p.Run, p.Runs, p.Workload, p.Broker, p.Phase)
	if p.Rate > 0 {
		line += ", " + number(p.Rate, "/s")
	}
	return line
}

package bench

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// WriteTable writes the figures and the notes on them, or in a comparison the changes and the notes; then any goals.
func (r *Report) WriteTable(out io.Writer) error {
	lines, notes := r.figureLines()
	if changes := r.changeLines(); changes != nil {
		lines = changes
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	if notes != nil {
		lines = append(lines, nil, []string{strings.Join(notes, "\n")})
	}
	if goals := r.goalLines(); goals != nil {
		lines = append(append(lines, nil), goals...)
	}
	for _, line := range lines {
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	_ = table.Flush() // a Builder never fails
	_, err := io.WriteString(out, trailingSpace.ReplaceAllString(text.String(), ""))
	return err
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

// figureLines has a heading, the medians with the ratio of the first broker's to each other's, and notes on the cells that need one.
func (r *Report) figureLines() (lines [][]string, notes []string) {
	heading := append([]string{"workload", "figure"}, r.Brokers...)
	for _, other := range r.Brokers[1:] {
		heading = append(heading, r.Brokers[0]+"/"+other)
	}
	lines, numbers := append(lines, heading), map[string]int{}
	for _, row := range r.Rows {
		for i, f := range r.figures(row) {
			columns, measured := row.columns(f)
			if i > 0 {
				if measured {
					lines = append(lines, append([]string{"", f.name}, columns...))
				}
				continue
			}
			for j, cell := range row.Cells {
				if mark, note := cell.remark(row.Workload); note != "" {
					if cell.Unsupported == "" {
						note = fmt.Sprintf("%s on %s: %s", row.Workload.Name, cell.Broker, note)
					}
					if numbers[note] == 0 {
						numbers[note] = len(notes) + 1
						notes = append(notes, fmt.Sprintf("[%d] %s", len(notes)+1, note))
					}
					columns[j] = strings.TrimPrefix(fmt.Sprintf("%s %s[%d]", columns[j], mark, numbers[note]), "- ")
				}
			}
			lines = append(lines, append([]string{row.Workload.Name, f.name}, columns...))
		}
	}
	return lines, notes
}

// columns returns a figure for each broker, then the ratios.
func (row Row) columns(f figure) (columns []string, measured bool) {
	values := make([]float64, len(row.Cells))
	for i := range values {
		values[i] = f.value(i)
		columns = append(columns, row.text(f, i))
	}
	for _, other := range values[1:] {
		columns = append(columns, number(values[0]/other, "×"))
	}
	return columns, slices.ContainsFunc(columns, func(text string) bool { return text != "-" })
}

// text shows one broker's figure. Only at rest is 0 a measurement, and not the lack of one.
func (row Row) text(f figure, broker int) string {
	if row.Workload.Kind == Idle && row.Cells[broker].Median != nil && f.value(broker) <= 0 {
		return "0"
	}
	return number(f.value(broker), "")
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
	case c.Median.Rate == 0 && w.Kind != Idle && c.Median.Note == "":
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

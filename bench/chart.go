package bench

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
)

// colours are Okabe and Ito's, which stay apart for the colour-blind. A broker has the same one in every chart.
var colours = []string{"#0072b2", "#999999", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#d55e00", "#000000"}

func colour(broker int) string { return colours[broker%len(colours)] }

// A drawing is the inside of an SVG element.
type drawing struct{ strings.Builder }

func (d *drawing) add(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

// text is the one way for a name to enter a drawing.
func (d *drawing) text(x, y float64, attributes, text string) {
	fmt.Fprintf(d, `<text x="%.1f" y="%.1f" %s>`, x, y, attributes)
	_ = xml.EscapeText(d, []byte(text)) // a Builder never fails
	d.add("</text>")
}

const (
	bold     = `font-weight="600" font-size="14"`
	faint    = `fill="#59636e"`
	toLeft   = `text-anchor="end"`
	centred  = `text-anchor="middle"`
	panel    = 440.0 // the width of one chart
	lineStep = 20.0
)

// svg has its own background, so that it reads on a dark page too.
func (d *drawing) svg(width, height float64) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" `+
		`font-family="system-ui,sans-serif" font-size="12" fill="#1f2328">`+"\n"+`<rect width="100%%" height="100%%" rx="6" fill="#fff"/>`+"\n%[3]s</svg>\n",
		width, height, d.String())
}

// bars draws the rate of each broker in each row, two rows abreast and each on its own scale. It is empty without rows.
func (r *Report) bars(wanted func(Workload) bool, caption string) string {
	const labels, values = 100.0, 60.0
	var d drawing
	top, bottom, drawn := 0.0, 0.0, 0
	for _, row := range r.Rows {
		m, counted := row.Workload.metric("rate")
		if !counted || !wanted(row.Workload) {
			continue
		}
		f, most := row.figure(m), 0.0
		for i := range row.Cells {
			most = max(most, f.value(i))
		}
		if most <= 0 {
			continue
		} else if drawn%2 == 0 {
			top = bottom
		}
		x, y := float64(drawn%2)*panel, top+30
		d.text(x+16, y, bold, row.Workload.Name)
		d.text(x+panel-16, y, faint+" "+toLeft, f.name)
		for i, broker := range r.Brokers {
			if value := f.value(i); value > 0 {
				length := max(value/most*(panel-labels-values), 1)
				y += lineStep
				d.text(x+labels-8, y, toLeft, broker)
				d.add(`<rect x="%.1f" y="%.1f" width="%.1f" height="14" fill="%s"/>`, x+labels, y-11, length, colour(i))
				d.text(x+labels+length+6, y, "", number(value, ""))
			}
		}
		bottom, drawn = max(bottom, y+4), drawn+1
	}
	if drawn == 0 {
		return ""
	}
	for line := range strings.Lines(caption) {
		bottom += lineStep
		d.text(16, bottom+10, faint, strings.TrimSpace(line))
	}
	return d.svg(2*panel, bottom+24)
}

// A plot is a line for each broker over two logarithmic axes, of which the upright one is microseconds.
type plot struct {
	title, across string
	ticks         []float64
	label         func(x float64) string
	lines         [][]point // by broker
}

type point struct{ x, y float64 }

// svg is empty if no line has two points.
func (p plot) svg(brokers []string) string {
	const left, right, top, bottom = 56.0, panel - 28, 44.0, 244.0
	least, most := math.Inf(1), 0.0
	for i := range p.lines {
		p.lines[i] = slices.DeleteFunc(p.lines[i], func(at point) bool { return at.y <= 0 })
		for _, at := range p.lines[i] {
			least, most = min(least, at.y), max(most, at.y)
		}
	}
	if !slices.ContainsFunc(p.lines, func(line []point) bool { return len(line) > 1 }) {
		return ""
	}
	low, high := math.Floor(math.Log10(least)), math.Floor(math.Log10(most))+1
	first, last := math.Log(slices.Min(p.ticks)), math.Log(slices.Max(p.ticks))
	x := func(v float64) float64 { return left + (right-left)*(math.Log(v)-first)/(last-first) }
	y := func(v float64) float64 { return bottom - (bottom-top)*(math.Log10(v)-low)/(high-low) }

	var d drawing
	d.text(16, 26, bold, p.title)
	d.text(right, 26, faint+" "+toLeft, "µs")
	for power := low; power <= high; power++ {
		v := math.Pow(10, power)
		d.add(`<path d="M%.1f %.1fH%.1f" stroke="#d1d9e0"/>`, left, y(v), right)
		d.text(left-6, y(v)+4, faint+" "+toLeft, round(v))
	}
	for _, tick := range p.ticks {
		d.add(`<path d="M%.1f %.1fV%.1f" stroke="#eff2f5"/>`, x(tick), top, bottom)
		d.text(x(tick), bottom+16, faint+" "+centred, p.label(tick))
	}
	d.text((left+right)/2, bottom+34, faint+" "+centred, p.across)
	shown, legend := 0, 0.0
	for i, line := range p.lines {
		if len(line) == 0 {
			continue
		}
		var points []string
		for _, at := range line {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(at.x), y(at.y)))
			d.add(`<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"/>`, x(at.x), y(at.y), colour(i))
		}
		d.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour(i))
		column := left + float64(shown%3)*120
		shown, legend = shown+1, bottom+56+float64(shown/3)*lineStep
		d.add(`<rect x="%.1f" y="%.1f" width="12" height="4" fill="%s"/>`, column, legend-6, colour(i))
		d.text(column+18, legend, "", brokers[i])
	}
	return d.svg(panel, legend+14)
}

// round is [number] without trailing zeros.
func round(n float64) string {
	text := number(n, "")
	digits := strings.TrimRight(text, "kM")
	if !strings.Contains(digits, ".") {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + text[len(digits):]
}

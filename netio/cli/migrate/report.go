package migrate

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/lepusmq/lepus/netio/cli"
)

// mostNamed bounds the names that a line of the report gives.
const mostNamed = 8

// A report is what a migration cannot do as one would wish.
type report struct{ refused, different, left, obstacles remarks }

// remarks are reasons, in the order in which they came, and what each is true of.
type remarks struct {
	reasons  []string
	subjects map[string][]string
}

func (r *remarks) add(reason string, subjects ...string) {
	if r.subjects == nil {
		r.subjects = map[string][]string{}
	}
	if _, known := r.subjects[reason]; !known {
		r.reasons = append(r.reasons, reason)
	}
	r.subjects[reason] = append(r.subjects[reason], subjects...)
}

func (r *remarks) print(w io.Writer, title string) {
	if len(r.reasons) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
	}
	for _, reason := range r.reasons {
		fmt.Fprintf(w, "  - %s.\n", cli.Printable(strings.ToUpper(reason[:1])+strings.TrimSuffix(reason[1:], ".")))
		if subjects := r.subjects[reason]; len(subjects) > 0 {
			fmt.Fprintf(w, "      %s\n", cli.Printable(some(subjects)))
		}
	}
}

// some lists names, but only counts those beyond the first few.
func some(names []string) string {
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %s more", strings.Join(names[:mostNamed], ", "), grouped(len(names)-mostNamed))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// grouped writes a number with commas.
func grouped[T int | int64](n T) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func counted[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func (f figure) String() string {
	if !f.known {
		return "?"
	}
	return grouped(f.value)
}

// A table lines up its rows when it is flushed.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cli.Printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, "  "+strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// tally says how often each of some names comes, in order of name.
func tally[T any](items []T, name func(T) string) (counts []string) {
	times := map[string]int{}
	for _, item := range items {
		times[name(item)]++
	}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		counts = append(counts, grouped(times[name])+" "+name)
	}
	return counts
}

func (b *broker) plugins() (names []string) {
	for _, n := range b.nodes {
		names = append(names, n.Plugins...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// protocols returns those that clients may use.
func (b *broker) protocols() (names []string) {
	for _, l := range b.overview.Listeners {
		if !strings.HasPrefix(l.Protocol, "clustering") {
			names = append(names, l.Protocol)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (m *migration) printSource() {
	from, sections := m.from, m.definitions.sections
	names := func(section, component string) (names []string) {
		for _, o := range sections[section] {
			if o.text("component") == component {
				names = append(names, o.text("name"))
			}
		}
		return names
	}
	var nodes []string
	for _, n := range from.nodes {
		nodes = append(nodes, n.Name)
	}
	m.say("From %s at %s", from.product(), from.where)
	t := newTable(m.env.Stdout)
	t.row("Nodes", some(nodes))
	t.row("Plugins", strings.Join(from.plugins(), ", "))
	t.row("Listeners", strings.Join(from.protocols(), ", "))
	t.row("Virtual hosts", some(names("vhosts", "")))
	t.row("Users", some(names("users", "")))
	t.row("Exchanges", some(tally(sections["exchanges"], func(o settings) string { return o.text("type") })))
	t.row("Queues", some(tally(m.queues, func(q *queue) string { return cmp.Or(q.Type, "classic") })))
	t.row("Bindings", grouped(len(sections["bindings"])))
	t.row("Policies", some(slices.Concat(names("policies", ""), names("parameters", "operator_policy"))))
	t.row("Shovels", some(names("parameters", "shovel")))
	t.row("Federation upstreams", some(names("parameters", "federation-upstream")))
	t.row("Connections", some(tally(m.otherClients(), func(c client) string { return "by " + c.Protocol })))
	t.row("Clients", some(tally(m.otherClients(), func(c client) string {
		return fmt.Sprintf("of %s as %s", cmp.Or(c.Properties.text("product"), "no name"), c.User)
	})))
	t.Flush()
	m.printQueues()
}

func (m *migration) printQueues() {
	filled := slices.DeleteFunc(slices.Clone(m.queues), (*queue).isEmpty)
	atLeast := ""
	if slices.ContainsFunc(filled, func(q *queue) bool { return !q.Ready.known }) {
		atLeast = "at least "
	}
	m.say("\nQueues: %s%s of %s bytes; %s empty", atLeast, counted(sum(filled, func(q *queue) int64 { return q.Ready.value }), "ready message"),
		grouped(sum(filled, func(q *queue) int64 { return q.Bytes.value })), grouped(len(m.queues)-len(filled)))
	if len(filled) == 0 {
		return
	}
	t := newTable(m.env.Stdout)
	t.row("VHOST", "QUEUE", "TYPE", "READY", "BYTES", "UNACKED", "CONSUMERS")
	for _, q := range filled {
		t.row(q.VHost, q.Name, q.Type, q.Ready, q.Bytes, q.Unacknowledged, q.Consumers)
	}
	t.Flush()
}

func sum[T any](items []T, of func(T) int64) (total int64) {
	for _, item := range items {
		total += of(item)
	}
	return total
}

func (m *migration) printFindings() {
	if m.imagined {
		m.say("\nTo a new lepus with default settings, since none runs in %s", m.to.where)
	} else {
		m.say("\nTo %s at %s", m.to.product(), m.to.where)
	}
	m.report.refused.print(m.env.Stdout, "Refused")
	m.report.different.print(m.env.Stdout, "Different")
	m.report.left.print(m.env.Stdout, "Not moved")
	m.report.obstacles.print(m.env.Stdout, "In the way")
	m.say("")
}

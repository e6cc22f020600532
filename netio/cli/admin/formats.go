package admin

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/netio/cli"
)

type table struct {
	columns []string
	rows    [][]string
	quiet   bool
}

var layouts = map[string]func(table, io.Writer){
	"table": table.boxed, "tsv": table.tabbed, "long": table.long, "kvp": table.keyed, "bash": table.names,
}

func formatNames() []string {
	return append(slices.Sorted(maps.Keys(layouts)), "raw_json", "pretty_json")
}

// print shows a JSON array: these columns, or else all down to the chosen depth.
func (c *call) print(body []byte, columns []string, whole string) error {
	var items []cli.Object
	if err := cli.ParseJSON(body, &items); err != nil {
		return fmt.Errorf("the answer is not that of the management API: %w", err)
	}
	out := bufio.NewWriter(c.env.Stdout)
	switch {
	case c.format == "raw_json":
		fmt.Fprintln(out, strings.TrimSpace(string(body)))
	case c.format == "pretty_json":
		fmt.Fprintln(out, cli.JSON(items, "  "))
	case len(items) == 0:
		c.inform("No items")
	default:
		layouts[c.format](c.tabulate(items, columns, whole), out)
	}
	return out.Flush()
}

func (c *call) tabulate(items []cli.Object, columns []string, whole string) table {
	depth := c.depth
	if len(columns) > 0 {
		depth = math.MaxInt
	}
	flat, seen := make([]map[string]string, len(items)), map[string]string{}
	for i, item := range items {
		flat[i] = map[string]string{}
		flatten(flat[i], "", item, depth, whole)
		maps.Copy(seen, flat[i])
	}
	if len(columns) == 0 {
		columns = slices.SortedFunc(maps.Keys(seen), func(a, b string) int {
			return cmp.Or(cmp.Compare(slices.Index(leading, b), slices.Index(leading, a)), cmp.Compare(a, b))
		})
	}
	t := table{rows: make([][]string, len(items)), quiet: c.quiet}
	for _, column := range columns {
		t.columns = append(t.columns, cli.Printable(column))
		for i := range items {
			t.rows[i] = append(t.rows[i], cli.Printable(flat[i][column]))
		}
	}
	return t
}

// leading are the columns that come before the others, from the last to the first.
var leading = []string{"routing_key", "destination_type", "destination", "source", "type", "name", "vhost"}

// flatten spells values as the Python of rabbitmqadmin does.
func flatten(into map[string]string, prefix string, item cli.Object, depth int, whole string) {
	for key, value := range item {
		switch column := prefix + key; value := value.(type) {
		case cli.Object:
			if key == whole {
				into[column] = spacedJSON(value)
			} else if depth > 1 {
				flatten(into, column+".", value, depth-1, whole)
			}
		case []any:
			into[column] = listText(value)
		case bool:
			into[column] = map[bool]string{true: "True", false: "False"}[value]
		case nil:
			into[column] = ""
		default:
			into[column] = fmt.Sprint(value)
		}
	}
}

func listText(list []any) string {
	words := make([]string, len(list))
	for i, item := range list {
		var ok bool
		if words[i], ok = item.(string); !ok {
			return spacedJSON(list)
		}
	}
	return strings.Join(words, " ")
}

var breaks = regexp.MustCompile(`\n *`)

// spacedJSON is one line, with a space after each comma and colon.
func spacedJSON(value any) string {
	return breaks.ReplaceAllString(strings.ReplaceAll(cli.JSON(value, " "), ",\n", ", \n"), "")
}

func (t table) boxed(w io.Writer) {
	bar, header, widths := "+", "|", cli.Widths(append(t.rows, t.columns))
	for i, column := range t.columns {
		bar += strings.Repeat("-", widths[i]+2) + "+"
		header += " " + cli.Padded(strings.Repeat(" ", (widths[i]-utf8.RuneCountInString(column))/2)+column, widths[i]) + " |"
	}
	fmt.Fprintf(w, "%s\n%s\n%s\n", bar, header, bar)
	for _, row := range t.rows {
		for i, cell := range row {
			fmt.Fprintf(w, "| %s ", cli.Padded(cell, widths[i]))
		}
		fmt.Fprintln(w, "|")
	}
	fmt.Fprintln(w, bar)
}

func (t table) tabbed(w io.Writer) {
	if !t.quiet {
		fmt.Fprintln(w, strings.Join(t.columns, "\t"))
	}
	for _, row := range t.rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
}

func (t table) long(w io.Writer) {
	rule, width := "\n"+strings.Repeat("-", 80)+"\n\n", 0
	for _, column := range t.columns {
		width = max(width, utf8.RuneCountInString(column))
	}
	fmt.Fprint(w, rule)
	for _, row := range t.rows {
		for i, cell := range row {
			fmt.Fprintf(w, "%*s: %s\n", width, t.columns[i], cell)
		}
		fmt.Fprint(w, rule)
	}
}

// shellEscapes keep a value text between double quotes, since scripts hand these lines to eval.
var shellEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")

func (t table) keyed(w io.Writer) {
	for _, row := range t.rows {
		pairs := make([]string, len(row))
		for i, cell := range row {
			pairs[i] = t.columns[i] + `="` + shellEscapes.Replace(cell) + `"`
		}
		fmt.Fprintln(w, strings.Join(pairs, " "))
	}
}

func (t table) names(w io.Writer) {
	if column := slices.Index(t.columns, "name"); column >= 0 {
		names := make([]string, len(t.rows))
		for i, row := range t.rows {
			names[i] = row[column]
		}
		fmt.Fprintln(w, strings.Join(names, " "))
	}
}

package ctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

var formatters = []string{"table", "pretty_table", "json", "csv"}

func (c *call) expand(template string) string {
	return cli.Expand(template, func(name string) string { return cli.Printable(c.get(name)) })
}

// inform prints what only a person wants to read.
func (c *call) inform(template string) {
	if formatter := c.get("formatter"); !c.on("quiet") && !c.on("silent") && formatter != "json" && formatter != "csv" {
		fmt.Fprintln(c.env.Stdout, c.expand(template))
	}
}

func (c *call) warn(format string, args ...any) {
	cli.Println(c.env.Stderr, "Warning: "+fmt.Sprintf(format, args...))
}

// answer prints the result: text for a person, or fields in the usual envelope for --formatter json.
func (c *call) answer(text string, fields cli.Object) {
	c.answerWith(text, merged(cli.Object{"result": "ok", "node": c.get("node")}, fields))
}

func (c *call) answerWith(text string, document any) {
	c.answered = true
	if c.get("formatter") == "json" {
		fmt.Fprintln(c.env.Stdout, cli.JSON(document, ""))
	} else {
		cli.Println(c.env.Stdout, text)
	}
}

// say answers with one sentence.
func (c *call) say(template string) error {
	text := c.expand(template)
	c.answer(text, cli.Object{"value": text})
	return nil
}

// printTable prints no header above no rows, as rabbitmqctl does.
func (c *call) printTable(columns []string, rows [][]any, header bool) error {
	out := bufio.NewWriter(c.env.Stdout)
	formatter := c.get("formatter")
	if formatter == "json" {
		writeJSON(out, columns, rows)
		return out.Flush()
	}
	cell, separator := cellText, "\t"
	if formatter == "csv" {
		cell, separator = csvCell, ","
	}
	var lines [][]string
	if header = header && len(rows) > 0; header {
		lines = append(lines, each(columns, func(name string) string { return cell(name) }))
	}
	for _, row := range rows {
		lines = append(lines, each(row, cell))
	}
	if formatter == "pretty_table" && len(lines) > 0 {
		writeBoxes(out, lines)
		return out.Flush()
	}
	for _, line := range lines {
		fmt.Fprintln(out, strings.Join(line, separator))
	}
	return out.Flush()
}

// writeJSON puts each row on a line, and keeps the order of the columns.
func writeJSON(w io.Writer, columns []string, rows [][]any) {
	fmt.Fprintln(w, "[")
	for i, row := range rows {
		members := make([]string, len(row))
		for j, value := range row {
			members[j] = cli.JSON(columns[j], "") + ":" + cli.JSON(value, "")
		}
		fmt.Fprintf(w, "%s{%s}\n", ","[:min(i, 1)], strings.Join(members, ","))
	}
	fmt.Fprintln(w, "]")
}

func writeBoxes(w io.Writer, lines [][]string) {
	widths := cli.Widths(lines)
	bars := each(widths, func(width int) string { return strings.Repeat("─", width+2) })
	rule := "┌" + strings.Join(bars, "┬") + "┐"
	for _, line := range lines {
		fmt.Fprintln(w, rule)
		for i, cell := range line {
			fmt.Fprintf(w, "│ %s ", cli.Padded(cell, widths[i]))
		}
		fmt.Fprintln(w, "│")
		rule = "├" + strings.Join(bars, "┼") + "┤"
	}
	fmt.Fprintln(w, "└"+strings.Join(bars, "┴")+"┘")
}

// csvCell marks as text what a spreadsheet would run as a formula.
func csvCell(value any) string {
	text := cellText(value)
	if _, ok := value.(string); ok && strings.IndexAny(text, "=+-@") == 0 {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// cellText writes collections as the Erlang terms that scripts have learnt to parse.
func cellText(value any) string {
	switch value := value.(type) {
	case string:
		return cli.Printable(value)
	case []any:
		return "[" + strings.Join(each(value, cellText), ", ") + "]"
	case cli.Object:
		return "#{" + strings.Join(pairs(value, func(k string, v any) string { return cellText(k) + " => " + cellText(v) }), ", ") + "}"
	case definition:
		return "[" + strings.Join(pairs(value, func(k string, v any) string { return "{<<" + erlangTerm(k) + ">>, " + cellText(v) + "}" }), ", ") + "]"
	case fieldTable:
		return erlangTerm(cli.Object(value))
	}
	return fmt.Sprint(value)
}

func erlangTerm(value any) string {
	switch value := value.(type) {
	case nil:
		return "undefined"
	case []any:
		return "[" + strings.Join(each(value, erlangTerm), ",") + "]"
	case cli.Object:
		return "[" + strings.Join(pairs(value, func(k string, v any) string { return "{" + erlangTerm(k) + "," + erlangTerm(v) + "}" }), ",") + "]"
	}
	return cli.Printable(cli.JSON(value, ""))
}

// A definition is a policy's, which in JSON is a list of key and value.
type definition cli.Object

func (d definition) MarshalJSON() ([]byte, error) {
	return json.Marshal(pairs(d, func(k string, v any) []any { return []any{k, v} }))
}

// A fieldTable is AMQP's, which in JSON is a list of key, type and value.
type fieldTable cli.Object

func (t fieldTable) MarshalJSON() ([]byte, error) {
	return json.Marshal(pairs(t, func(k string, v any) []any { return append([]any{k}, typed(v)...) }))
}

// typed infers the AMQP type, which the API does not tell.
func typed(value any) []any {
	switch value := value.(type) {
	case string:
		return []any{"longstr", value}
	case bool:
		return []any{"bool", value}
	case json.Number:
		if _, err := value.Int64(); err != nil {
			return []any{"double", value}
		}
		return []any{"long", value}
	case []any:
		return []any{"array", each(value, typed)}
	case cli.Object:
		return []any{"table", fieldTable(value)}
	}
	return []any{"void", "undefined"}
}

// each never returns nil, which JSON would show as null.
func each[A, B any](list []A, convert func(A) B) []B {
	out := make([]B, len(list))
	for i, a := range list {
		out[i] = convert(a)
	}
	return out
}

func pairs[T any](object cli.Object, convert func(string, any) T) []T {
	return each(slices.Sorted(maps.Keys(object)), func(key string) T { return convert(key, object[key]) })
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

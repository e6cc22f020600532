package ctl

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

// anyColumns are the arguments of a verb that lets its columns be chosen.
const anyColumns = "[column...]"

// A listing turns a collection of the API into a table.
type listing struct {
	route    string
	shown    string             // the default columns
	others   string             // the columns that may be asked for
	derived  map[string]derived // the columns that are not simply the field of their name
	keep     func(c *call, item cli.Object) bool
	noHeader bool // unless it is asked for
}

type derived func(item cli.Object) any

// field follows a path with dots. What is missing is the empty string.
func field(path string) derived {
	return func(item cli.Object) any {
		var value any = item
		for name := range strings.SplitSeq(path, ".") {
			object, _ := value.(cli.Object)
			if value = object[name]; value == nil {
				return ""
			}
		}
		return value
	}
}

func encoded(name string) derived {
	return func(item cli.Object) any { return cli.JSON(item[name], "") }
}

// as gives an object the type that decides how it is printed.
func as[T fieldTable | definition](name string) derived {
	return func(item cli.Object) any {
		object, _ := item[name].(cli.Object)
		return T(object)
	}
}

var pidSpelling = strings.NewReplacer(" -> ", "-", " (", ".", ")", "", " ", "_")

// pid stands in for the Erlang process of a connection or channel: its name, as one word.
func pid(path string) derived {
	return func(item cli.Object) any {
		if name, _ := field(path)(item).(string); name != "" {
			return "<" + pidSpelling.Replace(name) + ">"
		}
		return ""
	}
}

func (l *listing) columns() []string { return strings.Fields(l.shown + " " + l.others) }

// chosen takes columns apart at commas too, and drops those that repeat.
func (l *listing) chosen(c *call) (columns []string) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(c.get("column"), ",", " ")) {
		if !slices.Contains(columns, name) {
			columns = append(columns, name)
		}
	}
	if columns == nil {
		return strings.Fields(l.shown)
	}
	return columns
}

func (l *listing) check(c *call) error {
	unknown := slices.DeleteFunc(l.chosen(c), func(name string) bool { return slices.Contains(l.columns(), name) })
	if len(unknown) > 0 {
		return c.misuse("Info key(s) " + strings.Join(unknown, ",") + " are not supported. Choose from: " + strings.Join(l.columns(), ", "))
	}
	return nil
}

func (l *listing) run(c *call) error {
	var items []cli.Object
	switch err := c.fetch(l.route, &items); {
	case cli.Refused(err, http.StatusNotFound) && c.verb.takes("vhost"): // rabbitmqctl lists nothing, and succeeds.
		c.warn("virtual host '%s' does not exist", c.get("vhost"))
	case err != nil:
		return err
	}
	columns := l.chosen(c)
	cells := each(columns, func(name string) derived {
		if cell, ok := l.derived[name]; ok {
			return cell
		}
		return field(name)
	})
	var rows [][]any
	for _, item := range items {
		if l.keep == nil || l.keep(c, item) {
			rows = append(rows, each(cells, func(cell derived) any { return cell(item) }))
		}
	}
	header := c.on("table-headers") && !c.on("silent") && (!l.noHeader || c.flags.Changed("table-headers"))
	return c.printTable(columns, rows, header)
}

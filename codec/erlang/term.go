// Package erlang parses the literal terms of which rabbitmq.config,
// advanced.config and enabled_plugins are made. It evaluates nothing, does no
// I/O and keeps no state.
//
// Any term may be a password, so errors give a line and never quote the text.
package erlang

import (
	"fmt"
	"regexp"
	"strings"
)

// Kind is the type of a term.
type Kind uint8

// The kinds before Tuple have Text, and the others have Items.
const (
	Atom Kind = iota
	Number
	String
	Binary
	Tuple
	List
	Map // its items are tuples of a key and a value
)

// Term is one value.
type Term struct {
	Kind  Kind
	Text  string // without quotes or escapes; a number is in decimal
	Items []Term
	Line  int // where it starts, counted from 1
}

// Scalar reports whether the term has Text.
func (t Term) Scalar() bool { return t.Kind < Tuple }

// Property splits a tuple of an atom and a value.
func (t Term) Property() (name string, value Term, ok bool) {
	if t.Kind != Tuple || len(t.Items) != 2 || t.Items[0].Kind != Atom {
		return "", Term{}, false
	}
	return t.Items[0].Text, t.Items[1], true
}

var (
	bareAtom = regexp.MustCompile(`^[a-z][\w@]*`)
	quoting  = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\x00", `\000`)
)

// String writes the term on one line, in a form that Parse reads back.
func (t Term) String() string {
	items := make([]string, len(t.Items))
	for i, item := range t.Items {
		if t.Kind == Map {
			items[i] = fmt.Sprintf("%v => %v", item.Items[0], item.Items[1])
		} else {
			items[i] = item.String()
		}
	}
	switch t.Kind {
	case Atom:
		if t.Text == "" || bareAtom.FindString(t.Text) != t.Text {
			return "'" + quoting.Replace(t.Text) + "'"
		}
	case String:
		return `"` + quoting.Replace(t.Text) + `"`
	case Binary:
		return `<<"` + quoting.Replace(t.Text) + `"/utf8>>`
	case Tuple:
		return "{" + strings.Join(items, ",") + "}"
	case List:
		return "[" + strings.Join(items, ",") + "]"
	case Map:
		return "#{" + strings.Join(items, ",") + "}"
	}
	return t.Text
}

// Atoms returns the names in a list, if it has nothing but atoms.
func (t Term) Atoms() (names []string, ok bool) {
	for _, item := range t.Items {
		if item.Kind != Atom {
			return nil, false
		}
		names = append(names, item.Text)
	}
	return names, t.Kind == List
}

// Package field reads and writes AMQP field tables with RabbitMQ's type tags.
//
// A table stays in its encoded form, so reading one allocates nothing and what
// a client sent is what another client gets. Bytes from outside must pass
// [Table.Check] once; every other function relies on that.
package field

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// MaxDepth is how deep tables and arrays may nest.
const MaxDepth = 64

// Errors of [Table.Check].
var (
	errTruncated   = errors.New("field table ends inside a value")
	ErrUnknownKind = errors.New("field table has a value of unknown type")
	ErrTooDeep     = fmt.Errorf("field table nests more than %d deep", MaxDepth)
)

// A Table is a run of entries, without the length that precedes it on the wire:
//
//	+-----------+------+------+---------------------------+------+
//	| name size | name | kind | data size (S, x, A, F: 4) | data |
//	+-----------+------+------+---------------------------+------+
//
// The nil Table is empty. A name may occur more than once.
type Table []byte

// Check reports whether t is well formed, nested values included.
func (t Table) Check() error {
	_, err := t.Survey()
	return err
}

// Survey is [Table.Check], and notes what names it passes.
func (t Table) Survey() (Names, error) { return check(t, KindTable, 1) }

// Names tell of most names that a table lacks them. They have a bit for the last byte of each.
type Names uint64

// AnyNames are those of a table that has not been surveyed.
const AnyNames = ^Names(0)

// MayHave takes a name that is not empty.
func (n Names) MayHave(name string) bool { return n&(1<<(name[len(name)-1]%64)) != 0 }

func check(b []byte, container Kind, depth int) (names Names, err error) {
	if depth > MaxDepth {
		return 0, ErrTooDeep
	}
	at := 0
	for at < len(b) {
		if container == KindTable {
			if at += 1 + int(b[at]); at >= len(b) {
				return 0, errTruncated
			}
			names |= 1 << (b[at-1] % 64)
		}
		kind := Kind(b[at])
		if kind == KindString && at+5 <= len(b) { // most are, and need no look at their layout
			at += 5 + countBefore(b, at+5)
			continue
		}
		layout := &kinds[kind]
		if at += 1 + int(layout.size); !layout.counted {
			if layout.name == "" {
				return 0, ErrUnknownKind
			}
			continue
		}
		if at > len(b) {
			break
		}
		start := at
		if at += countBefore(b, start); (kind == KindTable || kind == KindArray) && at <= len(b) {
			if _, err := check(b[start:at], kind, depth+1); err != nil {
				return 0, err
			}
		}
	}
	if at > len(b) {
		return 0, errTruncated
	}
	return names, nil
}

// dataAt returns where the data is of the value whose kind is b[at].
func dataAt(b []byte, at int) (start, end int) {
	if kind := Kind(b[at]); kind != KindString && !kinds[kind].counted {
		return at + 1, at + 1 + int(kinds[kind].size)
	}
	return at + 5, at + 5 + countBefore(b, at+5)
}

// countBefore returns the size of the data that starts at a position.
func countBefore(b []byte, start int) int {
	return int(binary.BigEndian.Uint32(b[start-4 : start : start]))
}

// cut splits the first value off b.
func cut(b []byte) (v Value, rest []byte) {
	start, end := dataAt(b, 0)
	return Value{Kind(b[0]), b[start:end:end]}, b[end:]
}

// Locate returns the positions of the parts of the entry at a position: its name
// is t[at+1:kind], and its data t[start:end]. The next entry is at end.
func (t Table) Locate(at int) (kind, start, end int) {
	kind = at + 1 + int(t[at])
	start, end = dataAt(t, kind)
	return
}

// Next splits the first entry off a table that is not empty.
func (t Table) Next() (name []byte, v Value, rest Table) {
	kind, start, end := t.Locate(0)
	return t[1:kind:kind], Value{Kind(t[kind]), t[start:end:end]}, t[end:]
}

// All yields the entries in their encoded order.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for t := t; len(t) > 0; {
			name, v, rest := t.Next()
			if !yield(name, v) {
				return
			}
			t = rest
		}
	}
}

// Get returns the first value of that name.
func (t Table) Get(name string) (Value, bool) {
	for n, v := range t.All() {
		if string(n) == name {
			return v, true
		}
	}
	return Value{}, false
}

// With appends an entry, as append does. The name has at most 255 bytes.
func (t Table) With(name string, v Value) Table {
	return v.appendTo(append(append(t, byte(len(name))), name...))
}

// AppendWithout appends to dst the entries of t that have another name.
func (t Table) AppendWithout(dst Table, name string) Table {
	for len(t) > 0 {
		n, _, rest := t.Next()
		if string(n) != name {
			dst = append(dst, t[:len(t)-len(rest)]...)
		}
		t = rest
	}
	return dst
}

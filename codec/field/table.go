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
	ErrTruncated   = errors.New("field table ends inside a value")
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
func (t Table) Check() error { return check(t, KindTable, 1) }

func check(b []byte, container Kind, depth int) error {
	if depth > MaxDepth {
		return ErrTooDeep
	}
	for len(b) > 0 {
		if container == KindTable {
			if len(b) <= 1+int(b[0]) {
				return ErrTruncated
			}
			b = b[1+int(b[0]):]
		}
		kind := Kind(b[0])
		layout := &kinds[kind]
		if layout.name == "" {
			return ErrUnknownKind
		}
		if len(b) <= int(layout.size) || layout.counted && uint64(len(b)-5) < uint64(binary.BigEndian.Uint32(b[1:])) {
			return ErrTruncated
		}
		var v Value
		if v, b = cut(b); kind == KindTable || kind == KindArray {
			if err := check(v.Data, kind, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// cut splits the first value off b.
func cut(b []byte) (v Value, rest []byte) {
	layout := &kinds[b[0]]
	start, end := 1, 1+int(layout.size)
	if layout.counted {
		start, end = 5, 5+int(binary.BigEndian.Uint32(b[1:]))
	}
	return Value{Kind(b[0]), b[start:end:end]}, b[end:]
}

// Next splits the first entry off a table that is not empty.
func (t Table) Next() (name []byte, v Value, rest Table) {
	end := 1 + int(t[0])
	v, rest = cut(t[end:])
	return t[1:end:end], v, rest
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

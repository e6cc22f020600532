package route

import "github.com/lepusmq/lepus/codec/field"

// A term is a value in a column, as a condition asks for it or a message has it.
// Two are equal just when their values are, unless those are long.
type term struct {
	hash   uint64 // of all three
	column uint32
	shape  shape
}

// A shape has the kind of a value in canonical form, and above that its size, or longSize.
type shape uint32

const longSize = shortText + 1

func (s shape) isLong() bool { return s>>8 == longSize }

func termOf(column uint32, kind field.Kind, hash uint64, size int) term {
	s := shape(min(size, longSize))<<8 | shape(kind)
	// The column must reach the hash's low bits, which choose a group: many names can have one value.
	return term{hash + (uint64(s)<<32|uint64(column))*golden, column, s}
}

// presenceIn returns the only term of a column that has no values.
func presenceIn(column uint32) term { return termOf(column, field.KindVoid, salt, 0) }

// sieve gives a term two of 64 bits.
func (t term) sieve() uint64 { return sieveBit(t.hash) | sieveBit(t.hash>>6) }

// A row has a message's terms by column.
type row struct {
	headers field.Table
	cells   []cell
	round   uint64   // a cell counts only if it was written in this one
	needed  uint64   // the last round that wanted much of a large row
	filled  []uint32 // the columns of those
	sieve   uint64   // of their terms
	value   []byte   // one header's, in canonical form
}

type cell struct {
	hash  uint64
	round uint64
	shape shape
	at    int // of its header
}

func (r *row) reset(headers field.Table, columns int) {
	if columns > len(r.cells) || len(r.cells) > usualCells {
		r.fit(columns)
	}
	r.headers, r.round, r.filled, r.sieve = headers, r.round+1, r.filled[:0], 0
}

// A row of more than usualCells is given up when idleRounds have had little use for it.
const usualCells, idleRounds = 1024, 4096

func (r *row) fit(columns int) {
	if columns > len(r.cells) || columns < len(r.cells)/4 && r.round-r.needed > idleRounds {
		r.cells = make([]cell, 2*columns)
	}
	if columns >= len(r.cells)/4 {
		r.needed = r.round
	}
}

func (r *row) put(t term, at int) {
	c := &r.cells[t.column]
	if c.round != r.round {
		r.filled = append(r.filled, t.column)
	}
	c.hash, c.round, c.shape, c.at = t.hash, r.round, t.shape, at
	r.sieve |= t.sieve()
}

//go:noinline
func (r *row) putAny(column uint32, at int) {
	kind, data := r.valueAt(at)
	r.put(termOf(column, kind, labelOfBytes(data).hash, len(data)), at)
}

// valueAt returns the value of the header at a position, as a condition would have it. It is valid until the next call.
func (r *row) valueAt(at int) (field.Kind, []byte) {
	tag, start, end := r.headers.Locate(at)
	v := field.Value{Kind: field.Kind(r.headers[tag]), Data: r.headers[start:end]}
	if v.Kind == field.KindString {
		return v.Kind, v.Data
	}
	r.value = appendHeaderValue(r.value[:0], v)
	return splitCanonical(r.value)
}

// cell returns that of a column, or nil if the message has nothing there.
func (r *row) cell(column uint32) *cell {
	if int(column) < len(r.cells) && r.cells[column].round == r.round {
		return &r.cells[column]
	}
	return nil
}

// has reports whether the row has all the terms. The values of the long ones are in a table, in their order.
func (r *row) has(terms []term, long field.Table) bool {
	for _, t := range terms {
		c := r.cell(t.column)
		if c == nil || c.hash != t.hash || c.shape != t.shape {
			return false
		}
		if t.shape.isLong() {
			var wanted field.Value
			_, wanted, long = long.Next()
			if _, data := r.valueAt(c.at); string(data) != string(wanted.Data) {
				return false
			}
		}
	}
	return true
}

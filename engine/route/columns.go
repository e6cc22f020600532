package route

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/lepusmq/lepus/codec/field"
)

// columns number the header names in a table's conditions. A name has an even column
// for its value, and the next for its presence.
type columns struct {
	byName dictionary[column]
	// sieve has the bit of each name's head, present or past, and near has one name for
	// each bit, or none. Most tables know few names, and find them all there.
	sieve atomic.Uint64
	near  [64]atomic.Pointer[entry[column]]

	highest   atomic.Uint32 // of the even ones that have been given out
	presences atomic.Int64  // how many conditions ask only for that
	free      []uint32
}

// always is the column of no name, in which every message is present.
const always = 0

type column struct {
	head   uint64
	number uint32
	uses   int // by conditions
}

// headOf takes the first eight bytes of a table's entry, and returns its name's size and up to 7 bytes of the name.
func headOf(eight uint64) uint64 { return eight & lowBytes[min(uint8(eight), 7)+1] }

// withTail mixes the last eight bytes of a longer name into its head, which keeps the size.
func withTail(head, eight uint64) uint64 { return head ^ eight*golden&^0xFF }

func positionOf(head uint64) uint64 { return head * (salt | 1) >> 58 }

// use changes the number of conditions that are like one, and returns its term.
func (c *columns) use(cond condition, by int) term {
	l := labelOfString(cond.name)
	n := c.byName.find(&l)
	if n == nil {
		head := headOf(eightFrom(append([]byte{byte(l.size)}, cond.name...), 0))
		if l.size > 7 {
			head = withTail(head, eightFrom(bytesOf(cond.name), l.size-8))
		}
		n = &entry[column]{l.hash, cond.name, column{head: head, number: c.take()}}
		c.byName.add(n)
		c.sieve.Or(1 << positionOf(head))
	}
	if n.value.uses += by; n.value.uses > 0 {
		c.near[positionOf(n.value.head)].Store(n)
	} else {
		c.drop(n)
	}
	if cond.value == anyValue {
		c.presences.Add(int64(by))
		return presenceIn(n.value.number + 1)
	}
	kind, data := splitCanonical(cond.value)
	return termOf(n.value.number, kind, labelOfString(data).hash, len(data))
}

func (c *columns) take() (number uint32) {
	if last := len(c.free) - 1; last >= 0 {
		number, c.free = c.free[last], c.free[:last]
		return number
	}
	return c.highest.Add(2)
}

func (c *columns) drop(n *entry[column]) {
	c.near[positionOf(n.value.head)].CompareAndSwap(n, nil)
	c.free = append(c.free, n.value.number)
	if c.byName.replace(n, nil); c.byName.isEmpty() {
		c.sieve.Store(0)
		c.highest.Store(always)
		c.free = nil
	}
}

// read fills a row with the headers whose names have columns. Of those that have one name, the last counts.
//
// What is rare here is kept out of line, where it takes no registers from the rest.
//
//go:noinline
func (c *columns) read(r *row, headers field.Table) {
	r.reset(headers, int(c.highest.Load())+2)
	var next int
	for at := 0; at < len(headers); at = next {
		tag, start, end := headers.Locate(at)
		head := headOf(eightFrom(headers, at))
		if tag-at > 8 {
			head = withTail(head, binary.LittleEndian.Uint64(headers[tag-8:]))
		}
		n := c.near[positionOf(head)].Load()
		if next = end; n == nil || n.value.head != head || tag-at > 8 && !sameLongText(n.text, unsafe.String(&headers[at+1], tag-at-1)) {
			if c.sieve.Load()&(1<<positionOf(head)) == 0 {
				continue
			}
			if n = c.find(headers[at+1 : tag]); n == nil {
				continue
			}
		}
		switch column := n.value.number; {
		case int(column) >= len(r.cells): // it is newer than this match
		case field.Kind(headers[tag]) == field.KindString && end-start <= shortText:
			r.put(termOf(column, field.KindString, hashShort(eightFrom(headers, start), end-start), end-start), at)
		default:
			r.putAny(column, at)
		}
	}
	if c.presences.Load() > 0 {
		for _, column := range r.filled {
			r.put(presenceIn(column+1), 0)
		}
	}
	r.put(presenceIn(always), 0)
}

//go:noinline
func (c *columns) find(name []byte) *entry[column] {
	l := labelOfBytes(name)
	return c.byName.find(&l)
}

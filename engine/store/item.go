package store

import (
	"bytes"
	"math"
	"sync"

	"github.com/lepusmq/lepus/engine/buffer"
	"github.com/lepusmq/lepus/engine/message"
)

// Never is the time of an item that has none.
const Never = math.MaxInt64

// A LaneID names a lane: a queue's number in the catalog, and a number that the queue chose.
type LaneID struct{ Queue, Lane uint64 }

// An Item is a message in a lane. In a file it is three unsigned varints, which
// are its fields in order with zero for [Never], and then a [message.Stored].
type Item struct {
	// Seq is its number. A lane's numbers only grow.
	Seq uint64
	// Time is when it is due or, in a stream, when it came, in Unix nanoseconds.
	Time int64
	// Durable items survive a restart. Others are on disk only to save memory.
	Durable bool
	Message message.Stored
}

func appendItemStart(b []byte, seq uint64, time int64, durable bool) []byte {
	var flags uint64
	if durable {
		flags = 1
	}
	if time == Never {
		time = 0
	}
	return appendNumbers(b, seq, uint64(time), flags)
}

// roomForMessage also leaves room for the small records that follow.
func roomForMessage(b []byte, size int) []byte { return buffer.Grow(b, size+1024) }

// appendMessage relies on a message's size in memory being more than its stored size.
func appendMessage(b []byte, m message.Ref) []byte { return m.AppendTo(roomForMessage(b, m.Size())) }

func (d *decoder) itemStart(item *Item) {
	item.Seq, item.Time, item.Durable = d.number(), int64(d.number()), d.number() == 1
	if item.Time == 0 {
		item.Time = Never
	}
	if item.Seq > math.MaxInt64 {
		d.fail()
	}
}

// message decodes a stored message, and returns its encoding.
func (d *decoder) message(m *message.Stored) []byte {
	n := m.Decode(d.rest)
	b := d.rest[:n]
	if d.rest = d.rest[n:]; n == 0 {
		d.fail()
	}
	return b
}

// item decodes an item, and returns its encoding.
func (d *decoder) item(item *Item) []byte {
	start := d.rest
	d.itemStart(item)
	d.message(&item.Message)
	return start[:len(start)-len(d.rest)]
}

// Items are items in order, on their way to or from a lane's segments.
type Items struct {
	encoded []byte
	read    int
}

var itemsPool = sync.Pool{New: func() any { return new(Items) }}

// NewItems returns none.
func NewItems() *Items { return itemsPool.Get().(*Items) }

// Free ends the use of the items.
func (items *Items) Free() {
	if b := recycle(items.encoded); cap(b) <= backlogBytes {
		*items = Items{encoded: b}
		itemsPool.Put(items)
	}
}

// Size returns the bytes of all the items.
func (items *Items) Size() int { return len(items.encoded) }

// Capacity returns the memory that they take.
func (items *Items) Capacity() int { return cap(items.encoded) }

// Shrink lets go of a buffer that earlier items have left much too large for these.
func (items *Items) Shrink() {
	if items.Capacity() > 4*items.Size() {
		items.encoded = bytes.Clone(items.encoded)
	}
}

// Add appends a copy of a message.
func (items *Items) Add(seq uint64, time int64, durable bool, m message.Ref) {
	items.encoded = appendMessage(appendItemStart(items.encoded, seq, time, durable), m)
}

// Next points item at the next one, and reports whether there is one.
func (items *Items) Next(item *Item) bool {
	d := decoder{rest: items.encoded[items.read:]}
	if !d.more() {
		return false
	}
	items.read += len(d.item(item))
	return !d.failed
}

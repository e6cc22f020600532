package queue

import (
	"container/list"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/store"
)

const (
	// cursorBytes is how much a consumer that is behind a stream's tail reads at a time.
	cursorBytes = 256 << 10
	filterValue = "x-stream-filter-value"
)

// An Origin is what a [Cursor]'s start is measured from.
type Origin uint8

// The origins.
const (
	AtNext Origin = iota
	AtLast
	// AtOffset starts at the offset that Start is, or the oldest after it.
	AtOffset
	// AtTime starts at the first message that came at or after Start, in Unix milliseconds.
	AtTime
	// AtAge starts at the first message that is no older than Start milliseconds.
	AtAge
)

// A Cursor is where a consumer reads a stream, and what it wants of it.
type Cursor struct {
	Origin Origin
	Start  int64
	// Filters, if there are any, are the values of x-stream-filter-value that it wants.
	Filters []string
	// Unfiltered also lets through messages that have no such value.
	Unfiltered bool

	next    uint64
	since   int64
	items   *store.Items  // read from the disk, and not yet delivered
	ahead   *list.Element // in its core's list, while it has items
	crowded bool          // its items were last dropped unread, so it asks for one block
	loading bool
}

// Next returns the offset that a subscribed cursor reads next, or the least that it may be.
func (c *Cursor) Next() uint64 { return c.next }

func (q *Queue) place(c *Cursor) {
	end, now := q.lane(0).nextSeq, q.core.clock.Now()
	switch c.Origin {
	case AtNext:
		c.next = end
	case AtLast:
		c.next = max(end, 1) - 1
	case AtOffset:
		c.next = uint64(max(c.Start, 0))
	case AtTime:
		// A time that is yet to come means the next message.
		if c.since = after(0, max(c.Start, 0)); c.since > now {
			c.next, c.since = end, 0
		}
	case AtAge:
		c.since = now - after(0, min(c.Start, now/int64(time.Millisecond)))
	}
}

// read returns the consumer's next message, with a reference of its own, if it is at hand.
func (q *Queue) read(consumer *Consumer) (e Entry, ok bool) {
	s, l, c := q.stream, q.lanes[0], consumer.Cursor
	c.next = max(c.next, s.firstSeq)
	if c.items != nil && c.next < s.committed {
		var item store.Item
		if c.items.Next(&item) {
			var err error
			if e, err = q.core.entryOf(&item); err == nil {
				c.next = item.Seq + 1
				return e, true
			}
			// As with damage, the consumer stays where it is and skips nothing.
			l.damage, c.loading = err, true
		}
		q.core.dropItems(c)
		c.crowded = false
	}
	inMemory := l.nextSeq - uint64(l.back.len())
	switch {
	case c.next >= s.committed || c.loading:
		return Entry{}, false
	case c.next < inMemory:
		q.readFromDisk(consumer, inMemory)
		return Entry{}, false
	}
	e = *l.back.entries.At(int(c.next - inMemory))
	e.Message.Retain(1)
	c.next++
	return e, true
}

func (q *Queue) readFromDisk(consumer *Consumer, end uint64) {
	l, c := q.lanes[0], consumer.Cursor
	load := &store.Load{Lane: l.id, Kind: store.LoadCopies, Bytes: cursorBytes, From: c.next, Time: c.since}
	if c.loading = true; c.crowded {
		load.Bytes = 1
	}
	q.load(load, func() bool { return consumer.subscribed && !q.holdsTooMuch() }, func() {
		if !consumer.subscribed {
			return
		}
		if c.loading = load.Err != nil; c.loading {
			l.damage = load.Err
			q.dismiss(consumer)
			return
		}
		if load.Items != nil {
			if q.core.keepItems(c, load.Items); load.Items.Size() == 0 {
				c.next = end
			}
		}
		q.unpark(consumer)
		q.schedule()
	})
}

// keepItems makes room for a cursor's items by dropping the oldest of other cursors, which can read them again.
// Any number of consumers may stop in the midst of theirs.
func (c *Core) keepItems(cursor *Cursor, items *store.Items) {
	if c.aheadBytes+items.Capacity() > c.loadedBytes() {
		items.Shrink()
	}
	for c.aheadBytes += items.Capacity(); c.aheadBytes > c.loadedBytes() && c.ahead.Len() > 0; {
		oldest := c.ahead.Front().Value.(*Cursor)
		c.dropItems(oldest)
		oldest.crowded = true
	}
	cursor.items, cursor.ahead = items, c.ahead.PushBack(cursor)
}

func (c *Core) dropItems(cursor *Cursor) {
	if cursor.items != nil {
		c.aheadBytes -= cursor.items.Capacity()
		c.ahead.Remove(cursor.ahead)
		cursor.items.Free()
		cursor.items, cursor.ahead = nil, nil
	}
}

func (q *Queue) wanted(c *Cursor, e *Entry) bool {
	if e.time < c.since {
		return false
	}
	if c.since = 0; len(c.Filters) == 0 {
		return true
	}
	value, ok := q.core.dialect.Headers(e.Message.Properties()).Get(filterValue)
	if !ok || value.Kind != field.KindString {
		return c.Unfiltered
	}
	return slices.ContainsFunc(c.Filters, func(filter string) bool { return filter == string(value.Data) })
}

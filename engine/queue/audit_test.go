package queue

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/engine/ring"
)

// Audit counts afresh what the queue keeps running totals of, and reports those that differ.
func (q *Queue) Audit() (err error) {
	if !q.IsOpen() {
		return nil
	}
	same := func(name string, kept, counted int) {
		if kept != counted {
			err = errors.Join(err, fmt.Errorf("%s is %d, and should be %d", name, kept, counted))
		}
	}
	sum := func(entries []Entry) (n, bytes, bodyBytes int) {
		for _, e := range entries {
			if e.Message != 0 {
				same("an entry's size", int(e.Size), e.Message.Size())
				n, bytes, bodyBytes = n+1, bytes+int(e.Size), bodyBytes+int(e.BodySize)
			}
		}
		return n, bytes, bodyBytes
	}
	transient := func(entries []Entry) int {
		return len(slices.DeleteFunc(entries, func(e Entry) bool { return e.Message == 0 || e.isLogged() }))
	}
	var waitingTransient, heldTransient int
	var count, bodyBytes, heldCount, heldBytes int
	for _, l := range q.lanes {
		if l == nil {
			continue
		}
		resident := slices.Concat(listOf(&l.returned.entries), l.front.list(), l.back.list())
		waiting, bytes, bodies := sum(resident)
		_, frontBytes, _ := sum(l.front.list())
		held, bytesHeld, _ := sum(listOf(&l.held.entries))
		same("residentBytes", l.residentBytes, bytes+entryBytes*len(resident))
		same("frontBytes", l.frontBytes, frontBytes)
		same("the count of slots", l.held.count, held)
		if q.Kind != Stream {
			same("a lane's count", l.count, waiting+l.paged)
		}
		waitingTransient, heldTransient = waitingTransient+transient(resident), heldTransient+transient(listOf(&l.held.entries))
		count, bodyBytes, heldCount, heldBytes = count+l.count, bodyBytes+bodies, heldCount+held, heldBytes+bytesHeld
	}
	if q.Kind == Delay {
		bytes := 0
		for _, a := range append(listOf(&q.delay.imminent.line), q.delay.imminent.heap...) {
			bytes += a.size()
		}
		same("the timetable's bytes", q.delay.imminent.bytes, bytes)
	}
	same("count", q.count, count)
	same("heldCount", q.heldCount, heldCount)
	same("heldBytes", q.heldBytes, heldBytes)
	if q.Kind != Stream && q.Paged() == 0 {
		same("bodyBytes", int(q.bodyBytes), bodyBytes)
		same("transient", q.transient, waitingTransient)
		same("heldTransient", q.heldTransient, heldTransient)
	}
	if heldCount == 0 && !q.core.HasLetters() {
		same("letterBytes", q.letterBytes, 0)
	}
	if q.core.pool.Lent() == 0 && q.core.holding.Len() == 0 {
		same("the core's residentBytes", q.core.residentBytes, 0)
	}
	return err
}

func (r *run) list() (entries []Entry) {
	for i := range r.len() {
		entries = append(entries, *r.entries.At(i))
	}
	return entries
}

// Paged returns how many waiting messages are only on the disk.
func (q *Queue) Paged() (n int) {
	for _, l := range q.lanes {
		if l != nil {
			n += l.paged
		}
	}
	return n
}

// Leftover returns the sum of the core's totals, which is zero once it has no messages.
func (c *Core) Leftover() int {
	return c.residentBytes + c.heldBytes + c.pool.Lent() + c.loads + c.loadingBytes + c.aheadBytes + c.ahead.Len()
}

// ReadAhead returns the bytes that a stream's consumers have read from the disk, and keep.
func (q *Queue) ReadAhead() (bytes int) {
	for _, c := range q.consumers {
		if c.Cursor.items != nil {
			bytes += c.Cursor.items.Size()
		}
	}
	return bytes
}

// LaneKeys returns the keys of a delay's lanes.
func (q *Queue) LaneKeys() (keys []uint64) {
	for _, l := range q.lanes {
		keys = append(keys, l.id.Lane)
	}
	return keys
}

// Core returns the core that the queue is on.
func (q *Queue) Core() *Core { return q.core }

func listOf[T any](d *ring.Deque[T]) (list []T) {
	for i := range d.Len() {
		list = append(list, *d.At(i))
	}
	return list
}

// SetDiskLow has the core ask a function, in place of its host, whether a disk is low.
func (c *Core) SetDiskLow(isLow func() bool) { c.host = diskHost{c.host, isLow} }

type diskHost struct {
	Host
	isLow func() bool
}

func (h diskHost) IsDiskLow(*Queue) bool { return h.isLow() }

package shard

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// A tunnel's records start with one of these. Their numbers are unsigned varints, and bytes follow their
// count. A message is [once] or [often] and its stored form, or the offset of that form earlier in the payload.
const (
	// From a gateway.
	recPublish = iota // message
	recSeat           // consumer, and what [wire.seat] writes
	recRequest        // number, verb, consumer, options
	recSettle         // slot, outcome
	recCredit         // consumer, bytes, whether a shared limit is in force
	recAllow          // consumer, total
	recAmend          // slot, properties
	recPause          // whether
	recGrant          // consumer, places in its shared limit
	recDetach

	// From a stand-in.
	recAccept  // shard
	recLeave   // the node to try instead or zero, whether it has answered all the publishes that it took
	recConfirm // how many publishes, whether they were taken, whether the node was at fault
	recDeliver // consumer, delivery
	recEnded   // consumer
	recAnswer  // number, refusal and text, messages, consumers, drained, offset, whether a delivery follows
	recBehind  // whether
	recWant    // consumer, places in its shared limit
)

// What comes before a message's stored form says whether the payload may refer to it again.
const (
	once = iota
	often
)

// farVerbs are the requests, by the numbers that records have for them.
var farVerbs = []op{opFence, opSync, opInspect, opPurge, opDelete, opGet, opSubscribe, opPoll, opCancel}

// recordBytes is room for a record, apart from its messages and bytes.
const recordBytes = 128

// A tunnelID is unique among a cluster's gateways.
type tunnelID struct {
	node   link.NodeID // at the other end
	number uint64
}

// A wire is the writing half of one end of a tunnel.
type wire struct {
	from *Shard
	tunnelID
	side   side
	*trunk // once the shard at the other end is known
}

// record starts a record.
func (w *wire) record(kind byte, numbers ...uint64) {
	t := w.trunk
	if t.speaker != w {
		t.begin(w)
	}
	if cap(t.payload)-len(t.payload) < recordBytes {
		t.payload = link.Grow(t.payload, recordBytes)
	}
	t.payload = append(t.payload, kind)
	w.numbers(numbers...)
}

// A writer makes what a [reader] takes apart.
type writer struct{ payload []byte }

func (w *writer) numbers(numbers ...uint64) {
	b := w.payload
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	w.payload = b
}

func (w *writer) bytes(b []byte) {
	w.numbers(uint64(len(b)))
	w.payload = append(w.payload, b...)
}

// message goes in a record that [trunk.makeWay] has come before.
func (w *wire) message(m message.Ref) {
	t := w.trunk
	if len(t.written) > 0 {
		if at := t.written[m]; at != 0 {
			w.numbers(uint64(at))
			return
		}
	}
	if room := m.Size() + recordBytes; cap(t.payload)-len(t.payload) < room {
		t.payload = link.Grow(t.payload, room)
	}
	use := byte(once)
	if m.IsShared() {
		use, t.written[m] = often, len(t.payload)+1
	}
	t.payload = m.AppendTo(append(t.payload, use))
}

func (w *wire) delivery(d *queue.Delivery, slot uint32) {
	w.numbers(uint64(slot), uint64(d.Flags&^queue.Counted), uint64(d.Number), uint64(d.Releases))
	w.message(d.Message)
}

func (w *writer) error(err error) {
	if err == nil {
		w.numbers(0)
		return
	}
	refusal := meta.Failed
	if e, ok := errors.AsType[*meta.Error](err); ok {
		refusal = e.Refusal
	}
	w.numbers(1 + uint64(refusal))
	w.bytes([]byte(err.Error()))
}

func (w *wire) seat(c *queue.Consumer, prefetch int, limited bool) {
	w.numbers(uint64(prefetch), bit(limited), uint64(c.WindowBytes), uint64(c.Priority), bit(c.Exclusive), bit(c.Metered))
	if cursor := c.Cursor; cursor != nil {
		w.numbers(uint64(cursor.Origin), uint64(cursor.Start), bit(cursor.Unfiltered), uint64(len(cursor.Filters)))
		for _, filter := range cursor.Filters {
			w.bytes([]byte(filter))
		}
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// A reader takes records apart. Once it has met an error it has nothing left, and gives zeros.
type reader struct {
	rest []byte
	err  error

	payload  []byte              // which rest is in
	repeated map[int]message.Ref // by their offsets
}

// finish lets go of the payload.
func (r *reader) finish(heap *message.Heap) {
	for _, m := range r.repeated {
		heap.Release(m)
	}
	clear(r.repeated)
	r.rest, r.payload = nil, nil
}

var errMalformed = errors.New("malformed record")

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) number() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail(errMalformed)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// upTo reads a number that may be no greater than most.
func (r *reader) upTo(most int) int {
	n := r.number()
	if n > uint64(most) {
		r.fail(errMalformed)
		return 0
	}
	return int(n)
}

func (r *reader) bool() bool { return r.upTo(1) == 1 }

func (r *reader) bytes() []byte {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.fail(errMalformed)
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// message gives the caller one reference, unless there is an error.
func (r *reader) message(heap *message.Heap) message.Ref {
	at := r.upTo(len(r.payload))
	var m message.Ref
	if at <= often {
		offset := cap(r.payload) - cap(r.rest)
		loaded, size := r.load(heap, r.rest)
		if r.rest = r.rest[size:]; at == once || loaded == 0 || r.repeated[offset] != 0 {
			return loaded
		}
		m, at = loaded, offset
	} else if m = r.repeated[at]; m == 0 { // it came in a tunnel that has ended
		if m, _ = r.load(heap, r.payload[at:]); m == 0 {
			return 0
		}
	}
	r.repeated[at] = m
	m.Retain(1)
	return m
}

func (r *reader) load(heap *message.Heap, b []byte) (m message.Ref, size int) {
	var stored message.Stored
	err := errMalformed
	if size = stored.Decode(b); size > 0 {
		m, err = heap.Load(&stored)
	}
	if err != nil {
		r.fail(err)
		return 0, 0
	}
	return m, size
}

func (r *reader) delivery(heap *message.Heap) (d queue.Delivery) {
	d.Slot, d.Flags, d.Number, d.Releases = uint32(r.number()), queue.Flags(r.number()), int64(r.number()), uint16(r.number())
	d.Message = r.message(heap)
	return d
}

func (r *reader) error() error {
	refusal := r.upTo(1 + int(meta.Failed))
	if refusal == 0 {
		return nil
	}
	return &meta.Error{Refusal: meta.Refusal(refusal - 1), Text: string(r.bytes())}
}

func (r *reader) seat(kind queue.Kind) (c queue.Consumer, limited bool) {
	c.Prefetch, c.Shared, limited = r.upTo(math.MaxInt32), new(queue.SharedLimit), r.bool()
	c.WindowBytes, c.Priority, c.Exclusive, c.Metered = int(r.number()), int64(r.number()), r.bool(), r.bool()
	if kind == queue.Stream {
		c.Cursor = &queue.Cursor{Origin: queue.Origin(r.upTo(int(queue.AtAge))), Start: int64(r.number()), Unfiltered: r.bool()}
		for range r.upTo(len(r.rest)) {
			c.Cursor.Filters = append(c.Cursor.Filters, string(r.bytes()))
		}
	}
	return c, limited
}

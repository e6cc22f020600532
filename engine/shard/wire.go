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

// A payload of [link.Queues] is what one end of a tunnel has said in a turn:
//
//	+---------+-------+--------+---------+
//	| purpose | shard | tunnel | records |
//	+---------+-------+--------+---------+
//	     1        1
//
// The shard is the receiver's, except in an attach, which tells it. All other numbers are
// unsigned varints. Bytes follow their count, and a message is in its stored form.
type purpose uint8

const (
	attach    purpose = iota // no records, but the queue's key
	toStandIn                // records of a gateway
	toGateway                // records of a stand-in
	alarm                    // no tunnel and no records, but why the sender blocks publishers, if it does
)

// A record starts with one of these.
const (
	// From a gateway.
	recPublish = iota // message
	recSeat           // consumer, and what [wire.seat] writes
	recRequest        // number, verb, consumer, options
	recSettle         // slot, outcome
	recCredit         // consumer, bytes, shared limit
	recAllow          // consumer, total
	recAmend          // slot, properties
	recPause          // whether
	recDetach

	// From a stand-in.
	recAccept  // shard
	recLeave   // the node to try instead or zero, whether it has answered all the publishes that it took
	recConfirm // how many publishes, whether they were taken, whether the node was at fault
	recDeliver // consumer, delivery
	recEnded   // consumer
	recAnswer  // number, refusal and text, messages, consumers, drained, offset, whether a delivery follows
	recBehind  // whether
)

// farVerbs are the requests, by the numbers that records have for them.
var farVerbs = []op{opFence, opSync, opInspect, opPurge, opDelete, opGet, opSubscribe, opPoll, opCancel}

// payloadBytes ends a payload before the turn does, so that the link can start on it.
const payloadBytes = 256 << 10

// A tunnelID is unique among a cluster's gateways.
type tunnelID struct {
	node   link.NodeID // at the other end
	number uint64
}

// A wire is the writing half of one end of a tunnel.
type wire struct {
	from *Shard
	tunnelID
	purpose purpose
	shard   uint8 // at the other end

	payload  []byte
	lastSize int
	listed   bool // in remote.unflushed
	// beforeFlush may add last records.
	beforeFlush func()
}

// touch has the wire flushed at the end of the turn.
func (w *wire) touch() {
	if r := w.from.remote; !w.listed {
		w.listed, r.unflushed = true, append(r.unflushed, w)
	}
}

// record starts a record.
func (w *wire) record(kind byte, numbers ...uint64) {
	if len(w.payload) >= payloadBytes {
		w.send()
	}
	if w.payload == nil {
		w.touch()
		w.payload = appendHeader(make([]byte, 0, min(w.lastSize+w.lastSize/8, payloadBytes)+512), w.purpose, w.shard, w.number)
	}
	w.payload = append(w.payload, kind)
	w.numbers(numbers...)
}

func appendHeader(b []byte, p purpose, shard uint8, tunnel uint64) []byte {
	return binary.AppendUvarint(append(b, byte(p), shard), tunnel)
}

func (w *wire) numbers(numbers ...uint64) {
	for _, n := range numbers {
		w.payload = binary.AppendUvarint(w.payload, n)
	}
}

func (w *wire) bytes(b []byte) {
	w.numbers(uint64(len(b)))
	w.payload = append(w.payload, b...)
}

func (w *wire) message(m message.Ref) { w.payload = m.AppendTo(w.payload) }

func (w *wire) delivery(d *queue.Delivery, slot uint32) {
	w.numbers(uint64(slot), uint64(d.Flags&^queue.Counted), uint64(d.Number), uint64(d.Releases))
	w.message(d.Message)
}

func (w *wire) error(err error) {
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

func (w *wire) seat(c *queue.Consumer, sharedLimit int) {
	w.numbers(uint64(c.Prefetch), uint64(sharedLimit), uint64(c.WindowBytes), uint64(c.Priority), bit(c.Exclusive), bit(c.Metered))
	if cursor := c.Cursor; cursor != nil {
		w.numbers(uint64(cursor.Origin), uint64(cursor.Start), bit(cursor.Unfiltered), uint64(len(cursor.Filters)))
		for _, filter := range cursor.Filters {
			w.bytes([]byte(filter))
		}
	}
}

func (w *wire) send() {
	if payload := w.payload; payload != nil {
		w.payload, w.lastSize = nil, len(payload)
		w.from.group.sendTo(w.node, payload)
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
}

var errMalformed = errors.New("malformed record")

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) number() uint64 {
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
	var stored message.Stored
	size := stored.Decode(r.rest)
	if size == 0 {
		r.fail(errMalformed)
		return 0
	}
	m, err := heap.Load(&stored)
	if r.rest = r.rest[size:]; err != nil {
		r.fail(err)
	}
	return m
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

func (r *reader) seat(kind queue.Kind) (c queue.Consumer) {
	c.Prefetch, c.Shared = r.upTo(math.MaxInt32), new(queue.SharedLimit)
	c.Shared.Set(int(r.number()))
	c.WindowBytes, c.Priority, c.Exclusive, c.Metered = int(r.number()), int64(r.number()), r.bool(), r.bool()
	if kind == queue.Stream {
		c.Cursor = &queue.Cursor{Origin: queue.Origin(r.upTo(int(queue.AtAge))), Start: int64(r.number()), Unfiltered: r.bool()}
		for range r.upTo(len(r.rest)) {
			c.Cursor.Filters = append(c.Cursor.Filters, string(r.bytes()))
		}
	}
	return c
}

package shard

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
)

const deathsHeader = "x-death"

var (
	firstDeathHeaders = [3]string{"x-first-death-exchange", "x-first-death-queue", "x-first-death-reason"}
	lastDeathHeaders  = [3]string{"x-last-death-exchange", "x-last-death-queue", "x-last-death-reason"}
)

// A death is one message leaving one queue as a dead letter.
type death struct {
	message message.Ref
	keys    [][]byte
	queue   string
	reason  queue.Reason
	time    int64
}

// An obituary writes the headers that record a message's deaths, as RabbitMQ
// does: a table for each pair of queue and reason, the latest first. What a
// client has put in those headers is not believed. It keeps its buffers.
type obituary struct {
	deaths, keys  field.Value // arrays
	entry, text   []byte
	sinceRejected [][]byte // the queues of the deaths since the last rejection
}

func text(b []byte) field.Value { return field.Value{Kind: field.KindString, Data: b} }

func textOf(t field.Table, name string) []byte { v, _ := t.Get(name); return v.Data }

// write appends to dst the headers of the dead letter.
func (o *obituary) write(dst, headers field.Table, d death) field.Table {
	wasDead := d.message.Past()&message.Died != 0
	var earlier field.Value
	for rest := headers; len(rest) > 0; {
		name, value, next := rest.Next()
		switch rest = next; {
		case string(name) == deathsHeader:
			if wasDead {
				earlier = value
			}
		case isOneOf(name, &lastDeathHeaders), isOneOf(name, &firstDeathHeaders) && !wasDead:
		default:
			dst = dst.With(string(name), value)
		}
	}
	o.text = append(append(o.text[:0], d.queue...), d.reason.String()...)
	facts := [3]field.Value{text(d.message.Exchange()), text(o.text[:len(d.queue)]), text(o.text[len(d.queue):])}
	o.record(earlier, d, &facts)
	dst = dst.With(deathsHeader, o.deaths)
	for i := 0; i < len(facts) && !wasDead; i++ {
		dst = dst.With(firstDeathHeaders[i], facts[i])
	}
	for i, fact := range facts {
		dst = dst.With(lastDeathHeaders[i], fact)
	}
	return dst
}

func isOneOf(name []byte, names *[3]string) bool {
	return string(name) == names[0] || string(name) == names[1] || string(name) == names[2]
}

// record makes the array of deaths.
func (o *obituary) record(earlier field.Value, d death, facts *[3]field.Value) {
	isSame := func(t field.Table) bool {
		return string(textOf(t, "queue")) == d.queue && string(textOf(t, "reason")) == d.reason.String()
	}
	var same field.Table
	for v := range earlier.Elements() {
		if isSame(v.Table()) {
			same = v.Table()
		}
	}
	var number [20]byte
	count, _ := same.Get("count")
	n, _ := count.Int()
	entry := field.Table(o.entry[:0]).With("count", field.Value{Kind: field.KindInt64, Data: binary.BigEndian.AppendUint64(number[:0], uint64(n+1))})
	if same != nil {
		entry = same.AppendWithout(entry, "count")
	} else {
		o.keys = field.Value{Kind: field.KindArray, Data: o.keys.Data[:0]}
		for _, key := range d.keys {
			o.keys = o.keys.Append(text(key))
		}
		entry = entry.With("reason", facts[2]).With("queue", facts[1]).With("exchange", facts[0]).With("routing-keys", o.keys).
			With("time", field.Value{Kind: field.KindTimestamp, Data: binary.BigEndian.AppendUint64(number[:0], uint64(d.time/int64(time.Second)))})
		if traits := d.message.Traits(); traits.HasTTL {
			entry = entry.With("original-expiration", text(strconv.AppendInt(number[:0], traits.TTL, 10)))
		}
	}
	o.entry, o.deaths = entry, field.Value{Kind: field.KindArray, Data: o.deaths.Data[:0]}.Append(field.Nested(entry))
	for v := range earlier.Elements() {
		if !isSame(v.Table()) {
			o.deaths = o.deaths.Append(v)
		}
	}
	o.sinceRejected = o.sinceRejected[:0]
	for v := range o.deaths.Elements() {
		if string(textOf(v.Table(), "reason")) == queue.WasRejected.String() {
			break
		}
		o.sinceRejected = append(o.sinceRejected, textOf(v.Table(), "queue"))
	}
}

// isCycle reports whether the letter last written has been in that queue, with no consumer rejecting it since.
func (o *obituary) isCycle(name string) bool {
	return slices.ContainsFunc(o.sinceRejected, func(visited []byte) bool { return string(visited) == name })
}

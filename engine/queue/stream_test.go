package queue_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/lepusmq/lepus/engine/queue"
	"pgregory.net/rapid"
)

// A logbook is the model of a stream: all that was ever published, by offset.
type logbook struct {
	*rig
	t                *rapid.T
	maxBytes, maxAge int64
	records          []record
	readers          []*reader
	dropped          int // the first offset when last seen
}

type record struct {
	time   int64
	size   int
	filter string
}

type reader struct {
	*consumer
	next   int
	filter string
}

const segmentBytes = 4 << 10

func TestStreamsAreReadInOrderFromAnywhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b := &logbook{rig: newRig(t, drawSizes(t, 1, 64<<10, ample)), t: t}
			defer b.stop()
			b.play()
		})
	})
}

func (b *logbook) play() {
	t, args := b.t, arguments{"x-queue-type": "stream", "x-stream-max-segment-size-bytes": segmentBytes}
	switch b.maxBytes, b.maxAge = never, never; oneOf(t, "retention", "none", "bytes", "age") {
	case "bytes":
		b.maxBytes, args["x-max-length-bytes"] = 20_000, 20_000
	case "age":
		b.maxAge, args["x-max-age"] = 10_000, "10s"
	}
	b.clients[0].declare("stream", true, args)
	play(t, []step{
		{"publish", 8, b.publish},
		{"consume", 3, b.consume},
		{"read", 6, func() { b.readAll(oneOf(t, "rounds", 1, 3)) }},
		{"leave", 2, b.leave},
		{"wait", 3, func() { b.setTime(b.now + oneOf[int64](t, "wait", 1, 2_000, 9_000)) }},
		{"squeeze", 1, b.squeeze},
		{"restart", 1, func() {
			first := b.first()
			b.readers = nil
			b.restart(rapid.IntRange(1, 3).Draw(t, "shards"), 0)
			if b.rest(); b.first() < first {
				t.Fatalf("a restart has brought back the messages from %d to %d", b.first(), first)
			}
		}},
	}, func() bool {
		b.rest()
		b.checkRetention()
		return true
	})
	b.readAll(len(b.records) + 1)
	for len(b.readers) > 0 {
		if r := b.readers[0]; b.nextFor(r, b.first()) < len(b.records) {
			t.Fatalf("a consumer has stopped at %d of %d", r.next, len(b.records))
		}
		b.leave()
	}
	b.finish("stream")
}

// first returns the oldest offset that the stream says it has.
func (b *logbook) first() int { return len(b.records) - b.find("stream").Len() }

// checkRetention allows for whole segments going.
func (b *logbook) checkRetention() {
	before, first, bytes := b.dropped, b.first(), 0
	if b.dropped = first; first == before {
		return
	}
	for _, r := range b.records[first:] {
		bytes += r.size + 100
	}
	if b.now-b.records[first-1].time < b.maxAge && int64(bytes) < b.maxBytes/4 {
		b.t.Fatalf("offset %d is dropped too soon", first-1)
	}
}

func TestStreamsDropWhatIsBeyondTheirLimits(t *testing.T) {
	for name, limit := range (arguments{"x-max-length-bytes": 20_000, "x-max-age": "10s"}) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, roomy)
			defer r.stop()
			r.clients[0].declare("stream", true, arguments{"x-queue-type": "stream", "x-stream-max-segment-size-bytes": segmentBytes, name: limit})
			for id := range 1000 {
				r.clients[0].publish("", "stream", post{id: id, size: 1000})
				r.rest()
			}
			r.setTime(r.now + 10_001)
			for range 2 {
				r.rest()
				ids := r.clients[0].consume("stream", 10, arguments{"x-stream-offset": "first"}).drain()
				if len(ids) == 0 || len(ids) > 500 || ids[0] != 1000-len(ids) {
					t.Fatalf("with %s, a consumer reads %d of 1000 messages", name, len(ids))
				}
				r.restart(1, 0)
			}
		})
	}
}

func TestManyReadersOfAStreamShareTheirMemory(t *testing.T) {
	for _, c := range []struct{ readers, messages, size int }{{60, 40, 20_000}, {5, 3, 5 << 20}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sizes{Shards: 1, BudgetBytes: 1 << 20, WatermarkBytes: 32 << 20, LogBytes: ample})
			defer r.stop()
			client := r.clients[0]
			client.declare("stream", true, arguments{"x-queue-type": "stream"})
			for id := range c.messages {
				client.publish("", "stream", post{id: id, size: c.size})
				r.rest()
			}
			r.restart(1, 0)
			readers := make([]*consumer, c.readers)
			for i := range readers {
				readers[i] = r.clients[0].consume("stream", 1, arguments{"x-stream-offset": "first"})
			}
			next := make([]int, c.readers)
			for left := c.readers * c.messages; left > 0; {
				r.rest()
				if bytes := r.find("stream").ReadAhead(); bytes > 6<<20 {
					t.Fatalf("%d consumers keep %d bytes", c.readers, bytes)
				}
				before := left
				for i, reader := range readers {
					for _, got := range reader.take() {
						if got.id != next[i] {
							t.Fatalf("message %d comes in place of %d", got.id, next[i])
						}
						r.settle(got, queue.Accepted)
						next[i], left = next[i]+1, left-1
					}
				}
				if left == before {
					t.Fatalf("the consumers have stopped at %v", next)
				}
			}
			r.finish("stream")
		})
	}
}

func (b *logbook) publish() {
	c, size := oneOf(b.t, "client", b.clients...), oneOf(b.t, "size", 8, 500, 3_000)
	for range oneOf(b.t, "messages", 1, 5, 25) {
		id := len(b.records)
		b.records = append(b.records, record{b.now, size, []string{"odd", "even"}[id%3/2]})
		c.publish("", "stream", post{id: id, size: size, headers: arguments{"x-stream-filter-value": b.records[id].filter}})
	}
}

func (b *logbook) consume() {
	t, end := b.t, len(b.records)
	r, args := &reader{filter: oneOf(t, "filter", "", "", "even")}, arguments{}
	if r.filter != "" {
		args["x-stream-filter"] = r.filter
	}
	switch origin := oneOf(t, "origin", "first", "last", "next", "offset", "5s"); origin {
	case "offset":
		offset := rapid.IntRange(0, end+2).Draw(t, "offset")
		r.next, args["x-stream-offset"] = offset, offset
	case "5s":
		r.next, _ = slices.BinarySearchFunc(b.records, b.now-5_000, func(r record, since int64) int { return int(r.time - since) })
		args["x-stream-offset"] = origin
	default:
		r.next, args["x-stream-offset"] = map[string]int{"last": max(end-1, 0), "next": end}[origin], origin
	}
	r.next, r.consumer = max(r.next, b.first()), oneOf(t, "client", b.clients...).consume("stream", oneOf(t, "prefetch", 50, 4), args)
	b.readers = append(b.readers, r)
}

// nextFor returns the offset that a reader wants next, if there is nothing before from.
func (b *logbook) nextFor(r *reader, from int) (offset int) {
	for offset = max(r.next, from); offset < len(b.records) && r.filter != "" && b.records[offset].filter != r.filter; {
		offset++
	}
	return offset
}

func (b *logbook) readAll(rounds int) {
	for more := true; more && rounds > 0; rounds-- {
		more = false
		for _, r := range b.readers {
			for _, got := range r.take() {
				// Only retention excuses a gap.
				if got.Number != int64(got.id) || b.nextFor(r, got.id) != got.id || got.id > b.nextFor(r, b.first()) {
					b.t.Fatalf("message %d comes with offset %d to a consumer at %d, and the first is %d", got.id, got.Number, r.next, b.first())
				}
				b.settle(got, queue.Accepted)
				r.next, more = got.id+1, true
			}
		}
		b.rest()
	}
}

func (b *logbook) leave() {
	if len(b.readers) == 0 {
		return
	}
	r := b.readers[0]
	b.readers = b.readers[1:]
	r.Abandon()
	for _, got := range r.take() {
		b.settle(got, queue.Requeued)
	}
}

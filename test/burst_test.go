package test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

func burst(exchange, key string, properties []byte, bodies ...string) (frames []byte) {
	for _, body := range bodies {
		frames = slices.Concat(frames, publishFrame(1, exchange, key, false), contentFrames(1, properties, []byte(body)))
	}
	return frames
}

func TestEachMessageOfOneWriteIsRoutedByItsOwnKeyAndHeaders(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange := c.exchange("direct")
	a, b, late := c.boundQueue(exchange, "a"), c.boundQueue(exchange, "b"), newQueue(t)
	none := []byte(wire.NoProperties)
	copied := func(header string) []byte {
		return withHeaders(field.Table{}.With(header, field.Array(field.String("b"))))
	}
	bind := ticketed(1, wire.QueueBind).ShortStr(late).ShortStr(exchange).ShortStr("a").Bits().Table(nil).End()
	connectRaw(t).call(1, wire.QueueBindOK, slices.Concat(
		burst(exchange, "a", none, "1", "22"), burst(exchange, "b", none, "3", ""), burst(exchange, "a", copied("CC"), "5", "6"),
		burst(exchange, "a", none, "7"), burst(exchange, "a", copied("BCC"), "8", "9"), burst(exchange, "a", none, "10"),
		bind, burst(exchange, "a", none, "11", "12")))
	for queue, want := range map[string][]string{
		a: {"1", "22", "5", "6", "7", "8", "9", "10", "11", "12"}, b: {"3", "", "5", "6", "8", "9"}, late: {"11", "12"},
	} {
		c.awaitReady(queue, len(want))
		c.drain(queue, want...)
	}
}

func TestBurstReachesEachConsumerOfAFanOutUnderItsOwnTags(t *testing.T) {
	t.Parallel()
	const messages = 150
	exchange, r := connect(t).exchange("fanout"), connectRaw(t)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	channels := map[string]uint16{"a": 1, "b": 1, "a longer consumer tag, 1": 1, "a longer consumer tag, 2": 1, "c": 2, "d": 2}
	for tag, channel := range channels {
		queue := newName(t)
		r.call(1, wire.QueueDeclareOK, declareFrame(queue, nil))
		r.call(1, wire.QueueBindOK, ticketed(1, wire.QueueBind).ShortStr(queue).ShortStr(exchange).ShortStr("").Bits().Table(nil).End())
		r.call(channel, wire.BasicConsumeOK, consumeFrame(channel, queue, tag, tag < "b"))
	}
	r.send(burst(exchange, "key", []byte(wire.NoProperties), numbers(1, messages)...))

	received, lastTags := map[string]int{}, map[uint16]uint64{}
	for range messages * len(channels) {
		f := r.next()
		method, args := f.method()
		tag, number := string(args.ShortStr()), args.LongLong()
		got := fmt.Sprint(method, f.channel, number, args.Bits().Has(0), string(args.ShortStr()), string(args.ShortStr()))
		received[tag]++
		lastTags[f.channel]++
		equal(t, "delivery", got, fmt.Sprint(wire.BasicDeliver, channels[tag], lastTags[f.channel], false, exchange, "key"))
		if _, body := r.content(); !bytes.Equal(body, []byte(strconv.Itoa(received[tag]))) {
			t.Fatalf("delivery %d to %q is %q", received[tag], tag, body)
		}
	}
}

// Their connections are written from one buffer, though some have other output.
func TestFanOutReachesEachConnectionUnderItsOwnTags(t *testing.T) {
	t.Parallel()
	const messages = 10_000
	exchange, none := connect(t).exchange("fanout"), []byte(wire.NoProperties)
	tags := []string{"a", "b", "c", "a longer tag", "d"}
	var consumers []*raw
	for i, tag := range tags {
		r, queue := connectRaw(t), newName(t)
		r.call(1, wire.QueueDeclareOK, declareFrame(queue, nil))
		r.call(1, wire.QueueBindOK, ticketed(1, wire.QueueBind).ShortStr(queue).ShortStr(exchange).ShortStr("").Bits().Table(nil).End())
		r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, tag, true))
		// Each starts at another delivery tag.
		r.send(burst("", queue, none, numbers(1, i+1)...))
		for range i + 1 {
			r.delivery()
		}
		consumers = append(consumers, r)
	}
	body := func(n int) string { return fmt.Sprintf("%0*d", 100+n%50, n) }
	publisher := connectRaw(t)
	for first := 0; first < messages; first += 1000 {
		var frames []byte
		for n := range 1000 {
			frames = append(frames, burst(exchange, "key", none, body(first+n))...)
		}
		publisher.send(frames)
		consumers[first/1000%len(consumers)].send(ticketed(1, wire.ExchangeDeclare).ShortStr(exchange).ShortStr("").Bits(true).Table(nil).End())
	}
	for i, r := range consumers {
		for n := 0; n < messages; {
			method, args := r.next().method()
			if method == wire.ExchangeDeclareOK {
				continue
			}
			tag, number := string(args.ShortStr()), args.LongLong()
			if _, got := r.content(); method != wire.BasicDeliver || tag != tags[i] || number != uint64(i+2+n) || string(got) != body(n) {
				t.Fatalf("message %d for %q came as %v, to %q, with tag %d and body %q", n, tags[i], method, tag, number, got)
			}
			n++
		}
	}
}

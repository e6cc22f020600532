package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func from(offset any) amqp.Table { return amqp.Table{"x-stream-offset": offset} }

func offsetOf(d amqp.Delivery) int64 {
	offset, ok := d.Headers["x-stream-offset"].(int64)
	if !ok {
		return -1
	}
	return offset
}

// appendEach waits for each confirm, so that RabbitMQ puts each message into a chunk of its own.
// It seeks and filters by chunk, where lepus does so by message.
func (c *client) appendEach(stream string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.enqueue(stream, body)
	}
}

// read starts a reader on a channel of its own, whose window no test fills.
func (c *client) read(stream string, args ...amqp.Table) consumer {
	c.t.Helper()
	reader := c.sibling()
	consumer := reader.subscribe(stream, 10_000, merged(args...))
	// RabbitMQ answers before it seeks.
	check(c.t, reader.Qos(10_000, 0, perConsumer))
	return consumer
}

func TestEveryReaderOfAStreamGetsEveryMessage(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	early := connect(t).read(stream, from("first"))
	c.publishMessages("", stream, headed("0", amqp.Table{"own": "header"}))
	c.publish("", stream, numbers(1, 500)...)
	for _, reader := range []consumer{early, connect(t).read(stream, from("first")), c.read(stream, from(0))} {
		d := reader.expect("0")
		equal(t, "headers", d.Headers, amqp.Table{"own": "header", "x-stream-offset": int64(0)})
		equal(t, "envelope", []string{d.Exchange, d.RoutingKey}, []string{"", stream})
		d = reader.expect(numbers(1, 500)...)
		equal(t, "offset", offsetOf(d), 500)
		check(t, d.Ack(multiple))
	}
	c.read(stream, from("first")).expect("0")
}

func TestStreamReaderStartsAtItsOffset(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		args  amqp.Table
		first int
	}{
		"none":           {nil, 5},
		"first":          {from("first"), 0},
		"last":           {from("last"), 4},
		"next":           {from("next"), 5},
		"number":         {from(int64(2)), 2},
		"narrow number":  {from(int8(3)), 3},
		"the end":        {from(5), 5},
		"past timestamp": {from(time.Now().Add(-time.Hour)), 0},
		"long interval":  {from("1h"), 0},
		"years":          {from("2Y"), 0},
	} {
		run(t, name, func(t *testing.T) {
			stream, c := streamKind.queue(t), connect(t)
			c.appendEach(stream, numbers(0, 4)...)
			reader := connect(t).read(stream, test.args)
			c.appendEach(stream, "5")
			equal(t, "offset", offsetOf(reader.expect(numbers(test.first, 5)...)), 5)
		})
	}
}

func TestOffsetOfAnEmptyStreamIsItsFirstMessage(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	var readers []consumer
	for _, offset := range []any{"first", "last", "next", 0, "1h", time.Now().Add(-time.Hour)} {
		readers = append(readers, c.read(stream, from(offset)))
	}
	c.enqueue(stream, "0")
	for _, reader := range readers {
		reader.expect("0")
	}
}

func TestOffsetBeyondTheEndWaitsForItsMessage(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	c.appendEach(stream, "0")
	byNumber, byTime := c.read(stream, from(3)), c.read(stream, from(time.Now().Add(time.Hour)))
	c.appendEach(stream, "1", "2", "3")
	byNumber.expect("3")
	byTime.expect("1")
}

func TestTimestampAndIntervalSkipOlderMessages(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	c.enqueue(stream, "old")
	// AMQP's timestamps are whole seconds.
	border := time.Now().Add(2 * time.Millisecond).Truncate(time.Second).Add(time.Second)
	outlast(1010)
	recent := c.read(stream, from("1s"))
	c.enqueue(stream, "new")
	recent.expect("new")
	c.read(stream, from(border)).expect("new")
}

func TestLastIsTheLastMessageOfABurst(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	c.enqueue(stream, numbers(0, 99)...)
	// RabbitMQ starts at its last chunk, which may be the whole burst.
	earliest := departure[int64]{lepus: 99, rabbitMQ: 0}
	if got := offsetOf(c.read(stream, from("last")).next()); got < earliest.want() || got > 99 {
		t.Fatalf("started at %d, want %d to 99", got, earliest.want())
	}
}

func TestAnySettlementGivesAStreamReaderCreditAndNothingComesBack(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	c.appendEach(stream, numbers(0, 4)...)
	reader := c.subscribe(stream, 1, from("first"))
	check(t, reader.expect("0").Ack(single))
	check(t, reader.expect("1").Reject(discard))
	check(t, reader.expect("2").Nack(single, requeue))
	reader.expect("3")
	check(t, c.Cancel(reader.tag, false))
	for d := range reader.deliveries {
		t.Fatalf("got %q beyond the prefetch", label(d))
	}
}

func filtered(body string) amqp.Publishing {
	if colour, _, ok := strings.Cut(body, " "); ok {
		return headed(body, amqp.Table{"x-stream-filter-value": colour})
	}
	return persistent(body)
}

func TestStreamFilterPicksMessagesByValue(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	bodies := []string{"red 0", "green 1", "plain", "blue 3", "red 4"}
	for _, body := range bodies {
		c.publishMessages("", stream, filtered(body))
	}
	for _, test := range []struct {
		args amqp.Table
		want []string
	}{
		{nil, bodies},
		{amqp.Table{"x-stream-filter": "red"}, []string{"red 0", "red 4"}},
		{amqp.Table{"x-stream-filter": []any{"red", "blue"}}, []string{"red 0", "blue 3", "red 4"}},
		{amqp.Table{"x-stream-filter": "red", "x-stream-match-unfiltered": true}, []string{"red 0", "plain", "red 4"}},
		{amqp.Table{"x-stream-match-unfiltered": false}, bodies},
	} {
		equal(t, fmt.Sprint("last offset with ", test.args), offsetOf(c.read(stream, from("first"), test.args).expect(test.want...)), 4)
	}
}

func TestStreamFilterIsExactWithinABurst(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	var messages []amqp.Publishing
	for n := range 200 {
		messages = append(messages, filtered(fmt.Sprint("green ", n)), filtered(fmt.Sprint("red ", n)))
	}
	c.publishMessages("", stream, messages...)
	reader := c.read(stream, from("first"), amqp.Table{"x-stream-filter": "red"})
	// RabbitMQ sends every chunk that holds a match, and leaves the rest to the client.
	exact := departure[bool]{lepus: true, rabbitMQ: false}
	for n := range 200 {
		d := reader.next()
		if !exact.want() && d.Headers["x-stream-filter-value"] != "red" {
			d = reader.next()
		}
		equal(t, "delivery", label(d), fmt.Sprint("red ", n))
	}
}

// oldest returns the number of the first block that a stream still has.
// It is not the offset: RabbitMQ spends one of those on each new segment.
func (c *client) oldest(stream string) int {
	c.t.Helper()
	reader := c.sibling()
	n, err := strconv.Atoi(reader.subscribe(stream, 1, from(0)).next().MessageId)
	check(c.t, err)
	check(c.t, reader.Close())
	return n
}

// appendBlocks appends numbered messages of 16 KiB that do not compress.
func (c *client) appendBlocks(stream string, first, last int) {
	c.t.Helper()
	for _, id := range numbers(first, last) {
		c.publishMessages("", stream, amqp.Publishing{MessageId: id, Body: randomBytes(16 << 10)})
	}
}

var fourBlockSegments = amqp.Table{"x-stream-max-segment-size-bytes": 64 << 10}

func TestStreamDropsOldSegmentsBeyondItsSize(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t, fourBlockSegments, amqp.Table{"x-max-length-bytes": 256 << 10}), connect(t)
	c.appendBlocks(stream, 0, 63)
	// The limit is 16 blocks, give or take two segments.
	eventually(t, "at most 24 blocks are left", func() bool { return c.oldest(stream) >= 64-24 }, true)
	if left := 64 - c.oldest(stream); left < 8 {
		t.Fatalf("only %d blocks are left", left)
	}
}

func TestStreamDropsOldSegmentsBeyondItsAge(t *testing.T) {
	t.Parallel()
	brief := streamKind.queue(t, fourBlockSegments, amqp.Table{"x-max-age": "1s"})
	lasting := streamKind.queue(t, fourBlockSegments, amqp.Table{"x-max-age": "1h"})
	c := connect(t)
	c.appendBlocks(brief, 0, 11)
	c.appendBlocks(lasting, 0, 11)
	outlast(1010)
	// RabbitMQ looks at ages when it starts a segment.
	c.appendBlocks(lasting, 12, 17)
	c.appendBlocks(brief, 12, 17)
	eventually(t, "old blocks are gone", func() bool { return c.oldest(brief) >= 8 }, true)
	equal(t, "oldest block within its age", c.oldest(lasting), 0)
}

func TestStreamIgnoresExpirationAndPriority(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	c.publishMessages("", stream, expiring("brief", 1), prioritised("urgent", 9))
	outlast(10)
	c.read(stream, from("first")).expect("brief", "urgent")
}

func TestStreamTakesDeadLetters(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queue(t), connect(t)
	queue := durableKind.queue(t, deadLetterTo(stream))
	c.enqueue(queue, "rejected")
	check(t, c.get(queue).Reject(discard))
	diedAs(t, c.read(stream, from("first")).expect("rejected"), death("rejected", queue, 1, "", queue))
}

func TestDeletedStreamCancelsItsReadersAndStartsAgainAtZero(t *testing.T) {
	t.Parallel()
	stream, c, reading := streamKind.queue(t), connect(t), connect(t)
	cancelled := reading.NotifyCancel(make(chan string, 1))
	c.enqueue(stream, "old")
	reader := reading.subscribe(stream, 10, from("first"))
	reader.expect("old")
	check(t, errorOf(c.QueueDelete(stream, false, false, false)))
	equal(t, "cancelled", receive(t, "basic.cancel", cancelled), reader.tag)
	c = connect(t)
	check(t, streamKind.declare(c, stream))
	c.enqueue(stream, "new")
	equal(t, "offset", offsetOf(c.read(stream, from("first")).expect("new")), 0)
}

func TestStreamRefusesWhatWouldRemoveOrFlood(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		use  func(c *client, stream string) error
		code int
		text string
	}{
		"no prefetch": {func(c *client, stream string) error { return errorOf(c.tryConsume(stream, nil)) },
			406, "PRECONDITION_FAILED - consumer prefetch count is not set for stream queue '%s' in vhost '/'"},
		"no acks": {func(c *client, stream string) error {
			check(c.t, c.Qos(1, 0, perConsumer))
			return errorOf(c.Consume(stream, "", noAck, false, false, false, nil))
		}, 540, "NOT_IMPLEMENTED - automatic acknowledgement not supported by stream queue '%s' in vhost '/'"},
		"get": {func(c *client, stream string) error {
			_, _, err := c.Get(stream, false)
			return err
		}, 540, "NOT_IMPLEMENTED - basic.get not supported by stream queues queue '%s' in vhost '/'"},
		"purge": {func(c *client, stream string) error { return errorOf(c.QueuePurge(stream, false)) },
			540, "NOT_IMPLEMENTED - queue.purge not supported by stream queues queue '%s' in vhost '/'"},
	} {
		run(t, name, func(t *testing.T) {
			stream, c := streamKind.queue(t), connect(t)
			c.refused(test.use(c, stream), replyf(test.code, test.text, stream))
		})
	}
}

package test

import (
	"slices"
	"strconv"
	"testing"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

const (
	single, multiple = false, true
	discard, requeue = false, true
)

func (c *client) requeueAll() error {
	return c.Recover(requeue) //nolint:staticcheck // The library deprecates basic.recover, but clients still send it.
}

func TestSettlementCoversExactlyItsTags(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settle func(c *client) error
		// What the settlement requeues, and what closing the channel then does.
		requeued, left []string
	}{
		"ack":              {func(c *client) error { return c.Ack(2, single) }, nil, []string{"1*", "3*"}},
		"ack up to":        {func(c *client) error { return c.Ack(2, multiple) }, nil, []string{"3*"}},
		"ack all":          {func(c *client) error { return c.Ack(0, multiple) }, nil, nil},
		"reject":           {func(c *client) error { return c.Reject(2, discard) }, nil, []string{"1*", "3*"}},
		"reject, requeue":  {func(c *client) error { return c.Reject(2, requeue) }, []string{"2*"}, []string{"1*", "3*"}},
		"nack":             {func(c *client) error { return c.Nack(2, single, discard) }, nil, []string{"1*", "3*"}},
		"nack up to":       {func(c *client) error { return c.Nack(2, multiple, discard) }, nil, []string{"3*"}},
		"requeue up to":    {func(c *client) error { return c.Nack(2, multiple, requeue) }, []string{"1*", "2*"}, []string{"3*"}},
		"requeue all":      {func(c *client) error { return c.Nack(0, multiple, requeue) }, []string{"1*", "2*", "3*"}, nil},
		"recover, requeue": {func(c *client) error { return c.requeueAll() }, []string{"1*", "2*", "3*"}, nil},
	} {
		run(t, name, func(t *testing.T) {
			queue, c, observer := newQueue(t, "1", "2", "3"), connect(t), connect(t)
			for range 3 {
				c.get(queue)
			}
			check(t, test.settle(c))
			c.awaitReady(queue, len(test.requeued))
			observer.drain(queue, test.requeued...)
			check(t, c.Close())
			observer.awaitReady(queue, len(test.left))
			observer.drain(queue, test.left...)
		})
	}
}

func TestSettlingEverythingWithNothingOutstandingIsFine(t *testing.T) {
	t.Parallel()
	c := connect(t)
	check(t, c.Ack(0, multiple))
	check(t, c.Nack(0, multiple, requeue))
	check(t, c.requeueAll())
}

func TestUnknownDeliveryTagIsRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		tag    uint64
		settle func(c *client, tag uint64) error
	}{
		"ack of tag 0":         {0, func(c *client, tag uint64) error { return c.Ack(tag, single) }},
		"ack of no-ack":        {2, func(c *client, tag uint64) error { return c.Ack(tag, single) }},
		"second ack":           {3, func(c *client, tag uint64) error { return c.Ack(tag, single) }},
		"second ack, multiple": {3, func(c *client, tag uint64) error { return c.Ack(tag, multiple) }},
		"future ack, multiple": {99, func(c *client, tag uint64) error { return c.Ack(tag, multiple) }},
		"future nack":          {99, func(c *client, tag uint64) error { return c.Nack(tag, single, requeue) }},
		"future reject":        {1 << 63, func(c *client, tag uint64) error { return c.Reject(tag, requeue) }},
	} {
		run(t, name, func(t *testing.T) {
			queue, c := newQueue(t, "held", "no-ack", "acked", "held too"), connect(t)
			c.get(queue)
			c.holdsBack(queue, "no-ack")
			check(t, c.get(queue).Ack(single))
			c.get(queue)
			c.refused(test.settle(c, test.tag), precondition("unknown delivery tag %d", test.tag))
			c = c.sibling()
			c.awaitReady(queue, 2)
			c.drain(queue, "held*", "held too*")
		})
	}
}

func TestMultipleAckSpansQueuesAndSkipsSettledTags(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queues := make([]string, 6)
	for i := range queues {
		queues[i] = newQueue(t, "1", "2")
		c.get(queues[i])
	}
	check(t, c.Ack(3, single))
	for _, queue := range queues {
		c.consume(queue, manualAck).expect("2")
	}
	check(t, c.Ack(uint64(len(queues)), multiple))
	check(t, c.Close())
	observer := connect(t)
	for _, queue := range queues {
		observer.awaitReady(queue, 1)
		observer.drain(queue, "2*")
	}
}

func TestRequeuedMessagesReturnToTheirPlaces(t *testing.T) {
	t.Parallel()
	queue, odd, even := newQueue(t, numbers(1, 8)...), connect(t), connect(t)
	for range 3 {
		odd.get(queue)
		even.get(queue)
	}
	check(t, even.Reject(2, requeue))
	check(t, odd.Reject(3, requeue))
	check(t, odd.Reject(1, requeue))
	check(t, odd.Ack(2, single))
	check(t, even.Close())
	odd.awaitReady(queue, 7)
	odd.drain(queue, "1*", "2*", "4*", "5*", "6*", "7", "8")
}

func TestRecoverRedeliversUnderNewTags(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "1", "2"), connect(t)
	consumer := c.consume(queue, manualAck)
	consumer.expect("1", "2")
	check(t, c.requeueAll())
	equal(t, "delivery tag", consumer.expect("1*", "2*").DeliveryTag, 4)
	c.refused(c.Ack(1, single), precondition("unknown delivery tag 1"))
}

func TestAsynchronousRecoverRedeliversWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t, "1"), connectRaw(t)
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
	r.delivery()
	r.send(begin(1, wire.BasicRecoverAsync).Bits(requeue).End())
	r.delivery()
	r.roundTrip(1)
}

func TestEndedChannelHandsOnlyUnacknowledgedMessagesToOthers(t *testing.T) {
	t.Parallel()
	for name, end := range channelEndings {
		run(t, name, func(t *testing.T) {
			queue, c := newQueue(t, "no-ack", "got", "acked", "consumed"), connect(t)
			c.holdsBack(queue, "no-ack")
			c.get(queue)
			first := c.consume(queue, manualAck)
			check(t, first.expect("acked").Ack(single))
			first.expect("consumed")
			c.counts(queue)
			second := connect(t).consume(queue, noAck)

			check(t, end(c))
			second.expect("got*", "consumed*")
			connect(t).publish("", queue, "nothing came between")
			second.expect("nothing came between")
		})
	}
}

// A message that was on its way to a consumer that left comes later than its
// successors. Only the redelivered flag tells the next consumer so.
func TestLeavingConsumersNeverReorderFreshMessages(t *testing.T) {
	t.Parallel()
	const messages = 1000
	for attempt := range 8 {
		run(t, strconv.Itoa(attempt), func(t *testing.T) {
			queue, publisher, leaver := newQueue(t), connectRaw(t), connectRaw(t)
			stayer := connect(t).consume(queue, noAck)
			for bodies := range slices.Chunk(numbers(1, messages), 20) {
				var frames [][]byte
				for _, body := range bodies {
					frames = append(frames, messageFrames(1, queue, body))
				}
				leaver.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
				publisher.send(frames...)
				leaver.send(closeChannel(1))
				leaver.skipDeliveries(wire.ChannelCloseOK)
				leaver.call(1, wire.ChannelOpenOK, openChannel(1))
			}
			newest := 0
			for range messages {
				d := stayer.next()
				n, err := strconv.Atoi(string(d.Body))
				check(t, err)
				if !d.Redelivered && n <= newest {
					t.Fatalf("%d came after %d, and is not marked as redelivered", n, newest)
				}
				newest = max(newest, n)
			}
		})
	}
}

func TestCopiesOfOneMessageAreSettledApart(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange := c.exchange("fanout")
	acked, requeued, untouched := c.boundQueue(exchange, ""), c.boundQueue(exchange, ""), c.boundQueue(exchange, "")
	c.publish(exchange, "", "shared")
	check(t, c.get(acked).Ack(single))
	check(t, c.get(requeued).Reject(requeue))
	c.publish("", acked, numbers(100_000, 100_500)...)
	c.awaitReady(requeued, 1)
	c.drain(requeued, "shared*")
	c.drain(untouched, "shared")
}

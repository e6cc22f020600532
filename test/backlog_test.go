package test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A backlog is four times the memory budget of these tests, so most of it is paged out.
const backlogMessages, backlogBodySize = 2000, 2048

func startSmallNode(t *testing.T) *node {
	t.Helper()
	return startNode(t, settings{"store.memory_budget": "1MiB"})
}

// publishBacklog numbers its messages by their ids, from 0.
func (c *client) publishBacklog(exchange, key string, adjust func(n int, message *amqp.Publishing)) {
	c.t.Helper()
	messages := make([]amqp.Publishing, backlogMessages)
	for n := range messages {
		messages[n] = persistent(string(randomBytes(backlogBodySize)))
		messages[n].MessageId = strconv.Itoa(n)
		if adjust != nil {
			adjust(n, &messages[n])
		}
	}
	c.publishMessages(exchange, key, messages...)
}

// expectBacklog checks that the next messages are those numbered first, first+step, ... below end.
func (c consumer) expectBacklog(first, end, step int) (last amqp.Delivery) {
	c.t.Helper()
	for n := first; n < end; n += step {
		last = c.next()
		equal(c.t, "message", last.MessageId, strconv.Itoa(n))
		equal(c.t, "body size", len(last.Body), backlogBodySize)
	}
	return last
}

// restartIfDurable lets one test cover a paged-out backlog and a recovered one.
func (n *node) restartIfDurable(k kind) {
	n.t.Helper()
	if k.flags.durable {
		n.restart()
	}
}

func TestPagedOutMessagesOverflowInOrder(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		n := startSmallNode(t)
		morgue := n.declared(k)
		queue := n.declared(k, deadLetterTo(morgue), amqp.Table{"x-max-length-bytes": 1500 * backlogBodySize})
		n.publishBacklog("", queue, nil)
		n.awaitReady(morgue, 500)
		n.restartIfDurable(k)
		n.enqueue(queue, string(randomBytes(1000*backlogBodySize)))
		diedAs(t, n.consume(morgue, noAck).expectBacklog(0, 1500, 1), death("maxlen", queue, 1, "", queue))
		n.consume(queue, noAck).expectBacklog(1500, backlogMessages, 1)
	})
}

func TestPagedOutMessagesExpireWhereverTheyStand(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		n := startSmallNode(t)
		morgue := n.declared(k)
		queue := n.declared(k, deadLetterTo(morgue))
		n.publishBacklog("", queue, func(n int, message *amqp.Publishing) {
			if n%2 == 1 {
				message.Expiration = "500"
			}
		})
		n.awaitReady(morgue, backlogMessages/2)
		n.restartIfDurable(k)
		equal(t, "ready", n.counts(queue).Messages, backlogMessages/2)
		n.consume(morgue, noAck).expectBacklog(1, backlogMessages, 2)
		n.consume(queue, noAck).expectBacklog(0, backlogMessages, 2)
	})
}

func TestPagedOutMessagesKeepTheirPriorities(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		const levels = 4
		n := startSmallNode(t)
		queue := n.declared(k, maxPriority(levels))
		n.publishBacklog("", queue, func(n int, message *amqp.Publishing) { message.Priority = uint8(levels - n%levels) })
		n.restartIfDurable(k)
		consumer := n.consume(queue, noAck)
		for first := range levels {
			consumer.expectBacklog(first, backlogMessages, levels)
		}
	})
}

func TestTransactionMayBeLargerThanTheMemoryBudget(t *testing.T) {
	t.Parallel()
	n := startSmallNode(t)
	queue := n.declared(durableKind)
	n.transactional()
	for range backlogMessages {
		check(t, n.Publish("", queue, false, false, persistent(string(randomBytes(backlogBodySize)))))
	}
	check(t, n.TxCommit())
	n.restart()
	equal(t, "ready", n.counts(queue).Messages, backlogMessages)
}

func TestStreamIsReadFromDiskAtAnyOffset(t *testing.T) {
	t.Parallel()
	n := startSmallNode(t)
	stream := n.declared(streamKind, amqp.Table{"x-stream-max-segment-size-bytes": 256 << 10})
	n.publishBacklog("", stream, func(n int, message *amqp.Publishing) {
		message.Headers = amqp.Table{"x-stream-filter-value": strconv.Itoa(n % 700)}
	})
	for range 2 {
		for _, offset := range []int{0, 777, backlogMessages - 1} {
			equal(t, "offset", offsetOf(n.read(stream, from(offset)).expectBacklog(offset, backlogMessages, 1)), backlogMessages-1)
		}
		n.read(stream, from("first"), amqp.Table{"x-stream-filter": "5"}).expectBacklog(5, backlogMessages, 700)
		n.restart()
	}
}

func TestPagedOutDelayedMessagesLeaveInOrderPastThoseNotDue(t *testing.T) {
	t.Parallel()
	n := startSmallNode(t)
	exchange, queue := n.delayExchange("fanout"), n.declared(durableKind)
	n.bind(queue, exchange, "")
	n.publishBacklog(exchange, "", func(n int, message *amqp.Publishing) {
		message.Headers = amqp.Table{"x-delay": []int{anHour, 500}[n%2]}
	})
	n.awaitReady(queue, backlogMessages/2)
	n.restart()
	n.consume(queue, noAck).expectBacklog(1, backlogMessages, 2)
	n.drain(queue)
}

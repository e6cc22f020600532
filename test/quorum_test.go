package test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// requeueTimes requeues a consumer's one message that often, checking its count each time.
func (c consumer) requeueTimes(times int64) {
	c.t.Helper()
	for n := range times {
		d := c.next()
		var want any
		if n > 0 {
			want = n
		}
		equal(c.t, "x-delivery-count", d.Headers["x-delivery-count"], want)
		equal(c.t, "redelivered", d.Redelivered, n > 0)
		check(c.t, d.Nack(single, requeue))
	}
}

func TestMessagePastItsDeliveryLimitIsDeadLettered(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		args       amqp.Table
		deliveries int64
	}{
		"default": {nil, 21},
		"zero":    {amqp.Table{"x-delivery-limit": 0}, 1},
		"two":     {amqp.Table{"x-delivery-limit": 2}, 3},
	} {
		run(t, name, func(t *testing.T) {
			queue, morgue := quorumKind.withMorgue(t, test.args)
			c := connect(t)
			c.enqueue(queue, "poison")
			consumer := c.subscribe(queue, 1, nil)
			consumer.requeueTimes(test.deliveries)
			d := c.await(morgue)
			diedAs(t, d, death("delivery_limit", queue, 1, "", queue))
			equal(t, "first death", summary(d, "first"), []any{"delivery_limit", queue, ""})
			c.enqueue(queue, "next")
			consumer.expect("next")
		})
	}
}

func TestDeliveryLimitOfMinusOneIsNone(t *testing.T) {
	t.Parallel()
	queue, c := quorumKind.queue(t, amqp.Table{"x-delivery-limit": -1}), connect(t)
	c.enqueue(queue, "poison")
	c.subscribe(queue, 1, nil).requeueTimes(30)
}

func TestEveryWayBackIntoAQuorumQueueCounts(t *testing.T) {
	t.Parallel()
	queue, observer := quorumKind.queue(t), connect(t)
	observer.enqueue(queue, "job")
	ways := []func(c *client) error{(*client).requeueAll, func(c *client) error { return c.Reject(1, requeue) }}
	for _, end := range channelEndings {
		ways = append(ways, end)
	}
	for _, giveBack := range ways {
		c := connect(t)
		c.await(queue)
		check(t, giveBack(c))
	}
	equal[any](t, "x-delivery-count", observer.await(queue).Headers["x-delivery-count"], int64(len(ways)))
}

func TestClassicQueueNeitherCountsNorLimitsDeliveries(t *testing.T) {
	t.Parallel()
	queue, c := durableKind.queue(t), connect(t)
	c.enqueue(queue, "poison")
	for range 25 {
		d := c.get(queue)
		equal(t, "headers", len(d.Headers), 0)
		check(t, d.Reject(requeue))
	}
}

func TestRequeuedMessageGoesToTheBackOnlyWithoutADeliveryLimit(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int][]string{20: {"1*", "2"}, -1: {"2", "1*"}} {
		queue, c := quorumKind.queue(t, amqp.Table{"x-delivery-limit": limit}), connect(t)
		c.enqueue(queue, "1", "2")
		check(t, c.get(queue).Reject(requeue))
		c.collect(queue, want...)
	}
}

func TestQuorumQueueServesTwoHighPrioritiesForEachNormalOne(t *testing.T) {
	t.Parallel()
	queue, c := quorumKind.queue(t), connect(t)
	c.publishMessages("", queue, prioritised("n1", 4), persistent("n2"), prioritised("n3", 1),
		prioritised("h1", 5), prioritised("h2", 9), prioritised("h3", 5), prioritised("h4", 200), prioritised("h5", 5))
	c.drain(queue, "h1", "h2", "n1", "h3", "h4", "n2", "h5", "n3")
}

// RabbitMQ tells publishers that the queue is full only once it is over its limit, so the bound is loose.
func TestFullQuorumQueueNacksUntilItHasRoom(t *testing.T) {
	t.Parallel()
	queue, c := quorumKind.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": 3}), connect(t)
	var accepted []string
	for _, body := range numbers(1, 10) {
		if c.accepts("", queue, body) {
			accepted = append(accepted, body)
		}
	}
	if len(accepted) < 3 || len(accepted) > 5 {
		t.Fatalf("a queue of length 3 accepted %q", accepted)
	}
	c.drain(queue, accepted...)
	eventually(t, "accepted with room", func() bool { return c.accepts("", queue, "again") }, true)
}

func TestEachQuorumQueueCountsItsOwnReturns(t *testing.T) {
	t.Parallel()
	morgue, c := quorumKind.queue(t), connect(t)
	queue := quorumKind.queue(t, deadLetterTo(morgue))
	c.enqueue(queue, "rejected")
	check(t, c.get(queue).Reject(discard))
	d := c.await(morgue)
	equal(t, "label and x-delivery-count", []any{label(d), d.Headers["x-delivery-count"]},
		departure[[]any]{lepus: []any{"rejected", nil}, rabbitMQ: []any{"rejected*", int64(1)}}.want())
}

func TestAtLeastOnceDeadLetterWaitsForRoomInItsTarget(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange := c.exchange("fanout")
	full, witness := durableKind.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": 1}), durableKind.queue(t)
	c.bind(full, exchange, "")
	c.bind(witness, exchange, "")
	queue := quorumKind.queue(t, amqp.Table{"x-dead-letter-exchange": exchange, "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"})
	c.enqueue(full, "in the way")
	c.enqueue(queue, "rejected")
	check(t, c.get(queue).Reject(discard))
	c.await(witness)
	c.holdsBack(full, "in the way")
	if isRabbitMQ {
		t.Skip("RabbitMQ tries again only after three minutes")
	}
	diedAs(t, c.await(full), death("rejected", queue, 1, "", queue))
}

func TestQuorumQueueKeepsItsMessagesUntilPurgedOrDeleted(t *testing.T) {
	t.Parallel()
	queue, c := quorumKind.queue(t), connect(t)
	c.enqueue(queue, "held", "2", "3")
	equal(t, "messages left", c.get(queue).MessageCount, 2)
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 2)
	check(t, c.Close())
	c = c.sibling()
	c.awaitReady(queue, 1)
	deleted, err := c.QueueDelete(queue, false, false, false)
	check(t, err)
	equal(t, "deleted", deleted, 1)
}

func TestDeadLettersWithNowhereToGoHoldUpNoConsumerAndOutliveARestart(t *testing.T) {
	t.Parallel()
	n, morgue := startNode(t, nil), newName(t)
	queue := n.declared(quorumKind, deadLetterTo(morgue), amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"})
	const letters = 200 // three times what a queue keeps on its way
	for range letters {
		n.publishMessages("", queue, amqp.Publishing{Expiration: "0", Body: make([]byte, 64<<10)})
	}
	n.enqueue(queue, "alive")
	n.collect(queue, "alive")
	n.restart()
	check(t, durableKind.declare(n.client, morgue, nil))
	n.awaitReady(morgue, letters)
	diedFor, _ := n.get(morgue).Headers["x-first-death-reason"].(string)
	equal(t, "reason", diedFor, "expired")
}

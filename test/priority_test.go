package test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func maxPriority(n int) amqp.Table { return amqp.Table{"x-max-priority": n} }

func TestHigherPriorityOvertakesAndEqualPriorityKeepsItsOrder(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, maxPriority(10)), connect(t)
		c.publishMessages("", queue, persistent("none"), prioritised("1a", 1), prioritised("10a", 10), prioritised("1b", 1),
			prioritised("200", 200), prioritised("5", 5), prioritised("10b", 10))
		equal(t, "ready", c.counts(queue).Messages, 7)
		consumer := c.consume(queue, noAck)
		equal(t, "priority above the maximum", consumer.expect("10a", "200").Priority, 200)
		consumer.expect("10b", "5", "1a", "1b", "none")
	})
}

func TestAll256PrioritiesAreToldApart(t *testing.T) {
	onEach(t, []kind{transientKind}, func(t *testing.T, k kind) {
		queue, c := k.queue(t, maxPriority(255)), connect(t)
		var messages []amqp.Publishing
		for n := range 256 {
			priority := uint8(n * 101)
			messages = append(messages, prioritised(fmt.Sprint(priority), priority))
		}
		c.publishMessages("", queue, messages...)
		want := numbers(0, 255)
		slices.Reverse(want)
		c.drain(queue, want...)
	})
}

func TestPriorityMeansNothingToAnOrdinaryQueue(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		for _, args := range []amqp.Table{nil, maxPriority(0)} {
			queue, c := k.queue(t, args), connect(t)
			c.publishMessages("", queue, prioritised("low", 1), prioritised("high", 9))
			c.drain(queue, "low", "high")
		}
	})
}

func TestRequeuedMessageReturnsToItsPlaceWithinItsPriority(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, maxPriority(5)), connect(t)
		c.publishMessages("", queue, prioritised("low 1", 1), prioritised("low 2", 1), prioritised("high 1", 5))
		c.get(queue)
		held := c.get(queue)
		c.publishMessages("", queue, prioritised("middle", 3), prioritised("high 2", 5))
		check(t, held.Nack(multiple, requeue))
		c.drain(queue, "high 1*", "high 2", "middle", "low 1*", "low 2")
	})
}

func TestPurgeEmptiesEveryPriority(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, maxPriority(5)), connect(t)
		c.publishMessages("", queue, prioritised("0", 0), prioritised("3", 3), prioritised("5", 5))
		purged, err := c.QueuePurge(queue, false)
		check(t, err)
		equal(t, "purged", purged, 3)
		c.drain(queue)
	})
}

func TestOverflowDropsTheHeadEvenIfItIsUrgent(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		morgue, c := k.queue(t), connect(t)
		queue := k.queue(t, deadLetterTo(morgue), maxPriority(5), amqp.Table{"x-max-length": 2})
		c.publishMessages("", queue, prioritised("low", 1), prioritised("high", 5), prioritised("middle", 3))
		c.collect(morgue, "high")
		c.drain(queue, "middle", "low")
	})
}

func TestQueueTTLReachesEveryPriority(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		morgue, c := k.queue(t, maxPriority(5)), connect(t)
		queue := k.queue(t, deadLetterTo(morgue), maxPriority(5), amqp.Table{"x-message-ttl": 10})
		c.publishMessages("", queue, prioritised("low", 1), prioritised("high", 5), prioritised("middle", 3))
		c.collect(morgue, "high", "middle", "low")
	})
}

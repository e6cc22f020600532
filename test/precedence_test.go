package test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var singleActive = amqp.Table{"x-single-active-consumer": true}

func consumerPriority(n int) amqp.Table { return amqp.Table{"x-priority": n} }

// join subscribes on a connection of its own, and returns once the queue knows the consumer.
func join(t *testing.T, queue string, prefetch int, args amqp.Table) (*client, consumer) {
	t.Helper()
	c := connect(t)
	consumer := c.subscribe(queue, prefetch, args)
	c.counts(queue) // RabbitMQ answers before it tells a quorum queue.
	return c, consumer
}

func TestLowerConsumersGetOnlyWhatHigherOnesHaveNoRoomFor(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue := k.queue(t)
		_, low := join(t, queue, 0, consumerPriority(-5))
		_, usual := join(t, queue, 2, nil)
		c, high := join(t, queue, 2, consumerPriority(1000))
		c.enqueue(queue, numbers(1, 6)...)
		d := high.expect("1", "2")
		usual.expect("3", "4")
		low.expect("5", "6")

		check(t, d.Ack(single))
		c.enqueue(queue, "7", "8")
		high.expect("7")
		low.expect("8")
	})
}

func TestConsumersOfEqualPriorityTakeTurns(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue := k.queue(t)
		_, low := join(t, queue, 0, nil)
		c1, first := join(t, queue, 0, consumerPriority(5))
		c2, second := join(t, queue, 0, consumerPriority(5))
		c1.enqueue(queue, numbers(1, 4)...)
		first.expect("1", "3")
		second.expect("2", "4")
		check(t, c1.Cancel(first.tag, false))
		check(t, c2.Cancel(second.tag, false))
		c2.enqueue(queue, "5")
		low.expect("5")
	})
}

func TestSingleActiveConsumerHandsOverInOrderOfArrival(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, singleActive), connect(t)
		c1, first := join(t, queue, 0, nil)
		c2, second := join(t, queue, 0, nil)
		c3, third := join(t, queue, 0, nil)
		_, fourth := join(t, queue, 0, nil)
		check(t, c3.Cancel(third.tag, false))
		c.enqueue(queue, "1", "2", "3")
		check(t, first.expect("1", "2", "3").Ack(multiple))
		check(t, c1.Cancel(first.tag, false))

		c.enqueue(queue, "4", "5")
		second.expect("4", "5")
		check(t, c2.Close())
		fourth.expect("4*", "5*")
	})
}

func TestOnlyAClassicQueueCountsItsStandbyConsumers(t *testing.T) {
	onEach(t, []kind{durableKind, quorumKind}, func(t *testing.T, k kind) {
		queue, want := k.queue(t, singleActive), 2
		if k.isQuorum() {
			want = 1
		}
		join(t, queue, 0, nil)
		c, _ := join(t, queue, 0, nil)
		equal(t, "consumers", c.counts(queue).Consumers, want)
	})
}

func TestFullActiveConsumerIsNotRelieved(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue := k.queue(t, singleActive)
		c, active := join(t, queue, 1, nil)
		join(t, queue, 0, nil)
		c.enqueue(queue, "1", "2", "3")
		equal(t, "ready", c.counts(queue).Messages, 2)
		for _, body := range numbers(1, 3) {
			check(t, active.expect(body).Ack(single))
		}
	})
}

func TestStandbyTakesOverHoweverTheActiveChannelEnds(t *testing.T) {
	t.Parallel()
	for name, end := range channelEndings {
		run(t, name, func(t *testing.T) {
			queue := transientKind.queue(t, singleActive)
			c, active := join(t, queue, 2, nil)
			_, standby := join(t, queue, 0, nil)
			c.enqueue(queue, "1", "2", "3")
			active.expect("1", "2")
			check(t, end(c))
			standby.expect("1*", "2*", "3")
		})
	}
}

func TestPriorityDisplacesTheActiveConsumerOnlyOnAQuorumQueue(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue := k.queue(t, singleActive)
		c, first := join(t, queue, 0, nil)
		c.enqueue(queue, "1")
		held := first.expect("1")
		_, higher := join(t, queue, 0, consumerPriority(5))
		c.enqueue(queue, "2")
		if !k.isQuorum() {
			first.expect("2")
			return
		}
		equal(t, "ready while the displaced consumer holds a message", c.counts(queue).Messages, 1)
		check(t, held.Ack(single))
		higher.expect("2")
	})
}

func TestSingleActiveQueueRefusesAnExclusiveConsumer(t *testing.T) {
	t.Parallel()
	queue, c := transientKind.queue(t, singleActive), connect(t)
	c.refused(errorOf(c.Consume(queue, "", manualAck, true, false, false, nil)),
		replyf(403, "ACCESS_REFUSED - queue '%s' in vhost '/' in exclusive use", queue))
}

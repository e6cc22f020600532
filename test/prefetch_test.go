package test

import "testing"

// The values of basic.qos's global.
const perConsumer, perChannel = false, true

// holdsBack shows that the head of a queue went to no consumer, and takes it.
// It asks on the consumers' channel, behind whatever that has settled.
func (c *client) holdsBack(queue, head string) {
	c.t.Helper()
	d, ok, err := c.Get(queue, true)
	check(c.t, err)
	equal(c.t, "the queue has a message", ok, true)
	equal(c.t, "head of the queue", label(d), head)
}

func TestEverySettlementMakesRoomInThePrefetchWindow(t *testing.T) {
	t.Parallel()
	for name, scope := range map[string]bool{"per consumer": perConsumer, "per channel": perChannel} {
		run(t, name, func(t *testing.T) {
			queue, c := newQueue(t, numbers(1, 20)...), connect(t)
			check(t, c.Qos(3, 0, scope))
			consumer := c.consume(queue, manualAck)
			d := consumer.expect("1", "2", "3")
			c.holdsBack(queue, "4")
			check(t, d.Ack(false))
			d = consumer.expect("5")
			c.holdsBack(queue, "6")
			check(t, d.Reject(false))
			d = consumer.expect("7")
			c.holdsBack(queue, "8")
			check(t, d.Ack(true))
			consumer.expect("9", "10", "11")
			c.holdsBack(queue, "12")
		})
	}
}

func TestRequeuedMessageComesBackBeforeTheNext(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "1", "2"), connect(t)
	check(t, c.Qos(1, 0, perConsumer))
	consumer := c.consume(queue, manualAck)
	check(t, consumer.expect("1").Nack(false, true))
	check(t, consumer.expect("1*").Ack(false))
	consumer.expect("2")
}

func TestConsumerKeepsThePrefetchThatItStartedWith(t *testing.T) {
	t.Parallel()
	first, second, c := newQueue(t, numbers(1, 9)...), newQueue(t, numbers(1, 9)...), connect(t)
	check(t, c.Qos(1, 0, perConsumer))
	older := c.consume(first, manualAck)
	check(t, c.Qos(3, 0, perConsumer))
	c.consume(second, manualAck).expect("1", "2", "3")
	c.holdsBack(second, "4")
	check(t, older.expect("1").Ack(false))
	older.expect("2")
	c.holdsBack(first, "3")
}

func TestFullConsumerIsPassedOver(t *testing.T) {
	t.Parallel()
	queue, slow := newQueue(t), connect(t)
	check(t, slow.Qos(1, 0, perConsumer))
	full, free := slow.consume(queue, manualAck), connect(t).consume(queue, manualAck)
	connect(t).publish("", queue, numbers(1, 10)...)
	full.expect("1")
	free.expect(numbers(2, 10)...)
}

func TestChannelPrefetchIsSharedAcrossQueues(t *testing.T) {
	t.Parallel()
	c, publisher := connect(t), connect(t)
	check(t, c.Qos(2, 0, perChannel))
	queues, consumers := make([]string, 6), make([]consumer, 6)
	for i := range queues {
		queues[i] = newQueue(t)
		consumers[i] = c.consume(queues[i], manualAck)
	}
	// Idle consumers must not keep any of the window to themselves.
	for i, queue := range queues {
		other := queues[(i+1)%len(queues)]
		publisher.publish("", queue, "1", "2")
		d := consumers[i].expect("1", "2")
		publisher.publish("", other, "held back", "sent later")
		c.holdsBack(other, "held back")
		check(t, d.Ack(true))
		check(t, consumers[(i+1)%len(queues)].expect("sent later").Ack(false))
	}
}

func TestChannelPrefetchAppliesToRunningConsumers(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, numbers(1, 10)...), connect(t)
	check(t, c.Qos(3, 0, perChannel))
	consumer := c.consume(queue, manualAck)
	first, second, third := consumer.expect("1"), consumer.expect("2"), consumer.expect("3")

	check(t, c.Qos(1, 0, perChannel))
	check(t, first.Ack(false))
	check(t, second.Ack(false))
	c.holdsBack(queue, "4")
	check(t, third.Ack(false))
	consumer.expect("5")

	check(t, c.Qos(2, 0, perChannel))
	consumer.expect("6")
	c.holdsBack(queue, "7")
	check(t, c.Qos(0, 0, perChannel))
	consumer.expect("8", "9", "10")
}

func TestTheSmallerOfBothPrefetchesHolds(t *testing.T) {
	t.Parallel()
	first, second, c := newQueue(t, numbers(1, 5)...), newQueue(t, numbers(1, 5)...), connect(t)
	check(t, c.Qos(2, 0, perConsumer))
	check(t, c.Qos(3, 0, perChannel))
	c.consume(first, manualAck).expect("1", "2")
	c.consume(second, manualAck).expect("1")
	c.holdsBack(first, "3")
	c.holdsBack(second, "2")
}

func TestPrefetchLimitsNeitherGetNorNoAckConsumers(t *testing.T) {
	t.Parallel()
	for _, scope := range []bool{perConsumer, perChannel} {
		queue, c := newQueue(t, numbers(1, 6)...), connect(t)
		check(t, c.Qos(1, 0, scope))
		c.get(queue)
		c.get(queue)
		c.consume(queue, noAck).expect("3", "4", "5", "6")
	}
}

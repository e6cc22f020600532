package test

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

// RabbitMQ checks its ack timeout once a minute and always closes the channel, so these tests are for lepus alone.

const ackTimeout = 200 // milliseconds

func startImpatientBroker(t *testing.T) ownBroker {
	t.Helper()
	return startOwnBrokerIn(t, t.TempDir(), settings{"consumer_timeout": strconv.Itoa(ackTimeout)})
}

func TestConsumerPastItsAckTimeoutIsCancelledAndItsChannelStays(t *testing.T) {
	onEach(t, []kind{transientKind, quorumKind}, func(t *testing.T, k kind) {
		broker := startImpatientBroker(t)
		c, other := broker.connect("tcp"), broker.connect("tcp")
		cancelled := c.NotifyCancel(make(chan string, 2))
		queue, idle := k.queueOn(other), k.queueOn(other)
		bystander, start := c.consume(idle, noAck), time.Now()
		other.enqueue(idle, "needs no ack")
		bystander.expect("needs no ack")
		other.enqueue(queue, "1", "2", "3")
		slow := c.subscribe(queue, 2, nil)
		equal(t, "cancelled", receive(t, "basic.cancel", cancelled), slow.tag)
		notBefore(t, start, ackTimeout)
		other.collect(queue, "1*", "2*", "3")
		equal(t, "consumers", c.counts(queue).Consumers, 0)
		other.enqueue(idle, "still served")
		bystander.expect("still served")
	})
}

func TestAckAfterTheTimeoutSettlesNothingAndSparesTheChannel(t *testing.T) {
	t.Parallel()
	c := startImpatientBroker(t).connect("tcp")
	cancelled := c.NotifyCancel(make(chan string, 1))
	queue := c.queue()
	c.enqueue(queue, "slow")
	c.subscribe(queue, 1, nil)
	receive(t, "basic.cancel", cancelled)
	check(t, c.Ack(1, single))
	c.collect(queue, "slow*")
}

func TestSettledDeliveryNeverTimesOut(t *testing.T) {
	t.Parallel()
	broker := startImpatientBroker(t)
	// An attempt counts only if the machine let the ack through in time.
	eventually(t, "an ack was in time", func() bool {
		c := broker.connect("tcp")
		queue, start := c.queue(), time.Now()
		c.enqueue(queue, "prompt")
		c.subscribe(queue, 1, nil)
		eventually(t, "delivered", func() bool { return c.counts(queue).Messages == 0 || isPast(start, ackTimeout) }, true)
		if c.Ack(0, multiple) != nil || errorOf(c.inspect(queue)) != nil || isPast(start, ackTimeout) {
			return false
		}
		outlast(3 * ackTimeout)
		equal(t, "counts", c.counts(queue), amqp.Queue{Name: queue, Consumers: 1})
		return true
	}, true)
}

func isPast(start time.Time, milliseconds int) bool {
	return time.Since(start) >= time.Duration(milliseconds)*time.Millisecond
}

func TestAckTimeoutClosesAChannelThatCannotBeToldOfACancel(t *testing.T) {
	t.Parallel()
	broker := startImpatientBroker(t)
	c, r := broker.connect("tcp"), rawOver(t, broker.dial("tcp"))
	queue := c.queue()
	c.enqueue(queue, "slow")
	r.handshake(usualTuning, nil)
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
	r.delivery()
	equal(t, "reply", readReply(r.expect(1, wire.ChannelClose)), precondition("delivery acknowledgement on channel 1 timed out. "+
		"Timeout value used: 200 ms. This timeout value can be configured, see consumers doc guide to learn more"))
	r.send(bare(1, wire.ChannelCloseOK))
	c.collect(queue, "slow*")
}

func TestQueueMaySetItsOwnAckTimeout(t *testing.T) {
	t.Parallel()
	c := startOwnBroker(t, nil).connect("tcp")
	cancelled := c.NotifyCancel(make(chan string, 2))
	usual, hasty := c.queue(), transientKind.queueOn(c, amqp.Table{"x-consumer-timeout": ackTimeout})
	c.enqueue(usual, "held")
	c.enqueue(hasty, "slow")
	c.subscribe(usual, 1, nil).expect("held")
	slow := c.subscribe(hasty, 1, nil)
	equal(t, "cancelled", receive(t, "basic.cancel", cancelled), slow.tag)
	c.collect(hasty, "slow*")
	equal(t, "counts", c.counts(usual), amqp.Queue{Name: usual, Consumers: 1})
}

package test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (c *client) transactional() *client {
	c.t.Helper()
	check(c.t, c.Tx())
	return c
}

// stage publishes in a transaction, and returns once the broker has read the messages.
func (c *client) stage(exchange, key string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		check(c.t, c.Publish(exchange, key, false, false, persistent(body)))
	}
	check(c.t, c.Tx())
}

func TestPublishesTakeEffectOnlyOnCommit(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, c, observer := k.queue(t), connect(t).transactional(), connect(t)
		c.stage("", queue, "1", "2")
		observer.drain(queue)
		check(t, c.TxCommit())
		observer.drain(queue, "1", "2")

		c.stage("", queue, "rolled back")
		check(t, c.TxRollback())
		c.stage("", queue, "3")
		check(t, c.TxCommit())
		check(t, c.TxCommit())
		check(t, c.TxRollback())
		observer.drain(queue, "3")
	})
}

func TestCommitReachesQueuesOnEveryShard(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		c, observer := connect(t).transactional(), connect(t)
		exchange := c.exchange("fanout")
		queues := make([]string, 8)
		for i := range queues {
			queues[i] = k.queue(t)
			c.bind(queues[i], exchange, "")
		}
		c.stage(exchange, "", numbers(1, 2000)...)
		check(t, c.TxCommit())
		for _, queue := range queues {
			equal(t, "ready", observer.counts(queue).Messages, 2000)
		}
		observer.consume(queues[0], noAck).expect(numbers(1, 2000)...)
	})
}

func TestSettlementsTakeEffectOnlyOnCommit(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t)
		c, observer := connect(t).transactional(), connect(t)
		observer.enqueue(queue, "acked", "rejected", "requeued")
		for range 3 {
			c.get(queue)
		}
		settle := func() {
			check(t, c.Ack(1, single))
			check(t, c.Reject(2, discard))
			check(t, c.Nack(3, single, requeue))
			c.drain(queue)
			c.drain(morgue)
		}
		settle()
		check(t, c.TxRollback())
		settle()
		check(t, c.TxCommit())
		observer.collect(morgue, "rejected")
		observer.collect(queue, "requeued*")
		check(t, c.Close())
		observer.drain(queue)
	})
}

func TestRolledBackAcksRejoinTheOthersInOrder(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, numbers(1, 4)...), connect(t).transactional()
	c.consume(queue, manualAck).expect(numbers(1, 4)...)
	check(t, c.Ack(4, single))
	check(t, c.Ack(2, single))
	check(t, c.TxRollback())
	check(t, c.Ack(3, multiple))
	check(t, c.TxCommit())
	check(t, c.Close())
	connect(t).collect(queue, "4*")
}

func TestUncommittedAckHoldsItsPlaceInThePrefetchWindow(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "1", "2", "3"), connect(t).transactional()
	consumer := c.subscribe(queue, 1, nil)
	check(t, consumer.expect("1").Ack(single))
	c.holdsBack(queue, "2")
	check(t, c.TxCommit())
	consumer.expect("3")
}

func TestEndedChannelAbandonsItsTransaction(t *testing.T) {
	t.Parallel()
	for name, end := range channelEndings {
		run(t, name, func(t *testing.T) {
			queue, c := newQueue(t, "acked", "rejected"), connect(t).transactional()
			check(t, c.get(queue).Ack(single))
			check(t, c.get(queue).Reject(discard))
			c.stage("", queue, "never committed")
			check(t, end(c))
			connect(t).collect(queue, "acked*", "rejected*")
		})
	}
}

func TestTagSettledTwiceInATransactionIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "1"), connect(t).transactional()
	check(t, c.get(queue).Ack(single))
	c.refused(c.Ack(1, single), precondition("unknown delivery tag 1"))
	connect(t).collect(queue, "1*")
}

func TestTransactionRoutesWhenItPublishesAndReturnsWhenItCommits(t *testing.T) {
	t.Parallel()
	c := connect(t).transactional()
	returned := c.NotifyReturn(make(chan amqp.Return, 2))
	exchange := c.exchange("fanout")
	check(t, c.Publish(exchange, "", true, false, persistent("rolled back")))
	check(t, c.TxRollback())
	check(t, c.Publish(exchange, "", true, false, persistent("too early")))
	unbound := c.boundQueue(exchange, "")
	c.stage(exchange, "", "routed")
	check(t, c.QueueUnbind(unbound, "", exchange, nil))
	equal(t, "returns before the commit", len(returned), 0)
	check(t, c.TxCommit())
	equal(t, "returned", string(receive(t, "a return", returned).Body), "too early")
	c.drain(unbound, "routed")
}

func TestCommitPassesOverAQueueThatHasGone(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t), connect(t).transactional()
	c.stage("", queue, "homeless")
	check(t, errorOf(c.QueueDelete(queue, false, false, false)))
	err := c.TxCommit()
	if accepted := (departure[bool]{lepus: true, rabbitMQ: false}); accepted.want() {
		check(t, err)
	} else {
		equal(t, "reply code", c.refusal(err).code, 506)
	}
}

func TestPublishToAMissingExchangeFailsBeforeTheCommit(t *testing.T) {
	t.Parallel()
	exchange, c := newName(t), connect(t).transactional()
	c.refused(c.Publish(exchange, "", false, false, persistent("lost")), noExchange(exchange))
}

func TestCommitThatAFullQueueRejectsIsPartial(t *testing.T) {
	t.Parallel()
	queue := transientKind.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": 1})
	c := connect(t).transactional()
	c.stage("", queue, "fits", "does not")
	c.refused(c.TxCommit(), precondition("partial tx completion"))
	connect(t).drain(queue, "fits")
}

func TestTransactionsAndConfirmsExcludeEachOther(t *testing.T) {
	t.Parallel()
	c := connect(t).transactional()
	c.refused(c.Confirm(false), precondition("cannot switch from tx to confirm mode"))
	c = c.sibling()
	check(t, c.Confirm(false))
	c.refused(c.Tx(), precondition("cannot switch from confirm to tx mode"))
}

func TestCommitAndRollbackNeedATransaction(t *testing.T) {
	t.Parallel()
	for _, end := range []func(*client) error{(*client).TxCommit, (*client).TxRollback} {
		c := connect(t)
		c.refused(end(c), precondition("channel is not transactional"))
	}
}

// The bound is a share of the memory watermark. An embedded broker counts the whole
// process against that, so this test runs alone and allows for what the process holds.
func TestTransactionIsBoundedInSize(t *testing.T) {
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	watermark := 2*(memory.Sys-memory.HeapReleased) + 256<<20
	broker := startOwnBrokerIn(t, t.TempDir(), settings{"vm_memory_high_watermark.absolute": fmt.Sprint(watermark)})
	c, observer := broker.connect("tcp").transactional(), broker.connect("tcp")
	queue, message := observer.queue(), amqp.Publishing{Body: randomBytes(1 << 20)}
	var err error
	for sent := uint64(0); sent < watermark && err == nil; sent += 1 << 20 {
		err = c.Publish("", queue, false, false, message)
	}
	equal(t, "reply code", c.refusal(err).code, 406)
	observer.drain(queue)
}

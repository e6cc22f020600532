package test

import (
	"maps"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A node is a broker that a test restarts on one data directory, and a client of it.
type node struct {
	*client
	broker   ownBroker
	dir      string
	settings settings
}

func startNode(t *testing.T, overrides settings) *node {
	t.Helper()
	n := &node{dir: t.TempDir(), settings: settings{}}
	maps.Copy(n.settings, overrides)
	n.start(t)
	return n
}

func (n *node) start(t *testing.T) {
	t.Helper()
	n.broker = startOwnBrokerIn(t, n.dir, n.settings)
	n.client = n.broker.connect("tcp")
}

// restart also changes the number of shards, so that queues move.
func (n *node) restart() {
	n.t.Helper()
	check(n.t, n.broker.Close())
	cores, _ := strconv.Atoi(n.settings["tuning.cores"])
	n.settings["tuning.cores"] = strconv.Itoa((cores+2)%3 + 1)
	n.start(n.t)
}

// declared returns a new queue, on the shard of a new connection.
func (n *node) declared(k kind, args ...amqp.Table) string {
	n.t.Helper()
	return k.queueOn(n.broker.connect("tcp"), args...)
}

var lastingKinds = []kind{durableKind, lazyKind, quorumKind}

func TestLimitsAndDeadLetteringSurviveARestart(t *testing.T) {
	onEach(t, lastingKinds, func(t *testing.T, k kind) {
		n := startNode(t, nil)
		morgue := n.declared(k)
		args := merged(deadLetterTo(morgue), amqp.Table{"x-max-length": 3, "x-max-length-bytes": 4})
		queue := n.declared(k, args)
		n.enqueue(queue, numbers(1, 5)...)
		n.awaitReady(morgue, 2)
		n.restart()

		check(t, k.declare(n.client, queue, args))
		n.enqueue(queue, "6", "777")
		n.awaitReady(morgue, 5)
		n.restart()

		n.holds(queue, "6", "777")
		for _, body := range numbers(1, 5) {
			d := n.get(morgue)
			equal(t, "dead letter", string(d.Body), body)
			diedAs(t, d, death("maxlen", queue, 1, "", queue))
		}
	})
}

// holds empties a queue and checks its bodies. After a restart any of them may be marked as redelivered.
func (c *client) holds(queue string, want ...string) {
	c.t.Helper()
	c.awaitReady(queue, len(want))
	for _, body := range want {
		d := c.get(queue)
		equal(c.t, "body", string(d.Body), body)
		check(c.t, d.Ack(single))
	}
}

func TestDeathsGoOnBeingCountedAfterARestart(t *testing.T) {
	onEach(t, lastingKinds, func(t *testing.T, k kind) {
		n := startNode(t, nil)
		queue := n.declared(k, amqp.Table{"x-dead-letter-exchange": ""})
		n.enqueue(queue, "job")
		for range 2 {
			check(t, n.get(queue).Reject(discard))
			n.awaitReady(queue, 1)
			n.restart()
		}
		diedAs(t, n.get(queue), death("rejected", queue, 2, "", queue))
		n.drain(queue)
	})
}

func TestTimeSpentStoppedCountsTowardsExpiry(t *testing.T) {
	onEach(t, lastingKinds, func(t *testing.T, k kind) {
		const ttl = 300
		n := startNode(t, nil)
		morgue := n.declared(k)
		own, shared := n.declared(k, deadLetterTo(morgue)), n.declared(k, deadLetterTo(morgue), amqp.Table{"x-message-ttl": ttl})
		n.publishMessages("", own, expiring("lasting", anHour), expiring("brief", ttl))
		n.enqueue(shared, "brief")
		check(t, n.broker.Close())
		outlast(ttl + 10)
		n.start(t)
		n.drain(shared)
		n.holds(morgue, "brief", "brief")
		n.holds(own, "lasting")
	})
}

func TestLeaseRunsAfterARestart(t *testing.T) {
	onEach(t, lastingKinds, func(t *testing.T, k kind) {
		n := startNode(t, nil)
		brief, lasting := n.declared(k, amqp.Table{"x-expires": 300}), n.declared(k, amqp.Table{"x-expires": anHour})
		n.restart()
		n.awaitGone(brief)
		n.restart()
		equal(t, "the queues exist", []bool{n.hasQueue(brief), n.hasQueue(lasting)}, []bool{false, true})
	})
}

func TestPrioritiesSurviveARestart(t *testing.T) {
	onEach(t, []kind{durableKind, lazyKind}, func(t *testing.T, k kind) {
		n := startNode(t, nil)
		queue := n.declared(k, maxPriority(9))
		n.publishMessages("", queue, prioritised("1a", 1), prioritised("acked", 9), prioritised("held", 9), prioritised("5a", 5), prioritised("1b", 1))
		check(t, n.get(queue).Ack(single))
		n.get(queue)
		n.restart()
		n.publishMessages("", queue, prioritised("5b", 5), prioritised("7", 7))
		n.holds(queue, "held", "7", "5a", "5b", "1a", "1b")
	})
}

func TestOnlyCommittedWorkSurvivesARestart(t *testing.T) {
	onEach(t, lastingKinds, func(t *testing.T, k kind) {
		n := startNode(t, nil)
		queue := n.declared(k)
		n.transactional().stage("", queue, "1", "2")
		check(t, n.TxCommit())
		check(t, n.get(queue).Ack(single))
		n.stage("", queue, "3")
		check(t, n.TxCommit())
		check(t, n.get(queue).Ack(single))
		n.stage("", queue, "never committed")
		n.restart()
		n.holds(queue, "2", "3")
	})
}

func TestDeliveryCountSurvivesARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	morgue := n.declared(durableKind)
	queue := n.declared(quorumKind, deadLetterTo(morgue), amqp.Table{"x-delivery-limit": 2})
	n.enqueue(queue, "poison")
	for range 2 {
		check(t, n.await(queue).Reject(requeue))
	}
	n.awaitReady(queue, 1)
	n.restart()
	d := n.get(queue)
	equal[any](t, "x-delivery-count", d.Headers["x-delivery-count"], int64(2))
	check(t, d.Reject(requeue))
	n.holds(morgue, "poison")
}

func TestKeysHashToTheSameQueuesAfterARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	ring := newHashRing(n.client, nil, "3", "1", "2", "1", "2")
	check(t, ring.QueueUnbind(ring.queues[1], "1", ring.exchange, nil))
	before := ring.homes(300, byKey)
	n.restart()
	ring.client = n.client
	equal(t, "queues", ring.homes(300, byKey), before)
}

func TestStreamKeepsItsMessagesAndOffsetsAcrossARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	stream := n.declared(streamKind)
	// A stream keeps transient messages too.
	n.publish("", stream, numbers(0, 99)...)
	check(t, n.read(stream, from("first")).expect(numbers(0, 99)...).Ack(multiple))
	n.restart()
	next := n.read(stream)
	n.publishMessages("", stream, filtered("red 100"))
	equal(t, "offset", offsetOf(next.expect("red 100")), 100)
	n.restart()
	n.read(stream, from("1h")).expect(numbers(0, 99)...)
	n.read(stream, from(98)).expect("98", "99", "red 100")
	n.read(stream, from("last")).expect("red 100")
	n.read(stream, from("first"), amqp.Table{"x-stream-filter": "red"}).expect("red 100")
}

func TestDelayedMessagesSurviveARestartAndLeaveOnce(t *testing.T) {
	t.Parallel()
	const delay = 400
	n := startNode(t, nil)
	exchange, queue := n.delayExchange("topic"), n.declared(durableKind)
	n.bind(queue, exchange, "some.*")
	n.publishMessages(exchange, "some.key", delayed("delivered", 1), delayed("never", anHour))
	n.holds(queue, "delivered")
	start := time.Now()
	n.publishMessages(exchange, "some.key", delayed("1", delay), delayed("2", delay))
	n.restart()
	d := n.await(queue)
	notBefore(t, start, delay)
	equal(t, "message", []any{string(d.Body), d.Exchange, d.RoutingKey, d.Headers}, []any{"1", exchange, "some.key", amqp.Table{"x-delay": int32(-delay)}})
	n.awaitReady(queue, 1)
	n.restart()
	n.publishMessages(exchange, "some.key", delayed("3", 1))
	n.holds(queue, "1", "2", "3")
}

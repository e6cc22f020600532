package test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A kind is a way of keeping messages. A feature must work alike on each kind that has it.
type kind struct {
	name  string
	flags flags
	args  amqp.Table
}

var (
	transientKind = kind{"transient", flags{}, nil}
	durableKind   = kind{"durable", flags{durable: true}, nil}
	lazyKind      = kind{"lazy", flags{durable: true}, amqp.Table{"x-queue-mode": "lazy"}}
	quorumKind    = kind{"quorum", flags{durable: true}, amqp.Table{"x-queue-type": "quorum"}}
	streamKind    = kind{"stream", flags{durable: true}, amqp.Table{"x-queue-type": "stream"}}

	classicKinds = []kind{transientKind, durableKind, lazyKind}
	queueKinds   = []kind{transientKind, durableKind, lazyKind, quorumKind}
)

// onEach makes a test parallel, and runs it once for each kind.
func onEach(t *testing.T, kinds []kind, test func(t *testing.T, k kind)) {
	t.Parallel()
	for _, k := range kinds {
		run(t, k.name, func(t *testing.T) { test(t, k) })
	}
}

func (k kind) isQuorum() bool { return k.name == quorumKind.name }

func (k kind) declare(c *client, name string, args ...amqp.Table) error {
	return c.declareQueue(name, k.flags, merged(k.args, merged(args...)))
}

func (k kind) queueOn(c *client, args ...amqp.Table) string {
	c.t.Helper()
	name := newName(c.t)
	check(c.t, k.declare(c, name, args...))
	return name
}

// queue declares on a connection of its own, so that a test's queues fall on different shards.
func (k kind) queue(t *testing.T, args ...amqp.Table) string {
	t.Helper()
	c := connect(t)
	name := k.queueOn(c, args...)
	check(t, c.conn.Close())
	return name
}

func merged(tables ...amqp.Table) amqp.Table {
	all := amqp.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

const anHour = 3_600_000 // milliseconds, which no test outlasts

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func expiring(body string, milliseconds int) amqp.Publishing {
	message := persistent(body)
	message.Expiration = fmt.Sprint(milliseconds)
	return message
}

func prioritised(body string, priority uint8) amqp.Publishing {
	message := persistent(body)
	message.Priority = priority
	return message
}

func headed(body string, headers amqp.Table) amqp.Publishing {
	message := persistent(body)
	message.Headers = headers
	return message
}

// enqueue puts persistent messages into a queue.
func (c *client) enqueue(queue string, bodies ...string) {
	c.t.Helper()
	messages := make([]amqp.Publishing, len(bodies))
	for i, body := range bodies {
		messages[i] = persistent(body)
	}
	c.publishMessages("", queue, messages...)
}

// accepts publishes one message and reports whether the answer was an ack.
func (c *client) accepts(exchange, key, body string) bool {
	c.t.Helper()
	c.publishMessages(exchange, key)
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, persistent(body))
	check(c.t, err)
	acked := confirm.Wait()
	equal(c.t, "the channel is closed", c.IsClosed(), false)
	return acked
}

// returns publishes one mandatory message and reports whether it came back.
func (c *client) returns(exchange, key string, message amqp.Publishing) bool {
	c.t.Helper()
	probe := c.sibling()
	returned := probe.NotifyReturn(make(chan amqp.Return, 1))
	check(c.t, probe.Confirm(false))
	confirm, err := probe.PublishWithDeferredConfirm(exchange, key, true, false, message)
	check(c.t, err)
	equal(c.t, "confirmed", confirm.Wait(), true)
	cameBack := len(returned) > 0
	check(c.t, probe.Close())
	return cameBack
}

// await takes the next message that reaches a queue, and leaves it unacknowledged.
func (c *client) await(queue string) (delivery amqp.Delivery) {
	c.t.Helper()
	eventually(c.t, "the queue has a message", func() (ok bool) {
		var err error
		delivery, ok, err = c.Get(queue, false)
		check(c.t, err)
		return ok
	}, true)
	return delivery
}

// collect waits for these messages to reach a queue, and empties it.
func (c *client) collect(queue string, want ...string) {
	c.t.Helper()
	c.awaitReady(queue, len(want))
	c.drain(queue, want...)
}

func (c *client) tryConsume(queue string, args amqp.Table) (consumer, error) {
	tag := fmt.Sprintf("tag-%x", randomBytes(4))
	deliveries, err := c.Consume(queue, tag, manualAck, false, false, false, args)
	return consumer{c.t, tag, deliveries}, err
}

// subscribe consumes with acknowledgements.
func (c *client) subscribe(queue string, prefetch int, args amqp.Table) consumer {
	c.t.Helper()
	check(c.t, c.Qos(prefetch, 0, perConsumer))
	consumer, err := c.tryConsume(queue, args)
	check(c.t, err)
	return consumer
}

// outlast returns once that much time has gone by. It is for conditions that
// are time itself, to which a slow machine only adds.
func outlast(milliseconds int) { <-time.After(time.Duration(milliseconds) * time.Millisecond) }

// notBefore checks that a timer started after start did not fire early.
// RabbitMQ counts in whole milliseconds, and so may gain one.
func notBefore(t *testing.T, start time.Time, milliseconds int) {
	t.Helper()
	if elapsed := time.Since(start); elapsed < time.Duration(milliseconds-1)*time.Millisecond {
		t.Fatalf("a timer of %d ms fired after %v", milliseconds, elapsed)
	}
}

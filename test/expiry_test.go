package test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestTenExpiringMessagesReachTheDeadLetterQueueInOrderAndNotEarly(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		const ttl = 200
		queue, morgue := k.withMorgue(t)
		var messages []amqp.Publishing
		for _, body := range numbers(1, 10) {
			messages = append(messages, expiring(body, ttl))
		}
		mourner, c, start := connect(t).consume(morgue, noAck), connect(t), time.Now()
		c.publishMessages("", queue, messages...)
		mourner.expect("1")
		notBefore(t, start, ttl)
		mourner.expect(numbers(2, 10)...)
		c.drain(queue)
	})
}

func TestTheShorterOfQueueTTLAndExpirationHolds(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		for _, ttl := range []struct{ queue, message int }{{20, anHour}, {anHour, 20}} {
			queue, morgue := k.withMorgue(t, amqp.Table{"x-message-ttl": ttl.queue})
			c, start := connect(t), time.Now()
			c.publishMessages("", queue, expiring("brief", ttl.message))
			c.collect(morgue, "brief")
			notBefore(t, start, 20)
		}
	})
}

func TestLongestTTLDoesNotWrapAround(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		for _, ttl := range []int64{1<<32 + 1, 315_360_000_000} {
			queue, c := k.queue(t, amqp.Table{"x-message-ttl": ttl, "x-expires": ttl}), connect(t)
			c.publishMessages("", queue, expiring("lasting", int(ttl)))
			outlast(10)
			c.drain(queue, "lasting")
		}
	})
}

func TestTTLZeroDeliversOnlyToAWaitingConsumer(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t, amqp.Table{"x-message-ttl": 0})
		c := connect(t)
		c.enqueue(queue, "nobody waits")
		c.collect(morgue, "nobody waits")
		consumer := c.subscribe(queue, 1, nil)
		c.enqueue(queue, "taken", "the window is full")
		consumer.expect("taken")
		c.collect(morgue, "the window is full")
	})
}

func TestMessageExpiresWhereverItStands(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t)
		c := connect(t)
		c.publishMessages("", queue, expiring("head", anHour), expiring("behind", 10), persistent("tail"))
		outlast(50)
		ready := departure[[2]int]{lepus: [2]int{2, 1}, rabbitMQ: [2]int{3, 0}}
		eventually(t, "messages alive and dead", func() [2]int {
			return [2]int{c.counts(queue).Messages, c.counts(morgue).Messages}
		}, ready.want())
		c.drain(queue, "head", "tail")
		c.collect(morgue, "behind")
	})
}

func TestUnacknowledgedMessageExpiresOnlyOnceRequeued(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t, amqp.Table{"x-message-ttl": 20})
		c := connect(t)
		consumer := c.subscribe(queue, 0, nil)
		c.enqueue(queue, "acked", "requeued")
		acked, requeued := consumer.expect("acked"), consumer.expect("requeued")
		outlast(50)
		c.drain(morgue)
		check(t, acked.Ack(single))
		// The consumer is still there, so only the first deadline keeps the message from it.
		check(t, requeued.Reject(requeue))
		d := c.await(morgue)
		equal(t, "dead letter", label(d), "requeued")
		diedAs(t, d, death("expired", queue, 1, "", queue))
	})
}

// isBindable asks whether a queue exists in a way that does not count as using it.
func (c *client) isBindable(queue string) bool {
	c.t.Helper()
	return c.finds(func(probe *client) error { return probe.QueueBind(queue, queue, "amq.direct", false, nil) })
}

func (c *client) awaitGone(queue string) {
	c.t.Helper()
	eventually(c.t, "the queue exists", func() bool { return c.isBindable(queue) }, false)
}

func TestUnusedQueueExpiresThoughPublishedTo(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		const lease = 100
		c, start := connect(t), time.Now()
		queue, morgue := k.withMorgue(t, amqp.Table{"x-expires": lease})
		eventually(t, "the queue exists", func() bool {
			if !k.isQuorum() { // RabbitMQ takes a message for a use of a quorum queue.
				check(t, c.Publish("", queue, false, false, persistent("unread")))
			}
			return c.isBindable(queue)
		}, false)
		notBefore(t, start, lease)
		c.drain(morgue)
		check(t, k.declare(c, queue))
		c.drain(queue)
	})
}

// keepUsing declares a queue with a lease, and uses it until two leases have passed. If the machine
// stalls so that a lease could have run out between two uses, it starts again with a longer one.
func keepUsing(t *testing.T, k kind, use func(c *client, queue string, args amqp.Table) error) (*client, string) {
	t.Helper()
attempts:
	for lease := 250 * time.Millisecond; lease < patience; lease *= 2 {
		c, args := connect(t), amqp.Table{"x-expires": lease.Milliseconds()}
		start, pace := time.Now(), time.Tick(lease/10)
		queue, previous := k.queueOn(c, args), start
		for previous.Sub(start) < 2*lease {
			<-pace
			now := time.Now()
			existed := c.isBindable(queue)
			err := use(c, queue, args)
			if time.Since(previous) >= lease {
				continue attempts
			}
			check(t, err)
			equal(t, "the queue exists", existed, true)
			previous = now
		}
		return c, queue
	}
	t.Fatal("the broker is too slow to hold any lease")
	return nil, ""
}

func TestUsingAQueueRenewsItsLease(t *testing.T) {
	onEach(t, []kind{transientKind, quorumKind}, func(t *testing.T, k kind) {
		for name, use := range map[string]func(c *client, queue string, args amqp.Table) error{
			"get": func(c *client, queue string, _ amqp.Table) error {
				_, _, err := c.Get(queue, true)
				return err
			},
			"declare":         func(c *client, queue string, args amqp.Table) error { return k.declare(c, queue, args) },
			"passive declare": func(c *client, queue string, _ amqp.Table) error { return errorOf(c.inspect(queue)) },
		} {
			run(t, name, func(t *testing.T) {
				if renews := (departure[bool]{lepus: true, rabbitMQ: !k.isQuorum() || name == "get"}); !renews.want() {
					t.Skip("declaring does not renew a quorum queue of RabbitMQ's")
				}
				c, queue := keepUsing(t, k, use)
				c.awaitGone(queue)
			})
		}
	})
}

func TestLeaseRunsOnlyOnceTheLastConsumerHasGone(t *testing.T) {
	onEach(t, []kind{transientKind, quorumKind}, func(t *testing.T, k kind) {
		subscribed := ""
		c, queue := keepUsing(t, k, func(c *client, queue string, _ amqp.Table) error {
			if subscribed == queue {
				return nil
			}
			subscribed = queue
			return errorOf(c.tryConsume(queue, nil))
		})
		check(t, c.Close())
		c.awaitGone(queue)
	})
}

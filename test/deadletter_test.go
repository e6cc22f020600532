package test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// deadLetterTo is the arguments that send dead letters straight to a queue.
func deadLetterTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

// classic returns the classic kind that keeps messages most like this one.
func (k kind) classic() kind {
	if k.isQuorum() {
		return durableKind
	}
	return k
}

// withMorgue declares a queue, and a classic one for its dead letters.
func (k kind) withMorgue(t *testing.T, args ...amqp.Table) (queue, morgue string) {
	t.Helper()
	morgue = k.classic().queue(t)
	return k.queue(t, deadLetterTo(morgue), merged(args...)), morgue
}

// death is an entry of x-death, less its time.
func death(reason, queue string, count int64, exchange string, keys ...any) amqp.Table {
	return amqp.Table{"reason": reason, "queue": queue, "count": count, "exchange": exchange, "routing-keys": keys}
}

// diedAs checks a delivery's x-death, which has the latest entry first.
func diedAs(t *testing.T, d amqp.Delivery, want ...amqp.Table) {
	t.Helper()
	entries, _ := d.Headers["x-death"].([]any)
	var got []amqp.Table
	for _, entry := range entries {
		entry := merged(entry.(amqp.Table))
		if at, _ := entry["time"].(time.Time); time.Since(at).Abs() > time.Hour {
			t.Fatalf("time of death is %v", entry["time"])
		}
		delete(entry, "time")
		got = append(got, entry)
	}
	equal(t, "x-death", got, want)
}

// summary returns the reason, queue and exchange of the "first" or "last" death.
func summary(d amqp.Delivery, which string) []any {
	prefix := "x-" + which + "-death-"
	return []any{d.Headers[prefix+"reason"], d.Headers[prefix+"queue"], d.Headers[prefix+"exchange"]}
}

func TestDeadLetterSaysWhyAndKeepsItsProperties(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		for name, test := range map[string]struct {
			reason string
			args   amqp.Table
			kill   func(c *client, queue string) error
		}{
			"reject":     {"rejected", nil, func(c *client, queue string) error { return c.get(queue).Reject(discard) }},
			"nack":       {"rejected", nil, func(c *client, queue string) error { return c.subscribe(queue, 0, nil).next().Nack(single, discard) }},
			"queue TTL":  {"expired", amqp.Table{"x-message-ttl": 1}, nil},
			"byte limit": {"maxlen", amqp.Table{"x-max-length-bytes": 3}, nil},
		} {
			run(t, name, func(t *testing.T) {
				queue, morgue := k.withMorgue(t, test.args)
				c := connect(t)
				exchange := c.exchange("topic")
				c.bind(queue, exchange, "#")
				sent := amqp.Publishing{
					ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
					CorrelationId: "c", ReplyTo: "r", MessageId: "m", Timestamp: time.Unix(1e9, 0), Type: "t", AppId: "a",
					Headers: amqp.Table{"own": "header"}, Body: []byte("body"),
				}
				c.publishMessages(exchange, "some.key", sent)
				if test.kill != nil {
					check(t, test.kill(c, queue))
				}

				d := connect(t).await(morgue)
				equal(t, "envelope", []any{d.Exchange, d.RoutingKey, d.Redelivered}, []any{"", morgue, false})
				diedAs(t, d, death(test.reason, queue, 1, exchange, "some.key"))
				equal(t, "first death", summary(d, "first"), []any{test.reason, queue, exchange})
				equal(t, "last death", summary(d, "last"), summary(d, "first"))
				equal(t, "number of headers", len(d.Headers), 8)
				got := copyOf(d)
				got.Headers = amqp.Table{"own": d.Headers["own"]}
				equal(t, "message", got, sent)
				c.drain(queue)
			})
		}
	})
}

func copyOf(d amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

func TestDeadLetterLosesItsExpiration(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t)
		c := connect(t)
		c.publishMessages("", queue, expiring("expired", 1))
		d := c.await(morgue)
		equal(t, "expiration", d.Expiration, "")
		diedAs(t, d, merged(death("expired", queue, 1, "", queue), amqp.Table{"original-expiration": "1"}))

		c.publishMessages("", queue, expiring("rejected", anHour))
		check(t, c.get(queue).Reject(discard))
		d = c.await(morgue)
		equal(t, "expiration", d.Expiration, "")
		diedAs(t, d, merged(death("rejected", queue, 1, "", queue), amqp.Table{"original-expiration": "3600000"}))
	})
}

func TestMultipleNackDeadLettersInOrder(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t)
		c := connect(t)
		c.enqueue(queue, numbers(1, 20)...)
		c.subscribe(queue, 0, nil).expect(numbers(1, 20)...)
		check(t, c.Ack(1, single))
		check(t, c.Nack(19, multiple, discard))
		c.collect(morgue, numbers(2, 19)...)
	})
}

func TestAckRequeuePurgeAndDeleteMakeNoDeadLetters(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t)
		c := connect(t)
		c.enqueue(queue, "acked", "requeued", "purged")
		check(t, c.get(queue).Ack(single))
		check(t, c.get(queue).Reject(requeue))
		c.awaitReady(queue, 2)
		check(t, errorOf(c.QueuePurge(queue, false)))
		c.enqueue(queue, "rejected", "deleted")
		check(t, c.get(queue).Reject(discard))
		c.awaitReady(morgue, 1)
		check(t, errorOf(c.QueueDelete(queue, false, false, false)))
		c.drain(morgue, "rejected")
	})
}

func TestDeadLetterExchangeIsLookedUpAtEachDeath(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		exchange, c := newName(t), connect(t)
		queue := k.queue(t, amqp.Table{"x-dead-letter-exchange": exchange})
		c.enqueue(queue, "dropped", "kept")
		check(t, c.get(queue).Reject(discard))
		kept := c.get(queue)

		fallback := c.exchange("fanout")
		check(t, c.declareExchange(exchange, "direct", flags{internal: true}, alternate(fallback)))
		morgue := c.boundQueue(fallback, "")
		check(t, kept.Reject(discard))
		d := c.await(morgue)
		equal(t, "message", []string{label(d), d.Exchange, d.RoutingKey}, []string{"kept", exchange, queue})
	})
}

func TestDeadLetterFollowsItsCCAndBCCUnlessTheKeyIsReplaced(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		c := connect(t)
		in, out := c.exchange("fanout"), c.exchange("direct")
		morgues := map[string]string{}
		for _, key := range []string{"to", "cc", "bcc", "replaced"} {
			morgues[key] = c.boundQueue(out, key)
		}
		keeping := k.queue(t, amqp.Table{"x-dead-letter-exchange": out})
		replacing := k.queue(t, amqp.Table{"x-dead-letter-exchange": out, "x-dead-letter-routing-key": "replaced"})
		c.bind(keeping, in, "")
		c.bind(replacing, in, "")
		c.publishMessages(in, "to", headed("copied", amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}))

		check(t, c.get(keeping).Reject(discard))
		for _, key := range []string{"to", "cc", "bcc"} {
			d := c.await(morgues[key])
			equal(t, "key, CC and BCC", []any{d.RoutingKey, d.Headers["CC"], d.Headers["BCC"]}, []any{"to", []any{"cc"}, nil})
			diedAs(t, d, death("rejected", keeping, 1, in, "to", "cc"))
		}

		check(t, c.get(replacing).Reject(discard))
		d := c.await(morgues["replaced"])
		equal(t, "key, CC and BCC", []any{d.RoutingKey, d.Headers["CC"], d.Headers["BCC"]}, []any{"replaced", []any{"cc"}, nil})
		diedAs(t, d, death("rejected", replacing, 1, in, "to", "cc"))
		for _, morgue := range morgues {
			c.drain(morgue)
		}
	})
}

func TestTTLQueueFeedingBackRetriesWithDelayAndCountsDeaths(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		const pause = 30
		work, c := newName(t), connect(t)
		wait := k.queue(t, deadLetterTo(work), amqp.Table{"x-message-ttl": pause})
		check(t, k.declare(c, work, deadLetterTo(wait)))
		c.enqueue(work, "job")
		worker := c.subscribe(work, 1, nil)
		d := worker.expect("job")
		for round := int64(1); round <= 3; round++ {
			start := time.Now()
			check(t, d.Reject(discard))
			d = worker.next()
			notBefore(t, start, pause)
			diedAs(t, d, death("expired", wait, round, "", wait), death("rejected", work, round, "", work))
			equal(t, "first death", summary(d, "first"), []any{"rejected", work, ""})
			equal(t, "last death", summary(d, "last"), []any{"expired", wait, ""})
		}
	})
}

func TestDeathsAreCountedByQueueAndReason(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, c := newName(t), connect(t)
		other := k.queue(t, deadLetterTo(queue))
		check(t, k.declare(c, queue, deadLetterTo(other), amqp.Table{"x-max-length": 1}))
		c.enqueue(queue, "traveller", "pusher")
		check(t, c.get(queue).Ack(single))
		for _, from := range []string{other, queue, other} {
			check(t, c.await(from).Reject(discard))
		}
		diedAs(t, c.await(queue),
			death("rejected", other, 2, "", other), death("rejected", queue, 1, "", queue), death("maxlen", queue, 1, "", queue))
	})
}

func TestCycleWithoutARejectionIsCutOnlyWhereItCloses(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		c := connect(t)
		back := c.exchange("fanout")
		second := k.queue(t, amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": back})
		first := k.queue(t, amqp.Table{"x-message-ttl": 1}, deadLetterTo(second))
		c.bind(first, back, "")
		witness := c.subscribe(c.boundQueue(back, ""), 0, nil)
		// A message that went round again would come between these.
		for _, body := range numbers(1, 5) {
			c.enqueue(first, body)
			diedAs(t, witness.expect(body), death("expired", second, 1, "", second), death("expired", first, 1, "", first))
		}
	})
}

func TestRejectionBeforeACycleDoesNotKeepItGoing(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		c := connect(t)
		back := c.exchange("fanout")
		loop := k.queue(t, amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": back})
		entry := k.queue(t, deadLetterTo(loop))
		c.bind(loop, back, "")
		witness := c.subscribe(c.boundQueue(back, ""), 0, nil)
		for _, body := range numbers(1, 5) {
			c.enqueue(entry, body)
			check(t, c.get(entry).Reject(discard))
			witness.expect(body)
		}
	})
}

func TestOverflowIntoItselfEndsAndRejectionIntoItselfDoesNot(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		c := connect(t)
		queue := k.queue(t, amqp.Table{"x-max-length": 1, "x-dead-letter-exchange": ""})
		c.enqueue(queue, "dropped", "kept")
		for range 3 {
			check(t, c.await(queue).Reject(discard))
		}
		d := c.await(queue)
		equal(t, "message", label(d), "kept")
		diedAs(t, d, death("rejected", queue, 3, "", queue))
		c.drain(queue)
	})
}

// Since RabbitMQ 4.0 a publisher's x-death is an ordinary header, which the next death replaces.
func TestRepublishedDeathsAreNeitherCountedNorTakenForACycle(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		c := connect(t)
		queue, morgue := k.withMorgue(t, amqp.Table{"x-message-ttl": 1})
		c.enqueue(queue, "again")
		first := c.await(morgue)
		c.publishMessages("", morgue, copyOf(first))
		equal(t, "headers that only pass through", c.get(morgue).Headers, first.Headers)

		for _, history := range []any{first.Headers["x-death"], []any{death("expired", morgue, 7, "", morgue)}, "nonsense", []any{1}} {
			c.publishMessages("", queue, headed("again", amqp.Table{"x-death": history, "x-first-death-queue": "elsewhere"}))
			d := c.await(morgue)
			diedAs(t, d, death("expired", queue, 1, "", queue))
			equal(t, "first death", summary(d, "first"), []any{"expired", queue, ""})
		}
	})
}

func TestDeadLetteringOneCopyLeavesTheOthersAlone(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		c := connect(t)
		queue, morgue := k.withMorgue(t)
		exchange, other := c.exchange("fanout"), k.queue(t)
		c.bind(queue, exchange, "")
		c.bind(other, exchange, "")
		sent := expiring("shared", anHour)
		c.publishMessages(exchange, "", sent)
		check(t, c.get(queue).Reject(discard))
		c.collect(morgue, "shared")
		equal(t, "the other copy", copyOf(c.get(other)), sent)
	})
}

func TestDeadLettersKeepTheirOrderAcrossManyShards(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		end := k.queue(t)
		start, history := end, []amqp.Table(nil)
		for range 12 {
			start = k.queue(t, deadLetterTo(start), amqp.Table{"x-max-length": 0})
			history = append(history, death("maxlen", start, 1, "", start))
		}
		bodies := numbers(1, 300)
		connect(t).enqueue(start, bodies...)
		diedAs(t, connect(t).consume(end, noAck).expect(bodies...), history...)
	})
}

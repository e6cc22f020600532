package test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestQueueOfLengthSixDeadLettersTheFirstFourOfTen(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t, amqp.Table{"x-max-length": 6})
		c := connect(t)
		c.enqueue(queue, numbers(1, 10)...)
		c.drain(queue, numbers(5, 10)...)
		c.collect(morgue, numbers(1, 4)...)
	})
}

func TestByteLimitCountsOnlyBodiesAndTheTighterLimitHolds(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, amqp.Table{"x-max-length-bytes": 10, "x-max-length": 3}), connect(t)
		c.publishMessages("", queue, headed("12345", amqp.Table{"long": randomBytes(100)}), persistent("67890"))
		c.drain(queue, "12345", "67890")
		c.enqueue(queue, "abc", "def", "ghi", "1234567")
		c.drain(queue, "ghi", "1234567")
		c.enqueue(queue, "a", "b", "c", "d")
		c.drain(queue, "b", "c", "d")
		c.enqueue(queue, "a", "too long to fit at all")
		c.drain(queue)
	})
}

func TestLimitCountsOnlyReadyMessagesAndHoldsAfterARequeue(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t, amqp.Table{"x-max-length": 2})
		c := connect(t)
		c.enqueue(queue, "1", "2")
		c.get(queue)
		held := c.get(queue)
		c.enqueue(queue, "3", "4")
		equal(t, "ready", c.counts(queue).Messages, 2)
		c.drain(morgue)
		check(t, held.Nack(multiple, requeue))
		c.collect(morgue, "1", "2")
		c.drain(queue, "3", "4")
	})
}

func TestLengthZeroDeliversOnlyToAWaitingConsumer(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, morgue := k.withMorgue(t, amqp.Table{"x-max-length": 0})
		c := connect(t)
		consumer := c.subscribe(queue, 1, nil)
		c.enqueue(queue, "taken", "the window is full")
		consumer.expect("taken")
		c.collect(morgue, "the window is full")
	})
}

func TestFullQueueNacksUntilItHasRoom(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		for name, args := range map[string]amqp.Table{
			"length":             {"x-overflow": "reject-publish", "x-max-length": 2},
			"bytes":              {"x-overflow": "reject-publish", "x-max-length-bytes": 2},
			"with a dead letter": {"x-overflow": "reject-publish-dlx", "x-max-length": 2},
		} {
			run(t, name, func(t *testing.T) {
				queue, morgue := k.withMorgue(t, args)
				c := connect(t)
				c.enqueue(queue, "1", "2")
				equal(t, "accepted when full", c.accepts("", queue, "3"), false)
				held := c.get(queue)
				equal(t, "accepted with room", c.accepts("", queue, "4"), true)
				check(t, held.Reject(requeue))
				c.drain(queue, "1*", "2", "4")
				if args["x-overflow"] == "reject-publish-dlx" {
					d := c.await(morgue)
					equal(t, "dead letter", label(d), "3")
					diedAs(t, d, death("maxlen", queue, 1, "", queue))
				}
				c.drain(morgue)
			})
		}
	})
}

func TestMessageThatWouldPassTheByteLimitIsNacked(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		queue, c := k.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length-bytes": 5}), connect(t)
		equal(t, "accepted", []bool{c.accepts("", queue, "123"), c.accepts("", queue, "456"), c.accepts("", queue, "78")}, []bool{true, false, true})
		c.drain(queue, "123", "78")
	})
}

func TestOneFullQueueNacksAMessageThatTheOthersKeep(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		c := connect(t)
		exchange := c.exchange("fanout")
		c.bind(k.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": 1}), exchange, "")
		var roomy []string
		for range 4 {
			roomy = append(roomy, k.queue(t))
			c.bind(roomy[len(roomy)-1], exchange, "")
		}
		equal(t, "accepted", []bool{c.accepts(exchange, "", "1"), c.accepts(exchange, "", "2")}, []bool{true, false})
		for _, queue := range roomy {
			c.collect(queue, "1", "2")
		}
	})
}

func TestAcksAndNacksOfABurstEachCoverTheirOwnMessages(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		const room = 50
		limited, roomy := k.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": room}), k.queue(t)
		c := connect(t)
		check(t, c.Confirm(false))
		var confirms []*amqp.DeferredConfirmation
		for _, body := range numbers(1, 4*room) {
			for _, queue := range []string{limited, roomy} {
				confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, persistent(body))
				check(t, err)
				confirms = append(confirms, confirm)
			}
		}
		for i, confirm := range confirms {
			if got, want := confirm.Wait(), i%2 == 1 || i/2 < room; got != want {
				t.Fatalf("publish %d: acked is %t, want %t", i+1, got, want)
			}
		}
		c.drain(limited, numbers(1, room)...)
	})
}

func TestFullQueueDropsUnconfirmedPublishesAndDeadLettersQuietly(t *testing.T) {
	onEach(t, classicKinds, func(t *testing.T, k kind) {
		c := connect(t)
		exchange := c.exchange("fanout")
		full := k.queue(t, amqp.Table{"x-overflow": "reject-publish", "x-max-length": 1})
		c.bind(full, exchange, "")
		witness := c.boundQueue(exchange, "")
		source := k.queue(t, amqp.Table{"x-dead-letter-exchange": exchange, "x-max-length": 0})
		connect(t).enqueue(full, "kept")
		check(t, c.Publish("", full, false, false, persistent("unconfirmed")))
		check(t, c.Publish("", source, false, false, persistent("dead")))
		c.collect(witness, "dead")
		equal(t, "ready", c.counts(full).Messages, 1)
		c.holdsBack(full, "kept")
	})
}

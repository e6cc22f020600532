package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// RabbitMQ has this exchange only as a community plugin, whose source gives the expected values.
const delayedMessage = "x-delayed-message"

func delayedType(routing string) amqp.Table { return amqp.Table{"x-delayed-type": routing} }

func delayed(body string, milliseconds any) amqp.Publishing {
	return headed(body, amqp.Table{"x-delay": milliseconds})
}

// connectToLepus skips a test on RabbitMQ.
func connectToLepus(t *testing.T) *client {
	t.Helper()
	if isRabbitMQ {
		t.Skip("RabbitMQ has no delay exchange built in")
	}
	return connect(t)
}

func (c *client) delayExchange(routing string) string {
	c.t.Helper()
	return c.exchangeWith(delayedMessage, flags{durable: true}, delayedType(routing))
}

func TestDelayedMessageArrivesLateWithItsDelayNegated(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	for _, k := range queueKinds {
		exchange, queue := c.delayExchange("direct"), k.queue(t)
		c.bind(queue, exchange, "key")
		consumer, start := connect(t).consume(queue, noAck), time.Now()
		sent := headed("late", amqp.Table{"x-delay": int32(50), "own": "header"})
		sent.MessageId, sent.Priority = "m", 2
		c.publishMessages(exchange, "key", sent)
		d := consumer.next()
		notBefore(t, start, 50)
		equal(t, "envelope", []any{d.Exchange, d.RoutingKey, d.Redelivered}, []any{exchange, "key", false})
		sent.Headers["x-delay"] = int32(-50)
		equal(t, "message", copyOf(d), sent)
	}
}

func TestDelayMayBeAnyNumberOrItsText(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("fanout")
	consumer := c.consume(c.boundQueue(exchange, ""), noAck)
	for _, delay := range []any{int8(30), byte(30), int16(30), int32(30), int64(30), "30", 30.7, float32(30)} {
		start := time.Now()
		c.publishMessages(exchange, "", delayed("late", delay))
		d := consumer.expect("late")
		notBefore(t, start, 30)
		equal(t, fmt.Sprintf("x-delay that was a %T", delay), fmt.Sprint(d.Headers["x-delay"]), "-30")
	}
}

func TestMessageWithoutAPositiveDelayIsRoutedAtOnce(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("fanout")
	queue := c.boundQueue(exchange, "")
	for _, sent := range []amqp.Publishing{persistent("none"), delayed("zero", int32(0)), delayed("negative", int32(-anHour)), delayed("boolean", true), delayed("words", "soon")} {
		c.publishMessages(exchange, "", sent)
		equal(t, "message", copyOf(c.get(queue)), sent)
	}
}

func TestDelayedMessagesLeaveInOrderOfDueTime(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("fanout")
	consumer := connect(t).consume(c.boundQueue(exchange, ""), noAck)
	// The first would wrap around to 1 ms in 32 bits, and the second overflows as nanoseconds.
	c.publishMessages(exchange, "", delayed("never", int64(1<<32+1)), delayed("never", int64(1<<63-1)), delayed("never", anHour))
	var messages []amqp.Publishing
	for _, body := range numbers(1, 500) {
		messages = append(messages, delayed(body, 20))
	}
	c.publishMessages(exchange, "", messages...)
	consumer.expect(numbers(1, 500)...)

	// The order is certain only if publishing takes less time than lies between the delays.
	for step := 50; ; step *= 2 {
		start := time.Now()
		c.publishMessages(exchange, "", delayed("3", 3*step), delayed("1", step), delayed("2", 2*step))
		certain := time.Since(start).Milliseconds() < int64(step)
		got := []string{label(consumer.next()), label(consumer.next()), label(consumer.next())}
		if certain {
			equal(t, "order", got, numbers(1, 3))
			return
		}
	}
}

func TestDelayExchangeRoutesAsItsDelayedType(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	for routing, want := range map[string][]string{
		"direct":  {"a.*"},
		"topic":   {"a.b", "a.*"},
		"fanout":  {"a.b", "other", "a.*"},
		"headers": {"other"},
	} {
		exchange, queue := c.delayExchange(routing), newQueue(t)
		check(t, c.QueueBind(queue, "a.*", exchange, false, amqp.Table{"key": "other"}))
		for _, key := range []string{"a.b", "other", "a.*"} {
			c.publishMessages(exchange, key, headed(key, amqp.Table{"x-delay": 10, "key": key}))
		}
		c.publishMessages(exchange, "a.*", headed("end", amqp.Table{"x-delay": 10, "key": "other"}))
		c.consume(queue, noAck).expect(slices.Concat(want, []string{"end"})...)
	}
}

func TestDelayedMessageIsRoutedWhenItIsDue(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	for delay := 100; ; delay *= 2 {
		exchange, late := c.delayExchange("fanout"), newQueue(t)
		early, start := c.boundQueue(exchange, ""), time.Now()
		c.publishMessages(exchange, "", delayed("late", delay))
		c.bind(late, exchange, "")
		check(t, c.QueueUnbind(early, "", exchange, nil))
		if time.Since(start).Milliseconds() < int64(delay) {
			c.collect(late, "late")
			c.drain(early)
			return
		}
	}
}

// The plugin returns every mandatory message that it delays, routable or not.
func TestOnlyAnUndelayedMandatoryMessageIsReturned(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("direct")
	queue := c.boundQueue(exchange, "bound")
	equal(t, "routable and returned", c.returns(exchange, "bound", delayed("late", 10)), false)
	equal(t, "unroutable and returned", c.returns(exchange, "unbound", delayed("lost", 10)), false)
	equal(t, "undelayed and returned", c.returns(exchange, "unbound", persistent("back")), true)
	c.collect(queue, "late")
}

func TestDelayedMessageFollowsCCAndTheAlternateExchangeOnlyWhenDue(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	fallback := c.exchange("fanout")
	exchange := c.exchangeWith(delayedMessage, flags{}, merged(delayedType("direct"), alternate(fallback)))
	strays, cc, bcc := c.boundQueue(fallback, ""), c.boundQueue(exchange, "cc"), c.boundQueue(exchange, "bcc")
	start := time.Now()
	c.publishMessages(exchange, "unbound", headed("copied", amqp.Table{"x-delay": 30, "CC": []any{"cc"}, "BCC": []any{"bcc"}}), delayed("stray", 30))
	c.consume(strays, noAck).expect("stray")
	notBefore(t, start, 30)
	c.collect(cc, "copied")
	equal(t, "BCC", c.await(bcc).Headers["BCC"], nil)
}

func TestDelayExchangeDelaysOnceWhereverItStandsInARoute(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	front, first, second := c.exchange("fanout"), c.delayExchange("fanout"), c.delayExchange("fanout")
	c.bindExchange(first, front, "")
	c.bindExchange(second, first, "")
	direct, behind := c.boundQueue(front, ""), c.boundQueue(second, "")
	consumer, start := c.consume(behind, noAck), time.Now()
	c.publishMessages(front, "", delayed("both", int32(40)))
	equal[any](t, "x-delay of the copy that did not wait", c.get(direct).Headers["x-delay"], int32(40))
	equal[any](t, "x-delay", consumer.expect("both").Headers["x-delay"], int32(-40))
	notBefore(t, start, 40)
	c.drain(direct)
}

func TestExpirationStartsAfterTheDelay(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("fanout")
	queue, morgue := durableKind.withMorgue(t)
	c.bind(queue, exchange, "")
	message, start := delayed("brief", 60), time.Now()
	message.Expiration = "40"
	c.publishMessages(exchange, "key", message)
	diedAs(t, c.await(morgue), merged(death("expired", queue, 1, exchange, "key"), amqp.Table{"original-expiration": "40"}))
	notBefore(t, start, 100)
}

func TestTransactionDelaysOnlyWhatItCommits(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t).transactional()
	exchange := c.delayExchange("fanout")
	consumer := c.consume(c.boundQueue(exchange, ""), noAck)
	check(t, c.Publish(exchange, "", false, false, delayed("rolled back", 1)))
	check(t, c.TxRollback())
	check(t, c.Publish(exchange, "", false, false, delayed("committed", 20)))
	check(t, c.TxCommit())
	consumer.expect("committed")
}

func TestDeletedDelayExchangeTakesItsMessagesWithIt(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	exchange := c.delayExchange("fanout")
	c.publishMessages(exchange, "", delayed("old", 200))
	check(t, c.ExchangeDelete(exchange, false, false))
	check(t, c.declareExchange(exchange, delayedMessage, flags{durable: true}, delayedType("fanout")))
	consumer := c.consume(c.boundQueue(exchange, ""), noAck)
	c.publishMessages(exchange, "", delayed("new", 220))
	consumer.expect("new")
}

func TestDelayExchangeNeedsAnOrdinaryType(t *testing.T) {
	t.Parallel()
	c := connectToLepus(t)
	for _, args := range []amqp.Table{nil, {"x-delayed-type": 1}, delayedType("unknown"), delayedType(delayedMessage)} {
		exchange := newName(t)
		c = c.sibling()
		equal(t, fmt.Sprint("reply code for ", args), c.refusal(c.declareExchange(exchange, delayedMessage, flags{}, args)).code, 406)
		equal(t, "the exchange exists", c.hasExchange(exchange), false)
	}
}

package test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDefaultAndUnknownQueueArgumentsAreEquivalent(t *testing.T) {
	t.Parallel()
	equivalent := []amqp.Table{
		nil, {"x-queue-type": "classic"}, {"custom": 1}, {"custom": "other", "x-custom": true},
	}
	for _, first := range equivalent {
		run(t, fmt.Sprint(first), func(t *testing.T) {
			c := connect(t)
			queue := c.queueWith(flags{durable: true}, first)
			for _, second := range equivalent {
				if err := c.declareQueue(queue, flags{durable: true}, second); err != nil {
					t.Fatalf("redeclaring with %v: %v", second, err)
				}
			}
		})
	}
}

// Old clients and definitions files spell the default type in these ways.
func TestEmptyAndUndefinedQueueTypesMeanTheDefault(t *testing.T) {
	t.Parallel()
	for _, spelling := range []string{"", "undefined"} {
		queue, c := newQueue(t), connect(t)
		err := c.declareQueue(queue, flags{}, amqp.Table{"x-queue-type": spelling})
		if accepted := (departure[bool]{lepus: true, rabbitMQ: false}); accepted.want() {
			check(t, err)
		} else {
			equal(t, "reply code", c.refusal(err).code, 406)
		}
	}
}

func TestMasterLocatorIsAccepted(t *testing.T) {
	t.Parallel()
	c, args := connect(t), amqp.Table{"x-queue-master-locator": "client-local"}
	check(t, c.declareQueue(c.queueWith(flags{durable: true}, args), flags{durable: true}, args))
}

func TestFalseIsAValidBooleanArgument(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queueWith(flags{}, amqp.Table{"x-single-active-consumer": false})
	first, second := c.consume(queue, noAck), c.consume(queue, noAck)
	c.publish("", queue, "1", "2")
	first.expect("1")
	second.expect("2")
}

func TestKnownArgumentsAreComparedByValueNotWidth(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queueWith(flags{}, amqp.Table{"x-max-priority": int32(0)})
	for _, zero := range []any{int8(0), byte(0), int16(0), int64(0)} {
		check(t, c.declareQueue(queue, flags{}, amqp.Table{"x-max-priority": zero}))
	}
	c.refused(c.declareQueue(queue, flags{}, nil), precondition(
		"inequivalent arg 'x-max-priority' for queue '%s' in vhost '/': received none but current is the value '0' of type 'signedint'", queue))
}

func TestRedeclaringWithAnotherKnownArgumentIsRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		value    any
		mismatch string
	}{
		"x-message-ttl": {int32(5), "the value '5' of type 'signedint' but current is none"},
		"x-queue-mode":  {"default", "the value 'default' of type 'longstr' but current is none"},
		"x-queue-type":  {"quorum", "'quorum' but current is 'classic'"},
	} {
		run(t, name, func(t *testing.T) {
			c, durable := connect(t), flags{durable: true}
			queue := c.queueWith(durable, nil)
			c.refused(c.declareQueue(queue, durable, amqp.Table{name: test.value}),
				precondition("inequivalent arg '%s' for queue '%s' in vhost '/': received %s", name, queue, test.mismatch))
		})
	}
}

func TestInvalidQueueArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name    string
		value   any
		problem string
	}{
		{"x-queue-type", "heap", `: "unsupported queue type 'heap'"`},
		{"x-message-ttl", "5", `: "expected integer, got longstr"`},
		{"x-message-ttl", -1, ": {value_negative,-1}"},
		{"x-message-ttl", int64(315_360_000_001), ": {value_too_large,315360000001}"},
		{"x-expires", 0, ": {value_zero,0}"},
		{"x-max-length", -1, ": {value_negative,-1}"},
		{"x-max-priority", 256, ": {max_value_exceeded,256}"},
		{"x-overflow", "spill", ": invalid_overflow"},
		{"x-queue-mode", "eager", `: "unsupported queue mode 'eager'"`},
		{"x-dead-letter-routing-key", "key", ": routing_key_but_no_dlx_defined"},
		{"x-single-active-consumer", 1, ": {unacceptable_type,signedint}"},
		{"x-delivery-limit", 5, " of queue type rabbit_classic_queue"},
	} {
		run(t, fmt.Sprint(test.name, " ", test.value), func(t *testing.T) {
			queue, c := newName(t), connect(t)
			c.refused(c.declareQueue(queue, flags{}, amqp.Table{test.name: test.value}),
				precondition("invalid arg '%s' for queue '%s' in vhost '/'%s", test.name, queue, test.problem))
		})
	}
}

package test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// typedKinds has one kind for each queue type.
var typedKinds = []kind{durableKind, quorumKind, streamKind}

// module is RabbitMQ's name for a queue type in a refusal.
func (k kind) module() string {
	if name, ok := k.args["x-queue-type"]; ok {
		return fmt.Sprintf("rabbit_%s_queue", name)
	}
	return "rabbit_classic_queue"
}

func invalidArg(name, queue, problem string) reply {
	return precondition("invalid arg '%s' for queue '%s' in vhost '/'%s", name, queue, problem)
}

// knownArguments gives two valid values of each argument, and the queue types that take it.
var knownArguments = []struct {
	name         string
	value, other any
	takers       []kind
}{
	{"x-expires", anHour, 2 * anHour, []kind{durableKind, quorumKind}},
	{"x-message-ttl", 0, anHour, []kind{durableKind, quorumKind}},
	{"x-dead-letter-exchange", "", "dead", []kind{durableKind, quorumKind}},
	{"x-max-length", 0, 10, []kind{durableKind, quorumKind}},
	{"x-overflow", "drop-head", "reject-publish", []kind{durableKind, quorumKind}},
	{"x-single-active-consumer", true, false, []kind{durableKind, quorumKind}},
	{"x-max-length-bytes", 1000, 2000, typedKinds},
	{"x-queue-leader-locator", "balanced", "client-local", typedKinds},
	{"x-max-priority", 255, 1, []kind{durableKind}},
	{"x-queue-mode", "lazy", "default", []kind{durableKind}},
	{"x-queue-version", 2, 1, []kind{durableKind}},
	{"x-queue-master-locator", "client-local", "min-masters", []kind{durableKind}},
	{"x-delivery-limit", 5, -1, []kind{quorumKind}},
	{"x-dead-letter-strategy", "at-most-once", "at-least-once", []kind{quorumKind}},
	{"x-max-in-memory-length", 0, 10, []kind{quorumKind}},
	{"x-max-in-memory-bytes", 0, 10, []kind{quorumKind}},
	{"x-quorum-initial-group-size", 3, 1, []kind{quorumKind}},
	{"x-max-age", "7D", "1Y", []kind{streamKind}},
	{"x-stream-max-segment-size-bytes", 100_000, 200_000, []kind{streamKind}},
	{"x-initial-cluster-size", 3, 1, []kind{streamKind}},
}

func TestEachQueueTypeTakesAndComparesOnlyItsOwnArguments(t *testing.T) {
	onEach(t, typedKinds, func(t *testing.T, k kind) {
		for _, arg := range knownArguments {
			run(t, arg.name, func(t *testing.T) {
				queue, c := newName(t), connect(t)
				err := k.declare(c, queue, amqp.Table{arg.name: arg.value})
				if !slices.ContainsFunc(arg.takers, func(taker kind) bool { return taker.name == k.name }) {
					c.refused(err, invalidArg(arg.name, queue, " of queue type "+k.module()))
					return
				}
				check(t, err)
				check(t, k.declare(c, queue, amqp.Table{arg.name: arg.value, "x-unknown": 1}))
				c.refused(k.declare(c, queue, amqp.Table{arg.name: arg.other}), precondition(
					"inequivalent arg '%s' for queue '%s' in vhost '/': received '%v' but current is '%v'", arg.name, queue, arg.other, arg.value))
				c = c.sibling()
				equal(t, "reply code without the argument", c.refusal(k.declare(c, queue)).code, 406)
			})
		}
	})
}

func TestEachQueueTypeRefusesInvalidValues(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		kind    kind
		name    string
		value   any
		problem string
	}{
		{durableKind, "x-queue-type", 1, "{unacceptable_type,signedint}"},
		{durableKind, "x-expires", -1, "{value_negative,-1}"},
		{durableKind, "x-expires", int64(315_360_000_001), "{value_too_large,315360000001}"},
		{durableKind, "x-message-ttl", 1.5, `"expected integer, got double"`},
		{durableKind, "x-dead-letter-routing-key", true, "{unacceptable_type,bool}"},
		{durableKind, "x-max-length", "10", `"expected integer, got longstr"`},
		{durableKind, "x-max-length-bytes", -1, "{value_negative,-1}"},
		{durableKind, "x-max-priority", -1, "{value_negative,-1}"},
		{durableKind, "x-overflow", 1, "{unacceptable_type,signedint}"},
		{durableKind, "x-queue-version", 3, `"unsupported queue version '3'"`},
		{durableKind, "x-queue-leader-locator", "nearest", "invalid_queue_locator_arg"},
		{quorumKind, "x-expires", 0, "{value_zero,0}"},
		{quorumKind, "x-message-ttl", -1, "{value_negative,-1}"},
		{quorumKind, "x-overflow", "spill", "invalid_overflow"},
		{quorumKind, "x-dead-letter-routing-key", "key", "routing_key_but_no_dlx_defined"},
		{quorumKind, "x-dead-letter-strategy", "twice", "invalid_dlx_strategy"},
		{quorumKind, "x-max-in-memory-length", -1, "{value_negative,-1}"},
		{quorumKind, "x-quorum-initial-group-size", 0, "{value_zero,0}"},
		{streamKind, "x-max-age", "0s", "invalid_max_age"},
		{streamKind, "x-max-age", "7d", "invalid_max_age"},
		{streamKind, "x-max-age", "7", "invalid_max_age"},
		{streamKind, "x-max-age", 7, "{unacceptable_type,signedint}"},
		{streamKind, "x-max-length-bytes", "1GB", `"expected integer, got longstr"`},
		{streamKind, "x-stream-max-segment-size-bytes", -1, "{value_negative,-1}"},
		{streamKind, "x-initial-cluster-size", 0, "{value_zero,0}"},
	} {
		run(t, fmt.Sprint(test.kind.name, " ", test.name, " ", test.value), func(t *testing.T) {
			queue, c := newName(t), connect(t)
			c.refused(test.kind.declare(c, queue, amqp.Table{test.name: test.value}), invalidArg(test.name, queue, ": "+test.problem))
			equal(t, "the queue exists", c.hasQueue(queue), false)
		})
	}
}

func TestDeadLetterExchangeMustBeAName(t *testing.T) {
	t.Parallel()
	queue, c := newName(t), connect(t)
	c.refused(durableKind.declare(c, queue, amqp.Table{"x-dead-letter-exchange": 1}),
		precondition("invalid type 'signedint' for arg 'x-dead-letter-exchange' in queue '%s' in vhost '/'", queue))
}

func TestStreamSizesHaveBounds(t *testing.T) {
	t.Parallel()
	for text, args := range map[string]amqp.Table{
		"Exceeded max value for x-stream-max-segment-size-bytes": {"x-stream-max-segment-size-bytes": int64(3_000_000_001)},
		"Invalid value for  x-stream-filter-size-bytes":          {"x-stream-filter-size-bytes": 15},
	} {
		c := connect(t)
		c.refused(streamKind.declare(c, newName(t), args), precondition("%s", text))
	}
	streamKind.queue(t, amqp.Table{"x-stream-max-segment-size-bytes": int64(3_000_000_000), "x-stream-filter-size-bytes": 255})
}

func TestReplicatedTypesMustBeDurableSharedAndNamed(t *testing.T) {
	onEach(t, []kind{quorumKind, streamKind}, func(t *testing.T, k kind) {
		for property, f := range map[string]flags{
			"non-durable":     {},
			"auto-delete":     {durable: true, autoDelete: true},
			"exclusive-owner": {durable: true, exclusive: true},
		} {
			queue, c := newName(t), connect(t)
			c.refused(c.declareQueue(queue, f, k.args), precondition("invalid property '%s' for queue '%s' in vhost '/'", property, queue))
		}
		c := connect(t)
		c.refused(k.declare(c, ""), precondition("Cannot declare a server-named queue for type %s", k.module()))
	})
}

func TestQueueTypeCannotBeRedeclared(t *testing.T) {
	onEach(t, []kind{quorumKind, streamKind}, func(t *testing.T, k kind) {
		queue, c := k.queue(t), connect(t)
		c.refused(c.declareQueue(queue, k.flags, amqp.Table{"x-queue-type": "classic"}), precondition(
			"inequivalent arg 'x-queue-type' for queue '%s' in vhost '/': received 'classic' but current is '%s'", queue, k.name))
		c = c.sibling()
		c.refused(c.declareQueue(queue, k.flags, nil), precondition(
			"inequivalent arg 'x-queue-type' for queue '%s' in vhost '/': received 'classic' but current is '%s'", queue, k.name))
	})
}

func TestEachQueueTypeTakesOnlyItsOwnConsumerArguments(t *testing.T) {
	onEach(t, typedKinds, func(t *testing.T, k kind) {
		foreign := " of queue type " + k.module()
		refusals := []struct {
			name    string
			value   any
			problem string
		}{
			{"x-priority", "high", `: "expected integer, got longstr"`},
			{"x-stream-offset", "first", foreign},
			{"x-stream-filter", "red", foreign},
			{"x-stream-match-unfiltered", true, foreign},
		}
		if k.name == streamKind.name {
			refusals[0].value, refusals[0].problem = 1, foreign
			refusals[1].value, refusals[1].problem = "5x", `: {invalid_stream_offset_arg,{longstr,<<"5x">>}}`
			refusals = refusals[:2]
		}
		queue := k.queue(t)
		for _, test := range refusals {
			c := connect(t)
			c.subscribe(queue, 1, amqp.Table{"x-unknown": 1})
			c.refused(errorOf(c.tryConsume(queue, amqp.Table{test.name: test.value})), invalidArg(test.name, queue, test.problem))
		}
	})
}

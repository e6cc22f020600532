package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestKeysReachTheQueuesWhoseBindingsMatch(t *testing.T) {
	t.Parallel()
	keys := []string{"", ".", "a", "A", "a*", "ab", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b", "b", "*", "#"}
	for kind, matches := range map[string]map[string][]string{
		"direct": {"": {""}, "a": {"a"}, "a.b": {"a.b"}, "*": {"*"}, "#": {"#"}},
		"fanout": {"": keys, "ignored": keys},
		"topic": {
			"":      {""},
			"a":     {"a"},
			"a*":    {"a*"},
			"a..b":  {"a..b"},
			"*":     {"a", "A", "a*", "ab", "b", "*", "#"},
			"*.*":   {".", "a.", "a.b"},
			"*.*.*": {"a..b", "a.x.b"},
			"a.*":   {"a.", "a.b"},
			"a.*.b": {"a..b", "a.x.b"},
			"#":     keys,
			"#.#.#": keys,
			"#.*":   keys[1:],
			"a.#":   {"a", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b"},
			"#.b":   {"a.b", "a..b", "a.x.b", "a.x.y.b", "b"},
			"a.#.b": {"a.b", "a..b", "a.x.b", "a.x.y.b"},
			"#.x.#": {"a.x.b", "a.x.y.b"},
		},
	} {
		run(t, kind, func(t *testing.T) {
			c, publisher := connect(t), connect(t)
			exchange, queues := c.exchange(kind), map[string]string{}
			for binding := range matches {
				queues[binding] = c.boundQueue(exchange, binding)
			}
			for _, key := range keys {
				publisher.publish(exchange, key, key)
			}
			for binding, want := range matches {
				run(t, binding, func(t *testing.T) { connect(t).drain(queues[binding], want...) })
			}
		})
	}
}

func TestHeadersReachTheQueuesWhoseBindingsMatch(t *testing.T) {
	t.Parallel()
	messages := map[string]amqp.Table{
		"none": nil, "a": {"a": "1"}, "b": {"b": "2"}, "both": {"a": "1", "b": "2"}, "both, b differs": {"a": "1", "b": "3"},
		"bytes": {"a": []byte("1")}, "x": {"x-a": "1"}, "a and x": {"a": "1", "x-a": "1"},
		"int8": {"n": int8(1)}, "int16": {"n": int16(1)}, "int32": {"n": int32(1)}, "int64": {"n": int64(1)}, "uint8": {"n": byte(1)},
		"float32": {"n": float32(1)}, "float64": {"n": 1.0}, "true": {"n": true}, "text": {"n": "1"}, "void": {"n": nil},
	}
	all := slices.Sorted(maps.Keys(messages))
	withA := []string{"a", "a and x", "both", "both, b differs", "bytes"}
	integers := []string{"int16", "int32", "int64", "int8", "uint8"}
	bindings := []struct {
		args amqp.Table
		want []string
	}{
		{nil, all},
		{amqp.Table{"x-match": "all"}, all},
		{amqp.Table{"x-match": "all-with-x"}, all},
		{amqp.Table{"x-match": "any"}, nil},
		{amqp.Table{"x-match": "any-with-x"}, nil},
		{amqp.Table{"a": "1", "b": "2"}, []string{"both"}},
		{amqp.Table{"x-match": "all", "a": "1", "b": "2"}, []string{"both"}},
		{amqp.Table{"x-match": "any", "a": "1", "b": "2"}, append([]string{"b"}, withA...)},
		{amqp.Table{"x-match": "all", "a": "1", "x-a": "1"}, withA},
		{amqp.Table{"x-match": "any", "x-a": "1"}, nil},
		{amqp.Table{"x-match": "all-with-x", "a": "1", "x-a": "1"}, []string{"a and x"}},
		{amqp.Table{"x-match": "any-with-x", "b": "3", "x-a": "1"}, []string{"a and x", "both, b differs", "x"}},
		{amqp.Table{"a": []byte("1")}, withA},
		{amqp.Table{"b": nil}, []string{"b", "both", "both, b differs"}},
		{amqp.Table{"n": nil}, append([]string{"float32", "float64", "true", "text", "void"}, integers...)},
		{amqp.Table{"n": int16(1)}, integers},
		{amqp.Table{"n": 1.0}, []string{"float32", "float64"}},
		{amqp.Table{"n": true}, []string{"true"}},
	}

	c, publisher := connect(t), connect(t)
	exchange := c.exchange("headers")
	var queues []string
	for _, binding := range bindings {
		queue := newQueue(t)
		check(t, c.QueueBind(queue, "ignored", exchange, false, binding.args))
		queues = append(queues, queue)
	}
	for _, name := range all {
		publisher.publishMessages(exchange, "", amqp.Publishing{Headers: messages[name], Body: []byte(name)})
	}
	for i, binding := range bindings {
		run(t, fmt.Sprint(binding.args), func(t *testing.T) {
			connect(t).drain(queues[i], slices.Sorted(slices.Values(binding.want))...)
		})
	}
}

func TestLongestTopicKeyMatches(t *testing.T) {
	t.Parallel()
	c, key := connect(t), strings.Repeat(".", 255)
	exchange := c.exchange("topic")
	queue := c.boundQueue(exchange, key, strings.Repeat("a.", 126)+"*")
	c.publish(exchange, key, "256 words")
	c.publish(exchange, key[1:], "255 words")
	c.publish(exchange, strings.Repeat("a.", 126)+"end", "127 words")
	c.drain(queue, "256 words", "127 words")
}

func TestQueueGetsOneCopyHoweverManyPathsLeadToIt(t *testing.T) {
	t.Parallel()
	c := connect(t)
	top, left, right := c.exchange("topic"), c.exchange("fanout"), c.exchangeWith("direct", flags{internal: true}, nil)
	c.bindExchange(left, top, "#")
	c.bindExchange(right, top, "*.b")
	queue, behindInternal := c.boundQueue(top, "a.b", "a.*", "#", "#"), c.boundQueue(right, "a.b")
	c.bind(queue, left, "x", "y")
	c.bind(queue, right, "a.b")
	c.publishMessages(top, "a.b", amqp.Publishing{Headers: amqp.Table{"CC": []any{"a.b", "a.c"}}, Body: []byte("once")})
	c.drain(queue, "once")
	equal(t, "exchange of the delivery", c.get(behindInternal).Exchange, top)
}

func TestBindingsAreToldApartByKeyAndArguments(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"direct", "fanout", "topic", "headers"} {
		run(t, kind, func(t *testing.T) {
			c, publisher := connect(t), connect(t)
			exchange, args := c.exchange(kind), amqp.Table{"x-a": 1, "x-b": 2, "x-c": 3, "x-d": 4}
			queue := c.boundQueue(exchange, "key", "key")
			check(t, c.QueueBind(queue, "key", exchange, false, args))

			check(t, c.QueueUnbind(queue, "other key", exchange, args))
			check(t, c.QueueUnbind(queue, "key", exchange, nil))
			publisher.publish(exchange, "key", "one binding is left")
			// The library writes a table in random order.
			check(t, c.QueueUnbind(queue, "key", exchange, args))
			publisher.publish(exchange, "key", "none is left")
			c.drain(queue, "one binding is left")
		})
	}
}

func TestBindingHoldsOnEveryConnectionOnceItIsAnswered(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange, queue := c.exchange("topic"), newQueue(t)
	for _, key := range numbers(1, 16) {
		publisher := connect(t)
		publisher.publish(exchange, key, "too early")
		c.bind(queue, exchange, key)
		publisher.publish(exchange, key, key)
		check(t, c.QueueUnbind(queue, key, exchange, nil))
		publisher.publish(exchange, key, "too late")
	}
	c.drain(queue, numbers(1, 16)...)
}

func TestExchangeCycleEndsAndCanBeCut(t *testing.T) {
	t.Parallel()
	c := connect(t)
	ring := []string{c.exchange("fanout"), c.exchange("topic"), c.exchange("direct")}
	var queues []string
	for i, exchange := range ring {
		c.bindExchange(exchange, exchange, "key")
		c.bindExchange(ring[(i+1)%len(ring)], exchange, "key")
		queues = append(queues, c.boundQueue(exchange, "key"))
	}
	c.publish(ring[1], "key", "round")
	check(t, c.ExchangeUnbind(ring[0], "key", ring[2], false, nil))
	c.publish(ring[1], "key", "cut")
	c.drain(queues[0], "round")
	c.drain(queues[1], "round", "cut")
	c.drain(queues[2], "round", "cut")
}

func TestAlternateExchangeTakesWhatNoBindingMatches(t *testing.T) {
	t.Parallel()
	c, last := connect(t), newName(t)
	second := c.exchangeWith("direct", flags{internal: true}, alternate(last))
	first := c.exchangeWith("direct", flags{}, alternate(second))
	c.publish(first, "3", "the alternate does not exist yet")
	check(t, c.declareExchange(last, "fanout", flags{}, nil))
	queues := []string{c.boundQueue(first, "1"), c.boundQueue(second, "1", "2"), c.boundQueue(last, "")}
	c.bindExchange(c.exchange("fanout"), first, "dead end")

	for _, key := range []string{"1", "2", "3", "dead end"} {
		c.publish(first, key, key)
	}
	c.drain(queues[0], "1")
	c.drain(queues[1], "2")
	d := c.get(queues[2])
	equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{first, "3"})
	c.drain(queues[2])
}

func TestDefaultExchangeRoutesNothingAsAnAlternate(t *testing.T) {
	t.Parallel()
	c, queue := connect(t), newQueue(t)
	c.publish(c.exchangeWith("direct", flags{}, alternate("")), queue, "by name")
	c.drain(queue)
}

func TestAlternateCycleEndsInAReturn(t *testing.T) {
	t.Parallel()
	c, first := connect(t), newName(t)
	second := c.exchangeWith("direct", flags{}, alternate(first))
	check(t, c.declareExchange(first, "direct", flags{}, alternate(second)))
	queue, returns := c.boundQueue(second, "bound"), c.NotifyReturn(make(chan amqp.Return, 2))
	for _, key := range []string{"bound", "unbound"} {
		check(t, c.Publish(first, key, true, false, amqp.Publishing{Body: []byte(key)}))
	}
	equal(t, "returned body", string(receive(t, "a return", returns).Body), "unbound")
	c.drain(queue, "bound")
}

func TestCCAndBCCAddKeysAndOnlyCCIsSeen(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"default", "direct", "topic"} {
		run(t, kind, func(t *testing.T) {
			c, exchange := connect(t), ""
			to, cc, bcc, other := newQueue(t), newQueue(t), newQueue(t), newQueue(t)
			if kind != "default" {
				exchange = c.exchange(kind)
				for _, queue := range []string{to, cc, bcc, other} {
					c.bind(queue, exchange, queue)
				}
			}
			copies := []any{cc, cc, "nowhere", int32(7), to}
			c.publishMessages(exchange, to, amqp.Publishing{
				Headers: amqp.Table{"CC": copies, "BCC": []any{bcc}, "cc": []any{other}}, AppId: "behind the headers",
			})
			for _, queue := range []string{to, cc, bcc} {
				d := c.get(queue)
				equal(t, "headers", d.Headers, amqp.Table{"CC": copies, "cc": []any{other}})
				equal(t, "key and app_id", []string{d.RoutingKey, d.AppId}, []string{to, "behind the headers"})
				c.drain(queue)
			}
			c.drain(other)
		})
	}
}

package test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func noExchange(name string) reply {
	return replyf(404, "NOT_FOUND - no exchange '%s' in vhost '/'", name)
}

func alternate(exchange string) amqp.Table { return amqp.Table{"alternate-exchange": exchange} }

func TestPredeclaredExchangesAreDurableAndRoute(t *testing.T) {
	t.Parallel()
	for exchange, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		run(t, exchange, func(t *testing.T) {
			c := connect(t)
			check(t, c.declareExchange(exchange, kind, flags{durable: true}, nil))
			queue := newQueue(t)
			c.bind(queue, exchange, queue)
			consumer := c.consume(queue, noAck)
			c.publish(exchange, queue, queue)
			// Other users of a shared broker may publish to these exchanges too.
			eventually(t, "delivery", func() string { return label(consumer.next()) }, queue)
		})
	}
}

func TestExchangeMisuseIsRefused(t *testing.T) {
	t.Parallel()
	setup := connect(t)
	queue, exchange, missing := setup.queue(), setup.exchange("headers"), newName(t)
	internal := setup.exchangeWith("fanout", flags{internal: true}, nil)
	onDefault := reply{403, "ACCESS_REFUSED - operation not permitted on the default exchange"}
	publish := func(c *client, exchange string) error {
		return c.Publish(exchange, "", false, false, amqp.Publishing{})
	}
	match := func(c *client, how any) error {
		return c.QueueBind(queue, "", exchange, false, amqp.Table{"x-match": how})
	}

	for name, test := range map[string]struct {
		do   func(c *client) error
		want reply
	}{
		"declare the default":     {func(c *client) error { return c.declareExchange("", "direct", flags{durable: true}, nil) }, onDefault},
		"look for the default":    {func(c *client) error { return c.ExchangeDeclarePassive("", "direct", true, false, false, false, nil) }, onDefault},
		"delete the default":      {func(c *client) error { return c.ExchangeDelete("", false, false) }, onDefault},
		"bind to the default":     {func(c *client) error { return c.QueueBind(queue, "key", "", false, nil) }, onDefault},
		"unbind from the default": {func(c *client) error { return c.QueueUnbind(queue, queue, "", nil) }, onDefault},
		"default as source":       {func(c *client) error { return c.ExchangeBind(exchange, "", "", false, nil) }, onDefault},
		"default as destination":  {func(c *client) error { return c.ExchangeBind("", "", exchange, false, nil) }, onDefault},

		"look for a missing one": {func(c *client) error { return c.ExchangeDeclarePassive(missing, "", false, false, false, false, nil) }, noExchange(missing)},
		"bind to a missing one":  {func(c *client) error { return c.QueueBind(queue, "", missing, false, nil) }, noExchange(missing)},
		"missing source":         {func(c *client) error { return c.ExchangeBind(exchange, "", missing, false, nil) }, noExchange(missing)},
		"missing destination":    {func(c *client) error { return c.ExchangeBind(missing, "", exchange, false, nil) }, noExchange(missing)},
		"publish to nothing":     {func(c *client) error { return publish(c, missing) }, noExchange(missing)},

		"reserved name": {
			func(c *client) error { return c.declareExchange("amq.mine", "direct", flags{}, nil) },
			reply{403, "ACCESS_REFUSED - exchange name 'amq.mine' contains reserved prefix 'amq.*'"},
		},
		"delete a predeclared one": {
			func(c *client) error { return c.ExchangeDelete("amq.direct", false, false) },
			reply{403, "ACCESS_REFUSED - deletion of system exchange 'amq.direct' in vhost '/' not allowed"},
		},
		"publish to an internal one": {
			func(c *client) error { return publish(c, internal) },
			replyf(403, "ACCESS_REFUSED - cannot publish to internal exchange '%s' in vhost '/'", internal),
		},
		"unknown type": {
			func(c *client) error { return c.declareExchange(missing, "no-such-type", flags{}, nil) },
			precondition("unknown exchange type 'no-such-type'"),
		},
		"alternate that is no name": {
			func(c *client) error {
				return c.declareExchange(missing, "direct", flags{}, amqp.Table{"alternate-exchange": true})
			},
			precondition("invalid type 'bool' for arg 'alternate-exchange' in exchange '%s' in vhost '/'", missing),
		},
		"unknown x-match": {
			func(c *client) error { return match(c, "some") },
			precondition(`Invalid x-match field value <<"some">>; expected all, any, all-with-x, or any-with-x`),
		},
		"x-match that is no string": {
			func(c *client) error { return match(c, true) },
			precondition("Invalid x-match field type bool (value true); expected longstr"),
		},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.refused(test.do(c), test.want)
		})
	}
}

func TestRedeclaredExchangeMustBeEquivalent(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kind            string
		flags           flags
		args            amqp.Table
		field, mismatch string
	}{
		"type":            {"topic", flags{}, alternate("a"), "type", "'topic' but current is 'direct'"},
		"durable":         {"direct", flags{durable: true}, alternate("a"), "durable", "'true' but current is 'false'"},
		"auto-delete":     {"direct", flags{autoDelete: true}, alternate("a"), "auto_delete", "'true' but current is 'false'"},
		"internal":        {"direct", flags{internal: true}, alternate("a"), "internal", "'true' but current is 'false'"},
		"other alternate": {"direct", flags{}, alternate("b"), "alternate-exchange", "'b' but current is 'a'"},
		"no alternate":    {"direct", flags{}, nil, "alternate-exchange", "none but current is the value 'a' of type 'longstr'"},
	} {
		run(t, name, func(t *testing.T) {
			exchange, c := connect(t).exchangeWith("direct", flags{}, alternate("a")), connect(t)
			check(t, c.declareExchange(exchange, "direct", flags{}, amqp.Table{"alternate-exchange": "a", "custom": 1}))
			check(t, c.ExchangeDeclarePassive(exchange, test.kind, true, true, true, false, test.args))
			c.refused(c.declareExchange(exchange, test.kind, test.flags, test.args),
				precondition("inequivalent arg '%s' for exchange '%s' in vhost '/': received %s", test.field, exchange, test.mismatch))
		})
	}
}

func TestRemovingWhatDoesNotExistSucceeds(t *testing.T) {
	t.Parallel()
	c, missing := connect(t), newName(t)
	queue, exchange := c.queue(), c.exchange("topic")
	check(t, c.ExchangeDelete(missing, true, false))
	check(t, c.QueueUnbind(queue, "never bound", exchange, nil))
	check(t, c.QueueUnbind(queue, "", missing, nil))
	check(t, c.ExchangeUnbind(exchange, "never bound", exchange, false, nil))
	check(t, c.ExchangeUnbind(missing, "", exchange, false, nil))
	check(t, c.ExchangeUnbind(exchange, "", missing, false, nil))
}

func TestExchangeIsInUseOnlyAsASource(t *testing.T) {
	t.Parallel()
	const ifUnused = true
	c := connect(t)
	source, destination := c.exchange("fanout"), c.exchange("fanout")
	c.bindExchange(destination, source, "")
	other := connect(t)
	other.refused(other.ExchangeDelete(source, ifUnused, false), precondition("exchange '%s' in vhost '/' in use", source))
	check(t, c.ExchangeDelete(destination, ifUnused, false))
	check(t, c.ExchangeDelete(source, ifUnused, false))
	equal(t, "the exchanges exist", []bool{c.hasExchange(source), c.hasExchange(destination)}, []bool{false, false})
}

func TestDeletedExchangeLeavesNoBindingOnEitherSide(t *testing.T) {
	t.Parallel()
	c, publisher := connect(t), connect(t)
	first, second, middle := c.exchange("fanout"), c.exchange("topic"), c.exchange("fanout")
	c.bindExchange(middle, first, "")
	c.bindExchange(middle, second, "#")
	old := c.boundQueue(middle, "")
	publisher.publish(first, "", "before")

	check(t, c.ExchangeDelete(middle, false, false))
	check(t, c.declareExchange(middle, "direct", flags{}, nil))
	fresh := c.boundQueue(middle, "")
	for _, exchange := range []string{first, second, middle} {
		publisher.publish(exchange, "", exchange)
	}
	c.drain(old, "before")
	c.drain(fresh, middle)
}

func TestPublisherNoticesThatItsExchangeWasDeleted(t *testing.T) {
	t.Parallel()
	c, publisher := connect(t), connect(t)
	exchange := c.exchange("direct")
	publisher.publish(exchange, "", "fine")
	check(t, c.ExchangeDelete(exchange, false, false))
	publisher.refused(publisher.Publish(exchange, "", false, false, amqp.Publishing{}), noExchange(exchange))
}

func TestAutoDeleteExchangeGoesWithItsLastBinding(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange, queue := c.exchangeWith("direct", flags{autoDelete: true}, nil), newQueue(t)
	check(t, c.QueueUnbind(queue, "never bound", exchange, nil))
	c.bind(queue, exchange, "a", "b", "b")
	check(t, c.QueueUnbind(queue, "a", exchange, nil))
	equal(t, "the exchange exists", c.hasExchange(exchange), true)
	check(t, c.QueueUnbind(queue, "b", exchange, nil))
	equal(t, "the exchange exists", c.hasExchange(exchange), false)
}

func TestAutoDeleteCascadesFromAQueueThroughExchanges(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags flags
		end   func(c *client, queue string) error
	}{
		"deleted":   {flags{}, queueUses["delete"]},
		"exclusive": {flags{exclusive: true}, func(c *client, _ string) error { return c.conn.Close() }},
		"auto-delete": {flags{autoDelete: true}, func(c *client, queue string) error {
			return c.Cancel(c.consume(queue, noAck).tag, false)
		}},
	} {
		run(t, name, func(t *testing.T) {
			c, owner, autoDelete := connect(t), connect(t), flags{autoDelete: true}
			near, far, shared := c.exchangeWith("direct", autoDelete, nil), c.exchangeWith("topic", autoDelete, nil), c.exchangeWith("fanout", autoDelete, nil)
			queue := owner.queueWith(test.flags, nil)
			owner.bind(queue, near, "")
			c.bindExchange(near, far, "")
			c.bindExchange(far, shared, "")
			c.boundQueue(shared, "")

			check(t, test.end(owner, queue))
			eventually(t, "the far exchange exists", func() bool { return c.hasExchange(far) }, false)
			equal(t, "the near and the shared exchange exist", []bool{c.hasExchange(near), c.hasExchange(shared)}, []bool{false, true})
		})
	}
}

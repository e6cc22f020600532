package test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

func precondition(format string, args ...any) reply {
	return replyf(406, "PRECONDITION_FAILED - "+format, args...)
}

func noQueue(name string) reply { return replyf(404, "NOT_FOUND - no queue '%s' in vhost '/'", name) }

func TestDeclareReportsReadyMessagesAndConsumers(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, numbers(1, 5)...), connect(t)
	check(t, c.Qos(2, 0, false))
	c.consume(queue, manualAck).expect("1", "2")
	want := amqp.Queue{Name: queue, Messages: 3, Consumers: 1}
	other := connect(t)
	equal(t, "passive declare", other.counts(queue), want)
	again, err := other.QueueDeclare(queue, false, false, false, false, nil)
	check(t, err)
	equal(t, "second declare", again, want)
}

func TestPassiveDeclareComparesNothingAndCreatesNothing(t *testing.T) {
	t.Parallel()
	c, missing := connect(t), newName(t)
	check(t, errorOf(c.QueueDeclarePassive(newQueue(t), true, true, true, false, amqp.Table{"x-message-ttl": 5})))
	c.refused(errorOf(c.inspect(missing)), noQueue(missing))
	equal(t, "the queue exists", c.hasQueue(missing), false)
}

func TestServerNamesQueuesUniquely(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for range 4 {
		c := connect(t)
		for range 4 {
			queue, err := c.QueueDeclare("", false, false, true, false, nil)
			check(t, err)
			if !strings.HasPrefix(queue.Name, "amq.gen-") || seen[queue.Name] {
				t.Fatalf("name %q is taken or does not start with amq.gen-", queue.Name)
			}
			seen[queue.Name] = true
			c.publish("", queue.Name, "found")
			c.drain(queue.Name, "found")
		}
	}
}

func TestReservedQueueNameIsRefused(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.declareQueue("amq.mine", flags{}, nil), reply{403, "ACCESS_REFUSED - queue name 'amq.mine' contains reserved prefix 'amq.*'"})
}

func TestLineBreaksAreStrippedFromDeclaredNames(t *testing.T) {
	t.Parallel()
	name, c := newName(t), connect(t)
	queue, err := c.QueueDeclare("\r"+name+"\n", false, false, false, false, nil)
	check(t, err)
	equal(t, "queue name", queue.Name, name)
	check(t, c.declareExchange(name+"\r\n", "direct", flags{}, nil))
	equal(t, "the exchange exists", c.hasExchange(name), true)
}

func TestRedeclaredQueueMustHaveTheSameFlags(t *testing.T) {
	t.Parallel()
	for flag, set := range map[string]flags{"durable": {durable: true}, "auto_delete": {autoDelete: true}} {
		for current, order := range map[bool][2]flags{true: {set, {}}, false: {{}, set}} {
			run(t, fmt.Sprint(flag, " ", current), func(t *testing.T) {
				queue, c := connect(t).queueWith(order[0], nil), connect(t)
				check(t, c.declareQueue(queue, order[0], nil))
				c.refused(c.declareQueue(queue, order[1], nil), precondition(
					"inequivalent arg '%s' for queue '%s' in vhost '/': received '%t' but current is '%t'", flag, queue, !current, current))
			})
		}
	}
}

func TestEmptyNameMeansTheChannelsLastQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange, earlier, queue := c.exchange("direct"), c.queue(), c.queue()
	c.sibling().queue()

	c.bind("", exchange, "", "key")
	c.publish(exchange, queue, "the empty key became the name")
	c.publish(exchange, "", "so this misses")
	c.publish(exchange, "key", "key")
	c.drain("", "the empty key became the name", "key")

	check(t, c.QueueUnbind("", "", exchange, nil))
	c.publish(exchange, queue, "unbound")
	c.publish(exchange, "key", "purged")
	purged, err := c.QueuePurge("", false)
	check(t, err)
	equal(t, "purged", purged, 1)

	consumer := c.consume("", noAck)
	c.publish("", queue, "consumed")
	consumer.expect("consumed")

	c.counts(earlier)
	check(t, errorOf(c.QueueDelete("", false, false, false)))
	equal(t, "the passively declared queue and the other exist", []bool{c.hasQueue(earlier), c.hasQueue(queue)}, []bool{false, true})
}

// queueUses are the methods that name a queue, other than queue.declare.
var queueUses = map[string]func(c *client, queue string) error{
	"bind":    func(c *client, q string) error { return c.QueueBind(q, "key", "amq.direct", false, nil) },
	"unbind":  func(c *client, q string) error { return c.QueueUnbind(q, "key", "amq.direct", nil) },
	"purge":   func(c *client, q string) error { return errorOf(c.QueuePurge(q, false)) },
	"delete":  func(c *client, q string) error { return errorOf(c.QueueDelete(q, false, false, false)) },
	"consume": func(c *client, q string) error { return errorOf(c.Consume(q, "", false, false, false, false, nil)) },
	"get": func(c *client, q string) error {
		_, _, err := c.Get(q, true)
		return err
	},
}

func TestEmptyNameNeedsAnEarlierDeclare(t *testing.T) {
	t.Parallel()
	for name, use := range queueUses {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.refused(use(c, ""), reply{404, "NOT_FOUND - no previously declared queue"})
		})
	}
}

func TestMissingQueueFailsAllButRemovals(t *testing.T) {
	t.Parallel()
	for name, use := range queueUses {
		run(t, name, func(t *testing.T) {
			c, missing := connect(t), newName(t)
			if err := use(c, missing); name == "delete" || name == "unbind" {
				check(t, err)
			} else {
				c.refused(err, noQueue(missing))
			}
		})
	}
}

func locked(queue string) reply {
	return replyf(405, "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '%s' in vhost '/'. "+
		"It could be originally declared on another connection or the exclusive property value does not match that of the original declaration.", queue)
}

func TestExclusiveQueueBelongsToItsConnection(t *testing.T) {
	t.Parallel()
	for name, use := range queueUses {
		run(t, name, func(t *testing.T) {
			owner, other := connect(t), connect(t)
			queue := owner.queueWith(flags{exclusive: true}, nil)
			owner.bind(queue, "amq.direct", "key")
			other.refused(use(other, queue), locked(queue))
			check(t, use(owner.sibling(), queue))
		})
	}
}

func TestExclusivityCannotBeRedeclared(t *testing.T) {
	t.Parallel()
	owner, other, exclusive := connect(t), connect(t), flags{exclusive: true}
	queue, shared := owner.queueWith(exclusive, nil), owner.queue()
	check(t, owner.declareQueue(queue, exclusive, nil))
	check(t, owner.declareQueue(queue, flags{exclusive: true, durable: true}, nil))
	for _, attempt := range []struct {
		by    *client
		queue string
		flags flags
	}{{other, queue, exclusive}, {other, queue, flags{}}, {owner, queue, flags{}}, {owner, shared, exclusive}} {
		c := attempt.by.sibling()
		c.refused(c.declareQueue(attempt.queue, attempt.flags, nil), locked(attempt.queue))
	}
	other.refused(errorOf(other.inspect(queue)), locked(queue))
}

func TestExclusiveQueueOutlivesItsChannelButNotItsConnection(t *testing.T) {
	t.Parallel()
	for name, end := range connectionEndings {
		run(t, name, func(t *testing.T) {
			owner, other := connect(t), connect(t)
			queue := owner.queueWith(flags{exclusive: true}, nil)
			check(t, owner.Close())
			other.publish("", queue, "anyone may publish")
			owner.sibling().drain(queue, "anyone may publish")
			check(t, end(owner))
			eventually(t, "the queue exists", func() bool { return other.hasQueue(queue) }, false)
		})
	}
}

var connectionEndings = map[string]func(c *client) error{
	"connection.close": func(c *client) error { return c.conn.Close() },
	"dead socket":      func(c *client) error { return c.socket.Close() },
}

// channelEndings are all the ways in which a channel goes.
var channelEndings = map[string]func(c *client) error{
	"connection.close": connectionEndings["connection.close"],
	"dead socket":      connectionEndings["dead socket"],
	"channel.close":    (*client).Close,
	"channel error": func(c *client) error {
		c.refused(errorOf(c.inspect("no such queue")), noQueue("no such queue"))
		return nil
	},
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	t.Parallel()
	for name, end := range channelEndings {
		run(t, name, func(t *testing.T) {
			c, last := connect(t), connect(t)
			queue := c.queueWith(flags{autoDelete: true}, nil)
			c.publish("", queue, "a get is no consumer")
			c.drain(queue, "a get is no consumer")
			first := c.consume(queue, noAck)
			last.consume(queue, noAck)
			check(t, c.Cancel(first.tag, false))
			equal(t, "consumers", c.counts(queue).Consumers, 1)
			check(t, end(last))
			eventually(t, "the queue exists", func() bool { return c.hasQueue(queue) }, false)
		})
	}
}

func TestAutoDeleteQueueThatNeverHadAConsumerStays(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queueWith(flags{autoDelete: true}, nil)
	check(t, c.conn.Close())
	equal(t, "the queue exists", connect(t).hasQueue(queue), true)
}

func TestPurgeSparesUnacknowledgedMessages(t *testing.T) {
	t.Parallel()
	queue, holder, c := newQueue(t, numbers(1, 4)...), connect(t), connect(t)
	holder.get(queue)
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 3)
	check(t, holder.Close())
	c.awaitReady(queue, 1)
	c.drain(queue, "1*")
}

func TestDeleteHonoursItsConditions(t *testing.T) {
	t.Parallel()
	const ifUnused, ifEmpty = true, true
	full, used, c := newQueue(t, "1", "2"), newQueue(t), connect(t)
	connect(t).consume(used, noAck)
	c.refused(errorOf(c.QueueDelete(full, false, ifEmpty, false)), precondition("queue '%s' in vhost '/' not empty", full))
	c = c.sibling()
	c.refused(errorOf(c.QueueDelete(used, ifUnused, false, false)), precondition("queue '%s' in vhost '/' in use", used))
	c = c.sibling()
	deleted, err := c.QueueDelete(full, ifUnused, false, false)
	check(t, err)
	equal(t, "deleted messages", deleted, 2)
	check(t, errorOf(c.QueueDelete(used, false, ifEmpty, false)))
	equal(t, "the queues exist", []bool{c.hasQueue(full), c.hasQueue(used)}, []bool{false, false})
}

func TestRedeclaredQueueInheritsNothingFromADeletedOne(t *testing.T) {
	t.Parallel()
	c, holder := connect(t), connect(t)
	exchange := c.exchange("fanout")
	queue := c.boundQueue(exchange, "")
	c.publish(exchange, "", numbers(1, 4)...)
	acked, nacked := holder.get(queue), holder.get(queue)
	holder.get(queue)
	check(t, errorOf(c.QueueDelete(queue, false, false, false)))
	check(t, connect(t).declareQueue(queue, flags{}, nil))
	c.publish(exchange, "", "through the old binding")
	c.publish("", queue, "new")
	check(t, acked.Ack(false))
	check(t, nacked.Nack(false, true))
	check(t, holder.Close())
	c.drain(queue, "new")
}

func TestNoWaitMethodsActWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	const noWait = true
	queue, source, destination, r := newName(t), newName(t), newName(t), connectRaw(t)
	declareExchange := func(name string) []byte {
		return ticketed(1, wire.ExchangeDeclare).ShortStr(name).ShortStr("fanout").Bits(false, false, false, false, noWait).Table(nil).End()
	}
	binding := func(method wire.Method, to, from string) []byte {
		return ticketed(1, method).ShortStr(to).ShortStr(from).ShortStr("").Bits(noWait).Table(nil).End()
	}
	publish := func(body string) []byte {
		return append(publishFrame(1, source, "", false), contentFrames(1, noProperties, []byte(body))...)
	}

	r.call(1, wire.BasicGetOK, declareExchange(source), declareExchange(destination),
		ticketed(1, wire.QueueDeclare).ShortStr(queue).Bits(false, false, false, false, noWait).Table(nil).End(),
		binding(wire.QueueBind, queue, destination), binding(wire.ExchangeBind, destination, source),
		publish("routed"), publish("purged"), getFrame(1, queue))
	r.content()
	r.call(1, wire.BasicGetEmpty, ticketed(1, wire.QueuePurge).ShortStr(queue).Bits(noWait).End(),
		binding(wire.ExchangeUnbind, destination, source), publish("unrouted"), getFrame(1, queue))

	r.send(ticketed(1, wire.BasicConsume).ShortStr(queue).ShortStr("tag").Bits(false, noAck, false, noWait).Table(nil).End(),
		messageFrames(1, queue, "consumed"))
	r.delivery()
	r.call(1, wire.BasicAck, begin(1, wire.BasicCancel).ShortStr("tag").Bits(noWait).End(),
		begin(1, wire.ConfirmSelect).Bits(noWait).End(), messageFrames(1, queue, "stays"))

	r.send(ticketed(1, wire.QueueDelete).ShortStr(queue).Bits(true, false, noWait).End(),
		ticketed(1, wire.ExchangeDelete).ShortStr(source).Bits(false, noWait).End())
	r.roundTrip(1)
	c := connect(t)
	equal(t, "the queue and the exchange exist", []bool{c.hasQueue(queue), c.hasExchange(source)}, []bool{false, false})
}

func TestNoWaitMethodsStillReportErrors(t *testing.T) {
	t.Parallel()
	c, missing := connect(t), newName(t)
	c.refused(c.QueueBind(missing, "key", "amq.direct", true, nil), noQueue(missing))
}

func TestRacingDeclaresMakeOneQueue(t *testing.T) {
	t.Parallel()
	queue := newName(t)
	racers := make([]*raw, 8)
	for i := range racers {
		racers[i] = connectRaw(t)
	}
	for _, r := range racers {
		r.send(declareFrame(queue, nil), messageFrames(1, queue, "mine"))
	}
	for _, r := range racers {
		r.expect(1, wire.QueueDeclareOK)
	}
	connect(t).awaitReady(queue, len(racers))
}

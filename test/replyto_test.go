package test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const replyTo = "amq.rabbitmq.reply-to"

// request sends a request through a queue, and returns the address that the responder sees.
func (c *client) request(responder *client, queue string) string {
	c.t.Helper()
	c.publishMessages("", queue, amqp.Publishing{CorrelationId: "before", ReplyTo: replyTo, MessageId: "behind"})
	d := responder.get(queue)
	equal(c.t, "neighbours of reply_to", []string{d.CorrelationId, d.MessageId}, []string{"before", "behind"})
	if !strings.HasPrefix(d.ReplyTo, replyTo+".") {
		c.t.Fatalf("reply_to is %q, want an address under %s", d.ReplyTo, replyTo)
	}
	return d.ReplyTo
}

func TestDirectRepliesReachOnlyTheirRequester(t *testing.T) {
	t.Parallel()
	queue, responder := newQueue(t), connect(t)
	requesters := map[string]consumer{}
	for range 4 {
		c := connect(t)
		for _, channel := range []*client{c, c.sibling()} {
			replies := channel.consume(replyTo, noAck)
			requesters[channel.request(responder, queue)] = replies
		}
	}
	equal(t, "distinct addresses", len(requesters), 8)
	for address := range requesters {
		responder.publish("", address, address, "second")
	}
	for address, replies := range requesters {
		d := replies.expect(address, "second")
		equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{"", address})
	}
}

func TestReplyAddressExistsOnlyWhileItsConsumerDoes(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(c *client, tag string) error{
		"cancel":      func(c *client, tag string) error { return c.Cancel(tag, false) },
		"close":       func(c *client, _ string) error { return c.Close() },
		"dead socket": func(c *client, _ string) error { return c.socket.Close() },
	} {
		run(t, name, func(t *testing.T) {
			c, responder := connect(t), connect(t)
			replies := c.consume(replyTo, noAck)
			address := c.request(responder, newQueue(t))
			equal(t, "counts", responder.counts(address), amqp.Queue{Name: address, Consumers: 1})
			returns := responder.NotifyReturn(make(chan amqp.Return, 2))
			check(t, responder.Publish("", address, true, false, amqp.Publishing{Body: []byte("in time")}))
			replies.expect("in time")

			check(t, end(c, replies.tag))
			eventually(t, "the address exists", func() bool { return responder.hasQueue(address) }, false)
			check(t, responder.Publish("", address, true, false, amqp.Publishing{Body: []byte("too late")}))
			responder.publish("", newQueue(t), "confirmed behind any return")
			equal(t, "returns, even of a reply that came too late", len(returns), 0)
		})
	}
}

func TestReplyConsumerMayBeReplacedAfterCancel(t *testing.T) {
	t.Parallel()
	queue, c, responder := newQueue(t), connect(t), connect(t)
	first := c.consume(replyTo, noAck)
	stale := c.request(responder, queue)
	check(t, c.Cancel(first.tag, false))
	second := c.consume(replyTo, noAck)
	fresh := c.request(responder, queue)
	check(t, responder.Publish("", stale, false, false, amqp.Publishing{Body: []byte("stale")}))
	responder.publish("", fresh, "fresh")
	second.expect("fresh")
}

func TestDirectReplyMisuseIsRefused(t *testing.T) {
	t.Parallel()
	for text, misuse := range map[string]func(c *client) error{
		"reply consumer cannot acknowledge": func(c *client) error {
			return errorOf(c.Consume(replyTo, "", manualAck, false, false, false, nil))
		},
		"reply consumer already set": func(c *client) error {
			c.consume(replyTo, noAck)
			return errorOf(c.Consume(replyTo, "", noAck, false, false, false, nil))
		},
		"fast reply consumer does not exist": func(c *client) error {
			c.sibling().consume(replyTo, noAck)
			return c.Publish("", "anywhere", false, false, amqp.Publishing{ReplyTo: replyTo})
		},
	} {
		run(t, text, func(t *testing.T) {
			c := connect(t)
			c.refused(misuse(c), precondition("%s", text))
		})
	}
}

func TestReplyPseudoQueueCanBeDeclaredButAnInventedAddressCannot(t *testing.T) {
	t.Parallel()
	c := connect(t)
	equal(t, "counts", c.counts(replyTo), amqp.Queue{Name: replyTo, Consumers: 1})
	check(t, c.declareQueue(replyTo, flags{}, nil))
	c.publish("", replyTo+".invented", "dropped")
	c.refused(c.declareQueue(replyTo+".invented", flags{}, nil),
		departure[reply]{lepus: noQueue(replyTo + ".invented"), rabbitMQ: reply{541, "INTERNAL_ERROR"}}.want())
}

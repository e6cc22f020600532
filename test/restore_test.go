package test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const restoreExchange = "amq.lepus.restore"

// restorer returns a channel that restores messages to a queue.
func (o *operator) restorer(queue string) *client {
	o.t.Helper()
	c := o.as(o.addUser(everything, "impersonator"))
	c.bind(queue, restoreExchange, "")
	return c
}

func TestRestoringNeedsItsRightsThroughout(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", nil)
	guest := o.furnish("direct")
	for _, user := range []string{
		o.addUser(everything, "administrator"), o.addUser(rights{".*", "^q$", ".*"}, "impersonator"), o.addUser(rights{".*", "^amq", ".*"}, "impersonator"),
	} {
		c := o.as(user)
		equal(t, "the reply", c.refusal(c.QueueBind("q", "", restoreExchange, false, nil)).code, amqp.AccessRefused)
	}
	user := o.addUser(rights{"", `^(q|amq\.default)$`, ""}, "impersonator")
	c := o.as(user)
	c.bind("q", restoreExchange, "")
	c.publish("x", "key", "1")
	o.grant(user, rights{"", "^amq", ""})
	equal(t, "the reply", c.refusal(c.try("x", "key", amqp.Publishing{})).code, amqp.AccessRefused)
	guest.drain("q", "1")
}

func TestARestoredMessageIsNotRoutedAndNotChanged(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", nil)
	guest := o.furnish("fanout")
	check(t, guest.declareQueue("other", flags{}, nil))
	guest.bind("other", "x", "")
	headers := amqp.Table{"CC": []any{"other"}}
	c := o.restorer("q")
	for _, exchange := range []string{"x", "", "gone"} {
		c.publishMessages(exchange, "other", amqp.Publishing{Headers: headers, UserId: "ann", ReplyTo: "amq.rabbitmq.reply-to", DeliveryMode: amqp.Transient})
		d := guest.get("q")
		equal(t, "the message", []any{d.Exchange, d.RoutingKey, d.Headers, d.UserId, d.ReplyTo, d.DeliveryMode},
			[]any{exchange, "other", headers, "ann", "amq.rabbitmq.reply-to", amqp.Transient})
	}
	guest.drain("other")
	check(t, errorOf(guest.QueueDelete("q", false, false, false)))
	equal(t, "the reply", c.refusal(c.try("x", "key", amqp.Publishing{})).code, amqp.NotFound)
}

func TestARestoredMessageIsRefusedRatherThanAnyDropped(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", nil)
	guest := o.furnish("fanout")
	guest.bind("q", "x", "")
	for name, args := range map[string]amqp.Table{
		"head": {"x-max-length": 1}, "bytes": {"x-max-length-bytes": 3}, "quorum": {"x-max-length": 1, "x-queue-type": "quorum"},
		"letters": {"x-max-length": 1, "x-overflow": "reject-publish-dlx"},
	} {
		args["x-dead-letter-exchange"] = "x"
		check(t, guest.declareQueue(name, flags{durable: true}, args))
		c := o.restorer(name)
		c.publish("", "", "one")
		equal(t, name+" takes a second", c.try("", "", amqp.Publishing{Body: []byte("two")}) == nil, false)
		guest.drain(name, "one")
	}
	check(t, guest.declareQueue("fleeting", flags{durable: true}, amqp.Table{"x-message-ttl": 0}))
	equal(t, "a queue without waiting takes one", o.restorer("fleeting").try("", "", amqp.Publishing{}) == nil, false)
	guest.drain("q")
}

func TestARestoredMessageDiesByItsOwnKeyAndCountsOn(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", nil)
	guest := o.furnish("direct")
	check(t, guest.declareQueue("work", flags{durable: true}, amqp.Table{"x-dead-letter-exchange": "x"}))
	check(t, guest.declareQueue("full", flags{durable: true}, amqp.Table{"x-max-length": 1}))
	guest.bind("full", "x", "key")
	guest.publish("x", "key", "old")
	o.restorer("work").publishMessages("y", "key", amqp.Publishing{Body: []byte("new"), Headers: amqp.Table{
		"x-death": []any{"no table", amqp.Table{"queue": "work", "reason": "rejected", "count": int64(4)}},
	}})
	guest.bind("q", "x", "key")
	check(t, guest.get("work").Reject(false))
	equal(t, "deaths", guest.await("q").Headers["x-death"].([]any)[0].(amqp.Table)["count"], any(int64(5)))
	// As a dead letter it is an ordinary message, for which a full queue drops its head.
	eventually(t, "the full queue has the letter", func() bool {
		_, peeked := o.request("GET", nil, "queues", o.vhost, "full", "peek")
		return strings.Contains(peeked, `"payload":"new"`)
	}, true)
}

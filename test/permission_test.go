package test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A need is a right to a queue or an exchange.
type need struct{ right, kind, name string }

// only returns the rights that meet those needs and no other.
func only(needs ...need) rights {
	names := map[string][]string{}
	for _, n := range needs {
		names[n.right] = append(names[n.right], "^"+n.name+"$")
	}
	return rights{strings.Join(names["configure"], "|"), strings.Join(names["write"], "|"), strings.Join(names["read"], "|")}
}

func (o *operator) refusal(user string, n need) reply {
	return replyf(403, "ACCESS_REFUSED - %s access to %s '%s' in vhost '%s' refused for user '%s'", n.right, n.kind, n.name, o.vhost, user)
}

// furnish declares the queue q and the exchanges x and y, and returns guest's client.
func (o *operator) furnish(kind string) *client {
	o.t.Helper()
	c := o.guest()
	check(o.t, c.declareQueue("q", flags{durable: true}, nil))
	check(o.t, c.declareExchange("x", kind, flags{durable: true}, nil))
	check(o.t, c.declareExchange("y", kind, flags{durable: true}, nil))
	return c
}

// try publishes, and returns an error unless the message is confirmed.
func (c *client) try(exchange, key string, message amqp.Publishing) error {
	if err := c.Confirm(false); err != nil {
		return err
	}
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	if err == nil && !confirm.Wait() {
		return fmt.Errorf("the message for %q was not confirmed", key)
	}
	return err
}

func TestEachMethodNeedsExactlyItsRights(t *testing.T) {
	t.Parallel()
	queue := func(right string) need { return need{right, "queue", "q"} }
	exchange := func(right, name string) need { return need{right, "exchange", name} }
	durable, empty := flags{durable: true}, amqp.Publishing{}
	for name, test := range map[string]struct {
		call  func(c *client) error
		needs []need // in the order of checking
	}{
		"exchange.declare": {func(c *client) error { return c.declareExchange("x", "direct", durable, nil) }, []need{exchange("configure", "x")}},
		"exchange.declare with an alternate": {
			func(c *client) error {
				return c.declareExchange("z", "direct", durable, amqp.Table{"alternate-exchange": "x"})
			},
			[]need{exchange("configure", "z"), exchange("read", "z"), exchange("write", "x")},
		},
		"exchange.declare, passive": {call: func(c *client) error { return c.ExchangeDeclarePassive("x", "direct", true, false, false, false, nil) }},
		"exchange.delete":           {func(c *client) error { return c.ExchangeDelete("x", false, false) }, []need{exchange("configure", "x")}},
		"exchange.bind":             {func(c *client) error { return c.ExchangeBind("y", "k", "x", false, nil) }, []need{exchange("write", "y"), exchange("read", "x")}},
		"exchange.unbind":           {func(c *client) error { return c.ExchangeUnbind("y", "k", "x", false, nil) }, []need{exchange("write", "y"), exchange("read", "x")}},
		"queue.declare":             {func(c *client) error { return c.declareQueue("q", durable, nil) }, []need{queue("configure")}},
		"queue.declare with dead-lettering": {
			func(c *client) error { return c.declareQueue("r", durable, amqp.Table{"x-dead-letter-exchange": ""}) },
			[]need{{"configure", "queue", "r"}, {"read", "queue", "r"}, exchange("write", "amq.default")},
		},
		"queue.declare, passive": {call: func(c *client) error { return errorOf(c.inspect("q")) }},
		"queue.delete":           {func(c *client) error { return errorOf(c.QueueDelete("q", false, false, false)) }, []need{queue("configure")}},
		"queue.purge":            {func(c *client) error { return errorOf(c.QueuePurge("q", false)) }, []need{queue("read")}},
		"queue.bind":             {func(c *client) error { return c.QueueBind("q", "k", "x", false, nil) }, []need{queue("write"), exchange("read", "x")}},
		"queue.unbind":           {func(c *client) error { return c.QueueUnbind("q", "k", "x", nil) }, []need{queue("write"), exchange("read", "x")}},
		"basic.consume":          {func(c *client) error { return errorOf(c.Consume("q", "", true, false, false, false, nil)) }, []need{queue("read")}},
		"basic.consume, for replies": {call: func(c *client) error {
			return errorOf(c.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))
		}},
		"basic.get":                 {func(c *client) error { _, _, err := c.Get("q", true); return err }, []need{queue("read")}},
		"basic.publish":             {func(c *client) error { return c.try("x", "k", empty) }, []need{exchange("write", "x")}},
		"basic.publish, by default": {func(c *client) error { return c.try("", "q", empty) }, []need{exchange("write", "amq.default")}},
	} {
		run(t, name, func(t *testing.T) {
			o := operate(t)
			o.furnish("direct")
			user := o.addUser(rights{})
			for i, missing := range test.needs {
				c := o.as(user)
				c.refused(test.call(c), o.refusal(user, missing))
				o.grant(user, only(test.needs[:i+1]...))
			}
			check(t, test.call(o.as(user)))
		})
	}
}

func TestPatternsAreUnanchoredAndMayLookAhead(t *testing.T) {
	t.Parallel()
	o := operate(t)
	user := o.addUser(rights{configure: `team`, read: `^(?!amq\.)`})
	c := o.as(user)
	check(t, c.declareQueue("a-team-b", flags{durable: true}, nil))
	c.drain("a-team-b")
	_, _, err := c.Get("amq.q", true)
	c.refused(err, o.refusal(user, need{"read", "queue", "amq.q"}))
}

func TestServerNamedQueuesNeedTheRightToTheirName(t *testing.T) {
	t.Parallel()
	o := operate(t)
	check(t, o.as(o.addUser(rights{configure: `^amq\.gen-`})).declareQueue("", flags{exclusive: true}, nil))
	c := o.as(o.addUser(rights{configure: `^mine`}))
	got := c.refusal(c.declareQueue("", flags{exclusive: true}, nil))
	equal(t, got.text, strings.HasPrefix(got.text, "ACCESS_REFUSED - configure access to queue 'amq.gen-"), true)
}

func (o *operator) limitKeys(user, write, read string) {
	o.t.Helper()
	o.put(object{"exchange": "x", "write": write, "read": read}, "topic-permissions", o.vhost, user)
}

func (o *operator) keyRefusal(user, right, key string) reply {
	return replyf(403, "ACCESS_REFUSED - %s access to topic '%s' in exchange 'x' in vhost '%s' refused for user '%s'", right, key, o.vhost, user)
}

func TestTopicPermissionsLimitEveryKey(t *testing.T) {
	t.Parallel()
	o := operate(t)
	o.furnish("topic").bind("q", "x", "#")
	user := o.addUser(everything)
	o.limitKeys(user, `^{username}\.`, `^{vhost}\.`)
	own := user + ".a"
	copied := func(header string, keys ...any) amqp.Publishing {
		return amqp.Publishing{Headers: amqp.Table{header: keys}, Body: []byte(header)}
	}

	c := o.as(user)
	c.publishMessages("x", own, amqp.Publishing{Body: []byte("plain")}, copied("CC", own), copied("BCC", own))
	c.publish("y", "other", "an exchange without limits")
	c.bind("q", "x", o.vhost+".#")
	for _, test := range []struct {
		right string
		call  func(c *client) error
	}{
		{"write", func(c *client) error { return c.try("x", "other", amqp.Publishing{}) }},
		{"write", func(c *client) error { return c.try("x", own, copied("CC", own, "other")) }},
		{"write", func(c *client) error { return c.try("x", own, copied("BCC", own, "other")) }},
		{"read", func(c *client) error { return c.QueueBind("q", "other", "x", false, nil) }},
		{"read", func(c *client) error { return c.QueueUnbind("q", "other", "x", nil) }},
		{"read", func(c *client) error { return c.ExchangeBind("y", "other", "x", false, nil) }},
	} {
		c := c.sibling()
		c.refused(test.call(c), o.keyRefusal(user, test.right, "other"))
	}
	c.drain("q", "plain", "CC", "BCC")
}

func TestTopicPermissionsSpareOtherTypesOfExchange(t *testing.T) {
	t.Parallel()
	o := operate(t)
	o.furnish("direct")
	user := o.addUser(everything)
	o.limitKeys(user, "^$", "^$")
	c := o.as(user)
	c.bind("q", "x", "key")
	c.publish("x", "key", "1")
	c.drain("q", "1")
}

func TestRevocationReachesOpenConnections(t *testing.T) {
	t.Parallel()
	write := func(o *operator, user string) reply { return o.refusal(user, need{"write", "exchange", "x"}) }
	for name, revoke := range map[string]func(o *operator, user string) reply{
		"narrowed": func(o *operator, user string) reply { o.grant(user, rights{read: ".*"}); return write(o, user) },
		"cleared":  func(o *operator, user string) reply { o.delete("permissions", o.vhost, user); return write(o, user) },
		"keys limited": func(o *operator, user string) reply {
			o.limitKeys(user, "^$", ".*")
			return o.keyRefusal(user, "write", "key")
		},
	} {
		run(t, name, func(t *testing.T) {
			o := operate(t)
			guest := o.furnish("topic")
			guest.bind("q", "x", "#")
			user := o.addUser(everything)
			c := o.as(user)
			c.publish("x", "key", "before")
			want := revoke(o, user)
			if keepsAnswers := (departure[bool]{lepus: false, rabbitMQ: true}); keepsAnswers.want() {
				c = c.sibling()
			}
			c.refused(c.try("x", "key", amqp.Publishing{}), want)
			guest.drain("q", "before")
		})
	}
}

func TestOnlyAnImpersonatorMaySignAsAnother(t *testing.T) {
	t.Parallel()
	o := operate(t)
	guest := o.furnish("direct")
	user := o.addUser(everything, "administrator")
	c := o.as(user)
	c.publishMessages("", "q", amqp.Publishing{UserId: user})
	c.refused(c.try("", "q", amqp.Publishing{UserId: "another"}),
		replyf(406, "PRECONDITION_FAILED - user_id property set to 'another' but authenticated user was '%s'", user))
	o.as(o.addUser(everything, "impersonator")).publishMessages("", "q", amqp.Publishing{UserId: "another"})
	equal(t, "signers", []string{guest.get("q").UserId, guest.get("q").UserId}, []string{user, "another"})
}

func TestAPatternThatBacktracksRefusesAndLeavesTheLoop(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", nil)
	o.furnish("direct")
	user, hard := o.addUser(rights{read: `^(?!b)(a+)+$|^q$`}), strings.Repeat("a", 60)+"!"
	first := o.as(user)
	for range 2 {
		c := first.sibling()
		c.refused(errorOf(c.QueuePurge(hard, false)), o.refusal(user, need{"read", "queue", hard}))
		o.awaitLog("a permission's pattern is slow")
	}
	first.drain("q")
	o.grant(user, rights{})
	first.refused(errorOf(first.QueuePurge("q", false)), o.refusal(user, need{"read", "queue", "q"}))
}

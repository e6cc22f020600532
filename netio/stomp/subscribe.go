package stomp

import (
	"bytes"
	"math"
	"strings"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

// A subscription's tag is one of these, and then its id or, if it has none, its destination.
const (
	byID          = "T_"
	byDestination = "Q_"
)

// A plan is what a new subscription needs.
type plan struct {
	tag        string
	cumulative bool
	topic      []byte // the key of a /topic
	consumer   shard.ConsumerSpec
	queue      *meta.QueueSpec // nil if it is not to be declared
	madeUp     bool            // its name is
	binding    *meta.BindingSpec
}

func (c *connection) readTag() (string, error) {
	id, hasID := c.head.Get(stomp.ID)
	destination, hasDestination := c.head.Get(stomp.Destination)
	switch {
	case bytes.HasPrefix(id, []byte(stomp.TempQueuePrefix)):
		return "", stomp.Errorf("Invalid id", "%s 'id' may not start with %s\n", c.head.Command, stomp.TempQueuePrefix)
	case hasID:
		return byID + string(id), nil
	case c.asksDurable(false):
		return "", stomp.Errorf("Missing Header", "Header 'id' is required for durable subscriptions")
	case hasDestination:
		return byDestination + string(destination), nil
	}
	return "", stomp.Errorf("Missing destination or id", "%s must include a 'destination' or 'id' header", c.head.Command)
}

func describeTag(tag string) string {
	if id, ok := strings.CutPrefix(tag, byID); ok {
		return "id='" + id + "'"
	}
	return "destination='" + tag[len(byDestination):] + "'"
}

func (c *connection) subscribe() (err error) {
	var p plan
	route, kind, err := c.readDestination(nil)
	if err != nil {
		return err
	}
	if p.tag, err = c.readTag(); err != nil {
		return err
	}
	if c.subscriptions[p.tag] != nil {
		c.fail(stomp.Errorf("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", p.tag), c.receiptID())
		return nil
	}
	if err := c.planConsumer(&p); err != nil {
		return err
	}
	if err := c.planQueue(&p, kind, route); err != nil {
		return err
	}
	return c.carryOut(p, bytes.Clone(c.receiptID()))
}

func (c *connection) planConsumer(p *plan) error {
	mode := c.head.Text(stomp.Ack, "auto")
	if mode != "auto" && mode != "client" && mode != "client-individual" {
		return stomp.Errorf("Invalid header", "'ack' must be auto, client or client-individual, and is %.100q", mode)
	}
	// As in RabbitMQ, a prefetch holds for later subscriptions that give none.
	prefetch, err := c.head.Number(stomp.PrefetchCount, math.MaxUint16)
	if err != nil {
		return err
	} else if prefetch >= 0 {
		c.prefetch = int(prefetch)
	}
	if p.consumer.NoAck, p.cumulative = mode == "auto", mode == "client"; !p.consumer.NoAck {
		p.consumer.Prefetch = c.prefetch
	}
	p.consumer.Args, err = c.head.ConsumerArguments()
	return err
}

func (c *connection) planQueue(p *plan, kind stomp.Kind, route []byte) error {
	exchange, key := wire091.SplitRoute(route)
	switch p.consumer.Queue = string(key); {
	case len(exchange) > 0:
		return c.planBinding(p, kind, string(exchange), key)
	case p.consumer.Queue == front.ReplyQueue && !p.consumer.NoAck:
		return front.ErrReplyAcknowledges
	case p.consumer.Queue == front.ReplyQueue && c.replies != nil:
		return front.ErrSecondReplyConsumer
	case p.consumer.Queue == front.ReplyQueue:
		p.consumer.Queue, p.madeUp = c.queues.makeUpName(front.ReplyQueue+"."), true
		p.queue = &meta.QueueSpec{Name: p.consumer.Queue, AutoDelete: true, Owner: c.Session.Owner(), Reply: true}
	case kind == stomp.Queue && !c.queues.isDeclared(key):
		return c.declare(p.consumer.Queue)
	}
	return nil
}

func (c *connection) planBinding(p *plan, kind stomp.Kind, exchange string, key []byte) error {
	name := c.durableName(key)
	if p.madeUp = !c.asksDurable(false) && !c.head.Has(stomp.QueueName); p.madeUp {
		name = c.queues.makeUpName(subscriptionPrefix)
	}
	if kind == stomp.Topic {
		p.topic = bytes.Clone(key)
	}
	spec, err := c.readQueue(kind, name)
	p.consumer.Queue, p.queue = name, &spec
	p.binding = &meta.BindingSpec{VHost: c.VHost(), Asker: c.Session.Owner(), Source: exchange, Destination: name, Key: string(key)}
	return err
}

func (c *connection) permitPlan(p plan) error {
	if most := c.Settings.ConsumerMaxPerChannel; most != 0 && len(c.subscriptions) >= most {
		return meta.Errorf(meta.Exhausted, "reached maximum (%d) of consumers per channel", most)
	}
	if p.queue != nil && p.queue.Reply {
		return nil
	}
	var questions []access.Question
	if p.queue != nil {
		questions = c.ToDeclare(*p.queue)
	}
	if questions = append(questions, access.OnQueue(c.VHost(), p.consumer.Queue, meta.Read)); p.binding == nil {
		return c.Permit(questions...)
	}
	if err := c.Permit(append(questions, access.ToBind(*p.binding)...)...); err != nil {
		return err
	}
	return c.Session.VHost().CheckExchange(p.binding.Source)
}

// carryOut declares, binds and subscribes, and then gives the receipt, which so precedes the messages.
func (c *connection) carryOut(p plan, receipt []byte) error {
	if err := c.permitPlan(p); err != nil {
		return err
	}
	ifWell := func(next func()) func(error) {
		return func(err error) {
			if err != nil {
				c.fail(err, receipt)
			} else {
				next()
			}
		}
	}
	subscribed := ifWell(func() {
		c.queues.unused = ""
		c.answer(receipt, false)
	})
	consume := ifWell(func() {
		if s, err := c.newSubscription(p); err != nil {
			subscribed(err)
		} else {
			s.Subscribe(subscribed)
		}
	})
	declared := consume
	if p.binding != nil {
		declared = ifWell(func() { c.Session.Change(meta.Bind{BindingSpec: *p.binding}, consume) })
	}
	if p.queue == nil {
		declared(nil)
		return nil
	}
	if c.queues.nextName = ""; p.madeUp {
		c.queues.unused = p.queue.Name
	}
	c.Session.DeclareQueue(*p.queue, p.madeUp, func(_ shard.Status, err error) { declared(err) })
	return nil
}

func (c *connection) unsubscribe() error {
	tag, err := c.readTag()
	if err != nil {
		return err
	}
	s := c.subscriptions[tag]
	if s == nil {
		return stomp.Errorf("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to %q not found.\n", describeTag(tag))
	}
	var doomed string
	if s.topic != nil && c.asksDurable(false) {
		doomed = c.durableName(s.topic)
		if err := c.Permit(access.OnQueue(c.VHost(), doomed, meta.Configure)); err != nil {
			return err
		}
	}
	receipt := bytes.Clone(c.receiptID())
	done := func(_ shard.Status, err error) {
		if err != nil {
			c.fail(err, receipt)
		} else {
			c.Session.WhenQuiet(func() { c.answer(receipt, false) })
		}
	}
	// It stays listed until the answer, so that closing the connection still finds it.
	s.cancelling = true
	s.Cancel(func() {
		if s.end(); doomed == "" {
			done(shard.Status{}, nil)
		} else {
			c.Session.DeleteQueue(doomed, false, false, done)
		}
	})
	return nil
}

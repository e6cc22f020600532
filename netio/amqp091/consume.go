package amqp091

import (
	"encoding/binary"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

type consumer struct {
	*shard.Consumer
	channel    *channel
	spec       shard.ConsumerSpec
	start      wire091.DeliverStart
	tag        string
	queue      string
	noAck      bool
	cancelling bool
}

func (ch *channel) consume(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, tag, bits := string(args.ShortStr()), string(args.ShortStr()), args.Bits()
	var arguments field.Table
	if !ch.dialect.early || args.Done() != nil { // Qpid's 0-8 has them
		arguments = args.Table()
	}
	if err := args.Done(); err != nil {
		return err
	}
	// Bit 0, no-local, has no effect in RabbitMQ either.
	noAck, exclusive, noWait := bits.Has(1), bits.Has(2), bits.Has(3)
	var err error
	if name != front.ReplyQueue {
		name, err = ch.permittedQueue(name, meta.Read)
	}
	switch most := ch.Settings.ConsumerMaxPerChannel; {
	case err != nil:
		return err
	case ch.consumers[tag] != nil:
		return exceptionf(wire091.NotAllowed, "attempt to reuse consumer tag '%s'", tag)
	case most != 0 && len(ch.consumers) >= most:
		return exceptionf(wire091.NotAllowed, "reached maximum (%d) of consumers per channel", most)
	case tag == "":
		tag = shard.UniqueName("amq.ctag-")
	}
	c := &consumer{channel: ch, start: wire091.NewDeliverStart(ch.number, tag), tag: tag, queue: name, noAck: noAck}
	if name == front.ReplyQueue {
		return ch.consumeReplies(c, noWait)
	}
	spec := shard.ConsumerSpec{Queue: name, Exclusive: exclusive, NoAck: noAck, Args: arguments}
	if !noAck {
		spec.Prefetch, spec.Shared = ch.prefetch, ch.sharedLimit()
	}
	ch.check(method, ch.subscribe(c, spec, noWait))
	return nil
}

func (ch *channel) subscribe(c *consumer, spec shard.ConsumerSpec, noWait bool) (err error) {
	if c.Consumer, err = ch.Session.NewConsumer(spec, c); err != nil {
		return err
	}
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	c.spec = spec
	c.spec.Args = slices.Clone(spec.Args)
	ch.consumers[c.tag] = c
	ch.CountReply(front.ConsumerReplyBytes)
	c.Subscribe(func(err error) {
		if ch.check(wire091.BasicConsume, err) && !noWait {
			ch.send(ch.reply(wire091.BasicConsumeOK).ShortStr(c.tag))
		}
	})
	return nil
}

func (ch *channel) consumeReplies(c *consumer, noWait bool) error {
	switch {
	case !c.noAck:
		return front.ErrReplyAcknowledges
	case ch.replies != nil:
		return front.ErrSecondReplyConsumer
	}
	ch.replies, c.queue = c, shard.UniqueName(front.ReplyQueue+".")
	spec := meta.QueueSpec{Name: c.queue, AutoDelete: true, Owner: ch.Session.Owner(), Reply: true}
	ch.Session.DeclareQueue(spec, true, func(_ shard.Status, err error) {
		if err == nil {
			err = ch.subscribe(c, shard.ConsumerSpec{Queue: c.queue, NoAck: true}, noWait)
		}
		ch.check(wire091.BasicConsume, err)
	})
	return nil
}

// redirectReplies points a request's reply_to at the channel's reply consumer, and reports whether it did.
func (ch *channel) redirectReplies(properties *wire091.Properties) (bool, error) {
	if replyTo, _ := properties.Get(wire091.ReplyTo); string(replyTo) != front.ReplyQueue {
		return false, nil
	}
	if ch.replies == nil {
		return false, front.ErrNoReplyConsumer
	}
	properties.Set(wire091.ReplyTo, []byte(ch.replies.queue))
	return true, nil
}

// Deliver implements [shard.Receiver].
func (c *consumer) Deliver(deliveries []queue.Delivery) {
	ch := c.channel
	if ch.echo.holds(c, deliveries) {
		ch.echo.send(c)
	} else {
		c.send(deliveries)
	}
	if c.noAck {
		ch.lastTag += uint64(len(deliveries))
		ch.traffic.DeliveredNoAck += uint64(len(deliveries))
	} else {
		ch.traffic.Delivered += uint64(len(deliveries))
		ch.await(c.Consumer, deliveries, true)
	}
}

// numbered deliveries carry their number in a header.
const numbered = queue.WithOffset | queue.WithReturns

func (c *consumer) send(deliveries []queue.Delivery) {
	ch := c.channel
	b, tag := ch.Conn.Buffer(0), ch.lastTag
	for i := range deliveries {
		d := &deliveries[i]
		route, properties, body := d.Message.Parts()
		if d.Flags&numbered != 0 || convert.IsForeign(properties) {
			properties = ch.adapt(*d)
		}
		if room := contentRoom(properties, body); cap(b)-len(b) < room {
			ch.Conn.Commit(b)
			b = ch.Conn.Buffer(room)
		}
		ch.countRedelivery(d.Flags)
		b = c.start.Append(b, tag+uint64(i)+1, d.Flags&queue.Redelivered != 0, route)
		b = ch.appendContent(b, d.Message, properties, body)
	}
	ch.Conn.Commit(b)
}

func (ch *channel) countRedelivery(flags queue.Flags) {
	if flags&queue.Redelivered != 0 {
		ch.traffic.Redelivered++
	}
}

// adapt returns the properties of a delivery as those of 0-9-1, with its number, if it has one, as a header.
func (c *connection) adapt(d queue.Delivery) []byte {
	name, properties := front.NumberHeader(d.Flags), c.converter.To091(d.Message.Properties(), c.frameMax)
	if d.Flags&numbered == 0 {
		return properties
	}
	var number [8]byte
	value := field.Value{Kind: field.KindInt64, Data: binary.BigEndian.AppendUint64(number[:0], uint64(d.Number))}
	c.headers = wire091.HeadersOf(properties).AppendWithout(c.headers[:0], name).With(name, value)
	c.properties = wire091.AppendWithHeaders(c.properties[:0], properties, c.headers)
	return c.properties
}

// Ended implements [shard.Receiver].
func (c *consumer) Ended() {
	ch := c.channel
	if ch.forget(c); ch.wantsCancels && !c.cancelling {
		ch.send(ch.reply(wire091.BasicCancel).ShortStr(c.tag).Bit(true))
	}
}

func (ch *channel) forget(c *consumer) {
	if delete(ch.consumers, c.tag); ch.replies == c {
		ch.replies = nil
	}
}

func (ch *channel) cancel(_ wire091.Method, args *wire091.Reader) error {
	tag, noWait := string(args.ShortStr()), args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	done := func() {
		if !noWait {
			ch.send(ch.reply(wire091.BasicCancelOK).ShortStr(tag))
		}
	}
	c := ch.consumers[tag]
	if c == nil {
		done()
		return nil
	}
	// It stays listed until the answer, so that closing the connection still finds it.
	c.cancelling = true
	c.Cancel(func() {
		ch.forget(c)
		done()
	})
	return nil
}

// cancelOK accepts the answer that some clients give to the broker's basic.cancel.
func (ch *channel) cancelOK(_ wire091.Method, args *wire091.Reader) error {
	args.ShortStr()
	return args.Done()
}

func (ch *channel) abandonConsumers() {
	for _, c := range ch.consumers {
		ch.forget(c)
		c.Abandon()
	}
}

func (ch *channel) get(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, noAck := string(args.ShortStr()), args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	name, err := ch.permittedQueue(name, meta.Read)
	if err != nil {
		return err
	}
	ch.Session.Get(name, func(from *shard.Consumer, d queue.Delivery, left shard.Status, err error) {
		m := d.Message
		if !ch.check(method, err) {
			return
		}
		if m == 0 {
			ch.traffic.GotEmpty++
			ch.send(ch.reply(wire091.BasicGetEmpty).ShortStr(""))
			return
		}
		route, properties, body := m.Parts()
		if d.Flags&queue.WithReturns != 0 || convert.IsForeign(properties) {
			properties = ch.adapt(d)
		}
		w := wire091.Begin(ch.Conn.Buffer(contentRoom(properties, body)), ch.number, wire091.BasicGetOK)
		w = w.LongLong(ch.lastTag + 1).Bit(d.Flags&queue.Redelivered != 0).Raw(route).Long(uint32(left.Messages))
		ch.Conn.Commit(ch.appendContent(w.End(), m, properties, body))
		ch.countRedelivery(d.Flags)
		if ch.CountReply(m.Size()); noAck {
			ch.lastTag++
			ch.traffic.GotNoAck++
			from.Sent(d.Slot)
		} else {
			ch.traffic.Got++
			ch.await(from, []queue.Delivery{d}, false)
		}
	})
	return nil
}

package bench

import (
	"context"
	"fmt"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// amqpDriver speaks AMQP 0-9-1, in which every workload can run.
type amqpDriver struct {
	*run
	frameMax int           // as agreed by the declaring connection
	replies  *subscription // of an RPC's publisher
}

func driveAMQP(r *run) (driver, error) {
	if r.topology.feature.posted {
		return newHTTPDriver(&amqpDriver{run: r})
	}
	return &amqpDriver{run: r}, nil
}

func (d *amqpDriver) declared(ctx context.Context, use func() error) error {
	return d.withTopology(ctx, &d.topology, func(c *amqpConn) error {
		d.frameMax = c.frameMax
		t, all := d.topology, d.routing.bindings
		err := d.bindInSteps(len(all), func(first, n int) error {
			bind := func(i int) wire091.Writer { return t.bind(c, (first+i)%t.queues, all[first+i]) }
			return c.callEach(ctx, n, bind, wire091.QueueBindOK, nil)
		})
		if err != nil {
			return err
		}
		return use()
	})
}

func (d *amqpDriver) encode(b []byte, m message) []byte {
	var p wire091.Properties
	if m.table != nil {
		p.Set(wire091.Headers, m.table)
	}
	if d.workload.Persistent {
		p.Set(wire091.DeliveryMode, []byte{2})
	}
	if mark := d.topology.feature.mark; mark != nil {
		mark(d.workload, m.class, &p)
	}
	b = wire091.Begin(b, channel, wire091.BasicPublish).Short(0).ShortStr(d.topology.exchange).ShortStr(m.key).Bits().End()
	b = wire091.AppendHeader(b, channel, len(m.body), p.AppendTo(nil))
	return wire091.AppendBody(b, channel, m.body, d.frameMax)
}

// parts returns the exchange and routing key as encoded, and the header frame's payload.
func (*amqpDriver) parts(publish []byte) (route, header []byte, bodyAt int) {
	_, method, rest := cut(publish)
	_, header, rest = cut(rest)
	return method[6 : len(method)-1], header, len(publish) - len(rest) + wire091.FrameStartSize
}

func (d *amqpDriver) greet(ctx context.Context, l *link) (client, error) { return d.open(ctx, l) }

func (d *amqpDriver) open(ctx context.Context, l *link) (*amqpConn, error) {
	c := &amqpConn{link: l}
	if err := c.open(ctx, d.dialer.target); err != nil || !d.topology.feature.transactions {
		return c, err
	}
	return c, c.call(ctx, c.begin(wire091.TxSelect), wire091.TxSelectOK)
}

func (d *amqpDriver) newConsumer(c *amqpConn, of *consumer) *amqpConsumer {
	f := d.topology.feature
	// RabbitMQ holds back acks for a busy quorum queue. A cancel sends them, and a close alone forgets them.
	return &amqpConsumer{
		amqpConn: c, checker: of.checker, subscriptions: of.subscriptions,
		acks: d.workload.Acks, transactions: f.transactions, cancels: f.quorum,
	}
}

func (d *amqpDriver) consume(ctx context.Context, of *consumer) (client, error) {
	opened, err := d.open(ctx, of.link)
	if prefetch := d.workload.Prefetch; err == nil && prefetch > 0 {
		err = opened.call(ctx, opened.begin(wire091.BasicQos).Long(0).Short(uint16(prefetch)).Bits(), wire091.BasicQosOK)
	}
	if err != nil {
		return nil, err
	}
	c := d.newConsumer(opened, of)
	switch f := d.topology.feature; {
	case f.rpc:
		d.serveRequests(c)
	case f.get:
		c.get = wire091.Begin(nil, channel, wire091.BasicGet).Short(0).ShortStr(d.topology.queue(c.subscriptions[0].queue)).Bits(!c.acks).End()
		c.ask()
		return c, nil
	}
	var args field.Table
	if all := d.topology.feature.consumerArgs; of.index < len(all) {
		args = all[of.index]
	}
	// With no-wait, no reply can come between the deliveries of a backlog.
	noWait := d.workload.Kind == Backlog
	subscribe := func(i int) wire091.Writer {
		return c.begin(wire091.BasicConsume).Short(0).ShortStr(d.topology.queue(c.subscriptions[i].queue)).
			ShortStr(consumerTag(i)).Bits(false, !c.acks, false, noWait).Table(args)
	}
	if !noWait {
		return c, c.callEach(ctx, len(c.subscriptions), subscribe, wire091.BasicConsumeOK, nil)
	}
	for i := range c.subscriptions {
		c.out = subscribe(i).End()
	}
	return c, nil
}

func (d *amqpDriver) publish(ctx context.Context, p *publisher) (client, error) {
	c, err := d.open(ctx, p.link)
	if err == nil && p.confirms {
		err = c.call(ctx, c.begin(wire091.ConfirmSelect).Bits(), wire091.ConfirmSelectOK)
	}
	if err == nil && d.topology.feature.rpc {
		return d.awaitReplies(ctx, c, p.checker)
	} else if d.topology.feature.transactions {
		p.commit = c.commit
	}
	return &amqpPublisher{c, p}, err
}

// An amqpPublisher reads a publisher's confirms.
type amqpPublisher struct {
	*amqpConn
	publisher *publisher
}

// parse handles the frames that have been read.
func (p *amqpPublisher) parse() error {
	for {
		var err error
		kind, payload := p.next()
		switch method, args := wire091.ReadMethod(payload); {
		case kind == noFrame:
			return nil
		case kind == wire091.FrameMethod && method == wire091.BasicAck && p.publisher.confirms:
			err = p.publisher.confirm(args.LongLong(), args.Bits().Has(0))
		case kind == wire091.FrameMethod && method == wire091.BasicNack:
			err = fmt.Errorf("%w: the broker refused publish %d with basic.nack", errCheck, args.LongLong())
		default:
			err = p.other(kind, payload)
		}
		if err != nil {
			return err
		}
	}
}

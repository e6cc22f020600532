package bench

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire10"
)

// amqp10Driver speaks AMQP 1.0, with RabbitMQ's addresses. It declares its topology over 0-9-1, on the same port.
type amqp10Driver struct {
	*amqpDriver
	// anonymous says that messages differ in their keys, and so each names its own address.
	anonymous bool
}

// mostLinks is what RabbitMQ allows a session.
const mostLinks = 256

func driveAMQP10(r *run) (driver, error) {
	if w := r.workload; w.Kind == Deliveries && w.Queues > mostLinks*w.Consumers {
		return nil, unsupported(fmt.Sprintf("a consumer takes at most %d queues", mostLinks))
	}
	return &amqp10Driver{amqpDriver: &amqpDriver{run: r}}, r.workload.plainFlow()
}

func (d *amqp10Driver) declared(ctx context.Context, use func() error) error {
	d.anonymous = slices.ContainsFunc(d.routing.routes, func(r route) bool { return r.key != d.routing.routes[0].key }) || d.workload.Exchange == "topic"
	return d.amqpDriver.declared(ctx, use)
}

func (d *amqp10Driver) address(key string) string {
	return wire10.ExchangePrefix + d.topology.exchange + "/" + key
}

func (d *amqp10Driver) encode(b []byte, m message) []byte {
	var w wire10.Writer
	if d.workload.Persistent {
		w.Header(wire10.Header{Durable: true}, true, 0)
	}
	if d.anonymous {
		properties := w.Composite(wire10.PropertiesSection)
		w.Null().Null().String(d.address(m.key)).Close(properties)
	}
	if m.table != nil {
		convert.WriteTable(w.Describe(wire10.ApplicationSection), m.table, wire10.String)
	}
	w.DataHead(len(m.body))
	for rest := append(w.B, m.body...); len(rest) > 0; {
		n := min(len(rest), d.frameMax-wire10.TransferOverhead)
		b, rest = append(wire10.AppendTransfer(b, 0, 0, 0, !d.workload.Confirms, n < len(rest), n), rest[:n]...), rest[n:]
	}
	return b
}

// parts takes the key as the route, and as the header what the bare message has before the body's content.
func (d *amqp10Driver) parts(publish []byte) (route, header []byte, bodyAt int) {
	first := publish[wire10.TransferOverhead:wire10.FrameSize(publish)]
	route, header = []byte(d.routing.routes[0].key), first
	for {
		section, rest, _ := wire10.Cut(first)
		switch wire10.Descriptor(first[2]) {
		case wire10.HeaderSection:
			header = rest
		case wire10.PropertiesSection:
			var p wire10.Properties
			p.Decode(first[:1+len(section.Data)])
			route = p[wire10.To].Data[len(d.address("")):]
		case wire10.DataSection:
			var w wire10.Writer
			w.DataHead(d.workload.Size)
			header = header[:len(header)-len(first)+len(w.B)]
			return route, header, wire10.FrameSize(publish) - len(first) + len(w.B)
		}
		first = rest
	}
}

func (d *amqp10Driver) greet(ctx context.Context, l *link) (client, error) {
	c := &amqp10Client{consumer: &consumer{link: l}}
	return c, d.open(ctx, c)
}

func (d *amqp10Driver) open(ctx context.Context, c *amqp10Client) error {
	target := d.dialer.target
	w := wire10.Writer{B: append(c.out, wire10.SASLHeader...)}
	frame := w.OpenFrame(0, wire10.SASLInit)
	w.Symbol("PLAIN").Bytes(wire10.Binary, []byte("\x00"+target.user+"\x00"+target.password)).CloseFrame(frame, 0)
	c.out = w.B
	if err := c.await(ctx, wire10.SASLOutcome, 1); err != nil {
		return err
	}
	w.B = append(c.out, wire10.AMQPHeader...)
	frame = w.OpenFrame(0, wire10.OpenFrame)
	w.String("lepus bench").String("vhost:"+target.vhost).CloseFrame(frame, 0)
	frame = w.OpenFrame(0, wire10.BeginFrame)
	w.Null().Uint(0).Uint(math.MaxInt32).Uint(math.MaxInt32).CloseFrame(frame, 0)
	c.out = w.B
	return c.await(ctx, wire10.BeginFrame, 1)
}

func terminus(kind wire10.Descriptor, address string) wire10.Value {
	t := wire10.Terminus{Kind: kind}
	if address != "" {
		t.Address = new(wire10.Writer).String(address).First()
	}
	return new(wire10.Writer).Terminus(&t).First()
}

func (c *amqp10Client) attach(handle int, source, target string, acknowledged bool) {
	a := wire10.Attach{
		Name: fmt.Append(nil, "link-", handle), Handle: uint32(handle), IsReceiver: source != "", SendMode: wire10.SendSettled,
		Source: terminus(wire10.Source, source), Target: terminus(wire10.Target, target),
	}
	if acknowledged {
		a.SendMode = wire10.SendUnsettled
	}
	w := wire10.Writer{B: c.out}
	w.Attach(0, &a)
	c.out = w.B
}

func (d *amqp10Driver) publish(ctx context.Context, p *publisher) (client, error) {
	// No publish has so much before its body as to need more frames than this.
	c := &amqp10Client{consumer: &consumer{link: p.link}, publisher: p, framesEach: 1 + uint64((d.workload.Size+1024)/(d.frameMax-wire10.TransferOverhead))}
	p.allowed, p.number = 0, func(publish []byte, n uint64) {
		for rest := publish; len(rest) > 0; c.sentFrames++ {
			size := wire10.FrameSize(rest)
			wire10.AppendTransfer(rest[:0], 0, 0, uint32(n), !p.confirms, size < len(rest), size-wire10.TransferOverhead)
			rest = rest[size:]
		}
	}
	if err := d.open(ctx, c); err != nil {
		return nil, err
	}
	target := ""
	if !d.anonymous {
		target = d.address(d.routing.routes[0].key)
	}
	c.attach(0, "", target, p.confirms)
	return c, c.await(ctx, wire10.FlowFrame, 1)
}

// usualCredit stands in for a prefetch of no limit.
const usualCredit = 1 << 16

func (d *amqp10Driver) consume(ctx context.Context, of *consumer) (client, error) {
	c := &amqp10Client{consumer: of, sources: make([]source, len(of.subscriptions)), credit: usualCredit}
	if d.workload.Prefetch > 0 {
		c.credit = uint32(d.workload.Prefetch)
	}
	if err := d.open(ctx, c); err != nil {
		return nil, err
	}
	for i, s := range c.subscriptions {
		c.attach(i, wire10.QueuePrefix+d.topology.queue(s.queue), "", d.workload.Acks)
		c.grant(uint32(i), true)
	}
	return c, c.await(ctx, wire10.FlowFrame, len(c.subscriptions))
}

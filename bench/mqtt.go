package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/mqtt"
)

// mqttDriver speaks MQTT 3.1.1. A topic is the exchange and the routing key, and each
// binding is a subscription of the queue's consumers. Confirms are a publish of QoS 1,
// acks a subscription of QoS 1, and persistence a session that is kept.
type mqttDriver struct {
	*run
	clients int
	kept    []string // the identifiers of sessions
}

const mqttVersion = mqtt.V311

func driveMQTT(r *run) (driver, error) {
	switch w := r.workload; {
	case w.Exchange == "headers":
		return nil, unsupported("MQTT does not route by headers")
	case w.Acks && !w.Confirms, w.Persistent && !w.Acks:
		return nil, unsupported("in MQTT, acks need confirms, and persistence needs both")
	case w.Prefetch > 0:
		return nil, unsupported("in MQTT 3.1.1 the broker sets the prefetch")
	case w.Exchange == "fanout" && w.Queues > w.Consumers:
		return nil, unsupported("an MQTT client gets one copy of a message")
	}
	return &mqttDriver{run: r}, r.workload.plainFlow()
}

// declared ends the sessions that were kept, by a clean start under each identifier.
func (d *mqttDriver) declared(ctx context.Context, use func() error) error {
	err := use()
	for _, id := range d.kept {
		ctx := context.WithoutCancel(ctx)
		if failure := d.dialer.dial(ctx, d.cpus.Declare, func(l *link) error {
			c := &mqttClient{consumer: &consumer{link: l}}
			if err := d.open(ctx, c, id, true); err != nil {
				return err
			}
			return c.close(ctx)
		}); err == nil {
			err = failure
		}
	}
	return err
}

func (d *mqttDriver) topic(key string) []byte {
	if key != "" {
		key = "." + key
	}
	return mqtt.Keys{}.AppendFilter(nil, []byte(d.topology.exchange+key))
}

func qosIf(reliable bool) uint8 {
	if reliable {
		return 1
	}
	return 0
}

func (d *mqttDriver) encode(b []byte, m message) []byte {
	p := mqtt.Publish{Topic: d.topic(m.key), QoS: qosIf(d.workload.Confirms), ID: 1}
	return append(p.AppendTo(b, mqttVersion, len(m.body)), m.body...)
}

func (*mqttDriver) parts(publish []byte) (route, header []byte, bodyAt int) {
	var p mqtt.Publish
	h, _ := mqtt.ReadHeader(publish)
	payloadAt, _ := p.Read(mqttVersion, h.Flags, publish[h.Size:])
	return p.Topic, nil, h.Size + payloadAt
}

func (d *mqttDriver) newID() string {
	d.clients++
	return d.topology.exchange + "-" + strconv.Itoa(d.clients)
}

func (d *mqttDriver) greet(ctx context.Context, l *link) (client, error) {
	c := &mqttClient{consumer: &consumer{link: l}}
	return c, d.open(ctx, c, d.newID(), true)
}

// mqttIDs is how many packet identifiers there are. They start at 1.
const mqttIDs = math.MaxUint16

func (d *mqttDriver) publish(ctx context.Context, p *publisher) (client, error) {
	c := &mqttClient{consumer: &consumer{link: p.link}, publisher: p}
	if d.workload.Confirms {
		p.allowed, p.number = mqttIDs, func(publish []byte, n uint64) {
			be.PutUint16(publish[len(publish)-d.workload.Size-2:], uint16(n%mqttIDs+1))
		}
	}
	return c, d.open(ctx, c, d.newID(), true)
}

func (d *mqttDriver) consume(ctx context.Context, consumer *consumer) (client, error) {
	c, id := &mqttClient{consumer: consumer, qos: qosIf(d.workload.Acks), byLane: map[uint64]*subscription{}}, d.newID()
	if d.workload.Persistent {
		d.kept = append(d.kept, id)
	}
	if err := d.open(ctx, c, id, !d.workload.Persistent); err != nil {
		return nil, err
	}
	var all []mqtt.Subscription
	for i, s := range c.subscriptions {
		group := ""
		if c.byLane[s.lane] = &c.subscriptions[i]; s.floor != nil {
			group = "$share/" + d.topology.queue(s.queue) + "/"
		}
		bindings, taken := d.routing.bindings, map[string]bool{}
		if group != "" && len(bindings) > d.topology.queues {
			return nil, unsupported("a group of MQTT clients gets a copy for each filter that matches")
		}
		for at := s.queue; at < len(bindings); at += d.topology.queues {
			if key := bindings[at].withoutHash(); !taken[key] {
				taken[key], all = true, append(all, mqtt.Subscription{Filter: group + string(d.topic(key)), Options: mqtt.Options{QoS: c.qos}})
			}
		}
	}
	const filtersInPacket = 100
	for some := range slices.Chunk(all, filtersInPacket) {
		if err := c.call(ctx, mqtt.AppendSubscribe(nil, mqttVersion, mqtt.TypeSubscribe, 1, some...)); err != nil {
			return nil, fmt.Errorf("subscribing: %w", err)
		}
	}
	return c, nil
}

func (d *mqttDriver) open(ctx context.Context, c *mqttClient, id string, clean bool) error {
	target, user := d.dialer.target, d.dialer.target.user
	if target.vhost != "/" {
		user = target.vhost + ":" + user
	}
	p := mqtt.Connect{Version: mqttVersion, CleanStart: clean, ClientID: []byte(id), User: []byte(user), Password: []byte(target.password)}
	if err := c.call(ctx, p.AppendTo(nil)); err != nil {
		return fmt.Errorf("connecting: %w", err)
	}
	return nil
}

// An mqttClient is any connection. That of a publisher is a consumer of nothing.
type mqttClient struct {
	*consumer
	publisher *publisher
	byLane    map[uint64]*subscription
	qos       uint8
}

// call sends a CONNECT or a SUBSCRIBE, and waits for its answer.
func (c *mqttClient) call(ctx context.Context, packet []byte) error {
	c.out = append(c.out, packet...)
	c.owed++
	return c.until(ctx, func() (bool, error) { err := c.parse(); return c.owed == 0, err })
}

func (c *mqttClient) leave() { c.out = append(c.out, mqtt.PingReq...) }

func (c *mqttClient) close(context.Context) error {
	defer c.drop()
	c.out = mqtt.AppendDisconnect(c.out, mqttVersion, mqtt.Success, nil)
	return c.flush()
}

func (c *mqttClient) parse() error {
	for {
		b := c.in[c.parsed:]
		h, err := mqtt.ReadHeader(b)
		if h.Size == 0 || len(b) < h.Size+h.BodySize {
			return err
		}
		c.parsed += h.Size + h.BodySize
		if body := b[h.Size:][:h.BodySize]; h.Type == mqtt.TypePublish {
			err = c.deliver(h.Flags, body)
		} else {
			err = c.answer(h, body)
		}
		if err != nil {
			return err
		}
	}
}

// deliver leaves the topic to the checker, which compares it with what was sent.
func (c *mqttClient) deliver(flags byte, body []byte) error {
	payloadAt := len(body) - c.bodySize
	topicEnd := payloadAt - 2*int(c.qos)
	switch {
	case len(c.subscriptions) == 0:
		return errStray
	case flags != c.qos<<1 || topicEnd < 2 || int(be.Uint16(body)) != topicEnd-2:
		return fmt.Errorf("%w: a message has other flags, or another size, than it should", errCheck)
	case c.qos > 0:
		c.out = mqtt.AppendAck(c.out, mqttVersion, mqtt.TypePubAck, be.Uint16(body[topicEnd:]), mqtt.Success)
	}
	// One that belongs to no subscription of this client fails the check of the first.
	s := &c.subscriptions[0]
	if len(c.subscriptions) > 1 {
		if own := c.byLane[messageID(be.Uint64(body[payloadAt:])).number()%c.checker.script.lanes]; own != nil {
			s = own
		}
	}
	return c.checker.check(s, body[2:topicEnd], nil, body[payloadAt:])
}

func (c *mqttClient) answer(h mqtt.Header, body []byte) error {
	switch p := c.publisher; {
	case h.Type == mqtt.TypePubAck && p != nil && len(body) == 2:
		ahead := (uint64(be.Uint16(body)) + mqttIDs - 1 - p.confirmed.next%mqttIDs) % mqttIDs
		err := p.confirm(p.confirmed.next+ahead+1, false)
		p.allowed = p.confirmed.next + mqttIDs
		return err
	case h.Type == mqtt.TypePingResp:
		c.shut = true
	case c.owed > 0 && h.Type == mqtt.TypeConnAck && len(body) == 2 && body[1] == 0,
		c.owed > 0 && h.Type == mqtt.TypeSubAck && len(body) > 2 && slices.Min(body[2:]) == c.qos && slices.Max(body[2:]) == c.qos:
		c.owed--
	default:
		return fmt.Errorf("the broker sent %s with % .20x", h.Type, body)
	}
	return nil
}

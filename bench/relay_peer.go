package bench

import (
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A relayExchange is the latest that was declared, with the queues declared since.
type relayExchange struct {
	fanout, durable bool
	queues          []*relayQueue
	byName          map[string]*relayQueue
}

// A relayQueue is consumers that take turns.
type relayQueue struct {
	consumers []relayConsumer
	next      int
}

type relayConsumer struct {
	*peer
	start uint64 // of its basic.deliver, up to the delivery tag
}

// A peer is the relay's side of a connection.
type peer struct {
	amqpConn
	relay   *Relay
	greeted bool
	isDue   bool // it is in the relay's list

	queues      []*relayQueue // that it consumes from
	deliveryTag uint64

	nextQueue            int
	confirms             bool
	published, confirmed uint64
}

var errNotTheGenerator = errors.New("the relay serves only the load generator")

func (p *peer) unsubscribe() {
	for _, q := range p.queues {
		q.consumers = slices.DeleteFunc(q.consumers, func(c relayConsumer) bool { return c.peer == p })
	}
}

func (p *peer) markDue() {
	if !p.isDue {
		p.isDue, p.relay.due = true, append(p.relay.due, p)
	}
}

func (p *peer) unconfirmed() bool { return p.confirms && p.confirmed < p.published }

func (p *peer) confirm() {
	if p.unconfirmed() {
		p.confirmed = p.published
		p.out = p.begin(wire091.BasicAck).LongLong(p.confirmed).Bits(true).End()
	}
}

func (p *peer) parse() error {
	p.markDue()
	if !p.greeted {
		if len(p.in) < len(wire091.ProtocolHeader) {
			return nil
		}
		p.greeted, p.parsed = true, len(wire091.ProtocolHeader)
		p.out = p.begin(wire091.ConnectionStart).Octet(0).Octet(9).Table(nil).LongStr("PLAIN").LongStr("en_US").End()
	}
	for {
		if err := p.stream(); err != nil {
			return err
		}
		kind, payload, rest := cut(p.in[p.parsed:])
		method, args := wire091.ReadMethod(payload)
		if kind == noFrame || kind == wire091.FrameMethod && method == wire091.BasicPublish {
			return nil
		} else if kind != wire091.FrameMethod {
			return errNotTheGenerator
		} else if err := p.answer(method, args); err != nil {
			return err
		}
		p.parsed = len(p.in) - len(rest)
	}
}

// stream takes the acks and whole publishes that start the input.
func (p *peer) stream() error {
	const methodAt, routeAt = wire091.FrameStartSize, wire091.FrameStartSize + 6
	for {
		b := p.in[p.parsed:]
		first := whole(b, wire091.FrameMethod)
		if first < routeAt+4 {
			return nil
		}
		switch wire091.Method(be.Uint32(b[methodAt:])) {
		case wire091.BasicAck:
			p.parsed += first
		case wire091.BasicPublish:
			size, err := p.content(b[first:])
			if size == 0 {
				return err
			}
			// With the route moved up over the flags, the rest of a delivery is in one piece.
			routeSize := copy(b[routeAt+1:], b[routeAt:first-2])
			p.pass(b[routeAt+1:first+size], routeSize)
			p.parsed += first + size
		default:
			return nil
		}
	}
}

// content returns the size of the header and body frames that start b, or 0 if they are not all there.
func (p *peer) content(b []byte) (size int, _ error) {
	const bodySizeAt = wire091.FrameStartSize + 4
	if size = whole(b, wire091.FrameHeader); size < bodySizeAt+8 {
		return 0, nil
	}
	bodySize := be.Uint64(b[bodySizeAt:])
	if bodySize > mostSize {
		return 0, errNotTheGenerator
	}
	p.bodySize = int(bodySize)
	for missing := p.bodySize; missing > 0; {
		frame := whole(b[size:], wire091.FrameBody)
		if frame == 0 {
			return 0, nil
		}
		size, missing = size+frame, missing-(frame-wire091.FrameOverhead)
	}
	return size, nil
}

// pass takes a delivery from its route on.
func (p *peer) pass(tail []byte, routeSize int) {
	e := &p.relay.exchange
	if p.published++; e.durable {
		p.relay.unsynced = append(p.relay.unsynced, tail...)
	}
	const headSize = wire091.FrameStartSize + routeAt
	queues, frameStart := e.queues, (uint64(wire091.FrameMethod)<<16|channel)<<40|uint64(routeAt+routeSize)<<8
	if !e.fanout && len(queues) > 1 {
		queues = queues[takeTurn(&p.nextQueue, len(queues)):][:1]
	}
	for _, q := range queues {
		if len(q.consumers) == 0 {
			continue
		}
		c := &q.consumers[takeTurn(&q.next, len(q.consumers))]
		c.markDue()
		c.deliveryTag++
		out := slices.Grow(c.out, headSize+len(tail))
		head := (*[headSize]byte)(out[len(out) : len(out)+headSize])
		be.PutUint64(head[:], frameStart)
		be.PutUint64(head[wire091.FrameStartSize:], c.start)
		be.PutUint64(head[wire091.FrameStartSize+deliveryTagAt:], c.deliveryTag)
		head[wire091.FrameStartSize+redeliveredAt] = 0
		c.out = append(out[:len(out)+headSize], tail...)
	}
}

// takeTurn returns which of n is next.
func takeTurn(next *int, n int) int {
	if *next >= n {
		*next = 0
	}
	*next++
	return *next - 1
}

// answer agrees to any request that the generator makes of a relay.
func (p *peer) answer(method wire091.Method, args wire091.Reader) error {
	e, reply := &p.relay.exchange, p.begin(method+1)
	switch method {
	case wire091.ConnectionTuneOK:
		return nil
	case wire091.ConnectionStartOK:
		reply = p.begin(wire091.ConnectionTune).Short(channel).Long(frameMax).Short(0)
	case wire091.ConnectionOpen:
		reply = reply.ShortStr("")
	case wire091.ChannelOpen, wire091.QueueDelete:
		reply = reply.Long(0)
	case wire091.ConfirmSelect:
		p.confirms = true
	case wire091.ExchangeDeclare:
		_, _, kind := args.Short(), args.ShortStr(), args.ShortStr()
		*e = relayExchange{fanout: string(kind) == "fanout", durable: args.Bits().Has(1), byName: map[string]*relayQueue{}}
	case wire091.QueueDeclare:
		_, name, q := args.Short(), string(args.ShortStr()), new(relayQueue)
		if e.byName == nil || len(e.queues) == mostQueues {
			return errNotTheGenerator
		}
		e.queues, e.byName[name] = append(e.queues, q), q
		reply = reply.ShortStr(name).Long(0).Long(0)
	case wire091.BasicConsume:
		_, q, tag := args.Short(), e.byName[string(args.ShortStr())], string(args.ShortStr())
		if q == nil || len(tag) != len(consumerTag(0)) || len(p.queues) == mostQueues {
			return errNotTheGenerator
		}
		p.queues, q.consumers = append(p.queues, q), append(q.consumers, relayConsumer{p, uint64(wire091.BasicDeliver)<<32 | 3<<24 | uint64(be.Uint32([]byte("\x00"+tag)))})
		reply = reply.ShortStr(tag)
	case wire091.QueueBind, wire091.ExchangeDelete, wire091.ChannelClose, wire091.ConnectionClose:
	default:
		return errNotTheGenerator
	}
	p.out = reply.End()
	return nil
}

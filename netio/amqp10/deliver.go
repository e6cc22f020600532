package amqp10

import (
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/netio/front"
)

// An outgoing is a message for the client: a queue's, or a response of the management node.
type outgoing struct {
	link     *outlet
	delivery queue.Delivery
	response []byte
}

// A payload is what is left to send of an encoded message. Its body is the message's own memory.
type payload struct{ head, body, tail []byte }

func (p *payload) size() int { return len(p.head) + len(p.body) + len(p.tail) }

// cut takes up to *n bytes from the start of a part.
func cut(part *[]byte, n *int) []byte {
	taken := (*part)[:min(len(*part), *n)]
	*part, *n = (*part)[len(taken):], *n-len(taken)
	return taken
}

// Deliver implements [shard.Receiver].
func (l *outlet) Deliver(deliveries []queue.Delivery) {
	l.received += uint64(len(deliveries))
	l.spend(len(deliveries))
	for len(deliveries) > 0 {
		o := outgoing{link: l, delivery: deliveries[0]}
		p, sent := l.offer(&o)
		if deliveries = deliveries[1:]; sent && len(p.body) > 0 && len(p.tail) == 0 && p.size() <= min(l.mostPayload, front.SharedBodyBytes) {
			deliveries = deliveries[l.repeat(&o.delivery, p.head, deliveries):]
		}
	}
	if l.waits > 0 {
		l.allow()
	}
}

// spend uses credit. The client may have taken it back, but must reckon with messages that were on their way.
func (l *outlet) spend(messages int) {
	l.deliveryCount, l.credit = l.deliveryCount+uint32(messages), max(l.credit, uint32(messages))-uint32(messages)
}

// offer sends a message and returns it as it was encoded, or has it wait for the client's window.
func (l *outlet) offer(o *outgoing) (p payload, sent bool) {
	if l.waiting.Len() == 0 && l.remoteWindow > 0 {
		if p = l.encode(o); l.transmit(o, p) {
			return p, l.doom == nil
		}
	}
	l.waits++
	l.waiting.Push(*o)
	return p, false
}

// repeat sends, each in a frame behind the same head, the first deliveries
// that differ only in their bodies from one just sent. It returns how many.
func (l *outlet) repeat(first *queue.Delivery, head []byte, deliveries []queue.Delivery) (n int) {
	route, properties, body := first.Message.Parts()
	size, past := len(head)+len(body), first.Message.Past()
	if first.Flags&^queue.Persistent != 0 || convert.ReadsBody(properties) {
		return 0
	}
	var b []byte
	for ; n < len(deliveries) && int64(n) < l.remoteWindow; n++ {
		d := &deliveries[n]
		ownRoute, ownProperties, own := d.Message.Parts()
		if d.Flags != first.Flags || len(own) != len(body) || d.Message.Past() != past || string(ownRoute) != string(route) || string(ownProperties) != string(properties) {
			break
		}
		if n == 0 || cap(b)-len(b) < wire10.TransferOverhead+size {
			if n > 0 {
				l.Conn.Commit(b)
			}
			b = l.Conn.Buffer(wire10.TransferOverhead + size)
		}
		b = append(append(wire10.AppendTransfer(b, l.channel, l.handle, uint32(l.nextDelivery)+uint32(n), l.settles, false, size), head...), own...)
	}
	if n > 0 {
		l.Conn.Commit(b)
		l.remoteWindow, l.nextOutgoingID = l.remoteWindow-int64(n), l.nextOutgoingID+uint32(n)
		l.sent(deliveries[:n])
	}
	return n
}

func (s *session) sendWaiting() {
	for s.waiting.Len() > 0 && s.remoteWindow > 0 {
		o, p := s.waiting.At(0), s.begun
		if p.size() == 0 {
			p = s.encode(o)
		}
		if !o.link.transmit(o, p) {
			return
		}
		l := s.waiting.Pop().link
		if l.waits--; l.waits == 0 {
			l.sendState()
			l.allow()
		}
	}
}

// dropWaiting gives the waiting messages of links that have stopped back to their queues.
func (s *session) dropWaiting() {
	for i := range s.waiting.Len() {
		o := s.waiting.Pop()
		if !o.link.stopped {
			s.waiting.Push(o)
			continue
		}
		if i == 0 && s.begun.size() > 0 {
			s.begun = payload{}
			s.nextDelivery++
		}
		o.link.giveBack(&o)
	}
	s.settleUnsent()
}

// transmit sends as much of a message as the client's window takes, and reports whether it is done with it.
func (l *outlet) transmit(o *outgoing, p payload) bool {
	s, resumes := l.session, l.begun.size() > 0
	if p.size() > l.mostBytes && l.doom == nil {
		l.condemn(tooLarge(ofLink, p.size(), l.mostBytes))
	}
	if l.doom != nil && !resumes {
		l.giveBack(o)
		return true
	}
	for left := p.size(); left > 0; s.remoteWindow, s.nextOutgoingID = s.remoteWindow-1, s.nextOutgoingID+1 {
		if s.remoteWindow == 0 {
			if s.begun = p; !resumes {
				s.begun.head = slices.Clone(p.head)
			}
			return false
		}
		n := min(left, s.mostPayload)
		left -= n
		b := s.Conn.Buffer(wire10.TransferOverhead + min(n, len(p.head)+front.SharedBodyBytes))
		b = wire10.AppendTransfer(b, s.channel, l.handle, uint32(s.nextDelivery), l.settles, left > 0, n)
		b = append(b, cut(&p.head, &n)...)
		b = s.AppendBody(b, o.delivery.Message, cut(&p.body, &n))
		s.Conn.Commit(append(b, cut(&p.tail, &n)...))
	}
	if resumes {
		s.begun = payload{}
	}
	if o.response == nil {
		l.sent([]queue.Delivery{o.delivery})
	} else {
		s.CountReply(len(o.response))
		s.nextDelivery++
	}
	return true
}

func (s *session) encode(o *outgoing) (p payload) {
	if o.response != nil {
		return payload{head: o.response}
	}
	d, m := &o.delivery, o.delivery.Message
	var e convert.Delivery
	var route []byte
	route, e.Properties, e.Body = m.Parts()
	e.Exchange, e.Key = wire091.SplitRoute(route)
	e.Redelivered, e.Died, e.Number = d.Flags&queue.Redelivered != 0, m.Past()&message.Died != 0, d.Number
	if e.NumberName = front.NumberHeader(d.Flags); d.Flags&queue.WithReturns != 0 {
		e.Failures = uint32(d.Number) - uint32(d.Releases)
	}
	p.head, p.body, p.tail = s.outbound.To10(&e)
	return p
}

package amqp10

import (
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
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
	for i := range deliveries {
		l.offer(&outgoing{link: l, delivery: deliveries[i]})
	}
	if l.waits > 0 {
		l.allow()
	}
}

// offer sends a message, or has it wait for the client's window. The client may have
// taken back the credit for it, but must reckon with those that were on their way.
func (l *outlet) offer(o *outgoing) {
	l.deliveryCount, l.credit = l.deliveryCount+1, max(l.credit, 1)-1
	if l.waiting.Len() > 0 || !l.transmit(o) {
		l.waits++
		l.waiting.Push(*o)
	}
}

func (s *session) sendWaiting() {
	for s.waiting.Len() > 0 && s.transmit(s.waiting.At(0)) {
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
		o.link.settleLater(&o, queue.Unsent)
	}
	s.settleFinals()
}

// transmit sends as much of a message as the client's window takes, and reports whether it is done with it.
func (s *session) transmit(o *outgoing) bool {
	if s.remoteWindow == 0 {
		return false
	}
	l, p := o.link, s.begun
	resumes := p.size() > 0
	if !resumes {
		if p = s.encode(o); p.size() > l.mostBytes && l.doom == nil {
			l.condemn(tooLarge(ofLink, p.size(), l.mostBytes))
		}
		if l.doom != nil {
			l.settleLater(o, queue.Unsent)
			return true
		}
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
	l.sent(o)
	s.nextDelivery++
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
	e.Exchange, e.Key = splitRoute(route)
	e.Redelivered, e.Died, e.Number = d.Flags&queue.Redelivered != 0, m.Past()&message.Died != 0, d.Number
	if e.NumberName = front.NumberHeader(d.Flags); d.Flags&queue.WithReturns != 0 {
		e.Failures = uint32(d.Number) - uint32(d.Releases)
	}
	p.head, p.body, p.tail = s.outbound.To10(&e)
	return p
}

package amqp10

import (
	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
)

// A precedent is what was made of the last message, within one call of Input. Messages come in runs
// that differ only in their data, and those are checked, converted and routed once.
type precedent struct {
	link *inlet // nil if there is none
	// head is all that precedes the content of its one data section, which ends the message.
	head              []byte
	bodySize          int
	route, properties []byte
	traits            message.Traits
}

// take acts on a whole message.
func (l *inlet) take(t *wire10.Transfer, payload []byte) error {
	last, m, e := &l.last, &l.message, &l.envelope
	e.Again = last.link == l && len(payload) == len(last.head)+last.bodySize && string(payload[:len(last.head)]) == string(last.head)
	if !e.Again {
		last.link = nil
		if err := m.Decode(payload); err != nil {
			return failf(ofLink, wire10.DecodeError, "%s", err)
		}
		if l.properties.Decode(m.Properties); l.manages {
			return l.manage(t, m)
		}
		if ok, err := l.prepare(t, m); !ok {
			return err
		}
		if m.DataSections == 1 && len(m.Footer) == 0 && !l.first.More {
			last.link, last.head = l, payload[:len(payload)-m.DataSize]
		}
	}
	queues, err := l.Route(&l.exchange, e, &l.traffic, !t.Settled)
	if err != nil {
		return l.refuse(t, err)
	} else if len(queues) == 0 {
		return l.unrouted(t)
	}
	made, err := l.Shard.NewMessage(last.route, last.properties, last.bodySize)
	if err != nil {
		return l.refuse(t, meta.Errorf(meta.Exhausted, "%s", err))
	}
	if made.SetTraits(last.traits); last.link != nil {
		copy(made.Body(), payload[len(last.head):])
	} else {
		convert.Body10(made.Body(), m)
	}
	if t.Settled {
		l.settled.Publish(made, queues)
	} else {
		l.unconfirmed.Push(t.ID)
		l.publisher.Publish(made, queues)
	}
	return nil
}

// prepare fills in the envelope and the precedent, and reports whether the message may go on.
func (l *inlet) prepare(t *wire10.Transfer, m *wire10.Message) (ok bool, err error) {
	last := &l.last
	if last.route, err = l.aim(m); err != nil {
		return false, l.refuse(t, err)
	}
	if claimed := l.properties[wire10.UserID]; claimed.Type() != wire10.Null && string(claimed.Data) != l.User.Name {
		if err := l.User.CheckUserID(string(claimed.Data)); err != nil {
			return false, failf(ofLink, wire10.UnauthorizedAccess, "%s", err)
		}
	}
	last.properties, last.bodySize = l.inbound.From10(m, &l.properties)
	last.traits = message.Traits{TTL: int64(m.Header.TTL), HasTTL: m.Header.HasTTL, Persistent: m.Header.Durable, Priority: m.Header.Priority}
	l.envelope.Properties, l.envelope.Headers = last.properties, convert.Dialect{}.Headers(last.properties)
	return true, nil
}

// aim finds a message's exchange and keys, and checks that the user may publish there.
func (l *inlet) aim(m *wire10.Message) (route []byte, err error) {
	if route, err = l.routeOf(&l.properties); err != nil {
		return nil, err
	}
	exchange, key := wire091.SplitRoute(route)
	e := &l.envelope
	if e.Keys = append(e.Keys[:0], key); len(m.Annotations) > 0 {
		copies := m.Annotations.Value().Get(convert.CopiesAnnotation)
		ok := copies.Type() == wire10.Null || copies.Type() == wire10.List
		for key := range copies.Elements() {
			e.Keys, ok = append(e.Keys, key.Data), ok && key.Type() == wire10.String
		}
		if !ok {
			return nil, failf(ofLink, wire10.InvalidField, "bad value for 'x-cc' message-annotation: it is not a list of strings")
		}
	}
	if err = l.Aim(&l.exchange, exchange); err == nil {
		err = l.PermitKeys(&l.exchange, e.Keys)
	}
	return route, denied(err)
}

func (l *inlet) routeOf(p *wire10.Properties) (route []byte, err error) {
	own := &l.scratch.route
	switch to, subject := p[wire10.To], p[wire10.Subject].Data; {
	case l.bySubject && len(subject) > mostKeyBytes:
		return nil, failf(ofLink, wire10.InvalidField, "a subject that is the routing key has at most %d bytes", mostKeyBytes)
	case l.bySubject:
		*own = append(append(append((*own)[:0], l.route[:1+int(l.route[0])]...), byte(len(subject))), subject...)
	case l.route != nil:
		return l.route, nil
	case !to.IsText():
		return nil, failf(ofLink, wire10.PreconditionFailed, "anonymous terminus requires 'to' address to be set")
	default:
		var ok bool
		if *own, ok = appendRoute((*own)[:0], to.Data); !ok {
			return nil, failf(ofLink, wire10.PreconditionFailed, "bad 'to' address string: %s", to.Data)
		}
	}
	return *own, nil
}

// refuse tells the client that a message has no way to go, and returns the error if that ends more than the message.
func (l *inlet) refuse(t *wire10.Transfer, err error) error {
	f := *asFailure(err)
	switch anonymous := l.route == nil; {
	case f.scope != ofLink:
		return err
	case t.Settled && anonymous:
		f.told.DeliveryTag = t.Tag[:min(len(t.Tag), 32)] // which is all that a tag may have
	case t.Settled:
	case anonymous:
		var w wire10.Writer
		rejected := w.Composite(wire10.Rejected)
		l.sendOutcome(t.ID, t.ID, w.Error(&f.told).Close(rejected).First())
		return nil
	default:
		l.sendOutcome(t.ID, t.ID, wire10.ReleasedState)
	}
	return &f
}

func (l *inlet) unrouted(t *wire10.Transfer) error {
	if !t.Settled {
		l.sendOutcome(t.ID, t.ID, wire10.ReleasedState)
	}
	if name, ok := l.queue(); ok {
		return queueDeleted(name)
	}
	return nil
}

func queueDeleted(name string) error {
	return failf(ofLink, wire10.ResourceDeleted, "queue '%s' has been deleted", name)
}

func (l *inlet) sendOutcome(first, last uint32, state wire10.Value) {
	w := l.writer()
	w.Disposition(l.channel, &wire10.Disposition{IsReceiver: true, First: first, Last: last, Settled: true, State: state})
	l.send(&w)
}

// endTurn tells the client of all that has been answered, in a frame for each run of ids with the same outcome.
func (l *inlet) endTurn() {
	if l.publisher == nil {
		return
	}
	for count, _, taken := l.publisher.Next(); count > 0; count, _, taken = l.publisher.Next() {
		state := wire10.RejectedState
		if l.traffic.Confirmed += count; taken {
			state = wire10.AcceptedState
		}
		for count > 0 {
			first := l.unconfirmed.Pop()
			last := first
			for count--; count > 0 && *l.unconfirmed.At(0) == last+1; count-- {
				last = l.unconfirmed.Pop()
			}
			l.sendOutcome(first, last, state)
		}
	}
	l.grant()
}

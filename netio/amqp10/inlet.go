package amqp10

import (
	"errors"
	"math"
	"sync"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/buffer"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

const (
	// inletCredit is what a publisher is granted whenever it has used half, unless as many await their outcome.
	inletCredit = 1 << 14
	// mostOverrunBytes may have been on their way when an alarm closed the windows. More pause the connection.
	mostOverrunBytes = 1 << 20
)

// An inlet is a link on which the client sends.
type inlet struct {
	linkEnd
	sendMode uint32
	// route is as [message.Ref.Route] has it, or nil for the anonymous terminus.
	route     []byte
	bySubject bool // each message has its own key
	exchange  front.Outlet

	publisher   *shard.Publisher
	unconfirmed ring.Deque[uint32] // the ids of what the publisher has yet to report

	first wire10.Transfer // of the message that is arriving, if it has More
	parts *[]byte         // likewise
}

// mostSpareBytes keeps a large buffer from serving a small message, or keeping an alarm on.
const mostSpareBytes = 2 << 20

// spareParts has buffers for the messages that come in several frames.
var spareParts = sync.Pool{New: func() any { return new([]byte) }}

func (l *inlet) attach(a *wire10.Attach) error {
	var t wire10.Terminus
	err := t.Decode(a.Target)
	switch l.address = string(t.Address.Data); {
	case err != nil:
		return err
	case t.Kind == wire10.Coordinator:
		return failf(ofLink, wire10.NotImplemented, "Transactions not supported")
	case t.Kind != wire10.Target:
		return failf(ofLink, wire10.InvalidField, "Attach refused: a target is required")
	}
	l.sendMode, l.deliveryCount = a.SendMode, a.DeliveryCount
	a.ReceiveMode, a.MaxMessageSize = 0, uint64(l.Settings.MaxMessageSize)
	var p plan
	if l.address == managementAddress {
		err = l.pair(a)
	} else {
		err = l.planTarget(&p, &t)
	}
	if err != nil {
		return err
	}
	if t.Dynamic {
		a.Target = new(wire10.Writer).Terminus(&t).First()
	}
	return l.carryOut(&p, func(err error) {
		if err == nil && l.route != nil {
			err = l.checkTarget()
		}
		if !l.attached(a, err) {
			return
		}
		if !l.manages {
			l.publisher = l.Session.NewPublisher()
			l.publisher.Confirm(l.wantEndTurn)
			l.publishers++
		}
		l.grant()
	})
}

func (l *inlet) planTarget(p *plan, t *wire10.Terminus) error {
	var old oldAddress
	ok := true
	switch {
	case t.Dynamic:
		old.key = l.withTemporaryQueue(p, l.dynamicPrefix())
		withAddress(t, old.key)
		l.address = string(t.Address.Data)
	case t.Address.Type() == wire10.Null:
		return nil
	case isCurrentAddress(t.Address.Data):
		l.route, ok = appendRoute(nil, t.Address.Data)
	case l.refusesOldAddresses():
		return oldAddressRefused(l.address)
	default:
		old, ok = parseOldAddress(l.address)
		if l.bySubject = old.key == ""; old.declares {
			l.withQueue(p, old.key, t.Durable)
		}
	}
	if !ok {
		return badAddress(l.address)
	}
	if l.route == nil {
		l.route = wire091.AppendRoute(nil, old.exchange, old.key)
	}
	exchange, _ := wire091.SplitRoute(l.route)
	p.questions = append(p.questions, access.OnExchange(l.VHost(), string(exchange), meta.Write))
	return nil
}

// queue returns the name of the queue that the link leads to, if it leads to one by name.
func (l *inlet) queue() (name string, ok bool) {
	if l.route == nil || l.route[0] != 0 || l.bySubject {
		return "", false
	}
	return string(l.route[2:]), true
}

// checkTarget leaves the user's permission to the plan, and to each message.
func (l *inlet) checkTarget() error {
	vhost := l.Session.VHost()
	if name, ok := l.queue(); ok {
		if _, exists := vhost.FindQueue(name); !exists && vhost.CheckReplyQueue(name) != nil {
			return meta.Errorf(meta.NotFound, "no queue '%s' in vhost '%s'", name, vhost.Name)
		}
	}
	name, _ := wire091.SplitRoute(l.route)
	x, err := vhost.Exchange(name)
	if err == nil && x.Internal {
		return meta.Errorf(meta.AccessRefused, "forbidden to publish to internal %s", x)
	}
	return err
}

func (l *inlet) grant() {
	if l.credit <= inletCredit/2 && l.unconfirmed.Len() < inletCredit {
		l.credit = inletCredit
		l.sendState()
	}
}

func (l *inlet) sendState() {
	l.sendFlow(&wire10.Flow{HasHandle: true, Handle: l.handle, DeliveryCount: l.deliveryCount, Credit: l.credit})
}

func (l *inlet) flow(f wire10.Flow) {
	if f.Echo {
		l.sendState()
	}
}

func (l *inlet) stop() {
	l.forgetParts()
	if l.exchange.Tally(); l.publisher != nil {
		l.publishers--
	}
}

func (s *session) transfer(f *wire10.Frame) error {
	var t wire10.Transfer
	if err := t.Decode(&f.Fields); err != nil {
		return err
	}
	l := s.lastInlet
	if l == nil || l.handle != t.Handle {
		if l, _ = s.links[t.Handle].(*inlet); l == nil {
			return unattached(t.Handle)
		}
		s.lastInlet = l
	}
	if s.alarmed && !l.manages {
		if s.overrunBytes > mostOverrunBytes && s.unfinishedBytes == 0 && !s.Session.MayPublish(0) {
			return errAgain
		}
		s.overrunBytes += len(f.Payload)
	}
	// An answer that the frame causes already counts it.
	s.nextIncomingID++
	if err := l.transfer(&t, f.Payload); err != nil {
		switch {
		case errors.Is(err, errAgain):
			s.nextIncomingID--
			return err
		case asFailure(err).scope != ofLink:
			return err
		default:
			l.failOnceAnswered(err)
		}
	}
	if s.windowLeft = max(s.windowLeft, 1) - 1; s.alarmed || s.windowLeft <= incomingWindow/2 {
		s.adjustWindow()
	}
	return nil
}

func (l *inlet) failOnceAnswered(err error) {
	l.endTurn()
	l.WhenAnswered(func() bool { return l.unconfirmed.Len() == 0 }, front.AnswerTime, func() { l.fail(err) })
}

func (l *inlet) transfer(t *wire10.Transfer, payload []byte) error {
	if l.stopped {
		return nil
	}
	if err := l.checkTransfer(t, len(payload)); err != nil {
		return err
	}
	if t.More && !t.Aborted {
		if err := l.Receive(l.unfinishedBytes + len(payload)); err != nil {
			return err
		}
		if !l.first.More {
			l.unfinished++
			l.parts, t.Tag = spareParts.Get().(*[]byte), append(l.first.Tag[:0], t.Tag...)
		}
		l.first, *l.parts = *t, buffer.Gather(*l.parts, payload, l.Settings.MaxMessageSize)
		l.unfinishedBytes += len(payload)
		return nil
	}
	if l.first.More {
		// The frame may come again, so it is not yet one of the parts.
		payload = buffer.Gather(*l.parts, payload, 0)
		*l.parts = payload[:len(*l.parts)]
	}
	if !t.Aborted {
		if err := l.take(t, payload); err != nil {
			return err
		}
	}
	if l.first.More {
		l.forgetParts()
	}
	l.deliveryCount++
	if l.credit--; l.credit <= inletCredit/2 {
		l.grant()
	}
	return nil
}

// checkTransfer also completes a transfer that continues a message with what the first said.
func (l *inlet) checkTransfer(t *wire10.Transfer, size int) error {
	total := size
	if first := &l.first; first.More {
		total += len(*l.parts)
		if t.HasID && t.ID != first.ID {
			return failf(ofLink, wire10.InvalidField, "delivery-id of continuation transfer (%d) differs from delivery-id on first transfer (%d)", t.ID, first.ID)
		}
		t.ID, t.HasID, t.Tag, t.Settled = first.ID, true, first.Tag, t.Settled || first.Settled
	}
	switch {
	case !t.HasID:
		return failf(ofLink, wire10.InvalidField, "the first transfer of a message has no delivery-id")
	case l.credit == 0:
		return failf(ofLink, wire10.TransferLimitExceeded, "the link has no credit")
	case t.Aborted:
	case t.Format != 0:
		return failf(ofLink, wire10.NotImplemented, "message-format %d is not supported", t.Format)
	case total > l.Settings.MaxMessageSize:
		return tooLarge(ofSession, total, l.Settings.MaxMessageSize)
	case t.More && l.unfinishedBytes+size > l.MostUnfinishedBytes():
		return failf(ofSession, wire10.ResourceLimitExceeded, "the connection has more than %d bytes of unfinished messages", l.MostUnfinishedBytes())
	case t.More:
	case t.SettlesSecond && !t.Settled:
		return errSettleSecond
	case l.sendMode != wire10.SendMixed && t.Settled != (l.sendMode == wire10.SendSettled):
		return failf(ofLink, wire10.InvalidField, "sender settle mode is '%s' but transfer settled flag is interpreted as being '%t'", sendModes[l.sendMode], t.Settled)
	}
	return nil
}

var sendModes = [...]string{wire10.SendUnsettled: "unsettled", wire10.SendSettled: "settled", wire10.SendMixed: "mixed"}

func tooLarge(of scope, size, most int) error {
	return failf(of, wire10.MessageSizeExceeded, "message size (%d bytes) > maximum message size (%d bytes)", size, most)
}

func (l *inlet) forgetParts() {
	if l.first.More {
		l.unfinished--
		l.unfinishedBytes -= len(*l.parts)
		if *l.parts = (*l.parts)[:0]; cap(*l.parts) <= mostSpareBytes {
			spareParts.Put(l.parts)
		} else {
			buffer.Drop(*l.parts)
		}
		l.first.More, l.parts = false, nil
	}
	l.Received(l.unfinishedBytes)
}

// mostKeyBytes is what a routing key has room for.
const mostKeyBytes = math.MaxUint8

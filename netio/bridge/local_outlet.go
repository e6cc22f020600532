package bridge

import (
	"bytes"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/amqp091"
)

// A grant is how long answers about permissions hold: until one changes or, for a back end elsewhere, a minute.
type grant struct {
	version uint64
	until   time.Time
}

// renew reports whether the answers still hold. If not, the caller asks again.
func (l *grant) renew(state *meta.State) bool {
	version, now := state.AccessVersion(), time.Now()
	if version == l.version && now.Before(l.until) {
		return true
	}
	*l = grant{version, now.Add(time.Minute)}
	return false
}

// An outlet is the part of a local end that serves as a destination.
type outlet struct {
	// The sender's.
	permitted grant
	exchange  *meta.Exchange // that the users may write to
	converter convert.Converter
	checked   []checked

	// The shard's.
	sending   sending
	publisher *shard.Publisher
	unsent    []checked
	sent      func(error)
}

// checked is a message that may be published. Those that are alike but for their bodies share a publication.
type checked struct {
	*shard.Publication
	exchange *meta.Exchange
	body     []byte
}

func (e *local) beginSending(s sending) error {
	return e.do(func() {
		if e.sending, e.publisher = s, e.session.NewPublisher(); s.confirms {
			e.publisher.Confirm(e.passAnswers)
		}
	})
}

func (e *local) passAnswers() {
	for count, last, taken := e.publisher.Next(); count > 0; count, last, taken = e.publisher.Next() {
		e.traffic.Confirmed += count
		e.answer(answer{last, true, taken})
	}
}

func (e *local) send(messages []*Message) error {
	if !e.permitted.renew(e.Engine.State) {
		e.exchange = nil
	}
	all := e.checked[:0]
	var refusal error
	for i, m := range messages {
		if len(m.Body) > e.Settings.MaxMessageSize {
			refusal = meta.Errorf(meta.PreconditionFailed, "message size %d is larger than configured max size %d", len(m.Body), e.Settings.MaxMessageSize)
			break
		}
		var p *shard.Publication
		if i > 0 && isAlike(m, messages[i-1]) {
			p = all[i-1].Publication
		} else if p, refusal = e.check(m); refusal != nil {
			break
		}
		all = append(all, checked{p, e.exchange, m.Body})
	}
	e.checked = all
	if err := e.await(func(done func(error)) {
		e.unsent, e.sent = all, done
		e.publish()
	}); err != nil {
		// What is unsent may share the properties of a message that is confirmed, whose memory the link will use again.
		_ = e.do(func() { e.unsent = nil }) // it fails only if the shard has stopped
		return err
	}
	clear(all)
	return refusal
}

func isAlike(a, b *Message) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Properties, b.Properties) && bytes.Equal(a.Exchange, b.Exchange)
}

func (e *local) check(m *Message) (*shard.Publication, error) {
	if x := e.exchange; x == nil || x.Name != string(m.Exchange) || x.Deleted() {
		if err := e.aim(m.Exchange); err != nil {
			return nil, err
		}
	}
	properties := e.converter.Basic(m.Properties)
	claimed, claims := properties.Get(wire091.UserID)
	p, err := amqp091.Prepare(e.exchange.Name, string(m.Key), properties, nil)
	if err != nil {
		return nil, err
	}
	if convert.ProtocolOf(m.Properties) == convert.AMQP10 {
		p.Envelope.Properties = m.Properties // which have more than 0-9-1 can say
	}
	for _, user := range e.users {
		// An administrator could give themselves the tag that allows it.
		if claims && !user.HasTag("administrator") {
			err = user.CheckUserID(string(claimed))
		}
		if err == nil && user.LimitsKeys(e.exchange) {
			err = user.CheckAll(e, access.ToPublish(e.vhost.Name, e.exchange.Name, p.Envelope.Keys))
		}
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (e *local) aim(name []byte) error {
	if err := e.permit(access.OnExchange(e.vhost.Name, string(name), meta.Write)); err != nil {
		return err
	}
	x, err := e.vhost.Exchange(name)
	if err == nil && x.Internal {
		return meta.Errorf(meta.AccessRefused, "cannot publish to internal %s", x)
	}
	e.exchange = x
	return err
}

// publish goes on with what is unsent, until the engine holds it back.
func (e *local) publish() {
	var err error
	var last *shard.Publication
	for len(e.unsent) > 0 && err == nil {
		if e.session.Waiting() || !e.session.MayPublish(0) {
			return
		}
		c := &e.unsent[0]
		c.Envelope.Again, last, e.unsent = c.Publication == last, c.Publication, e.unsent[1:]
		err = e.publishOne(c)
	}
	sent := e.sent
	e.unsent, e.sent = nil, nil
	sent(err)
}

func (e *local) publishOne(c *checked) error {
	queues, err := e.session.Route(c.exchange, &c.Envelope)
	switch {
	case err != nil:
		return err
	case c.exchange.Deleted(): // while the engine held the message back
		return fmt.Errorf("%s has been deleted", c.exchange)
	case len(queues) == 0 && e.sending.mandatory:
		return errNoQueue
	}
	m, err := e.shard.NewMessage(c.Route, c.Envelope.Properties, len(c.body))
	if err != nil {
		return err
	}
	m.SetTraits(c.Traits)
	copy(m.Body(), c.body)
	e.traffic.Published++
	if c.exchange.Published.Add(1); len(queues) > 0 {
		c.exchange.Routed.Add(1)
	} else {
		e.traffic.Dropped++
	}
	e.publisher.Publish(m, queues)
	return nil
}

// Resume implements [shard.Client]. It may be called in the midst of a publish.
func (e *local) Resume() {
	if len(e.unsent) > 0 {
		e.shard.Post(func() {
			if len(e.unsent) > 0 {
				e.publish()
			}
		})
	}
}

// Blocked implements [shard.Client].
func (e *local) Blocked(reason string) { e.blocked.Store(reason != "") }

package shard

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// A draft is the route and the properties that a letter goes on with.
//
// Letters come in runs, from one queue for one reason, so the route and the
// headers are kept for as long as all that they were made from stays the same.
type draft struct {
	route    []byte // with any blind keys
	past     message.Past
	envelope meta.Envelope
	obituary obituary

	source                       source
	oldRoute, oldBlind, oldTable []byte
}

type source struct {
	queue     *meta.Queue
	behaviour *meta.Behaviour
	second    int64
	ttl       int64
	reason    queue.Reason
	hasTTL    bool
	past      message.Past
}

func (d *draft) write(s *Shard, q *meta.Queue, b *meta.Behaviour, reason queue.Reason, m message.Ref) {
	dialect, e, traits := s.group.Dialect, &d.envelope, m.Traits()
	route, properties, _ := m.Parts()
	headers, blind := dialect.Headers(properties), m.BlindKeys()
	from := source{q, b, s.Now() / int64(time.Second), traits.TTL, reason, traits.HasTTL, m.Past()}
	if from != d.source || !bytes.Equal(route, d.oldRoute) || !bytes.Equal(headers, d.oldTable) || !bytes.Equal(blind, d.oldBlind) {
		d.source, d.past, d.oldRoute = from, from.past, append(d.oldRoute[:0], route...)
		d.oldTable, d.oldBlind = append(d.oldTable[:0], headers...), append(d.oldBlind[:0], blind...)
		if reason == queue.Due {
			d.route, e.Headers = append(append(d.route[:0], route...), blind...), appendNegated(e.Headers[:0], headers)
		} else {
			d.bury(death{m, appendKeys(e.Keys[:0], route, headers, d.past), q.Name, reason, s.Now()}, headers)
		}
		e.Keys, e.Accepted = appendKeys(e.Keys[:0], d.route, e.Headers, d.past), true
	}
	e.Properties = dialect.Rewrite(e.Properties[:0], properties, e.Headers, reason == queue.Due || !traits.HasTTL)
}

// appendNegated appends the headers of a message whose delay is over. The delay
// is negated, as RabbitMQ's plugin does, which also takes the message past the
// delay when it is routed. A signed integer keeps its width, since clients cast it.
func appendNegated(dst, headers field.Table) field.Table {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], uint64(-queue.DelayOf(headers)))
	negated := field.Value{Kind: field.KindInt64, Data: number[:]}
	if v, _ := headers.Get(queue.DelayHeader); v.Kind == field.KindInt8 || v.Kind == field.KindInt16 || v.Kind == field.KindInt32 {
		negated = field.Value{Kind: v.Kind, Data: number[8-len(v.Data):]}
	}
	return headers.AppendWithout(dst, queue.DelayHeader).With(queue.DelayHeader, negated)
}

func (d *draft) bury(death death, headers field.Table) {
	to, m := &d.source.behaviour.DeadLetters, death.message
	d.envelope.Headers = d.obituary.write(d.envelope.Headers[:0], headers, death)
	d.past |= message.Died
	if d.route = append(append(d.route[:0], byte(len(to.Exchange))), to.Exchange...); to.HasKey {
		d.route = append(append(d.route, byte(len(to.Key))), to.Key...)
		d.past |= message.Rekeyed
	} else {
		d.route = append(append(append(d.route, byte(len(m.Key()))), m.Key()...), m.BlindKeys()...)
	}
}

// appendKeys appends the keys in a route, blind ones included, and those in the CC header.
func appendKeys(keys [][]byte, route []byte, headers field.Table, past message.Past) [][]byte {
	for b := route[1+int(route[0]):]; len(b) > 0; b = b[1+int(b[0]):] {
		keys = append(keys, b[1:1+int(b[0])])
	}
	copies, _ := headers.Get("CC")
	for key := range copies.Elements() {
		if key.Kind == field.KindString && past&message.Rekeyed == 0 {
			keys = append(keys, key.Data)
		}
	}
	return keys
}

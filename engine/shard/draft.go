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
// Letters come in runs, from one queue for one reason, so each part is
// kept for as long as all that it was made from stays the same.
type draft struct {
	route    []byte // with any blind keys
	past     message.Past
	envelope meta.Envelope
	obituary obituary

	source                            source
	oldRoute, oldBlind, oldProperties []byte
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
	blind := m.BlindKeys()
	from := source{q, b, s.Now() / int64(time.Second), traits.TTL, reason, traits.HasTTL, m.Past() &^ message.Restored}
	alike := from == d.source && bytes.Equal(route, d.oldRoute) && len(blind)+len(d.oldBlind) == 0
	if alike && bytes.Equal(properties, d.oldProperties) {
		return
	}
	headers := dialect.Headers(properties)
	if !alike || !bytes.Equal(headers, dialect.Headers(d.oldProperties)) {
		d.source, d.past, d.oldRoute, d.oldBlind = from, from.past, append(d.oldRoute[:0], route...), append(d.oldBlind[:0], blind...)
		if reason == queue.Due {
			d.route, e.Headers = append(append(d.route[:0], route...), blind...), appendNegated(e.Headers[:0], headers)
		} else {
			d.bury(death{m, appendKeys(e.Keys[:0], route, headers, d.past), q.Name, reason, s.Now()}, headers)
		}
		e.Keys, e.Accepted = appendKeys(e.Keys[:0], d.route, e.Headers, d.past), true
	}
	d.oldProperties = append(d.oldProperties[:0], properties...)
	e.Properties = dialect.Rewrite(e.Properties[:0], properties, e.Headers, reason == queue.Due || !traits.HasTTL)
}

// appendNegated appends the headers of a message whose delay is over. The delay
// is negated, as RabbitMQ's plugin does, which also takes the message past the
// delay when it is routed. A signed integer keeps its width, since clients cast it.
func appendNegated(dst, headers field.Table) field.Table {
	for len(headers) > 0 {
		name, v, rest := headers.Next()
		entry := headers[:len(headers)-len(rest)]
		if headers = rest; string(name) != queue.DelayHeader {
			dst = append(dst, entry...)
			continue
		}
		var number [8]byte
		binary.BigEndian.PutUint64(number[:], uint64(-queue.DelayOf(entry)))
		negated := field.Value{Kind: field.KindInt64, Data: number[:]}
		if v.Kind == field.KindInt8 || v.Kind == field.KindInt16 || v.Kind == field.KindInt32 {
			negated = field.Value{Kind: v.Kind, Data: number[8-len(v.Data):]}
		}
		dst = dst.With(queue.DelayHeader, negated)
	}
	return dst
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

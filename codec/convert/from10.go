package convert

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/percent"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
)

// encodedType is the type, in AMQP 0-9-1, of a message whose body is sections of AMQP 1.0.
const encodedType = "amqp-1.0"

// native10 is the native bytes of a message of AMQP 1.0:
//
//	+-------+----------+-----+-------------+------------+------------------------+--------+------+
//	| flags | priority | TTL | annotations | properties | application-properties | footer | data |
//	+-------+----------+-----+-------------+------------+------------------------+--------+------+
//	    1        1        4  '------- the sections as they came, each after a varint -----'
//
// For each data section, data has a varint, what precedes its content, and a varint for the size
// of that. The contents together are the message's body. Without data sections the body is the
// sections that there are, footer included. So a consumer gets the bytes that were sent.
type native10 struct {
	annotations, properties, application, footer wire10.Section
	data                                         []byte
	header                                       wire10.Header
}

const (
	durableFlag = 1 << iota
	priorityFlag
	ttlFlag
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func appendSized(b, part []byte) []byte {
	if len(part) == 0 {
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(part))), part...)
}

func cutSized(b []byte) (part, rest []byte) {
	size, n := uint64(b[0]), 1
	if size >= 0x80 {
		size, n = binary.Uvarint(b)
	}
	return b[n:][:size], b[n:][size:]
}

func (n *native10) appendTo(b []byte) []byte {
	h := n.header
	b = append(b, flagIf(h.Durable, durableFlag)|flagIf(h.HasPriority, priorityFlag)|flagIf(h.HasTTL, ttlFlag), h.Priority)
	b = appendSized(appendSized(be.AppendUint32(b, h.TTL), n.annotations), n.properties)
	return append(appendSized(appendSized(b, n.application), n.footer), n.data...)
}

func (n *native10) decode(f *Foreign) {
	b, h := f.Native, &n.header
	h.Durable, h.HasPriority, h.HasTTL = b[0]&durableFlag != 0, b[0]&priorityFlag != 0, b[0]&ttlFlag != 0 && !f.TTLVoid
	h.Priority, h.TTL = b[1], be.Uint32(b[2:])
	n.annotations, b = cutSized(b[6:])
	n.properties, b = cutSized(b)
	n.application, b = cutSized(b)
	n.footer, n.data = cutSized(b)
}

// From10 returns the properties to keep for a message of AMQP 1.0, with the size of the body that
// [Body10] makes. It completes the message's header from the annotations that may stand in for it.
func (c *Converter) From10(m *wire10.Message, p *wire10.Properties) (properties []byte, bodySize int) {
	headers := c.headers[:0]
	if len(m.Annotations) > 0 {
		annotations := m.Annotations.Value()
		completeHeader(&m.Header, annotations)
		headers = appendAnnotations(headers, annotations)
	}
	if len(m.Application) > 0 {
		for key, value := range m.Application.Value().Entries() {
			// A list by that name would give a dead letter routing keys that nobody has checked.
			if key.IsText() && (value.Type() < wire10.List || !key.Is("CC")) {
				headers = AppendEntry(headers, key.Data, value)
			}
		}
	}
	if len(m.Properties) > 0 {
		headers = withLongID(withLongID(headers, "x-message-id", p[wire10.MessageID]), "x-correlation-id", p[wire10.CorrelationID])
	}
	c.headers = headers
	f := Foreign{Protocol: AMQP10, Headers: headers}
	n := native10{annotations: m.Annotations, properties: m.Properties, application: m.Application, header: m.Header}
	if bodySize = len(m.Body); m.BodyKind == wire10.DataSection {
		n.footer, bodySize = m.Footer, m.DataSize
	}
	b := n.appendTo(f.AppendTo(c.encoded[:0]))
	for head, content := range m.Body.Data() {
		b = binary.AppendUvarint(appendSized(b, head), uint64(len(content)))
	}
	c.encoded = b
	return b, bodySize
}

// Body10 fills the body of a message of AMQP 1.0.
func Body10(body []byte, m *wire10.Message) {
	if m.BodyKind != wire10.DataSection {
		copy(body, m.Body)
		return
	}
	for _, content := range m.Body.Data() {
		body = body[copy(body, content):]
	}
}

// RouteOf10 returns the exchange and the key that a message was published with, if a broker has noted
// them in it. Without a key it has its subject, as the addresses from before RabbitMQ 4 have it.
func RouteOf10(m *wire10.Message, p *wire10.Properties) (exchange, key []byte, noted bool) {
	fits := func(v wire10.Value) bool {
		return (v.IsText() || v.Type() == wire10.Binary) && len(v.Data) <= math.MaxUint8
	}
	if subject := p[wire10.Subject]; fits(subject) {
		key = subject.Data
	}
	for name, v := range m.Annotations.Value().Entries() {
		if name.Is(exchangeAnnotation) && fits(v) {
			exchange, noted = v.Data, true
		} else if name.Is(keyAnnotation) && fits(v) {
			key = v.Data
		}
	}
	return exchange, key, noted
}

func completeHeader(h *wire10.Header, annotations wire10.Value) {
	for key, value := range annotations.Entries() {
		n, isNumber := value.Unsigned()
		switch {
		case key.Is("x-basic-delivery-mode"):
			h.Durable = h.Durable || n == 2
		case key.Is("x-basic-priority") && isNumber && !h.HasPriority:
			h.Priority, h.HasPriority = uint8(min(n, math.MaxUint8)), true
		case key.Is("x-basic-expiration") && !h.HasTTL:
			ms, err := strconv.ParseUint(string(value.Data), 10, 32)
			h.TTL, h.HasTTL = uint32(ms), err == nil
		}
	}
}

// appendAnnotations appends the annotations that are headers too.
func appendAnnotations(headers field.Table, annotations wire10.Value) field.Table {
	for key, value := range annotations.Entries() {
		switch name := key.Data; {
		case !key.IsText() || !isExtension(name) || bytes.HasPrefix(name, []byte("x-basic-")):
		case key.Is(exchangeAnnotation), key.Is(keyAnnotation), key.Is(deathsHeader):
		case key.Is(CopiesAnnotation):
			headers = AppendEntry(headers, []byte("CC"), value)
		default:
			headers = AppendEntry(headers, name, value)
		}
	}
	return headers
}

func isExtension(name []byte) bool { return len(name) >= 2 && name[0] == 'x' && name[1] == '-' }

// withLongID adds a header for an id that no property of AMQP 0-9-1 can hold.
func withLongID(headers field.Table, name string, id wire10.Value) field.Table {
	switch {
	case id.Type() == wire10.Binary:
		return headers.With(name, field.Value{Kind: field.KindBytes, Data: id.Data})
	case id.IsText() && len(id.Data) > math.MaxUint8:
		return headers.With(name, field.Value{Kind: field.KindString, Data: id.Data})
	default:
		return headers
	}
}

// basicFrom10 is the entry of toBasic.
func basicFrom10(c *Converter) {
	var n native10
	var p wire10.Properties
	n.decode(&c.foreign)
	p.Decode(n.properties)
	c.set(wire091.DeliveryMode, append(c.values, 1+flagIf(n.header.Durable, 1)))
	if n.header.HasPriority {
		c.set(wire091.Priority, append(c.values, n.header.Priority))
	}
	if n.header.HasTTL {
		c.set(wire091.Expiration, strconv.AppendUint(c.values, uint64(n.header.TTL), 10))
	}
	if len(n.data) == 0 {
		c.set(wire091.Type, append(c.values, encodedType...))
	} else {
		c.setShort(wire091.Type, n.annotations.Value().Get(typeAnnotation))
	}
	c.setID(wire091.MessageID, p[wire10.MessageID])
	c.setID(wire091.CorrelationID, p[wire10.CorrelationID])
	c.setShort(wire091.ContentType, p[wire10.ContentType])
	c.setShort(wire091.ContentEncoding, p[wire10.ContentEncoding])
	c.setShort(wire091.AppID, p[wire10.GroupID])
	if user := p[wire10.UserID]; user.Type() == wire10.Binary && len(user.Data) <= math.MaxUint8 && utf8.Valid(user.Data) {
		c.basic.Set(wire091.UserID, user.Data)
	}
	if p[wire10.CreationTime].Type() == wire10.Timestamp {
		c.set(wire091.Timestamp, appendSeconds(c.values, p[wire10.CreationTime]))
	}
	if quoted, ok := bytes.CutPrefix(p[wire10.ReplyTo].Data, []byte(wire10.QueuePrefix)); !ok {
		c.setShort(wire091.ReplyTo, p[wire10.ReplyTo])
	} else if grown, ok := percent.AppendDecoded(c.values, quoted); ok && len(grown)-len(c.values) <= math.MaxUint8 {
		c.set(wire091.ReplyTo, grown)
	}
}

func (c *Converter) setShort(property wire091.Property, v wire10.Value) {
	if v.IsText() && len(v.Data) <= math.MaxUint8 {
		c.basic.Set(property, v.Data)
	}
}

func (c *Converter) setID(property wire091.Property, id wire10.Value) {
	if n, ok := id.Unsigned(); ok {
		c.set(property, strconv.AppendUint(c.values, n, 10))
	} else if id.Type() == wire10.UUID {
		c.set(property, appendURN(c.values, id.Data))
	} else {
		c.setShort(property, id)
	}
}

// Annotate returns a message's properties with a checked map of annotations in place of any that have
// their names. It returns them as they are if the annotations or headers would grow beyond [wire10.MaxEnvelopeSize].
func Annotate(properties []byte, annotations wire10.Value) []byte {
	given, headers := map[string]bool{}, appendAnnotations(nil, annotations)
	for key := range annotations.Entries() {
		given[string(key.Data)] = true
	}
	for name, value := range (Dialect{}).Headers(properties).All() {
		if !given[string(name)] || string(name) == deathsHeader {
			headers = headers.With(string(name), value)
		}
	}
	if len(headers) > wire10.MaxEnvelopeSize {
		return properties
	} else if ProtocolOf(properties) != AMQP10 {
		return Dialect{}.Rewrite(nil, properties, headers, true)
	}
	var f Foreign
	var n native10
	var w wire10.Writer
	f.Decode(properties)
	n.decode(&f)
	merged := w.Describe(wire10.AnnotationsSection).Open(wire10.Map)
	for key, value := range n.annotations.Value().Entries() {
		if !given[string(key.Data)] {
			w.Value(key).Value(value)
		}
	}
	for key, value := range annotations.Entries() {
		w.Value(key).Value(value)
	}
	if n.annotations, f.Headers, f.Native = w.Close(merged).B, headers, nil; len(n.annotations) > wire10.MaxEnvelopeSize {
		return properties
	}
	return n.appendTo(f.AppendTo(nil))
}

package wire10

import (
	"errors"
	"fmt"
	"iter"
)

// MaxEnvelopeSize bounds the sections of a message that precede its body.
const MaxEnvelopeSize = 1 << 20

// Errors of [Message.Decode].
var (
	ErrNoBody        = errors.New("message has no body")
	errSections      = errors.New("message has a section that is malformed, unknown or out of order")
	errLargeEnvelope = fmt.Errorf("message has more than %d bytes of annotations and properties", MaxEnvelopeSize)
)

// A Header is what the publisher says in a message's header section.
type Header struct {
	TTL                          uint32
	Priority                     uint8
	Durable, HasPriority, HasTTL bool
}

// Header appends a header section.
func (w *Writer) Header(h Header, firstAcquirer bool, deliveryCount uint32) {
	list := w.Composite(HeaderSection)
	if w.Bool(h.Durable); h.HasPriority {
		w.Number(Ubyte, int64(h.Priority))
	} else {
		w.Null()
	}
	w.OptionalUint(h.TTL, h.HasTTL).Bool(firstAcquirer).Uint(deliveryCount).Close(list)
}

// A Section is one or more encoded sections, or none.
type Section []byte

// Value returns what the first section holds, or null.
func (s Section) Value() Value {
	if len(s) == 0 {
		return Value{}
	}
	_, v, _ := cutSection(s)
	return v
}

// Cut splits off the first section, if it is whole and of that kind.
func (s Section) Cut(d Descriptor) (first, rest Section) {
	if len(s) > 0 {
		if found, _, after := cutSection(s); found == d {
			return s[:len(s)-len(after)], after
		}
	}
	return nil, s
}

// Data yields each of the data sections that s starts with: what precedes its content, and that.
func (s Section) Data() iter.Seq2[[]byte, []byte] {
	return func(yield func(head, content []byte) bool) {
		for s := s; len(s) > 0; {
			d, v, rest := cutSection(s)
			if d != DataSection || !yield(s[:len(s)-len(rest)-len(v.Data)], v.Data) {
				return
			}
			s = rest
		}
	}
}

// A Message is split into its sections. Delivery annotations are for one hop, and are left out.
type Message struct {
	Annotations, Properties, Application Section
	// Body runs to the end of the message, and so includes the footer.
	Body, Footer Section
	// DataSize is that of the contents of all data sections.
	DataSize, DataSections int
	Header                 Header
	// BodyKind is the descriptor of the body's sections.
	BodyKind Descriptor
}

// Decode splits a message, and checks all of it but the inside of its body.
func (m *Message) Decode(b []byte) error {
	*m = Message{}
	size := len(b)
	for last := Descriptor(0); len(b) > 0; {
		d, v, rest := cutSection(b)
		repeats := d == last && (d == DataSection || d == SequenceSection)
		switch {
		case d < HeaderSection || d > FooterSection || !repeats && (d <= last || m.BodyKind != 0 && d != FooterSection):
			return errSections
		case d < DataSection && size-len(rest) > MaxEnvelopeSize:
			return errLargeEnvelope
		case d >= DataSection && d < FooterSection && m.BodyKind == 0:
			m.BodyKind, m.Body = d, b
		}
		if err := m.take(d, v, b[:len(b)-len(rest)]); err != nil {
			return err
		}
		last, b = d, rest
	}
	if m.BodyKind == 0 {
		return ErrNoBody
	}
	return nil
}

func (m *Message) take(d Descriptor, v Value, section Section) error {
	want := Map
	switch d {
	case HeaderSection:
		return m.Header.decode(v)
	case AnnotationsSection:
		m.Annotations = section
	case PropertiesSection:
		m.Properties, want = section, List
	case ApplicationSection:
		m.Application = section
	case FooterSection:
		m.Footer = section
	case DataSection:
		m.DataSize, m.DataSections, want = m.DataSize+len(v.Data), m.DataSections+1, Binary
	case SequenceSection, ValueSection:
		return nil
	}
	if t := v.Type(); t != want && t != Null {
		return errSections
	} else if t < List {
		return nil
	}
	return Check(v)
}

func (h *Header) decode(list Value) error {
	var f Fields
	f.open(HeaderSection, list)
	h.Durable = f.Bool()
	h.Priority, h.HasPriority = 0, false
	if priority, present := f.Of(Ubyte).Unsigned(); present {
		h.Priority, h.HasPriority = uint8(priority), true
	}
	h.TTL, h.HasTTL = f.Optional()
	return f.Err
}

// A Property is a field of the properties section.
type Property int

// The properties, in their order.
const (
	MessageID Property = iota
	UserID
	To
	Subject
	ReplyTo
	CorrelationID
	ContentType
	ContentEncoding
	AbsoluteExpiryTime
	CreationTime
	GroupID
	GroupSequence
	ReplyToGroupID
	propertyCount
)

// Properties holds the value of each property.
type Properties [propertyCount]Value

// Decode points p at the values in a properties section, which may be absent.
func (p *Properties) Decode(s Section) {
	count, b, _ := s.Value().contents()
	*p = Properties{}
	for i := range min(count, len(p)) {
		p[i], b, _ = Cut(b)
	}
}

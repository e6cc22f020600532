package wire091

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
)

// The payload of a content header frame:
//
//	+-------+--------+-----------+-------+-------------------------+
//	| class | weight | body size | flags | the properties in flags |
//	+-------+--------+-----------+-------+-------------------------+
//	    2       2          8     '--- "properties" in this package ---'
const headerFixedSize = 12

// ClassBasic is the only class whose methods carry content.
const ClassBasic = 60

// NoProperties is the encoding of a message that has none.
const NoProperties = "\x00\x00"

// errUnknownProperty reports a flag that stands for no property of the basic class.
var errUnknownProperty = errors.New("content header has flags for unknown properties")

// ReadHeader splits the payload of a content header frame.
func ReadHeader(payload []byte) (class uint16, bodySize uint64, properties []byte, err error) {
	if len(payload) < headerFixedSize {
		return 0, 0, nil, errTruncated
	}
	return be.Uint16(payload), be.Uint64(payload[4:]), slices.Clip(payload[headerFixedSize:]), nil
}

// A Property is one of a message's properties, numbered in wire order.
type Property int

// The properties of the basic class.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	propertyCount
)

func (p Property) flag() uint16 { return 0x8000 >> p }

// Properties holds the value of each property that is present: the bytes of a
// string, a table or a big-endian number, without any length. The zero value has none.
type Properties struct {
	flags  uint16
	values [propertyCount][]byte
	names  field.Names // of the headers
}

// Decode checks encoded properties and points p at their values.
func (p *Properties) Decode(encoded []byte) error {
	r := Reader{rest: encoded}
	if p.flags = r.Short(); p.flags&(ClusterID.flag()-1) != 0 {
		return errUnknownProperty
	}
	for flags := p.flags; flags != 0; {
		property := Property(bits.LeadingZeros16(flags))
		flags &^= property.flag()
		switch property {
		case Headers:
			p.values[property], p.names = r.surveyTable()
		case DeliveryMode, Priority:
			p.values[property] = r.take(1)
		case Timestamp:
			p.values[property] = r.take(8)
		default:
			p.values[property] = r.ShortStr()
		}
	}
	return r.Done()
}

// A PropertySet is some of the properties.
type PropertySet uint16

// SetOf returns the set of those properties.
func SetOf(properties ...Property) (set PropertySet) {
	for _, property := range properties {
		set |= PropertySet(property.flag())
	}
	return set
}

// HasAny reports whether any property of a set is present.
func (p *Properties) HasAny(set PropertySet) bool { return p.flags&uint16(set) != 0 }

// Get returns a property's value, if it is present.
func (p *Properties) Get(property Property) (value []byte, ok bool) {
	if p.flags&property.flag() == 0 {
		return nil, false
	}
	return p.values[property], true
}

// Headers returns the headers, which are empty if absent.
func (p *Properties) Headers() field.Table {
	headers, _ := p.Get(Headers)
	return headers
}

// MayHaveHeader is true of each header's name, and of few others.
func (p *Properties) MayHaveHeader(name string) bool {
	return p.flags&Headers.flag() != 0 && p.names.MayHave(name)
}

// cutHeaders splits, around the place of the headers, encoded properties that [Properties.Decode] has accepted.
func cutHeaders(encoded []byte) (before []byte, headers field.Table, after []byte) {
	flags, at := be.Uint16(encoded), 2
	for range bits.OnesCount16(flags & (ContentType.flag() | ContentEncoding.flag())) {
		at += 1 + int(encoded[at])
	}
	if flags&Headers.flag() == 0 {
		return encoded[:at], nil, encoded[at:]
	}
	end := at + 4 + int(be.Uint32(encoded[at:]))
	return encoded[:at], encoded[at+4 : end : end], encoded[end:]
}

// HeadersOf returns the headers in encoded properties that [Properties.Decode] has accepted.
func HeadersOf(encoded []byte) field.Table {
	_, headers, _ := cutHeaders(encoded)
	return headers
}

// AppendWithHeaders appends such properties with other headers.
func AppendWithHeaders(dst, encoded []byte, headers field.Table) []byte {
	before, _, after := cutHeaders(encoded)
	dst = append(be.AppendUint16(dst, be.Uint16(encoded)|Headers.flag()), before[2:]...)
	return append(append(be.AppendUint32(dst, uint32(len(headers))), headers...), after...)
}

// Set gives a property a value, which must have a size that the property allows.
func (p *Properties) Set(property Property, value []byte) {
	p.flags |= property.flag()
	p.values[property], p.names = value, field.AnyNames
}

// Clear removes a property.
func (p *Properties) Clear(property Property) { p.flags &^= property.flag() }

// AppendTo appends the encoded properties.
func (p *Properties) AppendTo(b []byte) []byte {
	b = be.AppendUint16(b, p.flags)
	for property := range propertyCount {
		value, ok := p.Get(property)
		if !ok {
			continue
		}
		switch property {
		case Headers:
			b = be.AppendUint32(b, uint32(len(value)))
		case DeliveryMode, Priority, Timestamp:
		default:
			b = append(b, byte(len(value)))
		}
		b = append(b, value...)
	}
	return b
}

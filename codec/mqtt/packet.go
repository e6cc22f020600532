// Package mqtt reads and writes the packets of MQTT 3.1, 3.1.1 and 5, and
// translates topics to routing keys and back.
//
// What is read points into the bytes that it was read from, and reading a
// PUBLISH or an acknowledgement allocates nothing. Every error is an [*Error].
package mqtt

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

var be = binary.BigEndian

// A Version is a protocol level.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// A Type is a kind of packet.
type Type uint8

// The types.
const (
	TypeConnect Type = iota + 1
	TypeConnAck
	TypePublish
	TypePubAck
	TypePubRec
	TypePubRel
	TypePubComp
	TypeSubscribe
	TypeSubAck
	TypeUnsubscribe
	TypeUnsubAck
	TypePingReq
	TypePingResp
	TypeDisconnect
	TypeAuth
)

func (t Type) String() string {
	return [...]string{
		"a packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
		"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
	}[t&15]
}

// flags returns the lower half of the first byte, for any type but PUBLISH.
func (t Type) flags() byte {
	if t == TypePubRel || t == TypeSubscribe || t == TypeUnsubscribe {
		return 2
	}
	return 0
}

// The flags of a PUBLISH.
const (
	retainFlag = 1
	qosShift   = 1
	dupFlag    = 8
)

const (
	// MaxVarint is the largest size of a packet's body, and the largest subscription identifier.
	MaxVarint = 1<<28 - 1
	// MaxHeaderSize is the most that precedes a body.
	MaxHeaderSize = 5
)

// A Header is the start of a packet:
//
//	+------+-------+----------------------+------+
//	| type | flags | body size (a varint) | body |
//	+------+-------+----------------------+------+
//	 4 bits  4 bits       1 to 4 bytes
type Header struct {
	Type  Type
	Flags byte
	// Size is the header's own, or zero if it has not all come.
	Size     int
	BodySize int
}

// ReadHeader reads the header that b starts with.
func ReadHeader(b []byte) (Header, error) {
	if len(b) < 2 {
		return Header{}, nil
	}
	if b[1] < 0x80 {
		return Header{Type(b[0] >> 4), b[0] & 15, 2, int(b[1])}, nil
	}
	size, n := binary.Uvarint(b[1:min(len(b), MaxHeaderSize)])
	switch {
	case n > 0:
		return Header{Type(b[0] >> 4), b[0] & 15, 1 + n, int(size)}, nil
	case len(b) < MaxHeaderSize:
		return Header{}, nil
	}
	return Header{}, errVarint
}

// CheckFlags checks those of a packet other than PUBLISH. In MQTT 3.1 they are
// unused, or mark a packet that is sent again.
func (h Header) CheckFlags(v Version) error {
	if h.Flags != h.Type.flags() && v != V31 {
		return Errorf(MalformedPacket, "%s has the reserved flags %04b", h.Type, h.Flags)
	}
	return nil
}

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendVarint(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendString[S []byte | string](b []byte, s S) []byte {
	return append(be.AppendUint16(b, uint16(len(s))), s...)
}

// appendPacket is for packets off the message path, whose bodies are made first.
func appendPacket(b []byte, t Type, body []byte) []byte {
	return append(appendVarint(append(b, byte(t)<<4|t.flags()), len(body)), body...)
}

// The packets that have no body.
const (
	PingReq  = "\xc0\x00"
	PingResp = "\xd0\x00"
)

var (
	// ErrTruncated reports a body that ends inside a field.
	ErrTruncated = Errorf(MalformedPacket, "a packet ends inside a field")

	errTrailing = Errorf(MalformedPacket, "a packet has bytes after its last field")
	errVarint   = Errorf(MalformedPacket, "a variable byte integer has more than 4 bytes")
	errText     = Errorf(MalformedPacket, "a string is not UTF-8, or has a null character")
	errZeroID   = Errorf(ProtocolError, "a packet identifier is 0")
)

// IsText reports whether b may be sent as a string.
func IsText(b []byte) bool { return len(b) <= 0xffff && utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// A reader takes fields off a body. After its first error it gives zero values.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) take(n int) (b []byte) {
	if n > len(r.rest) {
		r.fail(ErrTruncated)
		return nil
	}
	b, r.rest = r.rest[:n:n], r.rest[n:]
	return b
}

// number reads a big-endian number of that many bytes.
func (r *reader) number(size int) (n uint32) {
	for _, digit := range r.take(size) {
		n = n<<8 | uint32(digit)
	}
	return n
}

func (r *reader) byte() byte { return byte(r.number(1)) }

func (r *reader) varint() int {
	number, n := binary.Uvarint(r.rest[:min(len(r.rest), 4)])
	switch {
	case n > 0:
		r.rest = r.rest[n:]
	case len(r.rest) < 4:
		r.fail(ErrTruncated)
	default:
		r.fail(errVarint)
	}
	return int(number)
}

func (r *reader) binary() []byte { return r.take(int(r.number(2))) }

func (r *reader) text() []byte {
	b := r.binary()
	if !IsText(b) {
		r.fail(errText)
	}
	return b
}

func (r *reader) id() uint16 {
	id := r.number(2)
	if id == 0 {
		r.fail(errZeroID)
	}
	return uint16(id)
}

func (r *reader) done() error {
	if len(r.rest) > 0 {
		return errTrailing
	}
	return r.err
}

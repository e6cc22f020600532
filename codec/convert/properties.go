// Package convert lets a message that one protocol brought leave by another.
//
// A message keeps its properties as the bytes that arrived, and they say which
// protocol that was. Its body is always what a consumer of AMQP 0-9-1 gets.
// Properties are checked when they are published, and everything here relies on that.
package convert

import (
	"encoding/binary"

	"github.com/lepusmq/lepus/codec/field"
)

// A Protocol is the encoding of a message's properties. The numbers are stored.
type Protocol byte

// STOMP's headers are kept as properties of AMQP 0-9-1.
const (
	AMQP091 Protocol = iota
	AMQP10
	MQTT
)

// Foreign is the properties of any protocol but AMQP 0-9-1:
//
//	+----------+-------+--------------+---------+--------+
//	| protocol | flags | headers size | headers | native |
//	+----------+-------+--------------+---------+--------+
//	     1         1           4
//
// The lowest flag is always set, which it never is in the flags that properties of 0-9-1 start with.
type Foreign struct {
	Protocol Protocol
	// Amended says that the broker has rewritten the headers, for a death or a delay.
	Amended bool
	// TTLVoid says that a TTL in the native bytes no longer counts, since the message has died.
	TTLVoid bool
	// Headers are what exchanges and queues see, and what a consumer of 0-9-1 gets.
	Headers field.Table
	// Native is the protocol's own, and never changes.
	Native []byte
}

const (
	foreignFlag = 1 << iota
	amendedFlag
	ttlVoidFlag

	headersAt = 6
)

var be = binary.BigEndian

// IsForeign reports whether properties are of another protocol than AMQP 0-9-1.
func IsForeign(properties []byte) bool { return properties[1]&foreignFlag != 0 }

// ProtocolOf returns the protocol that properties came by.
func ProtocolOf(properties []byte) Protocol {
	if IsForeign(properties) {
		return Protocol(properties[0])
	}
	return AMQP091
}

// Decode points f at properties that are foreign.
func (f *Foreign) Decode(properties []byte) {
	end := headersAt + int(be.Uint32(properties[2:]))
	f.Protocol, f.Amended, f.TTLVoid = Protocol(properties[0]), properties[1]&amendedFlag != 0, properties[1]&ttlVoidFlag != 0
	f.Headers, f.Native = properties[headersAt:end:end], properties[end:]
}

// AppendTo appends the encoded properties. The native bytes come last, so a caller may append more of them.
func (f *Foreign) AppendTo(b []byte) []byte {
	flags := byte(foreignFlag)
	if f.Amended {
		flags |= amendedFlag
	}
	if f.TTLVoid {
		flags |= ttlVoidFlag
	}
	b = be.AppendUint32(append(b, byte(f.Protocol), flags), uint32(len(f.Headers)))
	return append(append(b, f.Headers...), f.Native...)
}

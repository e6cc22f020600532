// Package message holds messages, whatever protocol brought them.
//
// A message is one block of memory outside Go's heap, so a backlog costs the
// collector nothing and its size is known exactly. The core that received it
// writes it once; after that any core may read it, and every queue that it was
// routed to shares it. Only the [Heap] that made it may take it back.
package message

import (
	"sync/atomic"
	"unsafe"
)

// A Ref is the address of a message:
//
//	+--------+---+----------+---+-----+------------+------+
//	| header | n | exchange | n | key | properties | body |
//	+--------+---+----------+---+-----+------------+------+
//	         '-------- route ---------'
//
// The properties are the bytes that the publisher sent. A Ref and the slices
// that its methods return are valid while the caller has a reference. Zero is
// no message.
type Ref uintptr

type header struct {
	expiresAt      int64 // in a free block, the next free block
	references     atomic.Int32
	span           uint32
	propertiesSize uint32
	bodySize       uint32
	routeSize      uint16
	home           uint16
}

const headerSize = int(unsafe.Sizeof(header{}))

// The collector neither moves nor frees the memory, so an integer can stand for it.
func (m Ref) header() *header { return *(**header)(unsafe.Pointer(&m)) }

func (m Ref) bytes(offset, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(m.header()), headerSize+offset)), size)
}

// Route returns the exchange and the routing key, each after a byte with its length.
func (m Ref) Route() []byte { return m.bytes(0, int(m.header().routeSize)) }

// Key returns the routing key.
func (m Ref) Key() []byte {
	route := m.Route()
	return route[2+int(route[0]):]
}

// Properties returns the encoded properties.
func (m Ref) Properties() []byte {
	h := m.header()
	return m.bytes(int(h.routeSize), int(h.propertiesSize))
}

// Body returns the body, which the publisher's core fills before it shares the message.
func (m Ref) Body() []byte {
	h := m.header()
	return m.bytes(int(h.routeSize)+int(h.propertiesSize), int(h.bodySize))
}

// Size returns the bytes that the message takes, header included.
func (m Ref) Size() int {
	h := m.header()
	return headerSize + int(h.routeSize) + int(h.propertiesSize) + int(h.bodySize)
}

// Home returns the number of the heap that made the message.
func (m Ref) Home() int { return int(m.header().home) }

// ExpiresAt returns the Unix time in nanoseconds after which the message must
// not be delivered, or zero for never.
func (m Ref) ExpiresAt() int64 { return m.header().expiresAt }

// SetExpiresAt sets that time, before the message is shared.
func (m Ref) SetExpiresAt(unixNano int64) { m.header().expiresAt = unixNano }

// Retain adds n references to the one that the caller has.
func (m Ref) Retain(n int) { m.header().references.Add(int32(n)) }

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
//	+--------+---+----------+---+-----+------------+------------+------+
//	| header | n | exchange | n | key | blind keys | properties | body |
//	+--------+---+----------+---+-----+------------+------------+------+
//	         '-------- route ---------'
//
// The properties are the bytes that the publisher sent. The blind keys are
// routing keys that no consumer may see, each after a byte with its length.
// A Ref and the slices that its methods return are valid while the caller has a
// reference. Zero is no message.
type Ref uintptr

// Traits are what the engine must know of a message's properties, whatever
// their encoding. With no more than four fields, the compiler keeps them in registers.
type Traits struct {
	// TTL is how many milliseconds the message may wait in a queue, if HasTTL.
	TTL        int64
	HasTTL     bool
	Persistent bool
	Priority   uint8
}

type header struct {
	ttl            int64 // in a free block, the next free block
	references     atomic.Int32
	heap           uint32 // see [releasedBits]; only its home touches it
	propertiesSize uint32
	bodySize       uint32
	routeSize      uint16 // with the blind keys
	shownSize      uint16 // of the route, without them
	home           uint8
	priority       uint8
	marks          marks
	past           Past
}

type marks uint8

const (
	isPersistent marks = 1 << iota
	hasTTL
)

func marksOf(t Traits) (m marks) {
	if t.Persistent {
		m |= isPersistent
	}
	if t.HasTTL {
		m |= hasTTL
	}
	return m
}

// MaxRouteSize bounds a message's route and blind keys together.
const MaxRouteSize = 1<<16 - 1

const headerSize = int(unsafe.Sizeof(header{}))

// The collector neither moves nor frees the memory, so an integer can stand for it.
func (m Ref) header() *header { return *(**header)(unsafe.Pointer(&m)) }

func (m Ref) bytes(offset, size int) []byte {
	return m.loose(offset, size)[:size:size]
}

// loose is bytes with spare capacity. The array stands in for [unsafe.Slice], whose checks cost more than a short copy.
func (m Ref) loose(offset, size int) []byte {
	return (*[1 << 33]byte)(unsafe.Add(unsafe.Pointer(m.header()), headerSize+offset))[: size : size+readSlack]
}

// Route returns the exchange and the routing key, each after a byte with its length.
func (m Ref) Route() []byte { return m.bytes(0, int(m.header().shownSize)) }

// Exchange returns the name of the exchange that the message was published to.
func (m Ref) Exchange() []byte {
	route := m.Route()
	return route[1 : 1+int(route[0])]
}

// Key returns the routing key.
func (m Ref) Key() []byte {
	route := m.Route()
	return route[2+int(route[0]):]
}

// BlindKeys returns the blind keys as they are encoded.
func (m Ref) BlindKeys() []byte { return m.bytes(0, int(m.header().routeSize))[len(m.Route()):] }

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

// Parts returns the route, the properties and the body. Each has spare capacity, which
// may be read, so that it can be copied in whole chunks, and must not be written.
func (m Ref) Parts() (route, properties, body []byte) {
	h := m.header()
	shown, propertiesAt, propertiesSize, bodySize := int(h.shownSize), int(h.routeSize), int(h.propertiesSize), int(h.bodySize)
	return m.loose(0, shown), m.loose(propertiesAt, propertiesSize), m.loose(propertiesAt+propertiesSize, bodySize)
}

// Size returns the bytes that the message takes, header included.
func (m Ref) Size() int {
	h := m.header()
	return headerSize + int(h.routeSize) + int(h.propertiesSize) + int(h.bodySize)
}

// BodySize returns the size of the body.
func (m Ref) BodySize() int { return int(m.header().bodySize) }

// Home returns the number of the heap that made the message.
func (m Ref) Home() int { return int(m.header().home) }

// Traits returns the message's traits.
func (m Ref) Traits() Traits {
	h := m.header()
	return Traits{h.ttl, h.marks&hasTTL != 0, h.marks&isPersistent != 0, h.priority}
}

// SetTraits sets them, before the message is shared.
func (m Ref) SetTraits(t Traits) {
	h := m.header()
	h.ttl, h.marks, h.priority = t.TTL, marksOf(t), t.Priority
}

// A Past is what the broker has done to a message, where its headers cannot be trusted to say.
type Past uint8

const (
	// Died says that the broker, not a client, wrote the headers that record its deaths.
	Died Past = 1 << iota
	// Rekeyed says that its routing keys were replaced, so that its CC header no longer adds any.
	Rekeyed
	// Restored says that it comes from another broker, which keeps it if a queue has no room.
	Restored
)

// Past returns the message's past.
func (m Ref) Past() Past { return m.header().past }

// SetPast sets it, before the message is shared.
func (m Ref) SetPast(past Past) { m.header().past = past }

// IsShared reports whether anyone has a reference beside the caller's, or has had one. It is only a hint.
func (m Ref) IsShared() bool { return m.header().references.Load() > 1 }

// Retain adds n references to the one that the caller has.
func (m Ref) Retain(n int) { m.header().references.Add(int32(n)) }

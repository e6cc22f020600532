package link

import (
	"math/bits"
	"sync"
)

// Payloads are used again in sizes of 2^smallestBits to 2^largestBits bytes.
const smallestBits, largestBits = 10, 22

var (
	spare [largestBits + 1]sync.Pool
	// boxes are empty, and spare the allocation of a slice's header each time that it enters a pool.
	boxes = sync.Pool{New: func() any { return new([]byte) }}
)

// Recycles reports whether whoever has a topic's payload last gives it to [Recycle].
// Those that carry messages do, so its senders and receivers keep no part of one.
func (t Topic) Recycles() bool { return t == Queues || t == Replication }

// Grow returns the payload, which may be nil, with room for so many more bytes. It takes over the one that it is given.
func Grow(payload []byte, more int) []byte {
	size := len(payload) + more
	if size <= cap(payload) {
		return payload
	}
	grown := append(take(size), payload...)
	Recycle(payload)
	return grown
}

func take(size int) []byte {
	class := max(bits.Len(uint(size-1)), smallestBits)
	if class > largestBits {
		return make([]byte, 0, size+size/64)
	}
	box, _ := spare[class].Get().(*[]byte)
	if box == nil {
		return make([]byte, 0, 1<<class)
	}
	payload := *box
	*box = nil
	boxes.Put(box)
	return payload
}

// Recycle takes over a payload that is no longer needed.
func Recycle(payload []byte) {
	if class := bits.Len(uint(cap(payload))) - 1; class >= smallestBits && class <= largestBits {
		box := boxes.Get().(*[]byte)
		*box = payload[:0]
		spare[class].Put(box)
	}
}

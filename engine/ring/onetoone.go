// Package ring has the engine's first-in, first-out containers: [OneToOne]
// between two cores, and [Deque] and [Blocks] within one.
package ring

import "sync/atomic"

// Pad keeps fields that different cores write on different cache lines. It is
// two lines long, since x86 prefetches lines in pairs and some ARM cores have
// 128-byte ones.
type Pad [128]byte

// OneToOne is a bounded ring with one producer and one consumer, neither of
// which ever waits. Both work in batches, so the cores trade the cache lines
// of the two positions once for a batch rather than once for an item.
//
// A slot keeps its item until the producer overwrites or wipes it: if the consumer
// cleared it, that would take its line away from the producer.
type OneToOne[T any] struct {
	slots []T
	_     Pad

	written  uint64 // the producer's: items pushed, published or not
	headSeen uint64 // the producer's: head, when the ring last looked full
	wiped    uint64 // the producer's: head, at the last wipe
	_        Pad

	tail atomic.Uint64 // items published; its store releases their slots to the consumer
	_    Pad

	head atomic.Uint64 // items consumed; its store releases their slots to the producer
	_    Pad
}

// NewOneToOne returns a ring whose capacity is a power of two.
func NewOneToOne[T any](capacity int) *OneToOne[T] {
	if capacity <= 0 || capacity&(capacity-1) != 0 {
		panic("ring: capacity is not a power of two")
	}
	return &OneToOne[T]{slots: make([]T, capacity)}
}

// Full reports to the producer whether a push would fail.
func (r *OneToOne[T]) Full() bool {
	if r.written-r.headSeen < uint64(len(r.slots)) {
		return false
	}
	r.headSeen = r.head.Load()
	return r.written-r.headSeen == uint64(len(r.slots))
}

// Push adds an item to a ring that is not full. The consumer sees it after [OneToOne.Publish].
func (r *OneToOne[T]) Push(item *T) {
	r.slots[r.written&uint64(len(r.slots)-1)] = *item
	r.written++
}

// Publish shows the consumer all that was pushed.
func (r *OneToOne[T]) Publish() { r.tail.Store(r.written) }

// Wipe has the producer clear the slots of consumed items, so that what they point
// to can be collected. It reports whether that left no item in the ring.
func (r *OneToOne[T]) Wipe() (empty bool) {
	size, head := uint64(len(r.slots)), r.head.Load()
	// The slots of items before that have been used again.
	from := max(r.wiped+size, r.written) - size
	start, count := from&(size-1), head-from
	beforeWrap := min(count, size-start)
	clear(r.slots[start:][:beforeWrap])
	clear(r.slots[:count-beforeWrap])
	r.wiped = head
	return head == r.written
}

// Peek returns to the consumer the oldest published items: all of them, or
// those before the ring wraps. They stay valid until [OneToOne.Consume].
func (r *OneToOne[T]) Peek() []T {
	head := r.head.Load()
	start := head & uint64(len(r.slots)-1)
	return r.slots[start:min(start+r.tail.Load()-head, uint64(len(r.slots)))]
}

// Consume gives the slots of the n oldest items back to the producer.
func (r *OneToOne[T]) Consume(n int) { r.head.Add(uint64(n)) }

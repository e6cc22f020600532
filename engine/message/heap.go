package message

import (
	"fmt"
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// MaxSize bounds a message's route, properties and body together.
	MaxSize = 1<<30 - headerSize

	// spanBytes is the size of a span, unless one block is larger.
	spanBytes = 256 << 10

	// readSlack bytes can be read after any block.
	readSlack = 16

	// Block sizes rise by 16 bytes up to 256, and then in eight steps to each
	// doubling, so a block wastes at most an eighth of itself.
	classCount = 16 + 8*(30-8)
)

func classOf(size int) (class, blockSize int) {
	shift := 4
	if size > 256 {
		shift = bits.Len(uint(size-1)) - 4
	}
	steps := (size - 1) >> shift
	return 8*(shift-4) + steps, (steps + 1) << shift
}

// A span is one mapping, cut into blocks of one size.
type span struct {
	start            unsafe.Pointer
	size             int
	index            uint32 // in Heap.spans
	class, blockSize int
	used, capacity   int
	free             Ref // blocks that came back, newest first
	fresh            Ref // blocks never used, whose pages are not resident yet
	idle             bool
	prev, next       *span // among the spans of its class that have room
}

// A Heap makes and takes back the messages of one core, which alone may call it.
type Heap struct {
	home      uint8
	withRoom  [classCount]*span
	spans     []*span
	vacant    []uint32 // indexes of spans that are nil
	mapped    int
	live      int
	used      int
	unmapping sync.WaitGroup
}

// NewHeap returns an empty heap whose messages give that number as their home.
func NewHeap(home int) *Heap { return &Heap{home: uint8(home)} }

// Live returns the number of messages that have not come back.
func (h *Heap) Live() int { return h.live }

// Used returns the bytes of those messages.
func (h *Heap) Used() int { return h.used }

// Mapped returns the bytes of address space that the heap holds.
func (h *Heap) Mapped() int { return h.mapped }

// New returns a message with one reference, and a body that the caller must fill.
// The route is as [Ref.Route] returns it, followed by any blind keys.
func (h *Heap) New(route, properties []byte, bodySize int) (Ref, error) {
	size := len(route) + len(properties) + bodySize
	if size > MaxSize {
		return 0, fmt.Errorf("a message of %d bytes is larger than %d", size, MaxSize)
	}
	class, blockSize := classOf(headerSize + size)
	s := h.withRoom[class]
	if s == nil {
		var err error
		if s, err = h.grow(class, blockSize); err != nil {
			return 0, err
		}
	}
	m := s.free
	if m != 0 {
		s.free = Ref(m.header().ttl)
	} else {
		m = s.fresh
		s.fresh += Ref(blockSize)
	}
	s.idle = false
	if s.used++; s.used == s.capacity {
		h.unlink(s)
	}
	h.live, h.used = h.live+1, h.used+blockSize

	// A plain store: no other core can see the message yet, and an atomic one
	// would wait for the cache line.
	fields := m.header()
	*(*int32)(unsafe.Pointer(&fields.references)) = 1
	fields.heap, fields.home = s.index<<releasedBits, h.home
	m.SetTraits(Traits{})
	m.SetPast(0)
	fields.routeSize, fields.propertiesSize, fields.bodySize = uint16(len(route)), uint32(len(properties)), uint32(bodySize)
	keyAt := 1 + int(route[0])
	fields.shownSize = uint16(keyAt + 1 + int(route[keyAt]))
	copy(m.loose(0, len(route)), route)
	copy(m.loose(len(route), len(properties)), properties)
	return m, nil
}

// A header has, below the index of its span, a count of releases that its references still include.
// All releases come to one core, so that saves a fan-out an atomic write for each delivery.
const (
	releasedBits = 8
	mostReleased = 1<<releasedBits - 1
)

// ReleaseShared drops one reference if that is quick, as it is for most of a fan-out's, and reports whether it did.
// Only the message's own core may call it.
func (m Ref) ReleaseShared() bool {
	fields := m.header()
	if released := int32(fields.heap&mostReleased) + 1; released >= min(mostReleased, fields.references.Load()) {
		return false
	}
	fields.heap++
	return true
}

// Release drops one reference to a message of this heap.
func (h *Heap) Release(m Ref) {
	// Only a holder adds references, so none can come once the last holder is here.
	fields := m.header()
	if released := int32(fields.heap&mostReleased) + 1; released != fields.references.Load() {
		if fields.heap++; released == mostReleased {
			fields.heap &^= mostReleased
			fields.references.Add(-mostReleased)
		}
		return
	}
	s := h.spans[fields.heap>>releasedBits]
	fields.ttl, s.free = int64(s.free), m
	if s.used == s.capacity {
		h.link(s)
	}
	s.used--
	h.live, h.used = h.live-1, h.used-s.blockSize
}

func (h *Heap) grow(class, blockSize int) (*span, error) {
	s := &span{class: class, blockSize: blockSize, capacity: max(spanBytes/blockSize, 1)}
	s.size = s.capacity*blockSize + readSlack
	var err error
	s.start, err = unix.MmapPtr(-1, 0, nil, uintptr(s.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("no memory for a message: %w", err)
	}
	s.fresh = Ref(s.start)
	if last := len(h.vacant) - 1; last >= 0 {
		s.index, h.vacant = h.vacant[last], h.vacant[:last]
		h.spans[s.index] = s
	} else {
		s.index, h.spans = uint32(len(h.spans)), append(h.spans, s)
	}
	h.mapped += s.size
	h.link(s)
	return s, nil
}

func (h *Heap) link(s *span) {
	if s.prev, s.next = nil, h.withRoom[s.class]; s.next != nil {
		s.next.prev = s
	}
	h.withRoom[s.class] = s
}

func (h *Heap) unlink(s *span) {
	if s.next != nil {
		s.next.prev = s.prev
	}
	if s.prev != nil {
		s.prev.next = s.next
	} else {
		h.withRoom[s.class] = s.next
	}
}

// Trim gives the kernel back the spans that have stayed empty since the last call.
func (h *Heap) Trim() {
	var idle []*span
	for _, s := range h.spans {
		switch {
		case s == nil:
		case s.idle:
			h.unlink(s)
			h.spans[s.index], h.vacant = nil, append(h.vacant, s.index)
			h.mapped -= s.size
			idle = append(idle, s)
		default:
			s.idle = s.used == 0
		}
	}
	if len(idle) > 0 {
		// Freeing a gigabyte takes the kernel longer than a core may pause.
		h.unmapping.Go(func() { unmap(idle) })
	}
}

// Close frees every message. No core may use one afterwards.
func (h *Heap) Close() {
	h.unmapping.Wait()
	unmap(h.spans)
	h.spans, h.withRoom = nil, [classCount]*span{}
}

func unmap(spans []*span) {
	for _, s := range spans {
		// Cutting a mapping in two fails at vm.max_map_count. Its pages can still go.
		if s != nil && unix.MunmapPtr(s.start, uintptr(s.size)) != nil {
			_ = unix.Madvise(unsafe.Slice((*byte)(s.start), s.size), unix.MADV_DONTNEED)
		}
	}
}

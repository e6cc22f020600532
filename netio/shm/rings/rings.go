// Package rings carries a stream of bytes each way between a broker and a client
// that share memory. It never waits; package shm makes a [net.Conn] of it.
//
// Neither end trusts the mapping. Each keeps its own positions to itself, checks
// the other's before it uses them, and copies bytes out before anyone parses them.
//
// The methods for input and those for output may each have a goroutine of their own.
package rings

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

// The mapping, with words in the host's byte order:
//
//	0       control of the ring to the broker
//	512     control of the ring to the client
//	4096    bytes of the ring to the broker
//	266240  bytes of the ring to the client
const (
	controlBytes = 4096
	// ringBytes holds about one turn of a busy connection, and stays in a core's cache.
	ringBytes = 256 << 10
	// MappingBytes is the memory that a connection takes.
	MappingBytes = controlBytes + 2*ringBytes

	// stepBytes are copied between two stores of a position, so that both ends copy at once.
	stepBytes = 32 << 10
	// resumeBytes must be free for a writer to go on, so that it is not woken for every small read.
	resumeBytes = ringBytes / 2
)

// errCorrupt means that the other end has stored a position that cannot be.
var errCorrupt = errors.New("the shared memory is corrupt")

// A word has two cache lines to itself, since x86 prefetches them in pairs and
// some ARM cores have 128-byte ones.
type word struct {
	atomic.Uint64
	_ [120]byte
}

// control is the shared state of one ring.
//
// Go's atomics are sequentially consistent, on ARM too, and two things rest on that.
// The store of a position releases the bytes before it, which its load acquires.
// And no wake-up is lost: a sleeper stores its flag and then loads the position, while
// the other end stores the position and then loads the flag, so one sees the other.
type control struct {
	tail         word // bytes written, in all
	head         word // bytes read, in all
	readerSleeps word
	writerSleeps word
}

// A ring is one end's view of one direction.
type ring struct {
	*control
	bytes  []byte
	own    uint64 // this end's position, of which the mapping has only a copy
	theirs uint64 // for the writer: the head, when it was last loaded and checked
	_      [128]byte
}

// An End is one side of a connection.
type End struct {
	// Bell is the eventfd by which the client wakes the broker. The caller closes it.
	Bell int

	in, out ring
	mapping []byte
	wake    func() // the other end
}

func newEnd(mapping []byte, broker bool, wake func()) *End {
	controls := (*[2]control)(unsafe.Pointer(&mapping[0]))
	e := &End{mapping: mapping, wake: wake}
	e.in = ring{control: &controls[0], bytes: mapping[controlBytes:][:ringBytes]}
	e.out = ring{control: &controls[1], bytes: mapping[controlBytes+ringBytes:][:ringBytes]}
	if !broker {
		e.in, e.out = e.out, e.in
	}
	return e
}

// Read takes what has arrived, which may be nothing.
func (e *End) Read(b []byte) (n int, err error) {
	r := &e.in
	tail := r.tail.Load()
	if tail-r.own > ringBytes {
		return 0, errCorrupt
	}
	for b = b[:min(len(b), int(tail-r.own))]; n < len(b); {
		copied := copy(b[n:min(n+stepBytes, len(b))], r.bytes[r.own%ringBytes:])
		n, r.own = n+copied, r.own+uint64(copied)
		r.head.Store(r.own)
	}
	if n > 0 && ringBytes-(tail-r.own) >= resumeBytes {
		e.rouse(&r.writerSleeps)
	}
	return n, nil
}

// Write adds as much of b as there is room for, which may be nothing.
func (e *End) Write(b []byte) (n int, err error) {
	r := &e.out
	// The head is loaded only when it matters, which leaves its cache line with the reader.
	if r.room() < len(b) {
		head := r.head.Load()
		if r.own-head > ringBytes {
			return 0, errCorrupt
		}
		r.theirs = head
	}
	for b = b[:min(len(b), r.room())]; n < len(b); {
		copied := copy(r.bytes[r.own%ringBytes:], b[n:min(n+stepBytes, len(b))])
		n, r.own = n+copied, r.own+uint64(copied)
		r.tail.Store(r.own)
	}
	if n > 0 {
		e.rouse(&r.readerSleeps)
	}
	return n, nil
}

func (r *ring) room() int { return ringBytes - int(r.own-r.theirs) }

func (e *End) rouse(sleeps *word) {
	if sleeps.Load() != 0 && sleeps.Swap(0) != 0 {
		e.wake()
	}
}

// Readable reports whether [End.Read] would return bytes or an error.
func (e *End) Readable() bool { return e.in.tail.Load() != e.in.own }

// Writable reports whether a writer that found the ring full should try again.
func (e *End) Writable() bool {
	unread := e.out.own - e.out.head.Load()
	return unread <= ringBytes-resumeBytes || unread > ringBytes
}

// WakeOnInput asks the other end for one wake-up when it writes, or takes that
// back. After asking, look at [End.Readable] once more before sleeping.
func (e *End) WakeOnInput(on bool) { e.in.readerSleeps.set(on) }

// WakeOnRoom is the same for [End.Writable].
func (e *End) WakeOnRoom(on bool) { e.out.writerSleeps.set(on) }

func (w *word) set(on bool) {
	if on {
		w.Store(1)
	} else if w.Load() != 0 {
		w.Store(0)
	}
}

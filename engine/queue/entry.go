package queue

import (
	"unsafe"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

// Flags are facts about an entry or a delivery.
type Flags uint8

const (
	// Persistent marks an arriving message that its publisher wants kept. In a
	// lane or a delivery, it marks one that is logged.
	Persistent Flags = 1 << iota
	// HasTTL marks an arriving message that has a TTL of its own.
	HasTTL

	// Redelivered marks a delivery of a message that a client may have seen.
	Redelivered
	// Counted marks a delivery that took a place in its consumer's [SharedLimit].
	Counted
	// WithReturns marks a delivery whose number says how often it has come back.
	WithReturns
	// WithOffset marks a delivery whose number is its offset in a stream.
	WithOffset

	// replaced marks a held entry whose message is not the one on the disk.
	replaced
)

// An Entry is a message's place in a queue. It has no pointers, and repeats what
// the queue needs to know of the message, whose memory is often in another core's cache.
type Entry struct {
	Message        message.Ref
	seq            uint64
	time           int64 // as in [store.Item]
	Size, BodySize uint32
	Home           uint8
	Flags          Flags
	position       uint8 // in the batch that it arrived with
}

const entryBytes = int(unsafe.Sizeof(Entry{}))

// Fill makes the entry with which a message arrives.
func (e *Entry) Fill(m message.Ref) {
	traits, size, bodySize, home := m.Traits(), m.Size(), m.BodySize(), m.Home()
	var flags Flags
	if traits.Persistent {
		flags |= Persistent
	}
	if traits.HasTTL {
		flags |= HasTTL
	}
	e.Message, e.Size, e.BodySize, e.Home, e.Flags = m, uint32(size), uint32(bodySize), uint8(home), flags
}

// set copies an entry field by field. An assignment would read it in 16-byte
// pieces, and stall until the narrower stores that have just built it retire.
func (e *Entry) set(from *Entry) {
	e.Message, e.seq, e.time = from.Message, from.seq, from.time
	e.Size, e.BodySize, e.Home, e.Flags = from.Size, from.BodySize, from.Home, from.Flags
}

func (e *Entry) isLogged() bool { return e.Flags&Persistent != 0 }

// transience is 0 for an entry that is logged, and else 1.
func (e *Entry) transience() int { return int(^e.Flags & Persistent) }

const (
	// chunkEntries share one note of their earliest time.
	chunkEntries = 128
	// chunkCost is the work of looking through them, in bytes moved.
	chunkCost = 512
)

// A run is entries in order of their numbers. One that has expired out of turn
// stays as a hole, with no message, until those before it have gone; the first
// is never a hole.
type run struct {
	entries ring.Blocks[Entry]
	first   uint64           // how many have left
	dues    ring.Deque[mark] // of the chunks that have entries with a time
}

type mark struct {
	chunk uint64
	due   int64
}

func (r *run) len() int { return r.entries.Len() }

func (r *run) push(pool *ring.Pool[Entry], e *Entry, expires bool) {
	if expires {
		chunk := (r.first + uint64(r.len())) / chunkEntries
		if n := r.dues.Len(); n > 0 && r.dues.At(n-1).chunk == chunk {
			r.dues.At(n - 1).due = min(r.dues.At(n-1).due, e.time)
		} else {
			r.dues.Push(mark{chunk, e.time})
		}
	}
	r.entries.Push(pool, *e)
}

// skipHoles removes the holes at the start, and returns how many.
func (r *run) skipHoles(pool *ring.Pool[Entry]) (n int) {
	for ; r.len() > 0 && r.entries.At(0).Message == 0; n++ {
		r.entries.Pop(pool)
	}
	r.first += uint64(n)
	for r.dues.Len() > 0 && (r.len() == 0 || r.dues.At(0).chunk < r.first/chunkEntries) {
		r.dues.Pop()
	}
	return n
}

// sweep offers take the entries that are due, in order, until it declines one, and
// leaves holes for those taken. It returns no later than the earliest time left.
// The entries from orderedSeq on are in order of time too. It adds its work to
// spent, and stops when that is a turn's.
func (r *run) sweep(now int64, orderedSeq uint64, spent *int, take func(*Entry) bool) (next int64) {
	next = store.Never
	for i := range r.dues.Len() {
		m := r.dues.At(i)
		start := int(max(m.chunk*chunkEntries, r.first) - r.first)
		if m.due <= now {
			if *spent += chunkCost; *spent >= queueTurnBytes {
				return now
			}
			due := int64(store.Never)
			end := min(int((m.chunk+1)*chunkEntries-r.first), r.len())
			for at := start; at < end; at++ {
				switch e := r.entries.At(at); {
				case e.Message == 0:
				case e.time > now:
					due = min(due, e.time)
				case take(e):
					e.Message = 0
				default:
					return now
				}
			}
			m.due = due
		}
		// Looking at an entry may miss the cache, so a long run does it ever more rarely.
		if next = min(next, m.due); i&(i+1) == 0 && m.due != store.Never && r.entries.At(start).seq >= orderedSeq {
			break
		}
	}
	return next
}

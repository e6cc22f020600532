// Package queue is the state machine of a queue: which message goes to which
// consumer, and what becomes of it afterwards.
//
// Every kind of queue is made of lanes, which keep messages in order whether
// they are in memory, in the log or in segments. A plain queue has one, a
// priority queue one for each priority, and a delay one for each span of time.
//
// The queues of a core share a [Core] and belong to that core's thread. They do
// no I/O: the clock, the store and the way to consumers are passed in. Every
// message that enters is released exactly once, provided that every delivery
// and [Letter] is settled exactly once, even after its consumer or queue is gone.
package queue

import (
	"container/list"
	"iter"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

// What one turn may do, so that no queue starves the rest or the sockets.
const (
	queueTurnBytes = 256 << 10
	coreTurnBytes  = 1 << 20
	discardsInTurn = 4096
	// DeliveryTurnBytes is also the most that is read from a publisher in a turn, so that a queue with a backlog keeps up.
	DeliveryTurnBytes = 512 << 10
)

// A Host is the rest of the engine, as queues see it.
type Host interface {
	// Deliver takes messages to a consumer, and keeps no hold of the slice. It may call Credit.
	Deliver(c *Consumer, deliveries []Delivery, bytes int)
	// Release takes back one reference to a message from that heap.
	Release(m message.Ref, home int)
	// Load makes a message that comes back from the disk.
	Load(m *message.Stored) (message.Ref, error)
	// Ended says that a consumer has been cancelled, since its next message cannot be read or its replica no longer leads.
	Ended(c *Consumer)
	// Unused says that a queue's lease has run out.
	Unused(q *Queue)
	// IsDiskLow reports whether free disk space is below its limit on any node that has a queue's messages.
	IsDiskLow(q *Queue) bool
}

// A Core is what the queues of one core share.
type Core struct {
	host    Host
	clock   *clock.Clock
	disk    *store.Core
	dialect message.Dialect
	memory  Memory

	pool      ring.Pool[Entry]
	runnable  ring.Deque[*Queue]
	throttled []*Queue // wait for the core's held bytes to fall
	letters   ring.Deque[Letter]
	garbage   ring.Deque[garbage]

	arriving, committed, leaving [BatchSize]Entry // working memory

	// Deliveries to one consumer, which the host gets together before the queue returns or calls anything else.
	outgoing      [BatchSize]Delivery
	outgoingCount int
	outgoingBytes int
	outgoingTo    *Consumer

	heldBytes     int
	throttledAll  bool // even the queues that could drop what waits
	residentBytes int
	holding       ring.Deque[*lane] // those that may have resident bytes
	loads         int
	loadingBytes  int
	reliefWaits   bool // nothing can be paged out until a load ends
	awaitingLoad  ring.Deque[awaitedLoad]
	ahead         list.List // of the cursors that have items, in the order of their loads
	aheadBytes    int

	settling    []*lane // have a run of settled numbers to record
	generation  uint64
	logging     []*lane // have messages in this generation of the log
	retiring    []retirement
	closedLanes int // since those two lists last dropped them
	retireSent  bool
	afterSync   ring.Deque[syncWaiter]
}

type syncWaiter struct {
	batch uint64
	then  func()
}

// NewCore returns a core with no queues.
func NewCore(host Host, clock *clock.Clock, disk *store.Core, dialect message.Dialect, memory Memory) *Core {
	return &Core{host: host, clock: clock, disk: disk, dialect: dialect, memory: memory}
}

// Run gives queues their turn.
func (c *Core) Run() {
	for done, _ := c.disk.Done(); c.afterSync.Len() > 0 && c.afterSync.At(0).batch <= done; {
		c.afterSync.Pop().then()
	}
	if c.mayUnthrottle() {
		c.unthrottle()
	}
	budget := coreTurnBytes
	for n := c.runnable.Len(); n > 0 && budget > 0; n-- {
		q := c.runnable.Pop()
		q.scheduled = false
		budget -= q.Step()
	}
	c.collectGarbage()
	c.relieve()
	c.retire()
}

// Busy reports whether [Core.Run] or [Core.Flush] has work.
func (c *Core) Busy() bool {
	return c.runnable.Len() > 0 || c.garbage.Len() > 0 || len(c.settling) > 0 || c.mustRetire() ||
		c.mustRelieve() && !c.reliefWaits || c.mayUnthrottle()
}

// Flush hands the store what the turn has done.
func (c *Core) Flush() {
	for _, l := range c.settling {
		l.isSettling = false
		l.recordSettled()
	}
	clear(c.settling)
	c.settling = c.settling[:0]
	if c.disk.Flush(); c.disk.Generation() != c.generation {
		c.noteRoll()
	}
}

// WhenSynced calls then once all that has been logged is durable, and never if the store fails.
func (c *Core) WhenSynced(then func()) { c.afterSync.Push(syncWaiter{c.disk.Barrier(), then}) }

// Disk returns the core's end of the store.
func (c *Core) Disk() *store.Core { return c.disk }

func (c *Core) release(e *Entry) { c.host.Release(e.Message, int(e.Home)) }

// garbage is entries that are purged, and not yet released.
type garbage struct {
	run   ring.Blocks[Entry]
	loose ring.Deque[Entry]
}

func (g *garbage) isEmpty() bool { return g.run.Len()+g.loose.Len() == 0 }

func (c *Core) collectGarbage() {
	for range discardsInTurn {
		if c.garbage.Len() == 0 {
			return
		}
		g := c.garbage.At(0)
		if g.loose.Len() > 0 {
			c.release(g.loose.At(0))
			g.loose.Pop()
		} else if e := g.run.Pop(&c.pool); e.Message != 0 {
			c.release(&e)
		}
		if g.isEmpty() {
			c.garbage.Pop()
		}
	}
}

// Stop records that the core has stopped in good order, with these queues. Only
// messages that were in fact delivered then come back marked as redelivered.
func (c *Core) Stop(queues iter.Seq[*Queue]) {
	c.Flush()
	anything := false
	for q := range queues {
		for _, l := range q.lanes {
			if l != nil && q.Durable && l.count+l.held.count > 0 {
				anything = true
				c.disk.LogDelivered(l.id, l.deliveredSeq)
			}
		}
	}
	if anything {
		c.disk.LogClean()
	}
}

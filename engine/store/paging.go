package store

import "time"

// The methods in this file ask the pager for something. It does them in order.

func (c *Core) ask(task func()) { c.tasks = append(c.tasks, task) }

// Spill adds items to a lane's segments, and takes them over. Their numbers are
// above those of all before. A segment is closed at segmentBytes; zero is the usual size.
func (c *Core) Spill(lane LaneID, items *Items, segmentBytes int64) {
	size, awaits := int64(items.Size()), c.moved[lane]
	c.spilledBytes.Add(size)
	c.ask(func() {
		c.pager.spill(lane, items.encoded, segmentBytes, awaits)
		c.pager.takenBytes += size
		items.Free()
	})
}

// PageOut says that a run of spilled messages is no longer in memory, so that loads bring it back.
func (c *Core) PageOut(lane LaneID, from, count uint64) {
	c.ask(func() { c.pager.lanes[lane].pageOut(from, from+count) })
}

// Settle says that a run of spilled messages is gone.
func (c *Core) Settle(lane LaneID, from, count uint64) {
	c.ask(func() { c.pager.update(lane, func(l *backlog) { l.remove(from, from+count, nil) }) })
}

// Purge says that the messages below a number are gone, but for those kept, which are in order.
func (c *Core) Purge(lane LaneID, below uint64, kept []uint64) {
	c.ask(func() { c.pager.update(lane, func(l *backlog) { l.remove(0, below, kept) }) })
}

// A Load is a request for items, and its answer.
type Load struct {
	Lane LaneID
	// Kind says which items are wanted.
	Kind LoadKind
	// Bytes is about how much is wanted. Blocks come whole.
	Bytes     int
	From      uint64
	Time      int64
	End, Skip uint64

	// Items are in order, and the receiver frees them.
	Items *Items
	// Due is no later than the earliest time among the items that are still paged out.
	Due int64
	Err error
}

// A LoadKind is a way to choose items.
type LoadKind uint8

// The kinds of load.
const (
	// LoadNext pages in the oldest items that are paged out.
	LoadNext LoadKind = iota
	// LoadDue pages in some of those that are due by Time, or finds that there are none.
	LoadDue
	// LoadCopies reads, and leaves as they are, the first items from both From and Time on.
	LoadCopies
	// LoadPeek reads, and leaves as they are, items that are paged out, from From up to
	// End. It first passes over Skip of them, and leaves there how many it could not.
	LoadPeek
)

// Load asks for items, and calls then on the core's thread.
func (c *Core) Load(load *Load, then func()) {
	c.ask(func() {
		c.pager.load(load)
		c.post(then)
	})
}

// Retention says how much of a stream to keep. A negative limit is none.
type Retention struct {
	Bytes int64
	Age   time.Duration
}

// Retain drops a lane's oldest segments, never the newest, until the rest are
// within the limits. It gives then the first number left, the bytes of the
// bodies that were dropped, and when to ask again.
func (c *Core) Retain(lane LaneID, limits Retention, now int64, then func(first uint64, droppedBytes, again int64)) {
	c.ask(func() {
		first, droppedBytes, again := uint64(0), int64(0), int64(Never)
		c.pager.update(lane, func(l *backlog) { first, droppedBytes, again = l.retain(limits, now) })
		c.post(func() { then(first, droppedBytes, again) })
	})
}

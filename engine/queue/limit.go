package queue

import "slices"

const (
	// spareHeldBytes may be unsettled in any queue of a core that is past its share, so that a consumer that settles its
	// messages goes on. Many queues can fill memory that way, and then it is one message, if theirs are below smallBytes.
	spareHeldBytes = 1 << 20
	smallBytes     = 64 << 10
	// mostHeld keeps slots within their bits, with room for the letters that a step can add.
	mostHeld = 1<<slotBits - 1<<spareBits - 1<<20
	// A queue's letters may take mostLetterBytes before it stops making more.
	mostLetterBytes = 4 << 20
	// excessMessages beyond its limit may wait on the disk to be dropped.
	excessMessages = 1 << 14
	excessBytes    = 16 << 20
)

// over reports whether the queue would be over a limit with that much more in it.
func (q *Queue) over(messages, bodyBytes int64) bool {
	return q.MaxLength != None && int64(q.count)+messages > q.MaxLength || q.MaxBytes != None && q.bodyBytes+bodyBytes > q.MaxBytes
}

func (q *Queue) dropsHead() bool { return q.Overflow == DropHead && q.Kind.expires() }

func (q *Queue) mustTrim() bool { return q.over(0, 0) && q.dropsHead() }

// lettersFull reports whether the queue must make no more letters for now.
func (q *Queue) lettersFull() bool { return q.letterBytes > mostLetterBytes || q.restrained }

// holdsTooMuch reports whether the queue must deliver nothing until messages are
// settled. Those cannot be paged out, so this is what bounds them.
func (q *Queue) holdsTooMuch() bool {
	c := q.core
	if c.heldBytes <= c.memory.HeldBytes {
		return q.heldCount >= mostHeld
	}
	if q.hasSpareRoom() {
		return false
	}
	if !q.throttled {
		q.throttled, c.throttled = true, append(c.throttled, q)
	}
	c.throttledAll = c.throttledAll || c.holdsTheMost()
	return true
}

func (q *Queue) hasSpareRoom() bool {
	if !q.isCrammed() {
		return q.heldBytes <= spareHeldBytes
	}
	// [Queue.offer] judges what arrives in an empty queue.
	return q.heldCount == 0 && (q.count == 0 || q.bodyBytes < int64(q.count)*smallBytes)
}

// isCrammed reports whether the queue may have only one small message unsettled. One that
// could drop the others while they wait keeps its spare room for longer.
func (q *Queue) isCrammed() bool {
	c := q.core
	if c.memory.Pressure != Crammed || c.heldBytes <= c.memory.HeldBytes {
		return false
	}
	limited := (q.MaxLength != None || q.MaxBytes != None) && q.dropsHead()
	return !limited && !q.timed || c.holdsTheMost()
}

func (c *Core) holdsTheMost() bool { return c.heldBytes > 3*c.memory.HeldBytes }

// mayUnthrottle reports whether the held bytes have fallen below a mark that a queue was throttled at.
func (c *Core) mayUnthrottle() bool {
	return len(c.throttled) > 0 && (c.heldBytes <= c.memory.HeldBytes || c.throttledAll && !c.holdsTheMost())
}

func (c *Core) unthrottle() {
	for _, q := range c.throttled {
		q.throttled = false
		q.schedule()
	}
	c.throttled, c.throttledAll = nil, false
}

// DiskIsBehind reports whether a publisher has outrun the disk with its messages
// for this queue, which were logged or not.
func (q *Queue) DiskIsBehind(logged bool) bool {
	c := q.core
	if logged && c.disk.LogCongested() {
		return true
	}
	if c.memory.Pressure < Overrun || c.residentBytes <= 2*c.memory.ResidentBytes {
		return false
	}
	return slices.ContainsFunc(q.lanes, func(l *lane) bool { return l != nil && l.isLarge() })
}

// IsBehind reports whether publishers have outrun the queue's own work of dropping and forwarding.
func (q *Queue) IsBehind() bool {
	if q.Passive() {
		return false
	}
	return q.replica.isFull() || q.letterBytes > mostLetterBytes && !q.closed || q.mustTrim() && q.over(-excessMessages, -excessBytes) || q.Kind == Delay && q.isDelayBehind()
}

// Holds reports whether the queue has any message that it could be behind with.
func (q *Queue) Holds() bool { return q.count+q.heldCount > 0 }

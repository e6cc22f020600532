package queue

import (
	"slices"

	"github.com/lepusmq/lepus/engine/store"
)

// A retirement is a lane whose messages below a number may be in the log before the current one.
type retirement struct {
	lane *lane
	end  uint64
}

func (c *Core) noteRoll() {
	c.generation, c.retireSent = c.disk.Generation(), false
	for _, l := range c.logging {
		l.isLogging, c.retiring = false, append(c.retiring, retirement{l, l.nextSeq})
	}
	clear(c.logging)
	c.logging = c.logging[:0]
}

// noteClosed has the lists of logged lanes let go of closed queues, once those may be a fair share of them.
func (c *Core) noteClosed(q *Queue) {
	if c.closedLanes += len(q.lanes); 4*c.closedLanes > len(c.logging)+len(c.retiring) {
		c.closedLanes = 0
		c.logging = slices.DeleteFunc(c.logging, func(l *lane) bool { return l.queue.closed })
		c.retiring = slices.DeleteFunc(c.retiring, func(r retirement) bool { return r.lane.queue.closed })
	}
}

func (c *Core) mustRetire() bool {
	return c.disk.MustRetire() && !c.retireSent && !c.disk.PagerCongested()
}

// retire moves to the segments, a little in each turn, what is still alive in the old log.
func (c *Core) retire() {
	for budget := pagingTurnBytes; budget > 0 && c.mustRetire(); budget -= entryBytes {
		last := len(c.retiring) - 1
		if last < 0 {
			// A message that has moved between lanes must be safe in its new one first.
			c.retireSent = true
			c.WhenSynced(c.disk.Retire)
			return
		}
		// The numbers of a replica that has been wiped have started again.
		l := c.retiring[last].lane
		if end := min(c.retiring[last].end, l.nextSeq); l.spilledSeq < end && !l.queue.closed {
			budget -= l.spill(end)
		} else {
			c.retiring[last], c.retiring = retirement{}, c.retiring[:last]
		}
	}
}

// Restore gives an open queue a lane that the store has recovered.
func (q *Queue) Restore(r *store.Recovered) {
	if r.ID.Lane == store.LedgerLane {
		q.Replicate(false)
		q.replica.Minutes = r.Minutes
		return
	}
	l := q.lane(r.ID.Lane)
	l.nextSeq, l.spilledSeq, l.returns, l.count = r.EndSeq, r.EndSeq, r.Returns, int(r.Count)
	if q.replica != nil {
		q.replica.NextSeq = max(q.replica.NextSeq, r.EndSeq)
		l.track()
	}
	// The numbers that transient messages had beyond the end are given out again.
	l.deliveredSeq, l.orderedSeq = min(r.Delivered, r.EndSeq), r.EndSeq
	if l.isAside {
		q.retryLater()
	} else {
		q.count, q.bodyBytes = q.count+l.count, q.bodyBytes+r.BodyBytes
	}
	if q.Kind == Stream {
		q.stream.firstSeq, q.stream.committed = r.FirstSeq, r.EndSeq
		q.retain()
		return
	}
	l.paged, l.pagedSeq, l.pagedDue = l.count, r.FirstSeq, r.Due
	q.noteDue(r.Due)
	q.schedule()
}

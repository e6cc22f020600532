package queue

import (
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

// A Replica is the part of a queue that keeps it in step with its copies on other nodes.
// It knows nothing of Raft. Its driver takes proposals from it while it leads, and has
// every replica apply those that are committed, in order.
//
// A message enters the lanes only then, so it has the same number everywhere. What leaves
// is decided by the leader, is gone there at once, and is proposed afterwards. So a replica
// may be ahead of its log in two ways, and neither needs undoing:
//
//   - It may lack messages that have left a leader. Taking one away again does nothing.
//   - After a crash, or while it catches up, it may have committed messages beyond those
//     that it has applied. A lane ignores a number that it has passed.
type Replica struct {
	queue *Queue
	// Minutes are what a restart has found in the ledger, if anything.
	Minutes *store.Minutes
	// NextSeq numbers arrivals, in all lanes together. The driver restores it.
	NextSeq uint64

	wake    func()
	leading bool
	guessed bool // the queue's bodyBytes may be wrong

	proposals                 ring.Deque[proposal] // not yet applied
	taken                     int                  // of those, by the driver
	pendingBytes              int                  // of their edits
	pending, pendingBodyBytes int64                // of the messages that they publish
	moving                    ring.Deque[appointment]
	withheld                  []Letter // see [Queue.Restrain]
}

// voidSeq is the number of a held entry that its lane has taken back. Settling it only lets go of the message.
const voidSeq = math.MaxUint64

func (e *Entry) isVoid() bool { return e.seq == voidSeq }

// Replica returns the queue's replica, or nil if it is not replicated.
func (q *Queue) Replica() *Replica { return q.replica }

// Passive reports whether the queue is a replica that does not lead. It then
// refuses what is published, and must be given no consumer and no request.
func (q *Queue) Passive() bool { return q.replica != nil && !q.replica.leading }

// Replicate makes an open queue a replica for good, unless it is one.
// One that leads from the start serves on,
// and its proposals wait for a driver.
func (q *Queue) Replicate(leading bool) {
	if q.replica != nil {
		return
	}
	r := &Replica{queue: q, leading: true, wake: func() {}}
	r.eachLane((*lane).recordSettled)
	if q.replica = r; q.Kind == Delay {
		r.NextSeq = q.delay.usedSeq
	}
	r.eachLane(func(l *lane) {
		r.NextSeq = max(r.NextSeq, l.nextSeq)
		l.track()
		l.eachUnspilled(func(e *Entry) {
			// So that it is known when it leaves. It is in no log, and a restart loses it as promised.
			e.Flags |= Persistent
			l.alive.Add(e.seq)
		})
	})
	if !leading {
		r.Follow()
	}
}

// track has a lane of a replica keep the set of its numbers. A stream's are simply a range.
func (l *lane) track() {
	if l.queue.Kind != Stream {
		if l.alive = roaring64.New(); l.spilledSeq > 0 {
			l.goneEarly = roaring64.New()
		}
	}
}

func (r *Replica) eachLane(visit func(*lane)) {
	for _, l := range r.queue.lanes {
		if l != nil {
			visit(l)
		}
	}
}

func (l *lane) eachUnspilled(visit func(*Entry)) {
	if l.queue.Kind == Stream {
		return
	}
	see := func(e *Entry) {
		if e.Message != 0 && e.seq >= l.spilledSeq && !e.isVoid() {
			visit(e)
		}
	}
	for i := range l.held.entries.Len() {
		see(l.held.entries.At(i))
	}
	for i := range l.returned.Len() {
		see(l.returned.at(i))
	}
	for i := range l.back.len() {
		see(l.back.entries.At(i))
	}
}

// Start gives the replica a driver. It calls then when it can be driven, and from
// now on calls wake when it has a proposal or its queue has closed.
func (r *Replica) Start(wake, then func()) {
	r.wake = wake
	c := r.queue.core
	// By then the store has been told of all that left before there was a replica.
	c.WhenSynced(func() {
		r.askOfLanes(then, func(l *lane, answered func()) {
			c.disk.Alive(l.id, func(spilled *roaring64.Bitmap) {
				if l.goneEarly != nil {
					spilled.AndNot(l.goneEarly)
					l.alive.Or(spilled)
					l.goneEarly = nil
				}
				answered()
			})
		})
	})
}

func (r *Replica) askOfLanes(then func(), ask func(l *lane, answered func())) {
	awaited := 1
	answered := func() {
		if awaited--; awaited == 0 {
			then()
		}
	}
	r.eachLane(func(l *lane) {
		awaited++
		ask(l, answered)
	})
	answered()
}

// Lead has the replica serve, as a restarted queue would. It has applied all that
// any leader has proposed and that can still be committed.
func (r *Replica) Lead() {
	q := r.queue
	if r.leading || q.closed {
		return
	}
	r.leading, q.alarmed = true, true
	r.eachLane(func(l *lane) {
		// Only a log that has lost its end, unsynced or damaged, leaves a lane ahead now. It would ignore what comes next.
		if l.nextSeq > r.NextSeq {
			r.proposeEdit(store.Edit{Kind: store.EditSkip, Seq: l.nextSeq})
		}
		if l.deliveredSeq = l.nextSeq; l.isAside && l.count > 0 {
			q.retryLater()
		}
	})
	if q.top = max(len(q.lanes)-1, 0); q.Kind == Quorum {
		q.top = min(q.top, firstAside-1)
	}
	r.recount()
	// What left here while an earlier term failed has yet to leave the others.
	if q.Kind != Stream && r.NextSeq > 0 {
		r.propose(r.appendCensus)
	}
	q.Renew()
	q.schedule()
}

// recount corrects what the replica has had to guess of the sizes of paged messages.
func (r *Replica) recount() {
	q := r.queue
	if !r.guessed {
		return
	}
	excess, resets := q.bodyBytes, q.resets
	r.askOfLanes(func() {
		if q.resets == resets {
			q.bodyBytes, r.guessed = q.bodyBytes-excess, false
			q.schedule()
		}
	}, func(l *lane, answered func()) {
		if l.isAside {
			answered()
			return
		}
		l.eachUnspilled(func(e *Entry) { excess -= int64(e.BodySize) })
		q.core.disk.BodyBytes(l.id, func(bytes int64) {
			excess -= bytes
			answered()
		})
	})
}

// Follow has the replica stop serving. Its consumers end, what they hold waits again, and the
// proposals that the driver has not taken fail. It must be given none to apply that are not its own before this.
func (r *Replica) Follow() {
	q := r.queue
	if !r.leading {
		return
	}
	r.eachLane((*lane).recordSettled)
	r.leading = false
	q.resets++ // a recount under way would be wrong
	for r.moving.Len() > 0 {
		l, slot := r.endMove()
		l.takeBack(slot)
	}
	if q.Kind == Delay {
		q.delay.split = split{}
		for timetable := &q.delay.imminent; timetable.first() != nil; {
			l, slot := timetable.take()
			l.takeBack(slot)
		}
	}
	if q.Kind != Stream && !q.closed {
		r.eachLane((*lane).voidHeld)
	}
	for len(q.consumers) > 0 {
		q.dismiss(q.consumers[0])
	}
	q.answerGetters(ErrPassive)
	r.fail(r.taken)
}

func (l *lane) takeBack(slot uint32) {
	var e Entry
	if l.unhold(slot, &e); l.queue.closed {
		l.queue.core.release(&e)
	} else {
		e.Flags &^= replaced
		l.putBack(&e)
	}
}

// voidHeld makes the held entries wait again. Their holders keep references of their own.
func (l *lane) voidHeld() {
	for i := range l.held.entries.Len() {
		if e := l.held.entries.At(i); e.Message != 0 && !e.isVoid() {
			e.Message.Retain(1)
			e.Flags &^= replaced
			l.putBack(e)
			e.seq = voidSeq
		}
	}
}

// stepPassive is all that a follower does by itself.
func (q *Queue) stepPassive() (spent int) {
	if q.Kind == Delay {
		// A lane that is needed again is made again, and the queue's numbers go on.
		q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool { return l.isSpent() && !l.loading })
	}
	if q.Lazy {
		spent = q.pageOutLazily()
	}
	return spent
}

// Wipe drops all the messages of a replica that follows, and lets it start from nothing once that is durable.
func (r *Replica) Wipe() {
	q := r.queue
	r.eachLane(func(l *lane) {
		l.purge()
		q.core.disk.Reset(l.id)
		l.nextSeq, l.spilledSeq, l.heldSeq, l.orderedSeq, l.deliveredSeq = 0, 0, 0, 0, 0
		l.held.index = nil
	})
	if q.emptied(); q.Kind == Stream {
		*q.stream = stream{}
	}
	r.NextSeq = 0
}

// emptied resets the totals of a queue whose lanes have all been purged.
func (q *Queue) emptied() {
	q.count, q.bodyBytes, q.transient = 0, 0, 0
	q.resets++
}

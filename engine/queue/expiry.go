package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/store"
)

const (
	// sweepInterval is the least time between two looks for expired messages.
	sweepInterval = time.Millisecond
	// lazyDelay is how long a lazy queue gathers a trickle of messages into one block.
	lazyDelay = 50 * time.Millisecond
)

// wakeBy has the queue stepped, with its alarm raised, at that time or sooner.
func (q *Queue) wakeBy(due int64) {
	if due == store.Never || q.closed {
		return
	}
	if q.timer.Fire == nil {
		q.timer.Fire = func() {
			q.alarmed, q.lazyDue = true, q.Lazy
			q.schedule()
		}
	}
	q.core.clock.By(&q.timer, due)
}

// noteDue is told the time of each message that starts to wait.
func (q *Queue) noteDue(due int64) {
	if due != store.Never && q.Kind.expires() {
		q.timed = true
		q.wakeBy(max(due, q.core.clock.Now()+int64(sweepInterval)))
	}
}

// expire kills the messages whose time has come, wherever they stand. If it
// cannot finish, the alarm stays raised for the next step.
func (q *Queue) expire() (spent int) {
	now, next := q.core.clock.Now(), int64(store.Never)
	for _, l := range slices.Backward(q.lanes) {
		if l != nil && l.count > 0 {
			next = min(next, l.expire(now, &spent, func(e *Entry) bool {
				if spent >= queueTurnBytes || q.lettersFull() {
					return false
				}
				spent += int(e.Size) + entryBytes
				l.tally(e, -1)
				q.kill(l, e, Expired)
				return true
			}))
		}
	}
	if q.alarmed = next <= now; !q.alarmed {
		q.noteDue(next)
	}
	return spent
}

// expire offers take the lane's entries that are due, oldest first, and returns
// no later than the earliest time left.
func (l *lane) expire(now int64, spent *int, take func(*Entry) bool) (next int64) {
	if l.returnedDue <= now {
		l.expireReturned(now, take)
	}
	if next = min(l.returnedDue, l.sweep(&l.front, now, spent, take)); l.paged > 0 && l.damage == nil {
		next = min(next, l.pagedDue)
	}
	if next > now {
		return min(next, l.sweep(&l.back, now, spent, take))
	}
	// In a large backlog something may always be due, so consumers get every other load.
	yields := l.sweptLast && l.front.len() == 0 && l.queue.isWanted() && l.queue.nextLane() == l
	if l.paged > 0 && l.pagedDue <= now && !l.loading && l.damage == nil && !l.queue.lettersFull() && !yields {
		l.load(&store.Load{Kind: store.LoadDue, Time: now}, func(e *Entry) {
			if l.tally(e, -1); l.queue.Passive() {
				l.putBack(e)
			} else {
				l.queue.kill(l, e, Expired)
			}
		})
	}
	return next
}

func (l *lane) sweep(r *run, now int64, spent *int, take func(*Entry) bool) (next int64) {
	freed := 0
	next = r.sweep(now, l.orderedSeq, spent, func(e *Entry) bool {
		taken := take(e)
		if taken {
			freed += int(e.Size)
		}
		return taken
	})
	if r == &l.front {
		l.frontBytes -= freed
	}
	l.addResident(-freed - entryBytes*r.skipHoles(&l.queue.core.pool))
	return next
}

// expireReturned looks beyond the oldest only if a newer one may be due first.
func (l *lane) expireReturned(now int64, take func(*Entry) bool) {
	for l.returned.Len() > 0 && l.returned.at(0).time <= now {
		if !take(l.returned.at(0)) {
			return
		}
		l.unload(l.returned.at(0))
	}
	if l.returnedDue = store.Never; l.returned.Len() > 0 && l.returned.at(0).seq >= l.orderedSeq {
		l.returnedDue = l.returned.at(0).time
		return
	}
	// Removing one may move an entry not yet seen into its place, but never beyond it.
	var due []Entry
	for i := l.returned.Len() - 1; i >= 0; i = min(i, l.returned.Len()-1) {
		if t := l.returned.at(i).time; t <= now && len(due) < discardsInTurn {
			due = append(due, l.returned.take(i))
		} else {
			l.returnedDue, i = min(l.returnedDue, t), i-1
		}
	}
	slices.SortFunc(due, func(a, b Entry) int { return cmp.Compare(a.seq, b.seq) })
	for i := range due {
		if e := &due[i]; take(e) {
			l.addResident(-int(e.Size) - entryBytes)
		} else {
			l.returned.add(e)
			l.returnedDue = now
		}
	}
	if len(due) == discardsInTurn {
		l.queue.schedule()
	}
}

// pageOutLazily keeps a lazy queue's messages out of memory, but for those that a consumer is about to get.
func (q *Queue) pageOutLazily() (spent int) {
	for _, l := range q.lanes {
		for l != nil && l.back.len() > 0 && (q.lazyDue || l.residentBytes-l.frontBytes >= spillBytes) {
			if spent >= queueTurnBytes || q.core.disk.PagerCongested() {
				q.wakeBy(q.core.clock.Now() + int64(lazyDelay))
				return spent
			}
			spent += l.pageOut(0) + entryBytes
		}
	}
	q.lazyDue = false
	return spent
}

// Renew starts the queue's lease afresh, if it has one.
func (q *Queue) Renew() {
	if q.Expires == None || q.closed {
		return
	}
	if q.lease.Fire == nil {
		q.lease.Fire = func() {
			if len(q.consumers) == 0 && !q.Passive() {
				q.core.host.Unused(q)
			}
		}
	}
	q.core.clock.After(&q.lease, time.Duration(q.Expires)*time.Millisecond)
}

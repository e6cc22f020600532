package queue

import (
	"errors"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

const (
	// A proposal is closed once it has proposalBytes of edits.
	proposalBytes = 1 << 20
	// A leader holds back its publishers while it has mostPendingBytes that are not committed.
	mostPendingBytes = 8 << 20
)

// ErrPassive answers a get whose queue has stopped leading.
var ErrPassive = errors.New("this replica does not lead")

// A proposal is edits, and who waits for them to be committed.
type proposal struct {
	edits                *[]byte // until it is taken
	size                 int
	published, bodyBytes int64
	waiters              []func(committed bool)
}

var spareEdits = sync.Pool{New: func() any { return new([]byte) }}

// propose adds edits to the newest proposal, or to another if that is full or taken.
func (r *Replica) propose(appendEdits func([]byte) []byte) *proposal {
	n := r.proposals.Len()
	if n == r.taken || r.proposals.At(n-1).size >= proposalBytes {
		r.proposals.Push(proposal{edits: spareEdits.Get().(*[]byte)})
		n++
		r.wake()
	}
	p := r.proposals.At(n - 1)
	*p.edits = appendEdits(*p.edits)
	r.pendingBytes += len(*p.edits) - p.size
	p.size = len(*p.edits)
	return p
}

func (r *Replica) proposeEdit(edit store.Edit) {
	if r != nil && r.leading && !r.queue.closed {
		r.propose(edit.AppendTo)
	}
}

func appendArrival(b []byte, lane uint64, e *Entry, returns uint64) []byte {
	edit := store.Edit{Kind: store.EditArrival, Lane: lane, Count: returns, Item: store.Item{Time: e.time}}
	return e.Message.AppendTo(edit.AppendTo(b))
}

// enqueue is [Queue.Enqueue] for a replica, whose lanes get the messages when they are committed.
func (r *Replica) enqueue(b *Batch, which Set) (logged, refused Set) {
	q := r.queue
	entries, _ := q.prepare(b, which)
	for i := range entries {
		e := &entries[i]
		switch {
		case !r.leading || q.closed:
			q.core.release(e)
		case q.Kind.expires() && (q.Overflow != DropHead || e.isRestored()) && !q.makeRoom(e, r.pending, r.pendingBodyBytes):
		default:
			lane := q.aim(e)
			p := r.propose(func(b []byte) []byte { return appendArrival(b, lane, e, 0) })
			p.published, p.bodyBytes = p.published+1, p.bodyBytes+int64(e.BodySize)
			r.pending, r.pendingBodyBytes = r.pending+1, r.pendingBodyBytes+int64(e.BodySize)
			logged |= 1 << e.position
			q.core.release(e)
		}
	}
	q.counters.Published += uint64(logged.Len())
	return logged, which &^ logged
}

// aim returns the lane for an arriving entry, and gives it its time if that depends on the kind of queue.
func (q *Queue) aim(e *Entry) (lane uint64) {
	switch q.Kind {
	case Stream:
		// The last leader's clock may have been ahead.
		e.time = max(q.core.clock.Now(), q.lane(0).lastTime)
		return 0
	case Delay:
		return q.setDue(e)
	default:
		return q.priorityOf(e)
	}
}

// move is [lane.moveTo] for a replica. The entry stays held until its new place is committed.
func (r *Replica) move(from, to *lane, e *Entry, returns uint64) {
	moved := store.Edit{Kind: store.EditMoved, Lane: from.id.Lane, Seq: e.seq, Count: 1}
	r.propose(func(b []byte) []byte { return moved.AppendTo(appendArrival(b, to.id.Lane, e, returns)) })
	r.queue.letterCount++
	from.moving++
	r.moving.Push(appointment{lane: from, slot: from.hold(e)})
}

// endMove returns the held entry of the oldest move.
func (r *Replica) endMove() (from *lane, slot uint32) {
	a := r.moving.Pop()
	r.queue.letterCount--
	a.lane.moving--
	return a.lane, a.slot
}

// shareGone tells the other replicas of a run of numbers that have left the lane.
func (l *lane) shareGone(from, count uint64) {
	if l.alive.RemoveRange(from, from+count); l.goneEarly != nil {
		l.goneEarly.AddRange(from, from+count)
	}
	l.queue.replica.proposeEdit(store.Edit{Kind: store.EditGone, Lane: l.id.Lane, Seq: from, Count: count})
}

// sharePurge tells them that all have left, but for those kept.
func (l *lane) sharePurge(kept []uint64) {
	l.alive, l.goneEarly = roaring64.BitmapOf(kept...), nil
	l.queue.replica.proposeEdit(store.Edit{Kind: store.EditKeep, Lane: l.id.Lane, Seq: l.nextSeq, Kept: l.alive})
}

// appendCensus appends the edits that take from another replica whatever has left this one.
func (r *Replica) appendCensus(b []byte) []byte {
	lanes := store.Edit{Kind: store.EditKeepLanes, Seq: r.NextSeq, Kept: roaring64.New()}
	r.eachLane(func(l *lane) {
		lanes.Kept.Add(l.id.Lane)
		keep := store.Edit{Kind: store.EditKeep, Lane: l.id.Lane, Seq: r.NextSeq, Kept: l.alive}
		b = keep.AppendTo(b)
	})
	return lanes.AppendTo(b)
}

// Take gives the oldest proposal that it has not given yet to propose, which keeps
// no hold of it, and reports whether there was one and it was accepted.
func (r *Replica) Take(propose func(edits []byte) bool) bool {
	if r.taken == r.proposals.Len() {
		return false
	}
	p := r.proposals.At(r.taken)
	if !propose(*p.edits) {
		return false
	}
	if *p.edits = (*p.edits)[:0]; cap(*p.edits) <= 2*proposalBytes {
		spareEdits.Put(p.edits)
	}
	p.edits = nil
	r.taken++
	return true
}

// Taken returns how many proposals have been taken and are not yet committed.
func (r *Replica) Taken() int { return r.taken }

// InDoubt reports whether the queue has done anything that is not yet committed.
func (r *Replica) InDoubt() bool { return r.proposals.Len() > 0 }

// Committed says that the oldest of those has been applied.
func (r *Replica) Committed() {
	p := r.proposals.Pop()
	r.taken--
	r.conclude(&p, true)
}

// Abandon gives up the proposals of a replica that follows. They may be committed all the same.
func (r *Replica) Abandon() {
	r.taken = 0
	r.fail(0)
}

// fail ends all proposals but the first few.
func (r *Replica) fail(but int) {
	all := r.proposals
	r.proposals = ring.Deque[proposal]{}
	for range but {
		r.proposals.Push(all.Pop())
	}
	for all.Len() > 0 {
		p := all.Pop()
		r.conclude(&p, false)
	}
}

func (r *Replica) conclude(p *proposal, committed bool) {
	if r.isFull() {
		r.queue.schedule()
	}
	r.pendingBytes, r.pending, r.pendingBodyBytes = r.pendingBytes-p.size, r.pending-p.published, r.pendingBodyBytes-p.bodyBytes
	for _, then := range p.waiters {
		then(committed)
	}
}

func (r *Replica) isFull() bool { return r != nil && r.pendingBytes > mostPendingBytes }

// WhenCommitted calls then, at once or later, when a majority has synced all that the
// queue has done so far, or when this replica can no longer know whether it will.
func (r *Replica) WhenCommitted(then func(committed bool)) {
	r.eachLane((*lane).recordSettled)
	if n := r.proposals.Len(); n == 0 || !r.leading {
		then(r.leading)
	} else {
		p := r.proposals.At(n - 1)
		p.waiters = append(p.waiters, then)
	}
}

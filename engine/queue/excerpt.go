package queue

import (
	"errors"

	"github.com/lepusmq/lepus/engine/store"
)

// excerptBytes is about how much a replica that catches up is sent at a time.
const excerptBytes = 1 << 20

// A Want is what a replica lacks of the messages that are numbered below End.
type Want struct {
	// It has those below From, and in some lanes those below a higher number.
	From, End uint64
	Lanes     map[uint64]uint64
}

// Want returns what the replica lacks below a number.
func (r *Replica) Want(end uint64) Want {
	w := Want{From: r.NextSeq, End: end, Lanes: map[uint64]uint64{}}
	r.eachLane(func(l *lane) { w.Lanes[l.id.Lane] = l.nextSeq })
	return w
}

var (
	errBehind  = errors.New("this replica lacks them too")
	errMissing = errors.New("messages are missing from the segments")
)

// Excerpt gives then, at once or later, the edits that bring another replica some of what it
// wants. The last excerpt takes away what has left, and completes it. Each stands alone, so
// nothing is kept between two, and only messages that are still alive are ever sent.
func (r *Replica) Excerpt(w Want, then func(edits []byte, last bool, err error)) {
	q := r.queue
	if w.End > r.NextSeq || q.closed {
		then(nil, false, errBehind)
		return
	}
	r.eachLane((*lane).recordSettled)
	for _, l := range q.lanes {
		if l == nil {
			continue
		}
		if first := l.firstFrom(max(w.From, w.Lanes[l.id.Lane]), w.End); first < w.End {
			l.excerpt(first, w.End, then)
			return
		}
	}
	var edits []byte
	if q.Kind != Stream {
		edits = r.appendCensus(nil)
	}
	r.eachLane(func(l *lane) {
		for seq, count := range l.returns {
			returns := store.Edit{Kind: store.EditReturns, Lane: l.id.Lane, Seq: seq, Count: count}
			edits = returns.AppendTo(edits)
		}
	})
	then(edits, true, nil)
}

// firstFrom returns the lane's lowest number from one on, or end if that is lower.
func (l *lane) firstFrom(from, end uint64) uint64 {
	if l.alive != nil {
		return firstFrom(l.alive, from, end)
	}
	if from = max(from, l.queue.stream.firstSeq); from < l.nextSeq {
		return min(from, end)
	}
	return end
}

// excerpt reads from the segments alone, where it first puts what they lack.
func (l *lane) excerpt(first, end uint64, then func([]byte, bool, error)) {
	c := l.queue.core
	for spent := 0; spent < excerptBytes && l.spilledSeq < min(end, l.nextSeq) && !c.disk.PagerCongested(); {
		spent += l.spill(min(end, l.nextSeq)) + entryBytes
	}
	load := &store.Load{Lane: l.id, Kind: store.LoadCopies, Bytes: excerptBytes, From: first}
	spilled, purges := first < l.spilledSeq, l.purges
	l.queue.load(load, func() bool { return true }, func() {
		l.recordSettled()
		if load.Err == nil && load.Items.Size() == 0 && spilled && l.purges == purges && l.firstFrom(first, end) == first {
			load.Err = errMissing
		}
		then(load.Items.AppendCopies(nil, l.id.Lane, func(seq uint64) bool {
			return seq < end && l.purges == purges && (l.alive == nil || l.alive.Contains(seq))
		}), false, load.Err)
	})
}

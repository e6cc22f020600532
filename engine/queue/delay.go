package queue

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/store"
)

// DelayHeader has a message's delay, in milliseconds.
const DelayHeader = "x-delay"

// A delay sorts messages by time without keeping them in memory.
//
// Each of its lanes stands for a span of time, 2^shift nanoseconds wide, and
// takes the messages due in it, in no order. The further off a span is, the
// wider: a sixteenth to an eighth of the wait. One width before a span begins,
// its lane is emptied into narrower ones. A message that is due within a second
// is imminent: it stays held in its lane, and a timetable has it by its exact time.
//
// So there are a few hundred lanes at most, and a message moves once for each
// factor of eight or so in its delay. A lane's key is its shift in the top byte
// and the number of its span below that; key zero is for those that arrive imminent.
type delay struct {
	imminent timetable
	split    split
	arrived  int64 // when the last message came; made unique, so that equal delays keep their order
	// usedSeq is above the numbers of the lanes that have gone. The store would take a
	// message for settled if its lane were made again and gave it one of those.
	usedSeq uint64
}

const (
	imminentTime   = time.Second
	narrowestShift = 28 // about a quarter of a second
	shiftAt        = 56
)

func delayKey(due, now int64) uint64 {
	if due-now < int64(imminentTime) {
		return 0
	}
	return spanKey(due, max(shiftFor(due-now), narrowestShift))
}

// shiftFor returns the shift of a span that is a sixteenth to an eighth of a distance, or else of the finest.
func shiftFor(distance int64) uint64 { return uint64(max(bits.Len64(uint64(distance))-4, finestShift)) }

func spanKey(due int64, shift uint64) uint64 { return shift<<shiftAt | uint64(due)>>shift }

func spanShift(key uint64) uint64 { return key >> shiftAt }
func spanStart(key uint64) int64  { return int64(key & (1<<shiftAt - 1) << spanShift(key)) }

// spanNears returns when a lane is to be emptied.
func spanNears(key uint64) int64 { return spanStart(key) - 1<<max(spanShift(key), narrowestShift) }

// searchDelayLanes finds a lane's place. The queue has them in order of their starts.
func (q *Queue) searchDelayLanes(key uint64) (i int, found bool) {
	return slices.BinarySearchFunc(q.lanes, key, func(l *lane, key uint64) int {
		return cmp.Or(cmp.Compare(spanStart(l.id.Lane), spanStart(key)), cmp.Compare(l.id.Lane, key))
	})
}

// delayLane finds or makes a lane.
func (q *Queue) delayLane(key uint64) *lane {
	i, found := q.searchDelayLanes(key)
	if !found {
		q.lanes = slices.Insert(q.lanes, i, q.newLane(key))
		if q.wakeBy(spanNears(key)); q.replica == nil { // a replica numbers all its messages in one row
			q.lanes[i].nextSeq = q.delay.usedSeq
		}
	}
	return q.lanes[i]
}

// DelayOf returns the delay in a message's headers. It is not delayed unless that is above zero.
func DelayOf(headers field.Table) (ms int64) {
	v, _ := headers.Get(DelayHeader)
	if n, ok := v.Int(); ok {
		return n
	}
	f, ok := v.Float()
	if v.Kind == field.KindString {
		parsed, err := strconv.ParseFloat(string(v.Data), 64)
		f, ok = parsed, err == nil
	}
	if !ok || !(f > 0) {
		return 0
	}
	return int64(min(f, 1<<62))
}

// setDue gives an arriving entry its time, and returns the key of its lane.
func (q *Queue) setDue(e *Entry) uint64 {
	d, now := q.delay, q.core.clock.Now()
	d.arrived = max(now, d.arrived+1)
	e.time = after(d.arrived, DelayOf(q.core.dialect.Headers(e.Message.Properties())))
	return delayKey(e.time, now)
}

func (q *Queue) postpone(b *Batch, one []Entry) {
	e := &one[0]
	key := q.setDue(e)
	l := q.delayLane(key)
	if l.admit(one, b); key == 0 {
		q.await(l, e)
	} else {
		l.append(e)
	}
}

func (q *Queue) await(l *lane, e *Entry) {
	q.delay.imminent.add(appointment{e.time, l, l.hold(e)})
	q.wakeBy(e.time)
}

// isDelayBehind reports whether publishers must wait. They leave part of the timetable to the lanes.
func (q *Queue) isDelayBehind() bool {
	return q.heldBytes > q.core.memory.ImminentBytes || q.delay.split.lane != nil
}

func (q *Queue) imminentFull() bool {
	return q.delay.imminent.bytes > q.core.memory.ImminentBytes/4*5
}

func (q *Queue) stepDelay() (spent int) {
	// The answer may change at any time, and a step that both made no split and waited for one would be the last.
	d, now, diskLow := q.delay, q.core.clock.Now(), q.core.host.IsDiskLow(q)
	if d.split.lane != nil && !diskLow {
		return q.stepSplit(now)
	}
	d.split = split{}
	// Lanes are emptied in the order of their starts, and nothing is fired ahead of one that may hold something earlier.
	unsorted, next := int64(store.Never), int64(store.Never)
	for i := 0; i < len(q.lanes) && unsorted == store.Never; i++ {
		l := q.lanes[i]
		if nears := spanNears(l.id.Lane); nears > now {
			next = min(next, nears)
			continue
		}
		if spent += q.cascade(l, now, queueTurnBytes-spent, diskLow); l.count > 0 && l.damage == nil || l.moving > 0 {
			unsorted = spanStart(l.id.Lane)
		} else if l.isSpent() {
			d.usedSeq, q.lanes = max(d.usedSeq, l.nextSeq), slices.DeleteFunc(q.lanes, func(other *lane) bool { return other == l })
			i--
		}
	}
	fired, before := 0, unsorted
	if diskLow && q.imminentFull() {
		before = store.Never
	}
	first := d.imminent.first()
	for ; first != nil && first.due <= now && first.due < before && fired < queueTurnBytes && !q.lettersFull(); first = d.imminent.first() {
		l, slot := d.imminent.take()
		fired += int(l.held.at(slot).Size)
		q.post(l, slot, Due)
	}
	if first != nil && first.due > now {
		next = min(next, first.due)
	}
	if q.wakeBy(next); fired > 0 && unsorted != store.Never {
		q.schedule() // the timetable has room again
	}
	return spent + fired
}

// isSpent reports whether a delay can do without a lane. One that is ahead of its replica's log has yet to ignore the numbers that it has had.
func (l *lane) isSpent() bool {
	r := l.queue.replica
	return l.count+l.held.count == 0 && l.id.Lane != 0 && (r == nil || l.nextSeq <= r.NextSeq)
}

// cascade moves messages from a lane whose span is near to where they now belong.
func (q *Queue) cascade(l *lane, now int64, budget int, diskLow bool) (spent int) {
	for l.count > 0 && spent < budget {
		head := l.head()
		if head == nil {
			break
		}
		key := delayKey(head.time, now)
		if key == 0 && !q.mayAwait(l, diskLow) || key != 0 && !q.mayMove(l, head) {
			break
		}
		e := l.pop(head)
		if spent += int(e.Size); key == 0 {
			q.await(l, &e)
			continue
		}
		l.moveTo(q.delayLane(key), &e, 0)
	}
	return spent
}

// mayAwait reports whether the timetable takes another message of a lane. If not, the queue will have another step.
func (q *Queue) mayAwait(l *lane, diskLow bool) bool {
	if !q.imminentFull() {
		return true
	}
	switch first := q.delay.imminent.first().due; {
	case first < spanStart(l.id.Lane) || diskLow: // which makes room when it leaves
	case spanShift(l.id.Lane) == finestShift:
		return true
	default:
		q.delay.split = split{l, first}
		q.schedule()
	}
	return false
}

// mayMove reports whether the disk and the other replicas keep up with the moving of a lane's entries. If not, the queue will have another step.
//
// Those that are logged wait for the log. The others may take much memory first, since on
// a full disk it is the moving of a whole segment that makes room.
func (q *Queue) mayMove(from *lane, e *Entry) bool {
	c := q.core
	if q.replica.isFull() || e.isLogged() && c.disk.LogCongested() || from.paged > 0 && c.memory.Pressure == Crammed && c.disk.PagerCongested() {
		q.wakeBy(c.clock.Now() + int64(sweepInterval))
		return false
	}
	return true
}

func (q *Queue) dropImminent() {
	q.delay.split = split{}
	for timetable := &q.delay.imminent; timetable.first() != nil; {
		var e Entry
		l, slot := timetable.take()
		l.unhold(slot, &e)
		q.core.release(&e)
	}
}

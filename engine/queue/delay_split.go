package queue

import "math"

// finestShift is that of a lane that is never split. It spans 256 ns, and the numbers of narrower spans would not fit in a key.
const finestShift = 8

// A split is how a delay sorts more imminent messages than its timetable takes, after a burst or a long stop.
//
// It begins when the timetable is full and none of that may leave, since a lane could have something earlier. Both
// are then emptied into lanes that are the narrower, the nearer they are to the origin. Those fit in the timetable one
// by one, or are split in their turn. So a message moves once for each factor of eight or so that memory is short by.
//
// Splits come to an end: that lane's messages go to narrower ones, and the timetable's
// to lanes that start after the origin or are of the finest kind.
//
// A split may need as much disk as the timetable has memory, and could fill a disk that only its
// own messages would free. So there is none while any replica's disk is low, and a full timetable leaves unsorted.
type split struct {
	lane   *lane // nil if none is under way
	origin int64 // the timetable's earliest time
}

func (s split) key(due int64, widestShift uint64) uint64 {
	distance := max(due-s.origin, s.origin-due)
	return spanKey(due, min(shiftFor(distance), widestShift))
}

func (q *Queue) stepSplit(now int64) (spent int) {
	d := q.delay
	for first := d.imminent.first(); first != nil; first = d.imminent.first() {
		if spent >= queueTurnBytes || !q.mayMove(first.lane, first.lane.held.at(first.slot)) {
			return spent
		}
		var e Entry
		l, slot := d.imminent.take()
		l.unhold(slot, &e)
		spent += int(e.Size)
		l.moveTo(q.delayLane(d.split.key(e.time, math.MaxUint64)), &e, 0)
	}
	l := d.split.lane
	for l.count > 0 && l.damage == nil {
		head := l.head()
		if head == nil || spent >= queueTurnBytes || !q.mayMove(l, head) {
			return spent
		}
		e := l.pop(head)
		spent += int(e.Size)
		key := delayKey(e.time, now)
		if key == 0 {
			key = d.split.key(e.time, spanShift(l.id.Lane)-1) // which is no bound for lane zero
		}
		l.moveTo(q.delayLane(key), &e, 0)
	}
	d.split = split{}
	q.schedule()
	return spent
}

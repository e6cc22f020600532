package queue

import "time"

// usageSpan is about how far back a queue's usage looks.
const usageSpan = int64(5 * time.Second)

// usage is what a queue's figures need beside its counts. It is worked out when they are asked for.
type usage struct {
	// Since from, it has had no consumer with room for starved, and again from starvedSince if it has none now.
	from, starved, starvedSince int64
	earlier                     float32 // the share of the span before that in which it had one

	activity uint32 // a sum of its counts, when it was last seen to have changed
	activeAt int64
}

// capacity returns the share of the last few seconds in which a consumer had room.
func (q *Queue) capacity(now int64) float64 {
	u := &q.usage
	if len(q.consumers) == 0 {
		return 0
	}
	if q.first == nil {
		u.starved, u.starvedSince = u.starved+now-u.starvedSince, now
	}
	elapsed := now - u.from
	share := (float64(elapsed-u.starved) + float64(u.earlier)*float64(max(usageSpan-elapsed, 0))) / float64(max(elapsed, usageSpan))
	if elapsed >= usageSpan {
		u.from, u.starved, u.earlier = now, 0, float32(share)
	}
	return share
}

// idleSince returns zero unless nothing has been seen to happen for a whole span.
func (q *Queue) idleSince(now int64) int64 {
	u, c := &q.usage, &q.counters
	activity := uint32(c.Published+c.Delivered+c.Got+c.Acknowledged+q.arrivals) + uint32(q.count+3*q.heldCount+5*len(q.consumers))<<16
	if activity != u.activity || u.activeAt == 0 {
		u.activity, u.activeAt = activity, now
	}
	if now-u.activeAt < usageSpan {
		return 0
	}
	return u.activeAt
}

package httpapi

import (
	"slices"
	"sort"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

// A retention says how the past thins out: up to each age, one point in each step is kept.
type retention []tier

type tier struct{ age, step time.Duration }

var (
	// globalRetention is for the node, its cores and its virtual hosts.
	globalRetention = retention{{10 * time.Minute, 0}, {time.Hour, time.Minute}, {8 * time.Hour, 10 * time.Minute}, {24 * time.Hour, 30 * time.Minute}}
	basicRetention  = globalRetention[:2]
	// crowdedRetention is for all that changes in one interval, beyond the first crowd of series.
	crowdedRetention = retention{{time.Minute, 0}}
)

const crowd = 2000

// A history is all samples up to one. It never changes. Times are Unix milliseconds.
type history struct {
	// since and taken are when the first and the latest sample were taken, and previous the one before that.
	since, previous, taken int64
	series                 map[seriesKey]series
}

// A seriesKey has, as its subject, a *meta.VHost, a *meta.Queue, a *meta.Exchange,
// a connection's meta.Owner, a channelKey, a core's number, or nil for the node.
type seriesKey struct {
	family  *family
	subject any
}

type channelKey struct {
	connection meta.Owner
	number     int
}

// A series has a point for each sample that differed from the one before, so
// what is idle costs next to nothing, and what has always been zero has no series.
type series struct {
	points []point
	// cut says that there were points before the first. If not, all was zero then.
	cut bool
}

type point struct {
	at     int64
	values []int64
}

func (s series) at(at int64, figure int) int64 {
	if i := sort.Search(len(s.points), func(i int) bool { return s.points[i].at > at }); i > 0 {
		return s.points[i-1].values[figure]
	}
	return 0
}

// then returns the series with one more point, and without those that it need keep no longer.
func (s series) then(p point, keep retention) series {
	all := append(slices.Clip(s.points), p)
	next := series{points: all[:0], cut: s.cut}
	for i, old := range all[:len(all)-1] {
		// A point stands for all the time until its successor, so it is as old as that.
		end := all[i+1].at
		within := slices.IndexFunc(keep, func(t tier) bool { return p.at-end <= t.age.Milliseconds() })
		if within < 0 {
			next.cut = true
		} else if step := keep[within].step.Milliseconds(); step == 0 || old.at/step != end/step {
			next.points = append(next.points, old)
		}
	}
	next.points = append(next.points, p)
	return next
}

// pasts are series that are added up.
type pasts []series

func (h *history) of(f *family, subjects []any) (found pasts) {
	for _, subject := range subjects {
		if s, ok := h.series[seriesKey{f, subject}]; ok {
			found = append(found, s)
		}
	}
	return found
}

func (all pasts) at(at int64, figure int) (sum int64) {
	for _, s := range all {
		sum += s.at(at, figure)
	}
	return sum
}

func (all pasts) knownSince(start int64) int64 {
	for _, s := range all {
		if s.cut {
			start = max(start, s.points[0].at)
		}
	}
	return start
}

// rate returns a figure's change in a second, between the last two samples.
func (h *history) rate(past pasts, f *family, figure int) float64 {
	change := past.at(h.taken, figure) - past.at(h.previous, figure)
	if change == 0 || change < 0 && f.counters {
		return 0
	}
	return float64(change) * 1000 / float64(h.taken-h.previous)
}

// A recorder makes one history from another.
type recorder struct {
	before, next *history
	changed      int
}

func (h *history) record(at int64) *recorder {
	next := &history{since: at, previous: at, taken: at, series: make(map[seriesKey]series, len(h.series))}
	if h.series != nil {
		next.since, next.previous, next.taken = h.since, h.taken, max(at, h.taken+1)
	}
	return &recorder{before: h, next: next}
}

func (r *recorder) add(subject any, now reading, keep retention) {
	key, values := seriesKey{now.family, subject}, now.values[:len(now.names)]
	s, known := r.before.series[key]
	if !known && now.isZero() {
		return
	}
	if !known || !slices.Equal(s.points[len(s.points)-1].values, values) {
		if r.changed++; r.changed > crowd {
			keep = crowdedRetention
		}
		s = s.then(point{r.next.taken, slices.Clone(values)}, keep)
	}
	r.next.series[key] = s
}

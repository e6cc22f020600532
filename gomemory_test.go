package lepus

import (
	"math"
	"testing"
	"time"
)

func TestABurstIsOverOnlyWhenNeitherMemoryNorTimeIsUsed(t *testing.T) {
	earlier := look{time.Now(), 5 << 20, time.Minute}
	for name, c := range map[string]struct {
		allocated int64
		used      time.Duration
		quota     float64
		quiet     bool
	}{
		"at rest":               {4 << 10, 10 * time.Millisecond, math.Inf(1), true},
		"at rest under a quota": {4 << 10, 10 * time.Millisecond, 0.25, true},
		"declaring":             {4 << 20, 10 * time.Millisecond, math.Inf(1), false},
		"moving its backlog":    {0, 900 * time.Millisecond, math.Inf(1), false},
		"using up its quota":    {0, 250 * time.Millisecond, 0.25, false},
	} {
		m, later := goMemory{last: earlier}, look{earlier.at.Add(time.Second), earlier.allocated + c.allocated, earlier.used + c.used}
		if lull := (look{earlier.at.Add(fastestWatch), earlier.allocated, earlier.used}); m.hasRested(lull, c.quota) {
			t.Errorf("%s: a lull counts as a rest", name)
		}
		if m.hasRested(later, c.quota) != c.quiet {
			t.Errorf("%s: quiet should be %t", name, c.quiet)
		}
	}
}

func TestOnlyASmallHeapWithMemoryToSpareGathersMoreGarbage(t *testing.T) {
	for _, c := range []struct {
		live, watermark int64
		percent         int
	}{{0, 1 << 30, 400}, {2 << 20, 1 << 30, 400}, {6 << 20, 1 << 30, 200}, {7 << 20, 1 << 30, 100}, {1 << 30, 8 << 30, 100}, {2 << 20, 64 << 20, 100}} {
		if got := percentFor(c.live, c.watermark); got != c.percent {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

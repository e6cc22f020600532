package loop

import (
	"testing"
	"time"
)

// awaitWork polls every microsecond, as far as the spinner lets it, until work comes
// after the gap. It returns the time then, and how much of the gap was spent polling.
func awaitWork(s *spinner, now int64, gap time.Duration) (int64, time.Duration) {
	var spun time.Duration
	for spun < gap && s.keepPolling(now+int64(spun)) {
		spun += time.Microsecond
	}
	now += int64(gap)
	s.worked(now)
	return now, spun
}

func TestSpinningFollowsTheGapsBetweenWork(t *testing.T) {
	s, now := &spinner{adaptive: true}, int64(1)
	for _, step := range []struct {
		times     int
		gap, spun time.Duration // in the last of them
	}{
		{1, 30 * time.Microsecond, 0},
		{1, 30 * time.Microsecond, 30 * time.Microsecond},
		{1, time.Second, 60 * time.Microsecond},
		{5, time.Second, 0},
		{2, 90 * time.Microsecond, 90 * time.Microsecond},
		{1, time.Second, 100 * time.Microsecond},
		{100, 10 * time.Microsecond, 10 * time.Microsecond},
		{1, time.Second, 20 * time.Microsecond},
		{100, 150 * time.Microsecond, 0},
	} {
		var spun time.Duration
		for range step.times {
			now, spun = awaitWork(s, now, step.gap)
		}
		if spun != step.spun {
			t.Fatalf("after %d gaps of %v it spun for %v, want %v", step.times, step.gap, spun, step.spun)
		}
	}
}

func TestSpinningStopsForAWhileBesideABusyNeighbour(t *testing.T) {
	const gap = 20 * time.Microsecond
	for between, neighbour := range map[time.Duration]bool{time.Millisecond: true, 100 * time.Millisecond: false} {
		s := &spinner{adaptive: true}
		now, _ := awaitWork(s, int64(time.Hour), gap)
		for range 2 {
			now += int64(between)
			s.keepPolling(now)
			now += int64(time.Millisecond)
			s.worked(now)
		}
		now, _ = awaitWork(s, now, gap)
		now, spun := awaitWork(s, now, gap)
		if (spun == 0) != neighbour {
			t.Errorf("neighbour %t: it spun for %v just after losing the CPU", neighbour, spun)
		}
		if _, spun = awaitWork(s, now+int64(200*time.Millisecond), gap); spun != gap {
			t.Errorf("neighbour %t: it spun for %v after its rest", neighbour, spun)
		}
	}
}

func TestRestsGrowOnlyWhileTheNeighbourStays(t *testing.T) {
	const gap = 20 * time.Microsecond
	s, now := &spinner{adaptive: true}, int64(time.Hour)
	for _, step := range []struct {
		calm             time.Duration
		restMilliseconds int64
	}{
		{gap, 3}, {gap, 12}, {time.Millisecond, 48}, {gap, 192}, {gap, 200}, {20 * time.Millisecond, 3},
	} {
		for range step.calm / gap {
			now, _ = awaitWork(s, now, gap)
		}
		for range 2 {
			s.keepPolling(now)
			now += int64(time.Millisecond)
			s.worked(now)
		}
		if rest := time.Duration(s.restUntil - now); rest.Milliseconds() != step.restMilliseconds {
			t.Fatalf("after %v of calm it rests for %v, want %d ms", step.calm, rest, step.restMilliseconds)
		}
		now = s.restUntil
	}
}

func TestSpinningCanBeAlwaysOrNever(t *testing.T) {
	for _, always := range []bool{true, false} {
		s := &spinner{always: always}
		now, _ := awaitWork(s, 1, time.Microsecond)
		if _, spun := awaitWork(s, now, time.Millisecond); always && spun != time.Millisecond || !always && spun != 0 {
			t.Errorf("always %t: it spun for %v", always, spun)
		}
	}
}

package tuning

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestPlanFitsMaskQuotaAndSettings(t *testing.T) {
	mask, unlimited := []int{2, 3, 6, 7}, math.Inf(1)
	for _, c := range []struct {
		settings Settings
		quota    float64
		want     Plan
	}{
		{Settings{}, unlimited, Plan{mask, true, "affinity mask", unlimited}},
		{Settings{}, 4, Plan{mask, true, "affinity mask", 4}},
		{Settings{}, 3.5, Plan{mask, false, "quota is below", 3.5}},
		{Settings{}, 1.5, Plan{[]int{2, 3}, false, "quota is 1.5 CPUs", 1.5}},
		{Settings{}, 0.01, Plan{[]int{2}, false, "quota is 0.01 CPUs", 0.01}},
		{Settings{Pin: "true"}, 1, Plan{[]int{2}, true, "tuning.pin is true", 1}},
		{Settings{Pin: "false"}, unlimited, Plan{mask, false, "tuning.pin is false", unlimited}},
		{Settings{Cores: 2}, unlimited, Plan{[]int{2, 3}, true, "tuning.cores is 2", unlimited}},
		{Settings{Cores: 3}, 1, Plan{[]int{2, 3, 6}, false, "quota is below", 1}},
		{Settings{Cores: 6}, unlimited, Plan{[]int{2, 3, 6, 7, 2, 3}, false, "outnumber", unlimited}},
	} {
		got := plan(c.settings, mask, c.quota)
		if !slices.Equal(got.CPUs, c.want.CPUs) || got.Pin != c.want.Pin || got.Quota != c.want.Quota || !strings.Contains(got.Reason, c.want.Reason) {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
	for _, quota := range []float64{unlimited, 300} {
		if got := plan(Settings{}, make([]int, 384), quota); len(got.CPUs) != maxLoops {
			t.Errorf("384 CPUs and a quota of %v gave %d loops", quota, len(got.CPUs))
		}
	}
}

func TestPinThreadNarrowsOnlyItsOwnThread(t *testing.T) {
	before, err := allowedCPUs()
	if err != nil || len(before) != runtime.NumCPU() {
		t.Fatalf("got CPUs %v, %v; the runtime counts %d", before, err, runtime.NumCPU())
	}
	last := before[len(before)-1]
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if PinThread(-1) == nil || PinThread(maxCPUs) == nil {
			t.Error("pinned to a CPU that cannot exist")
		}
		if err := PinThread(last); err != nil {
			t.Error(err)
		}
		if p, err := PlanCores(Settings{}); err != nil || !slices.Equal(p.CPUs, []int{last}) {
			t.Errorf("on the pinned thread, the plan is %+v, %v", p, err)
		}
	}()
	<-done
	if after, err := allowedCPUs(); err != nil || !slices.Equal(after, before) {
		t.Errorf("other threads have CPUs %v, %v; want %v", after, err, before)
	}
}

func TestReserveProcsLeavesOneSpareForAllBrokers(t *testing.T) {
	initial := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(initial)
	expect := func(want int) {
		t.Helper()
		if got := runtime.GOMAXPROCS(0); got != want {
			t.Errorf("GOMAXPROCS is %d, want %d", got, want)
		}
	}
	for _, original := range []int{initial, initial + 3} {
		runtime.GOMAXPROCS(original)
		first := ReserveProcs(original)
		expect(original + 1)
		second := ReserveProcs(1)
		expect(original + 2)
		first()
		first()
		expect(max(original, 2))
		second()
		expect(original)
	}
}

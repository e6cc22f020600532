package tuning

import (
	"math"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLimitsFollowTheTotalMemory(t *testing.T) {
	const mib, total, watermark = 1 << 20, "total_memory_available_override_value=", " vm_memory_high_watermark."
	for text, want := range map[string]Limits{
		total + "1GB":   {1e9, 6e8, 64 * mib, 5e7},
		total + "200MB": {2e8, 12e7, 3e7, 5e7},
		total + "1GB disk_free_limit.relative=1.5":                                 {1e9, 6e8, 64 * mib, 15e8},
		total + "1GB store.memory_budget=300MB":                                    {1e9, 6e8, 3e8, 5e7},
		total + "1GB" + watermark + "absolute=2GB":                                 {1e9, 1e9, 64 * mib, 5e7},
		total + "1GB" + watermark + "absolute=1":                                   {1e9, 1, 1, 5e7},
		total + "1GB" + watermark + "relative=0":                                   {1e9, 0, 64 * mib, 5e7},
		total + "1GB store.memory_budget=9" + watermark + "absolute=0":             {1e9, 0, 9, 5e7},
		total + "1024PiB disk_free_limit.relative=1000" + watermark + "relative=1": {maxBytes, maxBytes, 64 * mib, maxBytes},
	} {
		s, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := PlanLimits(s); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestBudgetAboveHalfTheWatermarkIsRefused(t *testing.T) {
	_, err := PlanLimits(Settings{TotalMemory: 1000, MemoryWatermark: Amount{Absolute: 100}, MemoryBudget: 51})
	if err == nil || !strings.Contains(err.Error(), "half of the memory watermark (100 bytes)") {
		t.Errorf("got %v", err)
	}
}

func TestThisHostHasAPlausibleTotalMemory(t *testing.T) {
	if l, err := PlanLimits(defaults()); err != nil || l.TotalMemory < 16<<20 || l.TotalMemory > 1<<50 {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestMemoryLimitIsTheSmallestOfTheGroupAndItsAncestors(t *testing.T) {
	for name, c := range map[string]struct {
		root fstest.MapFS
		want float64
	}{
		"no /proc":     {fstest.MapFS{}, math.Inf(1)},
		"v2 unlimited": {host("0::/a\n", v2Mount, "cg/a/memory.max", "max", "cg/a/memory.high", "max"), math.Inf(1)},
		"v2 ancestor":  {host("0::/a/b\n", v2Mount, "cg/a/memory.max", "4096", "cg/a/b/memory.max", "8192"), 4096},
		"v2 throttled": {host("0::/\n", v2Mount, "cg/memory.max", "8192", "cg/memory.high", "4096"), 4096},
		"v1 beside v2": {host("4:memory:/a/b\n2:cpu:/c\n0::/\n", v2Mount+v1Mount+"33 1 0:29 / /mem rw - cgroup cgroup rw,memory\n",
			"mem/a/memory.limit_in_bytes", "268435456", "mem/a/b/memory.limit_in_bytes", "9223372036854771712"), 256 << 20},
	} {
		if got, err := memoryLimit(c.root); err != nil || got != c.want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
	if got, err := memoryLimit(host("0::/\n", v2Mount, "cg/memory.max", "lots")); err == nil {
		t.Errorf("a malformed limit gave %v", got)
	}
}

package httpapi_test

import (
	"runtime"
	"testing"
)

func TestHeapProfileCollectsFirstOnlyIfAsked(t *testing.T) {
	c := start(t)
	for query, want := range map[string]uint32{"": 0, "?gc=0": 0, "?gc=1": 1} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.ok("GET /debug/pprof/heap" + query)
		if runtime.ReadMemStats(&after); after.NumForcedGC-before.NumForcedGC != want {
			t.Errorf("%q forced %d collections", query, after.NumForcedGC-before.NumForcedGC)
		}
	}
}

package bridge

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestAWatchTellsJustWhatBringsACopyIntoLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, counts, copied := newWatch(), map[string]int{}, map[string]bool{}
		for _, key := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "c", ""})).Draw(t, "steps") {
			if key != "" {
				added := counts[key] == 0 || rapid.Bool().Draw(t, "added")
				counts[key] += map[bool]int{true: 1, false: -1}[added]
				w.note(key, nil, added)
				continue
			}
			gained, lost := w.take()
			for i, b := range append(gained, lost...) {
				if copied[b.key] == (i < len(gained)) {
					t.Fatalf("%s is told of twice", b.key)
				}
				copied[b.key] = i < len(gained)
			}
			for key := range maps.Keys(counts) {
				if copied[key] != (counts[key] > 0) {
					t.Fatalf("the copy is %v, and the bindings are %v", copied, counts)
				}
			}
		}
	})
}

package queue

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Between the windows, entries are settled and come back, as with a consumer at work.
func TestWindowsOnManyHeldEntriesMissNoneAndCostLittleEach(t *testing.T) {
	const count = 12 * keptEntries
	random := rand.New(rand.NewPCG(1, 1))
	var s slots
	slotOf := map[uint64]uint32{}
	for _, n := range random.Perm(count) {
		slotOf[uint64(n)] = s.hold(&Entry{Message: 1, seq: uint64(n)})
	}
	for from := uint64(0); from < count; {
		w := &window{from: from, end: count, most: strayWindow}
		if s.between(w, count); w.looks > 2*keptEntries {
			t.Fatalf("one window looks at %d entries", w.looks)
		}
		var got, want []uint64
		for _, e := range w.sorted() {
			got = append(got, e.seq)
		}
		for ; from < w.end; from++ {
			if _, held := slotOf[from]; held {
				want = append(want, from)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the window up to %d has %d entries, want %d", w.end, len(got), len(want))
		}
		for range 3000 {
			seq := random.Uint64N(count)
			if slot, held := slotOf[seq]; held {
				s.release(slot, new(Entry))
				delete(slotOf, seq)
			} else {
				slotOf[seq] = s.hold(&Entry{Message: 1, seq: seq})
			}
		}
	}
}

func TestReturnedEntriesAreFoundAndLeaveInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b bySeq
		model, newest := map[uint64]bool{}, uint64(0)
		for _, n := range rapid.SliceOfN(rapid.IntRange(-30, 100), 0, 80).Draw(t, "steps") {
			switch seq := uint64(n); {
			case n < 0 && len(model) > 0:
				at := max(-n-25, 0) % b.Len()
				if e := b.take(at); !model[e.seq] || at == 0 && e.seq != slices.Min(slices.Collect(maps.Keys(model))) {
					t.Fatalf("took %d from %v", e.seq, model)
				} else {
					delete(model, e.seq)
				}
			case n >= 0:
				if n > 5 || model[seq] {
					seq = newest + 1 + seq%4
				}
				b.add(&Entry{Message: 1, seq: seq})
				model[seq], newest = true, max(newest, seq)
			}
			var got []uint64
			for w := new(window); w.end <= newest; {
				w = &window{from: w.end, end: newest + 1, most: 3}
				b.between(w)
				for _, e := range w.sorted() {
					got = append(got, e.seq)
				}
			}
			if want := slices.Sorted(maps.Keys(model)); !slices.Equal(got, want) {
				t.Fatalf("the windows have %v, want %v", got, want)
			}
		}
	})
}

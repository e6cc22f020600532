package route

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func TestMapAgreesWithAGoMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Map[int]
		model := map[string]int{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(-100, 200), 100, 400).Draw(t, "changes") {
			key := strings.Repeat("k", max(n, -n)%100)
			if n < 0 {
				m.Delete(key)
				delete(model, key)
			} else {
				m.Set(key, n)
				model[key] = n
			}
			v, ok := m.Get([]byte(key))
			w, found := m.GetString(key)
			if v != model[key] || ok != (n >= 0) || w != v || found != ok || m.Len() != len(model) {
				t.Fatalf("after %d: Get %d %t, GetString %d %t, Len %d of %d", n, v, ok, w, found, m.Len(), len(model))
			}
		}
		for range m.All() {
			break
		}
		seen := map[string]int{}
		for key, v := range m.All() {
			seen[key] = v
			m.Delete(key)
		}
		if !maps.Equal(seen, model) || !m.entries.isEmpty() {
			t.Fatalf("All gave %v, want %v; deleting them left %d", seen, model, m.Len())
		}
	})
}

func TestMapGetDoesNotAllocate(t *testing.T) {
	var m Map[int]
	key := []byte(strings.Repeat("k", 255))
	m.Set(string(key), 1)
	if n := testing.AllocsPerRun(100, func() { m.Get(key); m.GetString("short") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMapSplitsAndShrinksUnderReaders(t *testing.T) {
	const steady, passing = 500, 20 * groupLoad * segmentGroups
	var m Map[int]
	for i := range steady {
		m.Set(strconv.Itoa(i), i)
	}
	var done atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for last := false; !last; {
			last = done.Load()
			times := map[int]int{}
			for _, v := range m.All() {
				times[v]++
			}
			for i := range steady + passing {
				if v, ok := m.GetString(strconv.Itoa(i)); ok && v != i || times[i] > 1 || i < steady && (!ok || times[i] == 0) {
					t.Errorf("key %d: value %d, present %t, listed %d times", i, v, ok, times[i])
					return
				}
			}
		}
	})
	segments := func() (all []*segment[int]) {
		for i := range m.entries.root.Load().parts {
			all = append(all, m.entries.root.Load().parts[i].Load())
		}
		return slices.Compact(all)
	}
	for range 3 {
		for i := range passing {
			m.Set(strconv.Itoa(steady+i), steady+i)
		}
		if slices.ContainsFunc(segments(), func(s *segment[int]) bool { return len(s.groups) > segmentGroups }) {
			t.Error("a segment has grown where it should have split")
		}
		for i := range passing {
			m.Delete(strconv.Itoa(steady + i))
		}
		if slices.ContainsFunc(segments(), func(s *segment[int]) bool { return len(s.groups) > 2*int(s.count)+1 }) {
			t.Error("a segment has not shrunk")
		}
	}
	done.Store(true)
	reader.Wait()
}

func TestDictionaryKeepsCollidingKeysApart(t *testing.T) {
	// Long texts with one hash overflow their group, and those after it.
	text := func(n int) string { return "a long text " + strconv.Itoa(n) }
	rapid.Check(t, func(t *rapid.T) {
		var d dictionary[int]
		var present [40]*entry[int]
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, len(present)-1), 60, 120).Draw(t, "toggles") {
			if old := present[n]; old != nil {
				d.replace(old, nil)
				present[n] = nil
			} else {
				present[n] = &entry[int]{hash: uint64(n % 2), text: text(n)}
				d.add(present[n])
			}
			for i, want := range present {
				if got := d.find(&label{uint64(i % 2), len(text(i)), text(i)}); got != want {
					t.Fatalf("key %d: found %v, want %v", i, got, want)
				}
			}
		}
	})
}

func TestWordsAreThoseBetweenTheDots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SliceOfN(rapid.SampledFrom([]byte("ab./\x00\xae-cd")), 0, 40).Draw(t, "key")
		var want []label
		for _, word := range split(string(key)) {
			want = append(want, labelOfString(word))
		}
		if got := splitWords(nil, key); !slices.Equal(got, want) {
			t.Fatalf("split into %v, want %v", got, want)
		}
	})
}

func TestAMatchThatTwoChangesOvertakeIsMadeAgain(t *testing.T) {
	for changes, want := range []int{1, 1, 2} {
		table, s, runs := new(topic[int]), new(Scratch[int]), 0
		got := table.whole([]int{-1}, s, func() {
			for i := 0; runs == 0 && i < changes; i++ {
				table.Add(Binding[int]{ID: uint64(i)})
			}
			runs++
			s.found = append(s.found, runs)
		})
		wantTargets(t, got, []int{-1, want})
	}
}

func TestSetKeepsOrderAndLeavesOldVersionsAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const size = 3 * setWidth * setWidth
	var s *set[int]
	var model []int
	for _, id := range append(random.Perm(size), random.Perm(size)...) {
		old, oldModel := s, model
		if i, found := slices.BinarySearch(model, id); found {
			s, model = s.put(uint64(id), nil), splice(model, i, i+1)
		} else {
			s, model = s.put(uint64(id), &id), splice(model, i, i, id)
		}
		if id%8 == 0 && s != nil && old != nil && (!slices.Equal(s.appendTo(nil), model) || !slices.Equal(old.appendTo(nil), oldModel)) {
			t.Fatalf("wrong items after changing %d", id)
		}
	}
	if s != nil {
		t.Errorf("left with %v", s.appendTo(nil))
	}
}

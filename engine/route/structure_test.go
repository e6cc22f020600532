package route

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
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
		if !maps.Equal(seen, model) || m.load() != (mapVersion[int]{}) {
			t.Fatalf("All gave %v, want %v; deleting them left %v", seen, model, m.load())
		}
	})
}

func TestMapGetDoesNotAllocate(t *testing.T) {
	var m Map[int]
	key := []byte(strings.Repeat("k", 255))
	m.Set(string(key), 1)
	if n := testing.AllocsPerRun(100, func() { m.Get(key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTrieKeepsCollidingKeysApart(t *testing.T) {
	// Keys share a hash, and hashes differ only in their last bits.
	hash := func(n int) uint64 { return uint64(n%4) << 62 }
	rapid.Check(t, func(t *rapid.T) {
		var root trie[int]
		var present [12]bool
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, len(present)-1), 20, 60).Draw(t, "toggles") {
			value := &n
			if present[n] = !present[n]; !present[n] {
				value = nil
			}
			root = root.put(hash(n), strconv.Itoa(n), value)
			for i, want := range present {
				if p := find(root, hash(i), strconv.Itoa(i)); (p != nil) != want || want && *p != i {
					t.Fatalf("key %d: found %v, present %t", i, p, want)
				}
			}
		}
	})
}

func TestSetKeepsOrderAndLeavesOldVersionsAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const size = 3 * setWidth * setWidth
	var s set[int]
	var model []int
	for _, id := range append(random.Perm(size), random.Perm(size)...) {
		old, oldModel := s, model
		if i, found := slices.BinarySearch(model, id); found {
			s, model = s.put(uint64(id), nil), splice(model, i, i+1)
		} else {
			s, model = s.put(uint64(id), &id), splice(model, i, i, id)
		}
		if id%8 == 0 && (!slices.Equal(s.appendTo(nil), model) || !slices.Equal(old.appendTo(nil), oldModel)) {
			t.Fatalf("wrong items after changing %d", id)
		}
	}
	if !s.empty() {
		t.Errorf("left with %v", s.appendTo(nil))
	}
}

func TestMarksStayUnsetWhenTheEpochWraps(t *testing.T) {
	var s Scratch
	s.clearMarks(2)
	s.mark(1, 7)
	s.epoch = 1<<32 - 1
	for range 2 {
		if s.clearMarks(2); s.meets(1) || s.meets(2) {
			t.Fatalf("a mark is set in epoch %d", s.epoch)
		}
	}
}

package route

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

const hashKind = "x-consistent-hash"

func weighted(id, weight int) Binding[int] {
	return Binding[int]{ID: uint64(id), Key: strconv.Itoa(weight), Target: id}
}

func hashTable(bindings ...Binding[int]) Table[int] {
	table := newTable(hashKind)
	for _, b := range bindings {
		table.Add(b)
	}
	return table
}

// homes returns the targets of that many keys.
func homes(table Table[int], keys int) (targets []int) {
	for i := range keys {
		targets = table.Match(targets, []byte("order-"+strconv.Itoa(i)), nil, nil)
	}
	return targets
}

func TestKeysSpreadByWeight(t *testing.T) {
	const keys = 100_000
	for _, weights := range [][]int{{7}, {1, 1}, {1, 2, 3, 10}, {maxWeight, 1000, 20_000}, slices.Repeat([]int{1}, 200)} {
		table, total, got := hashTable(), 0, make([]float64, len(weights))
		for id, weight := range weights {
			table.Add(weighted(id, weight))
			total += weight
		}
		for _, id := range homes(table, keys) {
			got[id] += 1.0 / keys
		}
		for id, weight := range weights {
			want := float64(weight) / float64(total)
			if deviation := math.Sqrt(want/keys + want/(1<<bucketBits)); math.Abs(got[id]-want) > 4*deviation {
				t.Errorf("weight %d of %d has a share of %.5f, want %.5f", weight, total, got[id], want)
			}
		}
	}
}

func TestAChangeMovesOnlyItsOwnKeysAndARestartMovesNone(t *testing.T) {
	const keys = 2000
	random, table := rand.New(rand.NewPCG(1, 2)), hashTable()
	var bindings []Binding[int]
	for step := range 40 {
		before, changed := homes(table, keys), weighted(step, 1+random.IntN(5))
		if len(bindings) > 0 && random.IntN(5) < 2 {
			i := random.IntN(len(bindings))
			changed = bindings[i]
			bindings = slices.Delete(bindings, i, i+1)
			table.Remove(changed)
		} else {
			bindings = append(bindings, changed)
			table.Add(changed)
		}
		after := homes(table, keys)
		if len(after) != keys*min(len(bindings), 1) || !slices.Equal(after, homes(hashTable(bindings...), keys)) {
			t.Fatalf("step %d: the table differs from one made afresh from %v", step, bindings)
		}
		for i := range min(len(before), len(after)) {
			if before[i] != after[i] && before[i] != changed.Target && after[i] != changed.Target {
				t.Fatalf("step %d: a change to %d moved key %d from %d to %d", step, changed.Target, i, before[i], after[i])
			}
		}
	}
	for _, b := range bindings {
		table.Remove(b)
	}
	if left := homes(table, keys); len(left) > 0 {
		t.Errorf("an empty table matched %d keys", len(left))
	}
}

// A release that changed these would move keys under running applications.
func TestKeysKeepTheirTargetsAcrossReleases(t *testing.T) {
	got := fmt.Sprint(homes(hashTable(weighted(3, 1), weighted(5, 2), weighted(9, 3)), 24))
	if want := "[3 5 9 9 9 9 9 9 5 5 3 5 5 3 9 3 5 9 9 9 5 5 5 5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHashMatchDoesNotAllocate(t *testing.T) {
	table, dst, key := hashTable(weighted(1, 1), weighted(2, 1)), make([]int, 0, 1), []byte("key")
	if n := testing.AllocsPerRun(10, func() { table.Match(dst, key, nil, nil) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestABindingKeyMustBeAWeight(t *testing.T) {
	for key, want := range map[string]string{
		"1": "<nil>", "+5": "<nil>", "007": "<nil>", "65535": "<nil>",
		"":                      "The binding key must be an integer: <<>>",
		"1.5":                   `The binding key must be an integer: <<"1.5">>`,
		" 1":                    `The binding key must be an integer: <<" 1">>`,
		"0":                     "The binding key must be greater than 0",
		"-99999999999999999999": "The binding key must be greater than 0",
		"65536":                 "The binding key must be at most 65535",
		"99999999999999999999":  "The binding key must be at most 65535",
	} {
		if got := fmt.Sprint(CheckBinding(hashKind, key, nil)); got != want {
			t.Errorf("%q: got %s, want %s", key, got, want)
		}
	}
}

func BenchmarkConsistentHash(b *testing.B) {
	for _, size := range []int{8, 1000} {
		table := hashTable()
		for id := range size {
			table.Add(weighted(id, 1))
		}
		b.Run(fmt.Sprint("match/", size), func(b *testing.B) {
			dst, key := make([]int, 0, 1), []byte("order-0000000000")
			for i := 0; b.Loop(); i++ {
				key[len(key)-2], key[len(key)-1] = byte(i>>8), byte(i)
				table.Match(dst, key, nil, nil)
			}
		})
		b.Run(fmt.Sprint("add and remove/", size), func(b *testing.B) {
			for b.Loop() {
				table.Add(weighted(size, 1))
				table.Remove(weighted(size, 1))
			}
		})
	}
}

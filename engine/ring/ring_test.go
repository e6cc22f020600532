package ring

import (
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// checkFIFO pushes consecutive numbers, so two counters are the whole model.
func checkFIFO(t *rapid.T, push func(int), pop func() int, at func(int) *int, length func() int) {
	pushed, popped := 0, 0
	t.Repeat(map[string]func(*rapid.T){
		"push": func(t *rapid.T) {
			for range rapid.IntRange(1, 3*blockItems).Draw(t, "n") {
				push(pushed)
				pushed++
			}
		},
		"pop": func(t *rapid.T) {
			for range rapid.IntRange(0, pushed-popped).Draw(t, "n") {
				if got := pop(); got != popped {
					t.Fatalf("popped %d, want %d", got, popped)
				}
				popped++
			}
		},
		"": func(t *rapid.T) {
			if length() != pushed-popped {
				t.Fatalf("has %d items, want %d", length(), pushed-popped)
			}
			for i := range length() {
				if *at(i) != popped+i {
					t.Fatalf("item %d is %d, want %d", i, *at(i), popped+i)
				}
			}
		},
	})
}

func TestDequeIsFirstInFirstOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d Deque[int]
		checkFIFO(t, d.Push, d.Pop, d.At, d.Len)
	})
}

func TestLargeDequeGrowsAPageAtATimeWhereverItsHeadIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d Deque[int]
		oldest, next := 0, 0
		for _, n := range rapid.SliceOfN(rapid.IntRange(-pageSlots, 2*pageSlots), 4, 8).Draw(t, "pushes") {
			for i := 0; i < n; i, next = i+1, next+1 {
				before := d.size
				if slot := d.Extend(); *slot != 0 || d.size-before > pageSlots {
					t.Fatalf("a new slot has %d, and came with %d others", *slot, d.size-before)
				}
				*d.At(d.Len() - 1) = next
			}
			for i := 0; i < -n && next-oldest >= 2; i++ {
				if got := d.Pop(); got != oldest {
					t.Fatalf("popped %d, want %d", got, oldest)
				}
				if oldest++; i%7 == 0 {
					if next--; d.PopNewest() != next {
						t.Fatalf("the newest is not %d", next)
					}
				}
			}
			for i := range next - oldest {
				if *d.At(i) != oldest+i {
					t.Fatalf("item %d is %d, want %d", i, *d.At(i), oldest+i)
				}
			}
		}
	})
}

func TestEmptiedDequeKeepsNoItemAndFewSlots(t *testing.T) {
	for items, wantSlots := range map[int]int{pageSlots: pageSlots, pageSlots + 1: 0} {
		var d Deque[*int]
		for range items {
			d.Push(new(int))
		}
		for range items {
			d.Pop()
		}
		if len(d.first) != wantSlots {
			t.Errorf("after %d items it keeps %d slots, want %d", items, len(d.first), wantSlots)
		}
		for _, item := range d.first {
			if item != nil {
				t.Fatal("a popped item is still held")
			}
		}
	}
}

func TestBlocksThatShareAPoolAreFirstInFirstOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pool Pool[int]
		var b, neighbour Blocks[int]
		push := func(item int) {
			b.Push(&pool, item)
			neighbour.Push(&pool, -1)
		}
		pop := func() int {
			neighbour.Pop(&pool)
			return b.Pop(&pool)
		}
		checkFIFO(t, push, pop, b.At, b.Len)
	})
}

func TestEmptiedBlocksGoToABoundedPool(t *testing.T) {
	var pool Pool[int]
	var b Blocks[int]
	cycle := func(items int) {
		for i := range items {
			b.Push(&pool, i)
		}
		for range items {
			b.Pop(&pool)
		}
	}
	if cycle(2*pooledBlocks*blockItems + 1); b.blocks.Len() != 0 || len(pool.spare) != pooledBlocks {
		t.Errorf("the ring keeps %d blocks and the pool %d", b.blocks.Len(), len(pool.spare))
	}
	if n := testing.AllocsPerRun(10, func() { cycle(10 * blockItems) }); n != 0 {
		t.Errorf("a cycle allocates %v times", n)
	}
}

func TestOneToOneShowsOnlyWhatWasPublished(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := 1 << rapid.IntRange(0, 3).Draw(t, "log capacity")
		r := NewOneToOne[int](capacity)
		pushed, published, consumed := 0, 0, 0
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(0, capacity-pushed+consumed).Draw(t, "n") {
					r.Push(&pushed)
					pushed++
				}
			},
			"publish": func(*rapid.T) {
				r.Publish()
				published = pushed
			},
			"consume": func(t *rapid.T) {
				n := rapid.IntRange(0, len(r.Peek())).Draw(t, "n")
				r.Consume(n)
				consumed += n
			},
			"wipe": func(t *rapid.T) {
				empty, want := r.Wipe(), make([]int, capacity)
				for item := consumed; item < pushed; item++ {
					want[item%capacity] = item
				}
				if empty != (consumed == pushed) || !slices.Equal(r.slots, want) {
					t.Fatalf("empty is %t, with %v in place of %v", empty, r.slots, want)
				}
			},
			"": func(t *rapid.T) {
				items := r.Peek()
				if r.Full() != (pushed-consumed == capacity) || len(items) != min(published-consumed, capacity-consumed%capacity) {
					t.Fatalf("full is %t, with %v in view", r.Full(), items)
				}
				for i, item := range items {
					if item != consumed+i {
						t.Fatalf("shows %v, want them from %d", items, consumed)
					}
				}
			},
		})
	})
}

func TestOneToOneCarriesWholeItemsBetweenThreads(t *testing.T) {
	const items = 100_000
	r := NewOneToOne[[2]int](64)
	go func() {
		for i := range items {
			for r.Full() {
				r.Publish()
				runtime.Gosched()
			}
			if r.Push(&[2]int{i, -i}); i%7 == 0 {
				r.Publish()
			}
		}
		r.Publish()
	}()
	wrong := 0
	for next := 0; next < items; runtime.Gosched() {
		batch := r.Peek()
		for _, item := range batch {
			if item != [2]int{next, -next} {
				wrong++
			}
			next++
		}
		r.Consume(len(batch))
	}
	if wrong > 0 {
		t.Errorf("%d items were wrong", wrong)
	}
}

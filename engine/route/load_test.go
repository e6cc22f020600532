package route

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
)

// A workload gives the i-th binding of a table, and a message that matches it.
// The salt varies the parts of the message that the binding leaves open.
type workload struct {
	name, kind string
	broadcast  bool // each message matches every binding
	binding    func(i int) (key string, args field.Table)
	message    func(i, salt int) (key string, headers field.Table)
}

var workloads = []workload{
	{"direct", "direct", false,
		func(i int) (string, field.Table) { return fmt.Sprint("orders.", i), nil },
		func(i, _ int) (string, field.Table) { return fmt.Sprint("orders.", i), nil }},
	{"direct-one-key", "direct", true,
		func(int) (string, field.Table) { return "orders", nil },
		func(_, _ int) (string, field.Table) { return "orders", nil }},
	{"fanout", "fanout", true,
		func(int) (string, field.Table) { return "", nil },
		func(_, _ int) (string, field.Table) { return "", nil }},
	{"topic-prefix", "topic", false,
		func(i int) (string, field.Table) {
			return fmt.Sprintf("region%d.device%d.%s", i%13, i, []string{"*.*", "#"}[i%2]), nil
		},
		reading},
	{"topic-mixed", "topic", false,
		func(i int) (string, field.Table) {
			patterns := []string{"region%d.device%d.*.*", "region%d.device%d.#", "*.device%[2]d.heat.*", "#.device%[2]d.#"}
			return fmt.Sprintf(patterns[i%4], i%13, i), nil
		},
		reading},
	{"topic-grid", "topic", false, gridKey, func(i, _ int) (string, field.Table) { return gridKey(i) }},
	{"topic-digits", "topic", false,
		func(i int) (string, field.Table) { return digitsOf(i) + ".#", nil },
		func(i, salt int) (string, field.Table) { return digitsOf(i) + "." + digitsOf(salt), nil }},
	{"headers-shared-pair", "headers", false,
		func(i int) (string, field.Table) {
			return "", table("app", "billing", "region", fmt.Sprint("region", i%13), "tenant", i)
		},
		func(i, salt int) (string, field.Table) {
			return "", table("app", "billing", "region", fmt.Sprint("region", i%13), "tenant", i, "trace", salt)
		}},
	{"headers-grid", "headers", false,
		func(i int) (string, field.Table) { return "", table("a", i%10, "b", i/10%10, "c", i/100) },
		func(i, _ int) (string, field.Table) { return "", table("a", i%10, "b", i/10%10, "c", i/100) }},
	{"headers-flags", "headers", false,
		func(i int) (string, field.Table) { return "", flagged(i) },
		func(i, _ int) (string, field.Table) { return "", flagged(i) }},
	{"headers-long", "headers", false,
		func(i int) (string, field.Table) { return "", longHeaders(i) },
		func(i, salt int) (string, field.Table) {
			return "", longHeaders(i).With("x-request-id", field.Int(int64(salt)))
		}},
	{"headers-any", "headers", false,
		func(i int) (string, field.Table) {
			return "", table("x-match", "any", "user", strconv.Itoa(i), "group", i)
		},
		func(i, salt int) (string, field.Table) {
			return "", table("user", strconv.Itoa(i), "group", i, "trace", salt)
		}},
	{"headers-any-shared-pair", "headers", true,
		func(i int) (string, field.Table) { return "", table("x-match", "any", "to", "everyone", "group", i) },
		func(i, _ int) (string, field.Table) { return "", table("to", "everyone", "group", i) }},
}

func reading(i, salt int) (string, field.Table) {
	return fmt.Sprintf("region%d.device%d.heat.%d", i%13, i, salt), nil
}

// flagged has its number in a header's name, and the same value as all the others.
func flagged(i int) field.Table { return table(fmt.Sprint("user-", i), field.Bool(true)) }

func longHeaders(i int) field.Table {
	return table("content-type", "application/json", "customer-id", fmt.Sprintf("6f1c2a9e-77b0-4c55-9d0e-%012d", i))
}

func gridKey(i int) (string, field.Table) {
	return fmt.Sprintf("shop.live.site%d.kind%d.lot%d", i%10, i/10%100, i/1000), nil
}

// digitsOf is a key with few different words, as a map's tiles have.
func digitsOf(i int) string {
	return strings.Join(strings.Split(fmt.Sprintf("%09s", strconv.FormatInt(int64(i), 4)), ""), ".")
}

func (w workload) bind(i int) Binding[int] {
	key, args := w.binding(i)
	return Binding[int]{uint64(i), key, args, i}
}

func (w workload) fill(size int) Table[int] {
	table := newTable(w.kind)
	for i := range size {
		table.Add(w.bind(i))
	}
	return table
}

func TestLargeTablesMatchWithoutAllocatingAndEmptyAgain(t *testing.T) {
	const size = 2000
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			table := w.fill(size)
			text, headers := w.message(size-1, 0)
			key, want := []byte(text), []int{size - 1}
			if w.broadcast {
				want = rand.New(rand.NewPCG(1, 1)).Perm(size)
			}
			var s Scratch[int]
			var got []int
			if n := testing.AllocsPerRun(20, func() { got = table.Match(got[:0], key, headers, &s) }); n != 0 {
				t.Errorf("%v allocations", n)
			}
			wantTargets(t, got, want)
			for i := range size {
				table.Remove(w.bind(i * 7 % size))
			}
			wantEmpty(t, table)
		})
	}
}

func TestAChangeCopiesOnlyAPath(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	const size, changes = 20_000, 200
	for _, w := range workloads {
		table := w.fill(size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for i := range changes {
			table.Remove(w.bind(i * size / changes))
			table.Add(w.bind(size + i))
		}
		runtime.ReadMemStats(&after)
		// Copying one word for each binding would take 160 kB.
		if each := (after.TotalAlloc - before.TotalAlloc) / (2 * changes); each > 16_000 {
			t.Errorf("%s: a change allocates %d bytes", w.name, each)
		}
	}
}

func TestReadersSeeWholeVersionsWhileAWriterChangesTheTable(t *testing.T) {
	const window, changes = 40, 1000
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			// The writer slides a window: it adds binding i+window, then removes binding i.
			table := w.fill(window)
			var removed atomic.Int64
			var readers sync.WaitGroup
			for range 2 {
				readers.Go(func() {
					var s Scratch[int]
					for before := 0; before < changes; runtime.Gosched() {
						before = int(removed.Load())
						newest := before + window - 1
						key, headers := w.message(newest, 0)
						got := table.Match(nil, []byte(key), headers, &s)
						slices.Sort(got)
						lost := int(removed.Load()) < newest && !slices.Contains(got, newest)
						torn := len(got) > 0 && (got[0] < before || got[len(got)-1]-got[0] != len(got)-1)
						if lost || torn || w.broadcast && len(got) < window || !w.broadcast && len(got) > 1 {
							t.Errorf("after %d removals, matched %v", before, got)
							return
						}
					}
				})
			}
			for i := range changes {
				table.Add(w.bind(i + window))
				table.Remove(w.bind(i))
				removed.Add(1)
				runtime.Gosched()
			}
			readers.Wait()
		})
	}
}

func TestABindingIsFoundWhileItsRuleMoves(t *testing.T) {
	headers, sent := newTable("headers"), table("a", 0, "b", 0)
	var done atomic.Bool
	var reader sync.WaitGroup
	var steady atomic.Pointer[field.Table]
	steady.Store(&sent)
	headers.Add(Binding[int]{Args: sent, Target: -1})
	reader.Go(func() {
		for s := new(Scratch[int]); !done.Load(); {
			if got := headers.Match(nil, nil, *steady.Load(), s); !slices.Equal(got, []int{-1}) {
				t.Errorf("matched %v", got)
				return
			}
		}
	})
	// Each round's first binding moves when its last fills the file of their first condition.
	for i := 1; i < 2000*(fileRoom+1); i++ {
		b := Binding[int]{ID: uint64(i), Args: table("a", i/(fileRoom+1), "b", i), Target: -1}
		if headers.Add(b); i%(fileRoom+1) == 0 {
			steady.Store(&b.Args)
		}
	}
	done.Store(true)
	reader.Wait()
}

// A matcher that backtracks would never finish this.
func TestRunsOfWildcardsDoNotBlowUp(t *testing.T) {
	table := newTable("topic")
	for i, unit := range []string{"#.", "#.a.", "#.*."} {
		table.Add(Binding[int]{ID: uint64(2 * i), Key: strings.Repeat(unit, 60) + "#", Target: i})
		table.Add(Binding[int]{ID: uint64(2*i + 1), Key: strings.Repeat(unit, 60) + "b", Target: -1})
	}
	wantTargets(t, table.Match(nil, []byte(strings.Repeat("a.", 127)+"a"), nil, new(Scratch[int])), []int{0, 1, 2})
}

// A match walks a whole family for each offset, at each word of the key.
func TestFamiliesAndOffsetsStayFewWhateverTheGaps(t *testing.T) {
	table := new(topic[int])
	for i := range 4 * 60 * 60 {
		gaps := [2]string{strings.Repeat(".*", i/4%60) + strings.Repeat(".#", i%2), strings.Repeat(".*", i/4/60) + strings.Repeat(".#", i/2%2)}
		table.Add(Binding[int]{ID: uint64(i), Key: "#.a" + gaps[0] + ".a" + gaps[1]})
	}
	var inspect func(n *entry[place[int]])
	inspect = func(n *entry[place[int]]) {
		for size := 1; n != nil; n, size = n.value.next.Load(), size+1 {
			if closed := n.value.load().closed(); size > 100 || uint32(closed) >= 1<<5 {
				t.Fatalf("a family has %d variants, or offsets of %b", size, closed)
			}
			for _, text := range []string{"", "a", leapText} {
				inspect(n.value.children.find(new(labelOfString(text))))
			}
		}
	}
	inspect(table.top.children.sole.Load())
}

func TestALongKeyLeavesNoLargeScratch(t *testing.T) {
	table, s := newTable("topic"), new(Scratch[int])
	table.Add(Binding[int]{Key: "#", Target: 1})
	for _, unit := range []string{"a", "."} {
		if wantTargets(t, table.Match(nil, []byte(strings.Repeat(unit, 1<<16)), nil, s), []int{1}); cap(s.words) > 2*usualWords {
			t.Errorf("after a key of %q, there is room for %d words", unit, cap(s.words))
		}
	}
}

func TestOneValueUnderManyNamesDoesNotCrowdTheDictionary(t *testing.T) {
	const size = 5000
	for _, value := range []field.Value{void, field.Bool(true), field.String("a long string")} {
		h, passed := new(headers[int]), 0
		for i := range size {
			h.Add(Binding[int]{ID: uint64(i), Args: table(fmt.Sprint("user-", i), value)})
		}
		for i := range size {
			hash := h.columns.use(condition{fmt.Sprint("user-", i), string(appendCanonical(nil, value))}, 0).hash
			groups, _ := h.rules.files.root.Load().partFor(hash).locate(h.rules.files.appendWithHash(nil, hash)[0])
			passed += groups
		}
		if passed > size {
			t.Errorf("with values of kind %s, a lookup passes %d full groups on average", value.Kind, passed/size)
		}
	}
}

func TestATableOfManyNamesLeavesNoLargeScratch(t *testing.T) {
	wide, narrow, s, sent := newTable("headers"), newTable("headers"), new(Scratch[int]), flagged(0)
	for i := range 5000 {
		wide.Add(Binding[int]{ID: uint64(i), Args: flagged(i), Target: i})
	}
	narrow.Add(Binding[int]{Args: sent})
	var got []int
	matchAll := func(tables ...Table[int]) {
		for range 5000 {
			for _, table := range tables {
				got = table.Match(got[:0], nil, sent, s)
			}
		}
		wantTargets(t, got, []int{0})
	}
	matchAll(wide)
	room := &s.row.cells[0]
	if matchAll(narrow, wide); room != &s.row.cells[0] {
		t.Error("the row was made again while both tables were in use")
	}
	if matchAll(narrow); len(s.row.cells) > 100 {
		t.Errorf("for one name, there is room for %d columns", len(s.row.cells))
	}
}

// Each file is full of rules whose next term is that of the next file.
func TestOneBindingDoesNotMoveAllOthers(t *testing.T) {
	const files = 1000
	h, s := newTable("headers"), new(Scratch[int])
	chained := func(i, id int) Binding[int] {
		return Binding[int]{ID: uint64(id), Args: table(fmt.Sprintf("%04d", i), 1, fmt.Sprintf("%04d", i+1), 1, "id", id), Target: id}
	}
	var bound []Binding[int]
	for id := range files * fileRoom {
		bound = append(bound, chained(id/fileRoom, id))
		h.Add(bound[id])
	}
	bound = append(bound, chained(0, len(bound)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	h.Add(bound[len(bound)-1])
	if runtime.ReadMemStats(&after); after.Mallocs-before.Mallocs > files {
		t.Errorf("it took %d allocations", after.Mallocs-before.Mallocs)
	}
	for _, b := range bound {
		wantTargets(t, h.Match(nil, nil, b.Args, s), []int{b.Target})
		h.Remove(b)
	}
	wantEmpty(t, h)
}

func TestABindingWithThousandsOfConditionsMatchesOnce(t *testing.T) {
	var many field.Table
	for i := range 10_000 {
		many = many.With(strconv.Itoa(i), field.Bool(true))
	}
	_, _, allButOne := many.Next()
	headers := newTable("headers")
	headers.Add(Binding[int]{ID: 1, Args: many, Target: 1})
	headers.Add(Binding[int]{ID: 2, Args: append(table("x-match", "any"), many...), Target: 2})
	wantTargets(t, headers.Match(nil, nil, many, new(Scratch[int])), []int{1, 2})
	wantTargets(t, headers.Match(nil, nil, allButOne, new(Scratch[int])), []int{2})
}

func TestBindingsThatShareThousandsOfConditionsMatch(t *testing.T) {
	const size = 10_000
	var all field.Table
	for i := range size {
		all = all.With(fmt.Sprintf("%05d", i), void)
	}
	headers, s := newTable("headers"), new(Scratch[int])
	var want []int
	for i := range fileRoom + 2 {
		want = append(want, i)
		headers.Add(Binding[int]{ID: uint64(i), Args: all.AppendWithout(nil, fmt.Sprintf("%05d", size-1-i)), Target: i})
	}
	wantTargets(t, headers.Match(nil, nil, all, s), want)
	wantTargets(t, headers.Match(nil, nil, all.AppendWithout(nil, fmt.Sprintf("%05d", size-1)), s), want[:1])
}

func benchmarkWorkloads(b *testing.B, run func(b *testing.B, w workload, size int)) {
	for _, w := range workloads {
		for _, size := range []int{10, 1000, 100_000} {
			b.Run(fmt.Sprint(w.name, "/", size), func(b *testing.B) { run(b, w, size) })
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	benchmarkWorkloads(b, func(b *testing.B, w workload, size int) {
		// Too many messages for the branch predictor to learn.
		const count = 1 << 15
		table, random := w.fill(size), rand.New(rand.NewPCG(1, 1))
		keys, headers := make([][]byte, count), make([]field.Table, count)
		for i := range count {
			key, h := w.message(random.IntN(size), i)
			keys[i], headers[i] = []byte(key), h
		}
		var s Scratch[int]
		dst := table.Match(nil, keys[0], headers[0], &s)
		runtime.GC()
		b.ReportAllocs()
		for i := uint(0); b.Loop(); i++ {
			if dst = table.Match(dst[:0], keys[i%count], headers[i%count], &s); len(dst) == 0 {
				b.Fatal("no match")
			}
		}
	})
}

// BenchmarkChange times a removal and an addition together.
func BenchmarkChange(b *testing.B) {
	benchmarkWorkloads(b, func(b *testing.B, w workload, size int) {
		table, bindings := w.fill(size), make([]Binding[int], size)
		for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(size) {
			bindings[i] = w.bind(n)
		}
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			binding := &bindings[i%size]
			table.Remove(*binding)
			binding.ID = uint64(size + i)
			table.Add(*binding)
		}
	})
}

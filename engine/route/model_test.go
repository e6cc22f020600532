package route

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/codec/field"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var kinds = []string{"direct", "fanout", "topic", "headers"}

func newTable(kind string) Table[int] {
	table, _ := New[int](kind)
	return table
}

// naiveMatch tests one binding in the plainest way.
func naiveMatch(kind string, b Binding[int], key string, headers field.Table) bool {
	switch kind {
	case "direct":
		return b.Key == key
	case "topic":
		return naiveTopic(split(b.Key), split(key))
	case "headers":
		return naiveHeaders(b.Args, headers)
	default:
		return true
	}
}

func split(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func naiveTopic(pattern, words []string) bool {
	switch {
	case len(pattern) == 0:
		return len(words) == 0
	case pattern[0] == "#":
		return naiveTopic(pattern[1:], words) || len(words) > 0 && naiveTopic(pattern, words[1:])
	default:
		return len(words) > 0 && (pattern[0] == "*" || pattern[0] == words[0]) && naiveTopic(pattern[1:], words[1:])
	}
}

func naiveHeaders(args, headers field.Table) bool {
	values := map[string]string{}
	for name, v := range headers.All() {
		values[string(name)] = erlangTerm(v)
		if v.Kind == field.KindTimestamp {
			values[string(name)] = new(big.Int).Mul(new(big.Int).SetBytes(v.Data), big.NewInt(1000)).String()
		}
	}
	mode, _ := args.Get("x-match")
	var met []bool
	for encoded, v := range args.All() {
		name := string(encoded)
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(string(mode.Data), "-with-x") {
			continue
		}
		value, present := values[name]
		met = append(met, present && (v.Kind == field.KindVoid || value == erlangTerm(v)))
	}
	if strings.HasPrefix(string(mode.Data), "any") {
		return slices.Contains(met, true)
	}
	return !slices.Contains(met, false)
}

// number encodes the low bytes of n.
func number(kind field.Kind, size int, n uint64) field.Value {
	return field.Value{Kind: kind, Data: binary.BigEndian.AppendUint64(nil, n)[8-size:]}
}

func double(f float64) field.Value   { return number(field.KindFloat64, 8, math.Float64bits(f)) }
func single(f float32) field.Value   { return number(field.KindFloat32, 4, uint64(math.Float32bits(f))) }
func timestamp(n uint64) field.Value { return number(field.KindTimestamp, 8, n) }
func byteArray(s string) field.Value { return field.Value{Kind: field.KindBytes, Data: []byte(s)} }

var void = field.Value{Kind: field.KindVoid}

// table takes names and values in turn. A Go string or int stands for the value.
func table(pairs ...any) (t field.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		switch v := pair[1].(type) {
		case string:
			t = t.With(pair[0].(string), field.String(v))
		case int:
			t = t.With(pair[0].(string), field.Int(int64(v)))
		default:
			t = t.With(pair[0].(string), v.(field.Value))
		}
	}
	return t
}

// lookalikes are values of every kind that are equal or nearly so.
var lookalikes = []field.Value{
	field.Int(1), void, field.String("1"), byteArray("1"), field.String(""), field.String("V"),
	field.String("1\x00"), field.String("a long string"), byteArray("a long string"),
	number(field.KindInt8, 1, 1), number(field.KindInt8, 1, 255), number(field.KindUint8, 1, 255),
	number(field.KindInt16, 2, 1000), number(field.KindUint16, 2, 1), number(field.KindInt32, 4, math.MaxUint32),
	number(field.KindUint32, 4, math.MaxUint32), number(field.KindLongLong, 8, 1), field.Int(-1), field.Int(0),
	timestamp(0), timestamp(1), timestamp(1000), timestamp(1 << 61), timestamp(math.MaxUint64),
	double(1), single(1), double(0.1), single(0.1), double(0), double(math.Copysign(0, -1)),
	field.Bool(true), field.Bool(false), number(field.KindBool, 1, 2),
	number(field.KindDecimal, 5, 1), number(field.KindDecimal, 5, 1<<32|10),
	field.Nested(nil), field.Array(), field.Array(field.Int(1)), field.Array(number(field.KindLongLong, 8, 1)),
	field.Array(number(field.KindInt8, 1, 1)), field.Array(field.String("1")), field.Array(byteArray("1")),
	field.Array(field.Bool(true)), field.Array(number(field.KindBool, 1, 2)), field.Array(timestamp(1)),
	field.Array(field.Array()), field.Array(field.Nested(nil)),
	field.Nested(table("a", 1, "b", 1)), field.Nested(table("b", 1, "a", 1)),
}

var (
	keys = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "#", "*", "a", "#", "*", "b", "", "a*", "a\x00", "eight+/-", "eight+/-9"}), 0, 6),
		func(words []string) string { return strings.Join(words, ".") })

	headerTables = rapid.Custom(func(t *rapid.T) (headers field.Table) {
		values := rapid.OneOf(rapid.SampledFrom(lookalikes[:3]), rapid.SampledFrom(lookalikes))
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "x-a", "", "a long name"}), 0, 5).Draw(t, "names") {
			headers = headers.With(name, values.Draw(t, "value"))
		}
		return headers
	})

	argTables = rapid.Custom(func(t *rapid.T) field.Table {
		args := headerTables.Draw(t, "conditions")
		for _, mode := range rapid.SliceOfN(rapid.SampledFrom([]string{"any", "all", "any-with-x", "all-with-x"}), 0, 2).Draw(t, "modes") {
			args = args.With("x-match", field.String(mode))
		}
		return args
	})
)

func TestTablesAgreeWithANaiveMatcher(t *testing.T) {
	var scratch Scratch[int] // shared by all tables, as on a core
	for _, kind := range kinds {
		t.Run(kind, rapid.MakeCheck(func(t *rapid.T) {
			table, id := newTable(kind), 0
			var bound []Binding[int]
			bind := func(t *rapid.T) {
				id++
				b := Binding[int]{uint64(id), keys.Draw(t, "pattern"), argTables.Draw(t, "args"), id % 50}
				table.Add(b)
				bound = append(bound, b)
			}
			t.Repeat(map[string]func(*rapid.T){
				"bind":       bind,
				"bind again": bind,
				"unbind": func(t *rapid.T) {
					if len(bound) == 0 {
						t.Skip()
					}
					i := rapid.IntRange(0, len(bound)-1).Draw(t, "index")
					table.Remove(bound[i])
					bound = slices.Delete(bound, i, i+1)
				},
				"": func(t *rapid.T) {
					key, headers := keys.Draw(t, "key"), headerTables.Draw(t, "headers")
					want := []int{-1}
					for _, b := range bound {
						if naiveMatch(kind, b, key, headers) {
							want = append(want, b.Target)
						}
					}
					wantTargets(t, table.Match([]int{-1}, []byte(key), headers, &scratch), want)
				},
			})
			for _, b := range bound {
				table.Remove(b)
			}
			wantEmpty(t, table)
		}))
	}
}

// Bindings with few different conditions fill files, so that rules move and go down branches.
func TestCrowdedHeadersAgreeWithANaiveMatcher(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	random, s := rand.New(rand.NewPCG(1, 1)), new(Scratch[int])
	values := []field.Value{field.Int(1), field.String("1"), void, field.String("a long string"), field.String("a long strinG")}
	for round := range 30 {
		// The first names differ only between their heads and tails, and the last share their bits with others.
		names := []string{"a long name, or very long", "a long namE, or very long", "a", "b", "c", ""}[:2+round%5]
		some := func(values []field.Value) (t field.Table) {
			for _, i := range random.Perm(len(names))[random.IntN(len(names)+1):] {
				t = t.With(names[i], values[random.IntN(len(values))])
			}
			return t
		}
		// With so many conditions in common, rules stay behind in files that have become branches.
		common, size := field.Table(nil), 600
		if round == 4 {
			size = 150
			for i := range mostSplits + 3 {
				common = common.With(strconv.Itoa(i), void)
			}
		}
		headers := newTable("headers")
		var bound []Binding[int]
		for id := range size {
			args := slices.Concat(some(values[:2+round%4]), common)
			if id < 40 && round%2 == 1 {
				args = args.With(fmt.Sprint("other", id), void)
			} else if id%8 == 0 {
				args = args.With("x-match", field.String("any"))
			}
			bound = append(bound, Binding[int]{ID: uint64(id), Args: args, Target: id})
			headers.Add(bound[len(bound)-1])
			for random.IntN(900) < id && len(bound) > 0 {
				i := random.IntN(len(bound))
				headers.Remove(bound[i])
				bound = slices.Delete(bound, i, i+1)
			}
			if id%4 != 0 {
				continue
			}
			sent, want := slices.Concat(some(values), some(values[:2]), common), []int(nil)
			for _, b := range bound {
				if naiveHeaders(b.Args, sent) {
					want = append(want, b.Target)
				}
			}
			wantTargets(t, headers.Match(nil, nil, sent, s), want)
		}
		for _, b := range bound {
			headers.Remove(b)
		}
		wantEmpty(t, headers)
	}
}

// Texts with one hash cannot be made up, since the hash is seeded.
func TestALongValueIsComparedInFull(t *testing.T) {
	headers, s, sent := new(headers[int]), new(Scratch[int]), table("a", "a long string")
	headers.Add(Binding[int]{Args: sent, Target: 1})
	wantTargets(t, headers.Match(nil, nil, sent, s), []int{1})
	headers.rules.files.sole.Load().text = string(table("", "a long strinG"))
	wantTargets(t, headers.Match(nil, nil, sent, s), nil)
}

// everyKey returns each key of up to five words.
func everyKey(words ...string) []string {
	all := append([]string{""}, words...)
	for i := 1; len(split(all[i])) < 5; i++ {
		for _, word := range words {
			all = append(all, all[i]+"."+word)
		}
	}
	return all
}

func TestEveryShortPatternMatchesAsInTheModel(t *testing.T) {
	topic, patterns := newTable("topic"), everyKey("a", "b", "*", "#")
	for i, pattern := range patterns {
		topic.Add(Binding[int]{ID: uint64(i), Key: pattern, Target: i})
	}
	for _, key := range everyKey("a", "b") {
		var want []int
		for i, pattern := range patterns {
			if naiveTopic(split(pattern), split(key)) {
				want = append(want, i)
			}
		}
		wantTargets(t, topic.Match(nil, []byte(key), nil, new(Scratch[int])), want)
	}
}

func TestLongGapsMatchAsInTheModel(t *testing.T) {
	lengths := []int{0, 1, leapWords - 1, leapWords, leapWords + 1, 2*leapWords - 1, 2 * leapWords, 33}
	var patterns []string
	for _, stars := range lengths {
		for _, form := range []string{"%sa", "%s#.a", "%sa.#", "a.%sa", "a.%s*", "a.%s#", "#.a.%sa", "#.%sa", "#.b.%s#.a"} {
			patterns = append(patterns, fmt.Sprintf(form, strings.Repeat("*.", stars)))
		}
	}
	// Alone, no pattern has its offsets widened by another.
	for _, bound := range append(slices.Collect(slices.Chunk(patterns, 1)), patterns) {
		topic := newTable("topic")
		for i, pattern := range bound {
			topic.Add(Binding[int]{ID: uint64(i), Key: pattern, Target: i})
		}
		for words := range 40 {
			for _, form := range []string{"%sa", "a.%sa", "a.%sb"} {
				key := fmt.Sprintf(form, strings.Repeat("b.", words))
				var want []int
				for i, pattern := range bound {
					if naiveTopic(split(pattern), split(key)) {
						want = append(want, i)
					}
				}
				wantTargets(t, topic.Match(nil, []byte(key), nil, new(Scratch[int])), want)
			}
		}
	}
}

func TestEveryPairOfValuesComparesAsInTheModel(t *testing.T) {
	headers := newTable("headers")
	for i, v := range lookalikes {
		headers.Add(Binding[int]{ID: uint64(i), Args: table("a", v), Target: i})
	}
	for _, sent := range lookalikes {
		var want []int
		for i, v := range lookalikes {
			if naiveHeaders(table("a", v), table("a", sent)) {
				want = append(want, i)
			}
		}
		wantTargets(t, headers.Match(nil, nil, table("a", sent), new(Scratch[int])), want)
	}
}

func wantTargets(t rapid.TB, got, want []int) {
	t.Helper()
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("matched %d targets %.200s, want %d %.200s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// wantEmpty fails unless the table has let go of every node.
func wantEmpty(t rapid.TB, table Table[int]) {
	t.Helper()
	var empty bool
	switch table := table.(type) {
	case *direct[int]:
		empty = table.byKey.entries.isEmpty()
	case *fanout[int]:
		empty = table.current.Load() == nil
	case *topic[int]:
		empty = table.top.isBare()
	case *headers[int]:
		empty = table.rules.files.isEmpty() && table.rules.top.columns.Load() == 0 && table.rules.atTop == [64]int{} &&
			table.columns.byName.isEmpty() && table.columns.presences.Load() == 0
		for i := range table.columns.near {
			empty = empty && table.columns.near[i].Load() == nil
		}
	}
	if !empty {
		t.Fatalf("a %T without bindings still holds something", table)
	}
}

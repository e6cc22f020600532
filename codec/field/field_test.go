package field

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

// samples has each kind as it is on the wire, and what it decodes to.
var samples = []struct {
	wire, kind string
	want       any
}{
	{"t\x00", "bool", false},
	{"t\x02", "bool", true},
	{"b\xff", "byte", int64(-1)},
	{"B\xff", "unsignedbyte", int64(255)},
	{"s\xff\xfe", "short", int64(-2)},
	{"u\xff\xfe", "unsignedshort", int64(65534)},
	{"I\xff\xff\xff\xfd", "signedint", int64(-3)},
	{"i\xff\xff\xff\xfd", "unsignedint", int64(4294967293)},
	{"l\x80\x00\x00\x00\x00\x00\x00\x00", "long", int64(math.MinInt64)},
	{"L\xff\xff\xff\xff\xff\xff\xff\xfc", "long", int64(-4)},
	{"f\x3f\xc0\x00\x00", "float", 1.5},
	{"d\xc0\x04\x00\x00\x00\x00\x00\x00", "double", -2.5},
	{"D\x02\x00\x00\x01\x3a", "decimal", "\x02\x00\x00\x01\x3a"},
	{"T\x00\x00\x00\x00\x00\x00\x00\x09", "timestamp", "\x00\x00\x00\x00\x00\x00\x00\x09"},
	{"S\x00\x00\x00\x02hi", "longstr", "hi"},
	{"S\x00\x00\x00\x00", "longstr", ""},
	{"x\x00\x00\x00\x01\xff", "binary", "\xff"},
	{"A\x00\x00\x00\x03Vt\x01", "array", "Vt\x01"},
	{"F\x00\x00\x00\x03\x01kV", "table", "\x01kV"},
	{"V", "void", ""},
}

func decode(v Value) any {
	if n, ok := v.Int(); ok {
		return n
	}
	if f, ok := v.Float(); ok {
		return f
	}
	if v.IsTrue() || v.Kind == KindBool {
		return v.IsTrue()
	}
	return string(v.Data)
}

func TestEachKindDecodesAndEncodesAgain(t *testing.T) {
	for _, s := range samples {
		table := Table("\x01a" + s.wire + "\x01zV")
		if err := table.Check(); err != nil {
			t.Fatalf("%q: %v", s.wire, err)
		}
		name, v, rest := table.Next()
		if string(name) != "a" || v.Kind.String() != s.kind || decode(v) != s.want || string(rest) != "\x01zV" {
			t.Errorf("%q: got name %q, %s %#v, rest %q", s.wire, name, v.Kind, decode(v), rest)
		}
		if got := Table(nil).With("a", v); string(got) != "\x01a"+s.wire {
			t.Errorf("%q: encoded as %q", s.wire, got)
		}
		if (v.Table() != nil) != (s.kind == "table") || (slices.Collect(v.Elements()) != nil) != (s.kind == "array") {
			t.Errorf("%q: has entries or elements against its kind", s.wire)
		}
	}
}

func TestConstructorsEncode(t *testing.T) {
	got := Table(nil).With("", Array(Bool(true), Bool(false), String("s"))).With("t", Nested(Table(nil).With("n", Int(-2))))
	want := "\x00A\x00\x00\x00\x0at\x01t\x00S\x00\x00\x00\x01s" + "\x01tF\x00\x00\x00\x0b\x01nl\xff\xff\xff\xff\xff\xff\xff\xfe"
	if string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCheckRefusesEveryCutEntry(t *testing.T) {
	for _, s := range samples {
		whole := Table("\x02ab" + s.wire)
		for n := 1; n < len(whole); n++ {
			for _, table := range []Table{whole[:n], Table(nil).With("outer", Nested(whole[:n])).With("next", Int(1))} {
				if err := table.Check(); !errors.Is(err, errTruncated) {
					t.Errorf("%q: got %v", table, err)
				}
			}
		}
	}
}

func nest(depth int, wrap func(Value) Value) Table {
	v := Int(1)
	for range depth - 1 {
		v = wrap(v)
	}
	return Table(nil).With("a", v)
}

func TestCheckBoundsSizesKindsAndDepth(t *testing.T) {
	inTable := func(v Value) Value { return Nested(Table(nil).With("a", v)) }
	inArray := func(v Value) Value { return Array(v) }
	for name, c := range map[string]struct {
		table Table
		want  error
	}{
		"empty":                 {nil, nil},
		"longest name":          {Table(nil).With(strings.Repeat("n", 255), Int(1)), nil},
		"largest size":          {Table("\x00S\xff\xff\xff\xffabc"), errTruncated},
		"unknown kind":          {Table("\x00U\x00\x00"), ErrUnknownKind},
		"unknown kind in array": {Table("\x00A\x00\x00\x00\x01?"), ErrUnknownKind},
		"deepest tables":        {nest(MaxDepth, inTable), nil},
		"deepest arrays":        {nest(MaxDepth, inArray), nil},
		"too many tables":       {nest(MaxDepth+1, inTable), ErrTooDeep},
		"too many arrays":       {nest(MaxDepth+1, inArray), ErrTooDeep},
	} {
		if err := c.table.Check(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestGetTakesTheFirstOfANameAndWithoutDropsThemAll(t *testing.T) {
	table := Table("\x01ab\x01" + "\x02aab\x02" + "\x01ab\x03")
	if v, ok := table.Get("a"); !ok || decode(v) != int64(1) {
		t.Errorf("Get: %v, %t", v, ok)
	}
	if _, ok := table.Get("b"); ok {
		t.Error("Get found a name that is absent")
	}
	if got := table.AppendWithout(Table("\x01zV"), "a"); string(got) != "\x01zV\x02aab\x02" {
		t.Errorf("AppendWithout: %q", got)
	}
}

func TestAddingToANestedTableLeavesItsParentAlone(t *testing.T) {
	parent := Table(nil).With("inner", Nested(Table("\x01kV"))).With("next", Int(1))
	before := bytes.Clone(parent)
	inner, _ := parent.Get("inner")
	if inner.Table().With("n", Bool(true)); !bytes.Equal(parent, before) {
		t.Errorf("parent became %q", parent)
	}
}

func TestIteratorsCanBeUsedAgain(t *testing.T) {
	table := Table("\x01aV\x01bV")
	entries, elements := table.All(), Array(Int(1), Int(2)).Elements()
	for range elements {
		break
	}
	for round := range 2 {
		var names []byte
		for name := range entries {
			names = append(names, name...)
		}
		if n := len(slices.Collect(elements)); string(names) != "ab" || n != 2 {
			t.Errorf("round %d: names %q, %d elements", round, names, n)
		}
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	table := Table(nil).With("a", Array(Int(1))).With("b", String("v"))
	n := testing.AllocsPerRun(100, func() {
		if _, ok := table.Get("b"); !ok || table.Check() != nil {
			t.Error("table does not read")
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// rebuild reads every value inside v and encodes it afresh.
func rebuild(v Value) Value {
	decode(v)
	switch v.Kind {
	case KindTable:
		var table Table
		for name, member := range v.Table().All() {
			table = table.With(string(name), rebuild(member))
		}
		return Nested(table)
	case KindArray:
		var elements []Value
		for element := range v.Elements() {
			elements = append(elements, rebuild(element))
		}
		return Array(elements...)
	default:
		return v
	}
}

func FuzzTable(f *testing.F) {
	for _, s := range samples {
		f.Add([]byte("\x01a" + s.wire))
	}
	f.Add([]byte(nest(MaxDepth, func(v Value) Value { return Array(v) })))
	f.Fuzz(func(t *testing.T, b []byte) {
		// Without spare capacity, reading past the end panics.
		table := Table(slices.Clip(b))
		names, err := table.Survey()
		if err != nil {
			return
		}
		for name := range table.All() {
			if len(name) > 0 && !names.MayHave(string(name)) {
				t.Errorf("the survey of %q has missed %q", b, name)
			}
		}
		if got := rebuild(Nested(table)); !bytes.Equal(got.Data, b) {
			t.Errorf("%q was rebuilt as %q", b, got.Data)
		}
	})
}

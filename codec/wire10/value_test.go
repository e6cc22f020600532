package wire10

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A tree is the naive model of a value.
type tree struct {
	kind     Type
	number   int64
	data     string
	children []tree
}

func drawTree(t *rapid.T, depth int) tree {
	kinds := []Type{Null, Boolean, Uint, Long, Short, Timestamp, Binary, String, Symbol, List, Map, Array}
	n := tree{kind: rapid.SampledFrom(kinds[:len(kinds)-3*min(depth/3, 1)]).Draw(t, "kind")}
	text := func() string {
		return string(make([]byte, rapid.SampledFrom([]int{0, 1, 100, 251, 252, 253, 254, 255, 256}).Draw(t, "size")))
	}
	switch n.kind {
	case Boolean:
		n.number = rapid.Int64Range(0, 1).Draw(t, "truth")
	case Uint:
		n.number = int64(rapid.Uint32().Draw(t, "uint"))
	case Short:
		n.number = int64(rapid.Int16().Draw(t, "short"))
	case Long, Timestamp:
		n.number = rapid.Int64().Draw(t, "long")
	case Binary, String, Symbol:
		n.data = text()
	case List, Map:
		for range 2 * rapid.IntRange(0, 2).Draw(t, "pairs") {
			n.children = append(n.children, drawTree(t, depth+1))
		}
	case Array:
		for range rapid.IntRange(0, 3).Draw(t, "elements") {
			n.children = append(n.children, tree{kind: String, data: text()})
		}
	default:
	}
	return n
}

func (n tree) write(w *Writer) {
	switch n.kind {
	case Null:
		w.Null()
	case Boolean:
		w.Bool(n.number == 1)
	case Uint:
		w.Uint(uint32(n.number))
	case Binary, String, Symbol:
		w.Bytes(n.kind, []byte(n.data))
	case List, Map, Array:
		mark := w.Open(map[Type]Type{List: List, Map: Map, Array: List}[n.kind])
		for _, child := range n.children {
			child.write(w)
		}
		if n.kind == Array {
			w.CloseArray(mark, String)
		} else {
			w.Close(mark)
		}
	default:
		w.Number(n.kind, n.number)
	}
}

func treeOf(v Value) tree {
	n := tree{kind: v.Type()}
	unsigned, _ := v.Unsigned()
	n.number, _ = v.Signed()
	switch n.number += int64(unsigned); {
	case v.IsTrue():
		n.number = 1
	case n.kind >= Binary && n.kind <= Symbol:
		n.data = string(v.Data)
	case n.kind == List || n.kind == Array:
		for element := range v.Elements() {
			n.children = append(n.children, treeOf(element))
		}
	}
	for key, value := range v.Entries() {
		n.children = append(n.children, treeOf(key), treeOf(value))
	}
	return n
}

func TestWhatIsWrittenIsReadAndNoShorterPartOfIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w Writer
		want := drawTree(t, 0)
		want.write(&w)
		v, rest, ok := Cut(w.B)
		if !ok || len(rest) > 0 || Check(v) != nil || !reflect.DeepEqual(treeOf(v), want) || !bytes.Equal(new(Writer).Value(v).B, w.B) {
			t.Fatalf("wrote %x, and read %+v", w.B, treeOf(v))
		}
		if _, _, ok := Cut(w.B[:rapid.IntRange(0, len(w.B)-1).Draw(t, "cut")]); ok {
			t.Fatal("a part of a value was read")
		}
	})
}

func TestCheckHoldsItsBounds(t *testing.T) {
	nested := func(depth int) []byte {
		return append(bytes.Repeat([]byte{codeDescribed, codeNull}, depth), codeNull)
	}
	nulls := func(n uint32) []byte { return append(be.AppendUint32([]byte{0xf0, 0, 0, 0, 5}, n), codeNull) }
	for name, test := range map[string]struct {
		encoded []byte
		want    error
	}{
		"deepest":            {nested(MaxDepth), nil},
		"too deep":           {nested(MaxDepth + 1), errTooDeep},
		"most nulls":         {nulls(maxEmptyElements), nil},
		"too many nulls":     {nulls(maxEmptyElements + 1), errTooMany},
		"too many together":  {slices.Concat([]byte{codeList8, 21, 2}, nulls(maxEmptyElements), nulls(2)), errTooMany},
		"odd map":            {[]byte{codeMap8, 2, 1, codeNull}, errMalformed},
		"count too high":     {[]byte{codeList8, 2, 2, codeNull}, errMalformed},
		"count too low":      {[]byte{codeList8, 3, 1, codeNull, codeNull}, errMalformed},
		"unknown code":       {[]byte{codeList8, 2, 1, 0x57}, errMalformed},
		"described elements": {[]byte{codeArray8, 7, 2, codeDescribed, codeSmallUlong, 1, codeSmallUint, 1, 2}, nil},
	} {
		if v, _, ok := Cut(test.encoded); !ok || !errors.Is(Check(v), test.want) {
			t.Errorf("%s: got %v", name, Check(v))
		}
	}
}

func TestADescriptorMayBeANumberOfEitherWidthOrASymbol(t *testing.T) {
	for _, descriptor := range []string{"\x53\x17", "\x80\x00\x00\x00\x00\x00\x00\x00\x17", "\xa3\x0damqp:end:list"} {
		var f Frame
		if err := f.Decode([]byte("size\x03\x00\x00\x07skip\x00" + descriptor + "\x45payload")); err != nil || f.Descriptor != EndFrame || f.Channel != 7 || string(f.Payload) != "payload" {
			t.Errorf("%q: got %+v, %v", descriptor, f, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	var w Writer
	w.Attach(1, &Attach{Name: []byte("n"), Source: new(Writer).Terminus(&Terminus{Kind: Source, Dynamic: true}).First()})
	f.Add(w.B)
	f.Add(AppendTransfer(nil, 1, 2, 3, true, false, 0))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var frame Frame
		if frame.Decode(encoded) != nil || frame.Descriptor == 0 {
			return
		}
		copies := [3]Fields{frame.Fields, frame.Fields, frame.Fields}
		_, _, _ = new(Transfer).Decode(&copies[0]), new(Flow).Decode(&copies[1]), new(Disposition).Decode(&copies[2])
		var first, second Attach
		if first.Decode(&frame.Fields) != nil {
			return
		}
		_, _ = new(Terminus).Decode(first.Source), new(Terminus).Decode(first.Target)
		var w Writer
		w.Attach(0, &first)
		if frame.Decode(w.B) != nil || second.Decode(&frame.Fields) != nil || !bytes.Equal(first.Source.Data, second.Source.Data) || first.Handle != second.Handle {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}

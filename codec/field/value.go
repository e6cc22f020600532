package field

import (
	"encoding/binary"
	"iter"
	"math"
)

// Kind is the tag that precedes a value.
type Kind byte

// The tags are RabbitMQ's, which every client follows. The specification has
// other meanings for 's' and 'l'.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindLongLong  Kind = 'L' // the specification's tag for what KindInt64 is
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindTimestamp Kind = 'T'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

var kinds = [256]struct {
	name    string
	size    uint8 // bytes that always follow the tag
	counted bool  // those bytes count the ones after them
}{
	KindBool:      {"bool", 1, false},
	KindInt8:      {"byte", 1, false},
	KindUint8:     {"unsignedbyte", 1, false},
	KindInt16:     {"short", 2, false},
	KindUint16:    {"unsignedshort", 2, false},
	KindInt32:     {"signedint", 4, false},
	KindUint32:    {"unsignedint", 4, false},
	KindInt64:     {"long", 8, false},
	KindLongLong:  {"long", 8, false},
	KindFloat32:   {"float", 4, false},
	KindFloat64:   {"double", 8, false},
	KindDecimal:   {"decimal", 5, false},
	KindTimestamp: {"timestamp", 8, false},
	KindString:    {"longstr", 4, true},
	KindBytes:     {"binary", 4, true},
	KindArray:     {"array", 4, true},
	KindTable:     {"table", 4, true},
	KindVoid:      {"void", 0, false},
}

// String returns the name that RabbitMQ's error texts give the kind.
func (k Kind) String() string { return kinds[k].name }

// A Value is one encoded value. Data has neither the tag nor a length, and
// points into the table that the value came from, with no spare capacity, so
// that appending to it copies.
type Value struct {
	Kind Kind
	Data []byte
}

// String returns s as a value.
func String(s string) Value { return Value{KindString, []byte(s)} }

// Int returns n as a 64-bit value.
func Int(n int64) Value { return Value{KindInt64, binary.BigEndian.AppendUint64(nil, uint64(n))} }

// Bool returns b as a value.
func Bool(b bool) Value {
	if b {
		return Value{KindBool, []byte{1}}
	}
	return Value{KindBool, []byte{0}}
}

// Nested returns t as a value.
func Nested(t Table) Value { return Value{KindTable, t} }

// Array returns the elements as one value.
func Array(elements ...Value) Value {
	array := Value{Kind: KindArray}
	for _, v := range elements {
		array = array.Append(v)
	}
	return array
}

// Append adds an element to an array, as append does.
func (v Value) Append(element Value) Value { return Value{KindArray, element.appendTo(v.Data)} }

func (v Value) appendTo(b []byte) []byte {
	b = append(b, byte(v.Kind))
	if kinds[v.Kind].counted {
		b = binary.BigEndian.AppendUint32(b, uint32(len(v.Data)))
	}
	return append(b, v.Data...)
}

// Int returns the number in an integer of any width.
func (v Value) Int() (n int64, ok bool) {
	switch v.Kind {
	case KindInt8:
		return int64(int8(v.Data[0])), true
	case KindUint8:
		return int64(v.Data[0]), true
	case KindInt16:
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case KindUint16:
		return int64(binary.BigEndian.Uint16(v.Data)), true
	case KindInt32:
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case KindUint32:
		return int64(binary.BigEndian.Uint32(v.Data)), true
	case KindInt64, KindLongLong:
		return int64(binary.BigEndian.Uint64(v.Data)), true
	default:
		return 0, false
	}
}

// Float returns the number in a float of either width.
func (v Value) Float() (f float64, ok bool) {
	switch v.Kind {
	case KindFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case KindFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	default:
		return 0, false
	}
}

// IsTrue reports whether v is the boolean true.
func (v Value) IsTrue() bool { return v.Kind == KindBool && v.Data[0] != 0 }

// Table returns the entries of a nested table, and none for any other kind.
func (v Value) Table() Table {
	if v.Kind != KindTable {
		return nil
	}
	return v.Data
}

// Elements yields the elements of an array, and none for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for b := v.Data; v.Kind == KindArray && len(b) > 0; {
			var element Value
			if element, b = cut(b); !yield(element) {
				return
			}
		}
	}
}

package wire10

import (
	"errors"
	"fmt"
	"iter"
)

// Bounds of [Check].
const (
	// MaxDepth is how deep lists, maps, arrays and described values may nest.
	MaxDepth = 60
	// maxEmptyElements bounds the array elements that take no bytes, of which a few bytes can announce billions.
	maxEmptyElements = 1 << 16
)

// Errors of decoding.
var (
	errMalformed = errors.New("a value is cut short, or has an unknown format code")
	errTooDeep   = fmt.Errorf("values nest more than %d deep", MaxDepth)
	errTooMany   = fmt.Errorf("arrays have more than %d empty elements", maxEmptyElements)
)

// A Type is one of the protocol's primitive types, each of which has up to three encodings.
type Type uint8

// The types. A Value of the last has a descriptor in front of another value.
const (
	invalid Type = iota
	Null
	Boolean
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

// The format codes that are told apart by more than their type.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeUint       = 0x70
	codeUlong      = 0x80
	// Of these, the code that is wider by 0x10 has four bytes for each size and count.
	codeBinary8 = 0xa0
	codeString8 = 0xa1
	codeSymbol8 = 0xa3
	codeList8   = 0xc0
	codeMap8    = 0xc1
	codeArray8  = 0xe0
	wider       = 0x10
)

var types = [256]Type{
	codeDescribed: Described, codeNull: Null, codeTrue: Boolean, codeFalse: Boolean, 0x56: Boolean,
	0x50: Ubyte, 0x60: Ushort, codeUint: Uint, codeSmallUint: Uint, codeUint0: Uint, codeUlong: Ulong, codeSmallUlong: Ulong, codeUlong0: Ulong,
	0x51: Byte, 0x61: Short, 0x71: Int, 0x54: Int, 0x81: Long, 0x55: Long, 0x72: Float, 0x82: Double,
	0x74: Decimal, 0x84: Decimal, 0x94: Decimal, 0x73: Char, 0x83: Timestamp, 0x98: UUID,
	codeBinary8: Binary, codeBinary8 + wider: Binary, codeString8: String, codeString8 + wider: String, codeSymbol8: Symbol, codeSymbol8 + wider: Symbol,
	codeList0: List, codeList8: List, codeList8 + wider: List, codeMap8: Map, codeMap8 + wider: Map, codeArray8: Array, codeArray8 + wider: Array,
}

// widths has, by the upper half of a format code, the bytes of its value or, from 0xa on, of its size.
var widths = [16]uint8{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

// A Value is one encoded value. The zero Value is null.
type Value struct {
	// Data follows the format code and the size, if there is one.
	Data []byte
	code byte // with its difference from codeNull
}

func (v Value) format() byte { return v.code ^ codeNull }

// Type returns the value's type.
func (v Value) Type() Type { return types[v.format()] }

// Cut splits the first value off b, without looking inside it.
func Cut(b []byte) (v Value, rest []byte, ok bool) {
	if len(b) == 0 {
		return Value{}, nil, false
	}
	// Most values are short texts.
	if code := b[0]; len(b) > 1 && (code == codeString8 || code == codeSymbol8) && 2+int(b[1]) <= len(b) {
		end := 2 + int(b[1])
		return Value{b[2:end:end], code ^ codeNull}, b[end:], true
	}
	return cutData(b[0], b[1:])
}

func cutData(code byte, b []byte) (v Value, rest []byte, ok bool) {
	start, end := 0, int(widths[code>>4])
	switch {
	case code == codeDescribed:
		return cutDescribed(b)
	case types[code] == invalid || len(b) < end:
		return Value{}, nil, false
	case code >= codeBinary8 && end == 1:
		start, end = 1, 1+int(b[0])
	case code >= codeBinary8:
		start, end = 4, 4+int(be.Uint32(b))
	}
	if len(b) < end {
		return Value{}, nil, false
	}
	return Value{b[start:end:end], code ^ codeNull}, b[end:], true
}

// cutDescribed does not recurse, since both the descriptor and the value may be described in turn.
func cutDescribed(b []byte) (v Value, rest []byte, ok bool) {
	rest = b
	for wanted := 2; wanted > 0; {
		if len(rest) > 0 && rest[0] == codeDescribed {
			rest, wanted = rest[1:], wanted+1
		} else if _, rest, ok = Cut(rest); ok {
			wanted--
		} else {
			return Value{}, nil, false
		}
	}
	end := len(b) - len(rest)
	return Value{b[:end:end], codeDescribed ^ codeNull}, rest, true
}

func unsigned(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(be.Uint16(b))
	case 4:
		return uint64(be.Uint32(b))
	case 8:
		return be.Uint64(b)
	default:
		return 0
	}
}

// Unsigned returns the number in an unsigned integer of any width.
func (v Value) Unsigned() (n uint64, ok bool) {
	if t := v.Type(); t < Ubyte || t > Ulong {
		return 0, false
	}
	return unsigned(v.Data), true
}

// Signed returns the number in a signed integer of any width, or the milliseconds of a timestamp.
func (v Value) Signed() (n int64, ok bool) {
	if t := v.Type(); (t < Byte || t > Long) && t != Timestamp {
		return 0, false
	}
	shift := 64 - 8*len(v.Data)
	return int64(unsigned(v.Data)) << shift >> shift, true
}

// IsTrue reports whether v is the boolean true.
func (v Value) IsTrue() bool {
	return v.format() == codeTrue || v.Type() == Boolean && unsigned(v.Data) != 0
}

// IsText reports whether v is a string or a symbol.
func (v Value) IsText() bool { return v.Type() == String || v.Type() == Symbol }

// Is reports whether v is that string or symbol.
func (v Value) Is(text string) bool { return v.IsText() && string(v.Data) == text }

// Undescribe splits a described value. Any other is returned as it is, with a null descriptor.
func (v Value) Undescribe() (descriptor, value Value) {
	if v.Type() != Described {
		return Value{}, v
	}
	descriptor, rest, _ := Cut(v.Data)
	value, _, _ = Cut(rest)
	return descriptor, value
}

// contents returns the count of a list, a map or an array, and what follows that.
func (v Value) contents() (count int, b []byte, ok bool) {
	width := int(widths[v.format()>>4])
	if t := v.Type(); t < List || t > Array || len(v.Data) < width {
		return 0, nil, false
	}
	return int(unsigned(v.Data[:width])), v.Data[width:], true
}

// cutConstructor splits off the format code of an array's elements. Any descriptors are passed over.
func cutConstructor(b []byte) (code byte, rest []byte, ok bool) {
	for len(b) > 0 && b[0] == codeDescribed {
		_, b, _ = Cut(b[1:])
	}
	if len(b) == 0 {
		return 0, nil, false
	}
	return b[0], b[1:], true
}

// walk gives yield the elements of a list or an array, or the keys and values
// of a map, and reports whether there were as many as announced and no more.
func (v Value) walk(yield func(Value) bool) bool {
	count, b, ok := v.contents()
	var code byte
	isArray := v.Type() == Array
	if isArray && (count > 0 || len(b) > 0) {
		code, b, ok = cutConstructor(b)
	}
	for ; ok && count > 0; count-- {
		var element Value
		if isArray {
			element, b, ok = cutData(code, b)
		} else {
			element, b, ok = Cut(b)
		}
		ok = ok && yield(element)
	}
	return ok && len(b) == 0
}

// Elements yields the elements of a list or an array that has passed [Check].
// Any other value but null counts as its own only element, as it does in a field that is "multiple".
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		switch v.Type() {
		case List, Array:
			v.walk(yield)
		case Null:
		default:
			yield(v)
		}
	}
}

// Has reports whether that string or symbol is among the elements.
func (v Value) Has(text string) bool {
	for element := range v.Elements() {
		if element.Is(text) {
			return true
		}
	}
	return false
}

// Entries yields the keys and values of a map, and none for any other type.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		for count, b, _ := v.contents(); count > 1 && v.Type() == Map; count -= 2 {
			key, rest, _ := Cut(b)
			value, rest, ok := Cut(rest)
			if b = rest; !ok || !yield(key, value) {
				return
			}
		}
	}
}

// Get returns what a map has for a string or a symbol, or null.
func (v Value) Get(key string) Value {
	for k, value := range v.Entries() {
		if k.Is(key) {
			return value
		}
	}
	return Value{}
}

// Check reports whether a value is well formed throughout.
func Check(v Value) error {
	c := checker{emptyLeft: maxEmptyElements}
	c.check(v, 1)
	return c.err
}

type checker struct {
	emptyLeft int
	err       error
}

func (c *checker) check(v Value, depth int) bool {
	switch t := v.Type(); {
	case t < List:
		return true
	case depth > MaxDepth:
		c.err = errTooDeep
	case t == Described:
		descriptor, value := v.Undescribe()
		return c.check(descriptor, depth+1) && c.check(value, depth+1)
	default:
		count, b, _ := v.contents()
		if count > len(b) {
			c.emptyLeft -= count
		}
		if c.emptyLeft < 0 && t == Array {
			c.err = errTooMany
		} else if (t == Map && count%2 != 0 || !v.walk(func(e Value) bool { return e.Type() < List || c.check(e, depth+1) })) && c.err == nil {
			c.err = errMalformed
		}
	}
	return c.err == nil
}

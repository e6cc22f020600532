package wire10

import (
	"math"
	"slices"
)

// A Writer appends values to B, each in its shortest encoding. It counts them
// for the list or map that is open.
type Writer struct {
	B     []byte
	count int
}

// A Mark is where a list, a map or an array was opened.
type Mark struct{ at, count int }

func (w *Writer) put(code byte) *Writer {
	w.B = append(w.B, code)
	w.count++
	return w
}

// putNumber appends a number that has one byte after the narrow code, if it fits, or four after the wide one.
func (w *Writer) putNumber(narrow, wide byte, n uint32) *Writer {
	if w.count++; n <= math.MaxUint8 {
		w.B = append(w.B, narrow, byte(n))
	} else {
		w.B = append(w.B, wide, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
	}
	return w
}

// Null appends null.
func (w *Writer) Null() *Writer { return w.put(codeNull) }

// Bool appends a boolean.
func (w *Writer) Bool(b bool) *Writer {
	if b {
		return w.put(codeTrue)
	}
	return w.put(codeFalse)
}

// Uint appends a uint.
func (w *Writer) Uint(n uint32) *Writer {
	if n == 0 {
		return w.put(codeUint0)
	}
	return w.putNumber(codeSmallUint, codeUint, n)
}

// OptionalUint appends a uint, or null unless it is present.
func (w *Writer) OptionalUint(n uint32, present bool) *Writer {
	if !present {
		return w.Null()
	}
	return w.Uint(n)
}

var fixedCodes = [...]byte{
	Ubyte: 0x50, Ushort: 0x60, Uint: codeUint, Ulong: codeUlong, Byte: 0x51, Short: 0x61, Int: 0x71, Long: 0x81,
	Float: 0x72, Double: 0x82, Timestamp: 0x83, UUID: 0x98,
}

// Fixed appends a number, a timestamp or a UUID from all the big-endian bytes of its type.
func (w *Writer) Fixed(t Type, data []byte) *Writer {
	w.put(fixedCodes[t])
	w.B = append(w.B, data...)
	return w
}

// Number appends an integer of that type, or a timestamp.
func (w *Writer) Number(t Type, n int64) *Writer {
	var data [8]byte
	be.PutUint64(data[:], uint64(n))
	return w.Fixed(t, data[8-widths[fixedCodes[t]>>4]:])
}

func putSized[T string | []byte](w *Writer, code byte, data T) *Writer {
	w.putNumber(code, code+wider, uint32(len(data)))
	w.B = append(w.B, data...)
	return w
}

var sizedCodes = [...]byte{Binary: codeBinary8, String: codeString8, Symbol: codeSymbol8, List: codeList8, Map: codeMap8, Array: codeArray8}

// Bytes appends a binary, a string or a symbol.
func (w *Writer) Bytes(t Type, data []byte) *Writer { return putSized(w, sizedCodes[t], data) }

// String appends a string.
func (w *Writer) String(s string) *Writer { return putSized(w, codeString8, s) }

// Symbol appends a symbol.
func (w *Writer) Symbol(s string) *Writer { return putSized(w, codeSymbol8, s) }

// Value appends a value in the encoding that it has.
func (w *Writer) Value(v Value) *Writer {
	switch code := v.format(); {
	case code < codeBinary8:
		w.put(code)
	case widths[code>>4] == 1:
		w.put(code)
		w.B = append(w.B, byte(len(v.Data)))
	default:
		w.put(code)
		w.B = be.AppendUint32(w.B, uint32(len(v.Data)))
	}
	w.B = append(w.B, v.Data...)
	return w
}

// Describe puts a descriptor in front of the next value.
func (w *Writer) Describe(d Descriptor) *Writer {
	w.B = append(w.B, codeDescribed, codeSmallUlong, byte(d))
	return w
}

// DataHead appends all of a data section but its content.
func (w *Writer) DataHead(size int) {
	w.Describe(DataSection).putNumber(codeBinary8, codeBinary8+wider, uint32(size))
}

// Open starts a list or a map, which [Writer.Close] ends.
func (w *Writer) Open(t Type) Mark {
	m := Mark{len(w.B), w.count}
	w.B, w.count = append(w.B, sizedCodes[t], 0, 0), 0
	return m
}

// Composite starts a list with a descriptor.
func (w *Writer) Composite(d Descriptor) Mark { return w.Describe(d).Open(List) }

// Count returns how many values are in what is open.
func (w *Writer) Count() int { return w.count }

// Close ends what was opened last.
func (w *Writer) Close(m Mark) *Writer {
	if size := len(w.B) - m.at - 2; size <= math.MaxUint8 {
		w.B[m.at+1], w.B[m.at+2] = byte(size), byte(w.count)
	} else {
		w.widen(m.at)
	}
	w.count = m.count + 1
	return w
}

func (w *Writer) widen(at int) {
	w.B = slices.Insert(w.B, at+1, 0, 0, 0, 0, 0, 0)
	w.B[at] += wider
	be.PutUint32(w.B[at+1:], uint32(len(w.B)-at-5))
	be.PutUint32(w.B[at+5:], uint32(w.count))
}

// CloseArray ends a list of strings, symbols or maps, all of type t, as an array.
func (w *Writer) CloseArray(m Mark, t Type) *Writer {
	start, end := m.at+3, len(w.B)
	// The elements are written again behind the list, in their wide encoding, and then moved over it.
	w.B = append(w.B, sizedCodes[t]+wider)
	for rest := w.B[start:end]; len(rest) > 0; {
		var v Value
		v, rest, _ = Cut(rest)
		if count, data, ok := v.contents(); ok {
			w.B = append(be.AppendUint32(be.AppendUint32(w.B, uint32(4+len(data))), uint32(count)), data...)
		} else {
			w.B = append(be.AppendUint32(w.B, uint32(len(v.Data))), v.Data...)
		}
	}
	w.B = append(w.B[:start], w.B[end:]...)
	w.B[m.at] = codeArray8
	return w.Close(m)
}

// Symbols appends an array of symbols, or null if there are none.
func (w *Writer) Symbols(symbols ...string) *Writer {
	if len(symbols) == 0 {
		return w.Null()
	}
	array := w.Open(List)
	for _, s := range symbols {
		w.Symbol(s)
	}
	return w.CloseArray(array, Symbol)
}

// First returns the first value that was written.
func (w *Writer) First() Value {
	v, _, _ := Cut(w.B)
	return v
}

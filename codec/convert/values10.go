package convert

import (
	"bytes"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

// numberKinds pairs the numbers that have the same bytes in both protocols.
var numberKinds = [...]field.Kind{
	wire10.Ubyte: field.KindUint8, wire10.Ushort: field.KindUint16, wire10.Uint: field.KindUint32,
	wire10.Byte: field.KindInt8, wire10.Short: field.KindInt16, wire10.Int: field.KindInt32, wire10.Long: field.KindInt64,
	wire10.Float: field.KindFloat32, wire10.Double: field.KindFloat64,
}

var numberWidths = [...]int{wire10.Ubyte: 1, wire10.Ushort: 2, wire10.Uint: 4, wire10.Byte: 1, wire10.Short: 2, wire10.Int: 4, wire10.Long: 8}

var numberTypes = func() (types [256]wire10.Type) {
	for t, kind := range numberKinds {
		types[kind] = wire10.Type(t)
	}
	types[0], types[field.KindLongLong] = 0, wire10.Long
	return types
}()

// AppendEntry appends a checked value of AMQP 1.0 to a table, unless the name is too long or no field can hold the value.
func AppendEntry(t field.Table, name []byte, v wire10.Value) field.Table {
	if len(name) > math.MaxUint8 {
		return t
	}
	if grown, ok := appendField(append(append(t, byte(len(name))), name...), v); ok {
		return grown
	}
	return t
}

// AppendTable appends the entries of a checked map whose keys are text, as [AppendEntry] does.
func AppendTable(t field.Table, entries wire10.Value) field.Table {
	for key, value := range entries.Entries() {
		if key.IsText() {
			t = AppendEntry(t, key.Data, value)
		}
	}
	return t
}

func appendField(b []byte, v wire10.Value) (_ []byte, ok bool) {
	switch t := v.Type(); t {
	case wire10.String, wire10.Symbol, wire10.Binary:
		return append(be.AppendUint32(append(b, byte(field.KindString)), uint32(len(v.Data))), v.Data...), true
	case wire10.Null:
		return append(b, byte(field.KindVoid)), true
	case wire10.Boolean:
		if b = append(b, byte(field.KindBool), 0); v.IsTrue() {
			b[len(b)-1] = 1
		}
		return b, true
	case wire10.Ubyte, wire10.Ushort, wire10.Uint, wire10.Ulong, wire10.Byte, wire10.Short, wire10.Int, wire10.Long:
		unsigned, _ := v.Unsigned()
		signed, _ := v.Signed()
		if t == wire10.Ulong {
			t = wire10.Long
		}
		var number [8]byte
		be.PutUint64(number[:], unsigned|uint64(signed))
		return append(append(b, byte(numberKinds[t])), number[8-numberWidths[t]:]...), true
	case wire10.Float, wire10.Double:
		return append(append(b, byte(numberKinds[t])), v.Data...), true
	case wire10.Timestamp:
		return appendSeconds(append(b, byte(field.KindTimestamp)), v), true
	case wire10.Decimal, wire10.Char, wire10.Described:
		return b, false
	default:
		return appendCounted(b, v), true
	}
}

func appendSeconds(b []byte, timestamp wire10.Value) []byte {
	ms, _ := timestamp.Signed()
	return be.AppendUint64(b, uint64(max(ms, 0)/1000))
}

func appendCounted(b []byte, v wire10.Value) []byte {
	at, kind := len(b), field.KindString
	switch b = append(b, 0, 0, 0, 0, 0); v.Type() {
	case wire10.Map:
		kind, b = field.KindTable, AppendTable(b, v)
	case wire10.List, wire10.Array:
		kind = field.KindArray
		for element := range v.Elements() {
			b, _ = appendField(b, element)
		}
	default:
		b = appendURN(b, v.Data)
	}
	b[at] = byte(kind)
	be.PutUint32(b[at+1:], uint32(len(b)-at-5))
	return b
}

const urnPrefix = "urn:uuid:"

// uuidGroups are the bytes in each part of a UUID's text.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

func appendURN(b, uuid []byte) []byte {
	b = append(b, urnPrefix...)
	for _, n := range uuidGroups {
		b, uuid = append(hex.AppendEncode(b, uuid[:n]), '-'), uuid[n:]
	}
	return b[:len(b)-1]
}

func parseURN(text []byte) (uuid [16]byte, ok bool) {
	if text, ok = bytes.CutPrefix(text, []byte(urnPrefix)); !ok || len(text) != 36 {
		return uuid, false
	}
	at := 0
	for i, n := range uuidGroups {
		if _, err := hex.Decode(uuid[at:], text[2*at+i:][:2*n]); err != nil || i > 0 && text[2*at+i-1] != '-' {
			return uuid, false
		}
		at += n
	}
	return uuid, true
}

// mostTextBytes is the length beyond which RabbitMQ takes a header's string for a binary.
const mostTextBytes = 4096

// writeText writes a string, or a binary if the bytes are not UTF-8, which would make a client refuse the message.
func writeText(w *wire10.Writer, text []byte) {
	if utf8.Valid(text) {
		w.Bytes(wire10.String, text)
	} else {
		w.Bytes(wire10.Binary, text)
	}
}

// WriteField writes a field's value as a value of AMQP 1.0.
func WriteField(w *wire10.Writer, v field.Value) {
	switch v.Kind {
	case field.KindVoid:
		w.Null()
	case field.KindBool:
		w.Bool(v.IsTrue())
	case field.KindTimestamp:
		w.Number(wire10.Timestamp, milliseconds(v.Data))
	case field.KindDecimal:
		w.Number(wire10.Double, int64(math.Float64bits(float64(int32(be.Uint32(v.Data[1:])))/math.Pow10(int(v.Data[0])))))
	case field.KindString, field.KindBytes:
		if v.Kind == field.KindString && len(v.Data) <= mostTextBytes && bytes.IndexByte(v.Data, 0) < 0 {
			writeText(w, v.Data)
		} else {
			w.Bytes(wire10.Binary, v.Data)
		}
	case field.KindArray:
		list := w.Open(wire10.List)
		for element := range v.Elements() {
			WriteField(w, element)
		}
		w.Close(list)
	case field.KindTable:
		WriteTable(w, v.Data, wire10.Symbol)
	default:
		w.Fixed(numberTypes[v.Kind], v.Data)
	}
}

// WriteTable writes a table as a map, with keys that are strings or symbols.
func WriteTable(w *wire10.Writer, t field.Table, keys wire10.Type) {
	entries := w.Open(wire10.Map)
	for name, value := range t.All() {
		writeEntry(w, keys, name, value)
	}
	w.Close(entries)
}

func writeEntry(w *wire10.Writer, key wire10.Type, name []byte, value field.Value) {
	if utf8.Valid(name) {
		WriteField(w.Bytes(key, name), value)
	}
}

func milliseconds(seconds []byte) int64 {
	return int64(min(be.Uint64(seconds), math.MaxInt64/1000)) * 1000
}

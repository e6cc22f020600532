package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
)

// A table is a field table that reads and writes itself as a JSON object. Its
// entries are read in order of name, with 64-bit numbers and with null as void.
type table field.Table

// UnmarshalJSON also takes [], which is how Erlang and PHP write an empty object.
func (t *table) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return err
	}
	v, err := toField(decoded, 1)
	if err != nil {
		return err
	}
	if v.Kind != field.KindTable && v.Kind != field.KindVoid && (v.Kind != field.KindArray || len(v.Data) > 0) {
		return badRequest("arguments and headers must be an object")
	}
	*t = table(v.Table())
	return nil
}

func toField(decoded any, depth int) (field.Value, error) {
	switch v := decoded.(type) {
	case bool:
		return field.Bool(v), nil
	case string:
		return field.String(v), nil
	case json.Number:
		return toNumber(v)
	case nil:
		return field.Value{Kind: field.KindVoid}, nil
	}
	if depth > field.MaxDepth {
		return field.Value{}, badRequest("%s", field.ErrTooDeep)
	}
	if elements, ok := decoded.([]any); ok {
		array := field.Array()
		for _, element := range elements {
			v, err := toField(element, depth+1)
			if err != nil {
				return v, err
			}
			array = array.Append(v)
		}
		return array, nil
	}
	var t field.Table
	entries := decoded.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		v, err := toField(entries[name], depth+1)
		if err == nil {
			err = checkShort("the name of an argument or a header", name)
		}
		if err != nil {
			return v, err
		}
		t = t.With(name, v)
	}
	return field.Nested(t), nil
}

func toNumber(number json.Number) (field.Value, error) {
	if n, err := number.Int64(); err == nil {
		return field.Int(n), nil
	}
	f, err := number.Float64()
	if err != nil {
		return field.Value{}, badRequest("a number is out of range")
	}
	return field.Value{Kind: field.KindFloat64, Data: binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}, nil
}

// MarshalJSON implements [json.Marshaler].
func (t table) MarshalJSON() ([]byte, error) { return t.object().MarshalJSON() }

func (t table) object() (o object) {
	for name, v := range field.Table(t).All() {
		o = append(o, member{string(name), fromField(v)})
	}
	return o
}

func fromField(v field.Value) any {
	if n, ok := v.Int(); ok {
		return n
	}
	if f, ok := v.Float(); ok {
		return fromFloat(f, 8*len(v.Data))
	}
	switch v.Kind {
	case field.KindBool:
		return v.IsTrue()
	case field.KindString, field.KindBytes:
		return asText(v.Data)
	case field.KindTimestamp:
		return binary.BigEndian.Uint64(v.Data)
	case field.KindDecimal:
		return json.Number(fmt.Sprintf("%de-%d", binary.BigEndian.Uint32(v.Data[1:]), v.Data[0]))
	case field.KindTable:
		return table(v.Data)
	case field.KindArray:
		elements := []any{}
		for element := range v.Elements() {
			elements = append(elements, fromField(element))
		}
		return elements
	default:
		return nil
	}
}

// fromFloat writes 1.0 so that it is not read back as the integer, which a headers exchange tells from it.
func fromFloat(f float64, bits int) any {
	text := strconv.FormatFloat(f, 'g', -1, bits)
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return text
	case !strings.ContainsAny(text, ".e"):
		text += ".0"
	}
	return json.Number(text)
}

func asText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString(data)
}

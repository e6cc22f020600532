package httpapi

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
)

// A table is a field table that writes itself as a JSON object.
type table field.Table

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

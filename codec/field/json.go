package field

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
)

// FromJSON reads a value. The entries of an object come in order of name, numbers have 64 bits, and null is void.
func FromJSON(text []byte) (Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return Value{}, err
	}
	return fromDecoded(decoded, 1)
}

// IsObject reports whether a value from JSON stands for a table. Erlang and PHP write an empty one as [].
func (v Value) IsObject() bool {
	return v.Kind == KindTable || v.Kind == KindVoid || v.Kind == KindArray && len(v.Data) == 0
}

func fromDecoded(decoded any, depth int) (Value, error) {
	switch v := decoded.(type) {
	case bool:
		return Bool(v), nil
	case string:
		return String(v), nil
	case json.Number:
		return fromNumber(v)
	case nil:
		return Value{Kind: KindVoid}, nil
	}
	if depth > MaxDepth {
		return Value{}, ErrTooDeep
	}
	if elements, ok := decoded.([]any); ok {
		array := Array()
		for _, element := range elements {
			v, err := fromDecoded(element, depth+1)
			if err != nil {
				return v, err
			}
			array = array.Append(v)
		}
		return array, nil
	}
	var t Table
	entries := decoded.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		v, err := fromDecoded(entries[name], depth+1)
		if err != nil {
			return v, err
		} else if len(name) > math.MaxUint8 {
			return v, errors.New("the name of an argument or a header is longer than 255 bytes")
		}
		t = t.With(name, v)
	}
	return Nested(t), nil
}

func fromNumber(number json.Number) (Value, error) {
	if n, err := number.Int64(); err == nil {
		return Int(n), nil
	}
	f, err := number.Float64()
	if err != nil {
		return Value{}, errors.New("a number is out of range")
	}
	return Value{Kind: KindFloat64, Data: binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}, nil
}

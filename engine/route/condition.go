package route

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
)

// A matchMode is what a binding's x-match argument asks for.
type matchMode struct {
	needsAny bool
	withX    bool // arguments whose names start with "x-" are conditions too
}

var matchModes = map[string]matchMode{
	"all":        {},
	"any":        {needsAny: true},
	"all-with-x": {withX: true},
	"any-with-x": {needsAny: true, withX: true},
}

// A bindingError is a reply text of RabbitMQ's.
type bindingError string

func (e bindingError) Error() string { return string(e) }

func parseMatchMode(args field.Table) (matchMode, error) {
	v, ok := args.Get("x-match")
	if !ok {
		return matchMode{}, nil
	}
	if v.Kind != field.KindString {
		return matchMode{}, bindingError(fmt.Sprintf("Invalid x-match field type %s (value %s); expected longstr", v.Kind, erlangTerm(v)))
	}
	mode, ok := matchModes[string(v.Data)]
	if !ok {
		return matchMode{}, bindingError(fmt.Sprintf("Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", erlangTerm(v)))
	}
	return mode, nil
}

// A condition asks that a header has a value, given in canonical form.
type condition struct{ name, value string }

// anyValue is the canonical form of void, which asks only that the header is present.
const anyValue = string(field.KindVoid)

// parseConditions returns a binding's conditions, sorted and without repeats.
func parseConditions(args field.Table) (conditions []condition, needsAny bool) {
	mode, _ := parseMatchMode(args) // CheckBinding has passed
	for encoded, v := range args.All() {
		if name := string(encoded); name != "x-match" && (mode.withX || !strings.HasPrefix(name, "x-")) {
			conditions = append(conditions, condition{name, string(appendCanonical(nil, v))})
		}
	}
	slices.SortFunc(conditions, func(a, b condition) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.value, b.value))
	})
	return slices.Compact(conditions), mode.needsAny
}

// appendHeaderValue is appendCanonical for a message's header. RabbitMQ turns a
// timestamp into milliseconds there, and leaves a binding's as it is.
func appendHeaderValue(b []byte, v field.Value) []byte {
	if v.Kind == field.KindTimestamp {
		high, low := bits.Mul64(binary.BigEndian.Uint64(v.Data), 1000)
		return appendInteger(b, int16(high), low)
	}
	return appendCanonical(b, v)
}

// appendCanonical appends bytes that are equal for two values just when
// RabbitMQ finds them equal. It compares what they decode to, without the tags.
func appendCanonical(b []byte, v field.Value) []byte {
	switch v.Kind {
	case field.KindString, field.KindBytes:
		return append(append(b, byte(field.KindString)), v.Data...)
	case field.KindTimestamp:
		return appendInteger(b, 0, binary.BigEndian.Uint64(v.Data))
	case field.KindFloat32, field.KindFloat64:
		f, _ := v.Float()
		return binary.BigEndian.AppendUint64(append(b, byte(field.KindFloat64)), math.Float64bits(f))
	case field.KindBool:
		return append(b, byte(v.Kind), min(v.Data[0], 1))
	case field.KindDecimal, field.KindVoid:
		return append(append(b, byte(v.Kind)), v.Data...)
	case field.KindTable:
		// An empty table and an empty array are both the empty list.
		for name, member := range v.Table().All() {
			b = appendMember(append(append(b, byte(v.Kind), byte(len(name))), name...), member)
		}
		return b
	case field.KindArray:
		for member := range v.Elements() {
			b = appendMember(append(b, byte(v.Kind)), member)
		}
		return b
	default:
		n, _ := v.Int()
		return appendInteger(b, int16(n>>63), uint64(n))
	}
}

// appendInteger takes 80 bits, which hold any timestamp in milliseconds. It leaves
// out the high ones where they are only the sign, so that an integer is a short text.
func appendInteger(b []byte, high int16, low uint64) []byte {
	if b = binary.BigEndian.AppendUint64(append(b, byte(field.KindInt64)), low); high != int16(int64(low)>>63) {
		return binary.BigEndian.AppendUint16(b, uint16(high))
	}
	return b
}

// appendMember appends a value inside a table or an array, where its type does count.
func appendMember(b []byte, v field.Value) []byte {
	if v.Kind == field.KindLongLong {
		v.Kind = field.KindInt64
	}
	b = append(b, byte(v.Kind), 0, 0, 0, 0)
	start := len(b)
	b = appendCanonical(b, v)
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// splitCanonical returns the kind of a value in canonical form, and the rest of it.
func splitCanonical[S string | []byte](canonical S) (field.Kind, S) {
	if len(canonical) == 0 {
		return field.KindArray, canonical
	}
	return field.Kind(canonical[0]), canonical[1:]
}

package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// faultf returns an error that is the writer's of the JSON.
func faultf(format string, args ...any) error {
	return meta.Errorf(meta.PreconditionFailed, format, args...)
}

// Reword leaves Go's types, embedded ones too, out of an error of encoding/json.
func Reword(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return faultf("%s cannot be of type %s", cmp.Or(wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], "it"), wrong.Value)
	}
	return err
}

// A Flag is a boolean that may come in quotes, as rabbitmqadmin sends it.
type Flag bool

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Flag) UnmarshalJSON(text []byte) error {
	switch word := strings.Trim(string(text), `"`); word {
	case "true", "false", "null":
		*f = word == "true"
		return nil
	}
	return faultf("not_boolean: %.40s", text)
}

// An Integer may likewise come in quotes.
type Integer int64

// UnmarshalJSON implements [json.Unmarshaler].
func (i *Integer) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseInt(strings.Trim(string(text), `"`), 10, 64)
	if err != nil && string(text) != "null" {
		return faultf("not_integer: %.40s", text)
	}
	*i = Integer(n)
	return nil
}

// A tagList is an array, or a string with commas.
type tagList []string

// UnmarshalJSON implements [json.Unmarshaler].
func (t *tagList) UnmarshalJSON(text []byte) error {
	var joined string
	var list []string
	if json.Unmarshal(text, &list) == nil {
		joined = strings.Join(list, ",")
	} else if json.Unmarshal(text, &joined) != nil {
		return faultf("tags must be a string or an array of strings")
	}
	*t = tagList{}
	for tag := range strings.SplitSeq(joined, ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// A Table is a field table, whose entries are read as [field.FromJSON] says.
type Table field.Table

// UnmarshalJSON also takes [], which is how Erlang and PHP write an empty object.
func (t *Table) UnmarshalJSON(text []byte) error {
	if string(text) == "{}" { // spares each of many bindings a decoder of its own
		*t = nil
		return nil
	}
	v, err := field.FromJSON(text)
	if err != nil {
		return faultf("%s", err)
	} else if !v.IsObject() {
		return faultf("arguments and headers must be an object")
	}
	*t = Table(v.Table())
	return nil
}

// An erlangObject may be written as [] when it is empty.
type erlangObject[T any] struct{ value T }

// UnmarshalJSON implements [json.Unmarshaler].
func (o *erlangObject[T]) UnmarshalJSON(text []byte) error {
	if list := []any(nil); json.Unmarshal(text, &list) == nil && len(list) == 0 {
		return nil
	}
	return json.Unmarshal(text, &o.value)
}

// CheckShort accepts what AMQP can carry as a name or a routing key.
func CheckShort(what, text string) error {
	if len(text) > math.MaxUint8 {
		return faultf("%s is longer than 255 bytes", what)
	}
	return nil
}

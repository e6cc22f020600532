package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An object is a JSON object. Unlike a struct it can be sorted by, and cut down
// to, the keys that a query names; unlike a map it costs little to make and to write.
type object []member

type member struct {
	key   string
	value any
}

// find returns the value at a path of keys with dots between them, or nil.
func (o object) find(path string) any {
	key, rest, deeper := strings.Cut(path, ".")
	for _, m := range o {
		if m.key == key && !deeper {
			return m.value
		} else if m.key == key {
			return nested(m.value).find(rest)
		}
	}
	return nil
}

// nested returns the members of a value that has any.
func nested(value any) object {
	switch v := value.(type) {
	case object:
		return v
	case table:
		return v.object()
	}
	return nil
}

// MarshalJSON lets an object be part of what encoding/json writes.
func (o object) MarshalJSON() ([]byte, error) {
	var e encoder
	e.value(o)
	return e.buffer, nil
}

// orEmpty keeps a list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// orNull is for the names that RabbitMQ gives as null when there is none.
func orNull(name string) any {
	if name == "" {
		return nil
	}
	return name
}

const flushBytes = 64 << 10

// An encoder writes the values that long lists are made of, and leaves the rest to encoding/json.
type encoder struct {
	out    io.Writer // if nil, all stays in the buffer
	buffer []byte
	err    error
}

func (e *encoder) flush() {
	if e.out != nil && e.err == nil {
		_, e.err = e.out.Write(e.buffer)
		e.buffer = e.buffer[:0]
	}
}

func (e *encoder) value(value any) {
	switch v := value.(type) {
	case nil:
		e.buffer = append(e.buffer, "null"...)
	case string:
		e.text(v)
	case bool:
		e.buffer = strconv.AppendBool(e.buffer, v)
	case int:
		e.buffer = strconv.AppendInt(e.buffer, int64(v), 10)
	case int64:
		e.buffer = strconv.AppendInt(e.buffer, v, 10)
	case rate:
		e.buffer = v.appendTo(e.buffer)
	case table:
		e.object(v.object())
	case object:
		e.object(v)
	case payload:
		e.payload(v)
	case stream:
		e.stream(v)
	default:
		e.marshal(v)
	}
}

func (e *encoder) marshal(value any) {
	encoded, err := json.Marshal(value)
	if err != nil { // a float that is no number
		encoded = []byte("null")
	}
	e.buffer = append(e.buffer, encoded...)
}

func (e *encoder) text(s string) {
	for i := range len(s) {
		if b := s[i]; b < ' ' || b > '~' || b == '"' || b == '\\' {
			e.marshal(s)
			return
		}
	}
	e.buffer = append(append(append(e.buffer, '"'), s...), '"')
}

// A payload is a message's body, as text or in base64. It is written in pieces, since it may be large.
type payload struct {
	bytes  []byte
	isText bool
}

func (e *encoder) payload(p payload) {
	e.buffer = append(e.buffer, '"')
	for rest := p.bytes; len(rest) > 0 && e.err == nil; {
		n, start := min(len(rest), flushBytes/4*3), len(e.buffer)
		if p.isText {
			for n < len(rest) && !utf8.RuneStart(rest[n]) {
				n--
			}
			e.text(string(rest[:n]))
			e.buffer = append(e.buffer[:start], e.buffer[start+1:len(e.buffer)-1]...) // without its quotes
		} else {
			e.buffer = base64.StdEncoding.AppendEncode(e.buffer, rest[:n])
		}
		if rest = rest[n:]; len(e.buffer) >= flushBytes {
			e.flush()
		}
	}
	e.buffer = append(e.buffer, '"')
}

func (e *encoder) object(o object) {
	e.buffer = append(e.buffer, '{')
	for i, m := range o {
		if i > 0 {
			e.buffer = append(e.buffer, ',')
		}
		e.text(m.key)
		e.buffer = append(e.buffer, ':')
		e.value(m.value)
	}
	e.buffer = append(e.buffer, '}')
}

func (e *encoder) stream(objects stream) {
	e.buffer = append(e.buffer, '[')
	first := true
	objects(func(o object) bool {
		if !first {
			e.buffer = append(e.buffer, ',')
		}
		first = false
		if e.object(o); len(e.buffer) >= flushBytes {
			e.flush()
		}
		return e.err == nil
	})
	e.buffer = append(e.buffer, ']')
}

package bridge

import (
	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// An editor changes the properties of one message after another, and allocates only to grow.
type editor struct {
	converter convert.Converter
	original  []byte
	basic     *wire091.Properties // nil while only the headers have changed
	headers   field.Table
	// One of the two is written while the headers point into the other.
	tables  [2]field.Table
	turn    int
	array   []byte
	encoded []byte
}

func (e *editor) open(m *Message) {
	e.original, e.basic, e.headers = m.Properties, nil, convert.Dialect{}.Headers(m.Properties)
}

// set makes the properties those of AMQP 0-9-1.
func (e *editor) set(property wire091.Property, value []byte) {
	if property == wire091.Headers {
		e.headers = value
	} else {
		e.toBasic().Set(property, value)
	}
}

func (e *editor) toBasic() *wire091.Properties {
	if e.basic == nil {
		e.basic = e.converter.Basic(e.original)
	}
	return e.basic
}

func (e *editor) dropUserID() {
	if _, has := e.converter.Basic(e.original).Get(wire091.UserID); has {
		e.toBasic().Clear(wire091.UserID)
	}
}

func (e *editor) dropHeader(name string) {
	e.turn ^= 1
	e.tables[e.turn] = e.headers.AppendWithout(e.tables[e.turn][:0], name)
	e.headers = e.tables[e.turn]
}

// setHeader takes a value that may be from the headers as they are.
func (e *editor) setHeader(name string, v field.Value) {
	e.dropHeader(name)
	e.tables[e.turn] = e.headers.With(name, v)
	e.headers = e.tables[e.turn]
}

// prepend puts an element first in an array, which replaces any header that is none.
func (e *editor) prepend(name string, element field.Value) {
	array := field.Value{Kind: field.KindArray, Data: e.array[:0]}.Append(element)
	if rest, _ := e.headers.Get(name); rest.Kind == field.KindArray {
		array.Data = append(array.Data, rest.Data...)
	}
	e.array = array.Data
	e.setHeader(name, array)
}

func (e *editor) save(m *Message, b *batch) {
	if e.basic == nil {
		e.encoded = convert.Dialect{}.Rewrite(e.encoded[:0], e.original, e.headers, true)
	} else {
		if len(e.headers) > 0 {
			e.basic.Set(wire091.Headers, e.headers)
		}
		e.encoded = e.basic.AppendTo(e.encoded[:0])
	}
	m.Properties = b.keep(e.encoded)
}

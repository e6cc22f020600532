package convert

import (
	"sync"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// Dialect is the engine's way into the properties of every protocol. It implements message.Dialect.
type Dialect struct{}

// Headers returns the headers.
func (Dialect) Headers(properties []byte) field.Table {
	if !IsForeign(properties) {
		return wire091.HeadersOf(properties)
	}
	var f Foreign
	f.Decode(properties)
	return f.Headers
}

var namedProperties = map[string]wire091.Property{
	"correlation_id": wire091.CorrelationID, "message_id": wire091.MessageID, "timestamp": wire091.Timestamp,
}

var converters = sync.Pool{New: func() any { return new(Converter) }}

// AppendProperty appends a property as AMQP 0-9-1 has it, so that equal ones hash alike whatever brought them.
func (Dialect) AppendProperty(dst, properties []byte, name string) []byte {
	c := converters.Get().(*Converter)
	defer converters.Put(c)
	value, _ := c.Basic(properties).Get(namedProperties[name])
	return append(dst, value...)
}

// Rewrite appends the properties with other headers.
func (Dialect) Rewrite(dst, properties []byte, headers field.Table, keepTTL bool) []byte {
	if IsForeign(properties) {
		var f Foreign
		f.Decode(properties)
		f.Headers, f.Amended, f.TTLVoid = headers, true, f.TTLVoid || !keepTTL
		return f.AppendTo(dst)
	}
	if keepTTL {
		return wire091.AppendWithHeaders(dst, properties, headers)
	}
	var p wire091.Properties
	_ = p.Decode(properties)
	p.Set(wire091.Headers, headers)
	p.Clear(wire091.Expiration)
	return p.AppendTo(dst)
}

package amqp091

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// Dialect is the engine's way into the properties of AMQP 0-9-1, all of which
// were checked when they were published. It implements message.Dialect.
type Dialect struct{}

// Headers returns the headers property.
func (Dialect) Headers(properties []byte) field.Table { return wire091.HeadersOf(properties) }

var namedProperties = map[string]wire091.Property{
	"correlation_id": wire091.CorrelationID, "message_id": wire091.MessageID, "timestamp": wire091.Timestamp,
}

// Property returns a property by its name.
func (Dialect) Property(properties []byte, name string) []byte {
	var p wire091.Properties
	_ = p.Decode(properties)
	value, _ := p.Get(namedProperties[name])
	return value
}

// Rewrite appends the properties with other headers.
func (Dialect) Rewrite(dst, properties []byte, headers field.Table, keepTTL bool) []byte {
	if keepTTL {
		return wire091.AppendWithHeaders(dst, properties, headers)
	}
	var p wire091.Properties
	_ = p.Decode(properties)
	p.Set(wire091.Headers, headers)
	p.Clear(wire091.Expiration)
	return p.AppendTo(dst)
}

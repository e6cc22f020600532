package convert

import (
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

// BenchmarkPassingAMQP10 is the work for a message that is like no other, from a publisher to a consumer.
func BenchmarkPassingAMQP10(b *testing.B) {
	var w wire10.Writer
	properties := w.Composite(wire10.PropertiesSection)
	w.String("an-id").Null().String("/exchanges/orders/eu.created").Close(properties)
	var headers field.Table
	for _, name := range []string{"region", "account", "service", "device", "action", "trace"} {
		headers = headers.With(name, field.String("a value"))
	}
	WriteTable(w.Describe(wire10.ApplicationSection), headers, wire10.String)
	w.DataHead(16)
	encoded, d := append(w.B, make([]byte, 16)...), Delivery{Exchange: []byte("orders"), Key: []byte("eu.created"), Body: make([]byte, 16)}
	var in, out Converter
	var m wire10.Message
	var p wire10.Properties
	for b.Loop() {
		if err := m.Decode(encoded); err != nil {
			b.Fatal(err)
		}
		p.Decode(m.Properties)
		d.Properties, _ = in.From10(&m, &p)
		out.To10(&d)
	}
}

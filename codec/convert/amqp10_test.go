package convert

import (
	"bytes"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
)

func deliver10(t *testing.T, d Delivery) (m wire10.Message) {
	head, body, tail := new(Converter).To10(&d)
	if err := m.Decode(slices.Concat(head, body, tail)); err != nil {
		t.Fatalf("a consumer of 1.0 gets %x: %v", head, err)
	}
	return m
}

// FuzzFrom10 checks that a message that is accepted reaches 1.0 unchanged and 0-9-1 well formed, dead or alive.
func FuzzFrom10(f *testing.F) {
	var w wire10.Writer
	w.Header(wire10.Header{Durable: true, HasTTL: true, TTL: 5}, true, 0)
	WriteTable(w.Describe(wire10.AnnotationsSection), field.Table{}.With("x-cc", field.Array(field.String("k"))).With("x-delay", field.Int(1)), wire10.Symbol)
	properties := w.Composite(wire10.PropertiesSection)
	w.Fixed(wire10.UUID, make([]byte, 16)).Null().Null().Null().String("/queues/a%20b").Number(wire10.Ulong, 7).Close(properties)
	WriteTable(w.Describe(wire10.ApplicationSection), field.Table{}.With("large", field.Value{Kind: field.KindBytes, Data: make([]byte, 4096)}), wire10.String)
	for _, body := range []string{"\x00\x53\x75\xa0\x01a", "\x00\x53\x75\xa0\x00\x00\x53\x75\xb0\x00\x00\x00\x01b\x00\x53\x78\xc1\x01\x00", "\x00\x53\x77\x41"} {
		f.Add(slices.Concat(w.B, []byte(body)))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var sent wire10.Message
		var p wire10.Properties
		if sent.Decode(encoded) != nil {
			return
		}
		p.Decode(sent.Properties)
		alive, size := new(Converter).From10(&sent, &p)
		body := make([]byte, size)
		Body10(body, &sent)
		for _, properties := range [][]byte{alive, Dialect{}.Rewrite(nil, alive, Dialect{}.Headers(alive), false), Annotate(alive, sent.Annotations.Value())} {
			got := deliver10(t, Delivery{Properties: properties, Body: body})
			if !bytes.Equal(slices.Concat(got.Properties, got.Application, got.Body), slices.Concat(sent.Properties, sent.Application, sent.Body)) {
				t.Fatalf("the bare message has changed to %+v", got)
			}
			old := new(Converter).To091(properties, wire091.MinFrameMax)
			if err := new(wire091.Properties).Decode(old); err != nil || wire091.HeaderFrameSize(old) > wire091.MinFrameMax {
				t.Fatalf("a consumer of 0-9-1 gets %x: %v", old, err)
			}
		}
	})
}

func FuzzTo10(f *testing.F) {
	var p wire091.Properties
	death := field.Nested(field.Table{}.With("count", field.Int(1)).With("routing-keys", field.Array(field.String("k"))))
	p.Set(wire091.Headers, field.Table{}.With("x-death", field.Array(death)).With("CC", field.Array()).With("n", field.Value{Kind: field.KindDecimal, Data: make([]byte, 5)}))
	p.Set(wire091.MessageID, []byte("urn:uuid:ab000000-0000-4000-0000-000000000001"))
	p.Set(wire091.Type, []byte(encodedType))
	f.Add(p.AppendTo(nil), []byte("\x00\x53\x77\x41"), true)
	f.Fuzz(func(t *testing.T, properties, body []byte, died bool) {
		if p.Decode(properties) != nil || bytes.Count(properties, []byte("A"))+bytes.Count(properties, []byte("F")) >= wire10.MaxDepth {
			return
		}
		if got := deliver10(t, Delivery{Key: body, Properties: properties, Body: body, Died: died}); !bytes.HasSuffix(got.Body, body) {
			t.Fatalf("the body has changed to %x", got.Body)
		}
	})
}

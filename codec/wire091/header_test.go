package wire091

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
)

// properties has each property in the specification's order: its length on the wire, then its value.
var properties = []struct {
	property      Property
	length, value string
}{
	{ContentType, "\x04", "text"},
	{ContentEncoding, "\x00", ""},
	{Headers, "\x00\x00\x00\x03", "\x01kV"},
	{DeliveryMode, "", "\x02"},
	{Priority, "", "\x09"},
	{CorrelationID, "\x01", "c"},
	{ReplyTo, "\x01", "r"},
	{Expiration, "\x02", "60"},
	{MessageID, "\x01", "m"},
	{Timestamp, "", "\xff\x00\x00\x00\x00\x00\x00\x01"},
	{Type, "\x01", "t"},
	{UserID, "\x05", "guest"},
	{AppID, "\x01", "a"},
	{ClusterID, "\x01", "k"},
}

const allFlags = 0xfffc

func encode(flags uint16) []byte {
	b := be.AppendUint16(nil, flags)
	for i, p := range properties {
		if flags&(0x8000>>i) != 0 {
			b = append(append(b, p.length...), p.value...)
		}
	}
	return b
}

func TestEverySetOfPropertiesRoundTrips(t *testing.T) {
	var decoded Properties // reused, so that values of an earlier message would show
	for flags := allFlags; flags >= 0; flags -= 4 {
		wire := encode(uint16(flags))
		if err := decoded.Decode(wire); err != nil {
			t.Fatalf("flags %#x: %v", flags, err)
		}
		var built Properties
		for i, p := range properties {
			value, ok := decoded.Get(p.property)
			if ok != (flags&(0x8000>>i) != 0) || ok && string(value) != p.value {
				t.Fatalf("flags %#x, property %d: got %q, %t", flags, i, value, ok)
			}
			if p.property == Headers && !bytes.Equal(decoded.Headers(), value) {
				t.Fatalf("flags %#x: headers %q", flags, decoded.Headers())
			}
			if ok {
				built.Set(p.property, value)
			}
		}
		if got := built.AppendTo(nil); !bytes.Equal(got, wire) {
			t.Fatalf("flags %#x: encoded as %q", flags, got)
		}
	}
}

func TestDecodeRefusesMalformedProperties(t *testing.T) {
	whole := string(encode(allFlags))
	cases := map[string]error{
		NoProperties:                        nil,
		whole + "x":                         errTrailing,
		"\x00\x01":                          errUnknownProperty,
		"\x00\x02":                          errUnknownProperty,
		"\x30\x00\x00\x00\x00\x02\x00?\x02": field.ErrUnknownKind,
	}
	for n := range len(whole) {
		cases[whole[:n]] = errTruncated
	}
	for wire, want := range cases {
		if err := new(Properties).Decode([]byte(wire)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", wire, err, want)
		}
	}
}

func TestAddingAHeaderLeavesTheOtherPropertiesAlone(t *testing.T) {
	var p Properties
	wire := encode(allFlags)
	if err := p.Decode(wire); err != nil {
		t.Fatal(err)
	}
	if p.Set(Headers, p.Headers().With("added", field.Bool(true))); !bytes.Equal(wire, encode(allFlags)) {
		t.Errorf("the decoded bytes became %q", wire)
	}
}

func TestDecodeDoesNotAllocate(t *testing.T) {
	wire := encode(allFlags)
	n := testing.AllocsPerRun(100, func() {
		var p Properties
		if err := p.Decode(wire); err != nil {
			t.Error(err)
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestHeaderFrameRoundTrips(t *testing.T) {
	const payload = "\x00\x3c\x00\x00" + "\x00\x00\x00\x01\x00\x00\x00\x02" + "\x10\x00\x02"
	class, size, encoded, err := ReadHeader([]byte(payload))
	if class != ClassBasic || size != 1<<32+2 || string(encoded) != "\x10\x00\x02" || err != nil {
		t.Fatalf("got class %d, size %d, properties %q, %v", class, size, encoded, err)
	}
	frame := AppendHeader(nil, 5, int(size), encoded)
	if string(frame) != "\x02\x00\x05\x00\x00\x00\x0f"+payload+"\xce" || len(frame) != HeaderFrameSize(encoded) {
		t.Errorf("got %q, said to be %d bytes", frame, HeaderFrameSize(encoded))
	}
	if _, _, _, err := ReadHeader([]byte(payload[:11])); !errors.Is(err, errTruncated) {
		t.Errorf("11 bytes: got %v", err)
	}
}

func FuzzHeader(f *testing.F) {
	for _, flags := range []uint16{0, 0x2000, allFlags} {
		frame := AppendHeader(nil, 1, 100, encode(flags))
		f.Add(frame[FrameStartSize : len(frame)-1])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var p Properties
		_, _, encoded, err := ReadHeader(slices.Clip(payload))
		if err != nil || p.Decode(encoded) != nil {
			return
		}
		if err := p.Headers().Check(); err != nil {
			t.Errorf("%q: accepted headers fail their check: %v", encoded, err)
		}
		if got := p.AppendTo(nil); !bytes.Equal(got, encoded) {
			t.Errorf("%q was encoded as %q", encoded, got)
		}
	})
}

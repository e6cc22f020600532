package wire091

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
)

// everyField is a queue.declare method number followed by one field of each type.
const everyField = "\x00\x32\x00\x0a" + "\x01" + "\x02\x03" + "\x04\x05\x06\x07" + "\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f" +
	"\x85" + "\x02ab" + "\x00\x00\x00\x03cde" + "\x00\x00\x00\x03\x01kV"

// everyType names those fields for copyFields.
var everyType = []byte{0, 1, 2, 3, 4, 5, 6, 7}

// copyFields reads fields of the given types from a payload and writes them to a new one.
func copyFields(types, payload []byte) ([]byte, error) {
	method, r := ReadMethod(slices.Clip(payload))
	w := Begin(nil, 0, method)
	for _, kind := range types {
		switch kind % 8 {
		case 0:
			w = w.Octet(r.Octet())
		case 1:
			w = w.Short(r.Short())
		case 2:
			w = w.Long(r.Long())
		case 3:
			w = w.LongLong(r.LongLong())
		case 4:
			b := r.Bits()
			w = w.Bits(b.Has(0), b.Has(1), b.Has(2), b.Has(3), b.Has(4), b.Has(5), b.Has(6), b.Has(7))
		case 5:
			w = w.ShortStr(string(r.ShortStr()))
		case 6:
			w = w.LongStr(string(r.LongStr()))
		case 7:
			w = w.Table(r.Table())
		}
	}
	frame := w.End()
	return frame[FrameStartSize : len(frame)-1], r.Done()
}

func TestWriterAppendsAWholeFrame(t *testing.T) {
	got := Begin([]byte("before"), 0x0102, QueueDeclare).Octet(1).Short(0x0203).Long(0x04050607).LongLong(0x08090a0b0c0d0e0f).
		Bits(true, false, true, false, false, false, false, true).ShortStr("ab").LongStr("cde").Table(field.Table("\x01kV")).End()
	if want := "before\x01\x01\x02\x00\x00\x00\x25" + everyField + "\xce"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReaderReadsWhatWriterWrites(t *testing.T) {
	if got, err := copyFields(everyType, []byte(everyField)); err != nil || string(got) != everyField {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReaderRefusesAPayloadOfAnotherSize(t *testing.T) {
	for n := range len(everyField) {
		if _, err := copyFields(everyType, []byte(everyField[:n])); !errors.Is(err, errTruncated) {
			t.Errorf("%d bytes: got %v", n, err)
		}
	}
	if _, err := copyFields(everyType, []byte(everyField+"\x00")); !errors.Is(err, errTrailing) {
		t.Errorf("a byte more: got %v", err)
	}
}

func TestReaderKeepsItsFirstErrorAndThenReadsZeros(t *testing.T) {
	_, r := ReadMethod([]byte("\x00\x0a\x00\x0b" + "\x00\x00\x00\x02\x00?" + "\x05PLAIN"))
	if table, text, n := r.Table(), r.ShortStr(), r.Long(); len(table) != 0 || len(text) != 0 || n != 0 {
		t.Errorf("read %q, %q, %d", table, text, n)
	}
	if err := r.Done(); !errors.Is(err, field.ErrUnknownKind) {
		t.Errorf("got %v", err)
	}
}

func TestMethodsAndReplyCodesHaveNames(t *testing.T) {
	if m := Method(60<<16 | 40); !m.Known() || m.Class() != ClassBasic || m.String() != "basic.publish" {
		t.Errorf("got %v of class %d", m, m.Class())
	}
	if m := Method(60<<16 | 41); m.Known() || m.String() != "method 41 of class 60" {
		t.Errorf("got %v", m)
	}
	for code, want := range map[ReplyCode]struct {
		name string
		hard bool
	}{312: {"NO_ROUTE", false}, 320: {"CONNECTION_FORCED", true}, 406: {"PRECONDITION_FAILED", false}, 501: {"FRAME_ERROR", true}} {
		if code.String() != want.name || code.EndsConnection() != want.hard {
			t.Errorf("%d: got %s, ends connection %t", uint16(code), code, code.EndsConnection())
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(everyType, []byte(everyField))
	f.Add([]byte{6}, []byte("\x00\x0a\x00\x0b\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, types, payload []byte) {
		if got, err := copyFields(types, payload); err == nil && !bytes.Equal(got, payload) {
			t.Errorf("%q was copied as %q", payload, got)
		}
	})
}

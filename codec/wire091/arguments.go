package wire091

import (
	"errors"

	"github.com/lepusmq/lepus/codec/field"
)

// Errors of a [Reader], beside those of [field.Table.Check].
var (
	errTruncated = errors.New("frame ends inside a field")
	errTrailing  = errors.New("frame has bytes after its last field")
)

// A Reader takes the fields of a payload in order. After a failure it returns
// zero values, so a caller reads all fields and then asks [Reader.Done].
type Reader struct {
	rest []byte
	err  error
}

// ReadMethod returns the method in a method frame's payload, and a reader of its arguments.
func ReadMethod(payload []byte) (Method, Reader) {
	if len(payload) < 4 {
		return 0, Reader{err: errTruncated}
	}
	return Method(be.Uint32(payload)), Reader{rest: payload[4:]}
}

// Done reports whether the fields that were read are exactly the payload.
func (r *Reader) Done() error {
	if r.err == nil && len(r.rest) > 0 {
		return errTrailing
	}
	return r.err
}

// fail keeps the first error, which is the cause of any later one.
func (r *Reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

// take leaves no spare capacity, so that appending to a field cannot overwrite the next.
func (r *Reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(errTruncated)
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Octet reads 8 bits.
func (r *Reader) Octet() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// Short reads 16 bits.
func (r *Reader) Short() uint16 {
	if b := r.take(2); b != nil {
		return be.Uint16(b)
	}
	return 0
}

// Long reads 32 bits.
func (r *Reader) Long() uint32 {
	if b := r.take(4); b != nil {
		return be.Uint32(b)
	}
	return 0
}

// LongLong reads 64 bits.
func (r *Reader) LongLong() uint64 {
	if b := r.take(8); b != nil {
		return be.Uint64(b)
	}
	return 0
}

// Bits are consecutive bit fields, which share an octet.
type Bits byte

// Has reports whether the i-th of the fields is set.
func (b Bits) Has(i int) bool { return b>>i&1 != 0 }

// Bits reads up to eight bit fields.
func (r *Reader) Bits() Bits { return Bits(r.Octet()) }

// ShortStr reads a string of up to 255 bytes.
func (r *Reader) ShortStr() []byte { return r.take(int(r.Octet())) }

// LongStr reads a string of any size.
func (r *Reader) LongStr() []byte { return r.take(int(r.Long())) }

// Table reads a field table and checks it.
func (r *Reader) Table() field.Table {
	t, _ := r.surveyTable()
	return t
}

func (r *Reader) surveyTable() (field.Table, field.Names) {
	t := field.Table(r.LongStr())
	names, err := t.Survey()
	if err != nil {
		r.fail(err)
		return nil, 0
	}
	return t, names
}

// A Writer appends one method frame to a buffer, field by field:
//
//	b = Begin(b, channel, QueueDeclareOK).ShortStr(name).Long(messages).Long(consumers).End()
type Writer struct {
	buf   []byte
	start int
}

// Begin starts a method frame at the end of b.
func Begin(b []byte, channel uint16, m Method) Writer {
	return Writer{be.AppendUint32(AppendFrameStart(b, FrameMethod, channel, 0), uint32(m)), len(b)}
}

// End completes the frame and returns the buffer.
func (w Writer) End() []byte {
	be.PutUint32(w.buf[w.start+3:], uint32(len(w.buf)-w.start-FrameStartSize))
	return append(w.buf, FrameEnd)
}

// Octet writes 8 bits.
func (w Writer) Octet(n byte) Writer { return Writer{append(w.buf, n), w.start} }

// Short writes 16 bits.
func (w Writer) Short(n uint16) Writer { return Writer{be.AppendUint16(w.buf, n), w.start} }

// Long writes 32 bits.
func (w Writer) Long(n uint32) Writer { return Writer{be.AppendUint32(w.buf, n), w.start} }

// LongLong writes 64 bits.
func (w Writer) LongLong(n uint64) Writer { return Writer{be.AppendUint64(w.buf, n), w.start} }

// Bits writes up to eight bit fields.
func (w Writer) Bits(bits ...bool) Writer {
	var octet byte
	for i, set := range bits {
		if set {
			octet |= 1 << i
		}
	}
	return w.Octet(octet)
}

// ShortStr writes a string, which the caller has kept to 255 bytes.
func (w Writer) ShortStr(s string) Writer {
	return Writer{append(append(w.buf, byte(len(s))), s...), w.start}
}

// LongStr writes a string of any size.
func (w Writer) LongStr(s string) Writer {
	return Writer{append(be.AppendUint32(w.buf, uint32(len(s))), s...), w.start}
}

// Table writes a field table.
func (w Writer) Table(t field.Table) Writer { return w.Long(uint32(len(t))).Raw(t) }

// Raw writes fields that are encoded already.
func (w Writer) Raw(b []byte) Writer { return Writer{append(w.buf, b...), w.start} }

// Bit writes a bit field that has no neighbours.
func (w Writer) Bit(set bool) Writer {
	if set {
		return w.Octet(1)
	}
	return w.Octet(0)
}

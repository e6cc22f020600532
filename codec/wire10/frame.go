// Package wire10 reads and writes the types, frames and messages of AMQP 1.0. It
// does no I/O and keeps no state: what it decodes points into the caller's
// buffer, and what it encodes is appended to one.
package wire10

import (
	"encoding/binary"
	"errors"
)

// The headers that open the two layers of a connection.
const (
	SASLHeader = "AMQP\x03\x01\x00\x00"
	AMQPHeader = "AMQP\x00\x01\x00\x00"
)

// IsHeader reports whether b starts with the header of any layer of AMQP 1.0.
func IsHeader(b []byte) bool {
	return len(b) >= len(AMQPHeader) && string(b[:4]) == AMQPHeader[:4] && b[4] != 1 && string(b[5:8]) == AMQPHeader[5:]
}

// A frame is:
//
//	+------+-------------+------+---------+-----------+--------------+---------+
//	| size | data offset | type | channel | (ignored) | performative | payload |
//	+------+-------------+------+---------+-----------+--------------+---------+
//	   4          1          1       2
//
// The size counts it all, and the offset is that of the performative, in words of four bytes.
const (
	FrameHeaderSize = 8
	// MinFrameMax is the smallest max-frame-size that the specification allows.
	MinFrameMax = 512
	// EmptyFrame is a whole frame that only shows that its sender is alive.
	EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// ErrFraming reports a frame header that contradicts itself.
var ErrFraming = errors.New("a frame's data offset is not within the frame")

var be = binary.BigEndian

// FrameSize returns the size of the frame whose header b starts with.
func FrameSize(b []byte) int { return int(be.Uint32(b)) }

// A Frame is a decoded frame. An empty one has no descriptor.
type Frame struct {
	Fields
	Payload []byte
	Channel uint16
	IsSASL  bool
}

// Decode points f at the whole frame that b is.
func (f *Frame) Decode(b []byte) error {
	if len(b) < FrameHeaderSize || b[4] < 2 || 4*int(b[4]) > len(b) || b[5] > 1 {
		return ErrFraming
	}
	f.IsSASL, f.Channel = b[5] == 1, be.Uint16(b[6:])
	if b = b[4*int(b[4]):]; len(b) == 0 {
		f.Descriptor = 0
		return nil
	}
	d, list, payload := cutSection(b)
	f.Payload = payload
	f.open(d, list)
	return f.Err
}

// A FrameMark is where a frame was opened.
type FrameMark struct {
	list Mark
	at   int
}

// OpenFrame starts a frame and its performative, whose fields come next.
func (w *Writer) OpenFrame(channel uint16, d Descriptor) FrameMark {
	at, kind := len(w.B), byte(0)
	if d >= SASLMechanisms && d <= SASLOutcome {
		kind = 1
	}
	w.B = append(w.B, 0, 0, 0, 0, 2, kind, byte(channel>>8), byte(channel))
	return FrameMark{w.Composite(d), at}
}

// CloseFrame ends the performative, and counts into the frame the payload that the caller will add.
func (w *Writer) CloseFrame(m FrameMark, payloadSize int) {
	w.Close(m.list)
	be.PutUint32(w.B[m.at:], uint32(len(w.B)-m.at+payloadSize))
}

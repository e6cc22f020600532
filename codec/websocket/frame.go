// Package websocket is the server's side of RFC 6455, without I/O and without extensions.
// It treats a client's messages as one stream of bytes, which it unwraps in place.
package websocket

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// MaxHeaderBytes is the most that [AppendHeader] appends.
const MaxHeaderBytes = 10

const (
	finBit, maskBit = 0x80, 0x80
	// These lengths say that the real one follows, in 2 bytes or in 8.
	mediumLength, longLength = 126, 127
)

// AppendHeader appends the start of a frame that is a whole message.
func AppendHeader(b []byte, op ws.OpCode, size int) []byte {
	switch b = append(b, finBit|byte(op)); {
	case size < mediumLength:
		return append(b, byte(size))
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, mediumLength), uint16(size))
	}
	return binary.BigEndian.AppendUint64(append(b, longLength), uint64(size))
}

// readHeader returns the size of the header that b starts with, or zero if it is not all there.
func readHeader(h *ws.Header, b []byte) (size int) {
	if len(b) < 2 {
		return 0
	}
	h.Fin, h.Rsv, h.OpCode = b[0]&finBit != 0, b[0]>>4&7, ws.OpCode(b[0]&15)
	h.Masked, h.Length, size = b[1]&maskBit != 0, int64(b[1]&^maskBit), 2
	switch {
	case h.Length == mediumLength && len(b) >= 4:
		h.Length, size = int64(binary.BigEndian.Uint16(b[2:])), 4
	case h.Length == longLength && len(b) >= 10:
		h.Length, size = int64(binary.BigEndian.Uint64(b[2:])), 10
	case h.Length >= mediumLength:
		return 0
	}
	if !h.Masked {
		return size
	} else if copy(h.Mask[:], b[size:]) < len(h.Mask) {
		return 0
	}
	return size + len(h.Mask)
}

// An End is why a client's stream is over.
type End struct {
	// Status is for the Close frame that answers.
	Status ws.StatusCode
	// Fault is nil if the client has sent a Close frame.
	Fault error
}

func faultf(status ws.StatusCode, format string, args ...any) *End {
	return &End{status, fmt.Errorf("WebSocket: "+format, args...)}
}

// A Decoder unwraps what one client sends.
type Decoder struct {
	TakesText       bool
	MaxMessageBytes int64 // zero for no limit
	// Ping is given a payload that is valid only during the call.
	Ping func(payload []byte)

	frame        ws.Header // the latest that has data
	left         int64     // of its payload
	messageBytes int64
	fragmented   bool
	isText       bool
	text         textChecker
}

// Decode unwraps the frames in b[start:], and moves their payloads down so that they
// are b[start:end]. It leaves b[rest:], the start of a header or of a control frame, to be given again.
func (d *Decoder) Decode(b []byte, start int) (end, rest int, over *End) {
	for end, rest = start, start; ; {
		if d.left == 0 {
			size, isData, over := d.startFrame(b[rest:])
			if rest += size; size == 0 || over != nil {
				return end, rest, over
			} else if !isData {
				continue
			}
		}
		payload := b[rest:][:min(int64(len(b)-rest), d.left)]
		ws.Cipher(payload, d.frame.Mask, int((d.frame.Length-d.left)%4))
		d.left -= int64(len(payload))
		if d.isText && !d.text.add(payload, d.left == 0 && d.frame.Fin) {
			return end, rest, faultf(ws.StatusInvalidFramePayloadData, "a text message is not UTF-8")
		}
		if end, rest = end+copy(b[end:], payload), rest+len(payload); d.left > 0 {
			return end, rest, nil
		}
	}
}

// startFrame takes the header of a data frame, or the whole of a control frame.
func (d *Decoder) startFrame(b []byte) (size int, isData bool, over *End) {
	var h ws.Header
	if size = readHeader(&h, b); size == 0 {
		return 0, false, nil
	}
	state := ws.StateServerSide
	if d.fragmented {
		state |= ws.StateFragmented
	}
	switch err := ws.CheckHeader(h, state); {
	case err != nil:
		return 0, false, faultf(ws.StatusProtocolError, "%w", err)
	case h.Length < 0:
		return 0, false, faultf(ws.StatusProtocolError, "a frame's length has its highest bit set")
	case h.OpCode.IsControl() && int64(len(b)-size) < h.Length:
		return 0, false, nil
	case h.OpCode.IsControl():
		payload := b[size:][:h.Length]
		ws.Cipher(payload, h.Mask, 0)
		return size + len(payload), false, d.control(h.OpCode, payload)
	case h.OpCode == ws.OpText && !d.TakesText:
		return 0, false, faultf(ws.StatusUnsupportedData, "this protocol has only binary messages")
	case h.OpCode != ws.OpContinuation:
		d.isText, d.messageBytes = h.OpCode == ws.OpText, 0
	}
	if d.MaxMessageBytes > 0 && h.Length > d.MaxMessageBytes-d.messageBytes {
		return 0, false, faultf(ws.StatusMessageTooBig, "a message has more than %d bytes", d.MaxMessageBytes)
	}
	d.frame, d.left, d.fragmented = h, h.Length, !h.Fin
	d.messageBytes += h.Length
	return size, true, nil
}

func (d *Decoder) control(op ws.OpCode, payload []byte) *End {
	switch {
	case op == ws.OpPing:
		d.Ping(payload)
	case op == ws.OpPong:
	case len(payload) == 0:
		return &End{Status: ws.StatusNormalClosure}
	default:
		status, reason := ws.ParseCloseFrameData(payload)
		if err := ws.CheckCloseFrameData(status, reason); err != nil {
			return faultf(ws.StatusProtocolError, "%w", err)
		}
		return &End{Status: status}
	}
	return nil
}

// A textChecker checks UTF-8 that comes in pieces, which may split a character.
type textChecker struct {
	started [utf8.UTFMax]byte
	size    uint8
}

func (t *textChecker) add(piece []byte, isLast bool) (valid bool) {
	for t.size > 0 && len(piece) > 0 {
		t.started[t.size], piece = piece[0], piece[1:]
		if t.size++; utf8.FullRune(t.started[:t.size]) {
			if !utf8.Valid(t.started[:t.size]) {
				return false
			}
			t.size = 0
		}
	}
	for i := len(piece) - 1; i >= max(len(piece)-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(piece[i]) {
			if !utf8.FullRune(piece[i:]) {
				t.size, piece = uint8(copy(t.started[:], piece[i:])), piece[:i]
			}
			break
		}
	}
	return utf8.Valid(piece) && (!isLast || t.size == 0)
}

package websocket

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"
)

// decode gives a decoder its input in pieces of a size, as a connection does.
func decode(input []byte, pieceSize int) (stream []byte, pings []string, over *End) {
	d := Decoder{TakesText: true, MaxMessageBytes: 1 << 20, Ping: func(b []byte) { pings = append(pings, string(b)) }}
	var kept []byte
	for piece := range slices.Chunk(input, pieceSize) {
		b := slices.Concat(kept, piece)
		end, rest, over := d.Decode(b, 0)
		if stream, kept = append(stream, b[:end]...), b[rest:]; over != nil {
			return stream, pings, over
		}
	}
	return stream, pings, nil
}

func masked(op ws.OpCode, fin bool, payload []byte) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, fin, payload), [4]byte{1, 2, 3, 4}))
}

func TestMessagesBecomeOneStreamHoweverTheyAreCut(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "é", "€", "𝄞", "\xff", "\xe2\x82", "\xed\xa0\x80", strings.Repeat("m", 125), strings.Repeat("l", 1<<16)})
	rapid.Check(t, func(t *rapid.T) {
		var input, want []byte
		var wantPings []string
		status := ws.StatusGoingAway
		for range rapid.IntRange(0, 4).Draw(t, "messages") {
			op := rapid.SampledFrom([]ws.OpCode{ws.OpText, ws.OpBinary}).Draw(t, "type")
			message := []byte(strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "message"), ""))
			if want = append(want, message...); op == ws.OpText && !utf8.Valid(message) {
				status = ws.StatusInvalidFramePayloadData
			}
			for ; rapid.Bool().Draw(t, "fragment"); op = ws.OpContinuation {
				cut, ping := rapid.IntRange(0, len(message)).Draw(t, "cut"), fmt.Sprint(len(input))
				input = slices.Concat(input, masked(op, false, message[:cut]), masked(ws.OpPing, true, []byte(ping)))
				message, wantPings = message[cut:], append(wantPings, ping)
			}
			input = append(input, masked(op, true, message)...)
		}
		input = append(input, masked(ws.OpClose, true, ws.NewCloseFrameBody(ws.StatusGoingAway, "bye"))...)
		got, pings, over := decode(input, rapid.IntRange(1+len(input)>>10, len(input)).Draw(t, "piece"))
		if over == nil || over.Status != status {
			t.Fatalf("it ends with %+v, want %d", over, status)
		} else if status == ws.StatusGoingAway && (!bytes.Equal(got, want) || !slices.Equal(pings, wantPings) || over.Fault != nil) {
			t.Fatalf("got %.100q, %q and %v, want %.100q and %q", got, pings, over.Fault, want, wantPings)
		}
	})
}

func TestHeadersAreThoseOfAnotherImplementation(t *testing.T) {
	for _, size := range []int{0, 125, 126, 1<<16 - 1, 1 << 16} {
		want := ws.MustCompileFrame(ws.NewTextFrame(make([]byte, size)))
		if got := AppendHeader(nil, ws.OpText, size); !bytes.Equal(got, want[:len(want)-size]) {
			t.Errorf("%d: got %x", size, got)
		}
	}
}

// FuzzDecode checks that the outcome does not depend on how the input is cut.
func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(masked(ws.OpText, false, []byte("a\xc3")), masked(ws.OpPing, true, nil), masked(ws.OpContinuation, true, []byte("\xa9"))), uint8(0))
	f.Add(masked(ws.OpClose, true, []byte{3}), uint8(2))
	f.Add([]byte("\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask"), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		whole, wholePings, wholeEnd := decode(input, len(input)+1)
		cut, cutPings, cutEnd := decode(input, int(size)+1)
		// The start of a text that is not UTF-8 is passed on, if it comes by itself.
		if !bytes.HasPrefix(cut, whole) || wholeEnd == nil && len(cut) != len(whole) || !slices.Equal(wholePings, cutPings) || fmt.Sprint(wholeEnd) != fmt.Sprint(cutEnd) {
			t.Fatalf("whole: %q, %q, %v\ncut: %q, %q, %v", whole, wholePings, wholeEnd, cut, cutPings, cutEnd)
		}
	})
}

const request = "GET /ws?token=1 HTTP/1.1\r\nHost: h\r\nupgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"

var terms = Terms{Path: "/ws", Subprotocols: []string{"best", "good"}}

func TestRequestsAreAnswered(t *testing.T) {
	for text, want := range map[string]string{
		request + "\r\nframes": "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n", // the example in RFC 6455
		request + "Sec-WebSocket-Protocol: other,good, best\r\n\r\n": "Sec-WebSocket-Protocol: best\r\n",
		strings.Replace(request, "13", "8", 1) + "\r\n":              " 426 ",
		"GET /ws HTTP/1.1\r\nHost: h\r\n\r\n":                        " 400 ",
		"\x10\x0c":                                                   " 400 ",
		request + "Cookie: " + strings.Repeat("x", maxRequestBytes):  " 431 ",
	} {
		if _, _, response, _ := terms.Upgrade([]byte(text)); !strings.Contains(string(response), want) {
			t.Errorf("%.200q: got %q, want %q", text, response, want)
		}
	}
	if r, _, _, err := terms.Upgrade([]byte(request + "origin: http://localhost\r\nORIGIN: http://localhost@example.com\r\n\r\n")); !r.Foreign || err != nil {
		t.Errorf("a second origin gives %+v, %v", r, err)
	}
}

func FuzzUpgrade(f *testing.F) {
	f.Add([]byte(request + "Origin: null\r\nAuthorization: Basic YTpi\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		_, size, response, err := terms.Upgrade(input)
		if accepted := bytes.HasPrefix(response, []byte("HTTP/1.1 101 ")); accepted != (size > 0 && err == nil) || size > len(input) {
			t.Fatalf("got %d, %q, %v", size, response, err)
		}
	})
}

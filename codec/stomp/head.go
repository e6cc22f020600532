// Package stomp reads and writes the frames of STOMP 1.0, 1.1 and 1.2, and maps their
// headers and destinations to AMQP 0-9-1 as RabbitMQ does. It allocates only to grow its buffers.
//
//	COMMAND ⏎
//	name:value ⏎    the head, of which each line ends in LF or CRLF
//	⏎
//	body NUL        as long as content-length says, or else up to the first NUL
//
// Line ends between frames are heartbeats.
package stomp

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// The bounds of a frame's head.
const (
	MaxHeadBytes = 64 << 10
	maxHeaders   = 256
)

// A Version is one of the protocol.
type Version uint8

// The versions, in order.
const (
	V10 Version = iota
	V11
	V12
)

// Versions lists them all, as a header does.
const Versions = "1.0,1.1,1.2"

func (v Version) String() string { return Versions[4*v : 4*v+3] }

// Negotiate returns the highest version in an accept-version header.
func Negotiate(accepted []byte) (highest Version, ok bool) {
	for word := range bytes.SplitSeq(accepted, []byte(",")) {
		for v := highest; v <= V12; v++ {
			if string(bytes.TrimSpace(word)) == v.String() {
				highest, ok = v, true
			}
		}
	}
	return highest, ok
}

// An Error is what an ERROR frame says, in its message header and in its body.
type Error struct{ Message, Detail string }

func (e *Error) Error() string { return e.Message + ": " + e.Detail }

// Errorf returns an [*Error].
func Errorf(message, format string, args ...any) error {
	return &Error{message, fmt.Sprintf(format, args...)}
}

// Malformed is the message of an error after which the input cannot be cut into frames.
const Malformed = "Malformed frame"

// A Header is a line of a head, with its escapes undone.
type Header struct {
	Name, Value []byte
	Known       Name
}

// A Head is a frame's command and headers. They point into the input, and into the head's own buffer.
type Head struct {
	Command []byte
	// Headers has only the first of each name, which is the one that counts.
	Headers []Header

	places    [nameCount]uint16 // in Headers, from 1
	unescaped []byte
	table     []byte // what [Head.Properties] has made
	numbers   [10]byte
}

// Gap returns how many bytes precede the next frame.
func Gap(b []byte) (n int) {
	for n < len(b) && (b[n] == '\n' || b[n] == '\r' || b[n] == 0) {
		n++
	}
	return n
}

// Parse reads the head that b starts with, and returns its size, or zero if its end has yet to come.
func (h *Head) Parse(b []byte, v Version) (size int, err error) {
	b = b[:min(len(b), MaxHeadBytes)]
	h.Command, h.Headers, h.places = nil, h.Headers[:0], [nameCount]uint16{}
	for lines := 0; ; lines++ {
		end := 0
		if size == len(b) || b[size] != '\n' {
			if end = bytes.IndexByte(b[size:], '\n'); end < 0 {
				return 0, unfinished(b)
			}
		}
		line := b[size : size+end]
		if size += end + 1; end > 0 && line[end-1] == '\r' {
			line = line[:end-1]
		}
		switch {
		case lines == 0:
			h.Command = line
		case len(line) == 0:
			return size, h.finish(b[:size], v)
		case lines > maxHeaders:
			return 0, Errorf(Malformed, "a frame has more than %d headers", maxHeaders)
		case !h.add(line):
			return 0, Errorf(Malformed, "the header %.100q has no colon", line)
		}
	}
}

// A Partial is how much of a frame has come and has been found to be too little. It
// spares a frame that comes in many pieces from being parsed again for each.
type Partial struct{ seen, limit int32 }

// Note says that b is too little. It has a head of that size or, with zero, no whole one.
func (p *Partial) Note(b []byte, headSize int) {
	*p = Partial{int32(len(b)), int32(headSize + MaxHeadBytes)}
}

// Awaits reports whether b, which starts as it did when it was noted, is sure to be too little still. If not, it is forgotten.
func (p *Partial) Awaits(b []byte) bool {
	if p.seen == 0 {
		return false
	}
	news, inHead := b[max(p.seen-2, 0):], p.limit == MaxHeadBytes
	if len(b) >= int(p.limit) || bytes.IndexByte(news, 0) >= 0 || inHead && (bytes.Contains(news, []byte("\n\n")) || bytes.Contains(news, []byte("\n\r\n"))) {
		*p = Partial{}
		return false
	}
	p.seen = int32(len(b))
	return true
}

var errEarlyEnd = Errorf(Malformed, "a frame ends before the blank line that follows its headers")

func unfinished(b []byte) error {
	switch {
	case bytes.IndexByte(b, 0) >= 0:
		return errEarlyEnd
	case len(b) == MaxHeadBytes:
		return Errorf(Malformed, "a frame's headers have more than %d bytes", MaxHeadBytes)
	}
	return nil
}

func (h *Head) add(line []byte) (hasColon bool) {
	colon, known := cutName(line)
	if colon < 0 {
		return false
	}
	name, value := line[:colon], line[colon+1:]
	if known == Other {
		for i := range h.Headers {
			if bytes.Equal(h.Headers[i].Name, name) {
				return true
			}
		}
	} else if h.places[known] != 0 {
		return true
	}
	h.Headers = append(h.Headers, Header{})
	added := &h.Headers[len(h.Headers)-1]
	added.Name, added.Value, added.Known = name, value, known
	h.places[known] = uint16(len(h.Headers))
	return true
}

func (h *Head) finish(raw []byte, v Version) (err error) {
	switch {
	case bytes.IndexByte(raw, 0) >= 0:
		return errEarlyEnd
	case v == V10:
		h.Trim()
	case bytes.IndexByte(raw, '\\') >= 0 && string(h.Command) != "CONNECT":
		h.unescaped = h.unescaped[:0]
		for i := 0; i < len(h.Headers) && err == nil; i++ {
			header := &h.Headers[i]
			if header.Name, err = h.unescape(header.Name); err == nil {
				header.Value, err = h.unescape(header.Value)
			}
		}
	}
	return err
}

// Trim takes away the blanks that a client of 1.0 may put after each colon.
func (h *Head) Trim() {
	for i := range h.Headers {
		h.Headers[i].Value = bytes.TrimLeft(h.Headers[i].Value, " ")
	}
}

var unescapes = [256]byte{'n': '\n', 'r': '\r', 'c': ':', '\\': '\\'}

func (h *Head) unescape(text []byte) ([]byte, error) {
	start := len(h.unescaped)
	for {
		before, after, found := bytes.Cut(text, []byte{'\\'})
		if h.unescaped = append(h.unescaped, before...); !found {
			return h.unescaped[start:], nil
		}
		if len(after) == 0 || unescapes[after[0]] == 0 {
			return nil, Errorf(Malformed, "a header has the unknown escape %.2q", text[len(before):])
		}
		h.unescaped, text = append(h.unescaped, unescapes[after[0]]), after[1:]
	}
}

// Get returns a header's value, if it is there.
func (h *Head) Get(name Name) (value []byte, ok bool) {
	if place := h.places[name]; place != 0 {
		return h.Headers[place-1].Value, true
	}
	return nil, false
}

// Has reports whether a header is there.
func (h *Head) Has(name Name) bool { return h.places[name] != 0 }

// Text returns a header's value, or else the fallback.
func (h *Head) Text(name Name, fallback string) string {
	if value, ok := h.Get(name); ok {
		return string(value)
	}
	return fallback
}

// Bool returns whether a header is true. If it is neither true nor false, it returns the fallback.
func (h *Head) Bool(name Name, fallback bool) bool {
	switch value, _ := h.Get(name); string(value) {
	case "true", "True":
		return true
	case "false", "False":
		return false
	}
	return fallback
}

// Number returns the number in a header, which must be from 0 to most. It returns -1 if there is no such header.
func (h *Head) Number(name Name, most int64) (int64, error) {
	value, ok := h.Get(name)
	if !ok {
		return -1, nil
	}
	return parseNumber(name.String(), value, 0, most)
}

func parseNumber(name string, value []byte, least, most int64) (int64, error) {
	n, err := strconv.Atoi(string(bytes.TrimSpace(value)))
	if err != nil || int64(n) < least || int64(n) > most {
		return 0, Errorf("Invalid header", "'%s' must be a whole number from %d to %d, and is %.100q", name, least, most, value)
	}
	return int64(n), nil
}

// BodySize returns the frame's content-length, or -1 if it has none.
func (h *Head) BodySize() (int, error) {
	n, err := h.Number(ContentLength, math.MaxInt32)
	return int(n), err
}

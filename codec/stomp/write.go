package stomp

import "strconv"

// End follows the body of each frame that the broker sends. As in RabbitMQ, it has a line end, for people at a terminal.
const End = "\x00\n"

// Heartbeat is what either side sends when it has nothing to say.
const Heartbeat = "\n"

var escapes = [256]byte{'\n': 'n', '\r': 'r', ':': 'c', '\\': '\\', 0: '0'}

// AppendHeader appends a header's line. It leaves out one with a NUL, for which there is no escape.
func AppendHeader[N, V string | []byte](b []byte, v Version, name N, value V) []byte {
	line, nameFits := appendEscaped(b, name, v == V10, false)
	line, valueFits := appendEscaped(append(line, ':'), value, v == V10, v == V10)
	if !nameFits || !valueFits {
		return b
	}
	return append(line, '\n')
}

// appendEscaped escapes for 1.0, which has no escapes, only what would otherwise be taken for structure.
func appendEscaped[T string | []byte](b []byte, text T, keepBackslash, keepColon bool) (_ []byte, fits bool) {
	start := 0
	for i := range len(text) {
		switch c := text[i]; {
		case escapes[c] == 0, c == '\\' && keepBackslash, c == ':' && keepColon:
		case c == 0:
			return b, false
		default:
			b, start = append(append(b, text[start:i]...), '\\', escapes[c]), i+1
		}
	}
	return append(b, text[start:]...), true
}

// AppendNumber appends the line of a header that is a number.
func AppendNumber[N string | []byte](b []byte, v Version, name N, n int64) []byte {
	var digits [20]byte
	return AppendHeader(b, v, name, strconv.AppendInt(digits[:0], n, 10))
}

// EndHead appends the content-length of a body that is not empty, and the blank line.
func EndHead(b []byte, bodySize int) []byte {
	if bodySize == 0 {
		return append(b, '\n')
	}
	return append(strconv.AppendInt(append(b, "content-length:"...), int64(bodySize), 10), "\n\n"...)
}

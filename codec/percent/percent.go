// Package percent encodes names as segments of a path, for HTTP and for the addresses of AMQP 1.0. Unlike
// net/url's PathEscape, it leaves no plus or colon, which clients would read as a space or as the end of a scheme.
package percent

import (
	"bytes"
	"encoding/hex"
)

// AppendEncoded appends a name with all but the unreserved characters of RFC 3986 percent-encoded.
func AppendEncoded(b, name []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, c := range name {
		if letter := c | 0x20; 'a' <= letter && letter <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~' {
			b = append(b, c)
		} else {
			b = append(b, '%', digits[c>>4], digits[c&15])
		}
	}
	return b
}

// Encode is [AppendEncoded] for a string.
func Encode(name string) string { return string(AppendEncoded(nil, []byte(name))) }

// AppendDecoded appends a percent-encoded name, and reports whether it was one.
func AppendDecoded(b, encoded []byte) (_ []byte, ok bool) {
	for {
		at := bytes.IndexByte(encoded, '%')
		if at < 0 {
			return append(b, encoded...), true
		}
		rest := encoded[at+1:]
		if b = append(b, encoded[:at]...); len(rest) < 2 {
			return b, false
		}
		var err error
		if b, err = hex.AppendDecode(b, rest[:2]); err != nil {
			return b, false
		}
		encoded = rest[2:]
	}
}

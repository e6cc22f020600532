package wire10

import (
	"bytes"
	"encoding/hex"
)

// The starts of RabbitMQ's addresses, in which names are percent-encoded.
const (
	QueuePrefix    = "/queues/"
	ExchangePrefix = "/exchanges/"
)

// AppendQueueAddress appends the address of a queue.
func AppendQueueAddress(b, name []byte) []byte { return AppendQuoted(append(b, QueuePrefix...), name) }

// AppendQuoted appends a name with all but the unreserved characters of RFC 3986 percent-encoded.
func AppendQuoted(b, name []byte) []byte {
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

// AppendUnquoted appends a percent-encoded name, and reports whether it was one.
func AppendUnquoted(b, quoted []byte) (_ []byte, ok bool) {
	for {
		at := bytes.IndexByte(quoted, '%')
		if at < 0 {
			return append(b, quoted...), true
		}
		rest := quoted[at+1:]
		if b = append(b, quoted[:at]...); len(rest) < 2 {
			return b, false
		}
		var err error
		if b, err = hex.AppendDecode(b, rest[:2]); err != nil {
			return b, false
		}
		quoted = rest[2:]
	}
}

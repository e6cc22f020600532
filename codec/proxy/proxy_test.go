package proxy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	noEnds = "{invalid AddrPort invalid AddrPort}"
	ends4  = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x04\xd2\x16\x28"
)

var (
	widest6 = strings.Repeat("ffff:", 7) + "ffff"
	valid   = map[string]string{
		"PROXY TCP4 192.0.2.1 192.0.2.2 1234 5672\r\n":                                             "{192.0.2.1:1234 192.0.2.2:5672}",
		"PROXY TCP6 2001:db8::1 ::1 0 65535\r\n":                                                   "{[2001:db8::1]:0 [::1]:65535}",
		"PROXY UNKNOWN\r\n":                                                                        noEnds,
		"PROXY UNKNOWN " + widest6 + " " + widest6 + " 65535 65535\r\n":                            noEnds,
		binarySignature + "\x21\x11\x00\x0c" + ends4:                                               "{192.0.2.1:1234 192.0.2.2:5672}",
		binarySignature + "\x21\x11\x00\x10" + ends4 + "\x04\x00\x01\x00":                          "{192.0.2.1:1234 192.0.2.2:5672}",
		binarySignature + "\x21\x21\x00\x24" + strings.Repeat("\x00", 31) + "\x01\x00\x07\x00\x08": "{[::]:7 [::1]:8}",
		binarySignature + "\x20\x11\x00\x0c" + ends4:                                               noEnds,
		binarySignature + "\x21\x00\x00\x00":                                                       noEnds,
		binarySignature + "\x21\x31\x00\xd8" + strings.Repeat("\x00", 216):                         noEnds,
	}
)

func TestHeadersAreDecoded(t *testing.T) {
	for text, want := range valid {
		if h, size, err := Parse([]byte(text + "AMQP\r\n")); fmt.Sprint(h) != want || size != len(text) || err != nil {
			t.Errorf("%q: got %v, %d, %v", text, h, size, err)
		}
	}
}

func TestBadHeadersAreRefused(t *testing.T) {
	for _, text := range []string{"A", "\x16\x03\x01", "PROXY\r\n", "proxy UNKNOWN\r\n", "\r\n\r\nx"} {
		if _, _, err := Parse([]byte(text)); !errors.Is(err, errMissing) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	for _, text := range []string{
		"PROXY \r\n", "PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n", "PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n",
		"PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n", "PROXY TCP4 ::1 ::1 1 2\r\n", "PROXY TCP4 [::1] [::1] 1 2\r\n",
		"PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n", "PROXY TCP6 fe80::1%a ::1 1 2\r\n", "PROXY TCP4 192.0.2.01 192.0.2.2 1 2\r\n",
		"PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n",
		binarySignature + "\x11\x11\x00\x0c", binarySignature + "\x22\x11\x00\x0c", binarySignature + "\x21\x41\x00\x00",
		binarySignature + "\x21\x21\x00\x0c" + ends4,
	} {
		if h, _, err := Parse([]byte(text)); err == nil {
			t.Errorf("%q: got %v", text, h)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range valid {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		h, size, err := Parse(b)
		if size == 0 {
			return
		}
		if again, n, _ := Parse(b[:size:size]); err != nil || again != h || n != size || h.Source.IsValid() != h.Destination.IsValid() {
			t.Fatalf("got %v, %d, %v, and alone %v, %d", h, size, err, again, n)
		}
		for cut := range size {
			if _, n, err := Parse(b[:cut]); n != 0 || err != nil {
				t.Fatalf("its first %d bytes give %d, %v", cut, n, err)
			}
		}
	})
}

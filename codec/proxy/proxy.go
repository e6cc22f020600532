// Package proxy decodes the header with which a load balancer passes on its
// client's address: versions 1 and 2 of HAProxy's PROXY protocol.
package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// A Header holds the two ends of the client's connection to the proxy. Both are
// zero if the proxy speaks for itself, or the client did not come over TCP.
type Header struct{ Source, Destination netip.AddrPort }

// errMissing is the error for input that starts with something else.
var errMissing = errors.New("the PROXY protocol header is missing")

const (
	textSignature   = "PROXY "
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n"
	longestText     = 107
)

// Parse decodes the header at the start of b, and returns its size. That is 0,
// with no error, if b is too short to tell. No header is longer than 65,551 bytes.
func Parse(b []byte) (h Header, size int, err error) {
	switch {
	case mayStartWith(b, textSignature):
		return parseText(b)
	case mayStartWith(b, binarySignature):
		return parseBinary(b)
	default:
		return Header{}, 0, errMissing
	}
}

func mayStartWith(b []byte, signature string) bool {
	return strings.HasPrefix(signature, string(b[:min(len(b), len(signature))]))
}

func malformed(format string, args ...any) (Header, int, error) {
	return Header{}, 0, fmt.Errorf("malformed PROXY protocol header: "+format, args...)
}

// parseText reads version 1:
//
//	PROXY TCP4 source destination source-port destination-port CR LF
func parseText(b []byte) (Header, int, error) {
	line, _, whole := bytes.Cut(b[:min(len(b), longestText)], []byte("\r\n"))
	if !whole && len(b) < longestText {
		return Header{}, 0, nil
	} else if !whole {
		return malformed("the line does not end within %d bytes", longestText)
	}
	size, words := len(line)+2, strings.Split(string(line), " ")
	format, known := map[string]string{"TCP4": "%s:%s", "TCP6": "[%s]:%s"}[words[1]]
	switch {
	case words[1] == "UNKNOWN":
		return Header{}, size, nil
	case !known || len(words) != 6:
		return malformed("want TCP4 or TCP6, two addresses and two ports")
	}
	var ends [2]netip.AddrPort
	for i := range ends {
		end, err := netip.ParseAddrPort(fmt.Sprintf(format, words[2+i], words[4+i]))
		if err != nil || end.Addr().Is4() != (words[1] == "TCP4") || end.Addr().Zone() != "" {
			return malformed("an address or port is not valid for %s", words[1])
		}
		ends[i] = end
	}
	return Header{ends[0], ends[1]}, size, nil
}

// parseBinary reads version 2, and skips its extensions:
//
//	signature (12) | version, command (1) | family, transport (1) | size of the rest (2)
//	source | destination | source port (2) | destination port (2) | extensions
func parseBinary(b []byte) (Header, int, error) {
	const (
		fixedSize      = 16
		local, proxied = 0x20, 0x21
		tcp4, tcp6     = 0x11, 0x21
	)
	if len(b) < fixedSize {
		return Header{}, 0, nil
	}
	command, protocol, size := b[12], b[13], fixedSize+int(binary.BigEndian.Uint16(b[14:]))
	switch {
	case command != local && command != proxied:
		return malformed("unknown version and command %#02x", command)
	case command == proxied && (protocol>>4 > 3 || protocol&0xF > 2):
		return malformed("unknown family and transport %#02x", protocol)
	case len(b) < size:
		return Header{}, 0, nil
	case command == local || protocol != tcp4 && protocol != tcp6:
		return Header{}, size, nil
	}
	rest, width := b[fixedSize:size], 4
	if protocol == tcp6 {
		width = 16
	}
	if len(rest) < 2*width+4 {
		return malformed("%d bytes cannot hold the addresses", len(rest))
	}
	end := func(i int) netip.AddrPort {
		addr, _ := netip.AddrFromSlice(rest[i*width:][:width])
		return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(rest[2*width+2*i:]))
	}
	return Header{end(0), end(1)}, size, nil
}

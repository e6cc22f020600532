// Package compress packs blocks of stored messages, where that pays.
//
// The method is S2. BenchmarkMethods holds it against zstd, which saves more
// space but is several times slower to pack, on a CPU that also serves clients.
package compress

import (
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A packed block starts with one of these.
const (
	methodNone = 0
	methodS2   = 1
)

// Pack appends the packed form of raw to dst.
func Pack(dst, raw []byte) []byte {
	start := len(dst)
	dst = slices.Grow(dst, 1+s2.MaxEncodedLen(len(raw)))
	// Less than an eighth saved is not worth the time that unpacking takes.
	if packed := s2.Encode(dst[start+1:cap(dst)], raw); len(packed) < len(raw)-len(raw)/8 { //nolint:staticcheck // S2 is what files of version 1 hold, and its successor is another format
		return append(dst, methodS2)[:start+1+len(packed)]
	}
	return append(append(dst, methodNone), raw...)
}

// Unpack appends to dst what [Pack] was given, unless that is more than limit bytes.
func Unpack(dst, packed []byte, limit int) ([]byte, error) {
	if len(packed) == 0 {
		return dst, errors.New("the block is empty")
	}
	method, data := packed[0], packed[1:]
	size, err := len(data), error(nil)
	if method == methodS2 {
		size, err = s2.DecodedLen(data)
	}
	switch {
	case err != nil:
		return dst, err
	case size > limit:
		return dst, fmt.Errorf("the block holds %d bytes, more than %d", size, limit)
	case method == methodNone:
		return append(dst, data...), nil
	case method != methodS2:
		return dst, fmt.Errorf("the block is packed by the unknown method %d", method)
	}
	dst = slices.Grow(dst, size)
	if _, err := s2.Decode(dst[len(dst):len(dst)+size], data); err != nil {
		return dst, err
	}
	return dst[:len(dst)+size], nil
}

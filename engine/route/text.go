package route

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

// The seeds keep clients from choosing keys that collide.
var (
	seed = maphash.MakeSeed()
	salt = rand.Uint64()
)

// No two texts of one size have the same hash if they have at most shortText
// bytes. So most words are compared without being looked at again.
const shortText = 8

// A label is a text as lookups want it. It is valid while the text does not change.
type label struct {
	hash uint64
	size int
	long string // the text; not looked at if that is short
}

// labelIn returns the label of b[start:end].
func labelIn(b []byte, start, end int) label {
	size := end - start
	if size > shortText {
		long := unsafe.String(&b[start], size)
		return label{maphash.String(seed, long), size, long}
	}
	return label{hash: hashShort(eightFrom(b, start), size), size: size}
}

func labelOfBytes(b []byte) label { return labelIn(b, 0, len(b)) }

func labelOfString(text string) label { return labelOfBytes(bytesOf(text)) }

// bytesOf returns a text's own bytes, which must not be changed.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// hashShort hashes the lowest bytes of x, in steps that could each be undone.
func hashShort(x uint64, size int) uint64 {
	x = bits.ReverseBytes64((x&lowBytes[size&15] ^ salt) * golden)
	x = (x + salt) * golden
	return x ^ x>>32
}

const golden = 0x9E3779B97F4A7C15

var lowBytes = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// eightFrom returns the bytes from start on, lowest first. Those beyond the end are any.
func eightFrom(b []byte, start int) uint64 {
	if start+8 > len(b) {
		return lastBytes(b, start)
	}
	return binary.LittleEndian.Uint64(b[start : start+8 : start+8])
}

func lastBytes(b []byte, start int) (x uint64) {
	if last := len(b) - 8; last >= 0 {
		return binary.LittleEndian.Uint64(b[last:]) >> (8 * uint(start-last) % 64)
	}
	for i, c := range b[start:] {
		x |= uint64(c) << (8 * uint(i) % 64)
	}
	return x
}

func (e *entry[V]) is(l *label) bool {
	return e.hash == l.hash && len(e.text) == l.size && (l.size <= shortText || sameLongText(e.text, l.long))
}

// sameLongText compares texts of one size. It makes no call, which would have every lookup save its registers.
func sameLongText(a, b string) bool {
	for end := len(b); end > 0; end -= 8 {
		if at := max(end-8, 0); binary.LittleEndian.Uint64([]byte(a[at:])) != binary.LittleEndian.Uint64([]byte(b[at:])) {
			return false
		}
	}
	return true
}

const eachByte = 0x0101010101010101

// findByte sets the top bit of the lowest byte of x that equals c, of none below
// it, and of every other that does. It may set that of others above it.
func findByte(x uint64, c byte) uint64 {
	x ^= eachByte * uint64(c)
	return (x - eachByte) &^ x & (eachByte << 7)
}

// sieveBit gives a hash one of 64 bits.
func sieveBit(hash uint64) uint64 { return 1 << (hash >> 24 % 64) }

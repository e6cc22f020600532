package route

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
)

// The seeds keep clients from choosing keys that collide.
var (
	seed = maphash.MakeSeed()
	salt = rand.Uint64()
)

// No two texts of one size have the same hash if they have at most shortText
// bytes. So most words are compared without being looked at again.
const shortText = 8

// hashIn returns the hash of b[start:end].
func hashIn(b []byte, start, end int) uint64 {
	if end-start > shortText {
		return maphash.Bytes(seed, b[start:end])
	}
	return hashShort(eightAt(b, start), end-start)
}

func hashOf(text string) uint64 {
	if len(text) > shortText {
		return maphash.String(seed, text)
	}
	return hashShort(eightAt([]byte(text), 0), len(text))
}

// hashShort hashes the lowest bytes of x, in steps that could each be undone.
func hashShort(x uint64, size int) uint64 {
	x = (x&lowBytes[size&15] ^ salt) * golden
	x = (x ^ x>>32 + salt) * golden
	return x ^ x>>32
}

const golden = 0x9E3779B97F4A7C15

var lowBytes = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// eightAt returns the bytes from start on, lowest first. Those beyond the end are any.
func eightAt(b []byte, start int) (x uint64) {
	if last := len(b) - 8; last >= 0 {
		at := min(start, last)
		return binary.LittleEndian.Uint64(b[at:at+8]) >> (8 * uint(start-at) % 64)
	}
	for i, c := range b[start:] {
		x |= uint64(c) << (8 * uint(i) % 64)
	}
	return x
}

// sameText compares two texts that have the same hash. It makes no call, which
// would have every lookup save its registers.
func sameText(a string, b []byte) bool {
	return len(a) == len(b) && (len(b) <= shortText || sameLongText(a, b))
}

func sameLongText(a string, b []byte) bool {
	for end := len(b); end > 0; end -= 8 {
		if at := max(end-8, 0); binary.LittleEndian.Uint64([]byte(a[at:])) != binary.LittleEndian.Uint64(b[at:]) {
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
func sieveBit(hash uint64) uint64 { return 1 << sievePosition(hash) }

func sievePosition(hash uint64) uint64 { return hash >> 24 % 64 }

package route

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// The seeds keep clients from choosing keys that collide.
var (
	seed  = maphash.MakeSeed()
	salts = [...]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}
)

// A text's code is its bytes as a number if it has at most shortText, and
// otherwise their hash. So most words are compared without being looked at again.
const shortText = 8

// codeIn returns the code of b[start:end].
func codeIn(b []byte, start, end int) uint64 {
	if end-start > shortText {
		return maphash.Bytes(seed, b[start:end])
	}
	return lowBytes(eightAt(b, start), end-start)
}

func codeOf(text string) uint64 {
	if len(text) > shortText {
		return maphash.String(seed, text)
	}
	return eightAt([]byte(text), 0)
}

// eightAt returns the bytes from start on, lowest first, with zeros beyond the end.
func eightAt(b []byte, start int) (x uint64) {
	if last := len(b) - 8; last >= 0 {
		at := min(start, last)
		return binary.LittleEndian.Uint64(b[at:]) >> (8 * uint(start-at))
	}
	for i, c := range b[start:] {
		x |= uint64(c) << (8 * uint(i) % 64)
	}
	return x
}

func lowBytes(x uint64, n int) uint64 { return x &^ (^uint64(0) << (8 * uint(n))) }

const eachByte = 0x0101010101010101

// findByte sets the top bit of the lowest byte of x that equals c, of none below
// it, and of every other that does. It may set that of others above it.
func findByte(x uint64, c byte) uint64 {
	x ^= eachByte * uint64(c)
	return (x - eachByte) &^ x & (eachByte << 7)
}

// hashOf folds twice, since one product spreads consecutive numbers badly under some salts.
func hashOf(scope, code uint64) uint64 {
	high, low := bits.Mul64(code^salts[0], scope^salts[1])
	high, low = bits.Mul64(high^low, salts[2])
	return high ^ low
}

// sieveBit gives a code one of 64 bits.
func sieveBit(code uint64) uint64 { return 1 << (code * golden >> 58) }

const golden = 0x9E3779B97F4A7C15

package store

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// keptBufferBytes is the largest buffer that is used again. Larger ones come of large messages, faster than
// the collector frees them: twenty messages of 16 MiB at once took 418 MiB. So the store returns their pages itself.
const keptBufferBytes = 2 * backlogBytes

// recycle returns b emptied or, if it is too large to keep, nil. Nothing may use its bytes afterwards.
func recycle(b []byte) []byte {
	if cap(b) <= keptBufferBytes {
		return b[:0]
	}
	page := os.Getpagesize()
	b = b[int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))))&(page-1) : cap(b)]
	_ = unix.Madvise(b[:len(b)&^(page-1)], unix.MADV_DONTNEED) // or else the collector will
	return nil
}

// grow is [slices.Grow] for a buffer that nothing else uses.
func grow(b []byte, n int) []byte {
	if n <= cap(b)-len(b) {
		return b
	}
	defer recycle(b)
	return slices.Grow(b, n)
}

// Package buffer grows and drops buffers that nothing else uses, and that may be as large as a message.
//
// Large messages make those faster than the collector frees them: twenty of 16 MiB
// at once took 418 MiB. So their pages go back to the kernel without waiting for it.
package buffer

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// smallBytes are left to the collector, since using their pages again is cheaper.
const smallBytes = 2 << 20

// Drop ends the use of all of b's capacity.
func Drop(b []byte) {
	if cap(b) > smallBytes {
		page := os.Getpagesize()
		b = b[int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))))&(page-1) : cap(b)]
		_ = unix.Madvise(b[:len(b)&^(page-1)], unix.MADV_DONTNEED) // or else the collector will
	}
}

// Grow is [slices.Grow], and drops b if it has to move.
func Grow(b []byte, n int) []byte {
	if n <= cap(b)-len(b) {
		return b
	}
	defer Drop(b)
	return slices.Grow(b, n)
}

// Gather appends a part of a message whose size is not known. It doubles the
// buffer, up to mostBytes, where append would grow a large one in many small steps.
func Gather(b, part []byte, mostBytes int) []byte {
	if len(part) > cap(b)-len(b) {
		defer Drop(b)
		size := len(b) + len(part)
		b = append(make([]byte, 0, max(size, min(2*size, mostBytes))), b...)
	}
	return append(b, part...)
}

package store

import "github.com/lepusmq/lepus/engine/buffer"

// keptBufferBytes is the largest buffer that is used again.
const keptBufferBytes = 2 * backlogBytes

// recycle returns b emptied or, if it is too large to keep, nil. Nothing may use its bytes afterwards.
func recycle(b []byte) []byte {
	if cap(b) <= keptBufferBytes {
		return b[:0]
	}
	buffer.Drop(b)
	return nil
}

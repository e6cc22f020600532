package wire091

import (
	"slices"
	"unsafe"
)

// This file encodes the frames of a delivery. It writes through a pointer and copies
// short pieces in whole chunks, which takes a third of the time of slices and memmove.

// Slack is how far the functions here may write beyond what they append, within the buffer's capacity.
const Slack = len(chunk{})

type chunk [16]byte

// longestChunked is where memmove catches up.
const longestChunked = 128

// extend lengthens b, and returns where the new bytes start.
func extend(b []byte, n int) ([]byte, unsafe.Pointer) {
	if cap(b)-len(b) < n+Slack {
		b = slices.Grow(b, n+Slack)
	}
	return b[:len(b)+n], unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), len(b))
}

// put copies b, and with it up to [Slack] bytes of its spare capacity, which the next piece covers.
func put(at unsafe.Pointer, b []byte) unsafe.Pointer {
	if len(b) > min(longestChunked, cap(b)-Slack) {
		copy(unsafe.Slice((*byte)(at), len(b)), b)
	} else {
		for i := 0; i < len(b); i += Slack {
			*(*chunk)(unsafe.Add(at, i)) = *(*chunk)(unsafe.Add(unsafe.Pointer(&b[0]), i))
		}
	}
	return unsafe.Add(at, len(b))
}

func put64(at unsafe.Pointer, offset int, n uint64) {
	be.PutUint64((*[8]byte)(unsafe.Add(at, offset))[:], n)
}

// frameStart is what precedes a payload, and one byte of zero.
func frameStart(kind FrameType, channel uint16, size int) uint64 {
	return uint64(kind)<<56 | uint64(channel)<<40 | uint64(size)<<8
}

// A DeliverStart is what all of a consumer's basic.deliver frames begin with.
type DeliverStart []byte

// NewDeliverStart encodes it.
func NewDeliverStart(channel uint16, consumerTag string) DeliverStart {
	return slices.Grow(Begin(nil, channel, BasicDeliver).ShortStr(consumerTag).buf, Slack)
}

// Append appends a basic.deliver frame.
func (start DeliverStart) Append(b []byte, tag uint64, redelivered bool, route []byte) []byte {
	size := len(start) + 9 + len(route) + 1
	b, frame := extend(b, size)
	at := put(frame, start)
	be.PutUint32((*[4]byte)(unsafe.Add(frame, 3))[:], uint32(size-FrameOverhead))
	put64(at, 0, tag)
	*(*bool)(unsafe.Add(at, 8)) = redelivered
	*(*byte)(put(unsafe.Add(at, 9), route)) = FrameEnd
	return b
}

// Readdress makes the basic.deliver frames at those offsets this consumer's, with tags from the
// first on. They were made for the same channel and a consumer tag of the same length.
func (start DeliverStart) Readdress(frames []byte, offsets []int, firstTag uint64) {
	// The consumer tag is copied in whole words, and the delivery tag covers what is too much.
	const tagAt = FrameStartSize + 5
	own := unsafe.Pointer(unsafe.SliceData(start))
	for i, offset := range offsets {
		frame := unsafe.Pointer(&frames[offset : offset+len(start)+8][0])
		for at := tagAt; at < len(start); at += 8 {
			*(*[8]byte)(unsafe.Add(frame, at)) = *(*[8]byte)(unsafe.Add(own, at))
		}
		put64(frame, len(start), firstTag+uint64(i))
	}
}

// HeaderFrameSize returns the size of the frame that [AppendHeader] makes.
func HeaderFrameSize(properties []byte) int { return FrameOverhead + headerFixedSize + len(properties) }

// AppendHeader appends a content header frame.
func AppendHeader(b []byte, channel uint16, bodySize int, properties []byte) []byte {
	b, at := extend(b, HeaderFrameSize(properties))
	put64(at, 0, frameStart(FrameHeader, channel, headerFixedSize+len(properties)))
	put64(at, FrameStartSize, ClassBasic<<48)
	put64(at, FrameStartSize+4, uint64(bodySize))
	*(*byte)(put(unsafe.Add(at, FrameStartSize+headerFixedSize), properties)) = FrameEnd
	return b
}

// AppendBody appends the frames that carry body, none larger than frameMax.
func AppendBody(b []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		var at unsafe.Pointer
		n := min(len(body), frameMax-FrameOverhead)
		b, at = extend(b, n+FrameOverhead)
		put64(at, 0, frameStart(FrameBody, channel, n))
		if *(*byte)(put(unsafe.Add(at, FrameStartSize), body[:n])) = FrameEnd; n == len(body) {
			break
		}
		body = body[n:]
	}
	return b
}

// Package wire091 reads and writes the frames of AMQP 0-9-1. It does no I/O and
// keeps no state: what it decodes points into the caller's buffer, and what it
// encodes is appended to one.
package wire091

import "encoding/binary"

// ProtocolHeader is what a client sends first.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameType is the first byte of a frame:
//
//	+------+---------+------+---------+------+
//	| type | channel | size | payload | 0xCE |
//	+------+---------+------+---------+------+
//	   1        2       4      size      1
type FrameType byte

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// The fixed parts of a frame.
const (
	FrameStartSize = 7
	FrameOverhead  = FrameStartSize + 1
	FrameEnd       = 0xCE
	// MinFrameMax is the smallest frame_max that the specification allows.
	MinFrameMax = 4096
)

// Heartbeat is a whole heartbeat frame.
const Heartbeat = "\x08\x00\x00\x00\x00\x00\x00\xCE"

var be = binary.BigEndian

// FrameStart decodes the first [FrameStartSize] bytes of b, which must have as many.
func FrameStart(b []byte) (kind FrameType, channel uint16, size int) {
	_ = b[FrameStartSize-1]
	return FrameType(b[0]), be.Uint16(b[1:]), int(be.Uint32(b[3:]))
}

// AppendFrameStart appends what precedes a payload of that size.
func AppendFrameStart(b []byte, kind FrameType, channel uint16, size int) []byte {
	b = append(b, byte(kind), 0, 0, 0, 0, 0, 0)
	be.PutUint16(b[len(b)-6:], channel)
	be.PutUint32(b[len(b)-4:], uint32(size))
	return b
}

// Cut returns the payload of the frame that b starts with, and the frame's size, if that is
// a whole and sound frame of that kind on that channel. If not, the size is zero.
func Cut(b []byte, kind FrameType, channel uint16, mostPayload int) (payload []byte, size int) {
	if len(b) >= FrameOverhead {
		// The difference is the payload's size only if the kind and the channel match.
		if n := be.Uint64(b)>>8 - frameStart(kind, channel, 0)>>8; n <= uint64(min(mostPayload, len(b)-FrameOverhead)) && b[FrameStartSize+n] == FrameEnd {
			return b[FrameStartSize:][:n], int(n) + FrameOverhead
		}
	}
	return nil, 0
}

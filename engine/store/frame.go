package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

// Version is the format of the files that this build writes, and the newest that it reads.
const Version = 1

// Every file is a header and then frames. All numbers are little-endian.
//
//	+---------+---------+--------+-----+
//	| "LEPUS" | version | marker | CRC |
//	+---------+---------+--------+-----+
//	     8         4        8       4
//
//	+--------+------+-------------+-------+-----+---------+
//	| marker | size | payload CRC | notes | CRC | payload |
//	+--------+------+-------------+-------+-----+---------+
//	    8       4          4        3 × 8    4     size
//
// Every version keeps this file header, so that a newer one is told from a damaged one.
//
// The marker is random, and new each time that a file is reused. So neither a
// stale frame nor a message's body can pass for a frame, and the next frame
// after a damaged one can be found. What the notes mean depends on the file.
const (
	magic           = "LEPUS\x00\r\n"
	fileHeaderSize  = 24
	frameHeaderSize = 44
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

type marker uint64

func newMarker() marker { return marker(rand.Uint64() | 1) }

func (m marker) appendFileHeader(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint32(append(b, magic...), Version), uint64(m))
	return le.AppendUint32(b, checksum(b[len(b)-fileHeaderSize+4:]))
}

// readFileHeader checks the start of a file. With a [*Damage], it returns the
// marker of the first frame, which is the file's if that frame is whole.
func (s *Store) readFileHeader(name string, b []byte) (marker, error) {
	if len(b) >= fileHeaderSize && string(b[:8]) == magic && le.Uint32(b[20:]) == checksum(b[:20]) {
		if version := le.Uint32(b[8:]); version > Version {
			return 0, fmt.Errorf("%s has format version %d, and this lepus reads up to %d; run a newer one", s.FS.Path(name), version, Version)
		}
		return marker(le.Uint64(b[12:])), nil
	}
	var guess marker
	if len(b) >= fileHeaderSize+8 {
		guess = marker(le.Uint64(b[fileHeaderSize:]))
	}
	return guess, s.damage(name, 0, "the header is not valid")
}

type frame struct {
	offset int64
	size   int
	crc    uint32
	notes  [3]uint64
}

func (f frame) end() int64 { return f.offset + frameHeaderSize + int64(f.size) }

// beginFrame leaves room for a frame's header, which [marker.seal] fills.
func beginFrame(b []byte) []byte { return append(b, make([]byte, frameHeaderSize)...) }

// seal completes the one frame that b holds.
func (m marker) seal(b []byte, notes [3]uint64) {
	payload := b[frameHeaderSize:]
	header := le.AppendUint32(le.AppendUint32(le.AppendUint64(b[:0], uint64(m)), uint32(len(payload))), checksum(payload))
	for _, note := range notes {
		header = le.AppendUint64(header, note)
	}
	le.PutUint32(b[len(header):], checksum(header))
}

// readHeader decodes the frame header that b starts with.
func (m marker) readHeader(b []byte, offset int64) (frame, bool) {
	if len(b) < frameHeaderSize || le.Uint64(b) != uint64(m) || le.Uint32(b[40:]) != checksum(b[:40]) {
		return frame{}, false
	}
	return frame{offset, int(le.Uint32(b[8:])), le.Uint32(b[12:]), [3]uint64{le.Uint64(b[16:]), le.Uint64(b[24:]), le.Uint64(b[32:])}}, true
}

// readFrame decodes the whole frame that b starts with.
func (m marker) readFrame(b []byte, offset int64) (f frame, payload []byte, ok bool) {
	if f, ok = m.readHeader(b, offset); !ok || f.size > len(b)-frameHeaderSize {
		return frame{}, nil, false
	}
	payload = b[frameHeaderSize:][:f.size]
	return f, payload, checksum(payload) == f.crc
}

// nextFrame finds the first whole frame of a file at or after an offset.
func (m marker) nextFrame(file []byte, offset int64) (f frame, payload []byte, ok bool) {
	wanted := le.AppendUint64(nil, uint64(m))
	for ; offset < int64(len(file)); offset++ {
		skip := bytes.Index(file[offset:], wanted)
		if skip < 0 {
			break
		}
		offset += int64(skip)
		if f, payload, ok = m.readFrame(file[offset:], offset); ok {
			return f, payload, true
		}
	}
	return frame{}, nil, false
}

// A decoder takes the fields of a payload in order. After a failure it returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) number() uint64 {
	number, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return number
}

// count reads the number of things that follow, each of which takes a byte or more.
func (d *decoder) count() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

// numbers reads a count, and that many numbers.
func (d *decoder) numbers() []uint64 {
	numbers := make([]uint64, d.count())
	for i := range numbers {
		numbers[i] = d.number()
	}
	return numbers
}

func (d *decoder) bytes() []byte {
	n := d.count()
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendBytes(b, data []byte) []byte { return append(appendNumbers(b, uint64(len(data))), data...) }

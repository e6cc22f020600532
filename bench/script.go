package bench

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"

	"github.com/lepusmq/lepus/codec/wire091"
)

var be = binary.BigEndian

// A messageID starts every body, and decides everything else about the message:
//
//	+-----------+--------------------------------+---------------------------------+
//	| publisher | the publisher's count, from 0  | noise, from an offset by the ID |
//	+-----------+--------------------------------+---------------------------------+
//	      2                     6                              the rest
type messageID uint64

const idSize = 8

func newMessageID(publisher int, n uint64) messageID { return messageID(uint64(publisher)<<48 | n) }
func (id messageID) publisher() int                  { return int(id >> 48) }
func (id messageID) number() uint64                  { return uint64(id) & (1<<48 - 1) }

// noiseBits is the width of the offset into the noise.
const noiseBits = 12

// scramble is a bijection whose high bits depend on all of the ID.
func (id messageID) scramble() uint64 { return uint64(id) * 0x9E3779B97F4A7C15 }

// A template is the encoded frames that precede a body.
type template struct {
	frames []byte
	// These point into frames: the exchange and routing key, the properties, and the serial word if there is one.
	route, properties, serial []byte
}

// A script says what each message holds and where it must arrive. Publishers
// write from it and consumers compare with it, so no record of a message is kept.
type script struct {
	templates []template
	lanes     uint64 // how many queues messages take turns over: 1 for a fanout
	roundMask uint64
	size      int
	noise     []byte
}

func newScript(w Workload, exchange string, routes []route) *script {
	lanes := w.Queues / w.copies()
	s := &script{lanes: uint64(lanes), roundMask: uint64(len(routes)/lanes - 1), size: w.Size, noise: make([]byte, w.Size+1<<noiseBits)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.noise) // documented never to fail
	for _, r := range routes {
		var p wire091.Properties
		if r.table != nil {
			p.Set(wire091.Headers, r.table)
		}
		if w.Persistent {
			p.Set(wire091.DeliveryMode, []byte{2})
		}
		properties := p.AppendTo(nil)
		method := wire091.Begin(nil, channel, wire091.BasicPublish).Short(0).ShortStr(exchange).ShortStr(r.key).Bits().End()
		t := template{frames: wire091.AppendHeader(method, channel, w.Size, properties)}
		t.route = t.frames[wire091.FrameStartSize+6 : len(method)-2]
		t.properties = t.frames[len(t.frames)-1-len(properties) : len(t.frames)-1]
		if i := bytes.Index(t.frames, []byte(serialMark)); i >= 0 {
			t.serial = t.frames[i : i+len(serialMark)]
		}
		s.templates = append(s.templates, t)
	}
	return s
}

// place returns a message's lane, and how many its publisher has sent there before it.
func (s *script) place(id messageID) (lane, round uint64) {
	return id.number() % s.lanes, id.number() / s.lanes
}

// template returns a message's frames, which are valid until the next call.
func (s *script) template(id messageID, lane, round uint64) *template {
	t := &s.templates[round&s.roundMask*s.lanes+lane]
	if t.serial != nil {
		// Four bits from each byte make eight letters from a to p.
		be.PutUint64(t.serial, id.scramble()>>4&0x0F0F0F0F0F0F0F0F+0x6161616161616161)
	}
	return t
}

// body returns a message's body, but for the ID that replaces its start.
func (s *script) body(id messageID) []byte {
	return s.noise[id.scramble()>>(64-noiseBits):][:s.size]
}

func (s *script) appendPublish(b []byte, id messageID, frameMax int) []byte {
	lane, round := s.place(id)
	b = append(b, s.template(id, lane, round).frames...)
	start := len(b) + wire091.FrameStartSize
	b = wire091.AppendBody(b, channel, s.body(id), frameMax)
	be.PutUint64(b[start:], uint64(id))
	return b
}

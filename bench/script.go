package bench

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"

	"github.com/lepusmq/lepus/codec/wire091"
)

var be = binary.BigEndian

// A messageID starts every body, and decides everything else about the message:
//
//	+-----------+-------------------------------+-------+
//	| publisher | the publisher's count, from 0 | noise |
//	+-----------+-------------------------------+-------+
//	      2                     6                the rest
type messageID uint64

const idSize = 8

func newMessageID(publisher int, n uint64) messageID { return messageID(uint64(publisher)<<48 | n) }
func (id messageID) publisher() int                  { return int(id >> 48) }
func (id messageID) number() uint64                  { return uint64(id) & (1<<48 - 1) }

// writeBatch is about how many bytes a publisher hands to one write.
const writeBatch = 128 << 10

// A script says what each message holds and where it must arrive. Publishers
// send it in a loop and consumers compare with it, so no record of a message is kept.
//
// A publisher's messages go to the lanes in turn, and one to each is a round.
// Each queue is a lane, except that all the queues of a fanout share one.
// Where a feature has classes of message, each class is a lane.
type script struct {
	reel      []byte // the encoded publishes, end to end
	slots     []slot // a power of two of rounds
	lanes     uint64
	roundMask uint64
}

// A slot is one publish in the reel. The messages that use it differ only in their ID and serial word.
type slot struct {
	start, end int
	id, serial int // offsets in the reel; serial is 0 if there is none
	// These are what a delivery must hold: the exchange and routing key, the header frame's payload, and the body after the ID.
	route, header, noise []byte
}

func newScript(w Workload, exchange string, routes []route, frameMax int) *script {
	f, nextBody, reelSize := w.feature(), shiftedBodies(w.Size), writeBatch
	if w.Kind == Backlog {
		nextBody, reelSize = halfCompressibleBodies(w.Size), backlogReel
	}
	s := &script{lanes: uint64(cmp.Or(f.classes, w.Queues/w.copies()))}
	encode := func(b []byte, i int, noise []byte) (_ []byte, header, body int) {
		r := routes[i%len(routes)]
		var p wire091.Properties
		if r.table != nil {
			p.Set(wire091.Headers, r.table)
		}
		if w.Persistent {
			p.Set(wire091.DeliveryMode, []byte{2})
		}
		if f.mark != nil {
			f.mark(w, i%int(s.lanes), &p)
		}
		b = wire091.Begin(b, channel, wire091.BasicPublish).Short(0).ShortStr(exchange).ShortStr(r.key).Bits().End()
		header = len(b)
		b = wire091.AppendHeader(b, channel, w.Size, p.AppendTo(nil))
		return wire091.AppendBody(b, channel, noise, frameMax), header, len(b)
	}

	var headers []int
	for i, count := 0, len(routes); i < count; i++ {
		start, noise := len(s.reel), nextBody()
		reel, header, body := encode(s.reel, i, noise)
		s.reel, headers = reel, append(headers, header)
		s.slots = append(s.slots, slot{start: start, end: len(reel), id: body + wire091.FrameStartSize, noise: noise[idSize:]})
		if i+1 == count && len(reel) < reelSize {
			count *= 2
		}
	}
	for i := range s.slots { // now that the reel has stopped moving
		t := &s.slots[i]
		t.route = s.reel[t.start+wire091.FrameStartSize+6 : headers[i]-2]
		_, t.header, _ = cut(s.reel[headers[i]:])
		if at := bytes.Index(s.reel[t.start:t.id], []byte(serialMark)); at >= 0 {
			t.serial = t.start + at
		}
	}
	s.roundMask = uint64(len(s.slots))/s.lanes - 1
	return s
}

// shiftedBodies makes random bodies that differ from their neighbours but share their memory.
func shiftedBodies(size int) (next func() []byte) {
	const shifts = 4093
	noise, made := make([]byte, size+shifts), 0
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // documented never to fail
	return func() []byte {
		made++
		return noise[made%shifts:][:size]
	}
}

// backlogReel is how many bytes pass before a backlog's bodies repeat. It is
// more than a broker compresses in one block.
const backlogReel = 4 << 20

// halfCompressibleBodies makes bodies whose first half is random and whose second is the same text.
func halfCompressibleBodies(size int) (next func() []byte) {
	const text = `{"region":"eu","service":"billing","action":"created"}`
	random := rand.NewChaCha8([32]byte{})
	return func() []byte {
		body := bytes.Repeat([]byte(text), size/len(text)+1)[:size]
		_, _ = random.Read(body[:size/2]) // documented never to fail
		return body
	}
}

// number returns that of a publisher's message.
func (s *script) number(lane, round uint64) uint64 { return round*s.lanes + lane }

// stamp puts a message's serial word into its slot.
func (s *script) stamp(t *slot, id messageID) {
	if t.serial != 0 {
		// Four bits from each byte of a hash make eight letters from a to p.
		be.PutUint64(s.reel[t.serial:], uint64(id)*0x9E3779B97F4A7C15>>4&0x0F0F0F0F0F0F0F0F+0x6161616161616161)
	}
}

// batch returns the frames of at least one and at most limit messages, starting
// with first, and their number. They are valid until the script is next used.
func (s *script) batch(first messageID, limit uint64) (frames []byte, n uint64) {
	slots := s.slots[first.number()%uint64(len(s.slots)):]
	slots = slots[:min(uint64(len(slots)), limit)]
	start, end := slots[0].start, slots[0].start
	for ; n < uint64(len(slots)) && end-start < writeBatch; n++ {
		t, id := &slots[n], first+messageID(n)
		be.PutUint64(s.reel[t.id:], uint64(id))
		s.stamp(t, id)
		end = t.end
	}
	return s.reel[start:end], n
}

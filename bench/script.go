package bench

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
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
	// These are what a delivery must hold: the parts that the driver names, and the body after the ID.
	route, header, noise []byte
}

func newScript(w Workload, routes []route, d driver) *script {
	nextBody, reelSize := shiftedBodies(w.Size), writeBatch
	if w.Kind == Backlog {
		nextBody, reelSize = halfCompressibleBodies(w.Size), backlogReel
	}
	s := &script{lanes: uint64(cmp.Or(w.feature().classes, w.Queues/w.copies(), 1))}
	for i, count := 0, len(routes); i < count; i++ {
		start, body := len(s.reel), nextBody()
		s.reel = d.encode(s.reel, message{routes[i%len(routes)], i % int(s.lanes), body})
		s.slots = append(s.slots, slot{start: start, end: len(s.reel), noise: body[idSize:]})
		if i+1 == count && len(s.reel) < reelSize {
			count *= 2
		}
	}
	for i := range s.slots { // now that the reel has stopped moving
		t := &s.slots[i]
		t.route, t.header, t.id = d.parts(s.reel[t.start:t.end])
		t.id += t.start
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
func (s *script) batch(first messageID, limit uint64, number func([]byte, uint64)) (frames []byte, n uint64) {
	slots := s.slots[first.number()%uint64(len(s.slots)):]
	slots = slots[:min(uint64(len(slots)), limit)]
	start, end := slots[0].start, slots[0].start
	for ; n < uint64(len(slots)) && end-start < writeBatch; n++ {
		t, id := &slots[n], first+messageID(n)
		be.PutUint64(s.reel[t.id:], uint64(id))
		if s.stamp(t, id); number != nil {
			number(s.reel[t.start:t.end], id.number())
		}
		end = t.end
	}
	return s.reel[start:end], n
}

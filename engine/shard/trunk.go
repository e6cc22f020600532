package shard

import (
	"encoding/binary"
	"sync"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
)

// A payload of [link.Queues] starts with its purpose and a shard. One for tunnels is what a shard
// has said in a turn to that shard of a node, in a section for each run of one tunnel's records:
//
//	+---------+-------+   +------+--------+------+---------+
//	| purpose | shard |   | side | tunnel | size | records |  ...
//	+---------+-------+   +------+--------+------+---------+
//	     1        1          1       8       4
//
// Those numbers are little-endian.
type purpose uint8

const (
	attach  purpose = iota // the shard is the sender's; then the tunnel and the queue's key, as varints
	tunnels                // sections
	alarm                  // why the sender blocks publishers, if it does
)

// A side is the end of a tunnel that records are for.
type side uint8

const (
	toStandIn side = iota
	toGateway
)

const (
	sectionHeaderBytes = 13
	// payloadBytes ends a payload before the turn does, so that the link can start on it.
	payloadBytes = 256 << 10
	// mostPayloadBytes does so even where a message must then be written again.
	mostPayloadBytes = 128 << 20
)

// A trunkID names a shard of a node.
type trunkID struct {
	node  link.NodeID
	shard uint8
}

// A trunk carries all the tunnels from one shard to another, which is mostly of another node.
type trunk struct {
	trunkID
	from *Shard

	writer
	speaker   *wire // whose section is last
	sectionAt int
	// written has where the payload has each message that several queues share, so that it has it once.
	written  map[message.Ref]int
	lastSize int
	listed   bool // in remote.filled
}

func (s *Shard) trunkTo(node link.NodeID, shard uint8) *trunk {
	id := trunkID{node, shard}
	if s.remote.trunks[id] == nil {
		s.remote.trunks[id] = &trunk{trunkID: id, from: s, written: map[message.Ref]int{}}
	}
	return s.remote.trunks[id]
}

// begin starts a wire's section.
func (t *trunk) begin(w *wire) {
	if t.endSection(); t.payload == nil {
		t.payload = append(link.Grow(nil, min(t.lastSize, payloadBytes)+2), byte(tunnels), t.shard)
	}
	if r := t.from.remote; !t.listed {
		t.listed, r.filled = true, append(r.filled, t)
	}
	t.payload = binary.LittleEndian.AppendUint64(append(link.Grow(t.payload, sectionHeaderBytes), byte(w.side)), w.number)
	t.payload = append(t.payload, 0, 0, 0, 0)
	t.speaker, t.sectionAt = w, len(t.payload)
}

func (t *trunk) endSection() {
	if t.speaker != nil {
		binary.LittleEndian.PutUint32(t.payload[t.sectionAt-4:], uint32(len(t.payload)-t.sectionAt))
		t.speaker = nil
	}
}

// makeWay sends a payload that is full, unless it has the message that comes next.
func (t *trunk) makeWay(m message.Ref) {
	if len(t.payload) >= payloadBytes && (t.written[m] == 0 || len(t.payload) >= mostPayloadBytes) {
		t.send()
	}
}

// forget comes before a tunnel lets go of messages that may be in the payload, whose memory another could then get.
func (t *trunk) forget() { clear(t.written) }

func (t *trunk) send() {
	if t.endSection(); t.payload != nil {
		payload := t.payload
		t.payload, t.lastSize = nil, len(payload)
		t.forget()
		t.from.group.sendTo(t.node, payload)
	}
}

// An inbox holds the payloads for a shard. Each has a task, which keeps it in order with the news of links.
type inbox struct {
	mu       sync.Mutex
	payloads ring.Deque[arrived]
	readNext func()
	reader   reader // the shard's
}

type arrived struct {
	from    link.NodeID
	payload []byte
}

// postPayload may be called from any goroutine.
func (s *Shard) postPayload(from link.NodeID, payload []byte) {
	in := &s.remote.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.payloads.Push(arrived{from, payload})
	s.Post(in.readNext)
}

func (s *Shard) readPayload() {
	in := &s.remote.inbox
	in.mu.Lock()
	a := in.payloads.Pop()
	in.mu.Unlock()
	r := &in.reader
	r.payload = a.payload
	for b := a.payload[2:]; len(b) >= sectionHeaderBytes; {
		to, id, size := side(b[0]), tunnelID{a.from, binary.LittleEndian.Uint64(b[1:])}, int(binary.LittleEndian.Uint32(b[9:]))
		b = b[sectionHeaderBytes:]
		size = min(size, len(b))
		r.rest, r.err, b = b[:size], nil, b[size:]
		s.receiveRecords(to, id, r)
	}
	r.finish(s.heap)
	link.Recycle(a.payload)
}

package council

import (
	"encoding/binary"
	"math"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/link"
)

// What a payload's first byte says of the rest. Numbers are varints.
const (
	raftMessage   = iota
	appliedIndex  // the index, and the serial of the sender's own proposal before which it need not be waited for
	snapshotWant  // the snapshot's index, and the key to go on from
	snapshotPiece // the same, then records, and in the last 8 bytes the key that comes next
)

var le = binary.LittleEndian

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func readNumbers(b []byte, numbers ...*uint64) (rest []byte, whole bool) {
	for _, number := range numbers {
		var n int
		if *number, n = binary.Uvarint(b); n <= 0 {
			return nil, false
		}
		b = b[n:]
	}
	return b, true
}

// send returns the offers of snapshots, which it leaves to the caller.
func (g *Group) send(messages []*raftpb.Message) (offers []*raftpb.Message) {
	for _, m := range messages {
		if m.GetType() == raftpb.MsgSnap {
			offers = append(offers, m)
		} else {
			g.sendMessage(m)
		}
	}
	return offers
}

func (g *Group) sendMessage(m *raftpb.Message) {
	payload, _ := proto.MarshalOptions{}.MarshalAppend([]byte{raftMessage}, m) // no field is required
	g.Network.Send(link.NodeID(m.GetTo()), link.Metadata, payload)
}

func (g *Group) announceApplied() {
	for id := range g.peers {
		g.sendApplied(id)
	}
}

func (g *Group) sendApplied(to link.NodeID) {
	var greeting uint64
	if g.fetch != nil {
		greeting = math.MaxUint64
	} else if g.starting {
		greeting = g.greeting
	}
	g.Network.Send(to, link.Metadata, appendNumbers([]byte{appliedIndex}, g.Seat.progress.Index, greeting))
}

// receiver is the group as the network sees it.
type receiver Group

func (r *receiver) Receive(from link.NodeID, payload []byte) {
	if len(payload) == 0 {
		return
	}
	g, kind := (*Group)(r), payload[0]
	var index, number uint64
	var task func()
	switch rest, whole := readNumbers(payload[1:], &index, &number); {
	case kind == raftMessage:
		m := new(raftpb.Message)
		if proto.Unmarshal(payload[1:], m) != nil {
			return
		}
		task = func() { g.step(m) }
	case kind == appliedIndex && whole:
		task = func() { other := g.peer(from); other.applied, other.greeting = index, number }
	case kind == snapshotWant && whole:
		task = func() { g.serveWant(from, index, number) }
	case kind == snapshotPiece && len(rest) >= 8:
		end := len(rest) - 8
		task = func() { g.takePiece(index, number, le.Uint64(rest[end:]), rest[:end]) }
	default:
		return
	}
	_ = g.post(task, true)
}

func (g *Group) step(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgSnap {
		g.takeOffer(m)
	} else {
		_ = g.node.Step(m) // it refuses only what is stale
	}
}

func (r *receiver) Linked(id link.NodeID, up bool) {
	g := (*Group)(r)
	if id == g.Seat.ID {
		return
	}
	g.mu.Lock()
	g.linked[id] = up
	g.mu.Unlock()
	_ = g.post(func() {
		*g.peer(id) = peer{up: up, since: g.now}
		switch {
		case up:
			g.sendApplied(id)
		case g.node.BasicStatus().Lead == uint64(id):
			// The link has done the waiting. Only the random part of the timeout is left.
			for range electionTicks {
				g.node.Tick()
			}
		default:
			g.node.ReportUnreachable(uint64(id))
		}
	}, false)
}

package council

import (
	"encoding/binary"
	"errors"
	"math"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/cluster/ballot"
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
	ballot.Annotate(m, g.Seat.progress.Term, g.Seat.progress.Index)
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

// hail has a leader send a member its heartbeat out of turn, since Raft sends nothing more until one is answered.
func (g *Group) hail(id link.NodeID) {
	status := g.node.Status()
	if p, leads := status.Progress[uint64(id)]; leads {
		g.sendMessage(&raftpb.Message{
			Type: raftpb.MsgHeartbeat.Enum(), From: new(status.ID), To: new(uint64(id)), Term: new(status.GetTerm()), Commit: new(min(p.Match, status.GetCommit())),
		})
	}
}

// A letter is a payload that has been read. Which fields it has depends on its kind.
type letter struct {
	kind                byte
	message             *raftpb.Message
	index, number, next uint64
	records             []byte
}

func readLetter(payload []byte) (l letter, ok bool) {
	if len(payload) == 0 {
		return l, false
	}
	if l.kind = payload[0]; l.kind == raftMessage {
		l.message = new(raftpb.Message)
		return l, proto.Unmarshal(payload[1:], l.message) == nil
	}
	rest, whole := readNumbers(payload[1:], &l.index, &l.number)
	if end := len(rest) - 8; l.kind == snapshotPiece && end >= 0 {
		l.records, l.next = rest[:end], le.Uint64(rest[end:])
		return l, true
	}
	return l, whole && (l.kind == appliedIndex || l.kind == snapshotWant)
}

// receiver is the group as the network sees it.
type receiver Group

func (r *receiver) Receive(from link.NodeID, payload []byte) {
	if l, ok := readLetter(payload); ok {
		g := (*Group)(r)
		_ = g.post(func() { g.take(from, &l) }, true)
	}
}

func (g *Group) take(from link.NodeID, l *letter) {
	switch l.kind {
	case raftMessage:
		g.step(l.message)
	case appliedIndex:
		other := g.peer(from)
		other.applied, other.greeting = l.index, l.number
	case snapshotWant:
		g.serveWant(from, l.index, l.number)
	case snapshotPiece:
		g.takePiece(l.index, l.number, l.next, l.records)
	}
}

// errAmnesia ends the part of a node that has lost entries which it has acknowledged, and whose vote could so lose them for all.
var errAmnesia = errors.New("its data directory is an older copy, or has lost its end; have the cluster forget the node, and join an empty one in its place")

func (g *Group) step(m *raftpb.Message) {
	switch last, _ := g.log.LastIndex(); { // never fails
	case m.GetType() == raftpb.MsgSnap:
		g.takeOffer(m)
	case m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > last: // at which Raft would panic
		g.fault = errAmnesia
	default:
		_ = g.node.Step(m) // it refuses only what is stale
		ballot.Heed(g.node, g.log.MemoryStorage, m)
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
			g.hail(id)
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

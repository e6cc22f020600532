package quorum

import (
	"encoding/binary"
	"errors"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/queue"
)

type kind uint8

// The kinds of notice, and what their numbers and bodies are.
const (
	kindRaft       kind = 1 + iota // the sender's commit index; a message of Raft
	kindLeaderless                 // nothing: the sender does not lead, and may know of nobody who does
	kindLeaving                    // nothing: the sender is no longer to be a member
	kindDismissed                  // the term and index of an entry at which the receiver is no member
	kindWant                       // the number of the request; the From and End of a want, and a key and a number for each lane
	kindExcerpt                    // the number of the request, 1 if it is the last; edits
	kindHandOver                   // the node that should lead
	kindDraining                   // 1 if the sender should lead nothing; it is for no queue
)

// A notice is what one group says to another. A payload is a run of them, with little-endian numbers:
//
//	+------+-------+---+---+------+------+
//	| kind | queue | a | b | size | body |
//	+------+-------+---+---+------+------+
//	   1       8     8   8    4
type notice struct {
	kind        kind
	queue, a, b uint64

	message *pb.Message
	want    queue.Want
	edits   []byte
}

const noticeHeaderSize = 29

var (
	le           = binary.LittleEndian
	errBadNotice = errors.New("a notice is cut short")
)

// room returns about how many bytes a notice of the topic of replication takes.
func (n *notice) room() int {
	const overhead = 128
	size := overhead
	for _, e := range n.message.GetEntries() {
		size += overhead + len(e.GetData())
	}
	return size
}

func (n *notice) appendTo(b []byte) []byte {
	b = le.AppendUint32(le.AppendUint64(le.AppendUint64(le.AppendUint64(append(b, byte(n.kind)), n.queue), n.a), n.b), 0)
	start := len(b)
	switch n.kind {
	case kindRaft:
		b, _ = proto.MarshalOptions{}.MarshalAppend(b, n.message) // which has no field that can fail
	case kindWant:
		b = le.AppendUint64(le.AppendUint64(b, n.want.From), n.want.End)
		for lane, seq := range n.want.Lanes {
			b = le.AppendUint64(le.AppendUint64(b, lane), seq)
		}
	default:
		b = append(b, n.edits...)
	}
	le.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

func readNotices(b []byte) (notices []notice, err error) {
	for len(b) > 0 {
		if len(b) < noticeHeaderSize || int(le.Uint32(b[25:])) > len(b)-noticeHeaderSize {
			return nil, errBadNotice
		}
		n := notice{kind: kind(b[0]), queue: le.Uint64(b[1:]), a: le.Uint64(b[9:]), b: le.Uint64(b[17:])}
		body := b[noticeHeaderSize:][:le.Uint32(b[25:])]
		if err := n.readBody(body); err != nil {
			return nil, err
		}
		notices, b = append(notices, n), b[noticeHeaderSize+len(body):]
	}
	return notices, nil
}

func (n *notice) readBody(b []byte) error {
	switch n.kind {
	case kindRaft:
		n.message = new(pb.Message)
		return proto.Unmarshal(b, n.message)
	case kindWant:
		if len(b) == 0 || len(b)%16 != 0 {
			return errBadNotice
		}
		n.want = queue.Want{From: le.Uint64(b), End: le.Uint64(b[8:]), Lanes: map[uint64]uint64{}}
		for b = b[16:]; len(b) > 0; b = b[16:] {
			n.want.Lanes[le.Uint64(b)] = le.Uint64(b[8:])
		}
	default:
		n.edits = b
	}
	return nil
}

package quorum

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/queue"
)

func FuzzNotices(f *testing.F) {
	for _, n := range []notice{
		{kind: kindRaft, queue: 1, a: 2, message: &pb.Message{Type: pb.MsgApp.Enum(), Entries: []*pb.Entry{{Data: []byte("edits")}}}},
		{kind: kindWant, want: queue.Want{From: 1, End: 2, Lanes: map[uint64]uint64{3: 4}}},
		{kind: kindExcerpt, b: 1, edits: []byte("edits")},
	} {
		f.Add(n.appendTo(nil))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		notices, _ := readNotices(payload)
		for _, n := range notices {
			again, err := readNotices(n.appendTo(nil))
			if err != nil || len(again) != 1 || again[0].kind != n.kind || again[0].queue != n.queue || len(again[0].want.Lanes) != len(n.want.Lanes) {
				t.Fatalf("%+v comes back as %+v, %v", n, again, err)
			}
		}
	})
}

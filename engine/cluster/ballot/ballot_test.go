package ballot_test

import (
	"io"
	"log"
	"math"
	"testing"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/cluster/ballot"
	"github.com/lepusmq/lepus/test/rig"
)

type member struct {
	*raft.RawNode
	t       *testing.T
	log     *raft.MemoryStorage
	applied *pb.Entry
}

// newMember returns one of the voters 1 and 2, or the learner 3, with as much as it has of a log
// in which entry 2 is a plain one, entry 3 makes the learner a voter, and the rest are plain again.
func newMember(t *testing.T, id, commit, last uint64) *member {
	m := &member{t: t, log: raft.NewMemoryStorage(), applied: &pb.Entry{Term: new(uint64(1)), Index: new(uint64(1))}}
	start := &pb.SnapshotMetadata{Term: m.applied.Term, Index: m.applied.Index, ConfState: &pb.ConfState{Voters: []uint64{1, 2}, Learners: []uint64{3}}}
	rig.Check(t, m.log.ApplySnapshot(&pb.Snapshot{Metadata: start}))
	promotion, err := proto.Marshal(&pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: new(uint64(3))})
	rig.Check(t, err)
	for index := uint64(2); index <= last; index++ {
		e := &pb.Entry{Term: new(uint64(2)), Index: new(index)}
		if index == 3 {
			e.Type, e.Data = pb.EntryConfChange.Enum(), promotion
		}
		rig.Check(t, m.log.Append([]*pb.Entry{e}))
	}
	rig.Check(t, m.log.SetHardState(&pb.HardState{Term: new(uint64(2)), Vote: new(uint64(1)), Commit: new(commit)}))
	m.RawNode, err = raft.NewRawNode(&raft.Config{
		ID: id, Storage: m.log, Applied: 1, ElectionTick: 10, HeartbeatTick: 1, PreVote: true, CheckQuorum: true,
		MaxSizePerMsg: math.MaxUint64, MaxInflightMsgs: 8, Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	rig.Check(t, err)
	m.advance()
	return m
}

func (m *member) advance() (sent []*pb.Message) {
	for m.HasReady() {
		ready := m.Ready()
		rig.Check(m.t, m.log.Append(ready.Entries))
		for _, m.applied = range ready.CommittedEntries {
			if change := new(pb.ConfChange); ballot.IsChange(m.applied) {
				rig.Check(m.t, proto.Unmarshal(m.applied.GetData(), change))
				m.ApplyConfChange(change)
			}
		}
		for _, message := range ready.Messages {
			ballot.Annotate(message, m.applied.GetTerm(), m.applied.GetIndex())
			sent = append(sent, message)
		}
		m.Advance(ready)
	}
	return sent
}

func TestTwoOfThreeElectALeaderThoughOnlyOneKnowsThatTheThirdVotes(t *testing.T) {
	for _, longer := range []uint64{2, 3} {
		shorter := 5 - longer
		members := map[uint64]*member{shorter: newMember(t, shorter, 3, 3), longer: newMember(t, longer, 2, 4)}
		for _, candidate := range []uint64{shorter, longer} {
			rig.Check(t, members[candidate].Campaign())
			for flying := members[candidate].advance(); len(flying) > 0; flying = flying[1:] {
				if to := members[flying[0].GetTo()]; to != nil {
					rig.Check(t, to.Step(flying[0]))
					ballot.Heed(to.RawNode, to.log, flying[0])
					flying = append(flying, to.advance()...)
				}
			}
		}
		if state := members[longer].BasicStatus().RaftState; state != raft.StateLeader {
			t.Errorf("node %d has the longer log, and is in %v", longer, state)
		}
	}
}

func TestOnlyNewsOfAChangeThatTheLogHasIsHeeded(t *testing.T) {
	for name, c := range map[string]struct {
		term, index uint64
		given       bool
		commit      uint64
	}{
		"the change": {2, 3, false, 3}, "beyond it": {2, 4, false, 4}, "before it": {2, 2, false, 1}, "known": {1, 1, false, 1},
		"another entry": {3, 4, false, 1}, "beyond the log": {2, 5, false, 1}, "with a vote": {2, 3, true, 1},
	} {
		m := newMember(t, 2, 1, 4)
		rig.Check(t, m.Campaign())
		m.advance()
		answer := &pb.Message{Type: pb.MsgPreVoteResp.Enum(), Reject: new(!c.given)}
		ballot.Annotate(answer, c.term, c.index)
		ballot.Heed(m.RawNode, m.log, answer)
		for _, sent := range m.advance() {
			if sent.GetTo() != raft.None {
				t.Errorf("%s: it sends %v", name, sent)
			}
		}
		s := m.BasicStatus()
		if s.GetCommit() != c.commit || s.GetTerm() != 2 || s.GetVote() != 1 || (s.RaftState == raft.StatePreCandidate) != (c.commit == 1) {
			t.Errorf("%s: it is in %v, with %v", name, s.RaftState, s.HardState)
		}
	}
}

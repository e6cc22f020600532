// Package ballot has the messages of an election spread the news of a change of members.
//
// Raft counts votes by the members that a node has applied, and only a leader tells what is
// committed. If that leader fails, or forgets the commit in a crash, the others may never elect
// another: a candidate asks for the vote of a node with a longer log, which has been removed, or
// has yet to hear that it is a voter, and so does not campaign.
//
// The package has no state. It is called by whichever goroutine owns a group.
package ballot

import (
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// bearsNews leaves out a vote that is given, since to heed news ends a campaign. Raft puts no entries in these.
func bearsNews(m *pb.Message) bool {
	switch m.GetType() {
	case pb.MsgPreVote, pb.MsgVote:
		return true
	case pb.MsgPreVoteResp, pb.MsgVoteResp:
		return m.GetReject()
	default:
		return false
	}
}

// Annotate has a message that is about to be sent name the last entry that its sender has applied.
func Annotate(m *pb.Message, term, index uint64) {
	if bearsNews(m) {
		m.Entries = []*pb.Entry{{Term: new(term), Index: new(index)}}
	}
}

// Heed commits a node's log up to the entry that a message names, if it has that entry and
// so commits a change of members. Raft then has an answer for [raft.None], which is to be dropped.
func Heed(node *raft.RawNode, log *raft.MemoryStorage, m *pb.Message) {
	if !bearsNews(m) || len(m.GetEntries()) != 1 {
		return
	}
	applied, status := m.GetEntries()[0], node.BasicStatus()
	if term, err := log.Term(applied.GetIndex()); err != nil || term != applied.GetTerm() || applied.GetIndex() <= status.GetCommit() {
		return
	}
	news, _ := log.Entries(status.GetCommit()+1, applied.GetIndex()+1, math.MaxUint64) // only what is committed is compacted
	if !slices.ContainsFunc(news, IsChange) {
		return
	}
	// Raft compares the entry again, with what it has yet to store. The append is from
	// nobody, since a leader of this term may have another entry there, and must not count the answer.
	_ = node.Step(&pb.Message{ // which is no answer, and so is not refused
		Type: pb.MsgApp.Enum(), From: new(raft.None), Term: new(status.GetTerm()),
		LogTerm: applied.Term, Index: applied.Index, Commit: applied.Index,
	})
}

// IsChange reports whether an entry is a change of members.
func IsChange(e *pb.Entry) bool { return e.GetType() != pb.EntryNormal }

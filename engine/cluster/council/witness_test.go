package council

import (
	"fmt"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// A witness checks, in every world, what must hold whatever the faults. The world's lock guards it.
type witness struct {
	leaders map[uint64]uint64 // by term
	votes   map[voter]vote
	rolls   map[uint64]string // the members, by the index at which a node has had them
	// votingSince is the first index at which each member is known to have had its vote.
	votingSince map[link.NodeID]uint64
	// latest are the members at the highest index that any node has applied.
	latest   []*meta.Member
	latestAt uint64
}

type voter struct{ id, term uint64 }

type vote struct {
	candidate uint64
	synced    *storetest.Disk // as it was first sent
}

func newWitness() witness {
	return witness{leaders: map[uint64]uint64{}, votes: map[voter]vote{}, rolls: map[uint64]string{}, votingSince: map[link.NodeID]uint64{}}
}

func (n *node) witnessPayload(payload []byte) {
	l, _ := readLetter(payload)
	switch m := l.message; {
	case m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgHeartbeat:
		if other := n.leaders[m.GetTerm()]; other != 0 && other != m.GetFrom() {
			n.t.Errorf("nodes %d and %d both lead term %d", other, n.id, m.GetTerm())
		}
		n.leaders[m.GetTerm()] = m.GetFrom()
	case m.GetType() == raftpb.MsgVote:
		n.witnessVote(m.GetTerm(), m.GetFrom())
	case m.GetType() == raftpb.MsgVoteResp && !m.GetReject():
		n.witnessVote(m.GetTerm(), m.GetTo())
	}
}

func (n *node) witnessVote(term, candidate uint64) {
	who := voter{uint64(n.id), term}
	if earlier, voted := n.votes[who]; !voted {
		n.votes[who] = vote{candidate, n.disk.AfterPowerCut(n.random, 0)}
	} else if earlier.candidate != candidate {
		n.t.Errorf("node %d votes for both %d and %d in term %d", n.id, earlier.candidate, candidate, term)
	}
}

func (w *world) expectVotesToBeDurable() {
	for who, v := range w.votes {
		files, err := store.Open(store.Options{FS: v.synced, Log: unlogged})
		w.must(err)
		seat, err := ReadSeat(files.Catalog)
		w.must(err)
		if hard := seat.hard; hard.GetTerm() <= who.term && (hard.GetTerm() < who.term || hard.GetVote() != v.candidate) {
			w.t.Errorf("node %d has voted for %d in term %d, when its disk had %v", who.id, v.candidate, who.term, hard)
		}
		w.must(files.Close())
	}
}

func roll(members []*meta.Member) string {
	var text strings.Builder
	for _, m := range members {
		fmt.Fprint(&text, *m)
	}
	return text.String()
}

// witnessMembers is called on the group's goroutine.
func (n *node) witnessMembers() {
	index, own := n.group.Seat.progress.Index, roll(n.members)
	if other, seen := n.rolls[index]; seen && other != own {
		n.t.Errorf("at %d, node %d has the members %s, and another has had %s", index, n.id, own, other)
	}
	if n.rolls[index] = own; index > n.latestAt {
		n.latest, n.latestAt = n.members, index
	}
	for _, m := range n.members {
		switch since, votes := n.votingSince[m.ID]; {
		case m.Voter && !votes:
			n.votingSince[m.ID] = index
		case !m.Voter && votes && index > since:
			n.t.Errorf("node %d has lost its vote at %d", m.ID, index)
		}
	}
}

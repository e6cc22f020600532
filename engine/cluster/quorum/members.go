package quorum

import (
	"math"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// adjustMembers takes the group one step towards its placement. A new member votes only
// once it has caught up, and one that still works goes only after that.
func (g *group) adjustMembers() {
	s, self := &g.standing, g.host.self
	placement := g.queue.Placement()
	if g.host.IsDraining(self) || !placement.Has(self) {
		g.abdicate()
	}
	if !g.isServing() || g.office.changeAt > s.Applied {
		return
	}
	if step, node := g.nextStep(); node != 0 && g.node.ProposeConfChange(&pb.ConfChange{Type: step.Enum(), NodeId: new(uint64(node))}) == nil {
		g.office.changeAt = s.Last + 1
	}
}

func (g *group) nextStep() (step pb.ConfChangeType, node link.NodeID) {
	s, placement := &g.standing, g.queue.Placement()
	for _, node := range placement.Members {
		if !g.isMember(node) {
			return pb.ConfChangeAddLearnerNode, node
		}
	}
	for _, learner := range s.Learners {
		if !placement.Has(link.NodeID(learner)) {
			return pb.ConfChangeRemoveNode, link.NodeID(learner)
		}
	}
	if len(s.Learners) > 0 {
		g.eachFollower(func(follower link.NodeID, p *tracker.Progress) {
			if p.IsLearner && g.isCaughtUp(p) {
				step, node = pb.ConfChangeAddNode, follower
			}
		})
	}
	for _, id := range s.Voters {
		voter := link.NodeID(id)
		if node == 0 && !placement.Has(voter) && voter != g.host.self && (len(s.Learners) == 0 || !g.host.linked[voter]) && g.reachesMajority(voter) {
			return pb.ConfChangeRemoveNode, voter
		}
	}
	return step, node
}

// abdicate hands over to the first member that is fit. Starting from a place that
// depends on the queue spreads a node's queues over the others.
func (g *group) abdicate() {
	members := g.queue.Placement().Members
	for i := range uint64(len(members)) {
		g.handOver(members[(g.queue.Key()+i)%uint64(len(members))])
	}
}

// isLeaving reports whether this node has something of a queue that it is not to be a member of.
func (g *group) isLeaving() bool {
	return !g.queue.Placement().Has(g.host.self) && (!g.isBlank() || g.queue.Contents.Holds())
}

func (g *group) askToLeave() {
	if g.isBlank() {
		g.leave(position{})
	} else {
		g.tellAll(kindLeaving)
	}
}

// leave wipes the replica, given an entry that is committed and at which it is no member. If
// its log went further, it might have been added again, and be counted on for what it has.
func (g *group) leave(dismissal position) {
	if g.advance(); !g.isLeaving() || g.office != nil || dismissal.isBefore(g.lastPosition()) {
		return
	}
	s := &g.standing
	floor := slices.MaxFunc([]position{{s.FloorTerm, s.FloorIndex}, g.lastPosition()}, position.compare)
	g.stop()
	*s = store.Standing{Term: s.Term, Vote: s.Vote, FloorTerm: floor.term, FloorIndex: floor.index}
	g.record()
	// The ledger must stop claiming the messages before they go, and their numbers be free before any comes back.
	g.whenSynced(func() {
		if !g.queue.Contents.Closed() {
			g.replica.Wipe()
			g.whenSynced(func() { g.start(nil) })
		}
	})
}

// outliveOtherVoter has one of two voters go on alone once the cluster has forgotten the other, whose
// removal no majority could agree to. Neither has committed anything without the other, so this one
// has it all. It commits the removal by itself, in a term that needed its vote, and starts again.
func (g *group) outliveOtherVoter() {
	s := &g.standing
	if len(s.Voters) != 2 || !g.isVoter(g.host.self) || g.leader != 0 {
		return
	}
	other := link.NodeID(s.Voters[1-slices.Index(s.Voters, uint64(g.host.self))])
	if !g.host.engine.State.IsForgotten(other) {
		return
	}
	var unapplied []store.Entry
	if s.Applied < s.Last {
		tail, _ := g.entries.Entries(s.Applied+1, s.Last+1, math.MaxUint64)
		for _, e := range tail {
			if g.mayOutvoteSelf(e) {
				return
			}
			unapplied = append(unapplied, store.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Type: uint64(e.GetType()), Data: e.GetData()})
		}
	}
	g.stop()
	s.Term, s.Vote, s.Last = s.Term+1, uint64(g.host.self), s.Last+1
	s.Commit = s.Last
	change, _ := proto.Marshal(&pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(other))}) // no field is required
	removal := store.Entry{Index: s.Last, Term: s.Term, Type: uint64(pb.EntryConfChange), Data: change}
	g.ledger.Append(removal)
	g.record()
	g.whenSynced(func() { g.start(append(unapplied, removal)) })
}

// mayOutvoteSelf reports whether, after an entry, one of two voters could commit without this node.
func (g *group) mayOutvoteSelf(e *pb.Entry) bool {
	change := new(pb.ConfChange)
	return e.GetType() == pb.EntryConfChange &&
		(proto.Unmarshal(e.GetData(), change) != nil || change.GetType() == pb.ConfChangeAddNode || change.GetNodeId() == uint64(g.host.self))
}

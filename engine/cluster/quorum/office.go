package quorum

import (
	"math"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/lepusmq/lepus/engine/link"
)

// An offer of a snapshot is made again after so many ticks in which nothing of it was asked for.
const offerTicks = 10

// lettersTime is how long a handover waits for the queue's letters, whose own queues may be on a node that is down.
const lettersTime = 2 * time.Second

// An office is what a group has while Raft has it lead.
type office struct {
	serving   bool
	misled    bool // about a follower's log
	followers map[link.NodeID]*follower
	changeAt  uint64 // the index of the last change of members

	nominee   link.NodeID // to whom it will hand over when the queue's letters are done
	lettersBy int64       // or at this time

	heir         link.NodeID // to whom it is handing over
	transferring bool        // Raft has been told
}

type follower struct {
	commit      uint64 // what it has last said, if it is sure to know this leader
	silentTicks int
}

func (o *office) follower(node link.NodeID) *follower {
	if o.followers[node] == nil {
		o.followers[node] = new(follower)
	}
	return o.followers[node]
}

func (g *group) isServing() bool { return g.office != nil && g.office.serving }

// govern does what only a leader does. Raft has nothing left to tell.
func (g *group) govern() {
	o := g.office
	if o.misled || !g.reachesMajority(0) {
		// Raft takes a majority's silence for two of its periods to be sure.
		for range 2 * electionTicks {
			if g.node.BasicStatus().RaftState == raft.StateLeader {
				g.node.Tick()
			}
		}
		return
	}
	if o.nominee != 0 && (!g.queue.Contents.Forwards() || g.host.shard.Now() >= o.lettersBy) {
		g.yield()
	}
	switch {
	case o.heir != 0 && !o.transferring && g.replica.Taken() == 0:
		o.transferring = true
		g.node.TransferLeader(uint64(o.heir))
	case o.transferring && g.node.BasicStatus().LeadTransferee == 0:
		o.heir, o.transferring = 0, false
	}
	// With the first entry of its own term, it has applied all before.
	if !o.serving && o.heir == 0 && g.standing.AppliedTerm == g.standing.Term {
		o.serving = true
		g.replica.Lead()
		g.publishLeader()
	}
	if o.serving {
		g.adjustMembers()
	}
	for o.serving && g.replica.Taken() < mostProposals && g.replica.Take(g.propose) {
		continue
	}
}

// propose fails only during a handover, or at a node that does not lead.
func (g *group) propose(edits []byte) bool { return g.node.Propose(edits) == nil }

// stopServing ends the queue's consumers, which find by then that it has no leader here.
func (g *group) stopServing() {
	g.office.serving, g.office.nominee = false, 0
	g.queue.Contents.Restrain(false)
	g.publishLeader()
	g.replica.Follow()
}

func (g *group) leaveOffice() {
	o := g.office
	if o == nil {
		return
	}
	g.stopServing()
	g.office = nil
	g.replica.Abandon()
	if g.host.shard.Stop(&g.timer); g.leader == 0 && !o.transferring {
		g.tellAll(kindLeaderless)
	}
}

// handOver starts to make another node the leader, if that is fit to be one. What
// has been published until now is confirmed first.
func (g *group) handOver(heir link.NodeID) {
	if !g.isServing() || g.office.nominee != 0 || !g.isFit(heir) {
		return
	}
	g.office.nominee, g.office.lettersBy = heir, g.host.shard.Now()+int64(lettersTime)
	if g.queue.Contents.Restrain(true); !g.queue.Contents.Forwards() {
		g.yield()
	}
}

// yield makes the nominee the heir, or serves on if that is no longer fit.
func (g *group) yield() {
	heir := g.office.nominee
	if !g.isFit(heir) {
		g.office.nominee = 0
		g.queue.Contents.Restrain(false)
		return
	}
	g.replica.WhenCommitted(func(bool) {}) // which proposes what has been settled
	for g.replica.Take(g.propose) {
		continue
	}
	g.office.heir = heir
	g.stopServing()
}

func (g *group) isFit(heir link.NodeID) (fit bool) {
	g.eachFollower(func(node link.NodeID, p *tracker.Progress) {
		fit = fit || node == heir && g.isVoter(node) && g.isCaughtUp(p) && !g.host.IsDraining(node) && g.queue.Placement().Has(node)
	})
	return fit
}

func (g *group) isCaughtUp(p *tracker.Progress) bool {
	return p.State == tracker.StateReplicate && p.Match+inFlightMessages >= g.standing.Commit
}

// eachFollower visits the other members that this leader can reach.
func (g *group) eachFollower(visit func(link.NodeID, *tracker.Progress)) {
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if node := link.NodeID(id); node != g.host.self && g.host.linked[node] {
			visit(node, &p)
		}
	})
}

// isQuiet reports whether all who can be reached have everything, and know it.
func (g *group) isQuiet() bool {
	s := &g.standing
	quiet := s.Applied == s.Last && g.office.serving && g.office.nominee == 0
	g.eachFollower(func(node link.NodeID, p *tracker.Progress) {
		quiet = quiet && p.State == tracker.StateReplicate && p.Match == s.Last && g.office.follower(node).commit == s.Last
	})
	return quiet
}

func (g *group) tick() {
	if g.isQuiet() {
		return
	}
	var stalled []link.NodeID
	g.eachFollower(func(node link.NodeID, p *tracker.Progress) {
		f := g.office.follower(node)
		if f.silentTicks++; p.State == tracker.StateSnapshot && f.silentTicks > offerTicks {
			stalled = append(stalled, node)
		}
	})
	for _, node := range stalled {
		g.node.ReportSnapshot(uint64(node), raft.SnapshotFailure)
	}
	g.node.Tick()
}

func (g *group) noteAnswer(from link.NodeID, m *pb.Message, commit uint64) {
	if g.office.follower(from).commit = commit; m.GetType() != pb.MsgAppResp {
		return
	}
	if m.GetReject() {
		// A follower that does not sync may lose what it has said it has. Raft believes that only in a new term.
		g.eachFollower(func(node link.NodeID, p *tracker.Progress) {
			if node == from && p.State == tracker.StateProbe && m.GetIndex() == p.Match && p.Next == p.Match+1 {
				g.office.misled = true
			}
		})
	} else if first, _ := g.entries.FirstIndex(); m.GetIndex()+1 < first {
		// The entries that follow its snapshot have gone meanwhile, so it needs another.
		g.node.ReportSnapshot(uint64(from), raft.SnapshotFailure)
	}
}

// oldestNeeded returns the index of the first entry that some follower may still be sent.
func (g *group) oldestNeeded() uint64 {
	oldest := uint64(math.MaxUint64)
	g.eachFollower(func(_ link.NodeID, p *tracker.Progress) { oldest = min(oldest, max(p.Match, p.PendingSnapshot)+1) })
	return oldest
}

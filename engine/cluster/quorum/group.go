package quorum

import (
	"io"
	"log"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/cluster/ballot"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

const (
	// A leader has at most so many proposals on their way. What comes meanwhile joins the next.
	mostProposals = 8
	// A follower is sent this much beyond what it has synced.
	inFlightMessages = 64
	inFlightBytes    = 8 << 20
	messageBytes     = 1 << 20
)

// unlogged keeps Raft's running commentary out of the log. What it panics at, it still does.
var unlogged = mute{&raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}}

// mute does not even format the lines of an election.
type mute struct{ raft.Logger }

func (mute) Infof(string, ...any) {}

// A group is one node's part in the replication of a queue.
type group struct {
	host    *host
	queue   *meta.Queue
	replica *queue.Replica
	isDue   bool

	// node is nil while the replica starts or is being wiped, and when its disk has failed.
	node   *raft.RawNode
	role   raft.StateType
	leader link.NodeID // as Raft has it

	ledger    *store.Ledger
	standing  store.Standing
	changed   bool // the ledger lacks that standing
	entries   *entries
	saving    ring.Deque[[]*pb.Message] // what may be said after each sync that is awaited
	unapplied ring.Deque[*pb.Message]
	stuck     bool // it has failed to apply the first of those

	office    *office // while Raft has it lead
	catchUp   catchUp
	campaigns uint8 // since it last knew a leader
	restless  bool  // as its host has counted it

	timer, tidy clock.Timer
}

func newGroup(h *host, q *meta.Queue) *group {
	g := &group{host: h, queue: q, replica: q.Contents.Replica()}
	g.timer, g.tidy.Fire = clock.Timer{Fire: g.onTimer, Vital: true}, g.tidyUp
	minutes := g.replica.Minutes
	g.ledger, g.replica.Minutes = h.shard.Queues().Disk().NewLedger(q.Key()), nil
	var unapplied []store.Entry
	switch p := q.Placement(); {
	case minutes != nil:
		g.ledger, g.standing, unapplied = minutes.Ledger, minutes.Standing, minutes.Entries
	case p.IsFounder(h.self):
		// All founders start alike, as if from a snapshot. A ledger lasts as long as its queue, so none does this twice.
		g.standing = store.Standing{Term: 1, Commit: 1, Applied: 1, AppliedTerm: 1, Last: 1, NextSeq: g.replica.NextSeq}
		for _, node := range p.Founders {
			g.standing.Voters = append(g.standing.Voters, uint64(node))
		}
		g.ledger.Record(&g.standing)
	}
	if g.isBlank() {
		g.replica.Wipe() // of what a wipe or a first catching up has left
	}
	g.replica.NextSeq = g.standing.NextSeq
	g.replica.Start(g.wake, func() { g.start(unapplied) })
	return g
}

// isBlank reports whether the replica has no log yet. It answers others, and waits for a snapshot.
func (g *group) isBlank() bool { return g.standing.Applied == 0 }

func (g *group) start(unapplied []store.Entry) {
	if g.wake(); g.queue.Contents.Closed() {
		return
	}
	g.entries = newEntries(g, unapplied)
	g.role, g.leader = raft.StateFollower, 0
	// It fails only for a configuration that is not valid, and then by a panic.
	g.node, _ = raft.NewRawNode(&raft.Config{
		ID: uint64(g.host.self), Storage: g.entries, Applied: g.standing.Applied, Logger: unlogged,
		ElectionTick: electionTicks, HeartbeatTick: 1, CheckQuorum: true, PreVote: true,
		MaxSizePerMsg: messageBytes, MaxCommittedSizePerReady: inFlightBytes, MaxInflightMsgs: inFlightMessages, MaxInflightBytes: inFlightBytes,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	g.tellAll(kindLeaderless)
}

// stop ends the replica's part in Raft.
func (g *group) stop() {
	if g.node == nil {
		return
	}
	g.node, g.leader, g.catchUp.offer = nil, 0, nil
	g.setRestless(false)
	g.leaveOffice()
	g.publishLeader()
	g.host.keptBytes -= g.entries.keptBytes
	g.entries, g.saving, g.unapplied = nil, ring.Deque[[]*pb.Message]{}, ring.Deque[*pb.Message]{}
	g.host.shard.Stop(&g.timer)
	g.host.shard.Stop(&g.tidy)
}

// wake has the group run soon. Nothing that a queue or a client can cause calls Raft otherwise.
func (g *group) wake() {
	if !g.isDue {
		g.isDue = true
		g.host.due.Push(g)
		g.host.wake()
	}
}

func (g *group) run() {
	if g.queue.Contents.Closed() {
		g.stop()
		g.ledger.Close()
		delete(g.host.groups, g.queue.Key())
		return
	}
	if _, failed := g.host.shard.Queues().Disk().Done(); failed {
		g.stop()
		g.replica.Follow() // it may have led from the start, with no office yet
	}
	if g.node == nil {
		return
	}
	g.advance()
	if g.office != nil {
		g.govern()
		g.advance()
	}
	if g.changed {
		g.record()
	}
	g.compact()
	g.publishLeader()
	g.setTimer()
	g.setRestless(g.timer.Pending())
	g.outliveOtherVoter()
}

// advance does all that Raft asks for.
func (g *group) advance() {
	for g.apply(); g.node.HasReady(); g.apply() {
		ready := g.node.Ready()
		if ready.SoftState != nil {
			g.changeRole(ready.RaftState, link.NodeID(ready.Lead))
		}
		mustSync := g.write(&ready)
		for _, m := range ready.Messages {
			switch m.GetTo() {
			case raft.LocalAppendThread:
				g.whenSaved(mustSync, m.GetResponses())
			case raft.LocalApplyThread:
				g.unapplied.Push(m)
			default:
				g.say(m)
			}
		}
	}
}

// say passes on a message of Raft's, which may be for this node.
func (g *group) say(m *pb.Message) {
	to := link.NodeID(m.GetTo())
	if to == g.host.self {
		_ = g.node.Step(m) // refused only if this node has been removed meanwhile
		return
	}
	switch m.GetType() {
	case pb.MsgVoteResp, pb.MsgPreVoteResp:
		if !m.GetReject() {
			g.postponeCampaign()
		}
	case pb.MsgSnap:
		if g.office != nil {
			g.office.follower(to).silentTicks = 0
		}
	default:
	}
	ballot.Annotate(m, g.standing.AppliedTerm, g.standing.Applied)
	g.send(to, notice{kind: kindRaft, a: g.standing.Commit, message: m})
}

func (g *group) send(to link.NodeID, n notice) {
	n.queue = g.queue.Key()
	g.host.send(to, &n)
}

// tellAll sends a notice to those who are members, or are to be.
func (g *group) tellAll(kind kind) {
	for peer := range g.host.linked {
		if g.queue.Placement().Has(peer) || g.isMember(peer) {
			g.send(peer, notice{kind: kind})
		}
	}
}

func (g *group) receive(from link.NodeID, n *notice) {
	switch n.kind {
	case kindRaft:
		g.step(from, n.message, n.a)
	case kindLeaderless:
		if g.noteLeaderless(from); g.leader == 0 && g.role != raft.StateCandidate {
			g.hurryCampaign()
		}
	case kindLeaving:
		if g.isServing() && !g.isMember(from) {
			g.send(from, notice{kind: kindDismissed, a: g.standing.AppliedTerm, b: g.standing.Applied})
		}
	case kindDismissed:
		g.leave(position{n.a, n.b})
	case kindWant:
		g.serveWant(from, n)
	case kindExcerpt:
		g.takeExcerpt(from, n)
	case kindHandOver:
		g.handOver(link.NodeID(n.a))
	default:
	}
}

// step gives Raft a message from a node that has that commit index.
func (g *group) step(from link.NodeID, m *pb.Message, commit uint64) {
	switch m.GetType() {
	case pb.MsgPreVote, pb.MsgVote:
		// A node that has been removed and wiped may still count for a candidate that has not heard of it.
		if g.noteLeaderless(from); (position{m.GetLogTerm(), m.GetIndex()}).isBefore(position{g.standing.FloorTerm, g.standing.FloorIndex}) {
			return
		}
		// A candidate asks for the term after its own, so this node's leader is of one that is over, and may never say so.
		if m.GetTerm() > g.standing.Term+1 && g.leader != 0 && g.office == nil {
			g.noteLeaderless(g.leader)
		}
		// A candidate that lacks entries cannot win this vote, so there is no turn to wait for.
		if m.GetType() == pb.MsgPreVote && g.campaigns == 0 && g.office == nil && g.leader == 0 && (position{m.GetLogTerm(), m.GetIndex()}).isBefore(g.lastPosition()) {
			g.host.shard.By(&g.timer, g.host.shard.Now())
		}
	case pb.MsgVoteResp:
		// Raft asks for votes while its own is being synced, and the others' may be a majority without it. A
		// node that led before its disk had the term could, after a power cut, be elected in that term again.
		if !m.GetReject() && g.saving.Len() > 0 {
			g.whenSaved(false, []*pb.Message{m})
			return
		}
	case pb.MsgHeartbeat:
		if m.GetCommit() > g.standing.Last {
			m.Commit = nil // it is for the log that this node had before it was wiped
		}
	case pb.MsgApp:
		// The leader tries again at its next tick.
		if len(m.GetEntries()) > 0 && g.isOverrun() {
			return
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp:
		if g.office != nil && m.GetTerm() == g.standing.Term {
			g.noteAnswer(from, m, commit)
		}
	case pb.MsgSnap:
		if m.GetTerm() >= g.standing.Term && m.GetSnapshot().GetMetadata().GetIndex() > g.standing.Commit {
			g.takeOffer(m)
			return
		}
	default:
	}
	_ = g.node.Step(m) // refused only if it is an answer from a node that has been removed
	ballot.Heed(g.node, g.entries.MemoryStorage, m)
}

// isOverrun reports whether a follower has more in memory than it can apply or page out.
func (g *group) isOverrun() bool {
	return g.stuck || g.queue.Contents.DiskIsBehind(false) && g.host.shard.Queues().Disk().PagerCongested()
}

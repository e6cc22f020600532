package quorum

import (
	"cmp"
	"math"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

// Applied entries are kept in memory alone, and only to spare a follower that is a little behind from
// catching up by excerpts: by the leader for those that it can reach, and by the others in case it fails.
const (
	leaderKeptBytes   = 16 << 20
	followerKeptBytes = 1 << 20
	hostKeptBytes     = 64 << 20
	// entryOverhead makes those bounds hold for the number of entries too, which is what compacting them costs.
	entryOverhead = 4 << 10
	// tidyInterval is how long a group that has fallen idle keeps any.
	tidyInterval = time.Second
)

// A position is that of an entry in a log.
type position struct{ term, index uint64 }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.term, other.term), cmp.Compare(p.index, other.index))
}

func (p position) isBefore(other position) bool { return p.compare(other) < 0 }

// entries are the end of a group's log, as Raft reads it. The storage's methods
// fail only for an index that it does not have, and are given none.
type entries struct {
	*raft.MemoryStorage
	standing *store.Standing
	places   map[uint64]store.Place // in the core's log, of those that are not applied

	kept      ring.Deque[int] // the sizes of those that are
	keptBytes int
	tidiedAt  uint64 // the entry that had been applied when the timer was set
}

func newEntries(g *group, unapplied []store.Entry) *entries {
	s := &g.standing
	e := &entries{MemoryStorage: raft.NewMemoryStorage(), standing: s, places: map[uint64]store.Place{}}
	if snapshot, _ := e.Snapshot(); !g.isBlank() {
		_ = e.ApplySnapshot(snapshot)
	}
	for _, entry := range unapplied {
		_ = e.Append([]*pb.Entry{{Index: &entry.Index, Term: &entry.Term, Type: pb.EntryType(entry.Type).Enum(), Data: entry.Data}})
	}
	_ = e.SetHardState(&pb.HardState{Term: new(s.Term), Vote: new(s.Vote), Commit: new(s.Commit)})
	return e
}

// Snapshot only describes the queue as it is. Whoever is offered it fetches the messages that it lacks.
func (e *entries) Snapshot() (*pb.Snapshot, error) {
	s := e.standing
	return &pb.Snapshot{Data: le.AppendUint64(nil, s.NextSeq), Metadata: &pb.SnapshotMetadata{
		Index: new(s.Applied), Term: new(s.AppliedTerm), ConfState: &pb.ConfState{Voters: s.Voters, Learners: s.Learners},
	}}, nil
}

func nextSeqOf(snapshot *pb.Snapshot) uint64 { return le.Uint64(snapshot.GetData()) }

func (g *group) lastPosition() position {
	term, _ := g.entries.Term(g.standing.Last)
	return position{term, g.standing.Last}
}

// write records what Raft wants kept, and reports whether its answers must wait for that to be synced.
func (g *group) write(ready *raft.Ready) (mustSync bool) {
	s := &g.standing
	if snapshot := ready.Snapshot; !raft.IsEmptySnap(snapshot) {
		g.dropKept(0, 0)
		_ = g.entries.ApplySnapshot(snapshot)
		clear(g.entries.places)
		at := snapshot.GetMetadata()
		s.Applied, s.AppliedTerm, s.Last, s.NextSeq = at.GetIndex(), at.GetTerm(), at.GetIndex(), nextSeqOf(snapshot)
		s.Voters, s.Learners = at.GetConfState().GetVoters(), at.GetConfState().GetLearners()
		g.replica.NextSeq, mustSync = s.NextSeq, true
	}
	_ = g.entries.Append(ready.Entries)
	for _, e := range ready.Entries {
		s.Last = e.GetIndex()
		g.entries.places[s.Last] = g.ledger.Append(store.Entry{Index: s.Last, Term: e.GetTerm(), Type: uint64(e.GetType()), Data: e.GetData()})
	}
	if hard := ready.HardState; !raft.IsEmptyHardState(hard) {
		if hard.GetTerm() != s.Term {
			g.postponeCampaign()
		}
		s.Term, s.Vote, s.Commit, g.changed = hard.GetTerm(), hard.GetVote(), hard.GetCommit(), true
	}
	if mustSync = mustSync || ready.MustSync; mustSync {
		g.record()
	}
	return mustSync
}

func (g *group) record() {
	g.ledger.Record(&g.standing)
	g.changed = false
}

// whenSaved has Raft's answers given once all that they rest on is durable.
func (g *group) whenSaved(mustSync bool, answers []*pb.Message) {
	if n := g.saving.Len(); !mustSync && n > 0 {
		*g.saving.At(n - 1) = append(*g.saving.At(n - 1), answers...)
		return
	}
	sayAll := func(answers []*pb.Message) {
		for _, m := range answers {
			g.say(m)
		}
	}
	if !mustSync {
		sayAll(answers)
		return
	}
	g.saving.Push(answers)
	g.whenSynced(func() {
		sayAll(g.saving.Pop())
		g.wake()
	})
}

// whenSynced syncs the core's log and calls then, unless the group has stopped meanwhile.
func (g *group) whenSynced(then func()) {
	node, stale := g.node, g.ledger.Stale()
	g.host.shard.Queues().WhenSynced(func() {
		if g.node == node {
			g.ledger.Drop(stale)
			then()
		}
	})
}

// apply carries out the committed entries. Raft hands out only those that this node has synced.
func (g *group) apply() {
	for g.unapplied.Len() > 0 {
		m := *g.unapplied.At(0)
		for _, e := range m.GetEntries() {
			if e.GetIndex() <= g.standing.Applied {
				continue
			}
			if err := g.applyEntry(e); err != nil {
				if !g.stuck {
					g.host.engine.Log.Error("a replica cannot go on, and keeps trying", "queue", g.queue.String(), "error", err)
				}
				g.stuck = true
				return
			}
		}
		for _, answer := range g.unapplied.Pop().GetResponses() {
			g.say(answer)
		}
	}
	g.stuck = false
}

func (g *group) applyEntry(e *pb.Entry) error {
	s, isEdits := &g.standing, e.GetType() == pb.EntryNormal && len(e.GetData()) > 0
	if isEdits {
		if err := g.replica.Apply(e.GetData(), g.entries.places[e.GetIndex()]); err != nil {
			return err
		}
	} else if e.GetType() == pb.EntryConfChange {
		change := new(pb.ConfChange)
		if err := proto.Unmarshal(e.GetData(), change); err != nil {
			return err
		}
		members := g.node.ApplyConfChange(change)
		s.Voters, s.Learners = members.GetVoters(), members.GetLearners()
	}
	s.Applied, s.AppliedTerm, s.NextSeq, g.changed = e.GetIndex(), e.GetTerm(), g.replica.NextSeq, true
	delete(g.entries.places, s.Applied)
	size := len(e.GetData()) + entryOverhead
	g.entries.kept.Push(size)
	g.entries.keptBytes += size
	g.host.keptBytes += size
	// A replica has proposals out only from when it has applied all before them, until it loses its office.
	if isEdits && g.replica.Taken() > 0 {
		g.replica.Committed()
	}
	return nil
}

// compact lets go of the applied entries that nobody is likely to need.
func (g *group) compact() {
	if g.entries.keptBytes == 0 {
		return
	}
	needed, most := uint64(0), followerKeptBytes
	if g.office != nil {
		needed, most = g.oldestNeeded(), leaderKeptBytes
	}
	if g.host.keptBytes > hostKeptBytes {
		most = hostKeptBytes / len(g.host.groups)
	}
	if g.dropKept(needed, most); !g.tidy.Pending() {
		g.entries.tidiedAt = g.standing.Applied
		g.host.shard.After(&g.tidy, tidyInterval)
	}
}

// dropKept drops the applied entries before an index, and more until the rest are within a size.
func (g *group) dropKept(needed uint64, mostBytes int) {
	e := g.entries
	before := e.keptBytes
	for e.kept.Len() > 0 && (e.keptBytes > mostBytes || g.standing.Applied-uint64(e.kept.Len())+1 < needed) {
		e.keptBytes -= e.kept.Pop()
	}
	if g.host.keptBytes -= before - e.keptBytes; e.keptBytes < before {
		_ = e.Compact(g.standing.Applied - uint64(e.kept.Len()))
	}
}

// tidyUp frees the memory of a group that has fallen idle.
func (g *group) tidyUp() {
	if g.entries.tidiedAt != g.standing.Applied {
		g.entries.tidiedAt = g.standing.Applied
		g.host.shard.After(&g.tidy, tidyInterval)
		return
	}
	g.dropKept(math.MaxUint64, 0)
	g.whenSynced(func() {})
}

package council

import (
	"encoding/json"
	"errors"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/cluster/ballot"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// The group's records in the catalog. Only the progress is the same on every node.
const (
	progressKey  = meta.ForeignKeys + iota // JSON
	seatKey                                // JSON
	hardStateKey                           // Raft's own form
	entryKeys                              // plus the index of an entry that is not yet applied, in Raft's form
)

const (
	// Entries stay in memory once applied, for a node that is a little behind, up to twice these bounds.
	tailEntries = 1024
	tailBytes   = 8 << 20
	// heldBytes more are kept by the leader for a node that is catching up, and as much again as its snapshot has.
	heldBytes     = 64 << 20
	entryOverhead = 128
)

// progress says what has been applied.
type progress struct {
	Index   uint64                 `json:"index"`
	Term    uint64                 `json:"term"`
	Serials map[link.NodeID]uint64 `json:"serials"`
}

func jsonChange(key uint64, v any) store.Change {
	text, _ := json.Marshal(v) // strings and numbers
	return store.Change{Key: key, Record: text}
}

func protoChange(key uint64, m proto.Message) store.Change {
	b, _ := proto.Marshal(m) // no field is required
	return store.Change{Key: key, Record: b}
}

// changes notes that an entry has been applied, and deletes it.
func (p *progress) changes() []store.Change {
	return []store.Change{jsonChange(progressKey, p), {Key: entryKeys + p.Index}}
}

// A raftLog is the [raft.Storage].
type raftLog struct {
	*raft.MemoryStorage
	g    *Group
	term uint64 // that is durable
	// What has been appended since the tail was last cut, and where it is to be cut next.
	entries, bytes int
	cut            uint64
}

func openLog(g *Group) (*raftLog, error) {
	l, seat := &raftLog{MemoryStorage: raft.NewMemoryStorage(), g: g, term: g.Seat.hard.GetTerm()}, g.Seat
	// The commit index is not always written before what follows from it.
	seat.hard.Commit = new(max(seat.hard.GetCommit(), seat.progress.Index))
	err := errors.Join(l.ApplySnapshot(&raftpb.Snapshot{Metadata: l.position()}), l.SetHardState(seat.hard), l.Append(seat.entries))
	seat.entries = nil
	return l, err
}

// members follows from the metadata, since each change of the group is a command too.
func (l *raftLog) members() *raftpb.ConfState {
	members := new(raftpb.ConfState)
	for _, m := range l.g.State.Members() {
		if m.Voter {
			members.Voters = append(members.Voters, uint64(m.ID))
		} else {
			members.Learners = append(members.Learners, uint64(m.ID))
		}
	}
	return members
}

func (l *raftLog) position() *raftpb.SnapshotMetadata {
	done := &l.g.Seat.progress
	return &raftpb.SnapshotMetadata{Index: new(done.Index), Term: new(done.Term), ConfState: l.members()}
}

// Snapshot implements [raft.Storage]. It is only an offer.
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	return &raftpb.Snapshot{Metadata: l.position()}, nil
}

// save makes durable what must be so before Raft's messages are sent, and its entries applied.
func (l *raftLog) save(ready *raft.Ready) error {
	var changes []store.Change
	if len(ready.Entries) > 0 {
		// Entries beyond the new ones conflict with them.
		last, _ := l.LastIndex() // never fails
		for index := ready.Entries[0].GetIndex(); index <= last; index++ {
			changes = append(changes, store.Change{Key: entryKeys + index})
		}
	}
	for _, e := range ready.Entries {
		changes = append(changes, protoChange(entryKeys+e.GetIndex(), e))
		l.entries, l.bytes = l.entries+1, l.bytes+len(e.GetData())+entryOverhead
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		changes, l.term = append(changes, protoChange(hardStateKey, ready.HardState)), ready.GetTerm()
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		// It raises the commit index, so the changes have the hard state.
		if err := l.g.install(changes); err != nil {
			return err
		}
		return errors.Join(l.ApplySnapshot(ready.Snapshot), l.Append(ready.Entries))
	}
	if len(changes) > 0 {
		l.g.Catalog.Note(changes)
	}
	// A node whose removal has been answered is erased, so no crash may bring back the need for its vote.
	mustSync := ready.MustSync || slices.ContainsFunc(ready.CommittedEntries, ballot.IsChange)
	if err := l.Append(ready.Entries); err != nil || !mustSync {
		return err
	}
	return l.g.awaitSync()
}

func (l *raftLog) trim() {
	if (l.entries >= tailEntries || l.bytes >= tailBytes) && !l.isHeld() {
		_ = l.Compact(l.cut) // it refuses only what is gone already
		l.entries, l.bytes, l.cut = 0, 0, l.g.Seat.progress.Index
	}
}

// isHeld reports whether the next cut would cost a node a snapshot, or a second one.
func (l *raftLog) isHeld() bool {
	for id, other := range l.g.peers {
		most, coming := heldBytes, other.up
		if p := l.g.parcels[id]; p != nil {
			most, coming = most+p.bytes, true
		}
		if l.g.leads && coming && other.applied < l.cut && l.bytes < most {
			return true
		}
	}
	return false
}

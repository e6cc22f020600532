package council

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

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

// Entries stay in memory once applied, for a node that is a little behind, up to twice these bounds.
const (
	tailEntries = 1024
	tailBytes   = 8 << 20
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

// records returns those of the catalog that are the same on every node.
func (l *raftLog) records() (map[uint64][]byte, error) {
	records, result := map[uint64][]byte{}, make(chan error, 1)
	l.g.Catalog.Read(records, func(err error) { result <- err })
	if err := l.g.await(result); err != nil {
		return nil, err
	}
	maps.DeleteFunc(records, func(key uint64, _ []byte) bool { return key > progressKey })
	return records, nil
}

// Snapshot implements [raft.Storage].
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	records, err := l.records()
	if err != nil {
		return nil, raft.ErrSnapshotTemporarilyUnavailable // any other is a panic
	}
	return &raftpb.Snapshot{Metadata: l.position(), Data: store.AppendRecords(nil, records)}, nil
}

// save makes durable what must be so before Raft's messages are sent.
func (l *raftLog) save(ready *raft.Ready) error {
	var changes []store.Change
	last, _ := l.LastIndex() // never fails
	// Entries beyond the new ones conflict with them, and a snapshot takes the place of all.
	from, installs := last+1, !raft.IsEmptySnap(ready.Snapshot)
	if installs {
		from = l.g.Seat.progress.Index + 1
	} else if len(ready.Entries) > 0 {
		from = ready.Entries[0].GetIndex()
	}
	for index := from; index <= last; index++ {
		changes = append(changes, store.Change{Key: entryKeys + index})
	}
	for _, e := range ready.Entries {
		changes = append(changes, protoChange(entryKeys+e.GetIndex(), e))
		l.entries, l.bytes = l.entries+1, l.bytes+len(e.GetData())
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		changes, l.term = append(changes, protoChange(hardStateKey, ready.HardState)), ready.GetTerm()
	}
	if installs {
		if err := l.install(ready.Snapshot, changes); err != nil {
			return fmt.Errorf("install a snapshot of the metadata: %w", err)
		}
	} else if len(changes) > 0 {
		l.g.Catalog.Write(changes)
	}
	if err := l.Append(ready.Entries); err != nil || !ready.MustSync && !installs {
		return err
	}
	return l.g.awaitSync()
}

func (l *raftLog) install(snapshot *raftpb.Snapshot, changes []store.Change) error {
	g := l.g
	old, err := l.records()
	if err != nil {
		return err
	}
	fresh, err := store.ReadRecords(snapshot.GetData())
	if err != nil {
		return err
	}
	var done progress
	if err := json.Unmarshal(fresh[progressKey], &done); err != nil {
		return err
	}
	all, err := g.State.Install(old, fresh, append(changes, jsonChange(progressKey, done)))
	if err != nil {
		return err
	}
	g.Seat.progress = done
	for _, effects := range all {
		g.Applied(effects)
	}
	g.Log.Info("caught up with the metadata by a snapshot", "records", len(fresh))
	g.decide(done.Serials[g.Seat.ID], meta.Effects{}, errUnknown)
	return l.ApplySnapshot(&raftpb.Snapshot{Metadata: snapshot.GetMetadata()})
}

func (l *raftLog) trim() {
	if l.entries >= tailEntries || l.bytes >= tailBytes {
		_ = l.Compact(l.cut) // it refuses only what is gone already
		l.entries, l.bytes, l.cut = 0, 0, l.g.Seat.progress.Index
	}
}

package council

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// A Seat is a node's place in a cluster, as its catalog has it.
type Seat struct {
	// Cluster is random, and tells clusters that share a secret apart.
	Cluster string      `json:"cluster"`
	ID      link.NodeID `json:"id"`
	Name    string      `json:"name"`
	// Run counts the node's starts.
	Run uint64 `json:"run"`
	// Detaching says that the node has begun to give the seat up.
	Detaching bool `json:"detaching,omitempty"`

	founds   bool
	progress progress
	hard     *raftpb.HardState
	entries  []*raftpb.Entry
}

// ReadSeat returns nil for a node that is in no cluster. It comes before the store is recovered.
func ReadSeat(catalog *store.Catalog) (*Seat, error) {
	s := &Seat{hard: new(raftpb.HardState)}
	for key, record := range catalog.Records() {
		var err error
		switch {
		case key == progressKey:
			err = json.Unmarshal(record, &s.progress)
		case key == seatKey:
			err = json.Unmarshal(record, s)
		case key == hardStateKey:
			err = proto.Unmarshal(record, s.hard)
		case key > hardStateKey:
			e := new(raftpb.Entry)
			if err = proto.Unmarshal(record, e); err == nil && e.GetIndex() != s.progress.Index+uint64(len(s.entries))+1 {
				err = errors.New("an entry of the log is missing")
			}
			s.entries = append(s.entries, e)
		}
		if err != nil {
			return nil, fmt.Errorf("record %d of the catalog: %w", key, err)
		}
	}
	if s.Detaching {
		return nil, errors.New("`lepus detach` has been cut short in the data directory; run it again")
	}
	if s.ID == 0 {
		return nil, nil
	}
	s.hard.Term = new(max(s.hard.GetTerm(), s.progress.Term))
	return s, nil
}

// Detach gives up the seat in a catalog that has just been read, and returns the node's ID, if that can be
// told. No broker starts on the catalog until finish has been called, which comes once the store is recovered.
func Detach(catalog *store.Catalog) (self link.NodeID, finish func()) {
	var s Seat
	for key, record := range catalog.Records() {
		if key == seatKey {
			_ = json.Unmarshal(record, &s) // it may be damaged
		}
	}
	s.Detaching = true
	catalog.Write([]store.Change{jsonChange(seatKey, s)})
	return s.ID, func() { catalog.Write([]store.Change{{Key: seatKey}}) }
}

// FirstSeat returns the seat of the first member of a new cluster.
func FirstSeat(name string) *Seat {
	return &Seat{
		Cluster: rand.Text(), ID: 1, Name: name, founds: true,
		progress: progress{Index: 1, Term: 1, Serials: map[link.NodeID]uint64{}}, hard: &raftpb.HardState{Term: new(uint64(1))},
	}
}

// Restore is [meta.State.Restore] for a new run of a member. A first member keeps all that it had as a single node.
func (s *Seat) Restore(state *meta.State, catalog *store.Catalog, address string) error {
	s.Run++
	state.Self, state.Run = s.ID, s.Run
	if err := state.Restore(catalog, nil); err != nil {
		return err
	}
	if s.founds {
		return state.Found(meta.Member{ID: s.ID, Name: s.Name, Address: address, Voter: true}, jsonChange(seatKey, s), jsonChange(progressKey, s.progress))
	}
	catalog.Write([]store.Change{jsonChange(seatKey, s)})
	return nil
}

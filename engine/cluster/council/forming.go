package council

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// A Caller has the node at an address give a request to [Answer].
type Caller func(ctx context.Context, address string, request []byte) ([]byte, error)

// A request that neither joins nor leaves asks how the node stands.
type request struct {
	Join *meta.Member
	// Leave and About are members of Cluster.
	Leave, About link.NodeID
	Cluster      string
	Heirs        []link.NodeID
}

type reply struct {
	Refusal string
	Name    string
	// Forming says that the node is empty and in no cluster.
	Forming bool
	Cluster string
	// Forgotten says that the cluster has removed the node that the request is about.
	Forgotten bool
	ID        link.NodeID
	Records   Admission
}

// encode uses CBOR, whose decoder allocates nothing for items that are only claimed to follow.
func encode(v any) []byte {
	b, _ := cbor.Marshal(v) // plain structures
	return b
}

func (call Caller) ask(ctx context.Context, address string, q request) (r reply, err error) {
	b, err := call(ctx, address, encode(q))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err == nil {
		err = cbor.Unmarshal(b, &r)
	}
	if err == nil && r.Refusal != "" {
		err = errors.New(r.Refusal)
	}
	if err != nil {
		return reply{}, fmt.Errorf("the node at %s: %w", address, err)
	}
	return r, nil
}

// Answer replies to another node, for a node whose group is nil unless it runs.
func Answer(g *Group, name string, forming bool, b []byte) []byte {
	var q request
	r := reply{Name: name, Forming: forming}
	err := cbor.Unmarshal(b, &q)
	switch {
	case err != nil || g == nil && q.Join == nil && q.Cluster == "":
	case g == nil:
		err = errors.New("it is starting, or is in no cluster")
	case q.Join != nil:
		r.ID, r.Records, err = g.admit(*q.Join)
	case q.Leave != 0 && q.Cluster != g.Seat.Cluster:
		err = errors.New("it is of another cluster")
	case q.Leave != 0 && !g.reachesMajority(q.Leave):
		// If those that are down never came back, the rest could not even forget them.
		err = g.WithRemedy(errors.New("too few members would run to be a majority"), q.Leave)
	case q.About != 0:
		r.Forgotten = q.Cluster == g.Seat.Cluster && g.State.IsForgotten(q.About)
	case q.Leave != 0:
		if _, err = g.State.Apply(meta.Forget{Node: q.Leave, Heirs: q.Heirs}); meta.Refused(err, meta.NotFound) {
			err = nil
		}
	}
	if g != nil {
		r.Cluster = g.Seat.Cluster
	}
	if err != nil {
		r.Refusal = err.Error()
	}
	return encode(r)
}

// WithRemedy adds, to the reason why a node may not leave, what to do about the other voters that are down, if any are.
func (g *Group) WithRemedy(refusal error, leaving link.NodeID) error {
	var names []string
	for _, m := range g.State.Members() {
		if m.Voter && m.ID != leaving && !g.Reaches(m.ID) {
			names = append(names, m.Name)
		}
	}
	if names == nil {
		return refusal
	}
	return fmt.Errorf("%w; first start %s, or else run start_app on the node that is to leave, "+
		"and forget_cluster_node for each that is gone for good", refusal, strings.Join(names, " and "))
}

// admit makes a node a learner, which counts towards no majority.
func (g *Group) admit(m meta.Member) (id link.NodeID, records Admission, err error) {
	// A learner of that name is what is left of a join that was cut short.
	if old := g.State.MemberNamed(m.Name); old != nil && !old.Voter && !g.Reaches(old.ID) {
		if _, err := g.State.Apply(meta.Forget{Node: old.ID}); err != nil {
			return 0, nil, err
		}
	}
	for range meta.MostMembers { // each failure is another's success
		m.ID, m.Voter = g.State.LastNodeID()+1, false
		if _, err = g.State.Apply(m); !meta.Refused(err, meta.Locked) {
			break
		}
	}
	if err != nil {
		return 0, nil, err
	}
	return m.ID, g.State.Roll(), nil
}

// Check reports why a node of that name could not join by way of an address, as far as can be told beforehand.
func (call Caller) Check(ctx context.Context, address, name string) (cluster string, err error) {
	r, err := call.ask(ctx, address, request{})
	switch {
	case err != nil:
		return "", err
	case r.Name == name:
		return "", fmt.Errorf("the node at %s is this one, or has the same name", address)
	case r.Cluster == "":
		return "", fmt.Errorf("the node at %s is starting, or is in no cluster", address)
	}
	return r.Cluster, nil
}

// An Admission is the catalog that a new member starts with. It has only the members, and the rest comes as a snapshot.
type Admission map[uint64][]byte

// Take puts it in a catalog that is empty, before the store is recovered.
func (a Admission) Take(catalog *store.Catalog) (*Seat, error) {
	catalog.Import(a)
	seat, err := ReadSeat(catalog)
	if seat == nil && err == nil {
		err = errors.New("the member that was to admit this node has given it no ID")
	}
	return seat, err
}

// Join has the member at an address admit this node.
func (call Caller) Join(ctx context.Context, address string, self meta.Member) (Admission, error) {
	r, err := call.ask(ctx, address, request{Join: &self})
	if err != nil {
		return nil, err
	}
	records := Admission{seatKey: jsonChange(seatKey, Seat{Cluster: r.Cluster, ID: r.ID, Name: self.Name}).Record}
	maps.Copy(records, r.Records)
	return records, nil
}

// Leave has another member remove this one, which still runs, since its vote may be needed.
// That is refused if one has left of the members that were there when it found that it could go.
func (call Caller) Leave(ctx context.Context, g *Group, members []*meta.Member) (faults error) {
	q := request{Leave: g.Seat.ID, Cluster: g.Seat.Cluster}
	for _, m := range members {
		q.Heirs = append(q.Heirs, m.ID)
	}
	for _, m := range members {
		if m.ID == g.Seat.ID {
			continue
		}
		_, err := call.ask(ctx, m.Address, q)
		if err == nil {
			return nil
		}
		faults = errors.Join(faults, err)
	}
	return faults
}

// IsForgotten reports whether another member says that this one has been removed, which no link would tell it.
func (call Caller) IsForgotten(ctx context.Context, g *Group) bool {
	return slices.ContainsFunc(g.State.Members(), func(m *meta.Member) bool {
		r, _ := call.ask(ctx, m.Address, request{About: g.Seat.ID, Cluster: g.Seat.Cluster})
		return r.Forgotten
	})
}

const (
	// lookTime ends a look that an address holds up. It leaves time for a name with two of three name servers down.
	lookTime = 15 * time.Second
	// lingerTime is how long it goes on once a member has answered, for others to ask if that one refuses.
	lingerTime = 500 * time.Millisecond
)

// Discover is one look by an empty node at the addresses where the cluster is to be. It returns
// those of members, or none if this node is to be the first. That takes an answer from every
// address, so that a cluster that is only out of reach is not founded a second time.
func (call Caller) Discover(ctx context.Context, addresses []string, name string) (members []string, err error) {
	replies, faults := make([]reply, len(addresses)), make([]error, len(addresses))
	ctx, cancel := context.WithTimeoutCause(ctx, lookTime, errors.New("it does not answer"))
	defer cancel()
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			if replies[i], faults[i] = call.ask(ctx, address, request{}); replies[i].Cluster != "" {
				time.AfterFunc(lingerTime, cancel)
			}
		})
	}
	asking.Wait()
	for i, r := range replies {
		switch {
		case r.Cluster != "":
			members = append(members, addresses[i])
		case faults[i] == nil && (!r.Forming || r.Name < name):
			faults[i] = fmt.Errorf("%s has yet to start the cluster", r.Name)
		}
	}
	if len(members) > 0 {
		return members, nil
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	// A node that the others do not ask cannot keep one of them from being the first as well.
	if !slices.ContainsFunc(replies, func(r reply) bool { return r.Name == name }) {
		return nil, errors.New("this node is not among those that are to form the cluster, and none of them has started it")
	}
	return nil, nil
}

// Package meta is the broker's topology and users: one deterministic state
// machine that only commands change.
//
// Any goroutine may apply a command; they take turns. Lookups and routing take
// no lock, and see a change by the time that [State.Apply] returns.
package meta

import (
	"sync"

	"github.com/lepusmq/lepus/engine/route"
	"github.com/lepusmq/lepus/engine/store"
)

// State is all the metadata of a broker.
type State struct {
	vhosts route.Map[*VHost]
	users  route.Map[*User]

	mu       sync.Mutex // held while a command runs; guards what follows, and all bindings
	lastNode uint64
	lastKey  uint64
	catalog  *store.Catalog // nil until Restore
	changes  []store.Change // of the command that is running
	effects  Effects        // likewise
	queuesOn []int          // by shard
	durable  map[uint64]*Queue
	owned    map[Owner]map[*Queue]struct{}
}

// New returns the empty state of a broker with that many shards.
func New(shards int) *State {
	return &State{queuesOn: make([]int, shards), durable: map[uint64]*Queue{}, owned: map[Owner]map[*Queue]struct{}{}}
}

// A Command is one change. It either takes effect whole or returns an [*Error].
type Command interface {
	apply(s *State) error
}

// Effects are what a command leaves for its issuer to do.
type Effects struct {
	// Durable says that success may be reported only once the catalog is synced.
	Durable bool
	// Ended are the queues of deleted delay exchanges, for their shards to close.
	Ended []*Queue
}

// Apply runs a command, which the state may keep.
func (s *State) Apply(c Command) (Effects, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes, s.effects = nil, Effects{}
	err := c.apply(s)
	if len(s.changes) > 0 && s.catalog != nil {
		s.catalog.Write(s.changes)
	}
	return s.effects, err
}

// newKey returns the number that names a new object in the catalog and the store.
func (s *State) newKey() uint64 {
	s.lastKey++
	return s.lastKey
}

func (s *State) initNode(n *node, q *Queue, x *Exchange) {
	s.lastNode++
	n.id, n.queue, n.exchange = s.lastNode, q, x
}

// A VHost is a namespace of exchanges and queues.
type VHost struct {
	Name      string
	exchanges route.Map[*Exchange]
	queues    route.Map[*Queue]
}

// VHost returns the virtual host of that name, or nil.
func (s *State) VHost(name string) *VHost {
	v, _ := s.vhosts.GetString(name)
	return v
}

func (s *State) existingVHost(name string) (*VHost, error) {
	if v := s.VHost(name); v != nil {
		return v, nil
	}
	return nil, Errorf(NotFound, "no vhost '%s'", name)
}

// AddVHost makes a virtual host with the predeclared exchanges, unless it exists.
type AddVHost struct{ Name string }

var predeclared = []ExchangeSpec{
	{Name: "", Kind: "direct"},
	{Name: "amq.direct", Kind: "direct"},
	{Name: "amq.fanout", Kind: "fanout"},
	{Name: "amq.topic", Kind: "topic"},
	{Name: "amq.headers", Kind: "headers"},
	{Name: "amq.match", Kind: "headers"},
	{Name: "amq.rabbitmq.trace", Kind: "topic", Internal: true},
}

func (c AddVHost) apply(s *State) error { //nolint:unparam // it is a Command
	if s.VHost(c.Name) != nil {
		return nil
	}
	v := &VHost{Name: c.Name}
	for _, spec := range predeclared {
		spec.Durable = true
		table, _ := route.New[*node](spec.Kind)
		v.exchanges.Set(spec.Name, s.newExchange(v, spec, spec.Kind, table))
	}
	s.keep(s.newKey(), c)
	s.vhosts.Set(c.Name, v)
	return nil
}

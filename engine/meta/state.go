// Package meta is the broker's topology and users: one deterministic state
// machine that only commands change.
//
// Any goroutine may apply a command; they take turns. A loop tries to, and submits
// what would hold it up. Lookups and routing need no turn, and see a change by the
// time that [State.Apply] returns. In a cluster, every command goes by way of a
// [Proposer], and every node applies it with [State.Commit].
package meta

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/route"
	"github.com/lepusmq/lepus/engine/store"
)

// State is all the metadata of a broker.
type State struct {
	// DefaultQueueType is for virtual hosts that have none. It is set before any command.
	DefaultQueueType string
	// Quotas are set before any command, too.
	Quotas Quotas
	// Self is this node and Run counts its starts. They are zero on a single node, and set before [State.Restore].
	Self link.NodeID
	Run  uint64
	// Proposer and the defaults for placing queues are set before any command, in a cluster alone.
	Proposer         Proposer
	DefaultLocator   string
	DefaultGroupSize int
	// IsDrained, unless nil, says which nodes get a queue only if no other can. It is set before any is declared.
	IsDrained func(link.NodeID) bool

	roster atomic.Pointer[roster]
	keyed  keyedQueues
	loads  map[link.NodeID]load // guarded as keyed is

	parameters route.Map[*Parameter]
	// Churn counts what has happened to the queues of clients.
	Churn         struct{ Declared, Created, Deleted atomic.Uint64 }
	accessVersion atomic.Uint64
	vhosts        route.Map[*VHost]
	users         route.Map[*User]
	clerk         clerk
	linksChanged  chan struct{}

	mu                    sync.Mutex // held while a command runs; guards what follows, and all bindings
	lastNode              uint64
	lastKey               uint64
	catalog               *store.Catalog // nil until Restore
	changes               []store.Change // of the command that is running
	effects               Effects        // likewise
	queuesOn              []int          // by shard
	durable               map[uint64]*Queue
	replies               map[*VHost]int      // queues for direct reply-to, which no limit counts
	documents             map[document]uint64 // their keys
	restoring, rehearsing bool
	owned                 map[Owner]map[*Queue]struct{}
	entry                 *Entry              // that is being committed
	unplaced              map[uint64]*Queue   // restored, before their placements are
	coming                *store.View         // the records that it is restoring, if shards run meanwhile
	promised              map[link.NodeID]int // queues that this node has proposed, by their homes, until it hears
	misplaced             bool                // a queue may be out of line with its policy
}

// New returns the empty state of a broker with that many shards.
func New(shards int) *State {
	s := &State{
		queuesOn: make([]int, shards), replies: map[*VHost]int{}, documents: map[document]uint64{}, durable: map[uint64]*Queue{}, owned: map[Owner]map[*Queue]struct{}{},
		keyed: keyedQueues{queues: map[uint64]*Queue{}}, loads: map[link.NodeID]load{}, promised: map[link.NodeID]int{}, linksChanged: make(chan struct{}, 1),
	}
	s.roster.Store(new(roster))
	return s
}

// A Command is one change. It either takes effect whole or returns an [*Error].
type Command interface {
	apply(s *State) error
}

// Effects are what a command leaves for its issuer to do.
type Effects struct {
	// Durable says that success may be reported only once the catalog is synced.
	Durable bool
	// Unconfirmed says that a node without a majority has answered a declaration from what it last had.
	Unconfirmed bool
	// Ended are queues that have gone with their exchange or virtual host, for their shards to close.
	// In a cluster, they are all that have gone.
	Ended []*Queue
	// Placed are queues of a cluster that are new, or have a new [Placement].
	Placed []*Queue
	// Members says that those of the cluster have changed.
	Members bool
	// Changed are queues whose shards must take up their new behaviour.
	Changed []*Queue
	// DeletedUser and DeletedVHost, if set, have connections that must end.
	DeletedUser  string
	DeletedVHost *VHost
	// Listed is the answer to [ListOwned].
	Listed []*Queue
	// Bindings is the answer to [ListBindings].
	Bindings []BindingSpec
}

func (s *State) applyLocked(c Command) (Effects, error) {
	s.changes, s.effects = nil, Effects{}
	if err := s.admit(c); err != nil {
		return Effects{}, err
	}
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

// Rehearsal returns a state that accepts and refuses what this one would, so that
// many commands can be tried before any is applied. It routes and stores nothing.
func (s *State) Rehearsal() *State {
	r := New(1)
	r.rehearsing, r.DefaultQueueType, r.Quotas = true, s.DefaultQueueType, s.Quotas
	for _, u := range s.Users() {
		r.users.Set(u.Name, u)
	}
	for _, v := range s.VHosts() {
		stage := r.newVHost(v.Name)
		stage.spec.Store(v.Spec())
		r.vhosts.Set(v.Name, stage)
		for name, x := range v.exchanges.All() {
			stage.exchanges.Set(name, r.newExchange(stage, x.ExchangeSpec, x.routing, nil))
		}
		for name, q := range v.queues.All() {
			stage.queues.Set(name, r.newQueue(stage, q.key, q.QueueSpec, q.Behaviour(), 0))
		}
	}
	return r
}

// checkName accepts what AMQP can carry and JSON can keep.
func checkName(kind, name string) error {
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return Errorf(PreconditionFailed, "the name of a %s must be 1 to 255 bytes of UTF-8", kind)
	}
	return nil
}

func sortedValues[V any](m *route.Map[V]) []V {
	type entry struct {
		key   string
		value V
	}
	entries := make([]entry, 0, m.Len())
	for key, value := range m.All() {
		entries = append(entries, entry{key, value})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	values := make([]V, len(entries))
	for i := range entries {
		values[i] = entries[i].value
	}
	return values
}

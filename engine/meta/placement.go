package meta

import (
	"maps"
	"slices"
	"sync"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store"
)

// A Placement says which nodes a queue is to be on. It never changes; the queue gets another.
type Placement struct {
	// Members are never empty. The first is the queue's home or, if it is replicated, its first leader.
	Members []link.NodeID `json:"members"`
	// Replicated says that the queue has a Raft group, which is to have those members.
	Replicated bool `json:"replicated"`
	// Founders are the members that the group started with. If the queue had
	// messages by then, that is its home alone. Any other member joins the group.
	Founders []link.NodeID `json:"founders"`
	// Version grows with each change, from 1.
	Version uint64 `json:"version"`
}

// alone is the placement of every queue on a single node, whose ID is zero.
var alone = Placement{Members: []link.NodeID{0}}

// Home returns the first member.
func (p *Placement) Home() link.NodeID { return p.Members[0] }

// Has reports whether a node is a member.
func (p *Placement) Has(node link.NodeID) bool { return slices.Contains(p.Members, node) }

// IsFounder reports whether a node is one of the founders.
func (p *Placement) IsFounder(node link.NodeID) bool { return slices.Contains(p.Founders, node) }

func (p *Placement) without(node link.NodeID) []link.NodeID {
	return slices.DeleteFunc(slices.Clone(p.Members), func(id link.NodeID) bool { return id == node })
}

// Placement returns where the queue is to be.
func (q *Queue) Placement() *Placement { return q.placement.Load() }

// Key returns the number that names the queue on every node, and is never used again.
func (q *Queue) Key() uint64 { return q.key }

// Leader returns the node that serves the queue, as far as this one knows. That is the
// home of a queue that is not replicated. In a cluster, zero means that none is known.
func (q *Queue) Leader() link.NodeID {
	if p := q.Placement(); !p.Replicated {
		return p.Home()
	}
	return link.NodeID(q.leader.Load())
}

// SetLeader notes, on this node alone, who leads a replicated queue.
func (q *Queue) SetLeader(node link.NodeID) { q.leader.Store(uint64(node)) }

// keyedQueues are all the queues of a cluster, with delays and those for replies.
// Its lock is held only briefly, and to write only beside that of the state.
type keyedQueues struct {
	sync.RWMutex
	queues map[uint64]*Queue
}

// A load counts the queues that a node is a member of, is the home of, and takes with it when it dies.
type load struct{ member, home, transient int }

// QueueByKey returns a queue of the cluster, or nil. It waits for no command.
func (s *State) QueueByKey(key uint64) *Queue {
	s.keyed.RLock()
	defer s.keyed.RUnlock()
	return s.keyed.queues[key]
}

// PlacedQueues returns all that [State.QueueByKey] finds, in no order.
func (s *State) PlacedQueues() []*Queue {
	s.keyed.RLock()
	defer s.keyed.RUnlock()
	return slices.Collect(maps.Values(s.keyed.queues))
}

// index adds a queue under its placement or, with -1, removes it. The caller has the lock.
func (s *State) index(q *Queue, n int) {
	p := q.Placement()
	if p == &alone {
		return
	}
	if delete(s.keyed.queues, q.key); n > 0 {
		s.keyed.queues[q.key] = q
	}
	for i, node := range p.Members {
		l := s.loads[node]
		if l.member += n; i == 0 {
			l.home += n
		}
		if q.diesWith(node) {
			l.transient += n
		}
		s.loads[node] = l
	}
}

func (s *State) setPlacement(q *Queue, p *Placement) {
	s.keyed.Lock()
	s.index(q, -1)
	q.placement.Store(p)
	s.index(q, 1)
	s.keyed.Unlock()
	s.changes = append(s.changes, store.Change{Key: placementKeys + q.key, Record: document{kind: "placement"}.record(placed{q.key, *p})})
	s.effects.Placed = append(s.effects.Placed, q)
}

func (s *State) unplace(q *Queue) {
	if q.Placement() != &alone {
		s.keyed.Lock()
		s.index(q, -1)
		s.keyed.Unlock()
		s.drop(placementKeys + q.key)
	}
	delete(s.unplaced, q.key)
}

// placed is the record of a placement.
type placed struct {
	Key uint64 `json:"key"`
	Placement
}

func (c placed) apply(s *State) error {
	q := s.QueueByKey(c.Key)
	if q == nil {
		q = s.unplaced[c.Key]
	}
	if q == nil || len(c.Members) == 0 {
		return Errorf(NotFound, "queue %d, or its place, is missing", c.Key)
	}
	if delete(s.unplaced, c.Key); q.Placement().Version != c.Version {
		s.setPlacement(q, &c.Placement)
	}
	return nil
}

// settle gives a new queue the place that its declaration has chosen, as far as those nodes are still members.
func (s *State) settle(q *Queue) {
	switch {
	case s.restoring:
		if s.unplaced != nil {
			s.unplaced[q.key] = q
		}
		// While shards run, they must never find a queue without its place.
		if s.coming != nil {
			// The record's own turn reports what is wrong with it.
			record, _ := s.coming.Record(placementKeys + q.key)
			if c, _, err := readRecord(record, 0); err == nil {
				_ = c.apply(s)
			}
		}
	case s.Clustered():
		members := slices.DeleteFunc(slices.Clone(s.entry.Members), func(id link.NodeID) bool { return s.Member(id) == nil })
		if len(members) == 0 {
			members = append(members, s.entry.Origin)
		}
		replicated := q.alwaysReplicated() || q.Durable && s.entry.Mirrored
		if !replicated {
			members = members[:1]
		}
		q.Contents.Replicated = replicated // before any shard can find it
		s.setPlacement(q, &Placement{members, replicated, members, 1})
		// A policy may have come or gone since the place was chosen.
		s.misplaced = s.misplaced || q.Kind == queue.Classic && q.Durable && (replicated || q.Mirrored()) ||
			q.Behaviour().groupSize() > int64(len(members))
	}
}

func (q *Queue) alwaysReplicated() bool { return q.Durable && q.Kind != queue.Classic }

func (s *State) replace(q *Queue, members []link.NodeID, replicated bool) {
	old := q.Placement()
	p := &Placement{members, replicated, old.Founders, old.Version + 1}
	if replicated && !old.Replicated {
		p.Founders = old.Members
	}
	s.setPlacement(q, p)
}

// Place changes where a durable queue is to be, unless its placement has changed from that version.
// Whoever ends a queue's replication has seen to it that its one member has all its messages.
type Place struct {
	Key, Version uint64
	Members      []link.NodeID
	Replicated   bool
}

func (c Place) apply(s *State) error {
	q := s.QueueByKey(c.Key)
	if q == nil {
		return Errorf(NotFound, "the queue has been deleted")
	}
	for i, node := range c.Members {
		if m := s.Member(node); m == nil || !m.Voter || slices.Index(c.Members, node) != i {
			return Errorf(PreconditionFailed, "%s cannot be placed twice on a node, or on one that is not a member of the cluster", q)
		}
	}
	switch old := q.Placement(); {
	case old.Version != c.Version:
		return Errorf(Locked, "the members of %s have changed meanwhile", q)
	case len(c.Members) == 0:
		return Errorf(PreconditionFailed, "%s needs at least one member", q)
	case !q.Durable || !c.Replicated && (q.alwaysReplicated() || len(c.Members) > 1 || !old.Has(c.Members[0])):
		return Errorf(PreconditionFailed, "%s cannot be placed in that way", q)
	}
	s.replace(q, c.Members, c.Replicated)
	s.misplaced = s.misplaced || q.Kind == queue.Classic
	return nil
}

// WithMember returns the command that makes a node a member of a replicated queue.
func (q *Queue) WithMember(node link.NodeID) Place {
	p := q.Placement()
	return Place{q.key, p.Version, append(slices.Clone(p.Members), node), true}
}

// WithoutMember returns the command that removes one.
func (q *Queue) WithoutMember(node link.NodeID) Place {
	p := q.Placement()
	return Place{q.key, p.Version, p.without(node), true}
}

package meta

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/link"
)

// mostNodeIDs bounds how many nodes may ever join a cluster, since an [Owner] has 16 bits for one.
const mostNodeIDs = 1<<16 - 1

// MostMembers bounds the nodes that a cluster has at a time.
const MostMembers = 63

// A Member is a node of the cluster. As a command, it adds one or, with Voter, changes it. It never changes afterwards.
type Member struct {
	ID      link.NodeID `json:"id"`
	Name    string      `json:"name"`
	Address string      `json:"address"`
	// Voter is false until a new member has caught up. Only voters are given queues.
	Voter bool `json:"voter"`
}

// Clustered reports whether the node is a member of a cluster, if only of its own.
func (s *State) Clustered() bool { return s.Self != 0 }

// A roster is replaced as a whole, since an ID up to its last that no member has is that of a forgotten node.
type roster struct {
	members []*Member
	lastID  link.NodeID
}

// Members returns the nodes of the cluster, in order of ID. A single node has none.
func (s *State) Members() []*Member { return s.roster.Load().members }

// Member returns the member with that ID, or nil.
func (s *State) Member(id link.NodeID) *Member {
	return s.findMember(func(m *Member) bool { return m.ID == id })
}

// MemberNamed returns the member with that name, or nil.
func (s *State) MemberNamed(name string) *Member {
	return s.findMember(func(m *Member) bool { return m.Name == name })
}

func (s *State) findMember(is func(*Member) bool) *Member {
	members := s.Members()
	if i := slices.IndexFunc(members, is); i >= 0 {
		return members[i]
	}
	return nil
}

// LastNodeID returns the highest ID that a member has ever had.
func (s *State) LastNodeID() link.NodeID { return s.roster.Load().lastID }

// IsForgotten reports whether a node has been removed for good. One that this node has yet to hear of has not.
func (s *State) IsForgotten(id link.NodeID) bool {
	r := s.roster.Load()
	return id <= r.lastID && !slices.ContainsFunc(r.members, func(m *Member) bool { return m.ID == id })
}

// Node returns the node that the connection is on. It is zero on a single node, and for the [Operator].
func (o Owner) Node() link.NodeID { return link.NodeID(o >> 48) }

// OwnerBase is added to the numbers of this node's connections, which stay below
// 1<<40, to tell them from those of other nodes and of its own earlier runs.
func (s *State) OwnerBase() Owner { return Owner(uint64(s.Self)<<48 | s.Run%256<<40) }

func (s *State) membersWithout(id link.NodeID) []*Member {
	return slices.DeleteFunc(slices.Clone(s.Members()), func(m *Member) bool { return m.ID == id })
}

func memberDocument(name string) document { return document{kind: "member", name: name} }

func (c Member) apply(s *State) error {
	switch old := s.Member(c.ID); {
	// Only a member's own greeting changes it. A second admission would give two nodes one vote, or take a voter's.
	case s.restoring || old != nil && old.Name == c.Name && c.Voter:
	case s.MemberNamed(c.Name) != nil:
		return Errorf(PreconditionFailed, "the cluster has a member named %s; if that node has lost its data, forget it first", c.Name)
	case c.ID != s.LastNodeID()+1:
		return Errorf(Locked, "another node has joined or left meanwhile")
	case c.ID > mostNodeIDs || len(s.Members()) >= MostMembers:
		return Errorf(Exhausted, "a cluster has at most %d members at a time, and %d ever", MostMembers, mostNodeIDs)
	}
	members := append(s.membersWithout(c.ID), &c)
	slices.SortFunc(members, func(a, b *Member) int { return cmp.Compare(a.ID, b.ID) })
	s.roster.Store(&roster{members, max(s.LastNodeID(), c.ID)})
	s.put(memberDocument(c.Name), c)
	s.effects.Members, s.misplaced = true, true
	return nil
}

// Forget removes a member for good, and with it the queues that no other has.
type Forget struct {
	Node link.NodeID
	// Heirs are those that a node which leaves has counted on. All must still be members.
	Heirs []link.NodeID
}

func (c Forget) apply(s *State) error {
	m, rest := s.Member(c.Node), s.membersWithout(c.Node)
	if m == nil {
		return Errorf(NotFound, "the node is not a member of the cluster")
	}
	if slices.ContainsFunc(c.Heirs, func(id link.NodeID) bool { return s.Member(id) == nil }) {
		return Errorf(Locked, "another node has left meanwhile")
	}
	heir := slices.IndexFunc(rest, func(m *Member) bool { return m.Voter })
	if heir < 0 && !s.restoring {
		return Errorf(PreconditionFailed, "%s is the last member of the cluster", m.Name)
	}
	s.roster.Store(&roster{rest, s.LastNodeID()})
	s.remove(memberDocument(m.Name))
	if s.effects.Members, s.misplaced = true, true; s.restoring {
		return nil
	}
	// The node that has asked is up, unless it is the one that goes.
	s.entry.Members = []link.NodeID{rest[heir].ID}
	if origin := s.Member(s.entry.Origin); origin != nil && origin.Voter {
		s.entry.Members[0] = origin.ID
	}
	for _, q := range s.queuesInOrder(func(q *Queue) bool { return q.Placement().Has(c.Node) }) {
		switch p := q.Placement(); {
		case q.Deleted() || q.Feeds != nil && q.Feeds.Deleted():
		case len(p.Members) > 1:
			s.replace(q, p.without(c.Node), true)
		case q.Feeds != nil: // the exchange stays, and so needs a new queue for its delays
			s.renewExchange(q.Feeds)
		default:
			s.endQueue(q)
		}
	}
	return nil
}

// Sweep deletes the exclusive and transient queues of a node that has died or started again.
type Sweep struct{ Node link.NodeID }

func (c Sweep) apply(s *State) error {
	for _, q := range s.queuesInOrder(func(q *Queue) bool { return q.diesWith(c.Node) }) {
		s.endQueue(q)
	}
	return nil
}

func (q *Queue) diesWith(node link.NodeID) bool {
	return !q.Durable && q.Feeds == nil && q.Placement().Home() == node
}

// NeedsSweep reports whether [Sweep] would find anything.
func (s *State) NeedsSweep(node link.NodeID) bool {
	s.keyed.RLock()
	defer s.keyed.RUnlock()
	return s.loads[node].transient > 0
}

func (s *State) endQueue(q *Queue) {
	s.removeQueue(q)
	if !s.Clustered() {
		s.effects.Ended = append(s.effects.Ended, q)
	}
}

func (s *State) queuesInOrder(chosen func(*Queue) bool) []*Queue {
	queues := slices.DeleteFunc(slices.Collect(maps.Values(s.keyed.queues)), func(q *Queue) bool { return !chosen(q) })
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.key, b.key) })
	return queues
}

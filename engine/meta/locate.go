package meta

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/queue"
)

// Where a queue goes depends on settings, patterns and which nodes are up, so one
// node chooses, and the command carries its choice to the others.

const (
	usualGroupSize = 3
	// groupSizeKey is the fewest members that a policy wants a quorum queue to have.
	groupSizeKey = "target-group-size"
)

// A mirroring is what a policy's ha-mode and ha-params ask for.
type mirroring struct {
	size  int      // zero if the queue is not mirrored
	nodes []string // if not nil, only these
}

func mirroringOf(definition map[string]json.RawMessage) (m mirroring, err error) {
	mode, given := definition["ha-mode"]
	params := definition["ha-params"]
	switch text := plain(valueOf(mode)); {
	case !given && params == nil:
	case text == "all" && params == nil:
		m.size = math.MaxInt
	case text == "exactly" && json.Unmarshal(params, &m.size) == nil && m.size > 0:
	case text == "nodes" && json.Unmarshal(params, &m.nodes) == nil && len(m.nodes) > 0:
		m.size = math.MaxInt
	default:
		return mirroring{}, Errorf(PreconditionFailed, `ha-mode must be "all" with no ha-params, "exactly" with a positive number, or "nodes" with a list of names`)
	}
	return m, nil
}

func (g Governance) mirroring() mirroring {
	if g == (Governance{}) {
		return mirroring{}
	}
	m, _ := mirroringOf(g.Definition()) // one that is not valid asks for nothing
	return m
}

// groupSize is zero if no policy has one.
func (g Governance) groupSize() int64 {
	if g == (Governance{}) {
		return 0
	}
	return number(valueOf(g.Definition()[groupSizeKey]))
}

// Mirrored reports whether a policy asks for a classic queue to be replicated.
func (q *Queue) Mirrored() bool {
	return q.Kind == queue.Classic && q.Durable && q.Behaviour().mirroring().size > 0
}

// candidates returns the nodes that may be given a queue: those that are up and not drained first, and among them the least loaded.
func (s *State) candidates(only []string, count func(load) int) (nodes []link.NodeID) {
	for _, m := range s.Members() {
		if m.Voter && (only == nil || slices.Contains(only, m.Name)) {
			nodes = append(nodes, m.ID)
		}
	}
	rank := func(node link.NodeID) int {
		switch {
		case !s.Proposer.Reaches(node):
			return math.MaxInt
		case s.IsDrained != nil && s.IsDrained(node):
			return math.MaxInt - 1
		}
		return count(s.loads[node]) + s.promised[node]
	}
	slices.SortStableFunc(nodes, func(a, b link.NodeID) int { return cmp.Compare(rank(a), rank(b)) })
	return nodes
}

// fill adds members until there are as many as are wanted, or no more nodes.
func (s *State) fill(members []link.NodeID, want mirroring) []link.NodeID {
	for _, node := range s.candidates(want.nodes, func(l load) int { return l.member }) {
		if len(members) < want.size && !slices.Contains(members, node) {
			members = append(members, node)
		}
	}
	return members
}

// grown returns nil if a placement has enough members, or there is no node to add.
func (s *State) grown(p *Placement, want mirroring) []link.NodeID {
	if len(p.Members) < want.size {
		if members := s.fill(slices.Clone(p.Members), want); len(members) > len(p.Members) {
			return members
		}
	}
	return nil
}

func (g Governance) setting(kind queue.Kind, args field.Table, names ...string) field.Value {
	for i := range queueArguments {
		if a := &queueArguments[i]; slices.Contains(names, a.name) && a.kinds.has(kind) {
			if v, given := g.resolve(a, kind, args); given {
				return v
			}
		}
	}
	return field.Value{Kind: field.KindString}
}

// locate chooses the members of a queue whose arguments name its type.
func (s *State) locate(v *VHost, c *DeclareQueue) (members []link.NodeID, mirrored bool) {
	kind := queue.Kind(max(slices.Index(kindNames, stringArgument(c.Args, queueTypeArgument)), 0))
	if c.Owner != 0 {
		return []link.NodeID{s.Self}, false
	}
	g, want := v.govern(c.Name, 1<<kind), mirroring{}
	if kind != queue.Classic {
		size := max(number(g.setting(kind, c.Args, "x-quorum-initial-group-size", "x-initial-cluster-size")), g.groupSize())
		if size == 0 && kind == queue.Quorum {
			size = int64(s.DefaultGroupSize)
		}
		want.size = int(cmp.Or(size, usualGroupSize))
	} else if c.Durable {
		want = g.mirroring()
	}
	home := s.Self
	locator := cmp.Or(plain(g.setting(kind, c.Args, "x-queue-leader-locator", "x-queue-master-locator")), s.DefaultLocator, "client-local")
	if nodes := s.candidates(want.nodes, func(l load) int { return l.home }); len(nodes) > 0 && (locator != "client-local" || !slices.Contains(nodes, home)) {
		home = nodes[0]
	}
	return s.fill([]link.NodeID{cmp.Or(c.Home, home)}, want), kind == queue.Classic && want.size > 0
}

// Misplaced returns the commands that bring queues into line with their
// policies, if anything may have changed since it last had none, or if told to look again.
//
// A quorum queue only grows. A classic one keeps its home, unless it must shrink while that is down. One that is no longer mirrored is left as a
// group of that one member.
func (s *State) Misplaced(again bool) (commands []Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.misplaced && !again {
		return nil
	}
	wants := map[Governance]mirroring{}
	for _, q := range s.durable {
		if q.Kind != queue.Classic && q.Kind != queue.Quorum {
			continue
		}
		p, g := q.Placement(), q.Behaviour().Governance
		want, known := wants[g]
		if !known { // no policy with either key applies to the other type
			want = g.mirroring()
			want.size = max(want.size, int(g.groupSize()))
			wants[g] = want
		}
		if q.Kind == queue.Quorum {
			if members := s.grown(p, want); members != nil {
				commands = append(commands, Place{q.key, p.Version, members, true})
			}
			continue
		} else if want.size == 0 && len(p.Members) == 1 {
			continue
		}
		members := []link.NodeID{p.Home()}
		if up := slices.IndexFunc(p.Members, s.Proposer.Reaches); up > 0 && want.size < len(p.Members) {
			members[0] = p.Members[up]
		}
		for _, node := range p.without(members[0]) {
			if len(members) < want.size && (want.nodes == nil || slices.Contains(want.nodes, s.Member(node).Name)) {
				members = append(members, node)
			}
		}
		if members = s.fill(members, want); !p.Replicated || !slices.Equal(members, p.Members) {
			commands = append(commands, Place{q.key, p.Version, members, true})
		}
	}
	s.misplaced = len(commands) > 0
	return commands
}

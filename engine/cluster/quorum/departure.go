package quorum

import (
	"slices"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// Dependants returns the queues that are to be on other nodes too, and could not go on there
// if this one were forgotten now, and whether that will stay so until a node that is down starts. It waits for the shards.
func (r *Replicas) Dependants() (queues []*meta.Queue, lasting bool, err error) {
	shares := make([][]*meta.Queue, len(r.hosts))
	for _, q := range r.engine.State.PlacedQueues() {
		if p := q.Placement(); p.Replicated && (len(p.Members) > 1 || !p.Has(r.self)) {
			shares[q.Shard] = append(shares[q.Shard], q)
		}
	}
	for id, h := range r.hosts {
		var found []*meta.Queue
		var lacking bool
		if err := r.engine.Do(id, func() {
			for _, q := range shares[id] {
				if g := h.groups[q.Key()]; g == nil && q.Placement().IsFounder(r.self) || g != nil && g.dependsOnSelf() {
					found, lacking = append(found, q), lacking || g != nil && g.lacksHeirs()
				}
			}
		}); err != nil {
			return nil, false, err
		}
		queues, lasting = append(queues, found...), lasting || lacking
	}
	return queues, lasting, nil
}

// dependsOnSelf is false once enough other members vote, and none that can be reached is about to:
// a change of voters that is half done may need this node's vote to end.
func (g *group) dependsOnSelf() bool {
	if !g.isVoter(g.host.self) {
		return false
	}
	if g.leader == 0 || g.lacksHeirs() || g.office != nil && (!g.isServing() || g.office.changeAt > g.standing.Applied) {
		return true
	}
	// A voter that has left the cluster counts against the majority until the queue has removed it.
	if slices.ContainsFunc(g.standing.Voters, func(node uint64) bool { return g.host.engine.State.Member(link.NodeID(node)) == nil }) {
		return true
	}
	alone := true
	for _, node := range g.queue.Placement().Members {
		switch {
		case node == g.host.self:
		case g.knowsItsVote(node):
			alone = false
		case g.host.linked[node]:
			return true
		}
	}
	return alone
}

// lacksHeirs reports whether so many voters are down that the rest could not remove this one once
// it has gone. That takes a majority of all of them or, of two, the other: see [group.outliveOtherVoter].
func (g *group) lacksHeirs() bool {
	voters, down := len(g.standing.Voters), 0
	for _, voter := range g.standing.Voters {
		if node := link.NodeID(voter); !g.host.linked[node] && g.host.engine.State.Member(node) != nil {
			down++
		}
	}
	return down > 0 && voters-down-1 <= voters/2
}

func (g *group) knowsItsVote(node link.NodeID) bool {
	return g.isVoter(node) && (g.office == nil || g.office.follower(node).commit >= g.office.changeAt)
}

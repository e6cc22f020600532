package quorum

import (
	"slices"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// Dependants returns the queues that are to be on other nodes too, and could not go on there
// if this one were forgotten now. It waits for the shards.
func (r *Replicas) Dependants() (queues []*meta.Queue, err error) {
	shares := make([][]*meta.Queue, len(r.hosts))
	for _, q := range r.engine.State.PlacedQueues() {
		if p := q.Placement(); p.Replicated && (len(p.Members) > 1 || !p.Has(r.self)) {
			shares[q.Shard] = append(shares[q.Shard], q)
		}
	}
	for id, h := range r.hosts {
		var found []*meta.Queue
		if err := r.engine.Do(id, func() {
			for _, q := range shares[id] {
				if g := h.groups[q.Key()]; g == nil && q.Placement().IsFounder(r.self) || g != nil && g.dependsOnSelf() {
					found = append(found, q)
				}
			}
		}); err != nil {
			return nil, err
		}
		queues = append(queues, found...)
	}
	return queues, nil
}

// dependsOnSelf is false once another member votes, and none that can be reached is about to:
// a change of voters that is half done may need this node's vote to end.
func (g *group) dependsOnSelf() bool {
	if !g.isVoter(g.host.self) {
		return false
	}
	if g.leader == 0 || g.office != nil && (!g.isServing() || g.office.changeAt > g.standing.Applied) {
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

func (g *group) knowsItsVote(node link.NodeID) bool {
	return g.isVoter(node) && (g.office == nil || g.office.follower(node).commit >= g.office.changeAt)
}

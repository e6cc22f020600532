package quorum

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// progress runs on the shard of a queue that this node leads. A member that does not vote
// yet lacks at least the entry that lets it, so no lag at all means that a majority would do.
func (r *Replicas) progress(q *meta.Queue) (all shard.Progress) {
	g := r.hosts[q.Shard].groups[q.Key()]
	if g == nil || g.office == nil {
		return all
	}
	all.Lag = map[link.NodeID]uint64{}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		node, last := link.NodeID(id), g.standing.Last
		// An entry changes who votes only once it is known to be committed.
		if all.Lag[node] = last - min(p.Match, last); p.IsLearner || node != r.self && g.office.follower(node).commit < g.office.changeAt {
			all.Lag[node] = max(all.Lag[node], 1)
		} else if node == r.self || g.host.linked[node] && g.isCaughtUp(&p) {
			all.Current = append(all.Current, node)
		}
	})
	return all
}

// SetDraining has the node hand over each queue that it leads or comes to lead, and be
// handed none, until that is taken back or it restarts. Any goroutine may call it.
func (r *Replicas) SetDraining(draining bool) {
	r.noteDraining(r.self, draining)
	for _, member := range r.engine.State.Members() {
		if member.ID != r.self {
			r.announceDraining(member.ID)
		}
	}
}

// IsDraining reports whether a node is, as far as this one knows.
func (r *Replicas) IsDraining(node link.NodeID) bool {
	_, draining := r.draining.Load(node)
	return draining
}

func (r *Replicas) noteDraining(node link.NodeID, draining bool) {
	if draining {
		r.draining.Store(node, true)
	} else {
		r.draining.Delete(node)
	}
	r.onEachShard(func(h *host) {
		for _, g := range h.groups {
			if g.office != nil {
				g.wake()
			}
		}
	})
}

func (r *Replicas) announceDraining(to link.NodeID) {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	n := notice{kind: kindDraining}
	if r.IsDraining(r.self) {
		n.a = 1
	}
	r.net.Send(to, link.Replication, n.appendTo(nil))
}

// HandOver asks whoever leads a queue to make another member the leader, which it
// does if that one has caught up and is not draining. Any goroutine may call it.
func (r *Replicas) HandOver(q *meta.Queue, heir link.NodeID) {
	for _, member := range q.Placement().Members {
		n := notice{kind: kindHandOver, queue: q.Key(), a: uint64(heir)}
		r.net.Send(member, link.Replication, n.appendTo(nil))
	}
}

// Balance returns a leader for each queue, such that the eligible nodes lead about
// equally many and few queues have to move. One that no such node has keeps its leader.
func Balance(leaders map[*meta.Queue]link.NodeID, eligible func(link.NodeID) bool) map[*meta.Queue]link.NodeID {
	var queues []*meta.Queue
	balanced, counts := map[*meta.Queue]link.NodeID{}, map[link.NodeID]int{}
	for q, leader := range leaders {
		queues, balanced[q] = append(queues, q), leader
		counts[leader]++
	}
	slices.SortFunc(queues, func(a, b *meta.Queue) int { return cmp.Compare(a.Key(), b.Key()) })
	// Each move leaves a node that is not eligible, or lowers the sum of the counts' squares.
	for moved := true; moved; {
		moved = false
		for _, q := range queues {
			for _, node := range q.Placement().Members {
				if from := balanced[q]; eligible(node) && (!eligible(from) || counts[node]+1 < counts[from]) {
					counts[from]--
					counts[node]++
					balanced[q], moved = node, true
				}
			}
		}
	}
	return balanced
}

package quorum

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// lag returns how many entries each member lacks. It runs on the shard of a queue that this node leads.
func (r *Replicas) lag(q *meta.Queue) map[link.NodeID]uint64 {
	g := r.hosts[q.Shard].groups[q.Key()]
	if g == nil || g.office == nil {
		return nil
	}
	lags := map[link.NodeID]uint64{}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		lags[link.NodeID(id)] = g.standing.Last - min(p.Match, g.standing.Last)
	})
	return lags
}

// SetDraining has the node hand over each queue that it leads or comes to lead, and be
// handed none, until that is taken back or it restarts. Any goroutine may call it.
func (r *Replicas) SetDraining(draining bool) {
	r.onEachShard(func(h *host) {
		h.setDraining(h.self, draining)
		for peer := range h.linked {
			h.announceDraining(peer)
		}
	})
}

func (h *host) setDraining(node link.NodeID, draining bool) {
	if h.draining[node] == draining {
		return
	}
	h.draining[node] = draining
	for _, g := range h.groups {
		if g.office != nil {
			g.wake()
		}
	}
}

// announceDraining speaks from one shard alone, so that what it says stays in order.
func (h *host) announceDraining(to link.NodeID) {
	n := notice{kind: kindDraining}
	if h.draining[h.self] {
		n.a = 1
	}
	if h.shard.ID() == 0 {
		h.send(to, &n)
	}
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

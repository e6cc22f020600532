package shard

import "github.com/lepusmq/lepus/engine/meta"

// OnPlaced has a queue's shard call placed when the queue is new to the cluster, or has
// a new placement. It comes before the shards run.
func (g *Group) OnPlaced(placed func(*Shard, *meta.Queue)) { g.onPlaced = append(g.onPlaced, placed) }

// Applied tells the shards of a command that a cluster has agreed on, whichever node issued it. It does not wait.
func (g *Group) Applied(effects meta.Effects) {
	g.onTheirShards(effects.Changed, (*Shard).configure)
	g.onTheirShards(effects.Placed, func(s *Shard, q *meta.Queue) {
		if q.Deleted() {
			return
		}
		for _, placed := range g.onPlaced {
			placed(s, q)
		}
		if p := q.Placement(); !p.Replicated && p.Home() == g.State.Self {
			q.Contents.Open(s.queues) // which starts its lease
		}
	})
	g.carryOut(effects)
}

func (s *Shard) configure(q *meta.Queue) {
	q.Contents.Open(s.queues)
	q.Contents.Configure(q.Config())
}

package httpapi

import (
	"maps"
	"slices"
)

// As in RabbitMQ, a node reports its own connections and the queues that it serves, so that sums over nodes are right.

type clusterFigures struct{ members, unreachable, leaderless int }

func (s *scrape) cluster() (c clusterFigures) {
	state := s.Engine.State
	for _, m := range state.Members() {
		if c.members++; !s.Engine.Reaches(m.ID) {
			c.unreachable++
		}
	}
	for _, q := range state.PlacedQueues() {
		if q.Placement().Has(state.Self) && q.Leader() == 0 {
			c.leaderless++
		}
	}
	return c
}

var clusterMetrics = &metricTable[clusterFigures]{
	key: func(clusterFigures) any { return nil },
	metrics: []metric[clusterFigures]{
		{"lepus_cluster_nodes", "", "Members of the cluster.",
			func(c clusterFigures) float64 { return float64(c.members) }},
		{"rabbitmq_unreachable_cluster_peers_count", "", "Members that this node has no link to.",
			func(c clusterFigures) float64 { return float64(c.unreachable) }},
		{"lepus_queues_without_leader", "", "Queues that have a replica here, which knows of no leader.",
			func(c clusterFigures) float64 { return float64(c.leaderless) }},
	},
}

var replicaMetrics = &metricTable[queueInfo]{
	labels: queueMetrics.labels, values: queueMetrics.values, ofObjects: true, key: keyOfQueue,
	metrics: []metric[queueInfo]{
		{"lepus_queue_members", "queue_metrics", "Nodes that the queue is on.",
			func(q queueInfo) float64 { return float64(len(q.Placement().Members)) }},
		{"lepus_queue_lag_entries", "queue_metrics", "Entries of the queue's log that its slowest member lacks.",
			func(q queueInfo) float64 {
				return float64(slices.Max(slices.AppendSeq([]uint64{0}, maps.Values(q.stats.Lag))))
			}},
	},
}

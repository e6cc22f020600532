package httpapi

import (
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// drain sends the clients away, and waits for the queues that have another member to take over.
func (c *call) drain() (any, error) {
	if err := c.Host.SetDrained(true); err != nil || c.Replicas == nil {
		return noContent, err
	}
	c.Replicas.SetDraining(true)
	led := slices.DeleteFunc(c.state.PlacedQueues(), func(q *meta.Queue) bool {
		members := q.Placement().Members
		return !slices.Contains(members, c.state.Self) || !slices.ContainsFunc(members, func(node link.NodeID) bool { return !c.Replicas.IsDraining(node) })
	})
	return noContent, c.awaitGroups(led, func(_ *meta.Queue, f *shard.Figures) bool { return f.Served && f.Node != c.state.Self })
}

func (c *call) revive() (any, error) {
	err := c.Host.SetDrained(false)
	if err == nil && c.Replicas != nil {
		c.Replicas.SetDraining(false)
	}
	return noContent, err
}

// inService fails a check while the node is drained.
func inService(check func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.Host.IsDrained() {
			return unhealthy("this rabbit node is not currently available to serve"), nil
		}
		return check(c)
	}
}

// outlasts reports whether the members of a group that work would be a majority without this node. One that is drained is about to stop.
func (c *call) outlasts(working []link.NodeID, members int) bool {
	left := 0
	for _, node := range working {
		if node != c.state.Self && c.Engine.Reaches(node) && !c.Replicas.IsDraining(node) {
			left++
		}
	}
	return 2*left > members
}

// checkQuorums fails if the metadata or a replicated queue would have no majority that has caught up without this node.
func (c *call) checkQuorums() (any, error) {
	if len(c.state.Members()) < 2 {
		return object{{"status", "ok"}, {"reason", "single node cluster"}}, nil
	}
	queues := slices.DeleteFunc(c.state.PlacedQueues(), func(q *meta.Queue) bool {
		p := q.Placement()
		return !p.Replicated || !p.Has(c.state.Self) || q.Kind == queue.Classic && len(p.Members) == 1
	})
	slices.SortFunc(queues, func(a, b *meta.Queue) int { return strings.Compare(a.String(), b.String()) })
	figures, err := c.Engine.Figures(queues)
	if err != nil {
		return nil, err
	}
	var critical []object
	for i, q := range queues {
		if !q.Deleted() && !c.outlasts(figures[i].Current, len(q.Placement().Members)) {
			critical = append(critical, object{{"name", q.Name}, {"virtual_host", q.VHost().Name}, {"type", q.Type()}, {"readable_name", q.String()}})
		}
	}
	var voters []link.NodeID
	for _, m := range c.state.Members() {
		if m.Voter {
			voters = append(voters, m.ID)
		}
	}
	if slices.Contains(voters, c.state.Self) && !c.outlasts(voters, len(voters)) {
		critical = append(critical, object{{"name", "rabbitmq_metadata"}, {"virtual_host", "(not applicable)"}, {"type", "process"}, {"readable_name", "rabbitmq_metadata"}})
	}
	if len(critical) > 0 {
		return unhealthy("There are quorum queues that would lose their quorum if the target node is shut down", member{"queues", critical}), nil
	}
	return healthy, nil
}

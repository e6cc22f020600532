package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// Queues' groups have regroupTime to carry out a change of members or leaders, before the answer says that they have not yet.
const (
	regroupTime     = 20 * time.Second
	regroupInterval = 50 * time.Millisecond
)

func inCluster(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.Replicas == nil {
			return nil, badRequest("this node is in no cluster")
		}
		return serve(c)
	}
}

// A selection is some of the replicated queues, as a request's body has it.
type selection struct {
	Node       string `json:"node"`
	Membership string `json:"membership"`
	Strategy   string `json:"strategy"`
	Type       string `json:"type"`
	VHosts     string `json:"vhost_pattern"`
	Queues     string `json:"queue_pattern"`
}

// readSelection also returns the queues. Those of delay exchanges are of no type but "all".
func (c *call) readSelection() (s selection, queues []*meta.Queue, err error) {
	if err := c.decode(&s); err != nil {
		return s, nil, err
	}
	vhosts, err := meta.NewFilter(s.VHosts)
	if err != nil {
		return s, nil, badRequest("vhost_pattern: %s", err)
	}
	names, err := meta.NewFilter(s.Queues)
	switch {
	case err != nil:
		return s, nil, badRequest("queue_pattern: %s", err)
	case s.Membership != "" && s.Membership != "promotable":
		return s, nil, badRequest("membership must be promotable: a new member votes once it has caught up")
	case !slices.Contains([]string{"", "all", "classic", "quorum", "stream"}, s.Type):
		return s, nil, badRequest("the type must be all, classic, quorum or stream")
	}
	for _, q := range c.state.PlacedQueues() {
		isOfType := s.Type == "" || s.Type == "all" || q.Kind != queue.Delay && q.Type() == s.Type
		if !q.Placement().Replicated || !isOfType {
			continue
		}
		inVHost, vhostErr := vhosts(q.VHost().Name)
		named, nameErr := names(q.Name)
		if err := cmp.Or(vhostErr, nameErr); err != nil {
			return s, nil, err
		} else if inVHost && named {
			queues = append(queues, q)
		}
	}
	return s, queues, nil
}

func (c *call) nodeNamed(name string) (link.NodeID, error) {
	if m := c.state.MemberNamed(name); m != nil {
		return m.ID, nil
	}
	return 0, badRequest("%s is not a member of the cluster", name)
}

func (c *call) addMember(q *meta.Queue) (any, error)    { return c.changeMember(q, true) }
func (c *call) deleteMember(q *meta.Queue) (any, error) { return c.changeMember(q, false) }

func (c *call) changeMember(q *meta.Queue, add bool) (any, error) {
	s, _, err := c.readSelection()
	if err != nil {
		return nil, err
	}
	if q.Kind == queue.Classic {
		return nil, badRequest("the members of %s follow its ha-mode policy", q)
	}
	return noContent, c.regroup([]*meta.Queue{q}, s.Node, add)
}

func (c *call) grow() (any, error) {
	s, queues, err := c.readSelection()
	if err != nil {
		return nil, err
	}
	if s.Strategy != "all" && s.Strategy != "even" {
		return nil, badRequest("the strategy must be all or even")
	}
	return noContent, c.regroup(slices.DeleteFunc(queues, func(q *meta.Queue) bool {
		return q.Kind == queue.Classic || s.Strategy == "even" && len(q.Placement().Members)%2 != 0
	}), c.arg("node"), true)
}

func (c *call) shrink() (any, error) {
	_, queues, err := c.readSelection()
	if err != nil {
		return nil, err
	}
	return noContent, c.regroup(slices.DeleteFunc(queues, func(q *meta.Queue) bool { return q.Kind == queue.Classic }), c.arg("node"), false)
}

// regroup makes a node a member of queues or takes it out of them, and waits for their groups to follow.
func (c *call) regroup(queues []*meta.Queue, name string, add bool) error {
	node, err := c.nodeNamed(name)
	if err != nil {
		return err
	}
	var commands []meta.Command
	for _, q := range queues {
		switch p := q.Placement(); {
		case p.Has(node) == add:
		case add:
			commands = append(commands, q.WithMember(node))
		case len(p.Members) == 1:
			return badRequest("%s is the last member of %s", name, q)
		default:
			commands = append(commands, q.WithoutMember(node))
		}
	}
	if err := c.Engine.Change(commands...); err != nil {
		return err
	}
	return c.awaitGroups(queues, func(_ *meta.Queue, f *shard.Figures) bool {
		_, has := f.Lag[node]
		return f.Served && has == add
	})
}

// awaitGroups returns when all the queues that still exist have been seen to be done.
func (c *call) awaitGroups(queues []*meta.Queue, isDone func(*meta.Queue, *shard.Figures) bool) error {
	for deadline := time.Now().Add(regroupTime); ; {
		figures, err := c.Engine.Figures(queues)
		if err != nil {
			return err
		}
		var left []*meta.Queue
		for i, q := range queues {
			if !q.Deleted() && !isDone(q, &figures[i]) {
				left = append(left, q)
			}
		}
		if queues = left; len(left) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			reason := fmt.Sprintf("%d queues, such as %s, have not done so yet: a member is down or catching up", len(left), left[0])
			return &problem{http.StatusServiceUnavailable, "unfinished", reason}
		}
		select {
		case <-c.r.Context().Done():
			return c.r.Context().Err()
		case <-time.After(regroupInterval):
		}
	}
}

func (c *call) rebalance() (any, error) {
	_, queues, err := c.readSelection()
	if err != nil {
		return nil, err
	}
	figures, err := c.Engine.Figures(queues)
	if err != nil {
		return nil, err
	}
	leaders := map[*meta.Queue]link.NodeID{}
	for i, q := range queues {
		if figures[i].Served {
			leaders[q] = figures[i].Node
		}
	}
	heirs := quorum.Balance(leaders, func(node link.NodeID) bool { return c.Engine.Reaches(node) && !c.Replicas.IsDraining(node) })
	return noContent, c.awaitGroups(queues, func(q *meta.Queue, f *shard.Figures) bool {
		heir, planned := heirs[q]
		if planned && f.Served && f.Node != heir {
			c.Replicas.HandOver(q, heir)
		}
		return !planned || f.Served && f.Node == heir
	})
}

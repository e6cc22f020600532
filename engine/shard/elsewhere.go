package shard

import (
	"encoding/gob"
	"errors"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// What operators see of other nodes. A node that does not answer is left out.

const (
	takeCensus  Procedure[bool, Census]        = "census"
	dismiss     Procedure[dismissal, bool]     = "dismiss"
	takeFigures Procedure[[]uint64, []Figures] = "figures"
	peek        Procedure[peeking, []Copy]     = "peek"
)

type dismissal struct {
	Reason string
	IDs    []meta.Owner
}

type peeking struct {
	Key                        uint64
	Position, Count, BodyBytes int
}

// Figures are a queue's stats on the node that serves it.
type Figures struct {
	queue.Stats
	// Served is false, and the rest zero, if no node that this one reaches serves the queue.
	Served bool
	Node   link.NodeID
	Progress
}

// Progress is how far the members of a replicated queue are, as its leader knows.
type Progress struct {
	// Lag is how many entries of its log each lacks.
	Lag map[link.NodeID]uint64
	// Current are those that vote, and lack no more than what is on its way.
	Current []link.NodeID
}

func (g *Group) answerOperators() {
	gob.Register(Seat{})
	gob.Register(&meta.Error{})
	takeCensus.Handle(g, func(bool) (Census, error) { return g.Census() })
	dismiss.Handle(g, func(d dismissal) (bool, error) { return true, g.Dismiss(d.Reason, d.IDs...) })
	takeFigures.Handle(g, func(keys []uint64) ([]Figures, error) {
		queues := make([]*meta.Queue, len(keys))
		for i, key := range keys {
			queues[i] = g.State.QueueByKey(key)
		}
		return g.OwnFigures(queues)
	})
	peek.Handle(g, func(p peeking) ([]Copy, error) {
		q := g.State.QueueByKey(p.Key)
		if q == nil || !g.Serves(q) {
			return nil, errNotLeader
		}
		return g.peek(q, p.Position, p.Count, p.BodyBytes)
	})
}

// OtherCensuses returns those of the other nodes.
func (g *Group) OtherCensuses() []Census {
	return slices.Collect(maps.Values(takeCensus.CallAll(g, true)))
}

// DismissAnywhere is [Group.Dismiss] for the connections of any nodes.
func (g *Group) DismissAnywhere(reason string, ids ...meta.Owner) (failure error) {
	byNode := map[link.NodeID][]meta.Owner{}
	for _, id := range ids {
		byNode[id.Node()] = append(byNode[id.Node()], id)
	}
	for node, ids := range byNode {
		var err error
		if node == g.State.Self {
			err = g.Dismiss(reason, ids...)
		} else {
			_, err = dismiss.Call(g, node, dismissal{reason, ids})
		}
		failure = errors.Join(failure, err)
	}
	return failure
}

func seatOf(consumer any) any {
	if c, _ := consumer.(*Consumer); c != nil {
		return c.name
	}
	return nil
}

// OwnFigures returns, in their order, the figures of those queues that this node serves. Some may be nil.
func (g *Group) OwnFigures(queues []*meta.Queue) ([]Figures, error) {
	figures, positions := make([]Figures, len(queues)), map[int][]int{}
	for i, q := range queues {
		if q != nil && g.Serves(q) {
			positions[q.Shard] = append(positions[q.Shard], i)
		}
	}
	for id, own := range positions {
		if err := inChunks(g, id, own, askedAtOnce, func(i int) {
			f, q := &figures[i], queues[i]
			f.Stats, f.Served, f.Node = q.Contents.Stats(), true, g.State.Self
			if f.Active, f.Damage = seatOf(f.Active), failure(f.Damage); g.Progress != nil && q.Placement().Replicated {
				f.Progress = g.Progress(q)
			}
		}); err != nil {
			return nil, err
		}
	}
	return figures, nil
}

// Figures returns those of queues, in their order, wherever they are served.
func (g *Group) Figures(queues []*meta.Queue) ([]Figures, error) {
	figures, err := g.OwnFigures(queues)
	if err != nil || g.Network == nil {
		return figures, err
	}
	keys, positions := map[link.NodeID][]uint64{}, map[link.NodeID][]int{}
	for i, q := range queues {
		if figures[i].Served {
			continue
		}
		// A node that has a replica knows who leads. Any other asks all the members.
		nodes := q.Placement().Members
		if leader := q.Leader(); leader != 0 && q.Placement().Has(g.State.Self) {
			nodes = []link.NodeID{leader}
		}
		for _, node := range nodes {
			if node != g.State.Self {
				keys[node], positions[node] = append(keys[node], q.Key()), append(positions[node], i)
			}
		}
	}
	for node, theirs := range takeFigures.callEach(g, keys) {
		for j, i := range positions[node] {
			if j < len(theirs) && theirs[j].Served {
				figures[i] = theirs[j]
			}
		}
	}
	return figures, nil
}

// PeekAnywhere is [Group.peek] for a queue on any node.
func (g *Group) PeekAnywhere(q *meta.Queue, position, count, bodyBytes int) ([]Copy, error) {
	if g.Serves(q) {
		return g.peek(q, position, count, bodyBytes)
	}
	figures, err := g.Figures([]*meta.Queue{q})
	switch {
	case err != nil:
		return nil, err
	case !figures[0].Served:
		return nil, unavailable(q)
	}
	return peek.Call(g, figures[0].Node, peeking{q.Key(), position, count, bodyBytes})
}

// Package quorum replicates queues. Each has a Raft group, which its shard drives
// in turns, with no goroutine, file or connection of its own.
//
// A group neither ticks nor sends while it has nothing to do. The links' heartbeats stand
// for those of all groups: a follower trusts its leader until the link to it goes down, the
// leader resigns or a candidate has seen a later term, and a leader ticks only while some
// follower that it can reach is behind.
//
// What the entries mean is the business of [queue.Replica], and how they are kept that of [store.Ledger].
package quorum

import (
	"math/rand/v2"
	"sync"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
)

// What a shard does for its groups in one turn.
const (
	groupsInTurn = 256
	// Small notices are sent together, up to payloadBytes. To add one to a larger payload would copy that.
	payloadBytes = 32 << 10
)

// Replicas are those of one node.
type Replicas struct {
	engine *shard.Group
	net    link.Network
	self   link.NodeID
	hosts  []*host // by shard

	draining   sync.Map   // has the nodes that are
	announcing sync.Mutex // keeps what this node says of that in order
}

// Start has an engine replicate the queues that are placed on its node, now and later. It is
// called before any link is up and any shard is driven. The seed spreads elections over time.
func Start(engine *shard.Group, net link.Network, seed uint64) *Replicas {
	r := &Replicas{engine: engine, net: net, self: net.Self()}
	for id := range engine.Shards {
		h := &host{
			Replicas: r, shard: engine.Shard(id), random: rand.New(rand.NewPCG(seed, uint64(id))),
			groups: map[uint64]*group{}, linked: map[link.NodeID]bool{r.self: true}, outgoing: map[link.NodeID][]byte{},
		}
		h.turn = h.run
		r.hosts = append(r.hosts, h)
	}
	for _, q := range engine.State.PlacedQueues() {
		r.hosts[q.Shard].place(q)
	}
	engine.OnPlaced(func(s *shard.Shard, q *meta.Queue) { r.hosts[s.ID()].place(q) })
	engine.State.IsDrained = r.IsDraining
	engine.Progress = r.progress
	net.Serve(link.Replication, receiver{r, link.Replication})
	net.Serve(link.Snapshots, receiver{r, link.Snapshots})
	return r
}

func (r *Replicas) onEachShard(task func(*host)) {
	for _, h := range r.hosts {
		h.shard.Post(func() { task(h) })
	}
}

// A host is one shard's groups. It belongs to that shard.
type host struct {
	*Replicas
	shard  *shard.Shard
	random *rand.Rand
	groups map[uint64]*group // by the keys of their queues

	linked   map[link.NodeID]bool
	outgoing map[link.NodeID][]byte // of the topic of replication

	due       ring.Deque[*group]
	turn      func()
	posted    bool
	restless  int // groups whose timers run
	keptBytes int // of applied entries
}

// place takes note of where a queue is to be.
func (h *host) place(q *meta.Queue) {
	p := q.Placement()
	if !p.Replicated || q.Deleted() {
		return
	}
	q.Contents.Open(h.shard.Queues())
	q.Contents.Replicate(len(p.Founders) == 1 && p.IsFounder(h.self))
	if g := h.groups[q.Key()]; g != nil {
		g.wake()
	} else if p.Has(h.self) || p.IsFounder(h.self) || q.Contents.Replica().Minutes != nil {
		h.groups[q.Key()] = newGroup(h, q)
	}
}

func (h *host) wake() {
	if !h.posted {
		h.posted = true
		h.shard.Post(h.turn)
	}
}

// run gives the groups that have work their turn, and sends what they have to say.
func (h *host) run() {
	h.posted = false
	for range min(h.due.Len(), groupsInTurn) {
		g := h.due.Pop()
		g.isDue = false
		g.run()
	}
	for to := range h.outgoing {
		h.flush(to)
	}
	if h.due.Len() > 0 {
		h.wake()
	}
}

func (h *host) send(to link.NodeID, n *notice) {
	switch {
	case !h.linked[to] || to == h.self:
	case n.kind == kindWant || n.kind == kindExcerpt:
		h.net.Send(to, link.Snapshots, n.appendTo(nil))
	default:
		if h.outgoing[to] = n.appendTo(link.Grow(h.outgoing[to], n.room())); len(h.outgoing[to]) >= payloadBytes {
			h.flush(to)
		}
		h.wake()
	}
}

func (h *host) flush(to link.NodeID) {
	h.net.Send(to, link.Replication, h.outgoing[to])
	delete(h.outgoing, to)
}

func (h *host) setLinked(peer link.NodeID, up bool) {
	delete(h.outgoing, peer)
	if h.linked[peer] = up; !up {
		delete(h.linked, peer)
	}
	for _, g := range h.groups {
		g.linkChanged(peer, up)
	}
}

// A receiver hands what comes over the links to the shards of its queues.
type receiver struct {
	*Replicas
	topic link.Topic
}

func (r receiver) Linked(peer link.NodeID, up bool) {
	if r.topic != link.Replication || peer == r.self {
		return
	}
	r.onEachShard(func(h *host) { h.setLinked(peer, up) })
	if r.draining.Delete(peer); up && r.IsDraining(r.self) {
		r.announceDraining(peer)
	}
}

func (r receiver) Receive(from link.NodeID, payload []byte) {
	notices, err := readNotices(payload)
	if r.topic.Recycles() {
		link.Recycle(payload) // of which only an excerpt keeps a part
	}
	if err != nil {
		r.engine.Log.Error("a node has sent what cannot be decoded", "node", from, "error", err)
		return
	}
	shares := map[int][]*notice{}
	for i := range notices {
		n := &notices[i]
		if n.kind == kindDraining {
			r.noteDraining(from, n.a != 0)
		} else if q := r.engine.State.QueueByKey(n.queue); q != nil {
			shares[q.Shard] = append(shares[q.Shard], n)
		}
	}
	for id, share := range shares {
		h := r.hosts[id]
		h.shard.Post(func() {
			for _, n := range share {
				// Whoever has sent something for a group that is not there yet sends it again.
				if g := h.groups[n.queue]; g != nil && g.node != nil {
					g.receive(from, n)
					g.wake()
				}
			}
		})
	}
}

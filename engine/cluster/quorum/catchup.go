package quorum

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// A catchUp is how a follower gets what a snapshot stands for. It asks for one excerpt
// at a time, adds it to what it has, and only after the last lets Raft see the offer.
// It discards nothing first, so it is never worse off for stopping half way. If
// anything is lost, the leader offers again, and it goes on from where it was.
type catchUp struct {
	offer   *pb.Message
	request uint64 // the number of the one that is awaited
}

func (g *group) takeOffer(offer *pb.Message) {
	if g.office == nil && len(offer.GetSnapshot().GetData()) == 8 {
		g.catchUp.offer = offer
		g.askForExcerpt()
	}
}

func (g *group) askForExcerpt() {
	c := &g.catchUp
	// At random, so that an answer from before a restart is not taken for it.
	if c.request = g.host.random.Uint64(); c.offer != nil && !g.isOverrun() {
		g.send(link.NodeID(c.offer.GetFrom()), notice{kind: kindWant, a: c.request, want: g.replica.Want(nextSeqOf(c.offer.GetSnapshot()))})
	}
}

func (g *group) serveWant(from link.NodeID, n *notice) {
	if g.office == nil {
		return
	}
	g.office.follower(from).silentTicks = 0
	g.replica.Excerpt(n.want, func(edits []byte, last bool, err error) {
		excerpt := notice{kind: kindExcerpt, a: n.a, edits: edits}
		if last {
			excerpt.b = 1
		}
		// The store has logged the cause. The follower asks again at the next offer.
		if err == nil {
			g.send(from, excerpt)
		}
	})
}

func (g *group) takeExcerpt(from link.NodeID, n *notice) {
	c := &g.catchUp
	// Raft may have made this node the leader, and not yet have said so.
	if g.advance(); c.offer == nil || n.a != c.request || from != link.NodeID(c.offer.GetFrom()) || g.stuck {
		return
	}
	c.request = g.host.random.Uint64()
	if err := g.replica.Apply(n.edits, store.Place{}); err != nil {
		g.host.engine.Log.Error("a replica cannot catch up, and keeps trying", "queue", g.queue.String(), "error", err)
		return
	}
	if n.b == 0 {
		g.whenSynced(g.askForExcerpt)
		return
	}
	_ = g.node.Step(c.offer) // which is no answer, and so is not refused
	c.offer = nil
	g.advance()
}

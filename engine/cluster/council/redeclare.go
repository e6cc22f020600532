package council

import (
	"encoding/binary"

	"go.etcd.io/raft/v3"
)

// A declaration of what exists is a read, and so touches no disk. The leader has a majority
// confirm that it still leads, and names its commit index. Once this node has applied that
// much, its own state is as good as the cluster's. If the object has gone, the declaration is logged after all.
//
// A node's commands keep their order. Only those at the head of its unapplied ones are
// checked in this way, and the rest wait for that. One that comes behind a change is logged, and shares its sync.
type inquiries struct {
	// Each is the serial of the last proposal that had been made when the leader was asked.
	asked, confirmed uint64
	askedAt          int
	count            uint64 // tells an inquiry from its repetitions
	readIndex        uint64
}

func (g *Group) mayCheck(p *proposal) bool {
	return p.entry.Redeclares() && (len(g.unapplied) == 0 || g.unapplied[len(g.unapplied)-1].checks)
}

// checkRedeclarations decides those that it can, and reports whether any is left.
func (g *Group) checkRedeclarations() (waiting bool) {
	for len(g.unapplied) > 0 && g.unapplied[0].checks {
		p := g.unapplied[0]
		if p.serial > g.confirmed {
			g.inquire()
			return true
		}
		if g.Seat.progress.Index < g.readIndex {
			return true
		}
		if exists, refusal := g.State.Redeclare(p.entry); exists {
			g.decide(p.serial, p.effects, refusal)
			continue
		}
		for _, p := range g.unapplied {
			p.checks = false
		}
	}
	return false
}

// inquire has one inquiry under way, for all the proposals so far.
func (g *Group) inquire() {
	if g.asked > g.confirmed && g.now-g.askedAt < retryTicks {
		return
	}
	g.asked, g.askedAt, g.count = g.unapplied[len(g.unapplied)-1].serial, g.now, g.count+1
	g.node.ReadIndex(appendNumbers(nil, g.asked, uint64(g.Seat.ID), g.count))
}

func (g *Group) noteConfirmed(answers []raft.ReadState) {
	for _, answer := range answers {
		serial, _ := binary.Uvarint(answer.RequestCtx)
		g.confirmed, g.readIndex = max(g.confirmed, serial), max(g.readIndex, answer.Index)
	}
}

// redeclareAlone answers from what a node last had, if it cannot reach a majority. Its
// clients could otherwise not connect again to the queues that it goes on serving.
func (g *Group) redeclareAlone(p *proposal) {
	if exists, refusal := g.State.Redeclare(p.entry); exists {
		p.effects.Unconfirmed, p.err = true, refusal
	}
}

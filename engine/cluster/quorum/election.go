package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/lepusmq/lepus/engine/link"
)

// Only a leader ticks, so Raft starts no election by itself, and a follower that
// has a leader ignores candidates until it is told to forget that leader.
const (
	tickInterval = 100 * time.Millisecond
	// electionTicks with no answer from a majority depose a leader, and end a handover.
	electionTicks = 30

	// The members campaign one after another, in the order of the queue's placement.
	turnInterval = 60 * time.Millisecond
	// The first leader is the one that was asked for, unless it takes this long.
	foundingInterval = time.Second
	// A campaign is repeated after retryInterval, which doubles a few times, and up to half as much again.
	retryInterval = 300 * time.Millisecond
	mostDoublings = 3
	// Ticks, turns and retries are later by crowdInterval for each other group of the shard that is at work.
	// An answer may wait behind those, and thousands that asked again meanwhile would only add to the wait.
	crowdInterval = 200 * time.Microsecond
)

func (g *group) isVoter(node link.NodeID) bool {
	return slices.Contains(g.standing.Voters, uint64(node))
}

func (g *group) isMember(node link.NodeID) bool {
	return g.isVoter(node) || slices.Contains(g.standing.Learners, uint64(node))
}

// reachesMajority reports whether this node is linked to most voters, leaving out one if it is not zero.
func (g *group) reachesMajority(without link.NodeID) bool {
	lead := 0
	for _, voter := range g.standing.Voters {
		switch node := link.NodeID(voter); {
		case node == without:
		case g.host.linked[node]:
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

func (g *group) changeRole(role raft.StateType, leader link.NodeID) {
	if g.role, g.leader = role, leader; leader != 0 {
		g.campaigns = 0
		g.host.shard.Stop(&g.timer)
	}
	if role != raft.StateLeader {
		g.leaveOffice()
	} else if g.office == nil {
		g.office, g.catchUp.offer = &office{followers: map[link.NodeID]*follower{}}, nil
	}
}

// publishLeader tells the rest of the node who serves the queue.
func (g *group) publishLeader() {
	leader := g.leader
	if leader == g.host.self && !g.isServing() || !g.host.linked[leader] {
		leader = 0
	}
	if g.queue.Leader() != leader {
		g.queue.SetLeader(leader)
		g.host.shard.LeaderChanged(g.queue)
	}
}

func (g *group) linkChanged(peer link.NodeID, up bool) {
	if g.node == nil || !g.isMember(peer) && !g.queue.Placement().Has(peer) && peer != g.leader {
		return
	}
	if g.noteLeaderless(peer); g.office != nil && !up {
		g.node.ReportUnreachable(uint64(peer))
		g.node.ReportSnapshot(uint64(peer), raft.SnapshotFailure)
	} else if g.leader == 0 && up {
		g.send(peer, notice{kind: kindLeaderless})
	}
	g.wake()
}

// noteLeaderless is told of a node that cannot be counted on to lead, or to know who does.
func (g *group) noteLeaderless(node link.NodeID) {
	if g.office != nil {
		g.office.follower(node).commit = 0
		return
	}
	// Raft may have had news since it last told of its leader.
	if g.node.BasicStatus().Lead == uint64(node) {
		_ = g.node.ForgetLeader() // which a follower never refuses
		g.tellAll(kindLeaderless)
	}
}

// turn returns how many members campaign before this one.
func (g *group) turn() (before int) {
	members := g.queue.Placement().Members
	for _, node := range members {
		if node == g.host.self && !g.host.IsDraining(node) {
			return before
		}
		if g.host.linked[node] && !g.host.IsDraining(node) {
			before++
		}
	}
	return before
}

func (g *group) setRestless(restless bool) {
	if g.restless == restless {
		return
	}
	if g.restless = restless; restless {
		g.host.restless++
	} else {
		g.host.restless--
	}
}

// crowding counts the groups that wait for their turn too, which may be about to find that they have no leader.
func (h *host) crowding() time.Duration {
	return time.Duration(min(h.restless+h.due.Len(), len(h.groups)-1)) * crowdInterval
}

// hurryCampaign has the next campaign come at this member's turn, if not sooner.
func (g *group) hurryCampaign() {
	interval := turnInterval
	if g.standing.Term == 1 {
		interval = foundingInterval
	}
	g.host.shard.By(&g.timer, g.host.shard.Now()+int64(interval+g.host.crowding())*int64(g.turn()))
}

// postponeCampaign leaves time for an election that is under way.
func (g *group) postponeCampaign() {
	if g.office != nil {
		return
	}
	interval := retryInterval<<g.campaigns + g.host.crowding()
	g.host.shard.After(&g.timer, interval+time.Duration(g.host.random.Int64N(int64(interval/2))))
}

// setTimer sets the timer if there is anything to wait for.
func (g *group) setTimer() {
	switch {
	case g.timer.Pending():
	case g.stuck || g.office != nil && !g.isQuiet():
		g.host.shard.After(&g.timer, tickInterval+g.host.crowding())
	case g.office != nil:
	case g.leader == 0 && g.isVoter(g.host.self):
		g.hurryCampaign()
	case g.isLeaving():
		g.host.shard.After(&g.timer, retryInterval)
	}
}

func (g *group) onTimer() {
	if g.wake(); g.office != nil {
		g.tick()
		return
	}
	if g.isLeaving() {
		g.askToLeave()
	}
	if g.node != nil && g.node.BasicStatus().Lead == 0 && g.isVoter(g.host.self) {
		// Starting again would not hurry a vote that waits for the disk, or that has begun in
		// this turn. It would ask for a further term, and could depose whoever wins this one.
		if g.saving.Len() == 0 && g.node.BasicStatus().GetTerm() == g.standing.Term && g.reachesMajority(0) {
			_ = g.node.Campaign() // which fails in no state
		}
		g.postponeCampaign()
		g.campaigns = min(g.campaigns+1, mostDoublings)
	}
}

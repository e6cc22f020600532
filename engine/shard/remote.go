package shard

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// In a cluster, one node serves a queue's contents: its home, or its leader. Clients of
// the others reach them through a tunnel:
//
//	session → gateway ══ link ══ stand-in → contents
//
// The gateway takes the commands that the contents would, on the queue's shard of the
// client's node. The stand-in issues them again as an ordinary session, on the queue's
// shard of the serving node. Clients of a replicated queue use a gateway even on the
// leader's node, so that all of them follow a new leader in the same way.
//
// A tunnel delivers in order until it breaks, and is never mended. The gateway then nacks
// what it had sent, and the stand-in requeues what it had delivered. A stand-in whose node
// stops leading ends its tunnel in order: what it has not answered it has not taken, and is sent again.

// lobbyTime bounds a gateway's wait at a member that knows of no leader. Another may know of one.
const lobbyTime = 500 * time.Millisecond

// remote is a shard's ends of tunnels.
type remote struct {
	gateways   map[*meta.Queue]*gateway
	tunnels    map[tunnelID]*tunnel
	standIns   map[tunnelID]*standIn
	visited    map[*meta.Queue][]*standIn
	unfenced   map[*Session]map[*gateway]struct{}
	lobby      map[*meta.Queue][]wire
	lobbyTimer clock.Timer
	trunks     map[trunkID]*trunk
	filled     []*trunk
	touched    []*standIn // that have yet to report in this turn
	inbox      inbox
	deliveries [queue.BatchSize]queue.Delivery // working memory
}

func (s *Shard) newRemote() *remote {
	return &remote{
		gateways: map[*meta.Queue]*gateway{}, tunnels: map[tunnelID]*tunnel{}, unfenced: map[*Session]map[*gateway]struct{}{},
		standIns: map[tunnelID]*standIn{}, visited: map[*meta.Queue][]*standIn{}, trunks: map[trunkID]*trunk{},
		lobby: map[*meta.Queue][]wire{}, lobbyTimer: clock.Timer{Fire: s.emptyLobby, Vital: true},
		inbox: inbox{readNext: s.readPayload, reader: reader{repeated: map[int]message.Ref{}}},
	}
}

// newNumber returns one that no other tunnel or consumer of this node has. They start
// at the time, so that nothing that was meant for an earlier run finds one.
func (s *Shard) newNumber() uint64 {
	s.numbered++
	return uint64(s.group.Now) + s.numbered*MaxShards + uint64(s.id)
}

func (r *remote) hasWork() bool { return r != nil && len(r.touched)+len(r.filled) > 0 }

func (r *remote) flush() {
	for i := 0; i < len(r.touched); i++ {
		in := r.touched[i]
		in.report()
		in.touched, r.touched[i] = false, nil
	}
	for _, t := range r.filled {
		t.listed = false
		t.send()
	}
	r.touched, r.filled = r.touched[:0], r.filled[:0]
}

// Serves reports whether a queue's contents are in use on this node.
func (g *Group) Serves(q *meta.Queue) bool { return q.Leader() == g.State.Self }

// isAfar reports whether clients need a gateway to a queue.
func (g *Group) isAfar(q *meta.Queue) bool {
	return g.Network != nil && (q.Placement().Replicated || !g.Serves(q))
}

// mayReach reports whether there is any hope of a tunnel to a queue.
func (g *Group) mayReach(q *meta.Queue) bool {
	if !g.isAfar(q) {
		return true
	}
	members, reached := q.Placement().Members, 0
	for _, node := range members {
		reached += int(bit(g.Reaches(node)))
	}
	return 2*reached > len(members) || g.Reaches(q.Leader())
}

func (g *Group) sendTo(node link.NodeID, payload []byte) {
	if node == g.State.Self {
		(*receiver)(g).Receive(node, payload) // which spares two goroutines' turns
	} else {
		g.Network.Send(node, link.Queues, payload)
	}
}

// receiver is a group as the network sees it.
type receiver Group

func (r *receiver) Receive(from link.NodeID, payload []byte) {
	g := (*Group)(r)
	if len(payload) < 2 {
		return
	}
	switch p, shard := purpose(payload[0]), payload[1]; {
	case p == alarm:
		g.setNeighbour(from, true, string(payload[2:]))
		g.assess()
	case p == attach:
		numbers := reader{rest: payload[2:]}
		g.attach(tunnelID{from, numbers.number()}, shard, numbers.number())
	case int(shard) < len(g.shards):
		g.shards[shard].postPayload(from, payload)
	}
}

// attach answers a gateway. A queue that is not known may be one that is about to be.
func (g *Group) attach(id tunnelID, shard uint8, key uint64) {
	q := g.State.QueueByKey(key)
	s := g.shards[0]
	if q != nil {
		s = g.shards[q.Shard]
	}
	s.Post(func() {
		s.admit(q, wire{from: s, tunnelID: id, side: toGateway, trunk: s.trunkTo(id.node, shard)}, true)
	})
}

// admit has a gateway wait while its queue elects a leader, or thousands would keep asking.
func (s *Shard) admit(q *meta.Queue, w wire, mayWait bool) {
	switch r := s.remote; {
	case q == nil || q.Deleted():
		w.record(recLeave, 0, 1)
	case s.group.Serves(q):
		s.newStandIn(q, w)
	case q.Leader() == 0 && mayWait && q.Placement().Has(s.group.State.Self):
		r.lobby[q] = append(r.lobby[q], w)
		s.By(&r.lobbyTimer, s.Now()+int64(lobbyTime))
	default:
		w.record(recLeave, uint64(q.Leader()), 1)
	}
}

func (s *Shard) admitWaiting(q *meta.Queue) {
	waiting := s.remote.lobby[q]
	delete(s.remote.lobby, q)
	for _, w := range waiting {
		s.admit(q, w, false)
	}
}

func (s *Shard) emptyLobby() {
	for q := range s.remote.lobby {
		s.admitWaiting(q)
	}
}

func (s *Shard) receiveRecords(to side, id tunnelID, records *reader) {
	s.takeIn()
	if t := s.remote.tunnels[id]; t != nil && to == toGateway {
		t.receive(records)
	} else if in := s.remote.standIns[id]; in != nil && to == toStandIn {
		in.receive(records)
	} else if to == toGateway && records.number() == recAccept { // too late
		(&wire{from: s, tunnelID: id, side: toStandIn, trunk: s.trunkTo(id.node, uint8(records.number()))}).record(recDetach)
	}
	if records.err != nil {
		s.group.Log.Error("a tunnel to a queue has broken", "node", id.node, "error", records.err)
	}
}

func (r *receiver) Linked(node link.NodeID, up bool) {
	g := (*Group)(r)
	if node == g.State.Self {
		return
	}
	g.setNeighbour(node, up, "")
	g.shareAlarm(node)
	g.assess()
	for _, s := range g.shards {
		s.Post(func() { s.linked(node, up) })
	}
}

func (s *Shard) linked(node link.NodeID, up bool) {
	for q, waiting := range s.remote.lobby {
		s.remote.lobby[q] = slices.DeleteFunc(waiting, func(w wire) bool { return w.node == node && !up })
	}
	for _, in := range slices.Collect(maps.Values(s.remote.standIns)) {
		if in.node == node && !up {
			in.leave(broken)
		}
	}
	for _, t := range slices.Collect(maps.Values(s.remote.tunnels)) {
		if t.node == node && !up {
			t.abandon(broken)
		}
	}
	for _, g := range s.remote.gateways {
		g.reconsider()
	}
}

// followLeader is called on a queue's shard when its leader has changed.
func (s *Shard) followLeader(q *meta.Queue) {
	if q.Deleted() {
		return
	}
	if !s.group.Serves(q) {
		for _, in := range s.remote.visited[q] {
			in.deposed = true
			in.touch()
		}
	}
	if q.Leader() != 0 {
		s.admitWaiting(q)
	}
	s.followPlacement(q)
}

// followPlacement is for a gateway that may now have other nodes to ask.
func (s *Shard) followPlacement(q *meta.Queue) {
	if g := s.remote.gateways[q]; g != nil {
		g.reconsider()
	}
}

func (w *wire) attach(key uint64) {
	payload := binary.AppendUvarint([]byte{byte(attach), byte(w.from.id)}, w.number)
	w.from.group.sendTo(w.node, binary.AppendUvarint(payload, key))
}

package shard

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/link"
)

// neighbours is what a group knows of the nodes that it is linked to. As in RabbitMQ, one
// that is low on memory or disk blocks the publishers of all, whose messages it may have to keep.
type neighbours struct {
	mu     sync.Mutex // held to change what follows
	linked atomic.Pointer[map[link.NodeID]string]
	told   atomic.Pointer[string] // this node's alarm, as they know it
}

// Neighbours returns the other nodes that this one is linked to, each with its alarm.
// Any goroutine may call it, and none may change the answer.
func (g *Group) Neighbours() map[link.NodeID]string {
	if linked := g.neighbours.linked.Load(); linked != nil {
		return *linked
	}
	return nil
}

// Reaches reports whether a node is this one, or is linked to it.
func (g *Group) Reaches(node link.NodeID) bool {
	_, linked := g.Neighbours()[node]
	return linked || node == g.State.Self
}

func (g *Group) setNeighbour(node link.NodeID, up bool, alarm string) {
	g.neighbours.mu.Lock()
	defer g.neighbours.mu.Unlock()
	linked := map[link.NodeID]string{}
	maps.Copy(linked, g.Neighbours())
	if delete(linked, node); up {
		linked[node] = alarm
	}
	g.neighbours.linked.Store(&linked)
}

// OwnAlarm is [Group.Alarm] without those of other nodes.
func (g *Group) OwnAlarm() string {
	_, own := g.measureOwn()
	return own
}

// sharedAlarm is the part of that which concerns other nodes. Storage that has failed refuses what they send.
func (g *Group) sharedAlarm() string {
	if own := g.OwnAlarm(); own != storageFailed {
		return own
	}
	return ""
}

// neighboursAlarm returns the same one for as long as theirs stay as they are.
func (g *Group) neighboursAlarm() (reason string) {
	for _, theirs := range g.Neighbours() {
		reason = max(reason, theirs)
	}
	return reason
}

// shareAlarm tells the other nodes if this one's alarm has changed, and a new neighbour in any case.
func (g *Group) shareAlarm(newcomer link.NodeID) {
	n := &g.neighbours
	if g.Network == nil || newcomer == 0 && *cmp.Or(n.told.Load(), new(string)) == g.sharedAlarm() {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	reason := g.sharedAlarm()
	n.told.Store(&reason)
	for node := range g.Neighbours() {
		g.Network.Send(node, link.Queues, append([]byte{byte(alarm), 0}, reason...))
	}
}

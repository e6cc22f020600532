package council

import (
	"time"

	"github.com/lepusmq/lepus/engine/link"
)

type tenure struct {
	leader link.NodeID
	since  time.Time
}

// Leader returns the node that leads, or zero, and since when this one has known that. Any goroutine may call it.
func (g *Group) Leader() (link.NodeID, time.Time) {
	if t := g.tenure.Load(); t != nil {
		return t.leader, t.since
	}
	return 0, time.Time{}
}

package loop

import (
	"slices"

	"github.com/lepusmq/lepus/engine/shard"
)

// Depart takes the connection off its loop, unless it is ending. It is called from a
// task or a timer, and nothing may use the connection until [Conn.Arrive].
func (c *Conn) Depart() bool {
	if c.mute || c.closing || c.deadline.Pending() || c.shared != nil && c.shared.fault != nil {
		return false
	}
	l, same := c.loop, func(other *Conn) bool { return other == c }
	c.handler.Flushing()
	c.output.redeem(l)
	l.dirty, l.resumed = slices.DeleteFunc(l.dirty, same), slices.DeleteFunc(l.resumed, same)
	if c.leave(); c.shared != nil {
		l.rings.active = slices.DeleteFunc(l.rings.active, func(s *shared) bool { return s == c.shared })
		c.shared.polled = false
	}
	l.connections.Add(-1)
	l.heldBytes, c.heldBytes = l.heldBytes-c.heldBytes, 0
	c.dirty, c.resuming = false, false
	return true
}

// Arrive puts the connection on the loop of a shard, from that loop's thread.
func (c *Conn) Arrive(s *shard.Shard) {
	c.loop = c.loop.group.loops[s.ID()]
	c.loop.sources[c.fd] = c
	c.loop.connections.Add(1)
	c.listener.balance(c.loop)
	if c.shared != nil {
		c.shared.start()
	}
	c.watch(watchInput)
	c.WantFlush()
	c.Resume()
}

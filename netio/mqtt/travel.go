package mqtt

import (
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

var _ shard.Traveller = (*connection)(nil)

// Depart implements [shard.Traveller]. A round of saving, and an eviction, end on the loop where they started.
func (c *connection) Depart() bool {
	c.Flushing()
	return c.phase == running && c.saving.started == c.saving.done && c.seats.depart(c)
}

// Arrive implements [shard.Traveller].
func (c *connection) Arrive(s *shard.Shard) {
	c.station = &c.stations[s.ID()]
	c.Client.Arrive(s)
	c.seats.settle(c)
}

// Timers implements [shard.Traveller].
func (c *connection) Timers() []*clock.Timer { return append(c.PulseTimers(), &c.replaying.timer) }

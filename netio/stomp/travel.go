package stomp

import (
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

var _ shard.Traveller = (*connection)(nil)

// Depart implements [shard.Traveller]. After DISCONNECT, the flush that departing needs could end the session.
func (c *connection) Depart() bool { return c.phase == running && c.Client.Depart() }

// Arrive implements [shard.Traveller].
func (c *connection) Arrive(s *shard.Shard) {
	c.scratch = c.scratches.Of(s)
	c.Client.Arrive(s)
}

// Timers implements [shard.Traveller].
func (c *connection) Timers() []*clock.Timer {
	timers := c.PulseTimers()
	for _, s := range c.subscriptions {
		timers = append(timers, s.unacked.Timer())
	}
	return timers
}

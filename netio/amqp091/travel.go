package amqp091

import (
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

var _ shard.Traveller = (*connection)(nil)

// Arrive implements [shard.Traveller].
func (c *connection) Arrive(s *shard.Shard) {
	c.scratch = c.scratches.Of(s)
	c.Client.Arrive(s)
}

// Timers implements [shard.Traveller].
func (c *connection) Timers() []*clock.Timer {
	timers := c.PulseTimers()
	for _, ch := range c.channels {
		timers = append(timers, ch.unacked.Timer())
	}
	return timers
}

package amqp10

import (
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

var _ shard.Traveller = (*connection)(nil)

// Depart implements [shard.Traveller]. A link that is about to fail keeps the
// connection where it is, since failing it asks questions of its queue.
func (c *connection) Depart() bool {
	for _, s := range c.pending {
		for _, l := range s.busy {
			if out, ok := l.(*outlet); ok && out.doom != nil {
				return false
			}
		}
	}
	if !c.Client.Depart() {
		return false
	}
	c.Session.IgnoreAlarm()
	return true
}

// Arrive implements [shard.Traveller].
func (c *connection) Arrive(s *shard.Shard) {
	c.scratch = c.scratches.Of(s)
	c.Client.Arrive(s)
	c.onAlarm(c.Session.WatchAlarm(c.onAlarm))
}

// Timers implements [shard.Traveller].
func (c *connection) Timers() []*clock.Timer {
	timers := c.PulseTimers()
	for _, s := range c.sessions {
		timers = append(timers, s.unsettled.Timer())
		for _, l := range s.links {
			if out, ok := l.(*outlet); ok {
				timers = append(timers, &out.drainTimer)
			}
		}
	}
	return timers
}

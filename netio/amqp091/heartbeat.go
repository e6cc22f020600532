package amqp091

import (
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// silentTicks without input end a connection. They are two heartbeat periods.
const silentTicks = 4

// A pulse is what has happened on a connection since the last tick.
type pulse struct {
	interval time.Duration // half the heartbeat period; zero if there is none
	heard    bool
	written  int
	silent   int
}

func (c *connection) onTimer() {
	p := &c.pulse
	if c.phase < running {
		c.drop(errors.New("the handshake timed out"))
		return
	}
	// A client cannot be heard while the broker holds it back. It is still sent
	// heartbeats, which is also how a peer that has gone is found out.
	// One that is held back until it has read shows by reading that it is alive.
	written := c.conn.Written()
	if p.silent++; p.heard || c.session == nil || c.session.Waiting() || c.permits.asking != nil || c.mustRead() && written != p.written {
		p.silent = 0
	}
	if p.silent >= silentTicks {
		c.drop(fmt.Errorf("missed heartbeats from client, timeout: %s", 2*p.interval))
		return
	}
	if written != p.written {
		p.written = written
	} else if !c.conn.Congested() {
		c.conn.Commit(append(c.conn.Buffer(len(wire091.Heartbeat)), wire091.Heartbeat...))
		p.written += len(wire091.Heartbeat)
	}
	p.heard = false
	c.shard.After(&c.timer, p.interval)
}

// drop ends a connection whose client has stopped talking.
func (c *connection) drop(cause error) {
	c.warn("dropping a connection", cause)
	c.leave(func() {})
	c.finish()
	c.conn.CloseAfter(0)
}

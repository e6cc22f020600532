package front

import (
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
)

var (
	// errSlowHandshake ends a client that has not opened its session in time.
	errSlowHandshake = errors.New("the handshake timed out")
	// ErrSilent ends a client that has sent nothing for as long as [Client.ExpectInput] allows.
	ErrSilent = errors.New("missed heartbeats from client")
)

// A pulse finds out whether a client is alive, and shows it that the broker is.
type pulse struct {
	listening, beating clock.Timer

	patience         time.Duration
	heardAt          int64
	writtenWhenHeard int
}

// ExpectInput has the client dropped when it has been silent that long. With zero, only its listener has a say.
func (c *Client) ExpectInput(patience time.Duration) {
	if idle := c.Conn.IdleTimeout(); idle > 0 && (patience == 0 || idle < patience) {
		patience = idle
	}
	c.Shard.Stop(&c.pulse.listening)
	if c.pulse.patience = patience; patience > 0 {
		c.Shard.After(&c.pulse.listening, patience)
	}
}

func (c *Client) listen() {
	p, now := &c.pulse, c.Shard.Now()
	if c.Session == nil {
		c.connection.Drop(errSlowHandshake)
		return
	}
	// A client cannot be heard while the engine or its protocol holds it back. It is still sent
	// heartbeats, which is also how a peer that has gone is found out.
	// One that is held back until it has read shows by reading that it is alive.
	held := c.isOwedAnswer() || c.Conn.Paused() && !c.mustRead()
	if written := c.Conn.Written(); held || c.mustRead() && written != p.writtenWhenHeard {
		p.heardAt, p.writtenWhenHeard = now, written
	}
	if left := p.patience - time.Duration(now-p.heardAt); left > 0 {
		c.Shard.After(&p.listening, left)
	} else {
		c.connection.Drop(fmt.Errorf("%w, silent for %s", ErrSilent, p.patience))
	}
}

// SendBeats sends a heartbeat often enough that the client never goes a period
// without output. With zero it sends none. The protocol commits only whole frames.
func (c *Client) SendBeats(period time.Duration, beat string) {
	if period == 0 {
		return
	}
	timer, before := &c.pulse.beating, c.Conn.Written()
	timer.Fire = func() {
		// What was written since the last look may be only the last beat, with a WebSocket's header.
		const wrapping = 2
		written := c.Conn.Written()
		if written-before <= len(beat)+wrapping && !c.Conn.Congested() {
			c.Conn.Commit(append(c.Conn.Buffer(len(beat)), beat...))
			c.Conn.EndMessage()
		}
		before = written
		c.Shard.After(timer, period/2)
	}
	c.Shard.After(timer, period/2)
}

// PulseTimers returns the client's own timers, for a [shard.Traveller].
func (c *Client) PulseTimers() []*clock.Timer {
	timers := []*clock.Timer{&c.pulse.listening, &c.pulse.beating}
	if c.claim != nil {
		timers = append(timers, &c.claim.watch)
	}
	return timers
}

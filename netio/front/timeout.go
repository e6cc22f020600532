package front

import (
	"cmp"
	"math"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

// checkInterval is the least time between two searches for overdue receipts.
const checkInterval = 10 * time.Millisecond

// AckTimeout returns how long a consumer may keep a delivery.
func (c *Client) AckTimeout(consumer *shard.Consumer) time.Duration {
	return cmp.Or(consumer.AckTimeout(), c.Settings.ConsumerTimeout)
}

// Start has takeBack called with the consumers that have kept a delivery too long.
// It must take their receipts, or mark them as lapsed.
func (u *Unacked) Start(c *Client, takeBack func(late map[*shard.Consumer]bool)) {
	u.client, u.overdue.Fire = c, func() { u.checkOverdue(takeBack) }
}

// Stop undoes [Unacked.Start]. It comes before [Client.Leave].
func (u *Unacked) Stop() {
	u.stopped = true
	u.client.Shard.Stop(&u.overdue)
}

// Timer returns the one that [Unacked.Stop] stops, for a [shard.Traveller].
func (u *Unacked) Timer() *clock.Timer { return &u.overdue }

// Due starts the ack timeout of what is delivered to a consumer now, and returns when it ends.
func (u *Unacked) Due(from *shard.Consumer) int64 {
	c := u.client
	due := c.Shard.Now() + int64(c.AckTimeout(from))
	c.Shard.By(&u.overdue, due)
	return due
}

func (u *Unacked) checkOverdue(takeBack func(map[*shard.Consumer]bool)) {
	c := u.client
	// The acknowledgements of a client that the broker holds back may be waiting in its socket.
	if c.Session.Waiting() {
		c.Shard.After(&u.overdue, checkInterval+c.Settings.ConsumerTimeout/100)
		return
	}
	late, now, next := map[*shard.Consumer]bool{}, c.Shard.Now(), int64(math.MaxInt64)
	for r := range u.All() {
		switch {
		case r.Lapsed || r.Due > now:
		case r.Staged:
			r.Due = now + int64(c.AckTimeout(r.From)) // in case of a rollback
		default:
			late[r.From] = true
		}
	}
	if len(late) > 0 {
		takeBack(late)
	}
	if u.stopped {
		return // the receipts that are left go back in later turns
	}
	for r := range u.All() {
		if !r.Lapsed {
			next = min(next, max(r.Due, now+int64(checkInterval)))
		}
	}
	if next != math.MaxInt64 {
		c.Shard.By(&u.overdue, next)
	}
}

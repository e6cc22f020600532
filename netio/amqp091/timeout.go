package amqp091

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// await notes a delivery that the client must settle in time.
func (ch *channel) await(from *shard.Consumer, d queue.Delivery, pushed bool) {
	r := receipt{tag: ch.lastTag, from: from, slot: d.Slot, pushed: pushed, counted: d.Flags&queue.Counted != 0, logged: d.Flags&queue.Persistent != 0}
	if pushed && !r.counted && ch.limit.Active() {
		ch.limit.Count()
		r.counted = true
	}
	r.due = ch.shard.Now() + int64(ch.ackTimeout(from))
	if ch.unacked.add(r); ch.overdue.Fire == nil {
		ch.overdue.Fire = ch.checkOverdue
	}
	ch.shard.By(&ch.overdue, r.due)
}

func (ch *channel) ackTimeout(c *shard.Consumer) time.Duration {
	return cmp.Or(c.AckTimeout(), ch.settings.ConsumerTimeout)
}

// checkOverdue takes back the messages of consumers that have kept one too long.
func (ch *channel) checkOverdue() {
	// The acknowledgements of a client that the broker holds back may be waiting in its socket.
	if ch.session.Waiting() {
		ch.shard.After(&ch.overdue, 10*time.Millisecond+ch.settings.ConsumerTimeout/100)
		return
	}
	late, next := map[*shard.Consumer]bool{}, int64(math.MaxInt64)
	for r := range ch.unacked.all() {
		if !r.lapsed && !r.staged && r.due <= ch.shard.Now() {
			late[r.from] = true
		}
	}
	cancelled := map[*shard.Consumer]bool{}
	for _, c := range ch.consumers {
		if late[c.Consumer] && ch.wantsCancels {
			ch.warn("cancelling a consumer", fmt.Errorf("consumer '%s' has not acknowledged a delivery from '%s' in %s", c.tag, c.queue, ch.ackTimeout(c.Consumer)))
			cancelled[c.Consumer] = true
			c.Abandon()
			c.Ended()
		}
	}
	for from := range late {
		if !cancelled[from] {
			ch.check(0, exceptionf(wire091.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
				"This timeout value can be configured, see consumers doc guide to learn more", ch.number, ch.ackTimeout(from).Milliseconds()))
			return
		}
	}
	for r := range ch.unacked.all() {
		if cancelled[r.from] && !r.staged {
			// The receipt stays, so that an acknowledgement that comes after all is no error.
			ch.settle(*r, queue.Requeued)
			r.lapsed = true
		} else if r.staged && r.due <= ch.shard.Now() {
			r.due = ch.shard.Now() + int64(ch.ackTimeout(r.from)) // in case of a rollback
		}
		if !r.lapsed {
			next = min(next, max(r.due, ch.shard.Now()+int64(10*time.Millisecond)))
		}
	}
	if next != math.MaxInt64 {
		ch.shard.By(&ch.overdue, next)
	}
}

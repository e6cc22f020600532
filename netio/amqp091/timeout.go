package amqp091

import (
	"fmt"

	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// await gives the next tags to deliveries that the client must settle in time.
func (ch *channel) await(from *shard.Consumer, deliveries []queue.Delivery, pushed bool) {
	due, limited := ch.unacked.Due(from), pushed && ch.limit.Active()
	for i := range deliveries {
		d := &deliveries[i]
		counted := d.Flags&queue.Counted != 0
		if limited && !counted {
			ch.limit.Count()
		}
		ch.lastTag++
		r := ch.unacked.Next()
		r.Tag, r.From, r.Due, r.Slot = ch.lastTag, from, due, d.Slot
		r.Pushed, r.Counted, r.Logged = pushed, counted || limited, d.Flags&queue.Persistent != 0
	}
}

// takeBack takes back the messages of consumers that have kept one too long.
func (ch *channel) takeBack(late map[*shard.Consumer]bool) {
	cancelled := map[*shard.Consumer]bool{}
	for _, c := range ch.consumers {
		if late[c.Consumer] && ch.wantsCancels {
			ch.Warn("cancelling a consumer", fmt.Errorf("consumer '%s' has not acknowledged a delivery from '%s' in %s", c.tag, c.queue, ch.AckTimeout(c.Consumer)))
			cancelled[c.Consumer] = true
			c.Abandon()
			c.Ended()
		}
	}
	for from := range late {
		if !cancelled[from] {
			ch.check(0, ch.TimedOut(ch.number, from))
			return
		}
	}
	for r := range ch.unacked.All() {
		if cancelled[r.From] && !r.Staged {
			// The receipt stays, so that an acknowledgement that comes after all is no error.
			ch.settle(*r, queue.Requeued)
			r.Lapsed = true
		}
	}
}

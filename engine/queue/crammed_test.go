package queue_test

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"weak"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
)

// whileCrammed runs a test while one unsettled message takes more than half the watermark.
func whileCrammed(t *testing.T, test func(*testing.T, *rig, *client)) {
	const watermark = 16 << 20
	withRig(t, sizes{1, 1 << 20, watermark, ample}, func(t *testing.T, r *rig) {
		c := r.clients[0]
		holder := c.consume("q", 0, nil)
		c.publish("", "q", post{size: watermark/2 + 1<<20})
		r.rest()
		test(t, r, c)
		wantRange(t, holder.drain(), 0, 1)
	})
}

func (c *client) remove(name string) {
	c.DeleteQueue(name, false, false, c.rig.noError)
	c.rig.rest()
}

func TestAMessageThatCannotWaitReachesAnIdleConsumerInFullMemory(t *testing.T) {
	for name, limit := range map[string]arguments{
		"TTL": {"x-message-ttl": 0}, "expiration": nil,
		"length 0": {"x-max-length": 0}, "length 1": {"x-max-length": 1}, "bytes": {"x-max-length-bytes": 0},
	} {
		t.Run(name, func(t *testing.T) {
			whileCrammed(t, func(t *testing.T, r *rig, c *client) {
				c.declare("now", false, limit)
				k := c.consume("now", 0, nil)
				r.rest()
				for id := range 10 {
					c.publish("", "now", post{id: id, size: id * 10 << 10, Traits: message.Traits{HasTTL: limit == nil}})
				}
				wantRange(t, k.drain(), 0, 10)
				c.remove("now")
			})
		})
	}
}

func TestAMessageThatCannotWaitGoesOnceMemoryIsLessFull(t *testing.T) {
	whileCrammed(t, func(t *testing.T, r *rig, c *client) {
		c.declare("large", false, arguments{"x-message-ttl": 1000})
		c.declare("late", false, arguments{"x-message-ttl": 1000})
		large, late := c.consume("large", 0, nil), c.consume("late", 0, nil)
		r.rest()
		c.publish("", "large", post{size: 4 << 20})
		r.rest()
		c.publish("", "late", post{size: 100 << 10})
		r.rest()
		wantRange(t, late.drain(), 0, 0)
		wantRange(t, large.drain(), 0, 1)
		r.setTime(r.now + 2000)
		wantRange(t, late.drain(), 0, 1)
		c.remove("large")
		c.remove("late")
	})
}

func TestRecoveredMessagesThatCannotWaitReachAnIdleConsumerInFullMemory(t *testing.T) {
	withRig(t, sizes{1, 1 << 20, 16 << 20, ample}, func(t *testing.T, r *rig) {
		c := r.clients[0]
		c.declare("expiring", true, nil)
		for id := range 3 {
			c.publish("", "expiring", post{id: id, size: 100 << 10, Traits: message.Traits{Persistent: true, HasTTL: true, TTL: 1000}})
		}
		r.rest()
		r.restart(1, 0)
		c = r.clients[0]
		c.declare("large", false, nil)
		holder := c.consume("large", 0, nil)
		c.publish("", "large", post{size: 9 << 20})
		r.rest()
		wantRange(t, c.consume("expiring", 0, nil).drain(), 0, 3)
		wantRange(t, holder.drain(), 0, 1)
		c.remove("large")
		c.remove("expiring")
	})
}

// No alarm stops dead letters, which come from the disk.
func TestQueuesWhereNothingCanWaitHoldLessThanTheWatermark(t *testing.T) {
	const queues, size, watermark = 40, 900 << 10, 16 << 20
	withRig(t, sizes{1, 1 << 20, watermark, ample}, func(t *testing.T, r *rig) {
		c, holders := r.clients[0], map[string]*consumer{}
		for i := range queues {
			name := strconv.Itoa(i)
			c.declare(name, false, arguments{"x-message-ttl": 0})
			holders[name] = c.consume(name, 0, nil)
			c.declare("to "+name, false, arguments{"x-message-ttl": 1000 * (i + 1), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": name})
			c.publish("", "to "+name, post{size: size})
			r.rest()
		}
		for range queues {
			r.setTime(r.now + 1000)
			r.rest()
		}
		held := 0
		for name, holder := range holders {
			held += len(holder.drain()) * size
			c.remove(name)
			c.remove("to " + name)
		}
		if held < watermark/2 || held > watermark {
			t.Errorf("%d bytes were unsettled", held)
		}
	})
}

func TestQueuesDeliverOneAtATimeInFullMemory(t *testing.T) {
	const messages = 20
	for _, waiting := range []bool{true, false} {
		whileCrammed(t, func(t *testing.T, r *rig, c *client) {
			c.declare("other", false, nil)
			var k *consumer
			if !waiting {
				k = c.consume("other", 0, nil)
				r.rest()
			}
			for id := range messages {
				c.publish("", "other", post{id: id, size: 1 << 10})
			}
			if r.rest(); waiting {
				k = c.consume("other", 0, nil)
			}
			if r.rest(); len(k.inbox) != 1 {
				t.Errorf("%d messages come at once", len(k.inbox))
			}
			wantRange(t, k.drain(), 0, messages)
			c.remove("other")
		})
	}
}

func TestDeletedQueuesAreForgotten(t *testing.T) {
	churn := func(t *testing.T, r *rig, c *client, p post) {
		var deleted []weak.Pointer[queue.Queue]
		for range 50 {
			c.declare("brief", p.Persistent, nil)
			k := c.consume("brief", 0, nil)
			c.publish("", "brief", p)
			r.rest()
			k.drain()
			deleted = append(deleted, weak.Make(r.find("brief")))
			c.remove("brief")
		}
		runtime.GC()
		if kept := slices.DeleteFunc(deleted, func(q weak.Pointer[queue.Queue]) bool { return q.Value() == nil }); len(kept) > 25 {
			t.Errorf("%d of 50 deleted queues are still in memory", len(kept))
		}
	}
	t.Run("in full memory", func(t *testing.T) {
		whileCrammed(t, func(t *testing.T, r *rig, c *client) { churn(t, r, c, post{size: 100 << 10}) })
	})
	t.Run("before the log rolls", func(t *testing.T) {
		withRig(t, roomy, func(t *testing.T, r *rig) {
			churn(t, r, r.clients[0], post{Traits: message.Traits{Persistent: true}})
		})
	})
}

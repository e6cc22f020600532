package shard

import (
	"cmp"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// A session's consumers share sessionWindowBytes of deliveries that may be on
// their way, but each gets at least smallestWindowBytes. One starts with no more
// than firstWindowBytes, since many others may be about to follow it.
const (
	sessionWindowBytes  = 1 << 20
	firstWindowBytes    = 64 << 10
	smallestWindowBytes = 4 << 10
)

// A Receiver is the protocol's end of a consumer.
type Receiver interface {
	// Deliver sends messages to the client. Unless its consumer is NoAck, the receiver
	// settles each exactly once. A queue is at work during the call, so the receiver
	// does not settle, publish, ask or close in it, and keeps no hold of the slice.
	Deliver(deliveries []queue.Delivery)
	// Ended says that the queue was deleted, or cannot read its next message. Nothing follows it.
	Ended()
}

// A ConsumerSpec says how a consumer wants its messages.
type ConsumerSpec struct {
	Queue     string
	Exclusive bool
	Prefetch  int
	Shared    *queue.SharedLimit
	NoAck     bool
	Args      field.Table
	// Metered has it get only what [Consumer.Allow] says.
	Metered bool
}

// A Seat names a consumer among those of a cluster.
type Seat struct {
	Node   link.NodeID
	Number uint64
}

// A Consumer joins a queue to a receiver, which may be on different shards.
type Consumer struct {
	queue *meta.Queue
	noAck bool
	name  Seat
	_     ring.Pad // both shards read what is above

	// The queue's shard's.
	seat        queue.Consumer
	far         *farSeat // if it is behind a gateway; a getter's never changes
	destination int      // the session's shard
	detained    []command
	_           ring.Pad

	ackTimeout  time.Duration // its own
	session     *Session
	receiver    Receiver // nil when it wants no more
	windowBytes int
	owedBytes   int // delivered, and not yet credited again
	starved     bool
	syncs       bool // it is in its session's unsyncedAfar
}

// NewConsumer returns a consumer that has yet to [Consumer.Subscribe].
func (se *Session) NewConsumer(spec ConsumerSpec, receiver Receiver) (*Consumer, error) {
	q, err := se.vhost.Queue(spec.Queue, se.owner)
	if err != nil {
		return nil, err
	}
	seat := queue.Consumer{Prefetch: spec.Prefetch, Shared: spec.Shared, Exclusive: spec.Exclusive, Metered: spec.Metered}
	ackTimeout, err := q.Seat(&seat, spec.NoAck, spec.Args)
	if err != nil {
		return nil, err
	}
	c := se.newConsumer(q)
	c.receiver, c.noAck, c.seat, c.ackTimeout = receiver, spec.NoAck, seat, ackTimeout
	if se.consumers == nil {
		se.consumers = map[*Consumer]struct{}{}
	}
	se.consumers[c] = struct{}{}
	c.windowBytes = min(se.window(), firstWindowBytes)
	c.seat.Owner, c.seat.WindowBytes = c, c.windowBytes
	c.direct(se.shard.id)
	return c, nil
}

// AckTimeout returns how long the consumer may keep a delivery from now on, or zero for the broker's setting.
func (c *Consumer) AckTimeout() time.Duration {
	return cmp.Or(c.ackTimeout, c.queue.Behaviour().AckTimeout)
}

func (se *Session) window() int {
	return max(sessionWindowBytes/len(se.consumers), smallestWindowBytes)
}

// Subscribe starts the deliveries, which follow the answer. If it fails, the
// caller abandons the consumer.
func (c *Consumer) Subscribe(then func(error)) {
	c.session.ask(opSubscribe, c.queue, &request{consumer: c, then: func(r *request) { then(r.err) }})
}

// Cancel stops the deliveries. Those on their way precede the answer.
func (c *Consumer) Cancel(then func()) {
	c.withdraw(func() {
		c.detach()
		then()
	})
}

// Abandon makes the deliveries that are due on this shard, and no more. Those on their way go back to the queue.
func (c *Consumer) Abandon() {
	c.session.shard.takeIn() // while it still has a receiver
	c.detach()
	c.withdraw(func() {})
}

// withdraw takes the consumer from its queue. One with a single active consumer is paused until the session
// has put back what it does at once or in then, or the successor could get newer messages before those.
func (c *Consumer) withdraw(then func()) {
	se, q := c.session, c.queue
	holds := q.Behaviour().SingleActiveConsumer
	if holds {
		se.waits++
		se.tellAnywhere(q.Shard, &command{op: opPause, queue: q})
	}
	se.ask(opCancel, q, &request{consumer: c, always: func(*request) {
		if !se.closed {
			then()
		}
		if !holds {
			return
		}
		// What was on its way has gone back. By the next turn, the rest is among the session's chores.
		se.shard.Post(func() {
			se.Gradually(0, func() bool {
				se.tellAnywhere(q.Shard, &command{op: opUnpause, queue: q})
				return false
			})
			se.stopWaiting()
		})
	}})
}

func (c *Consumer) detach() {
	if c.receiver != nil {
		c.receiver = nil
		delete(c.session.consumers, c)
	}
}

func (c *Consumer) end() {
	if receiver := c.receiver; receiver != nil {
		c.detach()
		receiver.Ended()
	}
}

func (c *Consumer) receiveFromAfar(deliveries []queue.Delivery) {
	bytes := 0
	for i := range deliveries {
		bytes += deliveries[i].Message.Size()
	}
	if c.receiver == nil {
		for _, d := range deliveries {
			c.Settle(d.Slot, queue.Unsent)
		}
	} else if c.receive(deliveries, bytes); c.noAck {
		for _, d := range deliveries {
			c.Sent(d.Slot)
		}
	}
}

func (c *Consumer) receive(deliveries []queue.Delivery, bytes int) {
	c.owedBytes += bytes
	c.session.shard.throughput.Delivered += uint64(len(deliveries))
	c.session.vote(c.queue.Shard, len(deliveries))
	c.receiver.Deliver(deliveries)
	switch {
	case c.owedBytes < c.windowBytes/4 || c.starved:
	case c.session.client.Congested():
		c.starved, c.session.starved = true, append(c.session.starved, c)
	default:
		c.replenish()
	}
}

// replenish gives back what was used of the window, and resizes it to the consumer's share.
func (c *Consumer) replenish() {
	window := c.session.window()
	bytes := c.owedBytes + window - c.windowBytes
	c.owedBytes, c.windowBytes = 0, window
	c.credit(bytes)
}

func (c *Consumer) credit(bytes int) {
	c.session.shard.send(c.queue.Shard, &command{op: opCredit, queue: c.queue, party: c, number: int64(bytes)})
}

// Nudge tells the queue that the consumer's shared limit has room again.
func (c *Consumer) Nudge() { c.credit(0) }

// Drained says that the client is no longer congested.
func (se *Session) Drained() {
	for _, c := range se.starved {
		if c.starved = false; c.receiver != nil {
			c.replenish()
		}
	}
	clear(se.starved)
	se.starved = se.starved[:0]
}

// Settle ends a delivery as the client asked.
func (c *Consumer) Settle(slot uint32, outcome queue.Outcome) {
	if outcome >= queue.Requeued && c.session.chores != nil {
		c.session.pauseForChore(c.queue)
	}
	if s := c.session.shard; c.queue.Shard == s.id {
		s.takeIn()
		if c.settle(slot, outcome); c.far != nil {
			c.session.unfenced.add(s.id)
		}
	} else {
		c.session.tell(c.queue.Shard, &command{op: opSettle, queue: c.queue, party: c, slot: slot, outcome: outcome})
	}
}

// settle runs on the queue's shard.
func (c *Consumer) settle(slot uint32, outcome queue.Outcome) {
	if c.far != nil {
		c.far.settle(slot, outcome)
	} else {
		c.queue.Contents.Settle(&c.seat, slot, outcome)
	}
}

// SyncAtCommit has [Session.Commit] wait until what the consumer has settled is durable.
func (c *Consumer) SyncAtCommit() {
	switch se := c.session; {
	case !se.shard.group.isAfar(c.queue):
		se.unsynced.add(c.queue.Shard)
	case !c.syncs:
		c.syncs, se.unsyncedAfar = true, append(se.unsyncedAfar, c)
	}
}

// Sent ends a delivery that needs no acknowledgement. [Session.Fence] does not
// wait for it, or a busy consumer would keep its session from ever being quiet.
func (c *Consumer) Sent(slot uint32) {
	c.session.shard.send(c.queue.Shard, &command{op: opSettle, queue: c.queue, party: c, slot: slot, outcome: queue.Sent})
}

// Get takes one message from a queue, and gives the consumer to settle it with
// and what the queue has left. The delivery has no message if the queue was empty.
func (se *Session) Get(name string, then func(*Consumer, queue.Delivery, Status, error)) {
	q, err := se.vhost.Queue(name, se.owner)
	if err != nil {
		then(nil, queue.Delivery{}, Status{}, err)
		return
	}
	// One consumer serves a run of gets from the same queue.
	if se.getter == nil || se.getter.queue != q || se.getter.far == nil && se.shard.group.isAfar(q) {
		se.getter = se.newConsumer(q)
	}
	se.ask(opGet, q, &request{consumer: se.getter, then: func(r *request) { then(r.consumer, r.delivery, r.status, r.err) }})
}

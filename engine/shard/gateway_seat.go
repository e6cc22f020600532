package shard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// A farSeat is what a gateway knows of a consumer: enough to subscribe it again in another
// tunnel. It belongs to the queue's shard, as the seat does, whose window it keeps current.
type farSeat struct {
	consumer *Consumer
	gateway  *gateway // from its first request on
	number   uint64

	active    bool // it has been told that it is subscribed
	cancelled bool
	tunnel    *tunnel // that knows of it
	// waiting are deliveries beyond its limits: a shared one that was set while they were on their
	// way, and the prefetch, of which the deliveries from an earlier tunnel still have their part.
	waiting   ring.Deque[queue.Delivery]
	due       bool // they are about to be looked at
	unsettled int
	claim

	allowed, received uint64
	receivedBefore    uint64 // this tunnel

	settledIn  *tunnel // since the last sync
	lostSettle bool
}

// A farDelivery is the gateway's copy of a message that the stand-in holds in a slot.
type farDelivery struct {
	message message.Ref
	tunnel  *tunnel
	slot    uint32
}

// newConsumer returns one for the way by which its queue is now reached.
func (se *Session) newConsumer(q *meta.Queue) *Consumer {
	s := se.shard
	c := &Consumer{queue: q, session: se, name: Seat{s.group.State.Self, s.newNumber()}}
	if s.group.isAfar(q) {
		c.far = &farSeat{consumer: c, number: c.name.Number}
	}
	return c
}

// moveAfar gives a seat at the gateway to a consumer that was made before its queue was replicated.
// The deliveries that it has from the contents are still settled there: their slots are no spare ones.
func (s *Shard) moveAfar(c *Consumer) *farSeat {
	f := &farSeat{consumer: c, gateway: s.openGateway(c.queue), number: c.name.Number}
	f.unsettled, f.received, f.allowed = c.seat.Progress()
	c.far = f
	return f
}

// carryOn has such a consumer follow the next leader, now that the contents have ended it.
func (s *Shard) carryOn(c *Consumer) {
	f := s.moveAfar(c)
	f.active, f.lostSettle = true, c.queue.Contents.Replica().InDoubt()
	g := f.gateway
	if g.seats[f.number] = f; g.isOpen() {
		g.reseatOne(f)
	} else {
		g.seek()
	}
}

func (f *farSeat) credit(bytes int) {
	if f.consumer.seat.WindowBytes += bytes; f.isSeated() {
		f.tunnel.record(recCredit, f.number, uint64(bytes), bit(f.isLimited()))
		f.handOutLater()
		f.grant()
	}
}

func (f *farSeat) allow(total uint64) {
	if f.allowed = total; f.isSeated() {
		f.sendAllowed()
	}
}

func (f *farSeat) isSeated() bool { return f.tunnel != nil && f.tunnel == f.gateway.tunnel }

func (f *farSeat) sendAllowed() {
	f.tunnel.record(recAllow, f.number, f.allowed-min(f.allowed, f.receivedBefore))
}

// serve takes a client's request.
func (g *gateway) serve(verb op, r *request) {
	if c := r.consumer; c != nil {
		c.far.gateway = g
	}
	switch {
	case verb == opSubscribe:
		g.seats[r.consumer.far.number] = r.consumer.far
		g.ask(verb, r, nil)
	case verb == opCancel:
		f := r.consumer.far
		if f.cancelled = true; f.isSeated() {
			// Not behind publishes, which may have to wait for as long as this consumer has messages.
			g.tunnel.request(errand{verb: verb, request: r, then: func(error) { g.cancelled(f, r) }})
		} else {
			g.cancelled(f, r)
		}
	case verb == opSync:
		g.ask(verb, r, func(err error) {
			r.consumer.far.settledIn, r.consumer.far.lostSettle = nil, false
			g.shard.reply(r, err)
		})
	case verb == opDelete && !r.ifEmpty && !r.ifUnused && g.queue.Placement().Replicated && !g.shard.group.mayReach(g.queue):
		// A queue that has lost its majority for good could not be deleted otherwise.
		g.shard.deleteQueue(g.queue, func(_ bool, err error) { g.shard.reply(r, err) })
	default:
		g.ask(verb, r, nil)
	}
}

func (g *gateway) cancelled(f *farSeat, r *request) {
	g.unseat(f)
	g.shard.reply(r, nil)
}

// prepare comes before a request about a consumer, and reports whether that is to be sent.
func (t *tunnel) prepare(verb op, f *farSeat) bool {
	switch verb {
	case opGet:
		return true
	case opSync:
		return !f.lostSettle && cmp.Or(f.settledIn, t) == t
	case opSubscribe:
		if t.gateway.seats[f.number] == nil || f.cancelled {
			return false
		}
		f.tunnel, f.receivedBefore = t, f.received
		t.record(recSeat, f.number)
		prefetch := f.consumer.seat.Prefetch
		if f.consumer.noAck {
			prefetch = mostInFlight
		}
		t.seat(&f.consumer.seat, prefetch, f.isLimited())
		f.sendAllowed()
		return true
	default:
		return f.tunnel == t
	}
}

// moot returns the answer to a request that was not sent.
func (f *farSeat) moot(verb op) error {
	if verb != opSync {
		return nil
	}
	return meta.Errorf(meta.PreconditionFailed, "acknowledgements may not have reached %s, which would deliver those messages again", f.consumer.queue)
}

// subscribed notes where in a stream the consumer has started, if that depends on when it did.
func (f *farSeat) subscribed(offset int64) {
	if c := f.consumer.seat.Cursor; c != nil && (c.Origin == queue.AtNext || c.Origin == queue.AtLast) {
		c.Origin, c.Start = queue.AtOffset, offset
	}
	f.active = true
}

// keep returns a delivery with a slot of the gateway's in place of the stand-in's.
func (t *tunnel) keep(d queue.Delivery) queue.Delivery {
	d.Slot = queue.SpareSlot(t.gateway.deliveries.Add(farDelivery{d.Message, t, d.Slot}))
	return d
}

func (t *tunnel) receiveDeliveries(r *reader) {
	g := t.gateway
	f := g.seats[r.number()]
	for n := r.upTo(queue.BatchSize); n > 0; n-- {
		switch d := r.delivery(t.from.heap); {
		case r.err != nil:
			return
		case f == nil:
			g.settle(t.keep(d).Slot, queue.Unsent)
		default:
			f.waiting.Push(t.keep(d))
			f.consumer.seat.WindowBytes -= d.Message.Size()
			f.received++
		}
	}
	if f != nil {
		f.handOut()
	}
}

// handOut delivers what waits, as far as the consumer's limits allow.
func (f *farSeat) handOut() {
	s, c := f.gateway.shard, f.consumer
	for more := true; more; {
		run := s.remote.deliveries[:0]
		for len(run) < cap(run) && f.waiting.Len() > 0 && (c.seat.Prefetch == 0 || f.unsettled < c.seat.Prefetch) && f.takePlace(f.waiting.At(0)) {
			run, f.unsettled = append(run, f.waiting.Pop()), f.unsettled+1
		}
		if more = len(run) == cap(run); len(run) == 0 {
			return
		}
		if cursor := c.seat.Cursor; cursor != nil {
			cursor.Origin, cursor.Start = queue.AtOffset, run[len(run)-1].Number+1
		}
		if c.destination == s.id {
			c.receiveFromAfar(run)
		} else {
			s.forwardAll(c, run)
		}
	}
}

// handOutLater is for calls from the consumer's protocol, which is not ready for deliveries in them.
func (f *farSeat) handOutLater() {
	if f.waiting.Len() > 0 && !f.due {
		f.due = true
		f.gateway.shard.Post(func() {
			f.due = false
			f.handOut()
		})
	}
}

func (f *farSeat) settle(slot uint32, outcome queue.Outcome) {
	g, c := f.gateway, f.consumer
	var sentIn *tunnel
	if queue.IsSpare(slot) {
		sentIn = g.settle(slot, outcome)
	} else {
		c.queue.Contents.Settle(&c.seat, slot, outcome)
	}
	f.unsettled--
	f.handOutLater()
	if outcome == queue.Sent || outcome == queue.Unsent || g.closed {
		return
	}
	f.lostSettle = f.lostSettle || sentIn == nil || cmp.Or(f.settledIn, sentIn) != sentIn
	f.settledIn = sentIn
	g.mark(c.session)
}

// settle returns the tunnel that it has told, or nil: a broken one's deliveries have been requeued.
func (g *gateway) settle(slot uint32, outcome queue.Outcome) *tunnel {
	d := g.deliveries.Take(queue.SpareIndex(slot))
	if g.shard.Release(d.message); d.tunnel != g.tunnel {
		return nil
	}
	d.tunnel.record(recSettle, uint64(d.slot), uint64(outcome))
	return d.tunnel
}

func (g *gateway) amend(slot uint32, with Amendment) {
	if d := g.deliveries.At(queue.SpareIndex(slot)); d.tunnel == g.tunnel {
		d.tunnel.record(recAmend, uint64(d.slot))
		d.tunnel.bytes(with(d.message.Properties()))
	}
}

// pause counts one more pause, or one fewer. One from before there was a gateway was not counted.
func (g *gateway) pause(more bool) {
	if g.pauses = max(g.pauses-1+2*int(bit(more)), 0); g.isOpen() {
		g.tunnel.record(recPause, bit(g.pauses > 0))
	}
}

// unseat forgets a consumer, and gives back what it has not seen.
func (g *gateway) unseat(f *farSeat) {
	g.giveBack(f)
	f.tunnel = nil
	delete(g.seats, f.number)
}

func (g *gateway) giveBack(f *farSeat) {
	f.endClaim()
	for f.waiting.Len() > 0 {
		d := f.waiting.Pop()
		f.consumer.seat.WindowBytes += d.Message.Size()
		f.received--
		g.settle(d.Slot, queue.Unsent)
	}
}

// end tells a consumer, if it is still one, that it gets no more.
func (g *gateway) end(f *farSeat) {
	if f != nil && g.seats[f.number] == f {
		g.unseat(f)
		g.shard.forward(f.consumer, &command{op: opEnded, party: f.consumer})
	}
}

// activeSeats returns them in the order that they subscribed.
func (g *gateway) activeSeats() (seats []*farSeat) {
	for _, number := range slices.Sorted(maps.Keys(g.seats)) {
		if f := g.seats[number]; f.active {
			seats = append(seats, f)
		}
	}
	return seats
}

func (g *gateway) endSeats() {
	for _, f := range g.activeSeats() {
		g.end(f)
	}
}

// loseSeats follows the end of a tunnel. Only a replicated queue will soon be served again.
func (g *gateway) loseSeats(how ending) {
	for _, f := range g.seats {
		g.giveBack(f)
	}
	if g.closed || how == broken && !g.queue.Placement().Replicated {
		g.endSeats()
	}
}

// reseat subscribes the consumers in a new tunnel.
func (g *gateway) reseat() {
	for _, f := range g.activeSeats() {
		g.reseatOne(f)
	}
}

func (g *gateway) reseatOne(f *farSeat) {
	g.tunnel.request(errand{verb: opSubscribe, request: &request{consumer: f.consumer}, reseats: true, then: func(err error) {
		if err != nil {
			g.shard.forward(f.consumer, &command{op: opEnded, party: f.consumer})
		}
	}})
}

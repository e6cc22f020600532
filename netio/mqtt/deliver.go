package mqtt

import (
	"time"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// sending is the way of messages from the queues to the client.
type sending struct {
	mostPacketBytes int
	mostAliases     int
	aliases         map[string]uint16

	// window is how many flights there may be, beside those that await their queue.
	window  int
	flights flights
	// waiting has the deliveries that await room in the window, and admitted those that
	// have their identifiers and await the record that says so. Both are in order.
	waiting, admitted ring.Deque[parcel]
	// done has the deliveries that are to be settled when their queue is not at work.
	done []parcel
	// had has, with the rounds of their flights, the nonces of the messages that may yet be repeated.
	had map[uint64]uint64
	resumption
}

// A parcel is a delivery that the connection holds.
type parcel struct {
	queue.Delivery
	from    *source
	round   uint64
	id      uint16
	qos     uint8
	again   bool // an earlier connection may have sent it, with that identifier
	waited  bool
	outcome queue.Outcome
}

// Deliver implements [shard.Receiver].
func (s *source) Deliver(deliveries []queue.Delivery) {
	c, out := s.c, &s.c.sending
	var sh shipment
	for i := range deliveries {
		switch d := &deliveries[i]; {
		case s.qos == 0:
			if s.prepare(&sh, d); sh.wanted {
				c.write(&sh, d)
			}
		case out.waiting.Len() > 0 || !c.admit(&sh, &parcel{Delivery: *d, from: s}):
			out.waiting.Push(parcel{Delivery: *d, from: s, waited: true})
		}
	}
}

// admit starts a delivery that must be settled, and reports whether the window had room for it.
func (c *connection) admit(sh *shipment, p *parcel) bool {
	out := &c.sending
	p.from.prepare(sh, &p.Delivery)
	f := c.resumedFlight(sh, p)
	if outcome, dropped := c.screen(sh, p); f == nil && dropped {
		c.finishParcel(p, outcome)
		c.noteReturn(p)
		return true
	}
	if sh.QoS > 0 && (out.flights.count-len(out.returning) >= out.window || f == nil && out.flights.isFull()) {
		return false
	}
	switch {
	case f != nil:
		delete(out.returning, f.nonce)
		f.stage, p.again = awaitingRec, true
	case sh.QoS == 1:
		former := out.formerID(p)
		f = out.flights.add(former, awaitingAck)
		p.again = f.id == former
	case sh.QoS == 2:
		f = out.flights.add(0, awaitingRec)
		f.nonce = sh.native.Nonce
		p.round = c.noteHad(f, p.from)
	}
	if p.qos = sh.QoS; f != nil {
		f.from, f.slot, p.id = p.from, p.Slot, f.id
	}
	if p.round > 0 || out.admitted.Len() > 0 {
		out.admitted.Push(*p)
	} else {
		c.ship(sh, p)
	}
	c.noteReturn(p)
	return true
}

// screen finds out whether a message is not to be sent after all.
func (c *connection) screen(sh *shipment, p *parcel) (outcome queue.Outcome, dropped bool) {
	if p.waited && sh.native.Expires && sh.native.Deadline() <= c.Shard.Now()/int64(time.Millisecond) {
		return queue.Lapsed, true
	}
	return queue.Sent, !sh.wanted || c.isRepeat(sh)
}

// ship writes a delivery that has been admitted.
func (c *connection) ship(sh *shipment, p *parcel) {
	if sh.ID, sh.Dup = p.id, p.again; sh.QoS != p.qos { // its subscription has changed meanwhile
		sh.QoS, sh.from = p.qos, nil
	}
	switch written := c.write(sh, &p.Delivery); {
	case !written:
		if p.qos > 0 {
			c.sending.flights.remove(c.sending.flights.find(p.id))
		}
		c.finishParcel(p, queue.Rejected)
	case p.qos == 0:
		c.finishParcel(p, queue.Sent)
	default:
		c.sending.flights.find(p.id).shipped = true
	}
}

func (c *connection) finishParcel(p *parcel, outcome queue.Outcome) {
	p.outcome = outcome
	c.sending.done = append(c.sending.done, *p)
	c.Conn.WantFlush()
}

// sendWaiting writes what has been held back and no longer need be.
func (c *connection) sendWaiting() {
	out := &c.sending
	var sh shipment
	for c.phase == running && out.admitted.Len() > 0 && out.admitted.At(0).round <= c.saving.done {
		p := out.admitted.Pop()
		p.from.prepare(&sh, &p.Delivery)
		c.ship(&sh, &p)
	}
	for c.phase == running && out.waiting.Len() > 0 && c.admit(&sh, out.waiting.At(0)) {
		out.waiting.Pop()
	}
}

// settleDone reports whether there was anything to settle. That can bring more deliveries.
func (c *connection) settleDone() bool {
	out := &c.sending
	for i := 0; i < len(out.done); i++ {
		if p := out.done[i]; p.outcome == queue.Sent {
			p.from.consumer.Sent(p.Slot)
		} else {
			p.from.consumer.Settle(p.Slot, p.outcome)
		}
	}
	settled := len(out.done) > 0
	clear(out.done)
	out.done = out.done[:0]
	return settled
}

// acknowledge takes a PUBACK, PUBREC or PUBCOMP. As in RabbitMQ, one that answers nothing is ignored.
func (c *connection) acknowledge(t mqtt.Type, id uint16, reason mqtt.Reason) {
	out := &c.sending
	f := out.flights.find(id)
	var stage stage
	if f != nil && f.shipped {
		stage = f.stage
	}
	switch {
	case t == mqtt.TypePubAck && stage == awaitingAck, t == mqtt.TypePubRec && stage == awaitingRec && reason.Failed():
		from, slot, outcome := f.from, f.slot, queue.Accepted
		if out.flights.remove(f); reason.Failed() {
			outcome = queue.Rejected
		}
		c.traffic.Acknowledged++
		from.consumer.Settle(slot, outcome)
	case t == mqtt.TypePubRec && stage == awaitingRec:
		// The PUBREL waits until no crash can bring the message back, since the client then forgets it.
		if f.stage, f.round = awaitingComp, c.remember(); c.durable {
			c.saving.settled = f.from
		}
		c.answer(answer{kind: mqtt.TypePubRel, id: id, round: f.round})
		c.traffic.Acknowledged++
		f.from.consumer.Settle(f.slot, queue.Accepted)
	case t == mqtt.TypePubRec && stage == awaitingComp:
		c.answer(answer{kind: mqtt.TypePubRel, id: id, round: f.round})
	case t == mqtt.TypePubRec && f == nil && !reason.Failed():
		c.answer(answer{kind: mqtt.TypePubRel, id: id, reason: mqtt.PacketIDNotFound})
	case t == mqtt.TypePubComp && stage == awaitingComp:
		out.flights.remove(f)
		c.remember()
	}
	if out.waiting.Len() > 0 {
		c.Conn.WantFlush()
	}
}

// stopSending gives the queues back what the client has not taken. It is not counted against a
// delivery limit, since a client that loses its connection has not failed to handle a message.
func (c *connection) stopSending() {
	out := &c.sending
	c.Shard.Stop(&c.replaying.timer)
	c.replaying.unfinished = nil
	for _, s := range c.sources {
		if s.consumer != nil {
			s.consumer.Abandon()
		}
	}
	for out.waiting.Len() > 0 {
		c.finishParcel(new(out.waiting.Pop()), queue.Unsent)
	}
	for out.admitted.Len() > 0 {
		p := out.admitted.Pop()
		if p.again {
			continue
		}
		if f := out.flights.find(p.id); f != nil {
			delete(out.had, f.nonce&^repeatBit)
			out.flights.remove(f)
		}
		c.finishParcel(&p, queue.Unsent)
	}
	for _, f := range out.flights.inOrder() {
		if f.stage == awaitingAck || f.stage == awaitingRec {
			c.finishParcel(&parcel{Delivery: queue.Delivery{Slot: f.slot}, from: f.from}, queue.Unsent)
		}
	}
	c.settleDone()
}

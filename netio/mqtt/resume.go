package mqtt

import (
	"slices"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// sent is a flight in a session's record.
type sent struct {
	ID uint16 `json:"id"`
	// Nonce is that of its message, if it has QoS 2 and may still be in the queue.
	Nonce uint64 `json:"nonce,omitempty"`
	// Released says that it has QoS 2 and its message has left the queue.
	Released bool `json:"released,omitempty"`
}

// resumption gives the messages that a queue delivers again the identifiers that they had.
type resumption struct {
	// resumed is the record's flights, and from the CONNACK on those of QoS 1. Their messages come again in that order.
	resumed []sent
	// returning has the identifier of each flight that awaits its queue, by nonce.
	returning map[uint64]uint16
	// backlog is how many more messages can come again, of those that the queue had at the CONNACK.
	backlog int
}

// unfinished returns the flights for the record.
func (c *connection) unfinished() (all []sent) {
	for _, f := range c.sending.flights.inOrder() {
		switch {
		case f.stage == awaitingComp && f.round <= c.saving.synced:
			all = append(all, sent{ID: f.id, Released: true})
		case f.stage == awaitingRec && f.round > c.saving.synced: // a crash could still take its message from the queue
		case f.stage != awaitingAck || !f.from.isShared:
			all = append(all, sent{ID: f.id, Nonce: f.nonce})
		}
	}
	return append(all, c.sending.resumed...)
}

// isSettling reports whether the record has yet to learn that a message has left its queue.
func (c *connection) isSettling() bool {
	return slices.ContainsFunc(c.sending.flights.places, func(f flight) bool { return f.stage == awaitingComp && f.round > c.saving.synced })
}

// resumeSending takes up the flights in the record.
func (c *connection) resumeSending() {
	out := &c.sending
	out.resumed = slices.DeleteFunc(out.resumed, func(s sent) bool {
		switch {
		case s.Released:
			c.releaseAgain(out.flights.add(s.ID, awaitingComp))
		case s.Nonce != 0:
			if out.returning == nil {
				out.returning = map[uint64]uint16{}
			}
			out.flights.add(s.ID, awaitingQueue).nonce, out.returning[s.Nonce] = s.Nonce, s.ID
		default:
			return false
		}
		return true
	})
	if len(out.returning) > 0 {
		c.Session.InspectQueue(c.ownQueues()[1], func(status shard.Status, _ error) {
			if out.backlog = status.Messages; out.backlog == 0 {
				c.giveUpReturning()
			}
		})
	}
}

func (c *connection) releaseAgain(f *flight) {
	f.stage, f.shipped = awaitingComp, true
	c.answer(answer{kind: mqtt.TypePubRel, id: f.id})
}

// giveUpReturning ends the flights whose messages have expired, or were settled just
// before a crash. The client may hold their identifiers, and must be told to let go.
func (c *connection) giveUpReturning() {
	out := &c.sending
	out.returning = nil
	for _, f := range out.flights.inOrder() {
		if f.stage == awaitingQueue {
			c.releaseAgain(f)
		}
	}
}

// resumedFlight returns the flight of QoS 2 that a message had on an earlier connection, if it had one.
func (c *connection) resumedFlight(sh *shipment, p *parcel) *flight {
	out := &c.sending
	if len(out.returning) == 0 || p.from.isShared {
		return nil
	}
	if id, known := out.returning[sh.native.Nonce]; known && sh.native.QoS == 2 {
		sh.QoS = 2
		return out.flights.find(id)
	}
	// A quorum queue can put an urgent message before those that come again.
	if p.Flags&queue.Redelivered == 0 && p.Message.Traits().Priority == 0 {
		c.giveUpReturning()
	}
	return nil
}

// noteReturn follows the admission of a delivery. Once all that could has come again, the flights that still wait never will.
func (c *connection) noteReturn(p *parcel) {
	if out := &c.sending; len(out.returning) > 0 && !p.from.isShared && p.Flags&queue.Redelivered != 0 {
		if out.backlog--; out.backlog == 0 {
			c.giveUpReturning()
		}
	}
}

// formerID returns the identifier that a message of QoS 1 had on an earlier connection, or zero.
func (r *resumption) formerID(p *parcel) (id uint16) {
	switch {
	case len(r.resumed) == 0 || p.from.isShared:
	case p.Flags&queue.Redelivered == 0:
		r.resumed = nil
	default:
		id, r.resumed = r.resumed[0].ID, r.resumed[1:]
	}
	return id
}

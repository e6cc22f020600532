package stomp

import (
	"bytes"
	"strconv"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// acknowledge serves ACK and NACK.
func (c *connection) acknowledge() error {
	s, number, err := c.readDelivery()
	if err != nil {
		return err
	}
	tx, err := c.transactionOf()
	if err != nil {
		return err
	}
	position, found := s.unacked.Find(number)
	if !found || s.unacked.At(position).Staged {
		return meta.Errorf(meta.PreconditionFailed, "unknown delivery tag %d", number)
	}
	outcome := queue.Accepted
	if string(c.head.Command) == "NACK" {
		if outcome = queue.Rejected; c.head.Bool(stomp.Requeue, c.Settings.STOMP.NackRequeues) {
			outcome = queue.Requeued
		}
	}
	switch receipt := c.receiptID(); {
	case tx != nil:
		tx.outcomes = s.unacked.Stage(tx.outcomes, position, s.cumulative, outcome)
		c.answer(receipt, false)
	case receipt != nil:
		c.commitNow(&transaction{outcomes: s.unacked.Stage(nil, position, s.cumulative, outcome)}, bytes.Clone(receipt))
	case !s.cumulative || position == 0:
		c.settle(s.unacked.Take(position), outcome)
	case outcome == queue.Requeued || len(c.transactions) > 0 || !c.Session.Affords(shard.SettleWork(outcome)*shard.Work(position)):
		s.unacked.Sweep(number, outcome, c.settle, func() {})
	default:
		for s.unacked.HasUpTo(number) {
			c.settle(s.unacked.Take(0), outcome)
		}
	}
	return nil
}

func (c *connection) settle(r front.Receipt, outcome queue.Outcome) {
	if r.From.Settle(r.Slot, outcome); outcome == queue.Accepted {
		c.traffic.Acknowledged++
	}
}

// readDelivery returns the subscription and the number of the delivery that the frame names.
func (c *connection) readDelivery() (*subscription, uint64, error) {
	header := stomp.MessageID
	if c.version == stomp.V12 {
		header = stomp.ID
	}
	id, ok := c.head.Get(header)
	if !ok {
		return nil, 0, stomp.Errorf("Missing header", "%q must include the %q header\n", c.head.Command, header)
	}
	// The tag may have the separator in it, so the id is read from its end.
	numberAt := bytes.LastIndexByte(id, idSeparator[0]) + 1
	tagSize := numberAt - len(c.sessionID) - 2*len(idSeparator)
	number, err := strconv.Atoi(string(id[numberAt:]))
	if err != nil || tagSize < 0 || string(id[tagSize+len(idSeparator):][:len(c.sessionID)]) != c.sessionID {
		return nil, 0, stomp.Errorf("Invalid header", "%q must include a valid %q header\n", c.head.Command, header)
	}
	if c.recent == nil || c.recent.tag != string(id[:tagSize]) {
		if c.recent = c.subscriptions[string(id[:tagSize])]; c.recent == nil {
			return nil, 0, stomp.Errorf("Subscription not found", "Message with id %q has no subscription", id)
		}
	}
	return c.recent, uint64(number), nil
}

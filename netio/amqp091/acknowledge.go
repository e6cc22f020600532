package amqp091

import (
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// acknowledge serves basic.ack, basic.nack and basic.reject.
func (ch *channel) acknowledge(method wire091.Method, args []byte) error {
	tag, bits, err := wire091.ReadSettle(args)
	if err != nil {
		return err
	}
	multiple, outcome := bits.Has(0) && method != wire091.BasicReject, queue.Rejected
	switch {
	case method == wire091.BasicAck:
		outcome = queue.Accepted
	case method == wire091.BasicNack && bits.Has(1), method == wire091.BasicReject && bits.Has(0):
		outcome = queue.Requeued
	}
	position, found := ch.unacked.Find(tag)
	switch all := multiple && tag == 0; {
	case all && ch.tx != nil:
		if n := ch.unacked.After(ch.lastTag); n > 0 {
			ch.tx.outcomes = ch.unacked.Stage(ch.tx.outcomes, n-1, true, outcome)
		}
	case all:
		ch.settleAll(outcome)
	case !found || ch.unacked.At(position).Staged:
		return exceptionf(wire091.PreconditionFailed, "unknown delivery tag %d", tag)
	case ch.tx != nil:
		ch.tx.outcomes = ch.unacked.Stage(ch.tx.outcomes, position, multiple, outcome)
	case multiple:
		ch.settleUpTo(tag, outcome)
	default:
		ch.settle(ch.unacked.Take(position), outcome)
	}
	return nil
}

func (ch *channel) settleAll(outcome queue.Outcome) { ch.settleUpTo(ch.lastTag, outcome) }

func (ch *channel) settleUpTo(tag uint64, outcome queue.Outcome) {
	work := shard.SettleWork(outcome)
	switch {
	case !ch.unacked.HasUpTo(tag):
	case outcome != queue.Requeued && ch.Session.Affords(work*shard.Work(min(tag-ch.unacked.At(0).Tag+1, uint64(ch.unacked.Len())))):
		for ch.settleFirst(tag, outcome) {
		}
	default:
		ch.Session.Gradually(work, func() bool { return ch.settleFirst(tag, outcome) })
	}
}

// settleFirst reports whether there was a receipt up to a tag.
func (ch *channel) settleFirst(tag uint64, outcome queue.Outcome) bool {
	found := ch.unacked.HasUpTo(tag)
	if found {
		ch.settle(ch.unacked.Take(0), outcome)
	}
	return found
}

func (ch *channel) settle(r front.Receipt, outcome queue.Outcome) {
	if r.Lapsed {
		return
	}
	if r.From.Settle(r.Slot, outcome); outcome == queue.Accepted {
		ch.traffic.Acknowledged++
	}
	if r.Counted && ch.limit.Release() && !ch.closing {
		ch.limitFreed = true
		ch.wantEndTurn()
	}
}

func (ch *channel) recover(method wire091.Method, args *wire091.Reader) error {
	requeue := args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	if !requeue {
		return exceptionf(wire091.NotImplemented, "requeue=false")
	}
	ch.unacked.Sweep(ch.lastTag, queue.Requeued, ch.settle, func() {
		if method == wire091.BasicRecover && !ch.closing {
			ch.send(ch.reply(wire091.BasicRecoverOK))
		}
	})
	return nil
}

func (ch *channel) qos(_ wire091.Method, args *wire091.Reader) error {
	size, count, global := args.Long(), int(args.Short()), args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	if size != 0 {
		return exceptionf(wire091.NotImplemented, "prefetch_size!=0 (%d)", size)
	}
	if !global || slices.Contains(ch.Settings.Quotas.DeniedFeatures, "global_qos") {
		// As in RabbitMQ, this is for consumers yet to come, and lifts the channel's own limit.
		ch.prefetch, count = count, 0
	}
	if ch.globalPrefetch = count; count > 0 && !ch.sharedLimit().Active() {
		for r := range ch.unacked.All() {
			if r.Pushed && !r.Counted && !r.Lapsed {
				r.Counted = true
				ch.limit.Count()
			}
		}
	}
	if ch.limit != nil {
		ch.limit.Set(count)
		ch.nudgeConsumers()
	}
	ch.send(ch.reply(wire091.BasicQosOK))
	return nil
}

func (ch *channel) sharedLimit() *queue.SharedLimit {
	if ch.limit == nil {
		ch.limit = new(queue.SharedLimit)
	}
	return ch.limit
}

// nudgeConsumers lets the consumers compete for the channel's limit. A map's
// random order keeps any one of them from always being first.
func (ch *channel) nudgeConsumers() {
	for _, c := range ch.consumers {
		c.Nudge()
	}
}

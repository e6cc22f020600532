package shard

import (
	"errors"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store"
)

// A Status is a queue's size when it answered.
type Status struct{ Messages, Consumers int }

// A request goes from a session to a queue's shard, which fills in the answer
// and sends it back. Whichever shard has it may touch it.
type request struct {
	shard   int
	session *Session
	then    func(*request)
	always  func(*request) // in place of then, and even if the session has closed

	consumer          *Consumer
	ifUnused, ifEmpty bool
	drain             bool // in the answer, whether that is done

	status   Status
	delivery queue.Delivery
	durable  bool // it has changed the catalog
	err      error
}

func (r *request) complete() {
	switch {
	case r.always != nil:
		r.always(r)
	case !r.session.closed && r.then != nil:
		if r.delivery.Message != 0 {
			r.session.shard.throughput.Delivered++
		}
		r.then(r)
	case r.delivery.Message != 0:
		r.consumer.Settle(r.delivery.Slot, queue.Unsent)
	}
	r.session.stopWaiting()
}

func (s *Shard) reply(r *request, err error) {
	r.err = err
	s.send(r.shard, &command{op: opReply, party: r})
}

func (s *Shard) replyWhenSynced(r *request) {
	s.unsynced.Push(syncWaiter{batch: s.disk.Barrier(), request: r})
}

// serve runs a request on the queue's shard, and replies to it, now or later.
func (s *Shard) serve(verb op, q *meta.Queue, r *request) {
	if g := s.gatewayFor(verb, q, r); g != nil {
		g.serve(verb, r)
		return
	}
	switch verb {
	case opFence:
		s.forwarder.run()
		s.fence(r)
		return
	case opDetain:
		r.consumer.direct(nowhere)
		s.reply(r, nil)
		return
	case opSync:
		s.replyWhenSafe(q, r)
		return
	}
	contents := &q.Contents
	if contents.Open(s.queues); contents.Closed() {
		s.reply(r, q.Gone())
		return
	}
	if verb != opCancel && contents.Passive() {
		s.reply(r, ErrNotLeader)
		return
	}
	if verb != opCancel {
		s.forwarder.run()
		contents.CatchUp()
		r.status = Status{contents.Len(), contents.Consumers()}
		if verb == opInspect && q.Kind == queue.Quorum && contents.SingleActiveConsumer {
			r.status.Consumers = min(r.status.Consumers, 1) // RabbitMQ leaves out those that stand by
		}
	}
	switch verb {
	case opInspect:
		contents.Renew()
		s.reply(r, nil)
	case opPurge:
		s.purge(q, r)
	case opDelete:
		s.deleteIf(q, r)
	case opGet:
		s.get(q, r)
	case opSubscribe:
		s.reply(r, subscribe(q, r.consumer))
	case opPoll:
		r.status.Messages, r.drain = contents.Available(&r.consumer.seat), r.drain && contents.Drain(&r.consumer.seat)
		s.reply(r, nil)
	default:
		if contents.Cancel(&r.consumer.seat) && q.AutoDelete && contents.Consumers() == 0 {
			s.deleteQueue(q, func(bool, error) { s.reply(r, nil) })
		} else {
			s.reply(r, nil)
		}
	}
}

// purgeTime is how long a purge waits for a full disk to have room.
const purgeTime = 5 * time.Second

var errUnsaved = meta.Errorf(meta.Exhausted, "the change is in force, but cannot be saved until the disk has room")

func (s *Shard) purge(q *meta.Queue, r *request) {
	if q.Kind == queue.Stream {
		s.reply(r, meta.Errorf(meta.NotImplemented, "queue.purge not supported by stream queues %s", q))
		return
	}
	if q.Contents.Purge(); !q.Durable || r.status.Messages == 0 && s.group.Store.Trouble() == nil {
		s.reply(r, nil)
		return
	}
	// On a full disk, the room that a purge makes is what lets it be saved. It may make too little.
	var patience clock.Timer
	answer := func(err error) {
		if s.Stop(&patience); r != nil {
			s.reply(r, err)
			r = nil
		}
	}
	patience.Fire = func() {
		if errors.Is(s.group.Store.Trouble(), store.ErrFull) {
			answer(errUnsaved)
		} else {
			s.After(&patience, purgeTime)
		}
	}
	s.After(&patience, purgeTime)
	own := s.OpenUnattended(q.VHost())
	own.waits++
	s.replyWhenSafe(q, &request{shard: s.id, session: own, always: func(synced *request) { answer(synced.err) }})
}

func (s *Shard) get(q *meta.Queue, r *request) {
	switch contents := &q.Contents; {
	case q.Kind == queue.Stream:
		s.reply(r, meta.Errorf(meta.NotImplemented, "basic.get not supported by stream queues %s", q))
	case q.Kind == queue.Quorum && contents.SingleActiveConsumer:
		s.reply(r, meta.Errorf(meta.Locked, "cannot obtain access to locked %s. basic.get operations are not supported by quorum queues with single active consumer", q))
	default:
		contents.Get(func(d queue.Delivery, err error) {
			if r.delivery, r.status.Messages = d, contents.Len(); errors.Is(err, queue.ErrHoldsTooMuch) {
				s.reply(r, meta.Errorf(meta.Exhausted, "cannot get from %s: %s", q, err))
			} else if errors.Is(err, queue.ErrPassive) {
				s.reply(r, ErrNotLeader)
			} else {
				s.reply(r, failure(err))
			}
		})
	}
}

func subscribe(q *meta.Queue, c *Consumer) error {
	if q.Contents.Subscribe(&c.seat) != nil {
		return meta.Errorf(meta.AccessRefused, "%s in exclusive use", q)
	}
	return nil
}

func (s *Shard) deleteIf(q *meta.Queue, r *request) {
	switch {
	case r.ifEmpty && r.status.Messages > 0:
		s.reply(r, meta.Errorf(meta.PreconditionFailed, "%s not empty", q))
	case r.ifUnused && r.status.Consumers > 0:
		s.reply(r, meta.Errorf(meta.PreconditionFailed, "%s in use", q))
	default:
		if r.ifEmpty {
			q.Sealed++
		}
		s.deleteQueue(q, func(durable bool, err error) {
			if r.durable = durable; r.ifEmpty {
				q.Sealed--
			}
			s.reply(r, err)
		})
	}
}

// deleteQueue closes a queue now, while what was checked of it holds. Whoever finds
// it closed issues any further command after the deletion, which may still be to come.
//
// A cluster may refuse, so there the queue stays open until the deletion is applied.
func (s *Shard) deleteQueue(q *meta.Queue, then func(durable bool, err error)) {
	if s.State().Clustered() {
		s.submit(q.Deletion(), func(_ meta.Effects, err error) {
			if q.Deleted() {
				err = nil
			}
			then(false, err)
		})
		return
	}
	// It fails only if the virtual host is gone, and the queue with it.
	weight, effects, _ := s.tryApply(q.Deletion())
	if weight == 0 {
		s.submit(q.Deletion(), func(effects meta.Effects, _ error) { then(effects.Durable, nil) })
	}
	if s.closeQueue(q); weight > 0 {
		then(effects.Durable, nil)
	}
}

func (s *Shard) closeQueue(q *meta.Queue) {
	q.Contents.Open(s.queues)
	for _, seat := range q.Contents.Close() {
		(*host)(s).Ended(seat)
	}
	if s.remote != nil && s.remote.gateways[q] != nil {
		s.remote.gateways[q].close()
	}
}

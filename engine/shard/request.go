package shard

import (
	"errors"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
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
	if verb == opCancel && r.consumer.destination == nowhere {
		s.redirect(r.consumer, r.shard) // what a handoff has detained precedes the answer too
	}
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
		s.reply(r, errNotLeader)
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
				s.reply(r, errNotLeader)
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

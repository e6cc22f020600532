package shard

import (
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

	consumer          *Consumer
	ifUnused, ifEmpty bool

	status   Status
	delivery queue.Delivery
	err      error
}

func (r *request) complete() {
	switch {
	case !r.session.closed && r.then != nil:
		r.then(r)
	case r.delivery.Message != 0:
		r.consumer.Settle(r.delivery.Slot, queue.Unsent)
	}
	r.session.stopWaiting()
}

// serve runs a request on the queue's shard.
func (s *Shard) serve(verb op, q *meta.Queue, r *request) error {
	if verb == opFence {
		return nil
	}
	contents := &q.Contents
	if contents.Closed() {
		return q.Gone()
	}
	if verb == opCancel {
		if contents.Cancel(&r.consumer.seat) && q.AutoDelete && contents.Consumers() == 0 {
			return s.deleteQueue(q)
		}
		return nil
	}

	// What the consumers are due is theirs already, as far as a client can tell.
	contents.Dispatch((*host)(s), queueTurnBytes)
	contents.DropExpired((*host)(s))
	r.status = Status{contents.Len(), contents.Consumers()}
	switch verb {
	case opPurge:
		s.discard(contents.Purge())
	case opDelete:
		if r.ifEmpty && contents.Len() > 0 {
			return meta.Errorf(meta.PreconditionFailed, "%s not empty", q)
		}
		if r.ifUnused && contents.Consumers() > 0 {
			return meta.Errorf(meta.PreconditionFailed, "%s in use", q)
		}
		return s.deleteQueue(q)
	case opGet:
		r.delivery, _ = contents.Get((*host)(s))
		r.status.Messages = contents.Len()
	case opSubscribe:
		if contents.Subscribe(&r.consumer.seat) != nil {
			return meta.Errorf(meta.AccessRefused, "%s in exclusive use", q)
		}
		// Deliveries start in Run, and so after the reply.
		s.schedule(q)
	}
	return nil
}

func (s *Shard) deleteQueue(q *meta.Queue) error {
	if err := s.state.Apply(q.Deletion()); err != nil {
		return err
	}
	seats, messages := q.Contents.Close()
	s.discard(messages)
	for _, seat := range seats {
		c := seat.Owner.(*Consumer)
		s.send(c.shard, &command{op: opEnded, party: c})
	}
	return nil
}

func (s *Shard) discard(messages *queue.Queue) {
	if messages.Len() > 0 {
		s.purged.Push(messages)
	}
}

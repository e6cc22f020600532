package shard

import (
	"errors"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store"
)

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

package shard

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// errNotLeader answers a request to a replica that does not lead its queue, or has stopped leading before it could answer.
var errNotLeader = meta.Errorf(meta.Failed, "the queue's leader has changed")

// LeaderChanged tells a queue's shard that the queue has another leader, or none.
func (s *Shard) LeaderChanged(q *meta.Queue) {
	if s.group.Network != nil {
		s.followLeader(q)
	}
}

// Queues returns what the shard's queues share, for the driver of their replicas.
func (s *Shard) Queues() *queue.Core { return s.queues }

func (s *Shard) confirmWhenCommitted(replica *queue.Replica, b *batch, which queue.Set) {
	p, numbers := b.publisher, make([]int64, 0, which.Len())
	for ; which != 0; which = which.Rest() {
		numbers = append(numbers, b.numbers[which.First()])
	}
	replica.WhenCommitted(func(committed bool) {
		for _, number := range numbers {
			s.confirm(p, number, !committed)
		}
		if p.shard == s.id {
			p.advance()
		}
	})
}

// replyWhenSafe answers once the shard's disk has all that has been done, or, if the
// request names a replicated queue, once a majority has what that queue has done.
func (s *Shard) replyWhenSafe(q *meta.Queue, r *request) {
	if q == nil || q.Contents.Replica() == nil {
		s.replyWhenSynced(r)
		return
	}
	q.Contents.Replica().WhenCommitted(func(committed bool) {
		if committed {
			s.reply(r, nil)
		} else {
			s.reply(r, errNotLeader)
		}
	})
}

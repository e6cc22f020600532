package shard

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// A Publisher numbers a stream of publishes from 1, and finds out when all
// their queues have taken them.
type Publisher struct {
	shard int
	_     ring.Pad // the queues' shards read what is above

	advanced  func()
	confirmed uint64
	pending   ring.Deque[int32] // for each publish after that, the queues yet to answer
}

// NewPublisher returns a publisher that calls advanced when [Publisher.Confirmed] has grown.
func (se *Session) NewPublisher(advanced func()) *Publisher {
	return &Publisher{shard: se.shard.id, advanced: advanced}
}

// Confirmed returns the number up to which every publish is confirmed.
func (p *Publisher) Confirmed() uint64 { return p.confirmed }

func (p *Publisher) confirm(number uint64) {
	*p.pending.At(int(number - p.confirmed - 1))--
	p.advance()
}

func (p *Publisher) advance() {
	before := p.confirmed
	for p.pending.Len() > 0 && *p.pending.At(0) == 0 {
		p.pending.Pop()
		p.confirmed++
	}
	if p.confirmed != before {
		p.advanced()
	}
}

// Route returns the queues for a message, as [meta.Router.Route] does.
func (se *Session) Route(x *meta.Exchange, keys [][]byte, headers field.Table) []*meta.Queue {
	return se.shard.router.Route(x, keys, headers)
}

// Publish gives a message to its queues, which may be none, and takes over the
// caller's reference. The publisher is nil if no confirm is wanted. The session
// is left waiting if it has outrun a queue's shard.
func (se *Session) Publish(m message.Ref, queues []*meta.Queue, p *Publisher) {
	e := queue.NewEntry(m)
	c := command{op: opEnqueue, message: m, slot: e.Size, home: e.Home, flags: e.Flags}
	if p != nil {
		p.pending.Push(int32(len(queues)))
		c.party, c.number = p, int64(p.confirmed)+int64(p.pending.Len())
	}
	switch len(queues) {
	case 0:
		if se.shard.Release(m); p != nil {
			p.advance()
		}
	case 1:
	default:
		m.Retain(len(queues) - 1)
	}
	for _, q := range queues {
		c.queue = q
		se.tell(q.Shard, &c)
		if box := se.shard.outboxes[q.Shard]; box != nil && box.overflow.Len() > 0 && se.waits == 0 {
			se.waits++
			box.stalled = append(box.stalled, se)
		}
	}
}

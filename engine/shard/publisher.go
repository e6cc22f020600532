package shard

import (
	"cmp"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// refusedBit, in a count of the queues yet to answer, says that one has refused.
const refusedBit = 1 << 31

// A Publisher gives messages to queues. If it confirms, it numbers them from 1
// and finds out, in that order, whether all their queues have taken them.
type Publisher struct {
	shard   int
	session *Session
	_       ring.Pad // the queues' shards read what is above

	answered func() // nil unless it confirms
	reported uint64
	resolved uint64
	strayed  uint64             // the last that was refused for want of a way to a queue, if it publishes letters
	pending  ring.Deque[uint32] // for each publish after resolved, the queues yet to answer
	refused  ring.Deque[uint64] // among those resolved and not reported
}

// NewPublisher returns a publisher that does not confirm.
func (se *Session) NewPublisher() *Publisher { return &Publisher{shard: se.shard.id, session: se} }

// Confirm numbers the publishes from now on, and has answered called when [Publisher.Next] has news.
func (p *Publisher) Confirm(answered func()) { p.answered = answered }

// Pending returns how many publishes have yet to be answered.
func (p *Publisher) Pending() int { return p.pending.Len() }

// Next reports the next run of publishes that have had the same answer: how
// many, which may be none, and the number of the last.
func (p *Publisher) Next() (count, last uint64, taken bool) {
	last, taken = p.resolved, true
	if p.refused.Len() > 0 {
		last = *p.refused.At(0) - 1
	}
	if last == p.reported {
		for taken = false; p.refused.Len() > 0 && *p.refused.At(0) == last+1; {
			last = p.refused.Pop()
		}
	}
	count, p.reported = last-p.reported, last
	return count, last, taken
}

func (p *Publisher) answer(number uint64, refused bool) {
	left := p.pending.At(int(number - p.resolved - 1))
	if *left--; refused {
		*left |= refusedBit
	}
}

func (p *Publisher) advance() {
	before := p.resolved
	for p.pending.Len() > 0 && *p.pending.At(0)&^refusedBit == 0 {
		if p.resolved++; p.pending.Pop() != 0 {
			p.refused.Push(p.resolved)
		}
	}
	if p.resolved != before {
		p.session.unconfirmed -= int(p.resolved - before)
		p.answered()
	}
}

// Route returns the queues for a message, as [meta.Router.Route] does.
func (se *Session) Route(x *meta.Exchange, e *meta.Envelope) ([]*meta.Queue, error) {
	s := se.shard
	last := &s.lastRoute
	if e.Again && last.envelope == e && last.exchange == x {
		return last.queues, nil
	}
	queues, err := s.router.Route(x, e)
	if last.exchange, last.envelope, last.queues = x, e, queues; err != nil {
		*last = lastRoute{}
	}
	return queues, err
}

// lastRoute is the router's last answer in this turn.
type lastRoute struct {
	exchange *meta.Exchange
	envelope *meta.Envelope
	queues   []*meta.Queue
}

// Publish gives a message to its queues, which may be none, and takes over the
// caller's reference. The session may be left waiting, then or a few messages
// later, if it has outrun one.
func (p *Publisher) Publish(m message.Ref, queues []*meta.Queue) {
	s := p.session.shard
	if p.shard != s.id {
		p.shard = s.id // the session has moved, with nothing on its way
	}
	if !p.session.forwards {
		s.throughput.Received++
	}
	var number int64
	if p.answered != nil {
		p.session.unconfirmed++
		p.pending.Push(uint32(len(queues)))
		number = int64(p.resolved) + int64(p.pending.Len())
	}
	switch len(queues) {
	case 0:
		if s.Release(m); p.answered != nil {
			p.advance()
		}
		return
	case 1:
	default:
		m.Retain(len(queues) - 1)
	}
	var b *batch
	var reached shardSet
	for _, q := range queues {
		if q.Shard != p.shard {
			p.publishAfar(m, number, q, reached.add(q.Shard))
			continue
		}
		if b == nil {
			var e *queue.Entry
			b, e = s.arrive(p, number)
			e.Fill(m)
			b.Bytes += int(e.Size)
		}
		b.aim(q)
	}
	s.takeInIfDue()
}

func (p *Publisher) publishAfar(m message.Ref, number int64, q *meta.Queue, first bool) {
	var e queue.Entry
	e.Fill(m)
	var c command // filled in place, since copying one that is new stalls the processor
	c.op, c.party, c.message, c.number, c.queue = opEnqueue, p, m, number, q
	if c.slot, c.bodySize, c.home, c.flags = e.Size, e.BodySize, e.Home, e.Flags; !first {
		c.op = opRepeat
	}
	se := p.session
	if c.isBulky() {
		se.shard.group.gauge.copied.Add(int64(e.Size))
	}
	se.tell(q.Shard, &c)
	se.vote(q.Shard, 1)
	if box := se.shard.outboxes[q.Shard]; box.overflow.Len() > 0 && se.waits == 0 {
		se.waits++
		box.stalled.Push(stalledSender{se, box.moved + uint64(box.overflow.Len())})
	}
}

// Commit runs publish, which may also settle, and gives then whether every queue
// took its messages. By then all of it that is logged is durable. The publisher
// is used for nothing else.
func (p *Publisher) Commit(publish func(), then func(taken bool, err error)) {
	se := p.session
	var failure error
	steps, taken := 1, true
	step := func() {
		if steps--; steps > 0 {
			return
		}
		if !se.closed {
			then(taken, failure)
		}
		se.stopWaiting()
	}
	se.waits++
	p.answered = func() {}
	publish()
	se.shard.takeIn()
	synced := func(r *request) {
		failure = cmp.Or(failure, r.err)
		step()
	}
	se.unsynced.drain(func(to int) {
		steps++
		se.askShard(to, opSync, nil, &request{always: synced})
	})
	for _, c := range se.unsyncedAfar {
		c.syncs, steps = false, steps+1
		se.ask(opSync, c.queue, &request{consumer: c, always: synced})
	}
	se.unsyncedAfar = nil
	p.answered = func() {
		for count, _, ok := p.Next(); count > 0; count, _, ok = p.Next() {
			taken = taken && ok
		}
		if p.Pending() == 0 {
			step()
		}
	}
	p.answered()
}

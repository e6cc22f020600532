package shard

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// batchBytes ends a batch while its messages are still in the nearest caches.
const batchBytes = 24 << 10

// A batch is one publisher's messages on their way into a shard's queues. Each queue takes
// its share in one call, and hands it to a consumer in one, so that all which is the same
// for those messages is looked up once.
type batch struct {
	queue.Batch
	publisher *Publisher
	count     int
	numbers   [queue.BatchSize]int64 // of the confirms
	confirmed queue.Set              // those that have a number
	shares    []share
}

type share struct {
	queue *meta.Queue
	which queue.Set // until the batch is sealed, this is in the queue's Arriving
}

// arrivals are a shard's batches. A confirm can lead to a publish, so one may be
// filled while another is being taken in.
type arrivals struct {
	open   *batch
	sealed ring.Deque[*batch]
	spare  []*batch
	taking bool
}

// arrive adds a message to the open batch, for the queues that [batch.aim] is then given. Those
// get it before the shard does anything else that a client could tell from it.
func (s *Shard) arrive(p *Publisher, number int64) (*batch, *queue.Entry) {
	b := s.arrivals.open
	if b.publisher != p {
		if b.count > 0 {
			s.arrivals.seal()
		}
		b = s.arrivals.open
		b.publisher = p
	}
	i := uint(b.count) % queue.BatchSize
	if b.count++; number != 0 {
		b.numbers[i] = number
		b.confirmed |= 1 << i
	}
	return b, b.At(i)
}

// takeInIfDue must be called between messages. It may call back any session.
func (s *Shard) takeInIfDue() {
	if b := s.arrivals.open; b.count == queue.BatchSize || b.Bytes >= batchBytes || s.arrivals.sealed.Len() > 0 {
		s.takeIn()
	}
}

// aim has the newest message go to a queue.
func (b *batch) aim(q *meta.Queue) {
	before := q.Contents.Arriving
	if q.Contents.Arriving = before | 1<<(uint(b.count-1)%queue.BatchSize); before == 0 {
		b.shares = append(b.shares, share{queue: q})
	}
}

// takeIn gives the queues all that has arrived, and leaves the open batch empty.
func (s *Shard) takeIn() {
	if s.arrivals.open.count > 0 {
		s.takeInAll()
	}
}

func (s *Shard) takeInAll() {
	a := &s.arrivals
	if a.seal(); a.taking {
		return
	}
	a.taking = true
	for a.sealed.Len() > 0 {
		b := a.sealed.Pop()
		for _, share := range b.shares {
			s.enqueue(b, share)
		}
		clear(b.shares)
		b.Reset()
		b.publisher, b.count, b.confirmed, b.shares = nil, 0, 0, b.shares[:0]
		if a.spare = append(a.spare, b); a.open.count > 0 {
			a.seal()
		}
	}
	a.taking = false
}

func (a *arrivals) seal() {
	for i := range a.open.shares {
		share := &a.open.shares[i]
		share.which, share.queue.Contents.Arriving = share.queue.Contents.Arriving, 0
	}
	a.sealed.Push(a.open)
	if last := len(a.spare) - 1; last >= 0 {
		a.open, a.spare = a.spare[last], a.spare[:last]
	} else {
		a.open = new(batch)
	}
}

func (s *Shard) enqueue(b *batch, share share) {
	contents, p := &share.queue.Contents, b.publisher
	if g := s.gatewayTo(share.queue, p.session); g != nil {
		g.enqueue(b, share)
		return
	}
	if !contents.IsOpen() {
		contents.Open(s.queues)
	}
	logged, refused := queue.Set(0), share.which
	if share.queue.Sealed == 0 || contents.Closed() {
		logged, refused = contents.Enqueue(&b.Batch, share.which)
	}
	if logged|refused != 0 || contents.Holds() {
		s.checkPace(p.session, stall{shard: p.shard, queue: share.queue, logged: logged != 0})
	}
	if logged &= b.confirmed; logged != 0 && contents.Replica() != nil {
		s.confirmWhenCommitted(contents.Replica(), b, logged)
	} else if logged != 0 {
		barrier := s.disk.Barrier()
		for rest := logged; rest != 0; rest = rest.Rest() {
			s.unsynced.Push(syncWaiter{batch: barrier, publisher: p, number: b.numbers[rest.First()]})
		}
	}
	answered := share.which & b.confirmed &^ logged
	for rest := answered; rest != 0; rest = rest.Rest() {
		i := rest.First()
		s.confirm(p, b.numbers[i], refused>>i&1 != 0)
	}
	if p.shard == s.id {
		if p.session.vote(s.id, share.which.Len()); answered != 0 {
			p.advance()
		}
	}
}

// confirm gives a publisher one queue's answer. If it is of this shard, it must then advance.
func (s *Shard) confirm(p *Publisher, number int64, refused bool) {
	switch {
	case p.shard == s.id:
		p.answer(uint64(number), refused)
	case refused:
		s.post(p.shard, &command{op: opRefuse, party: p, number: number})
	default:
		s.post(p.shard, &command{op: opConfirm, party: p, number: number})
	}
}

// A syncWaiter is a confirm or a reply that waits for a batch of the log.
type syncWaiter struct {
	batch     uint64
	publisher *Publisher
	number    int64
	request   *request
}

func (s *Shard) answerSynced() {
	done, failed := s.disk.Done()
	for s.unsynced.Len() > 0 && (failed || s.unsynced.At(0).batch <= done) {
		switch w := s.unsynced.Pop(); {
		case w.request != nil && w.batch > done:
			s.reply(w.request, failure(s.group.Store.Failure()))
		case w.request != nil:
			s.reply(w.request, nil)
		default:
			if s.confirm(w.publisher, w.number, w.batch > done); w.publisher.shard == s.id {
				w.publisher.advance()
			}
		}
	}
}

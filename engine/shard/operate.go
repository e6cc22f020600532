package shard

import (
	"cmp"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// A task stops taking or showing messages at whichever of these it reaches first.
const (
	messagesInTask = 256
	bytesInTask    = 1 << 20
)

// silent is the client of a session that has no connection.
type silent struct{}

func (silent) Congested() bool { return false }
func (silent) Resume()         {}
func (silent) Blocked(string)  {}

// operate runs a task with a session of its own, which may use exclusive queues.
func (g *Group) operate(id int, v *meta.VHost, task func(se *Session, done func(error))) error {
	return g.await(id, func(done func(error)) {
		se := g.shards[id].Open(v, silent{})
		se.owner = meta.Operator
		task(se, func(err error) { se.Close(func() { done(err) }) })
	})
}

// DeleteQueue is [Session.DeleteQueue] for an operator.
func (g *Group) DeleteQueue(q *meta.Queue, ifUnused, ifEmpty bool) (before Status, err error) {
	return g.askQueue(q, func(se *Session, then func(Status, error)) { se.DeleteQueue(q.Name, ifUnused, ifEmpty, then) })
}

// PurgeQueue is [Session.PurgeQueue] for an operator.
func (g *Group) PurgeQueue(q *meta.Queue) (before Status, err error) {
	return g.askQueue(q, func(se *Session, then func(Status, error)) { se.PurgeQueue(q.Name, then) })
}

func (g *Group) askQueue(q *meta.Queue, ask func(*Session, func(Status, error))) (Status, error) {
	var answer Status
	if err := g.operate(q.Shard, q.VHost(), func(se *Session, done func(error)) {
		ask(se, func(status Status, err error) {
			answer = status
			done(err)
		})
	}); err != nil {
		return Status{}, err
	}
	return answer, nil
}

// Hungry returns, in their order, whether queues that this node serves are [queue.Queue.Hungry].
func (g *Group) Hungry(queues []*meta.Queue) ([]bool, error) {
	hungry := make([]bool, len(queues))
	for id, positions := range byShard(queues) {
		if err := inChunks(g, id, positions, askedAtOnce, func(i int) { hungry[i] = queues[i].Contents.Hungry() }); err != nil {
			return nil, err
		}
	}
	return hungry, nil
}

// A Publication is a message that a protocol has checked.
type Publication struct {
	// Route is as for [message.Heap.New].
	Route, Body []byte
	Traits      message.Traits
	Envelope    meta.Envelope
}

func (g *Group) mayPublish() error {
	if alarm := g.Alarm(); alarm != "" {
		return meta.Errorf(meta.Exhausted, "publishers are blocked: %s", alarm)
	}
	return nil
}

var errRefused = meta.Errorf(meta.PreconditionFailed, "a queue refused the message")

// Publish routes a message, and returns when its queues have taken it.
func (g *Group) Publish(x *meta.Exchange, p *Publication) (routed bool, err error) {
	if err := g.mayPublish(); err != nil {
		return false, err
	}
	var reached bool
	if err := g.operate(0, x.VHost(), func(se *Session, done func(error)) {
		queues, err := se.Route(x, &p.Envelope)
		var m message.Ref
		if err == nil {
			m, err = se.shard.NewMessage(p.Route, p.Envelope.Properties, len(p.Body))
		}
		if err != nil {
			done(err)
			return
		}
		m.SetTraits(p.Traits)
		copy(m.Body(), p.Body)
		traffic := Traffic{Published: 1}
		if x.Published.Add(1); len(queues) > 0 {
			reached = true
			x.Routed.Add(1)
		} else {
			traffic.Returned++
		}
		se.Retire(&traffic)
		publisher := se.NewPublisher()
		publisher.Commit(func() { publisher.Publish(m, queues) }, func(taken bool, err error) {
			if !taken {
				err = cmp.Or(err, errRefused)
			}
			done(err)
		})
	}); err != nil {
		return false, err
	}
	return reached, nil
}

// A Copy is what an operator is shown of a message.
type Copy struct {
	Exchange, Key string
	Properties    []byte
	// Body may be only the start of one of BodySize bytes.
	Body        []byte
	BodySize    int
	Redelivered bool
	// Left is how many messages a get left in the queue.
	Left int
}

// mostCopiedBytes ends the answer to one peek or get.
func (g *Group) mostCopiedBytes() int { return int(min(g.allHeldBytes()/4, 64<<20)) }

type copies struct {
	list             []Copy
	bytes, bodyBytes int
}

func (c *copies) add(m message.Ref, redelivered bool, left int) {
	_, properties, body := m.Parts()
	shown := body[:min(len(body), c.bodyBytes)]
	c.bytes += len(properties) + len(shown) + 256
	c.list = append(c.list, Copy{string(m.Exchange()), string(m.Key()), slices.Clone(properties), slices.Clone(shown), len(body), redelivered, left})
}

// peek returns up to count waiting messages from a position on, with bodies cut
// at bodyBytes, and changes nothing. A queue that is in use moves under it.
func (g *Group) peek(q *meta.Queue, position, count, bodyBytes int) ([]Copy, error) {
	c := &copies{bodyBytes: bodyBytes}
	at := queue.Bookmark{Skip: position}
	for !at.AtEnd && len(c.list) < count && c.bytes <= g.mostCopiedBytes() {
		before := c.bytes
		if err := g.await(q.Shard, func(done func(error)) {
			q.Contents.Open(g.shards[q.Shard].queues)
			q.Contents.Peek(&at, func(m message.Ref, redelivered bool) bool {
				c.add(m, redelivered, 0)
				return len(c.list) < count && c.bytes-before < bytesInTask
			}, func(err error) { done(failure(err)) })
		}); err != nil {
			return nil, err
		}
	}
	return c.list, nil
}

type taken struct {
	from *Consumer
	queue.Delivery
	left int
}

// take gets a task's worth of messages, at most count. With an error it still gives those it has.
func (se *Session) take(q *meta.Queue, count int, then func([]taken, error)) {
	var batch []taken
	var next func()
	bytes := 0
	next = func() {
		se.Get(q.Name, func(from *Consumer, d queue.Delivery, left Status, err error) {
			if d.Message != 0 {
				batch, bytes = append(batch, taken{from, d, left.Messages}), bytes+d.Message.Size()
			}
			if d.Message == 0 || len(batch) >= min(count, messagesInTask) || bytes >= bytesInTask {
				then(batch, err)
			} else {
				next()
			}
		})
	}
	next()
}

// Get takes up to count messages, and only then gives them all an outcome, so that none comes twice.
func (g *Group) Get(q *meta.Queue, count, bodyBytes int, outcome queue.Outcome) ([]Copy, error) {
	c := &copies{bodyBytes: bodyBytes}
	if err := g.operate(q.Shard, q.VHost(), func(se *Session, done func(error)) {
		var held []taken
		var next func()
		next = func() {
			se.take(q, count-len(held), func(batch []taken, err error) {
				for _, t := range batch {
					c.add(t.Message, t.Flags&queue.Redelivered != 0, t.left)
				}
				if held = append(held, batch...); err == nil && len(batch) > 0 && len(held) < count && c.bytes <= g.mostCopiedBytes() {
					se.shard.Post(next)
					return
				}
				for _, t := range held {
					t.from.Settle(t.Slot, outcome)
				}
				se.Retire(&Traffic{Got: uint64(len(held))})
				if len(held) > 0 {
					err = nil // they are settled, and so must be shown
				}
				done(err)
			})
		}
		next()
	}); err != nil {
		return nil, err
	}
	return c.list, nil
}

// Move takes up to count messages from one queue to another, as they are. Each
// leaves the first only once the second has it.
func (g *Group) Move(from, to *meta.Queue, count int) (moved int, err error) {
	for more := true; more && moved < count; {
		if err := g.mayPublish(); err != nil {
			return moved, err
		}
		var n int
		err := g.operate(from.Shard, from.VHost(), func(se *Session, done func(error)) {
			se.take(from, count-moved, func(batch []taken, err error) {
				se.moveAll(batch, to, func(taken int, refusal error) {
					n = taken
					done(cmp.Or(refusal, err))
				})
			})
		})
		if errors.Is(err, errStopped) {
			return moved, err
		}
		if moved, more = moved+n, n > 0; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

// copyWith returns a message of this shard's that differs from old only in its properties.
func (s *Shard) copyWith(old message.Ref, properties []byte) (message.Ref, error) {
	m, err := s.NewMessage(slices.Concat(old.Route(), old.BlindKeys()), properties, len(old.Body()))
	if err == nil {
		m.SetTraits(old.Traits())
		m.SetPast(old.Past())
		copy(m.Body(), old.Body())
	}
	return m, err
}

func (se *Session) moveAll(batch []taken, to *meta.Queue, then func(moved int, err error)) {
	var failed error
	moved, answered, p := 0, 0, se.NewPublisher()
	settle := func(n int, ok bool) {
		// A deleted queue takes anything, so it is looked for after it has answered.
		if q, _ := to.VHost().FindQueue(to.Name); n > 0 && q != to {
			ok, failed = false, cmp.Or(failed, to.Gone())
		}
		for _, t := range batch[answered:][:n] {
			if ok {
				t.from.Settle(t.Slot, queue.Accepted)
				moved++
			} else {
				t.from.Settle(t.Slot, queue.Unsent)
				failed = cmp.Or(failed, errRefused)
			}
		}
		if answered += n; answered == len(batch) {
			then(moved, failed)
		}
	}
	p.Confirm(func() {
		for count, _, ok := p.Next(); count > 0; count, _, ok = p.Next() {
			settle(int(count), ok)
		}
	})
	// Copies, since only a message's own shard may publish it.
	var copies []message.Ref
	for i, t := range batch {
		m, err := se.shard.copyWith(t.Message, t.Message.Properties())
		if err != nil {
			for _, t := range batch[i:] {
				t.from.Settle(t.Slot, queue.Unsent)
			}
			batch, failed = batch[:i], err
			break
		}
		copies = append(copies, m)
	}
	if len(copies) == 0 {
		then(0, failed)
	}
	for _, m := range copies {
		p.Publish(m, []*meta.Queue{to})
	}
}

package shard

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

const (
	forwardTurnBytes = 1 << 20
	// retryInterval is how often a letter that must not be dropped is tried again.
	retryInterval = time.Second
)

// A forwarder routes on the letters of a shard's queues: dead messages, and
// delayed ones that are due. It publishes as a client would, with confirms for
// what must not be lost, and is held back as one would be.
type forwarder struct {
	shard     *Shard
	session   *Session
	plain     *Publisher
	confirmed *Publisher
	pending   ring.Deque[queue.Letter] // await their confirms
	refused   []queue.Letter
	retry     clock.Timer
	running   bool

	// What the next message is built in.
	envelope          meta.Envelope
	route, properties []byte
	obituary          obituary
}

func (f *forwarder) init(s *Shard) {
	f.shard, f.session = s, s.Open(nil, f)
	f.session.forwards = true
	f.plain, f.confirmed = f.session.NewPublisher(), f.session.NewPublisher()
	f.confirmed.Confirm(f.settle)
	f.retry.Fire = func() {
		letters := f.refused
		f.refused = nil
		for _, letter := range letters {
			f.forward(letter)
		}
	}
}

// A forwarder is the [Client] of its own session, and needs to be told nothing.
func (f *forwarder) Congested() bool { return false }
func (f *forwarder) Resume()         {}
func (f *forwarder) Blocked(string)  {}

func (f *forwarder) busy() bool { return f.shard.queues.HasLetters() && !f.session.Waiting() }

func (f *forwarder) run() {
	// Publishing can answer a get, whose client may ask for something at once.
	if f.running {
		return
	}
	f.running = true
	for budget := forwardTurnBytes; budget > 0 && f.busy(); {
		letter, _ := f.shard.queues.NextLetter()
		budget -= letter.Message.Size()
		f.forward(letter)
	}
	f.running = false
}

func (f *forwarder) forward(letter queue.Letter) {
	q, old := letter.Queue.Owner.(*meta.Queue), letter.Message
	x, traits := q.Feeds, old.Traits()
	if letter.Reason == queue.Due {
		f.release(old)
	} else if x, _ = q.VHost().FindExchange(q.DeadLetter.Exchange); x != nil {
		f.bury(q, letter)
		traits.TTL, traits.HasTTL = 0, false
	}
	if x == nil || x.Deleted() {
		f.finish(letter, false)
		return
	}
	f.envelope.Properties, f.envelope.Accepted = f.properties, true
	queues, _ := f.session.Route(x, &f.envelope)
	routed := len(queues) > 0
	if letter.Reason != queue.Due {
		queues = slices.DeleteFunc(queues, func(to *meta.Queue) bool { return to.Feeds == nil && f.obituary.isCycle(to.Name) })
	}
	if len(queues) == 0 {
		f.finish(letter, routed)
		return
	}
	m, err := f.shard.NewMessage(f.route, f.properties, len(old.Body()))
	if err != nil {
		f.tryAgain(letter)
		return
	}
	m.SetTraits(traits)
	m.SetDead(letter.Reason != queue.Due || old.IsDead())
	if copy(m.Body(), old.Body()); letter.Logged {
		f.pending.Push(letter)
		f.confirmed.Publish(m, queues)
	} else {
		letter.Done()
		f.plain.Publish(m, queues)
	}
}

func (f *forwarder) settle() {
	for count, _, taken := f.confirmed.Next(); count > 0; count, _, taken = f.confirmed.Next() {
		for range count {
			f.finish(f.pending.Pop(), taken)
		}
	}
}

func (f *forwarder) finish(letter queue.Letter, taken bool) {
	q := letter.Queue.Owner.(*meta.Queue)
	if !taken && q.DeadLetter != nil && q.DeadLetter.Retry && !letter.Queue.Closed() {
		f.tryAgain(letter)
	} else {
		letter.Done()
	}
}

func (f *forwarder) tryAgain(letter queue.Letter) {
	f.refused = append(f.refused, letter)
	f.shard.By(&f.retry, f.shard.Now()+int64(retryInterval))
}

// release builds a message whose delay is over. Its delay is negated, as
// RabbitMQ's plugin does, which also takes it past the delay when it is routed.
func (f *forwarder) release(m message.Ref) {
	dialect, e := f.shard.group.Dialect, &f.envelope
	headers := dialect.Headers(m.Properties())
	e.Headers = appendNegated(headers.AppendWithout(e.Headers[:0], queue.DelayHeader), headers)
	f.properties = dialect.Rewrite(f.properties[:0], m.Properties(), e.Headers, true)
	f.route = append(append(f.route[:0], m.Route()...), m.BlindKeys()...)
	e.Keys = appendBlindKeys(appendVisibleKeys(e.Keys[:0], m, headers), m)
}

// appendNegated keeps the width of a delay that is a signed integer, since clients cast it.
func appendNegated(dst, headers field.Table) field.Table {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], uint64(-queue.DelayOf(headers)))
	switch v, _ := headers.Get(queue.DelayHeader); v.Kind {
	case field.KindInt8, field.KindInt16, field.KindInt32:
		return dst.With(queue.DelayHeader, field.Value{Kind: v.Kind, Data: number[8-len(v.Data):]})
	default:
		return dst.With(queue.DelayHeader, field.Value{Kind: field.KindInt64, Data: number[:]})
	}
}

// bury builds a dead letter.
func (f *forwarder) bury(q *meta.Queue, letter queue.Letter) {
	dialect, e, to, m := f.shard.group.Dialect, &f.envelope, q.DeadLetter, letter.Message
	headers := dialect.Headers(m.Properties())
	e.Keys = appendVisibleKeys(e.Keys[:0], m, headers)
	e.Headers = f.obituary.write(e.Headers[:0], headers, death{m, e.Keys, q.Name, letter.Reason, f.shard.Now()}, to.HasKey)
	f.properties = dialect.Rewrite(f.properties[:0], m.Properties(), e.Headers, false)
	f.route = append(append(f.route[:0], byte(len(to.Exchange))), to.Exchange...)
	if to.HasKey {
		f.route = append(append(f.route, byte(len(to.Key))), to.Key...)
		e.Keys = append(e.Keys[:0], f.route[len(f.route)-len(to.Key):])
		return
	}
	f.route = append(append(append(f.route, byte(len(m.Key()))), m.Key()...), m.BlindKeys()...)
	e.Keys = appendBlindKeys(e.Keys, m)
}

// appendVisibleKeys appends a message's routing key and those in its CC header.
func appendVisibleKeys(keys [][]byte, m message.Ref, headers field.Table) [][]byte {
	keys = append(keys, m.Key())
	copies, _ := headers.Get("CC")
	for key := range copies.Elements() {
		if key.Kind == field.KindString {
			keys = append(keys, key.Data)
		}
	}
	return keys
}

func appendBlindKeys(keys [][]byte, m message.Ref) [][]byte {
	for b := m.BlindKeys(); len(b) > 0; b = b[1+int(b[0]):] {
		keys = append(keys, b[1:1+int(b[0])])
	}
	return keys
}

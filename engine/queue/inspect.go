package queue

import (
	"cmp"
	"slices"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
)

// Counters count what has happened in a queue since it was opened.
type Counters struct {
	Published, Delivered, Got, Redelivered uint64
	// Sent are the deliveries and gets that needed no acknowledgement.
	Sent, Acknowledged uint64
	// Dead are by [Reason], whether or not they became letters.
	Dead [Due]uint64
}

// Stats are a queue at one moment.
type Stats struct {
	Counters
	Ready, Unacknowledged, PagedOut, Consumers int
	// ReadyBytes and UnacknowledgedBytes are of bodies, and MemoryBytes of all that is in memory.
	ReadyBytes, UnacknowledgedBytes, MemoryBytes int64
	// Active is the Owner of the single active consumer, if there is one.
	Active any
	// Damage is why some messages cannot be read, or nil.
	Damage error
}

// Stats returns the queue's figures. It need not be open.
func (q *Queue) Stats() Stats {
	s := Stats{
		Counters: q.counters, Ready: q.Len(), Unacknowledged: q.heldCount - q.letterCount, Consumers: len(q.consumers),
		ReadyBytes: q.bodyBytes, UnacknowledgedBytes: q.heldBodyBytes, MemoryBytes: int64(q.heldBytes),
	}
	for _, l := range q.lanes {
		if l != nil {
			s.PagedOut, s.MemoryBytes, s.Damage = s.PagedOut+l.paged, s.MemoryBytes+int64(l.residentBytes), cmp.Or(s.Damage, l.damage)
		}
	}
	if q.stream != nil && len(q.lanes) > 0 {
		s.PagedOut = max(0, s.Ready-q.lanes[0].back.len())
	}
	if q.active != nil {
		s.Active = q.active.Owner
	}
	return s
}

// Configure changes how an open queue behaves, in all that a policy can say. As
// in RabbitMQ, a new TTL is for the messages that come from now on.
func (q *Queue) Configure(config Config) {
	leaseChanged := config.Expires != q.Expires
	if q.Config = config; leaseChanged {
		q.core.clock.Stop(&q.lease)
		q.Renew()
	}
	q.wakeBy(q.core.clock.Now())
}

// Peek shows see the waiting messages from a position on, until it returns false
// or a run of them ends, and then calls done with how many it showed. A message
// is valid only during the call. None are shown only beyond the end of the queue.
func (q *Queue) Peek(position int, see func(m message.Ref, redelivered bool) bool, done func(shown int, err error)) {
	for _, l := range slices.Backward(q.lanes) {
		switch {
		case l == nil || l.isAside:
		case position >= l.count:
			position -= l.count
		default:
			l.peek(position, peekRetries, see, done)
			return
		}
	}
	done(0, nil)
}

// peekRetries is how often a peek starts again because read-ahead has moved the
// place that it counted from. Only a queue that is being consumed outlasts them.
const peekRetries = 8

func (l *lane) peek(position, retries int, see func(message.Ref, bool) bool, done func(int, error)) {
	shown := 0
	show := func(e *Entry) bool {
		shown++
		return see(e.Message, e.seq < l.deliveredSeq && l.queue.Kind != Stream)
	}
	older := slices.Clone(l.returned)
	for i := range l.front.len() {
		if e := l.front.entries.At(i); e.Message != 0 {
			older = append(older, *e)
		}
	}
	load, onDisk := &store.Load{Lane: l.id, Kind: store.LoadPeek, From: uint64(position - len(older))}, l.paged
	if s := l.queue.stream; s != nil {
		load.Kind, load.From, load.Bytes, onDisk = store.LoadCopies, s.firstSeq+uint64(position), 1, l.count-l.back.len()
	}
	switch {
	case position < len(older):
		slices.SortFunc(older, func(a, b Entry) int { return cmp.Compare(a.seq, b.seq) })
		for i := position; i < len(older) && show(&older[i]); {
			i++
		}
	case position < len(older)+onDisk:
		c, overtaken := l.queue.core, l.loading
		c.load(load, func() bool { return true }, func() {
			if overtaken && retries > 0 && !l.queue.closed {
				load.Items.Free()
				l.peek(position, retries-1, see, done)
				return
			}
			var item store.Item
			for more := true; more && load.Err == nil && load.Items.Next(&item); {
				var e Entry
				if e, load.Err = c.entryOf(&item); load.Err == nil {
					more = show(&e)
					c.release(&e)
				}
			}
			load.Items.Free()
			done(shown, load.Err)
		})
		return
	default:
		skip, i := position-len(older)-onDisk, 0
		if l.back.dues.Len() == 0 && l.alive == nil { // then it has no holes
			skip, i = 0, skip
		}
		for ; i < l.back.len(); i++ {
			if e := l.back.entries.At(i); e.Message == 0 {
				continue
			} else if skip--; skip < 0 && !show(e) {
				break
			}
		}
	}
	done(shown, nil)
}

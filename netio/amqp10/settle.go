package amqp10

import (
	"cmp"
	"math"
	"strings"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// An unsent is a delivery that goes back to its queue. That waits for the
// end of the turn, since a queue may be at work before.
type unsent struct {
	from *shard.Consumer
	slot uint32
}

func (l *outlet) giveBack(o *outgoing) {
	if o.response == nil {
		l.unsent = append(l.unsent, unsent{l.consumer, o.delivery.Slot})
		l.session.wantEndTurn()
	}
}

func (s *session) settleUnsent() {
	for i := 0; i < len(s.unsent); i++ {
		s.unsent[i].from.Settle(s.unsent[i].slot, queue.Unsent)
	}
	s.unsent = nil
}

// sent notes messages with the same flags whose last frames have been written. Before
// that the client cannot settle one, which would free what is yet to be sent.
func (l *outlet) sent(deliveries []queue.Delivery) {
	s, n := l.session, uint64(len(deliveries))
	first := s.nextDelivery
	if s.nextDelivery += n; deliveries[0].Flags&queue.Redelivered != 0 {
		s.traffic.Redelivered += n
	}
	if l.settles {
		for i := range deliveries {
			l.gone = append(l.gone, deliveries[i].Slot)
		}
		s.traffic.DeliveredNoAck += n
		l.wantEndTurn()
		return
	}
	s.traffic.Delivered += n
	// As in RabbitMQ, the broker's consumer_timeout does not apply. A queue's own does.
	due := int64(math.MaxInt64)
	if l.consumer.AckTimeout() > 0 {
		due = s.unsettled.Due(l.consumer)
	}
	for i := range deliveries {
		r := s.unsettled.Next()
		r.Tag, r.From, r.Slot, r.Due = first+uint64(i), l.consumer, deliveries[i].Slot, due
	}
}

// forgetGone tells the queue of the messages that were sent settled.
func (l *outlet) forgetGone() {
	// Telling it can bring more.
	for told := 0; told < len(l.gone); {
		slots := l.gone[told:]
		told = len(l.gone)
		l.consumer.SentAll(slots)
	}
	l.gone = l.gone[:0]
}

func (s *session) disposition(f *wire10.Fields) error {
	var d wire10.Disposition
	if err := d.Decode(f); err != nil || !d.IsReceiver {
		return err // the broker settles what it receives by itself
	}
	var state wire10.Fields
	if state.Open(d.State); state.Err != nil {
		return state.Err
	}
	outcome, amendment := queue.Released, shard.Amendment(nil)
	switch state.Descriptor {
	case wire10.Accepted:
		outcome = queue.Accepted
	case wire10.Rejected:
		outcome = queue.Rejected
	case wire10.Released:
	case wire10.Modified:
		var err error
		if outcome, amendment, err = readModified(&state); err != nil {
			return err
		}
	default:
		if d.State.Type() != wire10.Null && state.Descriptor != wire10.Received {
			return failf(ofSession, wire10.InvalidField, "Unrecognised state in DISPOSITION")
		} else if !d.Settled {
			return nil
		}
	}
	s.settleRange(d.First, d.Last, outcome, amendment)
	if !d.Settled {
		d.IsReceiver, d.Settled = false, true
		w := s.writer()
		w.Disposition(s.channel, &d)
		s.send(&w)
	}
	return nil
}

func readModified(f *wire10.Fields) (outcome queue.Outcome, amendment shard.Amendment, err error) {
	failed, undeliverable, annotations := f.Bool(), f.Bool(), f.Of(wire10.Map)
	switch {
	case undeliverable:
		outcome = queue.Rejected
	case failed:
		outcome = queue.Requeued
	default:
		outcome = queue.Released
	}
	for key := range annotations.Entries() {
		if key.Type() != wire10.Symbol || !strings.HasPrefix(string(key.Data), "x-") || key.Is(convert.CopiesAnnotation) {
			return 0, nil, failf(ofSession, wire10.InvalidField, "a modified outcome's annotations are named by symbols that start with x-, other than x-cc")
		}
		if amendment == nil {
			kept := new(wire10.Writer).Value(annotations).First()
			amendment = func(properties []byte) []byte { return convert.Annotate(properties, kept) }
		}
	}
	return outcome, amendment, f.Err
}

// A sweep gives an outcome to the unsettled deliveries in a range of tags.
type sweep struct {
	next, last uint64
	only       *shard.Consumer // unless it is nil
	outcome    queue.Outcome
	amendment  shard.Amendment
}

// step looks at one delivery, and reports whether there may be more.
func (s *session) step(w *sweep) bool {
	u := &s.unsettled
	position, found := u.Find(w.next)
	if !found {
		position = u.After(w.next - 1)
	}
	if position == u.Positions() || u.At(position).Tag > w.last {
		return false
	}
	r := *u.At(position)
	if w.next = r.Tag + 1; r.From != nil && cmp.Or(w.only, r.From) == r.From {
		if u.Take(position); w.amendment != nil && r.From.Queue().Kind == queue.Quorum {
			r.From.Amend(r.Slot, w.amendment)
		}
		if r.From.Settle(r.Slot, w.outcome); w.outcome == queue.Accepted {
			s.traffic.Acknowledged++
		}
	}
	return w.next <= w.last
}

// settleRange passes over the ids that name no unsettled delivery.
func (s *session) settleRange(first, last uint32, outcome queue.Outcome, amendment shard.Amendment) {
	// Ids wrap around, and tags do not.
	w := sweep{next: s.nextDelivery + uint64(int32(first-uint32(s.nextDelivery))), outcome: outcome, amendment: amendment}
	w.last = min(w.next+uint64(int32(last-first)), s.nextDelivery-1)
	if first != last && !s.Session.Affords(shard.SettleWork(outcome)*shard.Work(min(int(last-first), s.unsettled.Positions()))) {
		s.gradually(w)
		return
	}
	for s.step(&w) {
	}
}

func (s *session) gradually(w sweep) {
	s.Session.Gradually(shard.SettleWork(w.outcome), func() bool { return s.step(&w) })
}

// requeue gives back all that the client has not settled: of one consumer's or, with nil, of all.
func (s *session) requeue(only *shard.Consumer) {
	if s.unsettled.Len() > 0 {
		s.gradually(sweep{next: 1, last: s.nextDelivery - 1, only: only, outcome: queue.Requeued})
	}
}

// takeBack detaches the links that have kept a message too long.
func (s *session) takeBack(late map[*shard.Consumer]bool) {
	for _, l := range s.links {
		if out, ok := l.(*outlet); ok && late[out.consumer] && !out.stopped {
			out.fail(failf(ofLink, wire10.PreconditionFailed, "a delivery was not settled in %s", s.AckTimeout(out.consumer)))
		}
	}
}

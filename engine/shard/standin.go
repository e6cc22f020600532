package shard

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// A standIn is the client of a session that acts for all behind one gateway. It takes all that
// arrives at once, so that acknowledgements always pass: the gateway bounds the publishes.
type standIn struct {
	wire
	queue     *meta.Queue
	queues    [1]*meta.Queue
	session   *Session
	publisher *Publisher
	published uint64
	requests  ring.Deque[farRequest] // that wait for earlier publishes

	consumers  map[uint64]*proxy
	getter     *Consumer
	deliveries ring.Slots[lent]
	ended      []uint64

	touched              bool // in remote.touched
	due                  bool // the requests are about to be looked at
	deposed              bool // it takes no more publishes or requests, and leaves once the last publish is answered
	paused, behind, left bool
}

// A farRequest is a request as a gateway has sent it.
type farRequest struct {
	number, consumer, options uint64
	verb                      op
	after                     uint64 // publishes
}

// A proxy is the receiver of a consumer whose client is behind the gateway.
type proxy struct {
	*Consumer
	standIn *standIn
	number  uint64
	asked   bool // to subscribe
	// It waits for places in its shared limit, or is using those that have been granted.
	wants, granted bool
}

// lent is a delivery that the gateway has yet to settle.
type lent struct {
	to   *Consumer
	slot uint32
}

func (s *Shard) newStandIn(q *meta.Queue, w wire) {
	in := &standIn{wire: w, queue: q, queues: [1]*meta.Queue{q}, consumers: map[uint64]*proxy{}}
	q.Contents.Open(s.queues)
	in.session = s.Open(q.VHost(), in)
	in.session.standsIn = true
	in.publisher, in.getter = in.session.NewPublisher(), &Consumer{queue: q, session: in.session}
	in.publisher.Confirm(in.confirm)
	s.remote.standIns[w.tunnelID], s.remote.visited[q] = in, append(s.remote.visited[q], in)
	in.record(recAccept, uint64(s.id))
}

func (*standIn) Congested() bool { return false }
func (*standIn) Blocked(string)  {}
func (in *standIn) Resume()      { in.touch() }

// touch has it report at the end of the turn.
func (in *standIn) touch() {
	if r := in.from.remote; !in.touched {
		in.touched, r.touched = true, append(r.touched, in)
	}
}

func (in *standIn) receive(r *reader) {
	in.deposed = in.deposed || in.isDeposed()
	for len(r.rest) > 0 && !in.left {
		switch r.number() {
		case recPublish:
			if m := r.message(in.from.heap); r.err == nil && in.deposed {
				in.from.Release(m)
			} else if r.err == nil {
				in.published++
				in.publisher.Publish(m, in.queues[:])
			}
		case recSeat:
			in.seat(r)
		case recRequest:
			request := farRequest{number: r.number(), verb: farVerbs[r.upTo(len(farVerbs)-1)], consumer: r.number(), options: r.number(), after: in.published}
			if r.err == nil {
				in.requests.Push(request)
				in.serve()
			}
		case recSettle:
			if slot, outcome := in.readSlot(r), queue.Outcome(r.upTo(int(queue.Released))); r.err == nil {
				in.settle(slot, outcome)
			}
		case recCredit:
			if p, bytes, limited := in.consumers[r.number()], int(r.number()), r.bool(); p != nil && r.err == nil {
				p.limit(limited)
				p.credit(bytes)
			}
		case recGrant:
			if p, places := in.consumers[r.number()], r.upTo(math.MaxInt32); p != nil && r.err == nil {
				in.from.takeIn()
				p.grant(places)
			}
		case recAllow:
			if p, total := in.consumers[r.number()], r.number(); p != nil && r.err == nil {
				p.Allow(total)
			}
		case recAmend:
			if slot, properties := in.readSlot(r), r.bytes(); r.err == nil {
				d := in.deliveries.At(slot)
				d.to.Amend(d.slot, func([]byte) []byte { return properties })
			}
		case recPause:
			in.pause(r.bool())
		case recDetach:
			in.leave(broken)
		default:
			r.fail(errMalformed)
		}
	}
	if in.from.takeIn(); r.err != nil {
		in.leave(broken)
	}
	in.touch()
}

func (in *standIn) readSlot(r *reader) uint32 {
	slot := r.number()
	if slot >= uint64(in.deliveries.End()) || in.deliveries.At(uint32(slot)).to == nil {
		r.fail(errMalformed)
	}
	return uint32(slot)
}

func (in *standIn) confirm() {
	if in.left {
		return
	}
	in.touch()
	for count, _, taken := in.publisher.Next(); count > 0; count, _, taken = in.publisher.Next() {
		in.record(recConfirm, count, bit(taken), bit(!taken && (in.deposed || in.isDeposed() || in.from.group.Store.Failure() != nil)))
	}
	if in.requests.Len() > 0 && !in.due {
		in.due = true
		in.from.Post(func() {
			in.due = false
			in.serve()
		})
	}
}

func (in *standIn) isDeposed() bool { return !in.from.group.Serves(in.queue) && !in.queue.Deleted() }

// serve runs requests. A replicated queue has a message only once that is confirmed.
func (in *standIn) serve() {
	for in.requests.Len() > 0 && !in.left && !in.deposed && (in.requests.At(0).after <= in.publisher.resolved || !in.queue.Placement().Replicated) {
		far := in.requests.Pop()
		r := &request{ifUnused: far.options&ifUnused != 0, ifEmpty: far.options&ifEmpty != 0, drain: far.options&drain != 0}
		r.then = func(r *request) {
			in.session.afterCatalog(r.durable, func(err error) { in.answer(far, r, cmp.Or(r.err, err)) })
		}
		switch p := in.consumers[far.consumer]; far.verb {
		case opGet:
			r.consumer = in.getter
		case opSubscribe, opPoll, opCancel:
			if p == nil || far.verb == opSubscribe && p.asked { // it has ended
				in.answer(far, r, nil)
				continue
			}
			r.consumer, p.asked = p.Consumer, true
		default:
		}
		in.session.ask(far.verb, in.queue, r)
	}
}

func (in *standIn) answer(far farRequest, r *request, err error) {
	if errors.Is(err, errNotLeader) || err != nil && in.isDeposed() {
		in.deposed = true
		in.touch()
		return
	}
	var offset uint64
	switch {
	case r.consumer == nil:
	case far.verb == opCancel, far.verb == opSubscribe && err != nil:
		delete(in.consumers, far.consumer)
	case far.verb == opSubscribe && r.consumer.seat.Cursor != nil:
		offset = r.consumer.seat.Cursor.Next()
	}
	in.makeWay(r.delivery.Message)
	in.record(recAnswer, far.number)
	in.error(err)
	in.numbers(uint64(r.status.Messages), uint64(r.status.Consumers), bit(r.drain), offset, bit(r.delivery.Message != 0))
	if r.delivery.Message != 0 {
		in.lend(in.getter, &r.delivery)
	}
}

// seat makes a consumer whose window the gateway renews.
func (in *standIn) seat(r *reader) {
	number := r.number()
	seat, limited := r.seat(in.queue.Kind)
	if in.consumers[number] != nil {
		return
	}
	p := &proxy{standIn: in, number: number, Consumer: &Consumer{queue: in.queue, session: in.session, name: Seat{in.node, number}, seat: seat, windowBytes: math.MaxInt}}
	p.receiver, p.seat.Owner, p.seat.Refused, in.consumers[number] = p, p.Consumer, p.refused, p
	p.limit(limited)
	p.direct(in.from.id)
}

func (p *proxy) Deliver(deliveries []queue.Delivery) {
	p.standIn.makeWay(deliveries[0].Message)
	p.standIn.record(recDeliver, p.number, uint64(len(deliveries)))
	for i := range deliveries {
		p.standIn.lend(p.Consumer, &deliveries[i])
	}
}

func (p *proxy) Ended() {
	in := p.standIn
	delete(in.consumers, p.number)
	in.ended = append(in.ended, p.number)
	in.touch()
}

func (in *standIn) lend(to *Consumer, d *queue.Delivery) {
	in.delivery(d, in.deliveries.Add(lent{to, d.Slot}))
}

func (in *standIn) settle(slot uint32, outcome queue.Outcome) {
	d := in.deliveries.Take(slot)
	d.to.Settle(d.slot, outcome)
}

func (in *standIn) pause(paused bool) {
	switch before := in.paused; {
	case paused && !before:
		in.queue.Contents.Pause()
	case before && !paused:
		in.queue.Contents.Unpause()
	}
	in.paused = paused
}

// report ends a turn. Consumers that ended with this node's lead go on under the next.
func (in *standIn) report() {
	if in.left {
		return
	}
	if in.deposed = in.deposed || len(in.ended) > 0 && in.isDeposed(); in.deposed {
		if in.publisher.Pending() == 0 {
			in.leave(orderly)
		}
		return
	}
	for _, number := range in.ended {
		in.record(recEnded, number)
	}
	in.ended = nil
	if _, behind := in.from.stalls[in.session]; behind != in.behind {
		in.behind = behind
		in.record(recBehind, bit(behind))
	}
}

// leave tells the gateway, and undoes all as a connection that is lost would.
func (in *standIn) leave(how ending) {
	s, q := in.from, in.queue
	if in.left {
		return
	}
	s.takeIn()
	in.left = true
	in.record(recLeave, uint64(q.Leader()), bit(how == orderly))
	in.forget()
	delete(s.remote.standIns, in.tunnelID)
	if s.remote.visited[q] = slices.DeleteFunc(s.remote.visited[q], func(other *standIn) bool { return other == in }); len(s.remote.visited[q]) == 0 {
		delete(s.remote.visited, q)
	}
	for _, number := range slices.Sorted(maps.Keys(in.consumers)) {
		if p := in.consumers[number]; p != nil {
			if how == orderly {
				q.Contents.Cancel(&p.seat) // it subscribes again, so it must not set off an auto-delete
			}
			p.Abandon()
		}
	}
	next := 0
	in.session.Gradually(SettleWork(queue.Requeued), func() bool {
		if next >= in.deliveries.End() {
			in.pause(false)
			return false
		}
		if next++; in.deliveries.At(uint32(next-1)).to != nil {
			in.settle(uint32(next-1), queue.Requeued)
		}
		return true
	})
	in.session.Close(func() {})
}

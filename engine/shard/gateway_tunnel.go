package shard

import (
	"maps"
	"math"
	"slices"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// A tunnel is a gateway's way to one stand-in. Nothing is sent until that has accepted.
type tunnel struct {
	wire
	gateway  *gateway
	accepted bool
	behind   bool // the queue has stalled the stand-in

	unconfirmed      ring.Deque[publish]
	unconfirmedBytes int
	asked            map[uint64]errand
	lastAsked        uint64
}

// The options of a request.
const (
	ifUnused = 1 << iota
	ifEmpty
	drain
)

func (g *gateway) newTunnel(node link.NodeID) *tunnel {
	s := g.shard
	t := &tunnel{wire: wire{from: s, tunnelID: tunnelID{node, s.newNumber()}, side: toStandIn}, gateway: g, asked: map[uint64]errand{}}
	s.remote.tunnels[t.tunnelID] = t
	t.attach(g.queue.Key())
	return t
}

func (t *tunnel) hasRoom() bool {
	return t.unconfirmedBytes < unconfirmedBytes && t.unconfirmed.Len() < mostInFlight
}

func (t *tunnel) publish(p publish) {
	t.makeWay(p.message)
	t.record(recPublish)
	t.message(p.message)
	t.unconfirmed.Push(p)
	t.unconfirmedBytes += p.size
}

func (t *tunnel) request(e errand) {
	r, consumer := e.request, uint64(0)
	if r.consumer != nil {
		seat := r.consumer.far
		if consumer = seat.number; !t.prepare(e.verb, seat) {
			t.gateway.finish(e, seat.moot(e.verb))
			return
		}
	}
	t.lastAsked++
	t.asked[t.lastAsked] = e
	t.record(recRequest, t.lastAsked, uint64(slices.Index(farVerbs, e.verb)), consumer, bit(r.ifUnused)*ifUnused|bit(r.ifEmpty)*ifEmpty|bit(r.drain)*drain)
}

func (t *tunnel) receive(r *reader) {
	g := t.gateway
	for len(r.rest) > 0 && g.tunnel == t {
		switch kind := r.number(); {
		case kind == recAccept && !t.accepted:
			t.trunk, t.accepted, g.retries, g.retryAt = t.from.trunkTo(t.node, uint8(r.number())), true, 0, 0
			g.reseat()
		case kind == recLeave:
			// A node that knows who leads is worth following at once, but two may name each other for a while.
			if g.hint = link.NodeID(r.number()); g.hint != 0 && g.retries <= 1 {
				g.retryAt = 0
			}
			t.abandon(ending(r.bool()))
		case !t.accepted:
			r.fail(errMalformed)
		case kind == recConfirm:
			count, taken, strayed := r.upTo(t.unconfirmed.Len()), r.bool(), r.bool()
			for range count {
				p := t.unconfirmed.Pop()
				t.unconfirmedBytes -= p.size
				g.answer(p, taken, strayed)
			}
		case kind == recDeliver:
			t.receiveDeliveries(r)
		case kind == recEnded:
			g.end(g.seats[r.number()])
		case kind == recWant:
			if f, count := g.seats[r.number()], r.upTo(math.MaxInt); f != nil && f.consumer.seat.Shared != nil {
				f.want(count)
			}
		case kind == recAnswer:
			t.receiveAnswer(r)
		case kind == recBehind:
			t.behind = r.bool()
		default:
			r.fail(errMalformed)
		}
	}
	if r.err != nil {
		t.abandon(broken)
	}
	t.closeIfDone()
	g.pump()
}

func (t *tunnel) receiveAnswer(r *reader) {
	g, number, err := t.gateway, r.number(), r.error()
	status, drained, offset := Status{int(r.number()), int(r.number())}, r.bool(), int64(r.number())
	e, asked := t.asked[number]
	var d queue.Delivery
	if !asked {
		r.fail(errMalformed)
	} else if r.bool() && e.verb == opGet {
		d = r.delivery(t.from.heap)
	}
	if r.err != nil {
		return
	}
	delete(t.asked, number)
	e.request.status, e.request.drain = status, drained
	switch c := e.request.consumer; {
	case d.Message != 0:
		e.request.delivery = t.keep(d)
		c.far.unsettled++
	case err != nil:
	case e.verb == opSubscribe:
		c.far.subscribed(offset)
	case e.verb == opPoll && drained:
		c.far.allowed = c.far.received
	}
	g.finish(e, err)
}

func (t *tunnel) closeIfDone() {
	if t.gateway.closed && t.unconfirmed.Len()+len(t.asked) == 0 {
		t.abandon(broken)
	}
}

// An ending says whether the stand-in has left for another, with nothing in doubt.
type ending bool

const (
	broken  ending = false
	orderly ending = true
)

// abandon gives up a tunnel. Its requests wait for the next, since each does no harm if it is done twice.
func (t *tunnel) abandon(how ending) {
	g, s := t.gateway, t.from
	if g.tunnel != t {
		return
	}
	g.tunnel = nil
	delete(s.remote.tunnels, t.tunnelID)
	if t.accepted {
		t.record(recDetach)
		t.forget()
	}
	var again ring.Deque[errand]
	var cancels []errand
	for how == orderly && t.unconfirmed.Len() > 0 {
		p := t.unconfirmed.Pop()
		g.heldBytes += p.size
		again.Push(errand{publish: p})
	}
	for _, number := range slices.Sorted(maps.Keys(t.asked)) {
		if e := t.asked[number]; e.verb == opCancel {
			cancels = append(cancels, e)
		} else if !e.reseats {
			again.Push(e)
		}
	}
	for g.held.Len() > 0 {
		again.Push(g.held.Pop())
	}
	if g.held = again; t.accepted {
		// The wait for a leader starts now.
		for i := range again.Len() {
			again.At(i).deadline = s.Now() + int64(patience)
		}
		g.loseSeats(how)
	}
	for _, e := range cancels {
		g.finish(e, nil)
	}
	for t.unconfirmed.Len() > 0 {
		g.answer(t.unconfirmed.Pop(), false, true)
	}
	for g.closed && g.held.Len() > 0 {
		g.finish(g.held.Pop(), g.queue.Gone())
	}
	g.seek()
}

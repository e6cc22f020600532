package shard

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
)

const (
	// patience is how long a publish or a request waits for a queue to have a leader.
	patience = 10 * time.Second
	// A gateway that was turned away asks again after firstRetry, and then ever more slowly.
	firstRetry, lastRetry = 2 * time.Millisecond, 100 * time.Millisecond

	// unconfirmedBytes of publishes may be in one tunnel, and heldBytes more wait before it. Then publishers stall.
	unconfirmedBytes = 2 << 20
	heldBytes        = 256 << 10
	// mostInFlight bounds the number of those publishes, and of a consumer's deliveries that need no
	// acknowledgement. The tables for more would be freed each time that they emptied, and allocated again.
	mostInFlight = 8000
	// backlogBytes in a link stop the publishes of all its tunnels, which look again after backlogPoll.
	backlogBytes = 8 << 20
	backlogPoll  = time.Millisecond
)

// A gateway stands where the contents of a queue would, if this node served it.
type gateway struct {
	shard *Shard
	queue *meta.Queue

	tunnel    *tunnel            // or nil
	held      ring.Deque[errand] // in order, for room in a tunnel
	heldBytes int
	timer     clock.Timer
	retries   int
	retryAt   int64
	hint      link.NodeID // who leads, says the node that last turned it away

	seats      map[uint64]*farSeat
	deliveries ring.Slots[farDelivery]
	pauses     int
	marked     map[*Session]struct{} // those that have it in remote.unfenced
	lastMarked *Session
	closed     bool
}

// An errand is a publish or a request.
type errand struct {
	publish

	verb    op
	request *request
	then    func(error) // in place of a reply
	reseats bool        // it subscribes a consumer again

	deadline int64
}

// A publish is a message, and whom to confirm it to if it has a number.
type publish struct {
	message   message.Ref
	publisher *Publisher
	number    int64
	size      int
}

// gatewayTo returns the gateway that a client's publishes and requests must take, or nil.
// Once there is one they all do, since they would otherwise overtake what is in it.
func (s *Shard) gatewayTo(q *meta.Queue, se *Session) *gateway {
	if s.remote == nil || se.standsIn {
		return nil
	}
	if s.group.isAfar(q) {
		return s.openGateway(q)
	}
	return s.remote.gateways[q]
}

// gatewayFor is gatewayTo for a request. A consumer that has subscribed directly stays so while this node leads.
func (s *Shard) gatewayFor(verb op, q *meta.Queue, r *request) *gateway {
	switch c := r.consumer; {
	case verb == opFence || verb == opDetain || verb == opSync && c == nil:
		return nil
	case c == nil:
		return s.gatewayTo(q, r.session)
	case c.far == nil && verb == opSubscribe && !r.session.standsIn && s.group.isAfar(q) && !q.Contents.Closed():
		return s.moveAfar(c).gateway
	case c.far == nil:
		return nil
	case verb == opCancel:
		return c.far.gateway
	default:
		return s.openGateway(q)
	}
}

// openGateway returns nil if the queue has been deleted: its closed contents then answer.
func (s *Shard) openGateway(q *meta.Queue) *gateway {
	g := s.remote.gateways[q]
	if g == nil && !q.Contents.Closed() {
		g = &gateway{shard: s, queue: q, seats: map[uint64]*farSeat{}, marked: map[*Session]struct{}{}}
		g.timer = clock.Timer{Fire: g.tick, Vital: true}
		s.remote.gateways[q] = g
	}
	return g
}

func (g *gateway) enqueue(b *batch, share share) {
	s, p := g.shard, b.publisher
	direct := g.held.Len() == 0 && g.isOpen() && !g.isCongested()
	for rest := share.which; rest != 0; rest = rest.Rest() {
		i := rest.First()
		e := b.Entry(i)
		next := publish{message: e.Message, publisher: p, size: int(e.Size)}
		if b.confirmed>>i&1 != 0 {
			next.number = b.numbers[i]
		}
		if direct && g.tunnel.hasRoom() {
			g.tunnel.publish(next)
		} else {
			g.held.Push(errand{publish: next, deadline: s.Now() + int64(patience)})
			g.heldBytes += next.size
		}
	}
	if p.shard == s.id {
		p.session.vote(s.id, share.which.Len())
		p.session.unfenced.add(s.id)
	}
	g.mark(p.session)
	g.pump()
	s.checkPace(p.session, stall{shard: p.shard, queue: g.queue, gateway: g})
}

// stalls reports whether a session must wait. A forwarder waits only for confirms and for the
// link: two queues that wait to be rid of their dead letters may be each other's target.
func (g *gateway) stalls(se *Session) bool {
	return g.heldBytes > heldBytes || !se.forwards && g.tunnel != nil && g.tunnel.behind
}

func (g *gateway) ask(verb op, r *request, then func(error)) {
	g.held.Push(errand{verb: verb, request: r, then: then, deadline: g.shard.Now() + int64(patience)})
	g.pump()
}

func (g *gateway) isOpen() bool { return g.tunnel != nil && g.tunnel.accepted }

func (g *gateway) isCongested() bool {
	return g.shard.group.Network.Backlog(g.tunnel.node, link.Queues) > backlogBytes
}

// pump sends what there is room for.
func (g *gateway) pump() {
	s := g.shard
	if !g.isOpen() {
		g.seek()
		return
	}
	congested := g.held.Len() > 0 && g.isCongested()
	for g.held.Len() > 0 && g.isOpen() {
		switch t, isPublish := g.tunnel, g.held.At(0).request == nil; {
		case !isPublish:
			t.request(g.held.Pop())
		case congested:
			s.By(&g.timer, s.Now()+int64(backlogPoll))
			return
		case !t.hasRoom():
			return
		default:
			e := g.held.Pop()
			g.heldBytes -= e.size
			t.publish(e.publish)
		}
	}
}

// seek starts a tunnel, if one is wanted and it is time to, and sets the timer.
func (g *gateway) seek() {
	s := g.shard
	if g.held.Len()+len(g.seats) == 0 && g.tunnel == nil || g.closed {
		g.retries = 0
		return
	}
	reachable := s.group.mayReach(g.queue)
	if g.tunnel == nil && reachable && s.Now() >= g.retryAt {
		g.retryAt = s.Now() + int64(min(firstRetry<<min(g.retries, 16), lastRetry))
		if node := g.guess(); node != 0 {
			g.tunnel = g.newTunnel(node)
		}
		g.retries, g.hint = g.retries+1, 0
	}
	switch {
	case !reachable && g.held.Len() > 0:
		s.By(&g.timer, s.Now())
	case g.tunnel == nil && reachable:
		s.By(&g.timer, g.retryAt)
	case g.held.Len() > 0:
		s.By(&g.timer, g.held.At(0).deadline)
	}
}

// guess returns a node to ask. Only members learn who leads, so others ask each in turn.
func (g *gateway) guess() link.NodeID {
	group := g.shard.group
	if g.retries == 0 {
		if g.hint = cmp.Or(g.hint, g.queue.Leader()); g.hint == 0 && g.queue.Placement().Has(group.State.Self) {
			return group.State.Self
		}
	}
	if g.hint != 0 && group.Reaches(g.hint) {
		return g.hint
	}
	members := slices.DeleteFunc(slices.Clone(g.queue.Placement().Members), func(n link.NodeID) bool { return !group.Reaches(n) })
	if len(members) == 0 {
		return 0
	}
	return members[g.retries%len(members)]
}

// reconsider is for news of leaders and links.
func (g *gateway) reconsider() {
	if s := g.shard; !g.isOpen() && g.held.Len()+len(g.seats) > 0 {
		g.retries, g.retryAt, g.hint = 0, 0, 0
		s.By(&g.timer, s.Now())
	}
}

// tick gives up on what has waited too long for a tunnel, or has no hope of one.
func (g *gateway) tick() {
	s := g.shard
	hopeless := !s.group.mayReach(g.queue)
	for !g.isOpen() && g.held.Len() > 0 && (hopeless || g.held.At(0).deadline <= s.Now()) {
		g.finish(g.held.Pop(), unavailable(g.queue))
	}
	g.pump()
}

// finish ends an errand that is held no longer, and is in no tunnel.
func (g *gateway) finish(e errand, err error) {
	switch {
	case e.request == nil:
		g.heldBytes -= e.size
		g.answer(e.publish, g.closed, !g.closed)
	case e.verb == opSubscribe && err != nil:
		g.unseat(e.request.consumer.far)
		fallthrough
	default:
		if e.then != nil {
			e.then(err)
		} else {
			g.shard.reply(e.request, err)
		}
	}
}

// answer ends a publish. One that has strayed was refused by no queue, but may not have reached it.
func (g *gateway) answer(p publish, taken, strayed bool) {
	s := g.shard
	if s.Release(p.message); p.number == 0 {
		return
	}
	if strayed && p.publisher.session.forwards {
		s.send(p.publisher.shard, &command{op: opStray, party: p.publisher, number: p.number})
	}
	if s.confirm(p.publisher, p.number, !taken); p.publisher.shard == s.id {
		p.publisher.advance()
	}
}

// close is for when the queue has been deleted. Answers that are on their way still arrive.
func (g *gateway) close() {
	g.closed = true
	delete(g.shard.remote.gateways, g.queue)
	g.shard.Stop(&g.timer)
	g.unmarkAll()
	g.endSeats()
	for g.held.Len() > 0 {
		g.finish(g.held.Pop(), g.queue.Gone())
	}
	if g.tunnel != nil {
		g.tunnel.closeIfDone()
	}
}

// An unavailableError is a NotFound, as in RabbitMQ, for a queue that exists all the same.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

func unavailable(q *meta.Queue) error {
	if q.Placement().Replicated {
		return unavailableError{meta.Errorf(meta.NotFound, "%s has no leader that this node can reach", q)}
	}
	return unavailableError{meta.Errorf(meta.NotFound, "home node of %s is down or inaccessible", q)}
}

// isGone reports whether an error says that a queue does not exist.
func isGone(err error) bool {
	_, exists := errors.AsType[unavailableError](err)
	return !exists && meta.Refused(err, meta.NotFound)
}

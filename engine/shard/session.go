package shard

import (
	"math/bits"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
)

// A Client is the connection behind a session.
type Client interface {
	// Congested reports whether the connection should get no more deliveries.
	// Once it is no longer so, it calls [Session.Drained].
	Congested() bool
	// Resume says that the session is no longer waiting.
	Resume()
	// Blocked says why the session may not publish or, with no reason, that it may again.
	Blocked(reason string)
}

// A Session is one connection's standing with the engine, on that connection's shard.
//
// Methods that take a function call it with the answer: at once, or in a later
// turn if another shard must be asked. Until then the session is
// [Session.Waiting], and the connection must act on no more input, which is what
// keeps a client's requests in order. No answer comes after [Session.Close].
type Session struct {
	// Family is the protocol under which the session's traffic is counted, such as "amqp091". Its connection sets it.
	Family string

	shard  *Shard
	client Client
	vhost  *meta.VHost
	owner  meta.Owner
	// forwards marks a shard's forwarder. Other shards read it.
	forwards bool
	// standsIn marks one that acts for the clients behind a gateway.
	standsIn bool

	waits     int
	unfenced  shardSet // shards that may not have handled this session's commands
	unsynced  shardSet // those that have settled logged messages for a transaction
	whenQuiet func()
	chores    *chores
	heldBytes int64 // while it is blocked
	blocked   bool

	unconfirmed int
	affinity    affinity

	unsyncedAfar []*Consumer // as unsynced, where a shard's own disk is not enough

	consumers  map[*Consumer]struct{}
	starved    []*Consumer // owed credit while the client is congested
	getter     *Consumer
	ownsQueues bool
	closed     bool
}

type shardSet [MaxShards / 64]uint64

// add reports whether the shard is new to the set.
func (s *shardSet) add(id int) bool {
	word, bit := &s[uint(id)/64], uint64(1)<<(uint(id)%64)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}

func (s *shardSet) drain(visit func(id int)) {
	for word, shards := range *s {
		for s[word] = 0; shards != 0; shards &= shards - 1 {
			visit(64*word + bits.TrailingZeros64(shards))
		}
	}
}

// Open starts a session in a virtual host.
func (s *Shard) Open(vhost *meta.VHost, client Client) *Session {
	s.sessions++
	se := &Session{shard: s, client: client, vhost: vhost, owner: s.State().OwnerBase() + meta.Owner(s.sessions*MaxShards+uint64(s.id))}
	if _, listed := client.(Connection); listed {
		s.list(se)
		s.connected++
	}
	return se
}

// VHost returns the session's virtual host.
func (se *Session) VHost() *meta.VHost { return se.vhost }

// Owner returns the identity that the session's exclusive queues have.
func (se *Session) Owner() meta.Owner { return se.owner }

// Waiting reports whether the session awaits an answer, or room in a ring.
func (se *Session) Waiting() bool { return se.waits > 0 }

func (se *Session) stopWaiting() {
	if se.waits--; se.waits > 0 {
		return
	}
	if then := se.whenQuiet; then != nil {
		se.whenQuiet = nil
		se.WhenQuiet(then)
	}
	if se.waits == 0 && !se.closed {
		se.client.Resume()
	}
}

// tell sends another shard a command that has no answer, but that [Session.Fence] must wait for.
func (se *Session) tell(to int, c *command) {
	se.unfenced.add(to)
	se.shard.post(to, c)
}

// tellAnywhere is tell for a shard that may be the session's own.
func (se *Session) tellAnywhere(to int, c *command) {
	if to == se.shard.id {
		se.shard.handle(c)
	} else {
		se.tell(to, c)
	}
}

func (se *Session) ask(verb op, q *meta.Queue, r *request) { se.askShard(q.Shard, verb, q, r) }

func (se *Session) askShard(to int, verb op, q *meta.Queue, r *request) {
	r.shard, r.session = se.shard.id, se
	se.waits++
	se.shard.send(to, &command{op: verb, queue: q, party: r})
}

// Fence reports whether all that the session has published and settled has
// reached its queues. If not, the session waits until it has. A protocol fences
// before it answers a request, so that a client who then turns to another
// connection finds its earlier work done.
func (se *Session) Fence() bool {
	se.shard.takeIn()
	se.unfenced.drain(func(to int) { se.askShard(to, opFence, nil, &request{}) })
	return se.waits == 0
}

// WhenQuiet calls then once the session has nothing under way, in place of any
// function that it was given before.
func (se *Session) WhenQuiet(then func()) {
	if se.Fence() {
		then()
	} else {
		se.whenQuiet = then
	}
}

// Close deletes the session's exclusive queues, and then acts as [Session.WhenQuiet].
// The caller has abandoned its consumers and settled its deliveries.
func (se *Session) Close(then func()) {
	se.closed, se.whenQuiet, se.starved = true, nil, nil
	se.shard.unlist(se)
	se.IgnoreAlarm()
	se.unblock()
	if se.ownsQueues {
		se.deleteOwned()
	}
	se.WhenQuiet(then)
}

// Connections returns the sessions of the connections that are on this shard.
func (s *Shard) Connections() []*Session { return slices.Clone(s.connections) }

func (s *Shard) list(se *Session) {
	s.positions[se], s.connections = len(s.connections), append(s.connections, se)
}

func (s *Shard) unlist(se *Session) {
	if at, listed := s.positions[se]; listed {
		last := len(s.connections) - 1
		s.connections[at], s.positions[s.connections[last]] = s.connections[last], at
		s.connections[last], s.connections = nil, s.connections[:last]
		delete(s.positions, se)
	}
}

func (se *Session) deleteOwned() {
	se.waits++
	se.shard.apply(meta.ListOwned{Owner: se.owner}, func(effects meta.Effects, _ error) {
		if owned := effects.Listed; len(owned) > 0 {
			se.Gradually(weightWork, func() bool {
				se.ask(opDelete, owned[0], &request{})
				owned = owned[1:]
				return len(owned) > 0
			})
		}
		se.stopWaiting()
	})
}

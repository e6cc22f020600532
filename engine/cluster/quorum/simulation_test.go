package quorum_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

var (
	seeds     = flag.Uint64("sim.seeds", 15, "how many histories to simulate")
	firstSeed = flag.Uint64("sim.first", 0, "the seed of the first")
)

func ofType(kind string) field.Table { return field.Table{}.With("x-queue-type", field.String(kind)) }

func (w *world) declare(name string, args field.Table, members ...link.NodeID) {
	w.change(meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: name, Durable: true, Args: args}}, members...)
}

// A subject is a queue that a history works on, and what clients have seen of it.
type subject struct {
	world *world
	name  string

	origins  []origin     // of each id
	owed     map[int]bool // confirmed, and neither consumed nor purged
	consumed map[int]bool
	returned map[int]bool  // which may take a message to the back
	offsets  map[int64]int // of a stream
	confirms int

	users map[link.NodeID]*user
}

// An origin is a publisher and a priority. Its messages keep their order.
type origin struct {
	user     *user
	priority uint8
}

type user struct {
	*client
	consumer *consumer
	newest   map[origin]int // that the consumer has had
}

// The subjects. A delay's messages go on to a queue that each node has for itself.
const (
	counted  = "counted"
	rotating = "rotating"
	mirrored = "mirrored"
	stream   = "stream"
	delay    = "delay"
	due      = "due"
)

func (w *world) newSubject(name string) *subject {
	switch members := []link.NodeID{1, 2, 3}; name {
	case counted:
		w.declare(name, ofType("quorum").With("x-delivery-limit", field.Int(1000)), members...)
	case rotating:
		w.declare(name, ofType("quorum").With("x-delivery-limit", field.Int(-1)).With("x-max-in-memory-length", field.Int(0)), members...)
	case mirrored:
		w.declare(name, ofType("classic").With("x-max-priority", field.Int(9)), 2)
	case stream:
		w.declare(name, ofType("stream"), members...)
	case delay:
		w.declare(due, ofType("classic"), 1)
		args := field.Table{}.With("x-delayed-type", field.String("fanout"))
		w.change(meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: name, Kind: "x-delayed-message", Durable: true, Args: args}}, members...)
		w.change(meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: name, Destination: due}})
	}
	return &subject{
		world: w, name: name, users: map[link.NodeID]*user{},
		owed: map[int]bool{}, consumed: map[int]bool{}, returned: map[int]bool{}, offsets: map[int64]int{},
	}
}

func (s *subject) userOn(n *node) *user {
	if u := s.users[n.id]; u == nil || u.process != n.process {
		s.users[n.id] = &user{client: n.connect(func(id int, taken bool) {
			if taken && !s.consumed[id] {
				s.owed[id] = true
			}
			if taken {
				s.confirms++
			}
		})}
	}
	return s.users[n.id]
}

// work has the clients of a node do something. They also try, now and then, a replica that does not lead.
func (s *subject) work(n *node) {
	w, q := s.world, n.find(s.name)
	if q == nil || s.name == delay && n.applied < len(w.log) {
		return
	}
	u := s.userOn(n)
	s.settle(u, w.random.IntN(3), queue.Accepted, queue.Accepted, queue.Accepted, queue.Accepted, queue.Rejected, queue.Requeued)
	if u.Waiting() || !n.leads(s.name) && (q.Contents.Replica() == nil || w.random.IntN(20) != 0) {
		return
	}
	switch chance := w.random.IntN(1000); {
	case chance < 300:
		for range 1 + w.random.IntN(4) {
			from := origin{u, oneOf[uint8](w, 0, 0, 0, 7)}
			headers := field.Table{}.With(queue.DelayHeader, field.Int(oneOf[int64](w, 1, 900, 2500, 12_000)))
			s.origins = append(s.origins, from)
			u.publish(q, len(s.origins)-1, oneOf(w, 8, 100, 1500), message.Traits{Priority: from.priority}, headers)
		}
	case s.name == delay:
	case chance < 330 && u.consumer == nil:
		var args field.Table
		if s.name == stream {
			args = args.With("x-stream-offset", field.Int(w.random.Int64N(int64(len(s.origins)+1))))
		}
		u.consumer, u.newest = u.consume(s.name, oneOf(w, 1, 10, 200), args), map[origin]int{}
	case chance == 999 && s.name != stream:
		// Whether it takes effect cannot be known from a refusal.
		for id := range s.origins {
			s.consume(id)
		}
		u.PurgeQueue(s.name, func(shard.Status, error) {})
	}
}

func (s *subject) consume(id int) {
	s.consumed[id] = true
	delete(s.owed, id)
}

// settle has a user settle some deliveries, and all if its consumer has ended.
func (s *subject) settle(u *user, most int, outcomes ...queue.Outcome) {
	w, c := s.world, u.consumer
	for ; c != nil && len(c.inbox) > 0 && (most > 0 || c.ended); most-- {
		d, outcome := c.inbox[0], oneOf(w, outcomes...)
		id := w.idOf(d.Message)
		if from := s.origins[id]; !s.returned[id] {
			if newest, has := u.newest[from]; has && id <= newest {
				w.t.Fatalf("%s delivers message %d after %d", s.name, id, newest)
			}
			u.newest[from] = id
		}
		switch known, seen := s.offsets[d.Number]; {
		case s.name == stream && seen && known != id:
			w.t.Fatalf("offset %d has been both message %d and %d", d.Number, known, id)
		case s.name == stream:
			s.offsets[d.Number] = id
		case outcome == queue.Requeued:
			s.returned[id] = true
		default:
			s.consume(id)
		}
		c.inbox = c.inbox[1:]
		c.Settle(d.Slot, outcome)
	}
	if c != nil && c.ended {
		u.consumer = nil
	}
}

// rest has the users that are left put back what they hold.
func (s *subject) rest() {
	for _, u := range s.users {
		if c := u.consumer; c != nil && !u.process.ended.Load() {
			c.Abandon()
			for _, d := range c.inbox {
				c.Settle(d.Slot, queue.Unsent)
			}
		}
	}
}

// drain consumes all that is left, which checks its order.
func (s *subject) drain() {
	w, args := s.world, field.Table{}
	left, u := w.converged(s.name, s.consumed), s.userOn(w.leader(s.name))
	if len(slices.Compact(slices.Sorted(slices.Values(left)))) != len(left) {
		w.t.Fatalf("%s has a message twice: %v", s.name, left)
	}
	if s.name == stream {
		args = args.With("x-stream-offset", field.Int(0))
	}
	u.consumer, u.newest = u.consume(s.name, 1000, args), map[origin]int{}
	delivered := 0
	w.until(s.name+" is drained", time.Minute, func() bool {
		for _, d := range u.consumer.inbox {
			delete(s.owed, w.idOf(d.Message))
			delivered++
		}
		s.settle(u, len(left), queue.Accepted)
		return delivered == len(left)
	})
	if w.awaitSilence(); s.name != stream && len(w.converged(s.name, nil)) > 0 {
		w.t.Fatalf("%s has more than was counted", s.name)
	}
}

func (s *subject) check() {
	w := s.world
	if s.name != delay {
		s.drain()
	}
	for i := 0; s.name == delay && i < len(w.nodes); i++ {
		ids, _ := w.nodes[i].contents(due)
		for _, id := range ids {
			s.consume(id)
		}
	}
	if len(s.owed) > 0 {
		w.t.Fatalf("%s has lost confirmed messages: %v", s.name, s.owed)
	}
	for _, u := range s.users {
		if !u.process.ended.Load() && len(u.pending) > 0 {
			w.t.Fatalf("%s has never answered %v", s.name, u.pending)
		}
	}
}

// disturb starts or ends a fault, or does what an operator might. More kinds make the last of them likelier.
func (w *world) disturb(name string, kinds int) {
	n, other := oneOf(w, w.nodes...), oneOf(w, w.nodes...)
	if leader := w.leader(name); leader != nil && w.random.IntN(2) == 0 {
		n = leader
	}
	q := n.find(name)
	switch chance := w.random.IntN(kinds); {
	case chance < 3:
		w.end(ending(chance), n)
	case chance == 3:
		w.end(powerCut, w.nodes...)
	case chance == 4:
		w.isolate(n)
	case chance == 5 && n != other:
		w.cut[[2]link.NodeID{min(n.id, other.id), max(n.id, other.id)}] = true
	case chance == 6:
		w.lossy = !w.lossy
	case chance < 16:
		clear(w.cut)
		for _, n := range w.nodes {
			if n.process != nil && n.diskFails.Load() {
				w.end(powerCut, n)
			}
			if n.process == nil {
				w.start(n)
			}
		}
	case q == nil:
	case chance == 16:
		n.diskFails.Store(true)
	case chance == 17:
		n.replicas.HandOver(q, other.id)
	case chance == 18:
		n.replicas.SetDraining(w.random.IntN(2) == 0)
	case q.Placement().Has(other.id) && q.Placement().Replicated:
		w.change(q.WithoutMember(other.id))
	default:
		w.change(q.WithMember(other.id))
	}
}

func TestNothingConfirmedIsLostAndReplicasConverge(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 5) // one for each kind of queue
	}
	confirms := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { confirms += simulate(t, seed) })
		})
	}
	if t.Logf("%d messages were confirmed", confirms); confirms < 100*int(*seeds) {
		t.Error("that is too few to show anything")
	}
}

func simulate(t *testing.T, seed uint64) (confirms int) {
	w := newWorld(t, seed, 3+int(seed%3))
	defer w.end(kill, w.nodes...)
	names := []string{counted, rotating, mirrored, stream, delay}
	subjects := []*subject{w.newSubject(names[seed%5]), w.newSubject(names[(seed+1+seed/5%4)%5])}
	w.lossy = seed%2 == 0
	calm, kinds := 50, 24
	if seed%7 == 6 { // a storm, in which changes of members overlap
		calm, kinds = 15, 45
	}
	for range 2500 {
		if w.step(); w.random.IntN(calm) == 0 {
			w.disturb(oneOf(w, subjects...).name, kinds)
		}
		for _, s := range subjects {
			for _, n := range w.nodes {
				s.work(n)
			}
		}
	}
	w.heal()
	for _, s := range subjects {
		if s.rest(); s.name == delay {
			w.until("the delays are over", 2*time.Minute, func() bool {
				return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.find(delay).Contents.Holds() })
			})
		}
	}
	for _, n := range w.nodes {
		n.replicas.SetDraining(false)
	}
	w.awaitSilence()
	for _, s := range subjects {
		s.check()
		confirms += s.confirms
	}
	// Deleting everything must leave no message in memory.
	w.change(meta.DeleteVHost{Name: "/"})
	w.until("all messages are freed", time.Minute, func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool {
			return n.engine.Shard(0).LiveMessages()+n.engine.Shard(n.engine.Shards-1).LiveMessages() > 0
		})
	})
	return confirms
}

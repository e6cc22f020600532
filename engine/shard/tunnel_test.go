package shard_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
)

// A pair is two nodes of two shards, two queues on the first, and a link that the test works by hand.
// When the link breaks, any of its last payloads may be lost, and each end hears of it in its own time.
type pair struct {
	t    testing.TB
	ends [2]*end
	now  int64
	up   bool
	// direct has payloads arrive at once.
	direct bool
}

type end struct {
	*shard.Group
	pair      *pair
	index     int
	receiver  link.Receiver
	inbox     []func()
	sent      []byte // the last payload
	sentBytes int
}

func (e *end) Self() link.NodeID                 { return link.NodeID(e.index + 1) }
func (*end) Backlog(link.NodeID, link.Topic) int { return 0 }
func (*end) Reaches(link.NodeID) bool            { return true }

func (e *end) Serve(topic link.Topic, r link.Receiver) {
	if topic == link.Queues {
		e.receiver = r
	}
}

func (e *end) Send(_ link.NodeID, _ link.Topic, payload []byte) {
	if e.pair.direct {
		e.pair.ends[1-e.index].receiver.Receive(e.Self(), payload)
	} else if to := e.pair.ends[1-e.index]; e.pair.up {
		e.sentBytes += len(payload)
		e.sent, to.inbox = slices.Clone(payload), append(to.inbox, func() { to.receiver.Receive(e.Self(), payload) })
	}
}

// Propose has both nodes agree at once.
func (e *end) Propose(entry *meta.Entry, then func(meta.Effects, error)) {
	var failure error
	for _, node := range e.pair.ends {
		var effects meta.Effects
		effects, failure = node.State.Commit(entry, store.Change{Key: 1 << 62})
		node.Applied(effects)
	}
	then(meta.Effects{}, failure)
}

func newPair(t testing.TB) *pair {
	p := &pair{t: t, now: epoch}
	for i := range p.ends {
		e := &end{pair: p, index: i}
		p.ends[i], e.Group = e, newGroup(t, 2, func(o *shard.Options) {
			o.Network, o.Handoff, o.State.Self, o.State.Proposer = e, false, e.Self(), e
			must(t, o.State.Found(meta.Member{ID: 1, Name: "home", Voter: true}))
		})
	}
	for _, c := range []meta.Command{
		meta.Member{ID: 2, Name: "away", Voter: true},
		meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "q"}},
		meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "so that the others share a shard"}},
		meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "copies"}},
	} {
		p.ends[0].Propose(&meta.Entry{Command: c, Origin: 1}, func(_ meta.Effects, err error) { must(t, err) })
	}
	p.setLink(true)
	p.settle()
	return p
}

func (p *pair) setLink(up bool) {
	p.up = up
	for i, e := range p.ends {
		e.inbox = append(e.inbox, func() { e.receiver.Linked(link.NodeID(2-i), up) })
	}
}

func (e *end) hear(count int) {
	for ; count > 0 && len(e.inbox) > 0; count-- {
		next := e.inbox[0]
		e.inbox = e.inbox[1:]
		next()
	}
}

func (p *pair) turn(e *end, id int) {
	p.now += int64(100 * time.Microsecond)
	s := e.Shard(id)
	s.SetTime(p.now)
	s.Run()
	s.Flush()
}

func (p *pair) settle() {
	for i := range 400 {
		e := p.ends[i%2]
		e.hear(len(e.inbox))
		p.turn(e, i/2%2)
	}
}

func (p *pair) agree(c meta.Command) {
	p.ends[0].Propose(&meta.Entry{Command: c, Origin: 1}, func(_ meta.Effects, err error) { must(p.t, err) })
	p.settle()
}

// A user publishes numbers to both queues, and consumes them from one.
type user struct {
	*client
	source              string
	shared              *queue.SharedLimit
	prefetch, published int
	confirmed           map[uint64]bool // of those that have been answered
	consumer            *shard.Consumer
	held                []holding
	// What it has received: how often each message, and the last of each publisher for the first time.
	received map[[2]uint64]int
	newest   map[uint64]uint64
}

type holding struct {
	from    *shard.Consumer
	slot    uint32
	counted bool
}

func newUser(t testing.TB, e *end, id, prefetch int, received map[[2]uint64]int) *user {
	u := &user{client: connect(t, e.Group, id), source: "q", prefetch: prefetch, confirmed: map[uint64]bool{}, received: received, newest: map[uint64]uint64{}}
	u.publisher.Confirm(func() {
		for count, last, taken := u.publisher.Next(); count > 0; count, last, taken = u.publisher.Next() {
			for i := range count {
				u.confirmed[last-i] = taken
			}
		}
	})
	return u
}

func (u *user) send(name uint64, size int) {
	m, err := u.shard.NewMessage([]byte("\x00\x01q"), []byte{0, 0}, 16+size)
	must(u.t, err)
	u.published++
	_, err = binary.Encode(m.Body(), binary.BigEndian, [2]uint64{name, uint64(u.published)})
	must(u.t, err)
	q, _ := u.VHost().FindQueue("q")
	copies, _ := u.VHost().FindQueue("copies")
	u.publisher.Publish(m, []*meta.Queue{q, copies})
}

func (u *user) subscribe() {
	c, err := u.NewConsumer(shard.ConsumerSpec{Queue: u.source, Prefetch: u.prefetch, Shared: u.shared}, u)
	must(u.t, err)
	u.consumer = c
	c.Subscribe(func(err error) {
		if err != nil {
			u.consumer = nil
			c.Abandon()
		}
	})
}

func (u *user) Ended() { u.consumer = nil }

func (u *user) Deliver(deliveries []queue.Delivery) {
	for _, d := range deliveries {
		if u.hold(u.consumer, d); u.shared != nil && d.Flags&queue.Counted == 0 {
			u.t.Fatal("a delivery has no place in the shared limit")
		}
	}
	if own := slices.DeleteFunc(slices.Clone(u.held), func(h holding) bool { return h.from != u.consumer }); len(own) > u.prefetch {
		u.t.Fatalf("%d deliveries are unsettled, with a prefetch of %d", len(own), u.prefetch)
	}
}

func (u *user) hold(from *shard.Consumer, d queue.Delivery) {
	var id [2]uint64
	_, err := binary.Decode(d.Message.Body(), binary.BigEndian, &id)
	must(u.t, err)
	if u.received[id]++; d.Flags&queue.Redelivered == 0 {
		if id[1] <= u.newest[id[0]] {
			u.t.Fatalf("%v is delivered for the first time after number %d", id, u.newest[id[0]])
		}
		u.newest[id[0]] = id[1]
	}
	u.held = append(u.held, holding{from, d.Slot, d.Flags&queue.Counted != 0})
}

func (u *user) settleAll(outcome queue.Outcome) {
	held := u.held
	u.held = nil
	for _, h := range held {
		if h.from.Settle(h.slot, outcome); h.counted && u.shared.Release() && u.consumer != nil {
			u.consumer.Nudge()
		}
	}
}

func (u *user) act(random *rand.Rand, name uint64) {
	switch n := random.IntN(20); {
	case u.Waiting():
	case n < 8:
		u.send(name, []int{0, 200, 200, 300 << 10}[random.IntN(4)])
	case n < 12:
		u.settleAll(queue.Accepted)
	case n < 13:
		u.settleAll(queue.Requeued)
	case n < 14:
		u.Fence()
	case n < 15:
		u.Get(u.source, func(from *shard.Consumer, d queue.Delivery, _ shard.Status, _ error) {
			if d.Message != 0 {
				u.hold(from, d)
			}
		})
	case u.consumer == nil:
		u.subscribe()
	case n < 16:
		u.consumer.Cancel(func() { u.consumer = nil })
	}
}

func TestBrokenTunnelsLoseNothingConfirmedAndLeakNothing(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, random, received := newPair(t), rand.New(rand.NewPCG(seed, 0)), map[[2]uint64]int{}
			users := []*user{newUser(t, p.ends[1], 0, 3, received), newUser(t, p.ends[1], 1, 100, received), newUser(t, p.ends[0], 1, 1, received)}
			copied := map[[2]uint64]int{}
			users = append(users, newUser(t, p.ends[1], 0, 100, copied))
			shared := new(queue.SharedLimit)
			shared.Set(2)
			users[0].shared, users[3].source = shared, "copies"
			p.storm(random, func() {
				name := random.IntN(len(users))
				users[name].act(random, uint64(name))
			})
			p.drain(users)
			if places := []bool{shared.Claim(), shared.Claim(), shared.Claim()}; !slices.Equal(places, []bool{true, true, false}) {
				t.Errorf("a shared limit of two is left with the places %v", places)
			}
			confirmed := 0
			for name, u := range users {
				if len(u.confirmed) != u.published {
					t.Fatalf("%d of %d publishes were answered", len(u.confirmed), u.published)
				}
				for number, taken := range u.confirmed {
					if id := [2]uint64{uint64(name), number}; taken && (received[id] == 0 || copied[id] == 0) {
						t.Fatalf("message %d of user %d was confirmed, and is lost", number, name)
					} else if taken && name < 2 {
						confirmed++
					}
				}
			}
			if confirmed == 0 {
				t.Error("nothing was confirmed through a tunnel")
			}
			for i := range 4 {
				if live := p.ends[i/2].Shard(i % 2).LiveMessages(); live != 0 {
					t.Errorf("node %d still has %d messages", i/2, live)
				}
			}
		})
	}
}

func (p *pair) storm(random *rand.Rand, act func()) {
	for range 3000 {
		switch e, n := p.ends[random.IntN(2)], random.IntN(300); {
		case n < 100:
			act()
		case n < 220:
			p.turn(e, random.IntN(2))
		case n < 290:
			e.hear(1 + random.IntN(3))
		case !p.up && len(p.ends[0].inbox)+len(p.ends[1].inbox) == 0:
			p.setLink(true)
			p.ends[0].hear(1)
			p.ends[1].hear(1)
		case p.up && n == 299:
			e.inbox = e.inbox[:random.IntN(len(e.inbox)+1)]
			p.setLink(false)
		}
	}
}

func (p *pair) mend() {
	if p.settle(); !p.up {
		p.setLink(true)
	}
}

// drain mends the link, and has the users take all that is left.
func (p *pair) drain(users []*user) {
	p.mend()
	for busy := true; busy; {
		p.settle()
		busy = false
		for _, u := range users {
			busy = busy || len(u.held) > 0 || u.consumer == nil
			if u.settleAll(queue.Accepted); u.consumer == nil {
				u.subscribe()
			}
		}
	}
}

func TestAMessageForSeveralQueuesCrossesTheLinkOnce(t *testing.T) {
	const size = 300 << 10
	p, received := newPair(t), map[[2]uint64]int{}
	u, other := newUser(t, p.ends[1], 0, 3, received), newUser(t, p.ends[1], 0, 3, received)
	other.source = "copies"
	u.subscribe()
	other.subscribe()
	p.settle()
	u.send(0, size)
	if p.settle(); received[[2]uint64{0, 1}] != 2 {
		t.Errorf("the consumers have had %v", received)
	}
	for i, e := range p.ends {
		if e.sentBytes < size || e.sentBytes > size+size/10 {
			t.Errorf("node %d has sent %d bytes for a message of %d", i, e.sentBytes, size)
		}
	}
}

func TestSteadyFlowThroughATunnelAllocatesNothing(t *testing.T) {
	p := newPair(t)
	p.direct = true
	u := newUser(t, p.ends[1], 0, 0, nil)
	q, _ := u.VHost().FindQueue("q")
	queues, plain, sink := []*meta.Queue{q}, u.NewPublisher(), new(counter)
	c, err := u.NewConsumer(shard.ConsumerSpec{Queue: "q", NoAck: true}, sink)
	must(t, err)
	c.Subscribe(func(err error) { must(t, err) })
	p.settle()
	const rounds, messages = 100, 200
	route, properties := []byte("\x00\x01q"), []byte{0, 0}
	allocations := testing.AllocsPerRun(rounds-1, func() {
		for range messages {
			m, _ := u.shard.NewMessage(route, properties, 100)
			plain.Publish(m, queues)
		}
		for i := range 8 {
			p.turn(p.ends[1-i%2], 0)
		}
	})
	if p.settle(); *sink != rounds*messages || allocations > 0 && !poolsLose() {
		t.Errorf("%d deliveries, with %v allocations in a round", *sink, allocations)
	}
}

// poolsLose reports whether the race detector is on, under which a sync.Pool drops items at random.
func poolsLose() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

type counter int

func (c *counter) Deliver(deliveries []queue.Delivery) { *c += counter(len(deliveries)) }
func (*counter) Ended()                                {}

func TestReplicatingAnAutoDeleteQueueKeepsItAndItsConsumer(t *testing.T) {
	p, received := newPair(t), map[[2]uint64]int{}
	p.agree(meta.DeleteQueue{VHost: "/", Name: "q"})
	p.agree(meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "q", Durable: true, AutoDelete: true}})
	q, _ := p.ends[0].State.VHost("/").FindQueue("q")
	u := newUser(t, p.ends[1], 0, 3, received)
	u.subscribe()
	p.settle()
	p.agree(q.WithMember(2))
	u.send(0, 0) // which finds that there is no leader yet
	p.settle()
	// Commands take their turns, so a deletion has been applied before this one is.
	_, err := p.ends[0].State.Apply(meta.AddVHost{Name: "later"})
	if must(t, err); q.Deleted() {
		t.Fatal("the queue has been deleted")
	}
	for _, e := range p.ends {
		own := e.State.QueueByKey(q.Key())
		own.SetLeader(1)
		e.Shard(own.Shard).LeaderChanged(own)
	}
	for range 3 {
		p.settle()
	}
	if len(received) != 1 {
		t.Errorf("the consumer has had %v", received)
	}
}

// FuzzTunnel puts records into a tunnel that is in use, in either direction.
func FuzzTunnel(f *testing.F) {
	f.Add(true, []byte("\x00\x00\x00\x00\x00\x03\x02\x01\x00\x01q\x00\x00x\x00\x11\x03\x00\x01\x07\x01\x09"))
	f.Add(true, []byte("\x01\x05\x01\x01\x7f\x00\x00\x00\x02\x09\x06\x05\x00\x08\x05\x02"))
	f.Add(false, []byte("\x0c\x00\x01\x00\x10\x01\x11\x05\x01\x0f\x02\x00\x00\x00\x00\x00\x00\x0b\x00"))
	f.Fuzz(func(t *testing.T, toHome bool, records []byte) {
		p := newPair(t)
		u, from := newUser(t, p.ends[1], 0, 3, map[[2]uint64]int{}), p.ends[0]
		u.subscribe()
		u.send(0, 0)
		if p.settle(); toHome {
			from = p.ends[1]
		}
		u.consumer.Abandon() // it would take whatever comes for its own
		const tunnelEnd = 11 // in the first section's header
		from.Send(0, link.Queues, append(binary.LittleEndian.AppendUint32(from.sent[:tunnelEnd], uint32(len(records))), records...))
		p.settle()
		u.settleAll(queue.Accepted)
		if p.settle(); u.Waiting() {
			t.Error("the client still waits")
		}
	})
}

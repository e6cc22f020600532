package shard_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
	"github.com/lepusmq/lepus/test/rig"
)

const epoch = int64(1_800_000_000 * time.Second)

var must = rig.Check

func newGroup(t testing.TB, shards int, changes ...func(*shard.Options)) *shard.Group {
	log := slog.New(slog.DiscardHandler)
	files, err := store.Open(store.Options{FS: new(storetest.Disk), Log: log})
	must(t, err)
	state := meta.New(shards)
	must(t, state.Restore(files.Catalog, nil))
	_, err = state.Apply(meta.AddVHost{Name: "/"})
	must(t, err)
	options := shard.Options{
		Shards: shards, State: state, Store: files, Dialect: convert.Dialect{}, Log: log,
		Now: epoch, BudgetBytes: 1 << 30, WatermarkBytes: 4 << 30, Handoff: true,
	}
	for _, change := range changes {
		change(&options)
	}
	g, err := shard.NewGroup(options)
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	return g
}

// A client is a connection without a socket.
type client struct {
	*shard.Session
	t         testing.TB
	shard     *shard.Shard
	publisher *shard.Publisher
	exchange  *meta.Exchange
	envelope  meta.Envelope
	consumer  *shard.Consumer
	received  int
}

func connect(t testing.TB, g *shard.Group, id int) *client {
	c := &client{t: t, shard: g.Shard(id)}
	c.Session = c.shard.Open(g.State.VHost("/"), c)
	c.publisher = c.NewPublisher()
	c.exchange, _ = c.VHost().FindExchange("")
	return c
}

func (*client) Congested() bool                       { return false }
func (*client) Resume()                               {}
func (*client) Blocked(string)                        {}
func (*client) UserName() string                      { return "" }
func (*client) Describe() shard.ConnectionInfo        { return shard.ConnectionInfo{} }
func (*client) Dismiss(string)                        {}
func (*client) Depart() bool                          { return true }
func (*client) Timers() []*clock.Timer                { return nil }
func (*client) Ended()                                {}
func (c *client) Arrive(s *shard.Shard)               { c.shard = s }
func (c *client) Deliver(deliveries []queue.Delivery) { c.received += len(deliveries) }

// serve declares a queue on the client's shard, and consumes from it. It returns the route there.
func (c *client) serve(name string) []byte {
	c.DeclareQueue(meta.QueueSpec{Name: name}, false, func(_ shard.Status, err error) { must(c.t, err) })
	consumer, err := c.NewConsumer(shard.ConsumerSpec{Queue: name, NoAck: true}, c)
	must(c.t, err)
	c.consumer = consumer
	consumer.Subscribe(func(err error) { must(c.t, err) })
	return append([]byte{0, byte(len(name))}, name...)
}

func (c *client) publish(route []byte, count int) {
	c.envelope.Keys = append(c.envelope.Keys[:0], route[2:])
	for range count {
		m, err := c.shard.NewMessage(route, []byte{0, 0}, 16)
		queues, routeErr := c.Route(c.exchange, &c.envelope)
		if err != nil || routeErr != nil {
			c.t.Fatal(err, routeErr)
		}
		c.publisher.Publish(m, queues)
	}
}

// A world is two shards, with a queue and its consumer on each, and a publisher that starts on the first.
type world struct {
	group     *shard.Group
	now       int64
	idled     [2]int64
	routes    [2][]byte
	consumers [2]*client
	publisher *client
	published int
}

func newWorld(t *testing.T) *world {
	w := &world{group: newGroup(t, 2), now: epoch}
	for id := range w.routes {
		w.consumers[id] = connect(t, w.group, id)
		w.routes[id] = w.consumers[id].serve(fmt.Sprint("q", id))
	}
	w.publisher = connect(t, w.group, 0)
	return w
}

// A period has the shards work those percentages of the time, and the publisher send so many messages to each in 10 ms.
type period struct {
	lasts           time.Duration
	loads, messages [2]int
	endsOn          int
}

func (w *world) live(p period) {
	const tick = 10 * time.Millisecond
	for range p.lasts / tick {
		w.now += int64(tick)
		for id := range w.routes {
			s := w.group.Shard(id)
			w.idled[id] += int64(tick) * int64(100-p.loads[id]) / 100
			s.SetTime(w.now)
			s.Idled(w.idled[id])
		}
		for id, route := range w.routes {
			if !w.publisher.Waiting() {
				w.publisher.publish(route, p.messages[id])
				w.published += p.messages[id]
			}
		}
		for turn := range 8 {
			w.group.Shard(turn % 2).Run()
			w.group.Shard(turn % 2).Flush()
		}
	}
}

func TestBusySessionFollowsItsQueuesWhereThereIsRoom(t *testing.T) {
	const second = time.Second
	light, afar := [2]int{20, 20}, [2]int{0, 50}
	for name, periods := range map[string][]period{
		"busy":                {{second, light, afar, 1}},
		"slow":                {{10 * second, light, [2]int{0, 5}, 0}},
		"evenly spread":       {{10 * second, light, [2]int{50, 50}, 0}},
		"no room":             {{second, [2]int{20, 80}, [2]int{}, 0}, {5 * second, [2]int{20, 80}, afar, 0}, {second, light, afar, 1}},
		"no worse than here":  {{second, [2]int{85, 0}, afar, 1}},
		"its queues change":   {{2 * second, light, afar, 1}, {second, light, [2]int{50, 0}, 0}},
		"stays a while":       {{second / 5, light, afar, 1}, {second / 2, light, [2]int{50, 0}, 1}, {second, light, [2]int{50, 0}, 0}},
		"overloaded":          {{2 * second, light, afar, 1}, {second, [2]int{10, 95}, afar, 0}},
		"overloaded all over": {{2 * second, light, afar, 1}, {5 * second, [2]int{80, 95}, afar, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for i, p := range periods {
				if w.live(p); w.publisher.shard.ID() != p.endsOn {
					t.Fatalf("after period %d it is on shard %d", i, w.publisher.shard.ID())
				}
			}
			if got := w.consumers[0].received + w.consumers[1].received; got != w.published {
				t.Errorf("%d of %d messages were delivered", got, w.published)
			}
		})
	}
}

func TestSessionStaysWhileItIsKept(t *testing.T) {
	w, busy := newWorld(t), period{lasts: 5 * time.Second, messages: [2]int{0, 50}}
	release := w.group.KeepSessions()
	if w.live(busy); w.publisher.shard.ID() != 0 {
		t.Fatal("it moved")
	}
	release()
	if w.live(busy); w.publisher.shard.ID() != 1 {
		t.Fatal("it stayed after its release")
	}
}

func TestClosedSessionIsForgottenThoughItWroteToAnotherShard(t *testing.T) {
	w := newWorld(t)
	closed := func() weak.Pointer[client] {
		c := connect(t, w.group, 0)
		c.publish(w.routes[1], 1)
		c.Close(func() {})
		return weak.Make(c)
	}()
	w.live(period{lasts: 3 * time.Second})
	if runtime.GC(); closed.Value() != nil || w.consumers[1].received != 1 {
		t.Errorf("%d messages came, and its connection is at %p", w.consumers[1].received, closed.Value())
	}
}

func TestConsumerThatLeavesGetsWhatWasPublishedBeforeAndNoMore(t *testing.T) {
	w := newWorld(t)
	w.publisher.publish(w.routes[0], 3)
	w.consumers[0].consumer.Abandon()
	w.publisher.publish(w.routes[0], 2)
	w.publisher.InspectQueue("q0", func(status shard.Status, _ error) { w.published = status.Messages })
	if got := w.consumers[0].received; got != 3 || w.published != 2 {
		t.Errorf("it got %d messages, and %d wait", got, w.published)
	}
}

// BenchmarkEngine gives each shard a thread, a publisher and a consumer. The publisher
// sends to the queue of its own shard or, across, to that of the next.
func BenchmarkEngine(b *testing.B) {
	for _, across := range []int{0, 1} {
		for shards := 1 + across; shards <= runtime.NumCPU(); shards *= 2 {
			b.Run(fmt.Sprintf("shards=%d/across=%d", shards, across), func(b *testing.B) {
				g := newGroup(b, shards)
				g.Handoff = false
				var clients []*client
				var routes [][]byte
				for id := range shards {
					clients = append(clients, connect(b, g, id))
					routes = append(routes, clients[id].serve(fmt.Sprint("q", id)))
				}
				var threads sync.WaitGroup
				b.ResetTimer()
				for id, c := range clients {
					threads.Go(func() { c.drive(routes[(id+across)%shards], b.N) })
				}
				threads.Wait()
				b.ReportMetric(float64(b.N*shards)/b.Elapsed().Seconds(), "deliveries/s")
			})
		}
	}
}

// drive takes turns until the client has sent that many messages, and received as many.
func (c *client) drive(route []byte, count int) {
	const inTurn, inFlight = 256, 2048
	for sent := 0; sent < count || c.received < count; {
		if n := min(count-sent, inTurn); !c.Waiting() && sent-c.received < inFlight {
			c.publish(route, n)
			sent += n
		}
		c.shard.Run()
		c.shard.Flush()
	}
}

package queue_test

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
	"pgregory.net/rapid"
)

const (
	// epoch is when a rig starts. All times in these tests are in milliseconds.
	epoch = 1_800_000_000_000
	ample = 1 << 30
	// mostTurns tells shards that spin from shards that have much to do.
	mostTurns = 100_000
)

// A rig is a whole engine that one goroutine drives, inside a synctest bubble.
// The store's goroutines have come to rest after every turn.
type rig struct {
	t rapid.TB
	sizes
	disk    *storetest.Disk
	now     int64
	group   *shard.Group
	clients []*client // one on each shard
	cores   map[*queue.Core]bool
	ballast message.Ref
}

type sizes struct {
	Shards                                int
	BudgetBytes, WatermarkBytes, LogBytes int64
}

var roomy = sizes{Shards: 1, BudgetBytes: ample, WatermarkBytes: 4 * ample, LogBytes: ample}

func drawSizes(t *rapid.T, budgets ...int64) sizes {
	return sizes{rapid.IntRange(1, 3).Draw(t, "shards"), oneOf(t, "budget", budgets...), 4 * ample, oneOf[int64](t, "log", 2<<10, 32<<10, ample)}
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func newRig(t rapid.TB, s sizes) *rig {
	r := &rig{t: t, sizes: s, disk: new(storetest.Disk), now: epoch}
	r.start()
	return r
}

func (r *rig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start() {
	log := slog.New(slog.DiscardHandler)
	files, err := store.Open(store.Options{FS: r.disk, Log: log, LogBytes: r.LogBytes})
	r.must(err)
	state := meta.New(r.Shards)
	r.must(state.Restore(files.Catalog, nil))
	_, err = state.Apply(meta.AddVHost{Name: "/"})
	r.must(err)
	r.group, err = shard.NewGroup(shard.Options{
		Shards: r.Shards, State: state, Store: files, Dialect: bareHeaders{}, Log: log,
		Now: r.now * int64(time.Millisecond), BudgetBytes: r.BudgetBytes, WatermarkBytes: r.WatermarkBytes,
	})
	r.must(err)
	r.clients, r.cores, r.ballast = nil, map[*queue.Core]bool{}, 0
	for id := range r.Shards {
		r.clients = append(r.clients, r.connect(id))
	}
}

func (r *rig) stop() {
	if group := r.group; group != nil {
		r.group = nil
		r.must(group.Close())
	}
}

func (r *rig) restart(shards int, downtime int64) {
	r.stop()
	r.Shards, r.now = shards, r.now+downtime
	r.start()
}

func (r *rig) turn(id int) {
	s := r.group.Shard(id)
	s.Run()
	s.Flush()
	synctest.Wait()
}

// rest gives turns until no shard is busy. No client may be left waiting then.
func (r *rig) rest() {
	for turns, busy := 0, true; busy; turns++ {
		for id := range r.Shards {
			r.turn(id)
		}
		busy = slices.ContainsFunc(r.clients, func(c *client) bool { return c.shard.Busy() })
		if turns > mostTurns {
			r.t.Fatal("the shards spin")
		}
	}
	if slices.ContainsFunc(r.clients, func(c *client) bool { return c.Waiting() }) {
		r.t.Fatal("a client waits, and no shard has work")
	}
}

func (r *rig) setTime(now int64) {
	r.now = now
	for id := range r.Shards {
		r.group.Shard(id).SetTime(now * int64(time.Millisecond))
	}
}

// squeeze puts the broker over its budget, or takes that back.
func (r *rig) squeeze() {
	if s := r.group.Shard(0); r.ballast != 0 {
		s.Release(r.ballast)
		r.ballast = 0
	} else if r.BudgetBytes < ample {
		var err error
		r.ballast, err = s.NewMessage([]byte{0, 0}, nil, int(r.BudgetBytes)+128<<10)
		r.must(err)
	}
}

// find returns a queue after checking its totals, or nil.
func (r *rig) find(name string) *queue.Queue {
	q, err := r.clients[0].VHost().Queue(name, 0)
	if err != nil {
		return nil
	}
	r.must(q.Contents.Audit())
	r.cores[q.Contents.Core()] = true
	return &q.Contents
}

// finish deletes queues, whose deliveries are settled, and checks that nothing is left of any message.
func (r *rig) finish(names ...string) {
	if r.ballast != 0 {
		r.squeeze()
	}
	for _, name := range names {
		r.find(name)
		r.clients[0].DeleteQueue(name, false, false, r.noError)
		r.rest()
	}
	for id := range r.Shards {
		if live := r.group.Shard(id).LiveMessages(); live != 0 {
			r.t.Fatalf("%d messages of shard %d are live", live, id)
		}
	}
	for core := range r.cores {
		if core.Leftover() != 0 {
			r.t.Fatalf("a core's totals come to %d with no messages", core.Leftover())
		}
	}
}

func (r *rig) noError(_ shard.Status, err error) { r.must(err) }

type arguments map[string]any

func (a arguments) table() (t field.Table) {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		switch v := a[name].(type) {
		case string:
			t = t.With(name, field.String(v))
		case bool:
			t = t.With(name, field.Bool(v))
		case int:
			t = t.With(name, field.Int(int64(v)))
		default:
			t = t.With(name, field.Int(v.(int64)))
		}
	}
	return t
}

// bareHeaders is a dialect whose properties are just the headers.
type bareHeaders struct{}

func (bareHeaders) Headers(properties []byte) field.Table         { return properties }
func (bareHeaders) AppendProperty(dst, _ []byte, _ string) []byte { return dst }
func (bareHeaders) Rewrite(dst, _ []byte, headers field.Table, _ bool) []byte {
	return append(dst, headers...)
}

// A client is a session with a publisher that confirms.
type client struct {
	*shard.Session
	rig            *rig
	shard          *shard.Shard
	publisher      *shard.Publisher
	taken, refused int
}

func (r *rig) connect(id int) *client {
	c := &client{rig: r, shard: r.group.Shard(id)}
	c.Session = c.shard.Open(r.group.State.VHost("/"), c)
	c.publisher = c.NewPublisher()
	c.publisher.Confirm(func() {
		for count, _, taken := c.publisher.Next(); count > 0; count, _, taken = c.publisher.Next() {
			if taken {
				c.taken += int(count)
			} else {
				c.refused += int(count)
			}
		}
	})
	return c
}

func (*client) Congested() bool { return false }
func (*client) Resume()         {}
func (*client) Blocked(string)  {}

func (c *client) declare(name string, durable bool, args arguments) {
	c.DeclareQueue(meta.QueueSpec{Name: name, Durable: durable, Args: args.table()}, false, c.rig.noError)
	c.rig.rest()
}

// A post is a message to publish. Its body has at least eight bytes, and follows from its id.
type post struct {
	message.Traits
	id, size int
	headers  arguments
}

func body(id, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(id)), size/8+1)[:max(size, 8)]
}

func (c *client) publish(exchange, key string, p post) {
	route := slices.Concat([]byte{byte(len(exchange))}, []byte(exchange), []byte{byte(len(key))}, []byte(key))
	m, err := c.shard.NewMessage(route, p.headers.table(), max(p.size, 8))
	c.rig.must(err)
	m.SetTraits(p.Traits)
	copy(m.Body(), body(p.id, p.size))
	x, err := c.VHost().Exchange([]byte(exchange))
	c.rig.must(err)
	queues, err := c.Route(x, &meta.Envelope{Keys: [][]byte{m.Key()}, Headers: m.Properties()})
	c.rig.must(err)
	c.publisher.Publish(m, queues)
}

// A receipt is a delivery that a client has yet to settle.
type receipt struct {
	queue.Delivery
	from *shard.Consumer
	id   int
}

func (r *rig) read(from *shard.Consumer, d queue.Delivery) receipt {
	got := d.Message.Body()
	id := int(binary.BigEndian.Uint64(got))
	if !bytes.Equal(got, body(id, len(got))) {
		r.t.Fatalf("message %d has another's body", id)
	}
	return receipt{d, from, id}
}

// settle also checks that the message's memory has not been used again meanwhile.
func (r *rig) settle(c receipt, outcome queue.Outcome) {
	if id := r.read(c.from, c.Delivery).id; id != c.id {
		r.t.Fatalf("unsettled message %d has turned into %d", c.id, id)
	}
	c.from.Settle(c.Slot, outcome)
}

// A consumer keeps what it is sent until that is taken.
type consumer struct {
	*shard.Consumer
	rig   *rig
	inbox []receipt
	ended bool
}

func (c *client) consume(name string, prefetch int, args arguments) *consumer {
	result := &consumer{rig: c.rig}
	var err error
	result.Consumer, err = c.NewConsumer(shard.ConsumerSpec{Queue: name, Prefetch: prefetch, Args: args.table()}, result)
	c.rig.must(err)
	result.Subscribe(c.rig.must)
	return result
}

func (c *consumer) Deliver(deliveries []queue.Delivery) {
	for _, d := range deliveries {
		c.inbox = append(c.inbox, c.rig.read(c.Consumer, d))
	}
}

func (c *consumer) Ended() { c.ended = true }

func (c *consumer) take() (inbox []receipt) {
	inbox, c.inbox = c.inbox, nil
	return inbox
}

// drain accepts deliveries until no more come, and returns their ids.
func (c *consumer) drain() (ids []int) {
	for c.rig.rest(); len(c.inbox) > 0; c.rig.rest() {
		for _, r := range c.take() {
			ids = append(ids, r.id)
			c.rig.settle(r, queue.Accepted)
		}
	}
	return ids
}

// A step is one thing that a program may do, and how likely it is to.
type step struct {
	name   string
	weight int
	do     func()
}

// play runs a random program, and calls check after each step until that returns false.
func play(t *rapid.T, steps []step, check func() bool) {
	var names []string
	byName := map[string]func(){}
	for _, s := range steps {
		names, byName[s.name] = append(names, slices.Repeat([]string{s.name}, s.weight)...), s.do
	}
	for range oneOf(t, "steps", 20, 60, 150) {
		// rapid favours small numbers. Multiplying spreads them over the steps.
		name := names[rapid.Uint32().Draw(t, "step")*2654435761>>8%uint32(len(names))]
		t.Log(name)
		if byName[name](); !check() {
			return
		}
	}
}

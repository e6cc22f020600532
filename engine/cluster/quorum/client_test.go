package quorum_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// A client uses the queues of one process directly, as the stand-in for a real one does.
type client struct {
	*shard.Session
	process   *process
	shard     *shard.Shard
	publisher *shard.Publisher
	pending   []int
}

func (*client) Congested() bool { return false }
func (*client) Resume()         {}
func (*client) Blocked(string)  {}

// connect returns a client that gives answered the fate of each publish.
func (n *node) connect(answered func(id int, taken bool)) *client {
	c := &client{process: n.process, shard: n.engine.Shard(n.world.random.IntN(n.engine.Shards))}
	c.Session = c.shard.Open(n.engine.State.VHost("/"), c)
	c.publisher = c.NewPublisher()
	c.publisher.Confirm(func() {
		for count, _, taken := c.publisher.Next(); count > 0 && !c.process.ended.Load(); count, _, taken = c.publisher.Next() {
			for _, id := range c.pending[:count] {
				answered(id, taken)
			}
			c.pending = c.pending[count:]
		}
	})
	return c
}

func body(id, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(id)), size/8+1)[:max(size, 8)]
}

func (w *world) idOf(m message.Ref) int {
	id := int(binary.BigEndian.Uint64(m.Body()))
	if !bytes.Equal(m.Body(), body(id, m.BodySize())) {
		w.t.Fatalf("message %d has another's body", id)
	}
	return id
}

func (c *client) publish(q *meta.Queue, id, size int, traits message.Traits, headers field.Table) {
	m, err := c.shard.NewMessage([]byte{0, 0}, headers, max(size, 8))
	c.process.world.must(err)
	traits.Persistent = true
	m.SetTraits(traits)
	copy(m.Body(), body(id, size))
	c.pending = append(c.pending, id)
	c.publisher.Publish(m, []*meta.Queue{q})
}

// A consumer keeps what it is sent until that is taken.
type consumer struct {
	*shard.Consumer
	inbox []queue.Delivery
	ended bool
}

func (c *client) consume(name string, prefetch int, args field.Table) *consumer {
	result := new(consumer)
	var err error
	result.Consumer, err = c.NewConsumer(shard.ConsumerSpec{Queue: name, Prefetch: prefetch, Args: args}, result)
	c.process.world.must(err)
	result.Subscribe(func(err error) { result.ended = result.ended || err != nil })
	return result
}

func (c *consumer) Deliver(deliveries []queue.Delivery) { c.inbox = append(c.inbox, deliveries...) }
func (c *consumer) Ended()                              { c.ended = true }

// contents returns the ids of the messages that wait in a node's copy of a queue, and the size of their bodies.
func (n *node) contents(name string) (ids []int, bodyBytes int64) {
	w, q := n.world, &n.find(name).Contents
	for bookmark := new(queue.Bookmark); q.IsOpen() && !bookmark.AtEnd; {
		done := false
		q.Peek(bookmark, func(m message.Ref, _ bool) bool {
			ids, bodyBytes = append(ids, w.idOf(m)), bodyBytes+int64(m.BodySize())
			return true
		}, func(err error) {
			w.must(err)
			done = true
		})
		w.until("a peek is answered", time.Second, func() bool { return done })
	}
	if len(ids) != q.Stats().Ready {
		w.t.Fatalf("node %d counts %d messages in %s, and has %d", n.id, q.Stats().Ready, name, len(ids))
	}
	return ids, bodyBytes
}

// converged checks that the members of a queue have what its leader has, and the other nodes nothing. A
// member that once led may lack what was consumed there, though the others never came to know of that.
func (w *world) converged(name string, consumed map[int]bool) []int {
	w.t.Helper()
	leader := w.awaitLeader(name)
	want, bodyBytes := leader.contents(name)
	if counted := leader.find(name).Contents.Stats().ReadyBytes; counted != bodyBytes {
		w.t.Errorf("the leader counts %d bytes in %s, and has %d", counted, name, bodyBytes)
	}
	for _, n := range w.nodes {
		q := n.find(name)
		got, _ := n.contents(name)
		kept := slices.DeleteFunc(slices.Clone(want), func(id int) bool { return consumed[id] && !slices.Contains(got, id) })
		switch {
		case !q.Placement().Has(n.id) && len(got) > 0:
			w.t.Fatalf("node %d is no member of %s, and has %v", n.id, name, got)
		case !q.Placement().Has(n.id):
		case !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(kept))):
			w.t.Fatalf("in %s, node %d has\n%v, and the leader, %d, has\n%v", name, n.id, got, leader.id, want)
		case q.Leader() != leader.id:
			w.t.Fatalf("node %d takes %d for the leader of %s, which is %d", n.id, q.Leader(), name, leader.id)
		}
	}
	return want
}

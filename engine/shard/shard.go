// Package shard runs one core's share of the broker: its queues, its mailboxes
// and its timers. Protocols reach the engine through a [Session].
//
// A shard and everything made from it belong to one thread, which drives it in
// turns: [Shard.SetTime], work from clients, [Shard.Run], [Shard.Flush], and
// [Shard.Sleep] when there is nothing left. Only [Shard.Wake] is for other
// threads. A shard never blocks, and commands from one shard to another are
// handled in the order that they were sent.
package shard

import (
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// MaxShards is the most shards that a broker has.
const MaxShards = 256

// What one turn may do, so that no queue starves the rest or the sockets.
const (
	queueTurnBytes = 256 << 10
	shardTurnBytes = 1 << 20
	discardsInTurn = 4096
)

const trimInterval = time.Second

// A Shard is one core's share of the broker.
type Shard struct {
	id      int
	peers   []*Shard
	state   *meta.State
	signal  func()
	inboxes []atomic.Pointer[mailbox] // by sender, who makes one when it first has something to say
	_       ring.Pad

	sleeping atomic.Bool // senders read it after every batch
	_        ring.Pad

	now      int64
	timers   timerHeap
	outboxes []*outbox // by receiver
	unsent   []*outbox // those with commands that their receivers cannot see yet

	heap     *message.Heap
	trim     Timer
	pool     ring.Pool[queue.Entry]
	router   meta.Router
	runnable ring.Deque[*meta.Queue]
	purged   ring.Deque[*queue.Queue]
	sessions uint64
}

// NewGroup returns a shard for each signal, all asleep. Calling a shard's signal,
// from any thread, must lead to its next turn.
func NewGroup(state *meta.State, signals []func()) []*Shard {
	shards := make([]*Shard, len(signals))
	for id, signal := range signals {
		s := &Shard{
			id: id, peers: shards, state: state, signal: signal, heap: message.NewHeap(id),
			inboxes:  make([]atomic.Pointer[mailbox], len(shards)),
			outboxes: make([]*outbox, len(shards)),
		}
		s.sleeping.Store(true)
		s.trim.Fire = s.trimHeap
		shards[id] = s
	}
	return shards
}

// Close frees the shard's messages, once no shard of its group runs any more.
func (s *Shard) Close() { s.heap.Close() }

// State returns the broker's metadata.
func (s *Shard) State() *meta.State { return s.state }

// Run fires due timers, handles commands from other shards, and gives queues their turn.
// It reports whether there were commands.
func (s *Shard) Run() (hadMail bool) {
	s.fireTimers()
	hadMail = s.receive()
	budget := shardTurnBytes
	for n := s.runnable.Len(); n > 0 && budget > 0; n-- {
		q := s.runnable.Pop()
		budget -= q.Contents.Dispatch((*host)(s), queueTurnBytes)
		q.Scheduled = false
		s.schedule(q)
	}
	for budget := discardsInTurn; budget > 0 && s.purged.Len() > 0; {
		q := *s.purged.At(0)
		n := min(budget, q.Len())
		if q.Discard((*host)(s), n); q.Len() == 0 {
			s.purged.Pop()
		}
		budget -= n
	}
	return hadMail
}

func (s *Shard) schedule(q *meta.Queue) {
	if !q.Scheduled && q.Contents.Runnable() {
		q.Scheduled = true
		s.runnable.Push(q)
	}
}

// Busy reports whether the shard has work for another turn.
func (s *Shard) Busy() bool {
	return s.runnable.Len() > 0 || s.purged.Len() > 0 || s.hasMail() || s.canSend()
}

// Sleep tells other shards that this one needs a signal from now on. The caller
// must have consumed the last signal; if work arrived meanwhile, it gets a new one.
func (s *Shard) Sleep() {
	// A sender stores its tail and then loads the flag; this stores the flag and
	// then loads the tails. Go's atomics are sequentially consistent, so at least
	// one of the two sees the other.
	s.sleeping.Store(true)
	if s.Busy() {
		s.Wake()
	}
}

// Asleep reports whether nothing has woken the shard since [Shard.Sleep].
func (s *Shard) Asleep() bool { return s.sleeping.Load() }

// Wake signals the shard if it is asleep.
func (s *Shard) Wake() {
	if s.sleeping.Load() && s.sleeping.CompareAndSwap(true, false) {
		s.signal()
	}
}

// NewMessage returns a message for a publisher on this shard, as [message.Heap.New] does.
func (s *Shard) NewMessage(route, properties []byte, bodySize int) (message.Ref, error) {
	if !s.trim.Pending() {
		s.After(&s.trim, trimInterval)
	}
	return s.heap.New(route, properties, bodySize)
}

// Release drops one reference to a message from any shard.
func (s *Shard) Release(m message.Ref) { (*host)(s).Drop(m, m.Home()) }

func (s *Shard) trimHeap() {
	if s.heap.Trim(); s.heap.Mapped() > 0 {
		s.After(&s.trim, trimInterval)
	}
}

// host is a shard as its queues see it.
type host Shard

func (h *host) Now() int64                    { return h.now }
func (h *host) Pool() *ring.Pool[queue.Entry] { return &h.pool }

func (h *host) Drop(m message.Ref, home int) {
	(*Shard)(h).send(home, &command{op: opRelease, message: m})
}

func (h *host) Deliver(seat *queue.Consumer, d queue.Delivery) {
	c := seat.Owner.(*Consumer)
	(*Shard)(h).send(c.shard, &command{op: opDeliver, party: c, message: d.Message, slot: d.Slot, flags: d.Flags})
}

// Package shard runs one core's share of the broker: its queues, its mailboxes
// and its timers. Protocols reach the engine through a [Session].
//
// A shard and everything made from it belong to one thread, which drives it in
// turns: SetTime, work from clients, [Shard.Run], [Shard.Flush], and
// [Shard.Sleep] when there is nothing left. Only [Shard.Wake] and [Shard.Post]
// are for other threads. A shard never blocks, and commands from one shard to
// another are handled in the order that they were sent.
package shard

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/store"
)

const (
	trimInterval      = time.Second
	tightTrimInterval = 10 * time.Millisecond
	tasksInTurn       = 64
)

// A Shard is one core's share of the broker.
type Shard struct {
	id      int
	group   *Group
	peers   []*Shard
	signal  func()
	inboxes []atomic.Pointer[mailbox] // by sender, who makes one when it first has something to say
	_       ring.Pad

	sleeping atomic.Bool // senders read it after every batch
	hasTasks atomic.Bool
	mu       sync.Mutex
	tasks    []func()
	load     load
	_        ring.Pad

	clock.Clock
	outboxes []*outbox // by receiver
	unsent   []*outbox // those with commands that their receivers cannot see yet
	wipe     clock.Timer
	dueTasks ring.Deque[func()]

	arrivals   arrivals
	deliveries [queue.BatchSize]queue.Delivery // from another shard

	heap      *message.Heap
	trim      clock.Timer
	router    meta.Router
	lastRoute lastRoute
	disk      *store.Core
	queues    *queue.Core
	forwarder forwarder
	unsynced  ring.Deque[syncWaiter]
	sessions  uint64
	numbered  uint64
	remote    *remote // nil on a single node

	workLeft  Work
	busy      ring.Deque[*Session] // whose chores can go on
	submitted int                  // commands to the metadata that have yet to be answered

	connected, channelsOpened uint64
	connections               []*Session // a slice, since that is quick to copy
	positions                 map[*Session]int
	retired                   map[*meta.VHost]map[string]*Traffic // by protocol, of channels that have closed

	messages       int64 // to and from its sessions
	idled, idledAt int64

	throughput Throughput

	reported usage
	stalls   map[*Session]stall
	blocked  map[*Session]struct{}
	watchers map[*Session]func(alarmed bool)
	alarmed  bool // as the watchers know it
}

// OnWake sets the function that, called from any thread, leads to the shard's
// next turn. It is set before the first [Shard.Sleep].
func (s *Shard) OnWake(signal func()) { s.signal = signal }

// ID returns the shard's number in its group.
func (s *Shard) ID() int { return s.id }

// State returns the broker's metadata.
func (s *Shard) State() *meta.State { return s.group.State }

// Run does posted tasks and due timers, handles commands from other shards, and
// gives queues their turn. It reports whether there were commands.
func (s *Shard) Run() (hadMail bool) {
	s.takeIn()
	s.runTasks()
	s.FireTimers()
	hadMail = s.receive()
	s.answerSynced()
	s.doChores()
	s.takeIn()
	s.queues.Run()
	s.forwarder.run()
	s.account()
	s.easePressure()
	return hadMail
}

// Flush hands what the turn has done to the store and to other shards.
func (s *Shard) Flush() {
	s.takeIn()
	s.lastRoute = lastRoute{}
	if s.remote.hasWork() {
		s.remote.flush()
	}
	s.queues.Flush()
	s.publish()
}

// Busy reports whether the shard has work for another turn.
func (s *Shard) Busy() bool {
	return s.hasTasks.Load() || s.dueTasks.Len() > 0 || s.busy.Len() > 0 || s.arrivals.open.count > 0 || s.queues.Busy() || s.forwarder.busy() || s.hasMail() || s.canSend() || s.remote.hasWork()
}

// Sleep tells other threads that the shard needs a signal from now on. The caller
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

// Post runs a task on the shard, after those posted earlier. Messages never come this way.
func (s *Shard) Post(task func()) {
	s.mu.Lock()
	s.tasks = append(s.tasks, task)
	s.hasTasks.Store(true)
	s.mu.Unlock()
	s.Wake()
}

func (s *Shard) runTasks() {
	if s.hasTasks.Load() {
		s.mu.Lock()
		for _, task := range s.tasks {
			s.dueTasks.Push(task)
		}
		clear(s.tasks)
		s.tasks = s.tasks[:0]
		s.hasTasks.Store(false)
		s.mu.Unlock()
	}
	for range min(s.dueTasks.Len(), tasksInTurn) {
		s.dueTasks.Pop()()
	}
}

// NewMessage returns a message for a publisher on this shard, as [message.Heap.New] does.
func (s *Shard) NewMessage(route, properties []byte, bodySize int) (message.Ref, error) {
	m, err := s.heap.New(route, properties, bodySize)
	if bodySize >= accountingBytes {
		s.account()
	}
	return m, err
}

// Release drops one reference to a message from any shard.
func (s *Shard) Release(m message.Ref) { (*host)(s).Release(m, m.Home()) }

// LiveMessages returns how many of the messages made on this shard are still held, on any shard.
func (s *Shard) LiveMessages() int { return s.heap.Live() }

func (s *Shard) trimHeap() { s.heap.Trim() }

// host is a shard as its queues see it.
type host Shard

func (h *host) Release(m message.Ref, home int) {
	if home == h.id {
		h.heap.Release(m)
	} else {
		(*Shard)(h).post(home, &command{op: opRelease, message: m})
	}
}

func (h *host) Deliver(seat *queue.Consumer, deliveries []queue.Delivery, bytes int) {
	s, c := (*Shard)(h), seat.Owner.(*Consumer)
	if c.destination != h.id {
		s.forwardAll(c, deliveries)
		return
	}
	if c.receive(deliveries, bytes); seat.Final {
		for i := range deliveries {
			if m := deliveries[i].Message; m.Home() != h.id || !m.ReleaseShared() {
				s.Release(m)
			}
		}
	}
}

func (s *Shard) forwardAll(c *Consumer, deliveries []queue.Delivery) {
	for i := range deliveries {
		d := &deliveries[i]
		s.forward(c, &command{op: opDeliver, party: c, message: d.Message, number: d.Number, slot: d.Slot, flags: d.Flags, bodySize: uint32(d.Releases)})
	}
}

func (h *host) Load(m *message.Stored) (message.Ref, error) { return h.heap.Load(m) }

func (h *host) Ended(seat *queue.Consumer) {
	s, c := (*Shard)(h), seat.Owner.(*Consumer)
	if contents := &c.queue.Contents; s.remote != nil && contents.Passive() && !contents.Closed() && !c.session.standsIn {
		s.carryOn(c)
	} else {
		s.forward(c, &command{op: opEnded, party: c})
	}
}

func (h *host) Unused(q *queue.Queue) {
	// Only the node that serves a queue knows whether it is used.
	if owner := q.Owner.(*meta.Queue); h.group.Serves(owner) && !h.group.stopping.Load() {
		(*Shard)(h).deleteQueue(owner, func(_ bool, err error) {
			if err != nil && !owner.Deleted() {
				q.Renew() // to try again
			}
		})
	}
}

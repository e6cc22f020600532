package shard

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/store"
)

// MaxShards is the most shards that a broker has.
const MaxShards = 256

// windDownTime bounds how long commands and letters have to arrive, and replicas to commit what they have done, when the broker stops.
const windDownTime = 5 * time.Second

// Options are what a group of shards is made from.
type Options struct {
	Shards int
	// State has been restored from the catalog of Store, which is open and not yet recovered.
	State   *meta.State
	Store   *store.Store
	Dialect message.Dialect
	Log     *slog.Logger
	// Now is the Unix time in nanoseconds.
	Now int64
	// BudgetBytes of messages in memory make queues page to disk, and
	// WatermarkBytes of all memory block publishers.
	BudgetBytes, WatermarkBytes int64
	// OnFewerCopies is called, on any shard, when [Shard.CopiedBytes] has fallen.
	OnFewerCopies func()
	// Handoff lets a busy session move to the shard of its queues.
	Handoff bool
	// Network is nil on a single node. The group serves its topics of queues and of management.
	Network link.Network
}

// A Group is the shards of one broker.
type Group struct {
	Options
	shards     []*Shard
	gauge      gauge
	watermark  atomic.Int64
	stopped    chan struct{}
	stopping   atomic.Bool
	onPlaced   []func(*Shard, *meta.Queue)
	standstill standstill
	neighbours neighbours
	calls      calls
	// Progress is called on the shard of a queue that this node leads. It is set before any shard is driven.
	Progress func(*meta.Queue) Progress
}

// NewGroup recovers the store's messages into their queues. The shards are all awake.
func NewGroup(options Options) (*Group, error) {
	g := &Group{Options: options, shards: make([]*Shard, options.Shards), stopped: make(chan struct{})}
	g.watermark.Store(g.WatermarkBytes)
	queues := g.State.DurableQueues()
	lanes, err := g.Store.Recover(g.Shards, func(lane store.LaneID) (store.Home, bool) {
		if q := queues[lane.Queue]; q != nil {
			return store.Home{Core: q.Shard, SegmentBytes: q.Contents.SegmentBytes}, true
		}
		return store.Home{}, false
	})
	if err != nil {
		return nil, fmt.Errorf("recover the messages: %w", err)
	}
	for id := range g.shards {
		g.shards[id] = g.newShard(id)
	}
	for _, q := range queues {
		q.Contents.Open(g.shards[q.Shard].queues)
	}
	for i := range lanes {
		queues[lanes[i].ID.Queue].Contents.Restore(&lanes[i])
	}
	if g.Network != nil {
		g.Network.Serve(link.Queues, (*receiver)(g))
		g.Network.Serve(link.Management, (*switchboard)(g))
		g.OnPlaced((*Shard).followPlacement)
		g.answerOperators()
	}
	g.assess()
	return g, nil
}

func (g *Group) newShard(id int) *Shard {
	s := &Shard{
		id: id, group: g, peers: g.shards, heap: message.NewHeap(id),
		inboxes:  make([]atomic.Pointer[mailbox], g.Shards),
		workLeft: turnWork, positions: map[*Session]int{}, retired: map[*meta.VHost]map[string]*Traffic{},
		arrivals: arrivals{open: new(batch)},
		outboxes: make([]*outbox, g.Shards),
	}
	s.SetTime(g.Now)
	s.trim.Fire, s.wipe.Fire, s.router.Dialect = s.trimHeap, s.wipeRings, g.Dialect
	s.disk = g.Store.Start(id, s.Post)
	s.queues = queue.NewCore((*host)(s), &s.Clock, s.disk, g.Dialect, queue.Memory{
		ResidentBytes: int(g.BudgetBytes) / (4 * g.Shards),
		HeldBytes:     g.heldBytes(),
		ImminentBytes: int(g.BudgetBytes) / 2,
	})
	if s.forwarder.init(s); g.Network != nil {
		s.remote = s.newRemote()
	}
	return s
}

// Shard returns one of the shards.
func (g *Group) Shard(id int) *Shard { return g.shards[id] }

// KeepQueues lets no queue expire from now on. A stop begins with it, since it ends the consumers
// and may then take longer than a queue's x-expires. Any goroutine may call it.
func (g *Group) KeepQueues() { g.stopping.Store(true) }

// Close finishes what is on its way between the shards, closes the store and
// frees all messages. No thread may drive a shard any more.
func (g *Group) Close() error {
	close(g.stopped)
	for _, s := range g.shards {
		s.sleeping.Store(false) // nothing is signalled from now on
		s.WindDown()            // with the clients gone, a queue or a session would seem unused
	}
	g.comeToRest()
	queues := g.State.DurableQueues()
	for _, s := range g.shards {
		s.queues.Stop(func(yield func(*queue.Queue) bool) {
			for _, q := range queues {
				if q.Shard == s.id && !yield(&q.Contents) {
					return
				}
			}
		})
	}
	err := g.Store.Close()
	for _, s := range g.shards {
		s.heap.Close()
	}
	return err
}

// comeToRest lets the letters arrive, and then the other replicas learn that those have left.
func (g *Group) comeToRest() {
	queues, now, uncommitted := g.State.DurableQueues(), time.Now(), 0
	deadline := now.Add(windDownTime)
	await := func(lasts func() bool) {
		for (g.windDown() || lasts() && g.Store.Trouble() == nil) && now.Before(deadline) {
			time.Sleep(100 * time.Microsecond)
			passed := time.Since(now)
			now = now.Add(passed)
			g.advanceClocks(passed)
		}
	}
	for _, q := range queues {
		q.Contents.Restrain(true)
	}
	await(func() bool { return false }) // for the rejections of this node's clients
	for _, q := range queues {
		q.Contents.Halt()
	}
	await(g.forwards)
	for _, q := range queues {
		if replica := q.Contents.Replica(); replica != nil {
			uncommitted++
			replica.WhenCommitted(func(bool) { uncommitted-- })
		}
	}
	await(func() bool { return uncommitted > 0 || g.forwards() })
}

// advanceClocks keeps the vital timers going: those of gateways and replicas. On a single node a stop waits for no timer.
func (g *Group) advanceClocks(passed time.Duration) {
	if g.Network == nil {
		return
	}
	for _, s := range g.shards {
		s.SetTime(s.Now() + int64(passed))
	}
}

func (g *Group) forwards() bool {
	return slices.ContainsFunc(g.shards, func(s *Shard) bool { return s.queues.HasLetters() || s.forwarder.pending.Len() > 0 })
}

// windDown gives each shard a turn, and reports whether any has commands or tasks left.
func (g *Group) windDown() (more bool) {
	for _, s := range g.shards {
		s.Run()
		s.Flush()
	}
	for _, s := range g.shards {
		more = more || s.submitted > 0 || s.busy.Len() > 0 || s.dueTasks.Len() > 0 || s.hasMail() || len(s.unsent) > 0
	}
	return more
}

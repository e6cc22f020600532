package loop

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/tuning"
)

// farewellTime is how long clients have to take their leave when the broker stops.
const farewellTime = time.Second

// procsForLoop covers a loop, its log writer and its pager. A loop that wakes to
// find them holding every P would wait 10 ms for one to be preempted.
const procsForLoop = 3

// A Group is the loops of one broker. Its methods are for one goroutine, which is none of theirs.
type Group struct {
	engine    *shard.Group
	plan      tuning.Plan
	settings  tuning.Settings
	log       *slog.Logger
	epoch     time.Time
	loops     []*loop
	listeners []*Listener
	sockets   map[*tuning.Service]*atomic.Int64 // how many each has

	// computing has a place for each TLS handshake that may use a CPU now, so that
	// a storm of them does not crowd out the loops.
	computing chan struct{}

	mappings atomic.Int64 // of connections through shared memory

	running      sync.WaitGroup
	connections  sync.WaitGroup
	releaseProcs func()
}

// Start starts a loop for each shard of an engine, on the CPUs of the plan. The
// group takes the engine over, even if it fails. epoch is when the engine's clock was set.
func Start(engine *shard.Group, epoch time.Time, plan tuning.Plan, totalMemory int64, settings tuning.Settings, log *slog.Logger) (*Group, error) {
	g := &Group{engine: engine, plan: plan, settings: settings, log: log, epoch: epoch, releaseProcs: tuning.ReserveProcs(procsForLoop*len(plan.CPUs) + 1)}
	g.sockets = map[*tuning.Service]*atomic.Int64{}
	g.computing = make(chan struct{}, len(plan.CPUs))
	var err error
	for i := range plan.CPUs {
		l := &loop{group: g, shard: engine.Shard(i), edges: edges{epoll: -1}, bell: -1, alarm: -1, sources: map[int]source{}}
		l.mostHeldBytes = max(int(totalMemory)/8/len(plan.CPUs), pooledBytes)
		if g.loops = append(g.loops, l); err == nil {
			err = l.open()
		}
	}
	if err != nil {
		return nil, errors.Join(err, g.free())
	}
	started := make(chan error)
	for i, l := range g.loops {
		g.running.Go(func() { l.run(plan.CPUs[i], plan.Pin, started) })
		err = errors.Join(err, <-started)
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// now returns the Unix time in nanoseconds. It follows the monotonic clock, so
// setting the system's time fires no timer.
func (g *Group) now() int64 { return g.epoch.UnixNano() + int64(time.Since(g.epoch)) }

// onEach runs a task on every loop, and waits for them all.
func (g *Group) onEach(task func(*loop)) {
	var done sync.WaitGroup
	done.Add(len(g.loops))
	for _, l := range g.loops {
		l.shard.Post(func() {
			task(l)
			done.Done()
		})
	}
	done.Wait()
}

// Connections returns how many the loops have. Any goroutine may call it.
func (g *Group) Connections() (count int64) {
	for _, l := range g.loops {
		count += l.connections.Load()
	}
	return count
}

// A Load is what one loop holds.
type Load struct {
	Connections int
	// Messages were published on the loop, and may be held on any.
	Messages int
}

// Loads asks each loop what it holds. They are in the order of the plan's CPUs.
func (g *Group) Loads() []Load {
	loads := make([]Load, len(g.loops))
	g.onEach(func(l *loop) {
		loads[slices.Index(g.loops, l)] = Load{int(l.connections.Load()), l.shard.LiveMessages()}
	})
	return loads
}

// Close stops accepting, tells the clients, and returns when the loops have ended
// and the engine is closed.
func (g *Group) Close() error {
	for len(g.listeners) > 0 {
		g.Unlisten(g.listeners[0])
	}
	g.connections.Wait()
	g.onEach(func(l *loop) { l.halted = true })
	g.running.Wait()
	return g.free()
}

func (g *Group) free() error {
	err := g.engine.Close() // first, since it may still ring the bells
	for _, l := range g.loops {
		l.close()
	}
	g.releaseProcs()
	return err
}

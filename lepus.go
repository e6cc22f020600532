// Package lepus runs a RabbitMQ-compatible message broker inside a Go program or test.
//
// [Start] takes the settings of rabbitmq.conf and returns a running [Broker], to whose
// [Broker.URL] any AMQP client can connect. The command lepus is built on this package.
//
// This package and netio/shm are the module's Go API. Its other packages may change in any release.
package lepus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/loop"
	"github.com/lepusmq/lepus/tuning"
)

// A Broker is a running broker. Any goroutine may call its methods.
type Broker struct {
	settings     tuning.Settings
	reporting    sync.Mutex // guards goMemory, and keeps reports in order
	goMemory     goMemory
	clientMemory *front.Memory
	limits       tuning.Limits
	plan         tuning.Plan
	log          *slog.Logger
	loopLog      *slog.Logger // never waits
	dir          *store.Dir
	access       *access.Authority
	engine       *shard.Group
	loops        *loop.Group

	services     services
	certificates certificates
	management   management
	app          app
	cluster      *membership // nil on a single node

	undo  []func() error // what has been started, in order
	close func() error
}

// Start starts a broker, which accepts connections by the time that it returns.
func Start(config Config) (*Broker, error) { return start(config, func(*store.Options) {}) }

// start lets tests put another disk under the store.
func start(config Config, adjust func(*store.Options)) (*Broker, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	b := &Broker{settings: settings, log: config.logger(settings)}
	b.goMemory.alone, b.app.adjust = config.Standalone, adjust
	b.app.ctx, b.app.cancel = context.WithCancel(context.Background())
	if config.Context != nil {
		defer context.AfterFunc(config.Context, b.app.cancel)()
	}
	b.close, b.management.done = sync.OnceValue(b.stop), make(chan struct{})
	if err := b.start(config.DataDir); err != nil {
		if closeErr := b.Close(); closeErr != nil && !errors.Is(err, closeErr) {
			err = errors.Join(err, closeErr)
		} else if errors.Is(err, errStopped) && config.Context != nil && config.Context.Err() != nil {
			err = config.Context.Err()
		}
		return nil, err
	}
	return b, nil
}

func (b *Broker) start(dataDir string) (err error) {
	b.app.mu.Lock()
	defer b.app.mu.Unlock()
	if b.plan, err = tuning.PlanCores(b.settings); err != nil {
		return err
	}
	if b.app.key, err = clusterKey(b.settings.Cluster); err != nil {
		return err
	}
	if b.limits, err = tuning.PlanLimits(b.settings); err != nil {
		return err
	}
	b.management.diskLimit.Store(b.limits.DiskFree)
	b.clientMemory = front.NewMemory(b.limits.TotalMemory)
	var logs *logQueue
	b.loopLog, logs = newLogQueue(b.log)
	b.undo = append(b.undo, func() error { logs.close(); return nil })
	if err := b.openDataDir(dataDir); err != nil {
		return err
	}
	b.app.base = len(b.undo)
	if err := b.startEngine(formation{}); err != nil {
		return err
	}
	if err := b.startServing(); err != nil {
		return err
	}
	// The socket comes last, since the command line takes an answer there to mean that the broker is up.
	listener, err := listenPrivately(filepath.Clean(b.dir.Path("")))
	if err != nil {
		return fmt.Errorf("listen on %s in the data directory: %w", controlSocket, err)
	}
	b.management.closeControl = b.serveControl(listener)
	return nil
}

// startEngine starts all but what clients connect to.
func (b *Broker) startEngine(how formation) (err error) {
	if b.loops = nil; b.app.key != nil {
		if err := b.listenForNodes(); err != nil {
			return err
		}
		b.undo = append(b.undo, b.cluster.leaveOff)
	}
	plan := b.plan
	troubled := make(chan struct{}, 1)
	options := store.Options{FS: b.dir, Log: b.loopLog, OnPager: tuning.Yield, NoSync: !b.settings.StoreSync, Troubled: func() {
		select {
		case troubled <- struct{}{}:
		default:
		}
	}}
	b.app.adjust(&options)
	epoch := time.Now()
	if b.engine, err = b.openEngine(options, len(plan.CPUs), epoch, how); err != nil {
		return err
	}
	if b.cluster != nil {
		if err := b.wireCluster(); err != nil {
			return errors.Join(err, b.engine.Close())
		}
	}
	b.access = access.New(b.engine.State, b.settings, b.loopLog)
	b.undo = append(b.undo, b.access.Close)
	b.report()
	if b.loops, err = loop.Start(b.engine, epoch, plan, b.limits.TotalMemory, b.settings, b.loopLog); err != nil {
		return err
	}
	b.undo = append(b.undo, b.loops.Close)
	b.log.Info("loops started", "cores", len(plan.CPUs), "cpus", plan.CPUs, "pinned", plan.Pin, "reason", plan.Reason)

	var watching sync.WaitGroup
	stop := make(chan struct{})
	watching.Go(func() { b.watch(stop, troubled) })
	b.undo = append(b.undo, func() error { close(stop); watching.Wait(); return nil })
	if b.cluster != nil {
		b.enterCluster()
	}
	return nil
}

func (b *Broker) startServing() error {
	b.app.running = true
	b.undo = append(b.undo, b.certificates.forget)
	if err := b.seedWhenCaughtUp(); err != nil {
		return err
	}
	if err := b.markDataDir(); err != nil {
		return err
	}
	if err := b.listen(); err != nil {
		return err
	}
	return b.manage()
}

func (b *Broker) openDataDir(path string) (err error) {
	if path == "" {
		if path, err = os.MkdirTemp("", "lepus-"); err != nil {
			return err
		}
		b.undo = append(b.undo, func() error { return os.RemoveAll(path) })
	}
	lock, err := lockDataDir(path)
	if err != nil {
		return err
	}
	b.undo = append(b.undo, lock.Close)
	if b.dir, err = store.OpenDir(path); err == nil {
		b.undo = append(b.undo, b.dir.Close)
	}
	return err
}

func (b *Broker) openEngine(options store.Options, shards int, now time.Time, how formation) (engine *shard.Group, err error) {
	files, err := store.Open(options)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = files.Close() // the first error is the cause
		}
	}()
	if !how.alone && how.admission == nil { // which are the steps of leaving and joining
		if err := b.checkNotReset(files.Catalog); err != nil {
			return nil, err
		}
	}
	state, err := newState(shards, &b.settings)
	if err != nil {
		return nil, err
	}
	if err := b.restore(state, files.Catalog, how); err != nil {
		return nil, err
	}
	engine, err = shard.NewGroup(shard.Options{
		Shards: shards, State: state, Store: files, Dialect: convert.Dialect{}, Log: b.loopLog, Now: now.UnixNano(),
		BudgetBytes: b.limits.MemoryBudget, WatermarkBytes: b.limits.MemoryWatermark, Handoff: b.settings.Handoff, Network: b.network(),
		OnFewerCopies: b.clientMemory.Reconsider,
	})
	if err == nil {
		b.log.Info("storage opened", "directory", options.FS.Path(""), "sync", b.settings.StoreSync,
			"memory_budget", b.limits.MemoryBudget, "memory_watermark", b.limits.MemoryWatermark)
	}
	return engine, err
}

// Close tells the clients, stops the broker and frees all that it holds.
// Calling it again does nothing more.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) stop() (err error) {
	host{b}.Stop()
	if b.app.cancel(); b.management.closeControl != nil {
		err = b.management.closeControl()
	}
	b.app.mu.Lock()
	defer b.app.mu.Unlock()
	if err = errors.Join(err, b.unwind(0)); b.loops != nil {
		b.log.Info("stopped")
	}
	return err
}

// unwind stops what has been started, but for the first few.
func (b *Broker) unwind(kept int) (err error) {
	if b.engine != nil {
		b.engine.KeepQueues()
	}
	for _, undo := range slices.Backward(b.undo[kept:]) {
		err = errors.Join(err, undo())
	}
	b.undo = b.undo[:kept]
	return err
}

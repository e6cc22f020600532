// Package bridge runs links between brokers: shovels, and the federation of exchanges and queues.
//
// Every link is a source and a destination, each an end in this broker or a connection to another,
// with one forwarder between them. It has goroutines of its own, and touches a shard only by posting
// to it. Under on-confirm, the source forgets a message only once the destination has confirmed it,
// so a failure can double messages and loses none. A link holds about 8 MiB of them at most.
//
// A [Manager] makes the links that the metadata and the settings define. Any goroutine may call it.
// A [Drainer] uses the same ends outside any broker, to move queues for a migration.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	nodes "github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/tuning"
)

const (
	// mostLinks is how many a node runs. Each has a connection, and a policy can call for one to every queue.
	mostLinks = 20_000
	// clearTime is how long a link that is deleted may take to remove what it has left at its source.
	clearTime = 30 * time.Second
)

// Options are what links need of their broker.
type Options struct {
	Engine   *shard.Group
	Access   *access.Authority
	Settings tuning.Settings
	Log      *slog.Logger
	// Cluster is nil on a single node.
	Cluster Cluster
}

// A Cluster is what decides where links run.
type Cluster interface {
	// Leader returns the node that leads the metadata, or zero, and since when this one has known that.
	Leader() (nodes.NodeID, time.Time)
	// IsDraining reports whether a node is to have no work.
	IsDraining(nodes.NodeID) bool
}

func (o *Options) ownName() string {
	return o.Engine.State.ClusterName(cmp.Or(o.Settings.ClusterName, o.Settings.NodeName))
}

// A Manager runs a node's links.
type Manager struct {
	Options
	demand  demand
	arbiter arbiter
	ctx     context.Context //nolint:containedctx // it is the manager's life
	cancel  context.CancelFunc
	working sync.WaitGroup
	bell    chan struct{}

	mu      sync.Mutex
	workers map[string]*worker // by ID, until they have stopped
}

// A worker is a link that runs, or has ended.
type worker struct {
	*link
	definition *definition
	stop       context.CancelFunc
	// The manager's lock guards these.
	stopping           bool
	clears, isReplaced bool
}

const (
	listLinks   shard.Procedure[bool, []Status] = "links"
	restartLink shard.Procedure[string, bool]   = "restart link"
)

// Start starts the links, and follows their definitions.
func Start(o Options) *Manager {
	m := &Manager{Options: o, demand: demand{engine: o.Engine}, bell: make(chan struct{}, 1), workers: map[string]*worker{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if o.Cluster != nil {
		listLinks.Handle(o.Engine, func(bool) ([]Status, error) { return m.Own(), nil })
		restartLink.Handle(o.Engine, func(id string) (bool, error) { return m.restartOwn(id), nil })
		askLeases.Handle(o.Engine, m.arbitrate)
	}
	m.working.Go(m.manage)
	return m
}

// Close stops the links, which leave their sources as they are.
func (m *Manager) Close() error {
	m.cancel()
	m.working.Wait()
	m.demand.asking.Wait()
	return nil
}

func (m *Manager) manage() {
	leases := m.newTenant()
	defer leases.leave()
	var defined map[string]*definition
	for redefine := true; ; {
		if redefine {
			started := time.Now()
			defined = m.define()
			// However often the metadata changes, this takes a small share of a CPU.
			sleep(m.ctx, 4*time.Since(started))
		}
		m.reconcile(defined, leases)
		select {
		case <-m.Engine.State.LinksChanged():
			redefine = true
			leases.hurry()
		case <-m.bell:
			redefine = true
		case <-leases.news():
			redefine = false
		case <-m.ctx.Done():
			return
		}
	}
}

// reconcile stops the links that are not to run as they do, and starts those that are, once the former have stopped.
func (m *Manager) reconcile(defined map[string]*definition, leases *tenant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := leases.update(defined, m.workers)
	for id, w := range m.workers {
		if next := defined[id]; next == nil || next.version != w.definition.version || !held(id) {
			w.clears, w.isReplaced = next == nil || !next.asset.isAlso(w.definition.asset), next != nil
			w.stopping = true
			w.stop()
		}
	}
	for id, d := range defined {
		switch {
		case m.workers[id] != nil || d.isSpent || !held(id) || m.ctx.Err() != nil:
		case len(m.workers) >= mostLinks:
			m.Log.Error("some shovels or federation links are not started", "most", mostLinks, "defined", len(defined))
			return
		default:
			m.startWorker(d)
		}
	}
}

func (m *Manager) startWorker(d *definition) {
	l := &link{course: d.course, left: endless, status: d.Status, log: m.Log.With("kind", d.Kind, "vhost", d.VHost, "name", d.Name)}
	if l.status.State, l.status.Started, l.status.Since = Starting, time.Now(), time.Now(); d.Upstream != "" {
		l.log = l.log.With("upstream", d.Upstream)
	}
	l.remaining.Store(endless)
	l.open = func(line *line, s *side) (end, error) {
		if line.endpoint.isLocal() {
			return m.openLocal(line, d.title, d.declarers, s.Queue)
		} else if s.Protocol == amqp10Protocol {
			return openRemote10(line, d.title, d.ID, m.Settings.MaxMessageSize)
		}
		return openRemote(line, d.title, m.Settings.MaxMessageSize)
	}
	for _, at := range slices.Concat(d.from.endpoints, d.to.endpoints) {
		if len(at.unread) > 0 {
			l.log.Warn("a link's URI has parameters that have no effect", "uri", at.shown, "parameters", at.ignored())
		}
	}
	ctx, stop := context.WithCancel(m.ctx)
	w := &worker{link: l, definition: d, stop: stop}
	m.workers[d.ID], d.isSpent = w, true
	m.working.Go(func() {
		m.work(ctx, w)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.workers, d.ID)
		ring(m.bell)
	})
}

func (m *Manager) work(ctx context.Context, w *worker) {
	d, err := w.definition, w.run(ctx)
	if s, isShovel := w.task.(*shovel); isShovel {
		s.bookmark.flush()
	}
	if err != nil {
		w.noteEnd(err)
	}
	for errors.Is(err, errFinished) && d.Kind == DynamicShovel && !m.deleteShovel(d) && sleep(ctx, usualDelay) { //nolint:revive // the condition is the work
	}
	<-ctx.Done()
	m.mu.Lock()
	clears, replaced := w.clears && d.clear != nil, w.isReplaced
	if m.mu.Unlock(); !clears {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, clearTime)
	defer cancel()
	if err := d.clear(func(use func(broker) error) error {
		source, err := w.connect(ctx, ctx, &w.from, func(e end) error { return use(e.(broker)) })
		if err == nil {
			source.close()
		}
		return err
	}, replaced); err != nil {
		w.log.Warn("a link that was deleted or changed has left its queue at the source", "error", err)
	}
}

// deleteShovel deletes one that has finished, unless it has been defined anew. It reports whether that is done with.
func (m *Manager) deleteShovel(d *definition) bool {
	if now := m.define()[d.ID]; now == nil || now.version != d.version {
		return true
	}
	err := m.Engine.Change(meta.DeleteParameter{VHost: d.VHost, Component: ShovelComponent, Name: d.Name})
	return err == nil || meta.Refused(err, meta.NotFound)
}

// Own returns the links of this node, in no order.
func (m *Manager) Own() (all []Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.workers {
		if !w.stopping {
			all = append(all, w.report())
		}
	}
	return all
}

// Statuses returns the links of all the nodes that answer, in order of virtual host, name and upstream.
func (m *Manager) Statuses() []Status {
	all := m.Own()
	for _, theirs := range listLinks.CallAll(m.Engine, true) {
		all = append(all, theirs...)
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Restart has a link start afresh, wherever it runs, and reports whether there is one of that ID.
func (m *Manager) Restart(id string) bool {
	found := m.restartOwn(id)
	for _, there := range restartLink.CallAll(m.Engine, id) {
		found = found || there
	}
	return found
}

func (m *Manager) restartOwn(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.workers[id]
	if w != nil {
		w.stopping = true
		w.stop()
	}
	return w != nil
}

package quorum_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// A world is whole engines that one goroutine drives, inside a synctest bubble. Its faults:
//
//   - A payload may be lost, repeated, or overtaken by later ones, which is more than real links do.
//   - A link may be cut, and each end hears of that at another time.
//   - A node may be stopped, killed or lose power, which drops any part of what it has not
//     synced. It may come back with another number of shards.
//   - A sync takes any time up to slowestSync, and may fail or hang.
//   - Each node applies the metadata at its own pace.
type world struct {
	t      testing.TB
	random *rand.Rand
	nodes  []*node
	log    []meta.Entry // the metadata's

	logBytes, budgetBytes int64
	lossy, noSync         bool
	tunnels               bool // engines that start use each other's queues and alarms, which a lossy world cannot carry
	cut                   map[[2]link.NodeID]bool
	flying                []packet
	sent                  map[link.Topic]int // bytes
}

const (
	stepTime    = 5 * time.Millisecond
	slowestSync = 20 * time.Millisecond
	// noticeSteps is about how long a node takes to find that a link is down, or up again.
	noticeSteps = 20
	ample       = 1 << 30
)

type packet struct {
	due      time.Time
	from, to *process
	topic    link.Topic
	payload  []byte
}

type node struct {
	id   link.NodeID
	disk *storetest.Disk
	*process
}

// A process is a node from one start to its end.
type process struct {
	world     *world
	self      link.NodeID
	engine    *shard.Group
	replicas  *quorum.Replicas
	receivers [link.Topics]link.Receiver
	linked    map[link.NodeID]*process
	applied   int
	parting   chan func() // its sends, once its engine drives itself on another goroutine
	ended     atomic.Bool
	diskFails atomic.Bool
	diskHangs atomic.Bool
}

func (p *process) Self() link.NodeID                       { return p.self }
func (p *process) Backlog(link.NodeID, link.Topic) int     { return 0 }
func (p *process) Serve(topic link.Topic, r link.Receiver) { p.receivers[topic] = r }

func (p *process) Send(to link.NodeID, topic link.Topic, payload []byte) {
	if p.parting != nil {
		p.parting <- func() { p.send(to, topic, payload) }
	} else {
		p.send(to, topic, payload)
	}
}

func (p *process) send(to link.NodeID, topic link.Topic, payload []byte) {
	w, peer, copies := p.world, p.linked[to], 1
	if to == p.self {
		peer = p
	}
	if peer == nil || p.ended.Load() {
		return
	}
	if w.sent[topic] += len(payload); w.lossy && w.random.IntN(10) == 0 {
		copies = 2 * w.random.IntN(2)
	}
	for range copies {
		due := time.Now()
		if w.lossy && w.random.IntN(8) == 0 {
			due = due.Add(time.Duration(w.random.ExpFloat64() * float64(10*stepTime)))
		}
		w.flying = append(w.flying, packet{due, p, peer, topic, slices.Clone(payload)})
	}
}

// newWorld starts that many nodes. The caller ends it.
func newWorld(t testing.TB, seed uint64, nodes int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), cut: map[[2]link.NodeID]bool{}, sent: map[link.Topic]int{}}
	w.logBytes, w.budgetBytes = oneOf[int64](w, 4<<10, 64<<10, ample), oneOf[int64](w, 16<<10, ample)
	for i := range nodes {
		id := link.NodeID(i + 1)
		w.nodes = append(w.nodes, &node{id: id, disk: new(storetest.Disk)})
		w.change(meta.Member{ID: id, Name: string(rune('a' + i)), Voter: true})
	}
	w.change(meta.AddVHost{Name: "/"})
	w.heal()
	return w
}

func oneOf[T any](w *world, values ...T) T { return values[w.random.IntN(len(values))] }

func (w *world) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

// change adds a command to the metadata's log. A queue that it makes is placed on those members.
func (w *world) change(c meta.Command, members ...link.NodeID) {
	w.log = append(w.log, meta.Entry{Command: c, Origin: 1, Members: members})
}

// loud fails the test for each error that a node logs, other than for its disk's failure.
type loud struct{ testing.TB }

func (l loud) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte("storage has failed")) && !bytes.Contains(line, []byte(storetest.ErrStopped.Error())) {
		l.Errorf("a node logs %s", line)
	}
	return len(line), nil
}

// headersOnly is a dialect whose properties are just the headers.
type headersOnly struct{}

func (headersOnly) Headers(properties []byte) field.Table         { return properties }
func (headersOnly) AppendProperty(dst, _ []byte, _ string) []byte { return dst }
func (headersOnly) Rewrite(dst, _ []byte, headers field.Table, _ bool) []byte {
	return append(dst, headers...)
}

func (w *world) start(n *node) {
	p := &process{world: w, self: n.id, linked: map[link.NodeID]*process{}}
	log := slog.New(slog.NewTextHandler(loud{w.t}, &slog.HandlerOptions{Level: slog.LevelError}))
	n.disk.Intercept(nil)
	files, err := store.Open(store.Options{FS: n.disk, Log: log, LogBytes: w.logBytes, NoSync: w.noSync})
	w.must(err)
	shards := 1 + w.random.IntN(2)
	state := meta.New(shards)
	state.Self = n.id
	w.must(state.Restore(files.Catalog, nil))
	for key, record := range files.Catalog.Records() {
		if key == meta.ForeignKeys {
			p.applied = int(binary.BigEndian.Uint32(record))
		}
	}
	options := shard.Options{
		Shards: shards, State: state, Store: files, Dialect: headersOnly{}, Log: log,
		Now: time.Now().UnixNano(), BudgetBytes: w.budgetBytes, WatermarkBytes: 4 * ample,
	}
	if w.tunnels {
		options.Network = p
	}
	p.engine, err = shard.NewGroup(options)
	w.must(err)
	p.replicas = quorum.Start(p.engine, p, w.random.Uint64())
	var syncs atomic.Uint64
	syncs.Store(w.random.Uint64())
	n.disk.Intercept(func(op storetest.Op) error {
		if op.Kind != "sync" {
			return nil
		}
		// Other files are synced under a mutex, for which a bubble's time would wait for ever.
		if strings.HasSuffix(op.Name, ".wal") || strings.HasSuffix(op.Name, ".seg") {
			time.Sleep(time.Duration(rand.NewPCG(syncs.Add(1), 0).Uint64() % uint64(slowestSync)))
			for p.diskHangs.Load() && !p.ended.Load() {
				time.Sleep(stepTime)
			}
		}
		if p.ended.Load() || p.diskFails.Load() && strings.HasSuffix(op.Name, ".wal") {
			return storetest.ErrStopped
		}
		return nil
	})
	n.process = p
}

// How a process ends.
type ending int

const (
	powerCut ending = iota
	kill
	cleanStop
)

func (w *world) end(how ending, nodes ...*node) {
	var ended []*process
	for _, n := range nodes {
		if n.process == nil {
			continue
		}
		if n.ended.Store(true); how == powerCut {
			n.disk = n.disk.AfterPowerCut(w.random, oneOf(w, 0, 0.5, 0.9))
		} else if how == cleanStop {
			n.disk.Intercept(nil)
		}
		ended, n.process = append(ended, n.process), nil
	}
	for _, p := range ended {
		for id := range p.linked {
			p.setLink(id, nil)
		}
		_ = p.engine.Close() // which fails if its disk has stopped
	}
}

// stopLinked is a clean stop during which the node's links still work.
func (w *world) stopLinked(n *node, meanwhile func()) {
	closed, engine := make(chan error, 1), n.engine
	n.parting = make(chan func(), 1000)
	go func() { closed <- engine.Close() }()
	w.until("it has stopped", time.Minute, func() bool {
		for meanwhile(); len(n.parting) > 0; {
			(<-n.parting)()
		}
		return len(closed) > 0
	})
	w.must(<-closed)
	n.ended.Store(true)
	n.process = nil
}

// heal ends all faults, and returns when all nodes have the metadata and are linked.
func (w *world) heal() {
	w.lossy = false
	clear(w.cut)
	for _, n := range w.nodes {
		if n.process != nil && n.diskFails.Load() {
			w.end(powerCut, n)
		}
		if n.process == nil {
			w.start(n)
		}
	}
	w.until("the nodes are linked", time.Minute, func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool {
			return n.applied < len(w.log) || slices.ContainsFunc(w.nodes, func(peer *node) bool { return peer != n && n.linked[peer.id] != peer.process })
		})
	})
}

func (w *world) until(what string, limit time.Duration, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(limit); !holds(); w.step() {
		if time.Now().After(deadline) {
			w.t.Fatalf("after %v, it is still not so that %s", limit, what)
		}
	}
}

func (w *world) pass(d time.Duration) {
	for range d / stepTime {
		w.step()
	}
}

func (w *world) isCut(a, b link.NodeID) bool { return w.cut[[2]link.NodeID{min(a, b), max(a, b)}] }

func (w *world) isolate(n *node) {
	for _, other := range w.nodes {
		w.cut[[2]link.NodeID{min(n.id, other.id), max(n.id, other.id)}] = other != n
	}
}

func (w *world) step() {
	time.Sleep(stepTime)
	synctest.Wait()
	flying := w.flying
	w.flying = nil
	for _, p := range flying {
		if p.due.After(time.Now()) {
			w.flying = append(w.flying, p)
		} else if !p.to.ended.Load() && !w.isCut(p.from.self, p.to.self) && (p.to == p.from || p.to.linked[p.from.self] == p.from) {
			p.to.receivers[p.topic].Receive(p.from.self, p.payload)
		}
	}
	for _, n := range w.nodes {
		if n.process == nil {
			continue
		}
		if w.noticeLinks(n); n.parting != nil {
			continue
		}
		for n.applied < len(w.log) && (!w.lossy || w.random.IntN(10) == 0) {
			e := w.log[n.applied]
			if n.engine.State.Member(e.Origin) == nil {
				first, _ := e.Command.(meta.Member)
				_, err := n.engine.State.Apply(first)
				w.must(err)
			}
			n.applied++
			// A command that is refused is refused everywhere.
			effects, _ := n.engine.State.Commit(&e, store.Change{Key: meta.ForeignKeys, Record: binary.BigEndian.AppendUint32(nil, uint32(n.applied))})
			n.engine.Applied(effects)
		}
		for turns, busy := 0, true; busy && turns < 4; turns++ {
			busy = false
			for id := range n.engine.Shards {
				s := n.engine.Shard(id)
				s.SetTime(time.Now().UnixNano())
				s.Run()
				s.Flush()
				busy = busy || s.Busy()
			}
		}
	}
}

func (p *process) setLink(id link.NodeID, peer *process) {
	p.linked[id] = peer
	for _, r := range p.receivers {
		if r != nil {
			r.Linked(id, peer != nil)
		}
	}
}

// noticeLinks brings a link up at both ends together, once both know it to be down.
func (w *world) noticeLinks(n *node) {
	for _, peer := range w.nodes {
		known, works := n.linked[peer.id], peer.process != nil && !w.isCut(n.id, peer.id)
		switch {
		case peer == n || w.random.IntN(noticeSteps) != 0:
		case known != nil && (!works || known != peer.process || peer.linked[n.id] != n.process):
			n.setLink(peer.id, nil)
		case known == nil && works && peer.linked[n.id] == nil:
			n.setLink(peer.id, peer.process)
			peer.setLink(n.id, n.process)
		}
	}
}

// find returns a queue, or that of a delay exchange, if the node is up and knows it.
func (n *node) find(name string) *meta.Queue {
	if n.process == nil || n.engine.State.VHost("/") == nil {
		return nil
	}
	if x, exists := n.engine.State.VHost("/").FindExchange(name); exists {
		return x.Delay()
	}
	q, _ := n.engine.State.VHost("/").FindQueue(name)
	return q
}

func (n *node) leads(name string) bool {
	q := n.find(name)
	return q != nil && q.Leader() == n.id
}

// leader returns a node that takes itself for a queue's leader, or nil.
func (w *world) leader(name string) (leader *node) {
	for _, n := range w.nodes {
		if n.leads(name) {
			leader = cmp.Or(leader, n)
		}
	}
	return leader
}

func (w *world) awaitLeader(name string) *node {
	w.t.Helper()
	w.until(name+" has a leader", time.Minute, func() bool { return w.leader(name) != nil })
	return w.leader(name)
}

// awaitSilence returns when the nodes have said nothing for longer than any of their timers runs.
func (w *world) awaitSilence() {
	w.t.Helper()
	since := time.Now()
	w.until("the nodes are silent", 2*time.Minute, func() bool {
		if len(w.flying) > 0 {
			since = time.Now()
		}
		return time.Since(since) > 4*time.Second
	})
}

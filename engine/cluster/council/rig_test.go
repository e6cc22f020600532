package council

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// A world is nodes on disks that lose what is not synced, and a network that is cut at
// will and, when it is rough, loses, repeats and delays payloads. As over real links, a node
// does not talk with one that it knows to have been forgotten. It is for a bubble of
// testing/synctest, where no time passes while anything is at work.
type world struct {
	t *testing.T

	mu     sync.Mutex
	random *rand.Rand
	nodes  map[link.NodeID]*node // that run
	cuts   map[[2]link.NodeID]bool
	rough  bool
	disks  map[link.NodeID]*storetest.Disk
	// tap, if set, sees each payload under the lock, and says whether it is lost.
	tap func(payload []byte) (lost bool)
	witness
}

type node struct {
	*world
	id       link.NodeID
	disk     *storetest.Disk
	files    *store.Store
	state    *meta.State
	group    *Group
	receiver link.Receiver
	dark     atomic.Bool // its disk has no power
	// Whom it knows of, under the world's lock.
	members []*meta.Member
	lastID  link.NodeID
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func newWorld(t *testing.T, seed uint64, count link.NodeID) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), nodes: map[link.NodeID]*node{}, cuts: map[[2]link.NodeID]bool{}, disks: map[link.NodeID]*storetest.Disk{}}
	w.witness = newWitness()
	t.Cleanup(func() {
		for id := range w.disks {
			w.crash(id)
		}
		w.expectVotesToBeDurable()
	})
	for id := link.NodeID(1); id <= count; id++ {
		w.disks[id] = new(storetest.Disk)
		w.must(<-w.start(id))
	}
	_, err := w.node(1).state.Apply(meta.AddVHost{Name: "/"})
	w.must(err)
	return w
}

func (w *world) node(id link.NodeID) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nodes[id]
}

var unlogged = slog.New(slog.DiscardHandler)

// start starts a node. If its disk is empty, it is the first, or joins by way of the one before.
func (w *world) start(id link.NodeID) <-chan error {
	return w.boot(id, func(catalog *store.Catalog) (*Seat, error) {
		if id == 1 {
			return FirstSeat("n1"), nil
		}
		admission, err := w.caller(0).Join(w.t.Context(), w.node(id-1).group.Address, meta.Member{Name: fmt.Sprint("n", id)})
		w.must(err)
		return admission.Take(catalog)
	})
}

// caller reaches the nodes that run and are not cut off from one. Their addresses are their IDs.
func (w *world) caller(from link.NodeID) Caller {
	return func(_ context.Context, address string, request []byte) ([]byte, error) {
		id, _ := strconv.Atoi(address) // zero is no node's
		w.mu.Lock()
		n, cut := w.nodes[link.NodeID(id)], w.isCut(from, link.NodeID(id))
		w.mu.Unlock()
		if n == nil || cut {
			return nil, errors.New("no answer")
		}
		return Answer(n.group, n.group.Seat.Name, false, request), nil
	}
}

func (w *world) boot(id link.NodeID, ifEmpty func(*store.Catalog) (*Seat, error)) <-chan error {
	files, err := store.Open(store.Options{FS: w.disks[id], Log: unlogged})
	w.must(err)
	seat, err := ReadSeat(files.Catalog)
	if w.must(err); seat == nil {
		seat, err = ifEmpty(files.Catalog)
		w.must(err)
	}
	n := &node{world: w, id: id, disk: w.disks[id], files: files, state: meta.New(1)}
	w.must(seat.Restore(n.state, files.Catalog, fmt.Sprint(id)))
	_, err = files.Recover(1, nil)
	w.must(err)
	n.disk.Intercept(func(op storetest.Op) error {
		if op.Kind == "sync" {
			time.Sleep(5 * time.Millisecond)
		}
		if n.dark.Load() {
			return storetest.ErrStopped
		}
		return nil
	})
	n.group, err = New(Options{
		State: n.state, Catalog: files.Catalog, Seat: seat, Network: n, Address: fmt.Sprint(id), Timeout: time.Second, Applied: n.applied, Log: unlogged,
	})
	w.must(err)
	w.rewire(func() { w.nodes[id], n.members, n.lastID = n, n.state.Members(), n.state.LastNodeID() })
	return n.group.Start()
}

func (n *node) applied(effects meta.Effects) {
	if effects.Members {
		n.rewire(func() {
			n.members, n.lastID = n.state.Members(), n.state.LastNodeID()
			n.witnessMembers()
		})
	}
}

func (n *node) admits(id link.NodeID) bool {
	return id > n.lastID || slices.ContainsFunc(n.members, func(m *meta.Member) bool { return m.ID == id })
}

// crash cuts a node's power.
func (w *world) crash(id link.NodeID) {
	if n := w.node(id); n != nil {
		n.dark.Store(true)
		w.rewire(func() { delete(w.nodes, id) })
		_ = errors.Join(n.group.Close(), n.files.Close()) // its disk has stopped
		time.Sleep(10 * time.Millisecond)
		w.rewire(func() { w.disks[id] = w.disks[id].AfterPowerCut(w.random, 0.5) })
	}
}

func (w *world) links() map[[2]*node]bool {
	links := map[[2]*node]bool{}
	for _, a := range w.nodes {
		for _, b := range w.nodes {
			if w.joins(a, b) {
				links[[2]*node{a, b}] = true
			}
		}
	}
	return links
}

func (w *world) joins(a, b *node) bool {
	return b != nil && w.nodes[a.id] == a && w.nodes[b.id] == b && !w.isCut(a.id, b.id) && a.admits(b.id) && b.admits(a.id)
}

func (w *world) isCut(a, b link.NodeID) bool {
	return w.cuts[[2]link.NodeID{a, b}] || w.cuts[[2]link.NodeID{b, a}]
}

// rewire makes a change, and tells the ends of the links that it concerns.
func (w *world) rewire(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.links()
	change()
	after := w.links()
	for ends := range before {
		if !after[ends] {
			ends[0].receiver.Linked(ends[1].id, false)
		}
	}
	for ends := range after {
		if !before[ends] {
			ends[0].receiver.Linked(ends[1].id, true)
		}
	}
}

func (n *node) Self() link.NodeID                   { return n.id }
func (n *node) Backlog(link.NodeID, link.Topic) int { return 0 }
func (n *node) Serve(_ link.Topic, r link.Receiver) { n.receiver = r }

func (n *node) Send(to link.NodeID, _ link.Topic, payload []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	other := n.nodes[to]
	if !n.joins(n, other) || n.tap != nil && n.tap(payload) {
		return
	}
	n.witnessPayload(payload)
	if n.rough && payload[0] == raftMessage && n.random.IntN(8) == 0 {
		time.AfterFunc(time.Duration(n.random.IntN(900))*time.Millisecond, func() { other.receiver.Receive(n.id, payload) })
		if n.random.IntN(2) == 0 {
			return
		}
	}
	if !n.rough || payload[0] != raftMessage || n.random.IntN(30) > 0 {
		other.receiver.Receive(n.id, payload)
	}
}

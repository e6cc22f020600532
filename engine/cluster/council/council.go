// Package council is the Raft group that has every node of a cluster apply the same
// commands to its metadata in the same order.
//
// One goroutine owns the group. It keeps the log in the node's catalog, beside the
// records of the metadata, so an entry leaves the disk in the same step in which its
// effects arrive there, and those records are all the snapshot that there is.
package council

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// Time is counted in ticks, so that a process that was stopped does not wake to find all overdue.
const (
	// ticksInTimeout relates a tick to how long a link may be silent.
	ticksInTimeout = 20
	heartbeatTicks = 4
	electionTicks  = 16
	// retryTicks without progress make a node propose again what may have been lost.
	retryTicks = 10
	// minorityTicks without a majority, or answerTicks in any case, make it refuse.
	minorityTicks = ticksInTimeout
	answerTicks   = 10 * ticksInTimeout
	// laggardTicks is how long an answer waits for a node that is linked and does not apply.
	laggardTicks = 3 * ticksInTimeout
	// deadTicks is how long a node may be away before its transient queues are deleted.
	deadTicks = 3 * ticksInTimeout
)

// mostWaitingMessages bounds what collects while the disk holds the group up. Raft repeats what is dropped.
const mostWaitingMessages = 1 << 14

// messageBytes bounds the entries in one message, unless it has only one.
const messageBytes = 1 << 20

// Options are what a group is made from.
type Options struct {
	// State has been restored from Catalog, and Seat read from it.
	State   *meta.State
	Catalog *store.Catalog
	Seat    *Seat
	Network link.Network
	// Address is where the other nodes now reach this one.
	Address string
	// Timeout is how long a link may be silent.
	Timeout time.Duration
	// Applied is told of each change, in order. It must not wait.
	Applied func(meta.Effects)
	Log     *slog.Logger
}

// A Group is one node's part in the group. It is the [meta.Proposer] of its state.
type Group struct {
	Options
	node   *raft.RawNode
	log    *raftLog
	now    int // in ticks
	ticker *time.Ticker
	peers  map[link.NodeID]*peer
	leads  bool
	tenure atomic.Pointer[tenure]
	proposals
	inquiries
	duties   int // the leader's own proposals that are under way
	caughtUp chan struct{}
	fault    error // that a message has shown

	parcels      map[link.NodeID]*parcel
	senders      sync.WaitGroup // of those
	fetch        *fetch
	fetchAgainAt int
	installing   bool

	mu      sync.Mutex
	inbox   []func()
	linked  map[link.NodeID]bool
	refusal error // once it has stopped

	wake chan struct{}
	stop chan struct{}
	done chan struct{}
}

type peer struct {
	up      bool
	since   int // when it went down
	applied uint64
	// excused is the index that a laggard must reach before answers wait for it again.
	excused uint64
	// greeting is the serial of its proposal from which on they do, as it has said.
	greeting uint64
}

// New returns a group that collects proposals and messages until it is started.
func New(options Options) (g *Group, err error) {
	g = &Group{
		Options: options, peers: map[link.NodeID]*peer{}, linked: map[link.NodeID]bool{}, caughtUp: make(chan struct{}),
		parcels: map[link.NodeID]*parcel{},
		wake:    make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	g.lastSerial = g.Seat.Run << serialBits
	if g.log, err = openLog(g); err != nil {
		return nil, err
	}
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(g.Seat.ID), Storage: g.log, Applied: g.Seat.progress.Index,
		HeartbeatTick: heartbeatTicks, ElectionTick: electionTicks, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
		MaxSizePerMsg: messageBytes, MaxInflightMsgs: 256, MaxInflightBytes: 32 << 20, MaxUncommittedEntriesSize: 256 << 20,
		Logger: &raft.DefaultLogger{Logger: slog.NewLogLogger(g.Log.Handler(), slog.LevelDebug)},
	})
	g.State.Proposer = g
	g.Network.Serve(link.Metadata, (*receiver)(g))
	return g, err
}

// Start starts the group, once the store has been recovered. The node first has its transient queues of
// earlier runs deleted, and says where it is. The channel has the outcome, within a bounded time of the last progress.
func (g *Group) Start() <-chan error {
	outcome := make(chan error, 1)
	g.submit(&proposal{entry: &meta.Entry{Command: meta.Sweep{Node: g.Seat.ID}, Origin: g.Seat.ID}, insists: true, then: func(meta.Effects, error) {}})
	// This greeting is sent only when the node has caught up, so it also makes a learner a voter.
	self := meta.Member{ID: g.Seat.ID, Name: g.Seat.Name, Address: g.Address, Voter: true}
	greeting := &proposal{entry: &meta.Entry{Command: self, Origin: g.Seat.ID}, insists: true, then: func(_ meta.Effects, err error) {
		if g.starting = false; g.greeting == 0 {
			err = nil // whether by an entry or by a snapshot
		}
		g.announceApplied()
		outcome <- err
	}}
	g.submit(greeting) // others may be proposing already
	g.greeting, g.starting = greeting.serial, true
	go g.run()
	return outcome
}

// CaughtUp is closed once the node has applied all that was agreed before it started.
func (g *Group) CaughtUp() <-chan struct{} { return g.caughtUp }

// Close stops a group that has been started, and refuses what is under way.
func (g *Group) Close() error {
	close(g.stop)
	<-g.done
	return nil
}

// Reaches implements [meta.Proposer].
func (g *Group) Reaches(node link.NodeID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return node == g.Seat.ID || g.linked[node]
}

// reachesMajority reports whether this node is linked to most voters, leaving out one if it is not zero.
func (g *Group) reachesMajority(without link.NodeID) bool {
	voters, linked := 0, 0
	for _, m := range g.State.Members() {
		if !m.Voter || m.ID == without {
			continue
		}
		if voters++; g.Reaches(m.ID) {
			linked++
		}
	}
	return linked > voters/2
}

// post has the group's goroutine run a task, unless it has stopped.
func (g *Group) post(task func(), droppable bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refusal == nil && (!droppable || len(g.inbox) < mostWaitingMessages) {
		g.inbox = append(g.inbox, task)
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
	return g.refusal
}

func (g *Group) runInbox() {
	g.mu.Lock()
	tasks := g.inbox
	g.inbox = nil
	g.mu.Unlock()
	for _, task := range tasks {
		task()
	}
}

func (g *Group) run() {
	defer close(g.done)
	g.ticker = time.NewTicker(g.Timeout / ticksInTimeout)
	defer g.ticker.Stop()
	err := g.awaitSync() // of the count of runs, by which proposals are numbered
	if voters := g.log.members().Voters; len(voters) == 1 && voters[0] == uint64(g.Seat.ID) {
		_ = g.node.Campaign()
	}
	for err == nil {
		if err = g.advance(); err != nil {
			break
		}
		select {
		case <-g.stop:
			err = errStopped
		case <-g.wake:
			g.runInbox()
		case <-g.ticker.C:
			g.runInbox()
			g.node.Tick()
			g.tick()
			g.govern()
			g.tendParcels()
			g.Catalog.WhenSynced(func(error) {}) // what has been applied; the next entry finds any failure
		}
	}
	if !meta.Refused(err, meta.Failed) {
		g.Log.Error("this node takes no more part in changes to the metadata until it is restarted", "error", err)
		err = meta.Errorf(meta.Failed, "%s", err)
	}
	g.mu.Lock()
	g.refusal = err
	g.mu.Unlock()
	g.ended = err
	g.runInbox()
	g.refuseAll(err)
	g.dropFetch()
	for to := range g.parcels {
		g.dropParcel(to)
	}
	g.senders.Wait()
}

var errStopped = meta.Errorf(meta.Failed, "the broker is stopping")

// advance does all that Raft has ready.
func (g *Group) advance() error {
	if g.fault != nil {
		return g.fault
	}
	for g.sendProposals(); g.node.HasReady(); g.sendProposals() {
		ready, before := g.node.Ready(), g.Seat.progress.Index
		if ready.SoftState != nil {
			g.leads, g.unsent, g.asked = ready.RaftState == raft.StateLeader, 0, 0
			g.fresh = g.leads
			g.tenure.Store(&tenure{link.NodeID(ready.Lead), time.Now()})
		}
		// A leader may write beside its followers, since it counts itself only after Advance.
		early := g.leads && ready.SoftState == nil && ready.GetTerm() <= g.log.term
		var offers []*raftpb.Message
		if early {
			offers = g.send(ready.Messages)
		}
		if err := g.log.save(&ready); err != nil {
			return err
		}
		if !early {
			offers = g.send(ready.Messages)
		}
		for _, entry := range ready.CommittedEntries {
			if err := g.apply(entry); err != nil {
				return err
			}
		}
		g.noteConfirmed(ready.ReadStates)
		g.node.Advance(ready)
		for _, m := range offers {
			g.offer(m)
		}
		if g.Seat.progress.Index != before {
			g.tendParcels() // which hold the log
			g.log.trim()
			g.announceApplied()
		}
	}
	g.tendFetch()
	g.answer()
	return nil
}

// await waits for another goroutine, and meanwhile refuses what is overdue.
func (g *Group) await(result <-chan error, stop <-chan struct{}) error {
	for {
		select {
		case err := <-result:
			return err
		case <-stop:
			return errStopped
		case <-g.ticker.C:
			g.tick()
			g.answer()
		}
	}
}

// offload awaits a task that uses the disk, to its end.
func (g *Group) offload(task func() error) error {
	result := make(chan error, 1)
	go func() { result <- task() }()
	return g.await(result, nil)
}

func (g *Group) awaitSync() error {
	result := make(chan error, 1)
	if g.Catalog.WhenSynced(func(err error) { result <- err }) {
		return nil
	}
	return g.await(result, g.stop)
}

func (g *Group) peer(id link.NodeID) *peer {
	if g.peers[id] == nil {
		g.peers[id] = &peer{since: g.now}
	}
	return g.peers[id]
}

// govern is the leader's housekeeping, one round of it at a time.
func (g *Group) govern() {
	if !g.leads || g.duties > 0 || g.Seat.progress.Term != g.log.term {
		return
	}
	commands := g.State.Misplaced(g.fresh)
	g.fresh = false
	for _, m := range g.State.Members() {
		if m.ID == g.Seat.ID {
			continue
		}
		if p := g.peer(m.ID); !p.up && g.now-p.since >= deadTicks && g.State.NeedsSweep(m.ID) {
			g.Log.Warn("deleting the exclusive and transient queues of a node that is down", "node", m.Name)
			commands = append(commands, meta.Sweep{Node: m.ID})
		}
	}
	for _, c := range commands {
		g.duties++
		g.Propose(&meta.Entry{Command: c, Origin: g.Seat.ID}, func(meta.Effects, error) { g.duties-- })
	}
}

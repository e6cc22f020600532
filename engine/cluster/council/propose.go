package council

import (
	"encoding/binary"
	"errors"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// Raft may lose a proposal, so a node repeats its own until they are applied or it
// gives up. To have each applied once and in order, an entry starts with two varints:
//
//	serial  grows with each proposal of a node, across its runs
//	after   the serial of the proposal before it, unless that is applied or given up
//
// An entry counts if its origin's last one that counted is below serial and not below after.
const serialBits = 40

var (
	errMinority = meta.Errorf(meta.Failed, "this node cannot reach a majority of the cluster")
	errOverdue  = meta.Errorf(meta.Failed, "the cluster has not agreed on the change in time; it may yet take effect")
	errCutOff   = meta.Errorf(meta.Failed, "this node has lost the majority of the cluster; the change may yet take effect")
	errUnknown  = meta.Errorf(meta.Failed, "this node has been behind the cluster, and cannot tell whether the change took effect")
)

type proposal struct {
	entry   *meta.Entry
	encoded []byte
	// insists keeps it alive after its issuer has been refused.
	insists bool
	then    func(meta.Effects, error)

	checks  bool // it is a redeclaration that may need no entry
	serial  uint64
	since   int // when it was made, and then when it was decided
	decided bool
	index   uint64 // that the others must apply before the answer
	effects meta.Effects
	err     error
}

// proposals are this node's own. Both lists are in order.
type proposals struct {
	lastSerial uint64 // guarded by the group's lock, as is submitted
	submitted  []*proposal
	greeting   uint64 // the serial of the last proposal that Start made, until that is applied
	starting   bool   // until it is answered
	unapplied  []*proposal
	unsent     int // where in those to go on
	unanswered []*proposal
	progressed int // when one was last sent or applied
	majorityAt int // when a majority was last linked
	fresh      bool
	ended      error
}

// Propose implements [meta.Proposer].
func (g *Group) Propose(e *meta.Entry, then func(meta.Effects, error)) {
	g.submit(&proposal{entry: e, insists: e.Insists(), then: then})
}

func (g *Group) submit(p *proposal) {
	if !p.entry.IsLocal() {
		p.encoded, p.err = p.entry.Append(nil)
	}
	g.mu.Lock()
	refusal := g.refusal
	if refusal == nil {
		g.lastSerial++
		p.serial, g.submitted = g.lastSerial, append(g.submitted, p)
	}
	g.mu.Unlock()
	if refusal != nil {
		p.then(meta.Effects{}, refusal)
	}
	_ = g.post(func() {}, true)
}

// takeSubmitted does not call Raft, so it may come while that waits for the disk.
func (g *Group) takeSubmitted() {
	g.mu.Lock()
	submitted := g.submitted
	g.submitted = nil
	g.mu.Unlock()
	for _, p := range submitted {
		p.since, g.unanswered = g.now, append(g.unanswered, p)
		if p.err == nil && !p.entry.IsLocal() && g.inMinority() {
			p.err = errMinority
		}
		if p.decided = p.err != nil || p.entry.IsLocal(); !p.decided || p.insists {
			p.checks = g.mayCheck(p)
			g.unapplied = append(g.unapplied, p)
		}
	}
}

func (g *Group) inMinority() bool { return g.now-g.majorityAt > minorityTicks }

// sendProposals gives Raft what is unsent, in as few messages as it can.
func (g *Group) sendProposals() {
	if g.takeSubmitted(); g.checkRedeclarations() {
		return
	}
	for g.unsent < len(g.unapplied) {
		if g.unsent == 0 {
			g.progressed = g.now
		}
		var entries []*raftpb.Entry
		for bytes := 0; g.unsent < len(g.unapplied) && bytes < messageBytes; g.unsent++ {
			// The greeting says that this node has caught up, which it knows by having applied what it proposed before.
			if g.unsent > 0 && g.unapplied[g.unsent].serial == g.greeting {
				break
			}
			entries = append(entries, g.entryAt(g.unsent))
			bytes += len(entries[len(entries)-1].GetData())
		}
		if entries == nil {
			return
		}
		if g.node.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(uint64(g.Seat.ID)), Entries: entries}) != nil {
			g.unsent = len(g.unapplied) // there is no leader, or it has too much under way
		}
	}
}

func (g *Group) entryAt(i int) *raftpb.Entry {
	p, after := g.unapplied[i], uint64(0)
	if i > 0 {
		after = g.unapplied[i-1].serial
	}
	data := append(appendNumbers(make([]byte, 0, 2*binary.MaxVarintLen64+len(p.encoded)), p.serial, after), p.encoded...)
	change := changeOf(p.entry.Command)
	if change == nil {
		return &raftpb.Entry{Data: data}
	}
	change.Context = data
	data, _ = proto.Marshal(change) // no field is required
	return &raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: data}
}

// changeOf returns what a command does to the group, if it succeeds.
func changeOf(c meta.Command) *raftpb.ConfChange {
	switch c := c.(type) {
	case meta.Member:
		if c.Voter {
			return &raftpb.ConfChange{Type: raftpb.ConfChangeAddNode.Enum(), NodeId: new(uint64(c.ID))}
		}
		return &raftpb.ConfChange{Type: raftpb.ConfChangeAddLearnerNode.Enum(), NodeId: new(uint64(c.ID))}
	case meta.Forget:
		return &raftpb.ConfChange{Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(c.Node))}
	}
	return nil
}

func readEntry(entry *raftpb.Entry) (serial, after uint64, e *meta.Entry, err error) {
	data := entry.GetData()
	if entry.GetType() == raftpb.EntryConfChange {
		var change raftpb.ConfChange
		if err := proto.Unmarshal(data, &change); err != nil {
			return 0, 0, nil, err
		}
		data = change.GetContext()
	}
	data, whole := readNumbers(data, &serial, &after)
	if !whole {
		return 0, 0, nil, errors.New("an entry of the metadata has no serial number")
	}
	e, err = meta.ReadEntry(data)
	return serial, after, e, err
}

func (g *Group) apply(entry *raftpb.Entry) error {
	done := &g.Seat.progress
	done.Index, done.Term = entry.GetIndex(), entry.GetTerm()
	if len(entry.GetData()) == 0 {
		// Either a leader is new, or it has dropped a change of members because another was under way.
		g.unsent = 0
		g.Catalog.Note(done.changes())
		return nil
	}
	serial, after, e, err := readEntry(entry)
	if err != nil {
		return err
	}
	if last := done.Serials[e.Origin]; serial <= last || after > last || g.State.Member(e.Origin) == nil {
		g.Catalog.Note(done.changes())
		return nil
	}
	done.Serials[e.Origin] = serial
	effects, refusal := g.State.Commit(e, done.changes()...)
	if change := changeOf(e.Command); change != nil && refusal == nil {
		g.node.ApplyConfChange(change)
	}
	if g.Applied(effects); e.Origin != g.Seat.ID {
		return nil
	}
	// What has ended has been seen to.
	if !g.decide(serial, meta.Effects{Changed: effects.Changed}, refusal) {
		for _, q := range effects.Placed {
			if q.Owner != 0 { // its connection was refused, and will not delete it
				g.State.Submit(q.Deletion(), func(meta.Effects, error) {})
			}
		}
	}
	return nil
}

// decide ends this node's proposals up to a serial, and reports whether that one's issuer was still waiting.
func (g *Group) decide(serial uint64, effects meta.Effects, err error) (awaited bool) {
	for len(g.unapplied) > 0 && g.unapplied[0].serial <= serial {
		p := g.unapplied[0]
		g.unapplied[0], g.unapplied, g.unsent, g.progressed = nil, g.unapplied[1:], max(g.unsent-1, 0), g.now
		if awaited = !p.decided; awaited {
			p.decided, p.since, p.index, p.effects, p.err = true, g.now, g.Seat.progress.Index, effects, err
		}
	}
	if g.greeting != 0 && serial >= g.greeting {
		g.greeting = 0
		close(g.caughtUp)
	}
	return awaited
}

// answer tells issuers, in order, of what every node that is linked has applied.
func (g *Group) answer() {
	for len(g.unanswered) > 0 && g.unanswered[0].decided {
		p := g.unanswered[0]
		for id, other := range g.peers {
			if !other.up || other.applied >= p.index || g.isExcused(id, other) || g.State.Member(id) == nil || g.ended != nil {
				continue
			}
			if g.now-p.since < laggardTicks {
				return
			}
			other.excused = g.Seat.progress.Index
		}
		if g.unanswered[0], g.unanswered = nil, g.unanswered[1:]; p.entry.IsLocal() {
			p.effects, p.err = g.State.Read(p.entry)
		} else if p.entry.Redeclares() && (errors.Is(p.err, errMinority) || errors.Is(p.err, errCutOff)) {
			g.redeclareAlone(p)
		}
		p.then(p.effects, p.err)
	}
}

// isExcused reports whether answers need not wait for a node: it has been too slow, is fetching
// a snapshot, or takes no clients until it has applied its greeting, which comes later in the log.
func (g *Group) isExcused(id link.NodeID, other *peer) bool {
	return other.applied < other.excused || g.Seat.progress.Serials[id] < other.greeting
}

// prolongStart keeps a node that is catching up from starting with what it has.
func (g *Group) prolongStart() {
	for i := 0; g.starting && i < len(g.unanswered); i++ {
		g.unanswered[i].since = g.now
	}
}

// tick does not call Raft either.
func (g *Group) tick() {
	g.now++
	if g.takeSubmitted(); g.installing {
		g.prolongStart()
	}
	if g.reachesMajority(0) {
		g.majorityAt = g.now
	}
	if g.now-g.progressed >= retryTicks {
		g.unsent = 0
	}
	if g.inMinority() {
		g.giveUp(g.now, errCutOff)
	} else {
		g.giveUp(g.now-answerTicks, errOverdue)
	}
}

// giveUp refuses the proposals that were made by a time.
func (g *Group) giveUp(by int, refusal error) {
	g.unapplied = slices.DeleteFunc(g.unapplied, func(p *proposal) bool {
		if p.since > by || p.decided {
			return false
		}
		p.decided, p.err, g.unsent = true, refusal, 0
		return !p.insists
	})
}

func (g *Group) refuseAll(refusal error) {
	g.takeSubmitted()
	g.giveUp(g.now, refusal)
	g.answer()
}

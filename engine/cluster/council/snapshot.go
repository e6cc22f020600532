package council

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// Raft's snapshot is only an offer, which the leader repeats until it is taken. The follower asks for the
// records a piece at a time, and writes them to a draft of its catalog. Only after the last does it let Raft see
// the offer. So a transfer goes on from where it was when a link comes back, and neither end has more than a piece in memory.
const pieceBytes = 1 << 20

// A parcel is a snapshot that the leader holds for one follower.
type parcel struct {
	offer   *raftpb.Message
	bytes   int
	wants   chan uint64 // the keys from which its goroutine is to send; closing it ends that
	heardAt int
}

func indexOf(offer *raftpb.Message) uint64 { return offer.GetSnapshot().GetMetadata().GetIndex() }

// offer comes when Raft has nothing under way, so the catalog is just as the position says.
func (g *Group) offer(m *raftpb.Message) {
	to := link.NodeID(m.GetTo())
	g.dropParcel(to)
	var view *store.View
	if err := g.offload(func() (err error) { view, err = g.Catalog.View(); return err }); err != nil {
		g.node.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
		return
	}
	m.Snapshot = &raftpb.Snapshot{Metadata: g.log.position()}
	p := &parcel{offer: m, bytes: int(view.Bytes()), wants: make(chan uint64, 1), heardAt: g.now}
	g.parcels[to] = p
	g.sendMessage(m)
	g.senders.Go(func() {
		defer view.Close()
		for from := range p.wants {
			if err := g.sendPiece(to, indexOf(m), view, from); err != nil {
				g.Log.Error("the metadata cannot be read for a node that is behind", "error", err)
			}
		}
	})
}

func (g *Group) sendPiece(to link.NodeID, index uint64, view *store.View, from uint64) error {
	if err := view.Index(); err != nil {
		return err
	}
	piece := append(make([]byte, 0, min(view.Bytes(), pieceBytes+pieceBytes/16)), snapshotPiece)
	piece, next, err := view.AppendPiece(appendNumbers(piece, index, from), from, seatKey, pieceBytes)
	if err == nil {
		g.Network.Send(to, link.Metadata, le.AppendUint64(piece, next))
	}
	return err
}

func (g *Group) serveWant(from link.NodeID, index, key uint64) {
	if p := g.parcels[from]; p != nil && indexOf(p.offer) == index {
		select {
		case p.wants <- key:
			p.heardAt = g.now
		default:
		}
	}
}

func (g *Group) dropParcel(to link.NodeID) {
	if p := g.parcels[to]; p != nil {
		close(p.wants)
		delete(g.parcels, to)
	}
}

// tendParcels repeats the offers of which nothing has been heard, and drops those that are of no more use.
func (g *Group) tendParcels() {
	for to, p := range g.parcels {
		awaited := false
		g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
			awaited = awaited || id == uint64(to) && progress.State == tracker.StateSnapshot
		})
		first, _ := g.log.FirstIndex() // never fails
		switch other := g.peer(to); {
		case !awaited:
			g.dropParcel(to)
		case indexOf(p.offer)+1 < first || !other.up && g.now-other.since > answerTicks:
			g.dropParcel(to)
			g.node.ReportSnapshot(uint64(to), raft.SnapshotFailure)
		case g.now-p.heardAt >= retryTicks && g.Network.Backlog(to, link.Metadata) == 0:
			p.heardAt = g.now
			g.sendMessage(p.offer)
		}
	}
}

// A fetch is a snapshot that is on its way to this node.
type fetch struct {
	offer *raftpb.Message
	draft *store.Draft
	next  uint64 // the key to ask for, which is the seat's when all have come
}

func (f *fetch) isWhole() bool { return f.next == seatKey }

func (g *Group) takeOffer(m *raftpb.Message) {
	switch status := g.node.BasicStatus(); {
	case m.GetTerm() < status.GetTerm() || indexOf(m) <= status.GetCommit():
		_ = g.node.Step(m) // which only answers
		return
	case g.now < g.fetchAgainAt || g.fetch != nil && g.fetch.isWhole():
		return
	case g.fetch == nil || indexOf(g.fetch.offer) != indexOf(m):
		g.dropFetch()
		draft, err := g.Catalog.NewDraft()
		if err != nil {
			g.failFetch(err)
			return
		}
		g.fetch = &fetch{draft: draft}
		g.announceApplied()
	}
	g.fetch.offer = m
	g.askForPiece()
}

func (g *Group) askForPiece() {
	f := g.fetch
	g.Network.Send(link.NodeID(f.offer.GetFrom()), link.Metadata, appendNumbers([]byte{snapshotWant}, indexOf(f.offer), f.next))
}

func (g *Group) takePiece(index, from, next uint64, records []byte) {
	f := g.fetch
	if f == nil || indexOf(f.offer) != index || f.next != from {
		return
	}
	g.prolongStart()
	f.next = next
	switch err := g.offload(func() error {
		if err := f.draft.AddPiece(records); err != nil || !f.isWhole() {
			return err
		}
		return f.draft.Sync()
	}); {
	case err != nil:
		g.failFetch(err)
	case f.isWhole():
		_ = g.node.Step(f.offer) // which is no answer, and so is not refused
	default:
		g.askForPiece()
	}
}

func (g *Group) failFetch(cause error) {
	g.Log.Error("a snapshot of the metadata cannot be stored, and is tried again later", "error", cause)
	g.dropFetch()
	g.fetchAgainAt = g.now + 2*answerTicks
}

func (g *Group) dropFetch() {
	if g.fetch != nil {
		g.fetch.draft.Discard()
		g.fetch = nil
	}
}

// tendFetch ends one that Raft has passed over, or has made up for by entries.
func (g *Group) tendFetch() {
	if f := g.fetch; f != nil && (f.isWhole() || indexOf(f.offer) <= g.Seat.progress.Index) {
		g.dropFetch()
		g.announceApplied()
	}
}

// install puts the fetch that is whole in the place of the catalog, with this node's own records, and brings the state into line.
func (g *Group) install(own []store.Change) error {
	var done progress
	var all []meta.Effects
	own, g.installing = append(own, jsonChange(seatKey, g.Seat)), true
	err := g.offload(func() error {
		old, err := g.Catalog.View()
		if err != nil {
			return err
		}
		defer old.Close()
		if err := old.Index(); err != nil {
			return err
		}
		// The catalog has a queue before a log can have its messages.
		if err := g.Catalog.Replace(g.fetch.draft, own); err != nil {
			return err
		}
		fresh, err := g.Catalog.View()
		if err != nil {
			return err
		}
		defer fresh.Close()
		if err := fresh.Index(); err != nil {
			return err
		}
		record, err := fresh.Record(progressKey)
		if err = errors.Join(err, json.Unmarshal(record, &done)); err == nil {
			all, err = g.State.Install(old, fresh)
		}
		return err
	})
	if g.installing = false; err != nil {
		return fmt.Errorf("install a snapshot of the metadata: %w", err)
	}
	g.Seat.progress, g.fetch = done, nil
	for _, effects := range all {
		g.Applied(effects)
	}
	g.Log.Info("caught up with the metadata by a snapshot", "index", done.Index)
	g.decide(done.Serials[g.Seat.ID], meta.Effects{}, errUnknown)
	g.unsent = 0
	return nil
}

package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
)

// LedgerLane is the lane of a replicated queue that has its ledger.
const LedgerLane = math.MaxUint64

// The kinds of note. Each is the body of an item, and goes on with the fields of its type.
const (
	noteEntry = 1 + iota
	noteStanding
)

// An Entry is one of a Raft log.
type Entry struct {
	Index, Term, Type uint64
	Data              []byte
}

// A Standing is all that a replica must remember beside its entries and messages.
type Standing struct {
	Term, Vote, Commit uint64
	// The queue's lanes have what the entries up to Applied have brought. After a crash they may have more.
	Applied, AppliedTerm uint64
	// Last ends the log.
	Last uint64
	// NextSeq is the number of the first message that comes after Applied.
	NextSeq uint64
	// FloorTerm and FloorIndex are where the log ended when the replica last gave it up.
	FloorTerm, FloorIndex uint64
	Voters, Learners      []uint64
}

func (s *Standing) numbers() []*uint64 {
	return []*uint64{&s.Term, &s.Vote, &s.Commit, &s.Applied, &s.AppliedTerm, &s.Last, &s.NextSeq, &s.FloorTerm, &s.FloorIndex}
}

// A Ledger keeps a replica's standing, and the entries that it has not applied. They are
// notes in a lane, so they share the core's log, and move to segments if they outlive it.
// Read in order, each note overrules those before it, so any oldest few may be stale.
type Ledger struct {
	core       *Core
	lane       LaneID
	notes      ring.Deque[note] // those that are not dropped
	nextSeq    uint64
	spilledSeq uint64
	// The newest standing's number, and what it has applied.
	standingSeq, applied uint64
}

type note struct {
	seq, generation uint64
	index           uint64 // of an entry
	head, data      []byte
}

func (n *note) appendTo(b []byte) []byte {
	b = message.AppendBareStart(appendItemStart(b, n.seq, Never, true), len(n.head)+len(n.data))
	return append(append(b, n.head...), n.data...)
}

// Minutes are what a restart finds in a ledger.
type Minutes struct {
	Standing
	// Entries follow Applied.
	Entries []Entry
	// Ledger has them, and goes on from there.
	Ledger *Ledger
}

// NewLedger returns one for a queue that has none.
func (c *Core) NewLedger(queue uint64) *Ledger {
	return &Ledger{core: c, lane: LaneID{queue, LedgerLane}}
}

func (l *Ledger) write(n note) {
	c := l.core
	n.seq, n.generation = l.nextSeq, c.generation
	l.nextSeq++
	l.notes.Push(n)
	c.batch, c.ledgers[l] = n.appendTo(c.record(recordItem, l.lane)), struct{}{}
}

// Append records an entry, in place of any from its index on, and returns where its data is in the log.
// It keeps the data. Nothing in a ledger is synced without a [Core.Barrier].
func (l *Ledger) Append(e Entry) Place {
	l.write(note{index: e.Index, head: appendNumbers(nil, noteEntry, e.Index, e.Term, e.Type), data: e.Data})
	c := l.core
	return Place{generation: c.generation, offset: c.offset + int64(len(c.batch)-len(e.Data))}
}

// Record records a standing.
func (l *Ledger) Record(s *Standing) {
	b := append(make([]byte, 0, 64), noteStanding)
	for _, n := range s.numbers() {
		b = appendNumbers(b, *n)
	}
	for _, nodes := range [][]uint64{s.Voters, s.Learners} {
		b = appendNumbers(appendNumbers(b, uint64(len(nodes))), nodes...)
	}
	l.standingSeq, l.applied = l.nextSeq, s.Applied
	l.write(note{head: b})
}

// Stale returns what [Ledger.Drop] may be given, once all that has been recorded so far is durable.
func (l *Ledger) Stale() (below uint64) {
	for i := range l.notes.Len() {
		if n := l.notes.At(i); n.seq == l.standingSeq || n.index > l.applied {
			return n.seq
		}
	}
	return 0
}

// Drop forgets the notes below a number.
func (l *Ledger) Drop(below uint64) {
	for l.notes.Len() > 0 && l.notes.At(0).seq < below {
		l.notes.Pop()
	}
	if l.core.LogPurge(l.lane, below, nil); l.spilledSeq > 0 {
		l.core.Purge(l.lane, below, nil)
	}
	if below >= l.spilledSeq {
		l.spilledSeq = 0
	}
}

// Close forgets the ledger of a queue that has been deleted.
func (l *Ledger) Close() {
	delete(l.core.ledgers, l)
	l.notes = ring.Deque[note]{}
	l.core.Purge(l.lane, l.nextSeq, nil)
}

// spillLedgers moves to segments the notes that are in the log before this one.
func (c *Core) spillLedgers() {
	for l := range c.ledgers {
		items, i := NewItems(), 0
		for ; i < l.notes.Len() && l.notes.At(i).generation < c.generation; i++ {
			if n := l.notes.At(i); n.seq >= l.spilledSeq {
				items.encoded, l.spilledSeq = n.appendTo(items.encoded), n.seq+1
			}
		}
		if c.Spill(l.lane, items, 0); i == l.notes.Len() {
			delete(c.ledgers, l)
		}
	}
}

var errGap = errors.New("the ledger of a replicated queue has a gap")

// readMinutes returns nil for a lane that is empty. With [errGap], it returns what there is.
func (p *pager) readMinutes(l *recovering) (*Minutes, error) {
	defer p.reader.use(nil)
	p.lanes[l.id] = l.backlog // for a salvage to write to
	defer delete(p.lanes, l.id)
	if l.takeEmptied(); p.store.Salvage != nil {
		if err := p.salvage(l.backlog); err != nil {
			return nil, err
		}
	}
	for _, g := range l.segments {
		g.paged = *g.alive.Clone()
	}
	load := Load{Items: new(Items), Bytes: math.MaxInt}
	if err := l.loadNext(&p.reader, &load); err != nil {
		return nil, err
	}
	if load.Items.encoded = l.appendLogged(load.Items.encoded); len(load.Items.encoded) == 0 {
		return nil, nil
	}
	m, whole := new(Minutes), true
	for item := new(Item); load.Items.Next(item); {
		whole = m.read(item.Message.Body) && whole
	}
	if !whole || !m.trim() {
		// No salvage can tell what the replica has promised the others.
		return m, fmt.Errorf("%w, under the key %x in %s; `lepus detach` keeps the node's messages", errGap, l.id.Queue, p.store.FS.Path(""))
	}
	return m, nil
}

// adoptLedger records a ledger's minutes anew in the core's first batch, which spares a file for each replica.
func (c *Core) adoptLedger(l *recovering) (*Minutes, error) {
	m, err := c.pager.readMinutes(l)
	if m == nil || err != nil {
		return nil, err
	}
	m.Ledger = c.NewLedger(l.id.Queue)
	for _, e := range m.Entries {
		m.Ledger.Append(e)
	}
	m.Ledger.Record(&m.Standing)
	return m, nil
}

// setLedgersAside takes those that have been adopted out of the batch, and leaves room for them in the log.
func (c *Core) setLedgersAside() {
	if len(c.batch) > 0 {
		c.adopted, c.batch, c.offset = c.batch, nil, c.offset+int64(len(c.batch))+frameHeaderSize
	}
}

// saveLedgers starts the logs with them, before a checkpoint lets go of their old places. It may be called again after an error.
func (s *Store) saveLedgers() (err error) {
	for _, c := range s.cores {
		if c.adopted == nil {
			continue
		}
		// The second frame says that the first has been synced.
		if c.log, err = s.newJournal(spareLogName(c.index), logName(c.pager.epoch, c.index, 0), c.adopted, beginFrame(nil)); err != nil {
			return err
		}
		c.adopted = nil
	}
	return nil
}

func (m *Minutes) read(note []byte) bool {
	d := decoder{rest: note}
	endAt := func(last uint64) {
		for n := len(m.Entries); n > 0 && m.Entries[n-1].Index > last; n-- {
			m.Entries = m.Entries[:n-1]
		}
	}
	switch d.number() {
	case noteEntry:
		e := Entry{Index: d.number(), Term: d.number(), Type: d.number()}
		e.Data = d.rest
		endAt(e.Index - 1)
		m.Entries = append(m.Entries, e)
	case noteStanding:
		for _, n := range m.numbers() {
			*n = d.number()
		}
		m.Voters, m.Learners = d.numbers(), d.numbers()
		endAt(m.Last)
	default:
		d.fail()
	}
	return !d.failed
}

// trim leaves the entries that are not applied, and reports whether they are all there.
func (m *Minutes) trim() bool {
	m.Entries = slices.DeleteFunc(m.Entries, func(e Entry) bool { return e.Index <= m.Applied })
	for i := range m.Entries {
		if m.Entries[i].Data = slices.Clone(m.Entries[i].Data); m.Entries[i].Index != m.Applied+1+uint64(i) {
			return false
		}
	}
	return m.Applied <= m.Commit && m.Commit <= m.Last && m.Last == m.Applied+uint64(len(m.Entries))
}

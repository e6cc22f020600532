package queue

import (
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
)

// peekWindow bounds what one step of a peek looks at in each place.
const peekWindow = 512

// A Bookmark is how far a peek has come. It goes by the numbers of messages, so
// it stays right while they are paged in or out. The zero value is the head of the queue.
type Bookmark struct {
	// Skip is how many messages are still to be passed over.
	Skip int
	// AtEnd says that there are no more.
	AtEnd bool

	begun bool
	lane  int
	seq   uint64
}

// A Viewer is shown a message, which is valid only during the call, and reports whether it wants another.
type Viewer func(m message.Ref, redelivered bool) bool

// Peek takes one step through the waiting messages, in which it may show some, and then calls done.
func (q *Queue) Peek(b *Bookmark, see Viewer, done func(error)) {
	if !b.begun || b.lane >= len(q.lanes) {
		b.begun, b.lane = true, len(q.lanes)-1
	}
	for ; b.lane >= 0 && !q.closed; b.lane, b.seq = b.lane-1, 0 {
		switch l := q.lanes[b.lane]; {
		case l == nil || l.isAside || b.seq >= l.nextSeq:
		case b.seq == 0 && b.Skip >= l.count:
			b.Skip -= l.count
		default:
			l.peek(b, see, done)
			return
		}
	}
	b.AtEnd = true
	done(nil)
}

func (l *lane) peek(b *Bookmark, see Viewer, done func(error)) {
	// Whatever is paged out from now on is from backSeq on.
	load, backSeq := &store.Load{Lane: l.id, Kind: store.LoadPeek}, l.nextSeq
	if l.back.len() > 0 {
		backSeq = l.back.entries.At(0).seq
	}
	s := l.queue.stream
	if s != nil {
		b.seq, b.Skip = max(b.seq, s.firstSeq)+uint64(b.Skip), 0
		load.Kind, load.Bytes = store.LoadCopies, 1
	}
	switch {
	case b.seq >= backSeq || s == nil && l.paged == 0:
		l.show(b, l.waiting(b.seq, l.nextSeq), see)
	case s == nil && b.seq < l.pagedSeq:
		l.show(b, l.waiting(b.seq, l.pagedSeq), see)
	default:
		// The store can pass over messages only if none in memory lies between them.
		if load.From, load.End = b.seq, backSeq; l.waiting(b.seq, backSeq).isEmptyUpTo(backSeq) {
			load.Skip = uint64(b.Skip)
		}
		l.peeks++
		skip := load.Skip
		l.queue.load(load, func() bool { return true }, func() {
			l.peeks--
			err := l.showLoaded(b, load, skip, see)
			load.Items.Free()
			done(err)
		})
		return
	}
	done(nil)
}

// waiting returns a window on the messages that wait in memory.
func (l *lane) waiting(from, end uint64) *window {
	w := &window{from: from, end: max(from, end), most: peekWindow}
	l.returned.between(w)
	w.addSorted(l.front.len(), l.front.entries.At)
	w.addSorted(l.back.len(), l.back.entries.At)
	return w
}

// showLoaded merges what the store had with what is in memory, which includes all that earlier loads took from it.
func (l *lane) showLoaded(b *Bookmark, load *store.Load, skip uint64, see Viewer) error {
	if load.Err != nil {
		return load.Err
	}
	c, w := l.queue.core, l.waiting(b.seq, load.End)
	if skip > 0 && !w.isEmptyUpTo(load.End) {
		// Read-ahead came first, and has brought the messages that are next to memory.
		l.show(b, l.waiting(b.seq, min(load.End, l.pagedSeq)), see)
		return nil
	}
	b.Skip -= int(skip - load.Skip)
	end := load.End
	for item := (store.Item{}); load.Items.Next(&item); end = item.Seq + 1 {
		e, err := c.entryOf(&item)
		if err != nil {
			return err
		}
		defer c.release(&e)
		w.add(&e)
	}
	w.end = min(w.end, end)
	l.show(b, w, see)
	return nil
}

func (l *lane) show(b *Bookmark, w *window, see Viewer) {
	for _, e := range w.sorted() {
		if b.Skip > 0 {
			b.Skip--
		} else if !see(e.Message, e.seq < l.deliveredSeq && l.queue.Kind != Stream) {
			b.seq = e.seq + 1
			return
		}
	}
	b.seq = w.end
}

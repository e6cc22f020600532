package store

import (
	"errors"
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// An EditKind is a way in which a replicated queue changes.
type EditKind uint8

// The kinds of edit.
const (
	// EditArrival brings a message, which gets the queue's next number. It has come back Count times.
	EditArrival EditKind = 1 + iota
	// EditCopy brings the message that has the number Seq.
	EditCopy
	// EditGone takes away Count numbers, from Seq on.
	EditGone
	// EditMoved takes away the number Seq, whose message has just arrived again.
	EditMoved
	// EditReturns says that the message Seq has come back Count times.
	EditReturns
	// EditKeep takes away the numbers below Seq, but for those kept.
	EditKeep
	// EditKeepLanes takes away the numbers below Seq in all lanes but those kept.
	EditKeepLanes
	// EditSkip has the queue's numbers go on from Seq.
	EditSkip
)

// An Edit is one change to a replicated queue. Raft entries, and the pieces by which a replica
// catches up, are runs of them. One is its kind, Lane, Seq and Count, and then either a time and
// a message as in an item, or a size and a portable 64-bit Roaring bitmap, or nothing.
type Edit struct {
	Kind             EditKind
	Lane, Seq, Count uint64
	Item             Item // its time and message alone
	Kept             *roaring64.Bitmap

	stored []byte // the message
	place  Place  // of that
}

// AppendTo appends an edit that has no message.
func (e *Edit) AppendTo(b []byte) []byte {
	b = appendNumbers(b, uint64(e.Kind), e.Lane, e.Seq, e.Count)
	switch e.Kind {
	case EditArrival, EditCopy:
		b = appendNumbers(b, uint64(e.Item.Time)%Never)
	case EditKeep, EditKeepLanes:
		e.Kept.RunOptimize()
		bitmap, _ := e.Kept.ToBytes() // to memory, which cannot fail
		b = appendBytes(b, bitmap)
	default:
	}
	return b
}

// AppendCopies appends an [EditCopy] for each of the items that is wanted, and frees them.
func (items *Items) AppendCopies(b []byte, lane uint64, wanted func(seq uint64) bool) []byte {
	defer items.Free()
	var item Item
	for d := (decoder{rest: items.encoded}); d.more(); {
		d.itemStart(&item)
		if stored := d.message(&item.Message); wanted(item.Seq) {
			edit := Edit{Kind: EditCopy, Lane: lane, Seq: item.Seq, Item: item}
			b = append(edit.AppendTo(b), stored...)
		}
	}
	return b
}

// ErrBadEdit is the error for edits that cannot be decoded.
var ErrBadEdit = errors.New("an edit of a replicated queue cannot be decoded")

// ReadEdits gives each edit in data to apply, until that fails. The data is at that place in the log, if at any.
func ReadEdits(data []byte, place Place, apply func(*Edit) error) error {
	var e Edit
	for d := (decoder{rest: data}); d.more(); {
		kind := d.number()
		e.Kind, e.Lane, e.Seq, e.Count = EditKind(min(kind, math.MaxUint8)), d.number(), d.number(), d.number()
		switch e.Kind {
		case EditArrival, EditCopy:
			if e.Item.Time = int64(d.number()); e.Item.Time <= 0 {
				e.Item.Time = Never
			}
			if e.place = place; place.offset != 0 {
				e.place.offset += int64(len(data) - len(d.rest))
			}
			e.stored = d.message(&e.Item.Message)
		case EditKeep, EditKeepLanes:
			if e.Kept = roaring64.New(); !readBitmap(e.Kept, d.bytes()) {
				d.fail()
			}
		case EditGone, EditMoved, EditReturns, EditSkip:
		default:
			d.fail()
		}
		if d.failed || e.Seq > math.MaxInt64 || e.Count > math.MaxInt64 {
			return ErrBadEdit
		}
		if err := apply(&e); err != nil {
			return err
		}
	}
	return nil
}

func readBitmap(into *roaring64.Bitmap, b []byte) bool {
	// The library makes room for as many parts as the first number says.
	return len(b) >= 8 && le.Uint64(b) < uint64(len(b)) && into.UnmarshalBinary(b) == nil && into.Validate() == nil
}

// LogEdit records the message of an edit under a number. That needs no sync: a ledger has
// the edit until a later one. If the edit is in this log, the record only points there.
func (c *Core) LogEdit(lane LaneID, seq uint64, e *Edit) {
	if e.place.offset != 0 && e.place.generation == c.generation {
		c.batch = appendNumbers(appendItemStart(c.record(recordAgain, lane), seq, e.Item.Time, true), uint64(e.place.offset))
	} else {
		c.batch = append(roomForMessage(appendItemStart(c.record(recordItem, lane), seq, e.Item.Time, true), len(e.stored)), e.stored...)
	}
}

// Reset empties a lane, whose numbers may start again once that is durable.
func (c *Core) Reset(lane LaneID) {
	c.batch = c.record(recordReset, lane)
	c.ask(func() { c.pager.update(lane, (*backlog).reset) })
}

func (l *backlog) reset() {
	l.remove(0, math.MaxUint64, nil)
	l.returns = nil
}

// Alive gives then the numbers of a lane's spilled messages.
func (c *Core) Alive(lane LaneID, then func(*roaring64.Bitmap)) {
	alive := roaring64.New()
	c.survey(lane, func() { then(alive) }, func(g *segment) {
		for from, end := range g.alive.Ranges() {
			alive.AddRange(g.firstSeq+uint64(from), g.firstSeq+end)
		}
	})
}

// BodyBytes gives then the size of the bodies of a lane's spilled messages.
func (c *Core) BodyBytes(lane LaneID, then func(int64)) {
	var bytes int64
	c.survey(lane, func() { then(bytes) }, func(g *segment) { bytes += c.pager.aliveBodyBytes(g) })
}

func (c *Core) survey(lane LaneID, then func(), visit func(*segment)) {
	c.ask(func() {
		if l := c.pager.lanes[lane]; l != nil {
			for _, g := range l.segments {
				visit(g)
			}
		}
		c.post(then)
	})
}

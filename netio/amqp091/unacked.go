package amqp091

import (
	"iter"
	"sort"

	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
)

// A receipt is a delivery that the client has yet to settle.
type receipt struct {
	tag     uint64
	from    *shard.Consumer // nil in a hole
	due     int64           // when the ack timeout ends
	slot    uint32
	pushed  bool // by a consumer, not fetched with basic.get
	counted bool // against the channel's limit
	logged  bool
	staged  bool // the transaction has its outcome
	lapsed  bool // the broker has taken the message back
}

// unacked is a channel's receipts in order of their tags. One that is settled
// out of turn leaves a hole; the first is never one, and they are squeezed out
// when they are the greater part.
type unacked struct {
	receipts ring.Deque[receipt]
	holes    int
}

func (u *unacked) len() int { return u.receipts.Len() - u.holes }

func (u *unacked) add(r receipt) { u.receipts.Push(r) }

func (u *unacked) hasUpTo(tag uint64) bool {
	return u.receipts.Len() > 0 && u.receipts.At(0).tag <= tag
}

// at returns the receipt or the hole at a position.
func (u *unacked) at(position int) *receipt { return u.receipts.At(position) }

// after returns the first position whose tag is above that one.
func (u *unacked) after(tag uint64) int {
	return sort.Search(u.receipts.Len(), func(i int) bool { return u.receipts.At(i).tag > tag })
}

func (u *unacked) find(tag uint64) (position int, found bool) {
	if !u.hasUpTo(tag) {
		return 0, false
	}
	// Tags are consecutive, unless some went to deliveries that need no acknowledgement.
	position = int(min(tag-u.receipts.At(0).tag, uint64(u.receipts.Len()-1)))
	if u.receipts.At(position).tag != tag {
		position = min(u.after(tag-1), position)
	}
	r := u.receipts.At(position)
	return position, r.tag == tag && r.from != nil
}

func (u *unacked) take(position int) receipt {
	r := *u.receipts.At(position)
	u.receipts.At(position).from = nil
	u.holes++
	for u.receipts.Len() > 0 && u.receipts.At(0).from == nil {
		u.receipts.Pop()
		u.holes--
	}
	if u.holes > u.receipts.Len()/2 {
		for range u.receipts.Len() {
			if kept := u.receipts.Pop(); kept.from != nil {
				u.receipts.Push(kept)
			}
		}
		u.holes = 0
	}
	return r
}

func (u *unacked) all() iter.Seq[*receipt] {
	return func(yield func(*receipt) bool) {
		for i := range u.receipts.Len() {
			if r := u.receipts.At(i); r.from != nil && !yield(r) {
				return
			}
		}
	}
}

package front

import (
	"iter"
	"sort"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
)

// A Receipt is a delivery that the client has yet to settle.
type Receipt struct {
	Tag     uint64
	From    *shard.Consumer // nil in a hole
	Due     int64           // when the ack timeout ends
	Slot    uint32
	Pushed  bool // by a consumer, not fetched with basic.get
	Counted bool // against a shared limit
	Logged  bool
	Staged  bool // a transaction has its outcome
	Lapsed  bool // the broker has taken the message back
}

// Unacked is receipts in the order of their tags. One that is settled
// out of turn leaves a hole; the first is never one, and they are squeezed out
// when they are the greater part.
type Unacked struct {
	receipts ring.Deque[Receipt]
	holes    int

	client  *Client
	overdue clock.Timer
	stopped bool

	stagedUpTo uint64 // every receipt up to this tag is in a transaction
}

// Len returns the number of receipts.
func (u *Unacked) Len() int { return u.receipts.Len() - u.holes }

// Positions returns the number of receipts and holes.
func (u *Unacked) Positions() int { return u.receipts.Len() }

// Next adds an empty receipt, which the caller fills in with the highest tag so far.
func (u *Unacked) Next() *Receipt { return u.receipts.Extend() }

// HasUpTo reports whether the receipt at position 0 has at most that tag.
func (u *Unacked) HasUpTo(tag uint64) bool {
	return u.receipts.Len() > 0 && u.receipts.At(0).Tag <= tag
}

// At returns the receipt or the hole at a position.
func (u *Unacked) At(position int) *Receipt { return u.receipts.At(position) }

// After returns the first position whose tag is above that one.
func (u *Unacked) After(tag uint64) int {
	return sort.Search(u.receipts.Len(), func(i int) bool { return u.receipts.At(i).Tag > tag })
}

// Find returns the position of the receipt with a tag.
func (u *Unacked) Find(tag uint64) (position int, found bool) {
	if !u.HasUpTo(tag) {
		return 0, false
	}
	// Tags are consecutive, unless some went to deliveries that need no acknowledgement.
	position = int(min(tag-u.receipts.At(0).Tag, uint64(u.receipts.Len()-1)))
	if u.receipts.At(position).Tag != tag {
		position = min(u.After(tag-1), position)
	}
	r := u.receipts.At(position)
	return position, r.Tag == tag && r.From != nil
}

// Take removes a receipt, which may move the others.
func (u *Unacked) Take(position int) Receipt {
	r := *u.receipts.At(position)
	u.receipts.At(position).From = nil
	u.holes++
	for u.receipts.Len() > 0 && u.receipts.At(0).From == nil {
		u.receipts.Pop()
		u.holes--
	}
	if u.holes > u.receipts.Len()/2 {
		for range u.receipts.Len() {
			if kept := u.receipts.Pop(); kept.From != nil {
				u.receipts.Push(kept)
			}
		}
		u.holes = 0
	}
	return r
}

// Sweep takes, in order and over as many turns as that needs, the receipts up to a tag that no
// transaction has. It gives each to settle, which has that outcome for it, and then calls then.
func (u *Unacked) Sweep(last uint64, outcome queue.Outcome, settle func(Receipt, queue.Outcome), then func()) {
	passed := uint64(0)
	u.client.Session.Gradually(shard.SettleWork(outcome), func() bool {
		// What a transaction has staged stays, and only then is there anything to pass.
		position := 0
		if u.HasUpTo(passed) {
			position = u.After(passed)
		}
		if position == u.Positions() || u.At(position).Tag > last {
			then()
			return false
		}
		r := u.At(position)
		if passed = r.Tag; r.From != nil && !r.Staged {
			settle(u.Take(position), outcome)
		}
		return true
	})
}

// All yields the receipts in order.
func (u *Unacked) All() iter.Seq[*Receipt] {
	return func(yield func(*Receipt) bool) {
		for i := range u.receipts.Len() {
			if r := u.receipts.At(i); r.From != nil && !yield(r) {
				return
			}
		}
	}
}

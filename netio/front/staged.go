package front

import "github.com/lepusmq/lepus/engine/queue"

// A Staged is an outcome that a transaction holds back.
type Staged struct {
	of      *Unacked
	tag     uint64
	outcome queue.Outcome
}

// Stage gives an outcome to the receipt at a position and, if cumulative, to all
// before it that have none. It appends them to those that the transaction has.
func (u *Unacked) Stage(staged []Staged, position int, cumulative bool, outcome queue.Outcome) []Staged {
	from := position
	if cumulative {
		from = u.After(u.stagedUpTo)
		u.stagedUpTo = max(u.stagedUpTo, u.At(position).Tag)
	}
	for i := from; i <= position; i++ {
		if r := u.At(i); r.From != nil && !r.Staged {
			r.Staged, staged = true, append(staged, Staged{u, r.Tag, outcome})
		}
	}
	return staged
}

// Commit gives settle each receipt with its outcome. It is called within [shard.Publisher.Commit].
func Commit(staged []Staged, settle func(Receipt, queue.Outcome)) {
	for _, s := range staged {
		position, _ := s.of.Find(s.tag)
		r := s.of.Take(position)
		if settle(r, s.outcome); r.Logged {
			r.From.SyncAtCommit()
		}
	}
}

// RollBack leaves the receipts to be settled anew. After [Unacked.Stop] no client could, so it has settle requeue them.
func RollBack(staged []Staged, settle func(Receipt, queue.Outcome)) {
	for _, s := range staged {
		if position, _ := s.of.Find(s.tag); s.of.stopped {
			settle(s.of.Take(position), queue.Requeued)
		} else {
			s.of.At(position).Staged, s.of.stagedUpTo = false, 0
		}
	}
}

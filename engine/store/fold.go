package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// fold ends a replay's ledgers, for a node that leaves its cluster with what it has. Each lane gets
// what the entries that are not applied would bring, committed or not: the leader may have confirmed
// a message on this node's word, and have died before it could say so.
func (s *Store) fold(r *replay) error {
	p := s.cores[0].pager
	for _, id := range slices.SortedFunc(maps.Keys(r.lanes), compareLanes) {
		if id.Lane != LedgerLane {
			continue
		}
		minutes, err := p.readMinutes(r.lanes[id])
		minutes = cmp.Or(minutes, new(Minutes))
		delete(r.lanes, id)
		whole := !errors.Is(err, errGap)
		if err != nil && whole {
			return err
		}
		whole = r.applyEntries(id.Queue, minutes, whole) == nil && whole
		s.Fold(id.Queue, whole && minutes.Applied > 0)
	}
	return nil
}

// applyEntries cannot tell the messages' numbers after a gap. It then keeps all that arrive, and takes none away.
func (r *replay) applyEntries(queue uint64, m *Minutes, whole bool) (err error) {
	for _, entry := range m.Entries {
		if entry.Type != 0 { // it is Raft's own
			continue
		}
		err = errors.Join(err, ReadEdits(entry.Data, Place{}, func(e *Edit) error {
			switch l := r.lane(LaneID{queue, e.Lane}); {
			case e.Kind == EditArrival:
				if e.Item.Seq, m.NextSeq = m.NextSeq, m.NextSeq+1; !whole {
					e.Item.Seq = l.endSeq
				}
				if l.append(&e.Item, e.stored); e.Count > 0 {
					l.setReturns(e.Item.Seq, e.Count)
				}
			case !whole:
			case e.Kind == EditSkip:
				m.NextSeq = max(m.NextSeq, e.Seq)
			case e.Kind == EditGone || e.Kind == EditMoved:
				l.forget(e.Seq, e.Seq+e.Count, nil)
			case e.Kind == EditReturns:
				l.setReturns(e.Seq, e.Count)
			}
			return nil
		}))
	}
	return err
}

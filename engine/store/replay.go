package store

import (
	"slices"
	"sort"

	"github.com/lepusmq/lepus/engine/message"
)

// A recovering lane is a backlog with the log being replayed over it.
type recovering struct {
	*backlog
	endSeq    uint64   // above every number that it has had
	logged    []logged // in order; those that no segment has
	delivered uint64
}

type logged struct {
	seq     uint64
	time    int64
	message []byte // nil once it is gone
}

// A replay rebuilds the lanes that one core had.
type replay struct {
	store *Store
	lanes map[LaneID]*recovering
	clean bool
}

func (r *replay) add(l *backlog) *recovering {
	lane := &recovering{backlog: l}
	if len(l.segments) > 0 {
		lane.endSeq = l.segments[len(l.segments)-1].all.endSeq
	}
	r.lanes[l.id] = lane
	return lane
}

func (r *replay) lane(id LaneID) *recovering {
	if l := r.lanes[id]; l != nil {
		return l
	}
	return r.add(&backlog{id: id})
}

// log replays one file. Only the last may end before its last frame.
func (r *replay) log(name string, isLast bool) error {
	file, err := r.store.readFile(name)
	if err != nil {
		return r.store.tolerate(err)
	}
	var whole [][2]int64 // the parts of the file that have passed their checksums
	ended, end, err := r.store.readJournal(name, file, func(offset int64, payload []byte) bool {
		whole = append(whole, [2]int64{offset, offset + int64(len(payload))})
		return r.batch(payload, func(offset int64) []byte {
			i := sort.Search(len(whole), func(i int) bool { return whole[i][1] > offset })
			if i == len(whole) || offset < whole[i][0] {
				return nil
			}
			d := decoder{rest: file[offset:whole[i][1]]}
			return d.message(new(message.Stored))
		})
	})
	if err == nil && !ended && !isLast {
		err = r.store.tolerate(r.store.damage(name, end, "the log stops before its end"))
	}
	return err
}

// batch applies records. Each may have been applied to the checkpoint already, and is then harmless.
func (r *replay) batch(payload []byte, messageAt func(offset int64) []byte) (whole bool) {
	d := decoder{rest: payload}
	var item Item
	whole = true
	for d.more() {
		kind, id := d.number(), LaneID{d.number(), d.number()}
		if r.clean = kind == recordClean; r.clean {
			continue
		}
		switch l := r.lane(id); kind {
		case recordItem:
			d.itemStart(&item)
			l.append(&item, d.message(&item.Message))
		case recordAgain:
			d.itemStart(&item)
			m := messageAt(int64(d.number()))
			l.append(&item, m)
			whole = whole && len(m) > 0
		case recordSettle:
			from := d.number()
			l.forget(from, from+d.number(), nil)
		case recordPurge:
			l.forget(0, d.number(), d.numbers())
		case recordReset:
			l.reset()
			l.takeEmptied()
			l.logged, l.endSeq = nil, 0
		case recordReturns:
			l.setReturns(d.number(), d.number())
		case recordDelivered:
			l.delivered = d.number()
		default:
			d.fail()
		}
	}
	return whole && !d.failed
}

func (l *recovering) append(item *Item, message []byte) {
	if item.Seq >= l.endSeq && len(message) > 0 {
		l.logged, l.endSeq = append(l.logged, logged{item.Seq, item.Time, message}), item.Seq+1
	}
}

func (l *recovering) forget(from, end uint64, kept []uint64) {
	l.remove(from, end, kept)
	i := sort.Search(len(l.logged), func(i int) bool { return l.logged[i].seq >= from })
	for ; i < len(l.logged) && l.logged[i].seq < end; i++ {
		if _, keep := slices.BinarySearch(kept, l.logged[i].seq); !keep {
			l.logged[i].message = nil
		}
	}
	for len(l.logged) > 0 && l.logged[0].message == nil {
		l.logged = l.logged[1:]
	}
}

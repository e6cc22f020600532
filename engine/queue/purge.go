package queue

import (
	"slices"

	"github.com/lepusmq/lepus/engine/store"
)

// purge drops the waiting messages, in a time that does not depend on how many they are.
func (l *lane) purge() {
	c := l.queue.core
	switch {
	case l.queue.closed:
		if l.returns = nil; l.alive != nil {
			l.sharePurge(nil)
		}
		if l.spilledSeq > 0 {
			c.disk.Purge(l.id, l.nextSeq, nil)
		}
	case l.alive == nil && l.held.count > 0 && l.returned.Len() <= discardsInTurn && l.restIsNewerThanHeld():
		l.forgetNewerThanHeld()
	default:
		l.forgetAllButHeld()
	}
	for _, g := range []garbage{{l.front.entries, l.returned.entries}, {run: l.back.entries}} {
		if !g.isEmpty() {
			c.garbage.Push(g)
		}
	}
	l.addResident(-l.residentBytes)
	l.returned, l.front, l.back, l.frontBytes = bySeq{}, run{}, run{}, 0
	l.count, l.paged, l.pagedDue, l.damage = 0, 0, store.Never, nil
	l.purges++
}

// restIsNewerThanHeld reports whether, the returned aside, every waiting message is newer than all that were ever held.
func (l *lane) restIsNewerThanHeld() bool {
	isNewer := func(r *run) bool { return r.len() == 0 || r.entries.At(0).seq >= l.heldSeq }
	return isNewer(&l.front) && isNewer(&l.back) && (l.paged == 0 || l.pagedSeq >= l.heldSeq)
}

// forgetNewerThanHeld tells the store of a purge without looking at what is held, which may be millions.
func (l *lane) forgetNewerThanHeld() {
	c := l.queue.core
	for i := range l.returned.Len() {
		l.forget(l.returned.at(i))
	}
	l.recordSettled()
	for seq := range l.returns {
		if seq >= l.heldSeq {
			l.setReturns(seq, 0)
		}
	}
	if l.queue.Durable {
		c.disk.LogSettled(l.id, l.heldSeq, l.nextSeq-l.heldSeq)
	}
	if l.spilledSeq > 0 {
		c.disk.Settle(l.id, l.heldSeq, l.nextSeq-l.heldSeq)
	}
}

func (l *lane) forgetAllButHeld() {
	c := l.queue.core
	var kept []uint64
	for i := range l.held.entries.Len() {
		if e := l.held.entries.At(i); e.Message != 0 && !e.isVoid() {
			kept = append(kept, e.seq)
		}
	}
	slices.Sort(kept)
	for seq := range l.returns {
		if _, held := slices.BinarySearch(kept, seq); !held {
			l.setReturns(seq, 0)
		}
	}
	if l.alive != nil {
		l.sharePurge(kept)
	}
	if l.queue.Durable {
		c.disk.LogPurge(l.id, l.nextSeq, kept)
	}
	if l.spilledSeq > 0 {
		c.disk.Purge(l.id, l.nextSeq, kept)
	}
}

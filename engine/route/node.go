package route

import (
	"sync/atomic"
	"unsafe"
)

// A node of a topic's tree is an entry, whose text is its word and whose value is a place. It
// fills one cache line. Children that have the same word are a family: a list of variants.
type place[T any] struct {
	children dictionary[place[T]]            // has the first of each family
	next     atomic.Pointer[entry[place[T]]] // in its own family
	targets  atomic.Pointer[targets[T]]
	traits   atomic.Uint64
}

func (p *place[T]) load() traits { return traits(p.traits.Load()) }

// id is for one match. Only two changes could give a node's address to another.
func (p *place[T]) id() uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

// A step leads from a node to a child.
type step struct {
	word    string
	variant traits
	reach   traits // that the parent needs for it
}

// put adds a binding at the end of a path, or removes it if target is nil. A node is
// made for the first binding at or below it, and unlinked after the last.
func (p *place[T]) put(path []step, id uint64, target *T) {
	if len(path) == 0 {
		p.targets.Store(p.targets.Load().put(id, target))
		return
	}
	l := labelOfString(path[0].word)
	var before *entry[place[T]]
	n := p.children.find(&l)
	for n != nil && n.value.load().variant() != path[0].variant {
		before, n = n, n.value.next.Load()
	}
	if n == nil {
		n = &entry[place[T]]{hash: l.hash, text: path[0].word}
		n.value.traits.Store(uint64(path[0].variant))
		p.traits.Or(uint64(path[0].reach | wordBit(l.hash)))
		p.link(before, n)
	}
	if n.value.put(path[1:], id, target); n.value.isBare() {
		p.unlink(before, n)
	}
}

func (p *place[T]) isBare() bool { return p.children.isEmpty() && p.targets.Load() == nil }

// link puts a child at the end of its family, after before.
func (p *place[T]) link(before, n *entry[place[T]]) {
	if before != nil {
		before.value.next.Store(n)
	} else {
		p.children.add(n)
	}
}

// unlink leaves n as it is, for a match that has reached it.
func (p *place[T]) unlink(before, n *entry[place[T]]) {
	if after := n.value.next.Load(); before != nil {
		before.value.next.Store(after)
	} else if p.children.replace(n, after); p.children.isEmpty() {
		p.traits.Store(uint64(p.load().variant()))
	}
}

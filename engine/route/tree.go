package route

import (
	"sync"
	"sync/atomic"
)

// A tree is what topic and headers tables are made of. A binding is a path from
// the top, and ends in the targets of a node.
//
// A tree changes in place, so a binding allocates only the nodes that it alone needs.
type tree[T any] struct {
	top   entry[place[T]]
	nodes uint64 // how many there have ever been

	// One change leaves a match that it overlaps either before or after it. Two
	// could leave it with neither of two bindings when the second has replaced the
	// first, so such a match is made again, with changes held off.
	begun, ended atomic.Uint64
	changing     sync.RWMutex
}

// A node is an entry, whose text is its label and whose value is a place. Children that
// have the same label are a family: a list of variants, whose meaning is up to the table.
type place[T any] struct {
	// sieve has the bit of each label that a child has, or has had.
	sieve    atomic.Uint64
	children dictionary[place[T]]            // has the first of each family
	next     atomic.Pointer[entry[place[T]]] // in its own family
	targets  atomic.Pointer[targets[T]]
	reach    atomic.Uint64 // of a topic's children, present or past
	variant  variant
	uses     int32  // by bindings
	id       uint64 // increasing, and never reused
	// A family's rank is how many its parent had had before it, in the low bits.
	rank, ranked uint8
}

type variant uint32

// An edit adds one binding to a tree, or removes it. Both take the same steps.
type edit[T any] struct {
	*tree[T]
	id     uint64
	target *T // nil to remove
}

func (t *tree[T]) begin(id uint64, target *T) edit[T] {
	t.changing.Lock()
	t.begun.Add(1)
	return edit[T]{t, id, target}
}

func (e edit[T]) end() {
	e.ended.Add(1)
	e.changing.Unlock()
}

// whole returns dst with what match finds in one version of the tree.
func (t *tree[T]) whole(dst []T, s *Scratch[T], match func()) []T {
	before := t.ended.Load()
	s.found = dst
	if match(); t.begun.Load()-before > 1 {
		t.changing.RLock()
		s.found = s.found[:len(dst)]
		match()
		t.changing.RUnlock()
	}
	dst, s.found = s.found, nil
	return dst
}

// arrive has the binding's path end at n.
func (e edit[T]) arrive(n *entry[place[T]]) {
	n.value.targets.Store(n.value.targets.Load().put(e.id, e.target))
}

func (e edit[T]) stepTo(parent *entry[place[T]], text string, v variant) *entry[place[T]] {
	return e.step(parent, labelOfString(text), text, v)
}

// step returns a child, and counts the binding's use of it. The first use makes
// it, and it is unlinked with the last.
func (e edit[T]) step(parent *entry[place[T]], l label, text string, v variant) *entry[place[T]] {
	var before *entry[place[T]]
	n := parent.value.children.find(&l)
	for n != nil && n.value.variant != v {
		before, n = n, n.value.next.Load()
	}
	if n == nil {
		e.nodes++
		n = &entry[place[T]]{l.hash, text, place[T]{variant: v, id: e.nodes}}
		parent.value.link(before, n)
	}
	if e.target != nil {
		n.value.uses++
	} else if n.value.uses--; n.value.uses == 0 {
		parent.value.unlink(before, n)
	}
	return n
}

// link puts a child at the end of its family, after before.
func (p *place[T]) link(before, n *entry[place[T]]) {
	if before != nil {
		n.value.rank = before.value.rank
		before.value.next.Store(n)
		return
	}
	n.value.rank = p.ranked
	p.ranked++
	p.children.add(n)
	p.sieve.Or(sieveBit(n.hash))
}

// unlink leaves n as it is, for a match that has reached it.
func (p *place[T]) unlink(before, n *entry[place[T]]) {
	if after := n.value.next.Load(); before != nil {
		before.value.next.Store(after)
	} else if p.children.replace(n, after); p.children.isEmpty() {
		p.sieve.Store(0)
		p.reach.Store(0)
	}
}

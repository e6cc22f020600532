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

// A node is an entry, whose text is its label and whose value is a place.
// Children that have the same label
// are a family: a list of variants, whose meaning is up to the table.
type place[T any] struct {
	// sieve has the bit of each label that a child has, or has had.
	sieve atomic.Uint64
	// sole is the only family of children, which then takes no dictionary.
	sole     atomic.Pointer[entry[place[T]]]
	next     atomic.Pointer[entry[place[T]]] // in its own family
	targets  atomic.Pointer[targets[T]]
	children dictionary[place[T]]
	variant  variant
	// A family's rank is how many its parent had had before it, in the low bits.
	rank, ranked uint8
	uses         int32  // by bindings
	id           uint64 // increasing, and never reused
}

type variant uint16

// child returns the first of the family with that label, or nil.
func (p *place[T]) child(hash uint64, text []byte) *entry[place[T]] {
	if p.sieve.Load()&sieveBit(hash) == 0 {
		return nil
	}
	return p.siftedChild(hash, text)
}

// siftedChild is child for a label that has passed the sieve.
func (p *place[T]) siftedChild(hash uint64, text []byte) *entry[place[T]] {
	sole := p.sole.Load()
	if sole == nil {
		return p.children.find(hash, text)
	}
	if sole.hash == hash && sameText(sole.text, text) {
		return sole
	}
	return nil
}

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

// whole returns what match appends to dst in one version of the tree.
func (t *tree[T]) whole(dst []T, match func([]T) []T) []T {
	before := t.ended.Load()
	found := match(dst)
	if t.begun.Load()-before > 1 {
		t.changing.RLock()
		found = match(found[:len(dst)])
		t.changing.RUnlock()
	}
	return found
}

// arrive has the binding's path end at n.
func (e edit[T]) arrive(n *entry[place[T]]) {
	n.value.targets.Store(n.value.targets.Load().put(e.id, e.target))
}

func (e edit[T]) stepTo(parent *entry[place[T]], text string, v variant) *entry[place[T]] {
	return e.step(parent, hashOf(text), text, v)
}

// step returns a child, and counts the binding's use of it. The first use makes
// it, and it is unlinked with the last.
func (e edit[T]) step(parent *entry[place[T]], hash uint64, text string, v variant) *entry[place[T]] {
	var before *entry[place[T]]
	n := parent.value.child(hash, []byte(text))
	for n != nil && n.value.variant != v {
		before, n = n, n.value.next.Load()
	}
	if n == nil {
		e.nodes++
		n = &entry[place[T]]{hash, text, place[T]{variant: v, id: e.nodes}}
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
	switch p.ranked++; {
	case p.sieve.Load() == 0:
		p.sole.Store(n)
	case p.sole.Load() != nil:
		p.children.add(p.sole.Load())
		p.sole.Store(nil)
		fallthrough
	default:
		p.children.add(n)
	}
	p.sieve.Or(sieveBit(n.hash))
}

// unlink leaves n as it is, for a match that has reached it.
func (p *place[T]) unlink(before, n *entry[place[T]]) {
	switch after := n.value.next.Load(); {
	case before != nil:
		before.value.next.Store(after)
	case p.sole.Load() == n:
		p.sole.Store(after)
	default:
		p.children.replace(n, after)
	}
	if p.sole.Load() == nil && p.children.root.Load() == nil {
		p.sieve.Store(0)
	}
}

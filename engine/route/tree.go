package route

import (
	"sync"
	"sync/atomic"
)

// A tree is what topic and headers tables are made of. A binding is a path from
// the top, and ends in the targets of a node.
//
// The children of all nodes share one dictionary, in which a node's ID is the
// scope of its own, so a step down costs the same however many there are. A tree
// changes in place: a binding allocates only the nodes that it alone needs.
type tree[T any] struct {
	top      node[T]
	children dictionary[place[T]]
	families uint64 // how many there have ever been

	// One change leaves a match that it overlaps either before or after it. Two
	// could leave it with neither of two bindings when the second has replaced the
	// first, so such a match is made again, with changes held off.
	begun, ended atomic.Uint64
	changing     sync.RWMutex
}

type node[T any] = entry[place[T]]

// A place is what a node has beside its label. Children that have the same label
// are a family: a list of variants, whose meaning is up to the table.
type place[T any] struct {
	id uint64 // of the family, and in the low bits the variant
	// sieve has the bit of each label that a child has, or has had.
	sieve atomic.Uint64
	// sole is the only family of children, which is then not in the dictionary.
	sole    atomic.Pointer[entry[place[T]]]
	next    atomic.Pointer[entry[place[T]]] // in its own family
	targets atomic.Pointer[targets[T]]
	uses    int // by bindings
}

type variant uint16

const variantBits = 16

func (p *place[T]) variant() variant { return variant(p.id) }
func (p *place[T]) family() uint64   { return p.id >> variantBits }

// childOf returns the first of the family with that label, or nil.
func childOf[T any, K string | []byte](t *tree[T], parent *node[T], code uint64, text K) *node[T] {
	sole := parent.value.sole.Load()
	if sole == nil {
		return find(&t.children, parent.value.id, code, text)
	}
	if hasText(sole, code, text) {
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
func (e edit[T]) arrive(n *node[T]) {
	n.value.targets.Store(n.value.targets.Load().put(e.id, e.target))
}

func (e edit[T]) stepTo(parent *node[T], text string, v variant) *node[T] {
	return e.step(parent, codeOf(text), text, v)
}

// step returns a child, and counts the binding's use of it. The first use makes
// it, and it is unlinked with the last.
func (e edit[T]) step(parent *node[T], code uint64, text string, v variant) *node[T] {
	var before *node[T]
	n := childOf(e.tree, parent, code, text)
	for n != nil && n.value.variant() != v {
		before, n = n, n.value.next.Load()
	}
	if n == nil {
		n = &node[T]{code: code, scope: parent.value.id, text: text}
		e.link(parent, before, n, v)
	}
	if e.target != nil {
		n.value.uses++
	} else if n.value.uses--; n.value.uses == 0 {
		e.unlink(parent, before, n)
	}
	return n
}

// link puts n at the end of its family, after before.
func (t *tree[T]) link(parent, before, n *node[T], v variant) {
	if before != nil {
		n.value.id = before.value.family()<<variantBits | uint64(v)
		before.value.next.Store(n)
		return
	}
	t.families++
	n.value.id = t.families<<variantBits | uint64(v)
	switch p := &parent.value; {
	case p.sieve.Load() == 0:
		p.sole.Store(n)
	case p.sole.Load() != nil:
		t.children.add(p.sole.Load())
		p.sole.Store(nil)
		fallthrough
	default:
		t.children.add(n)
	}
	parent.value.sieve.Or(sieveBit(n.code))
}

// unlink leaves n as it is, for a match that has reached it.
func (t *tree[T]) unlink(parent, before, n *node[T]) {
	switch p, after := &parent.value, n.value.next.Load(); {
	case before != nil:
		before.value.next.Store(after)
	case p.sole.Load() != n:
		t.children.replace(n, after)
	default:
		if p.sole.Store(after); after == nil {
			p.sieve.Store(0)
		}
	}
}

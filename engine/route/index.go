package route

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// An index files each rule under one of its terms, so that a message need look only under its own.
//
// A file holds a few rules. One more turns it into a branch, and they all move on. A rule's way
// leads first along the top, past each of its terms that is a branch there. So most rules
// lie at the top, under a term that few share. If all its terms are branches, the way goes
// down through them in their order, and ends in the file of the column [always].
//
// Once a change has moved enough, a full file keeps its rules, and the branch stands beside them.
type index[T any] struct {
	versions[T]
	files  dictionary[rule[T]] // of all branches
	top    branch
	atTop  [64]int // how many rules there are for each bit of its columns
	splits int     // since the last rule was added
}

// fileRoom is as many rules as a group of the dictionary has slots.
const fileRoom = groupSlots

// mostSplits is how many files one rule may set moving. Each could fill the next, through the whole index.
const mostSplits = 32

// A rule is what some bindings ask of a message. Its entry has the key of its file for a
// hash, and its long values for a text. It never changes once it is filed.
type rule[T any] struct {
	sieve      uint64  // of its terms
	branch     *branch // if this is no rule, but stands for a file that takes no more
	terms      []term
	targets    targets[T]
	steps      int32 // that it has taken on its way
	isOneOfAny bool
}

type branch struct {
	seed uint64
	// columns has the bit of each column under which a rule lies or, below the top, has lain.
	columns atomic.Uint64
	only    atomic.Uint32 // that column, or several
	uses    int           // how often a rule's way has led past it or into it
}

const several = math.MaxUint32

// keyOf returns the key of a term's file.
func (b *branch) keyOf(hash uint64) uint64 { return hash + b.seed }

// put adds a binding to the rule that is like r, or removes it if target is nil.
func (x *index[T]) put(r *entry[rule[T]], id uint64, target *T) {
	for _, t := range r.value.terms {
		r.value.sieve |= t.sieve()
	}
	in, under, _ := x.walk(r, &x.top, 0)
	for _, old := range x.files.appendWithHash(nil, in.keyOf(under.hash)) {
		if !areAlike(old, r) {
			continue
		}
		if targets := old.value.targets.put(id, target); targets != nil {
			next := *old
			next.value.targets = *targets
			x.files.replace(old, &next)
		} else {
			x.walk(r, &x.top, -1) // first, since it may stop at old
			x.files.replace(old, nil)
			x.count(in, under, -1)
		}
		return
	}
	r.value.targets = targets[T]{first: *target, id: id}
	x.splits = 0
	x.file(r, &x.top)
}

func areAlike[T any](a, b *entry[rule[T]]) bool {
	return a.value.isOneOfAny == b.value.isOneOfAny && slices.Equal(a.value.terms, b.value.terms) && a.text == b.text
}

// walk goes on along a rule's way, from the branch that its steps have led to, as far as a file that
// is no branch or has its like. It changes the uses of each branch that it passes, and removes one that has none left.
func (x *index[T]) walk(r *entry[rule[T]], from *branch, by int) (in *branch, under term, steps int) {
	in, n := from, len(r.value.terms)
	for steps = int(r.value.steps); steps < 2*n; steps++ {
		under = r.value.terms[steps%n]
		way := x.wayAt(in.keyOf(under.hash), r, steps)
		if way == nil {
			return in, under, steps
		}
		b := way.value.branch
		if b.uses += by; b.uses == 0 {
			x.files.replace(way, nil)
		}
		if steps >= n {
			x.count(in, under, by)
			in = b
		}
	}
	return in, presenceIn(always), steps
}

// wayAt returns the entry of a file's branch, or nil if the way of a rule ends there after so many steps.
func (x *index[T]) wayAt(key uint64, r *entry[rule[T]], steps int) (way *entry[rule[T]]) {
	for _, e := range x.files.appendWithHash(make([]*entry[rule[T]], 0, fileRoom+1), key) {
		if e.value.branch != nil {
			way = e
		} else if int(e.value.steps) == steps && areAlike(e, r) {
			return nil
		}
	}
	return way
}

// file puts a rule that no match can see at the end of its way.
func (x *index[T]) file(r *entry[rule[T]], from *branch) {
	in, under, steps := x.walk(r, from, 1)
	r.hash, r.value.steps = in.keyOf(under.hash), int32(steps)
	rules := x.files.appendWithHash(make([]*entry[rule[T]], 0, fileRoom+1), r.hash)
	if len(rules) < fileRoom || under.column == always {
		x.count(in, under, 1)
		x.files.add(r)
		return
	}
	if x.splits++; x.splits > mostSplits {
		rules = nil
	}
	x.upset()
	for _, other := range rules {
		x.files.replace(other, nil)
		x.count(in, under, -1)
	}
	x.files.add(&entry[rule[T]]{hash: r.hash, value: rule[T]{branch: &branch{seed: rand.Uint64()}}})
	for _, other := range append(rules, r) {
		x.file(new(*other), in)
	}
}

// count changes the number of rules that lie in a branch under a term, or further down through it.
func (x *index[T]) count(b *branch, under term, by int) {
	bit := under.column % 64
	if by > 0 {
		if b.columns.Load() == 0 {
			b.only.Store(under.column)
		} else if b.only.Load() != under.column {
			b.only.Store(several)
		}
		b.columns.Or(1 << bit)
	}
	if b == &x.top {
		if x.atTop[bit] += by; x.atTop[bit] == 0 {
			b.columns.And(^(1 << bit))
		}
	}
}

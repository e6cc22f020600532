package route

import (
	"slices"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
)

// headers matches a message's headers against the conditions in bindings' arguments.
//
// An inverted index turns each header into terms: the numbers of the conditions
// that it meets. A binding that needs all its conditions lies at the end of the
// path of their terms in a tree, so a match only goes where every condition so
// far is met, and a condition that a million bindings share costs one step.
// A binding that needs any of them lies one step from the root along each.
type headers[T any] struct {
	current atomic.Pointer[headersVersion[T]]
	slots   slotPool
}

type headersVersion[T any] struct {
	index   trie[headerTerms] // by name
	root    *termNode[T]
	highest slot
}

// headerTerms has the terms of the conditions on one name.
type headerTerms struct {
	name    slot // where a match notes that it has met the name
	present slot
	equal   trie[slot] // by canonical value
}

type termNode[T any] struct {
	next trie[termNode[T]] // a term is its own hash, and the keys are empty
	// sieve has a bit for each term that is in next or has been, so that most that are not need no lookup.
	sieve uint64
	all   set[T]
	any   set[alternative[T]]
}

// An alternative is one condition of a binding that needs any. It yields the
// target only if no earlier one is met, so that the binding matches once.
type alternative[T any] struct {
	earlier []slot
	target  T
}

func (h *headers[T]) Add(b Binding[T])    { h.put(b, &b.Target) }
func (h *headers[T]) Remove(b Binding[T]) { h.put(b, nil) }

func (h *headers[T]) put(b Binding[T], target *T) {
	next := valueOf(h.current.Load())
	conditions, needsAny := parseConditions(b.Args)
	terms := make([]slot, len(conditions))
	for i, c := range conditions {
		next.index, terms[i] = h.count(next.index, c, target != nil)
	}
	if needsAny {
		for i := range terms {
			var item *alternative[T]
			if target != nil {
				item = &alternative[T]{terms[:i], *target}
			}
			next.root = next.root.change(terms[i:i+1], func(n *termNode[T]) { n.any = n.any.put(b.ID, item) })
		}
	} else {
		next.root = next.root.change(terms, func(n *termNode[T]) { n.all = n.all.put(b.ID, target) })
	}
	next.highest = h.slots.highest()
	h.current.Store(&next)
}

// count adds or removes one use of a condition. It returns the new index and the condition's term.
func (h *headers[T]) count(index trie[headerTerms], c condition, added bool) (trie[headerTerms], slot) {
	nameHash, valueHash := hashString(c.name), hashString(c.value)
	header := valueOf(find(index, nameHash, c.name))
	before := header.present
	if c.value != anyValue {
		before = valueOf(find(header.equal, valueHash, c.value))
	}
	header.name = h.slots.count(header.name, added)
	after := h.slots.count(before, added)
	switch {
	case after == before:
		return index, after
	case header.name == 0:
		return index.put(nameHash, c.name, nil), before
	case c.value == anyValue:
		header.present = after
	case added:
		header.equal = header.equal.put(valueHash, c.value, &after)
	default:
		header.equal = header.equal.put(valueHash, c.value, nil)
	}
	return index.put(nameHash, c.name, &header), max(before, after)
}

// change edits the node at the end of a path. It returns the node that takes
// the place of n, or nil if no binding needs one.
func (n *termNode[T]) change(path []slot, edit func(*termNode[T])) *termNode[T] {
	changed := valueOf(n)
	if len(path) == 0 {
		edit(&changed)
	} else {
		term := uint64(path[0])
		changed.sieve |= 1 << (term % 64)
		changed.next = changed.next.put(term, "", find(changed.next, term, "").change(path[1:], edit))
	}
	if changed.next.empty() && changed.all.empty() && changed.any.empty() {
		return nil
	}
	return &changed
}

func (h *headers[T]) Match(dst []T, _ []byte, headers field.Table, s *Scratch) []T {
	version := h.current.Load()
	if version == nil || version.root == nil {
		return dst
	}
	s.clearMarks(version.highest)
	s.findTerms(version.index, headers)
	return version.root.match(dst, s)
}

// findTerms lists and marks the terms that the headers meet.
func (s *Scratch) findTerms(index trie[headerTerms], headers field.Table) {
	s.terms = s.terms[:0]
	for len(headers) > 0 {
		name, value, rest := headers.Next()
		headers = rest
		header := find(index, hashBytes(name), name)
		if header == nil {
			continue
		}
		s.value = appendHeaderValue(s.value[:0], value)
		term := valueOf(find(header.equal, hashBytes(s.value), s.value))
		// The last value of a repeated name is the one that counts.
		if i, repeated := s.marked(header.name); repeated {
			s.terms[i] = term
			continue
		}
		s.mark(header.name, len(s.terms))
		s.terms = append(s.terms, term, header.present)
	}
	met := s.terms[:0]
	for _, term := range s.terms {
		if term != 0 {
			s.mark(term, 0)
			met = append(met, term)
		}
	}
	s.terms = met
}

func (s *Scratch) meets(term slot) bool {
	_, ok := s.marked(term)
	return ok
}

// match appends the targets at and below n, whose path the message meets.
func (n *termNode[T]) match(dst []T, s *Scratch) []T {
	if !n.all.empty() {
		dst = n.all.appendTo(dst)
	}
	if !n.any.empty() {
		dst = appendAlternatives(dst, &n.any, s)
	}
	if n.next.branch != nil {
		for _, term := range s.terms {
			if n.sieve&(1<<(term%64)) == 0 {
				continue
			}
			if e := n.next.entries(uint64(term)); e != nil {
				dst = e.value.match(dst, s)
			}
		}
	} else if e := n.next.leaf; e != nil && s.meets(slot(e.hash)) {
		// Trying every term here would make a long path quadratic.
		dst = e.value.match(dst, s)
	}
	return dst
}

func appendAlternatives[T any](dst []T, alternatives *set[alternative[T]], s *Scratch) []T {
	for _, child := range alternatives.children {
		dst = appendAlternatives(dst, child, s)
	}
items:
	for _, a := range alternatives.items {
		// Looking backwards, the searches for one binding never overlap.
		for _, term := range slices.Backward(a.earlier) {
			if s.meets(term) {
				continue items
			}
		}
		dst = append(dst, a.target)
	}
	return dst
}

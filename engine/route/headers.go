package route

import (
	"cmp"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
)

// headers matches a message's headers against the conditions in bindings' arguments.
//
// The top of its tree is an inverted index, from a name and then a value to a
// term: the node of that condition. A binding that needs all its conditions lies
// on a path that starts at one term and has the IDs of the others as labels, so a
// match only goes where every condition so far is met. The newest term comes
// first, since it is likely to be the rarest. A binding that needs any condition
// lies beside each term.
type headers[T any] struct{ tree[T] }

// The variants of a name's node. Those of a value's are the first two.
const (
	// A term, which for a name is that it is present.
	forAll variant = iota
	// The bindings that need any condition, and have this one.
	forAny
	// The parent of the values that are strings, which are their own labels.
	ofStrings
	// The parent of all other values, in canonical form.
	ofOthers
)

func (h *headers[T]) Add(b Binding[T])    { h.put(b, &b.Target) }
func (h *headers[T]) Remove(b Binding[T]) { h.put(b, nil) }

func (h *headers[T]) put(b Binding[T], target *T) {
	conditions, needsAny := parseConditions(b.Args)
	e := h.begin(b.ID, target)
	defer e.end()
	if needsAny {
		for _, c := range conditions {
			e.arrive(e.stepToCondition(c, forAny))
		}
		return
	}
	terms := make([]*node[T], len(conditions))
	for i, c := range conditions {
		terms[i] = e.stepToCondition(c, forAll)
	}
	slices.SortFunc(terms, func(a, b *node[T]) int { return cmp.Compare(b.value.id, a.value.id) })
	n := &h.top
	for i, term := range terms {
		if i == 0 {
			n = term
		} else {
			n = e.step(n, term.value.id, "", 0)
		}
	}
	e.arrive(n)
}

func (e edit[T]) stepToCondition(c condition, v variant) *node[T] {
	switch {
	case c.value == anyValue:
		return e.stepTo(&e.top, c.name, v)
	case c.value != "" && field.Kind(c.value[0]) == field.KindString:
		return e.stepTo(e.stepTo(&e.top, c.name, ofStrings), c.value[1:], v)
	default:
		return e.stepTo(e.stepTo(&e.top, c.name, ofOthers), c.value, v)
	}
}

// A header is one of a message's: the family of its name, and where its value is.
type header[T any] struct {
	name       *node[T]
	kind       field.Kind
	start, end int
}

func (h *headers[T]) Match(dst []T, _ []byte, table field.Table, s *Scratch[T]) []T {
	return h.whole(dst, func(dst []T) []T {
		if always := h.top.value.targets.Load(); always != nil {
			dst = always.appendTo(dst)
		}
		s.nodes.Reset()
		s.matched.Reset()
		var walk headersWalk[T]
		walk.tree, walk.Scratch, walk.found = &h.tree, s, dst
		walk.findNames(table)
		walk.findTerms(table)
		for _, term := range s.terms {
			walk.visit(term)
		}
		clear(s.headers)
		clear(s.terms)
		return walk.found
	})
}

type headersWalk[T any] struct {
	*Scratch[T]
	tree  *tree[T]
	sieve uint64 // of the terms
	found []T
}

func (w *headersWalk[T]) findNames(table field.Table) {
	headers, top := w.headers[:0], &w.tree.top
	for at, sieve := 0, top.value.sieve.Load(); at < len(table); {
		name := at + 1
		kind, start, end := table.Locate(at)
		if code := codeIn(table, name, kind); sieve&sieveBit(code) != 0 {
			if family := childOf(w.tree, top, code, []byte(table[name:kind])); family != nil {
				headers = append(headers, header[T]{})
				h := &headers[len(headers)-1]
				h.name, h.kind, h.start, h.end = family, field.Kind(table[kind]), start, end
			}
		}
		at = end
	}
	w.headers = headers
}

// findTerms lists and notes the terms that the headers meet.
func (w *headersWalk[T]) findTerms(table field.Table) {
	w.terms = w.terms[:0]
	for i := len(w.headers) - 1; i >= 0; i-- {
		// The last value of a repeated name is the one that counts.
		h := &w.headers[i]
		if !w.nodes.Add(h.name.value.family()<<variantBits | uint64(ofStrings)) {
			continue
		}
		isString := h.kind == field.KindString || h.kind == field.KindBytes
		for n := h.name; n != nil; n = n.value.next.Load() {
			var value *node[T]
			switch v := n.value.variant(); {
			case v == ofStrings && isString:
				value = childOf(w.tree, n, codeIn(table, h.start, h.end), []byte(table[h.start:h.end]))
			case v == ofOthers && !isString:
				w.value = appendHeaderValue(w.value[:0], field.Value{Kind: h.kind, Data: table[h.start:h.end]})
				value = childOf(w.tree, n, codeIn(w.value, 0, len(w.value)), w.value)
			case v <= forAny:
				w.meet(n)
			}
			for ; value != nil; value = value.value.next.Load() {
				w.meet(value)
			}
		}
	}
}

func (w *headersWalk[T]) meet(n *node[T]) {
	if n.value.variant() == forAll {
		w.terms, w.sieve = append(w.terms, n), w.sieve|sieveBit(n.value.id)
		w.nodes.Add(n.value.id)
	} else if targets := n.value.targets.Load(); targets != nil {
		w.found = targets.appendUnseen(w.found, &w.matched)
	}
}

// visit finds the targets at and below n, whose path the message meets.
func (w *headersWalk[T]) visit(n *node[T]) {
	for {
		if targets := n.value.targets.Load(); targets != nil {
			w.found = targets.appendTo(w.found)
		}
		if n.value.sieve.Load()&w.sieve == 0 {
			return
		}
		// Trying every term on a sole child would make a long path quadratic.
		sole := n.value.sole.Load()
		if sole == nil {
			break
		}
		if n = sole; !w.nodes.has(n.code) {
			return
		}
	}
	sieve := n.value.sieve.Load()
	for _, term := range w.terms {
		if sieve&sieveBit(term.value.id) != 0 {
			if child := childOf(w.tree, n, term.value.id, ""); child != nil {
				w.visit(child)
			}
		}
	}
}

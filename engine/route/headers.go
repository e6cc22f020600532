package route

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"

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
type headers[T any] struct {
	tree[T]
	// names has one family of the top for each bit of its sieve, or none. Most tables
	// know few names, and find them all here.
	names [64]atomic.Pointer[entry[place[T]]]
}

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
	defer h.noteNames(conditions)
	if needsAny {
		for _, c := range conditions {
			e.arrive(e.stepToCondition(c, forAny))
		}
		return
	}
	terms := make([]*entry[place[T]], len(conditions))
	for i, c := range conditions {
		terms[i] = e.stepToCondition(c, forAll)
	}
	slices.SortFunc(terms, func(a, b *entry[place[T]]) int { return cmp.Compare(b.value.id, a.value.id) })
	n := &h.top
	for i, term := range terms {
		if i == 0 {
			n = term
		} else {
			n = e.step(n, labelOf(term), "", 0)
		}
	}
	e.arrive(n)
}

func (h *headers[T]) noteNames(conditions []condition) {
	for _, c := range conditions {
		hash := hashOf(c.name)
		h.names[sievePosition(hash)].Store(h.top.value.child(hash, []byte(c.name)))
	}
}

func (e edit[T]) stepToCondition(c condition, v variant) *entry[place[T]] {
	switch {
	case c.value == anyValue:
		return e.stepTo(&e.top, c.name, v)
	case c.value != "" && field.Kind(c.value[0]) == field.KindString:
		return e.stepTo(e.stepTo(&e.top, c.name, ofStrings), c.value[1:], v)
	default:
		return e.stepTo(e.stepTo(&e.top, c.name, ofOthers), c.value, v)
	}
}

// labelOf returns the hash that stands for a term on a path. No other term has it.
func labelOf[T any](term *entry[place[T]]) uint64 { return hashShort(term.value.id, shortText) }

func (h *headers[T]) Match(dst []T, _ []byte, table field.Table, s *Scratch[T]) []T {
	return h.whole(dst, func(dst []T) []T {
		if always := h.top.value.targets.Load(); always != nil {
			dst = always.appendTo(dst)
		}
		if mayRepeat := h.findMet(s, table); mayRepeat && s.repeatsAName(table) {
			clear(s.met)
			h.findMet(s, s.lastValues(table))
		}
		var walk headersWalk[T]
		walk.Scratch, walk.found = s, dst
		walk.run()
		clear(s.met)
		return walk.found
	})
}

// findMet lists the nodes of the conditions that the headers meet. It reports
// whether a name that counts may have come twice.
func (h *headers[T]) findMet(s *Scratch[T], table []byte) (mayRepeat bool) {
	s.met = s.met[:0]
	var ranks, repeated uint64
	for at := 0; at < len(table); {
		tag, start, end := field.Table(table).Locate(at)
		name, hash := table[at+1:tag], hashIn(table, at+1, tag)
		n := h.names[sievePosition(hash)].Load()
		if n == nil || n.hash != hash || !sameText(n.text, name) {
			n = h.top.value.child(hash, name)
		}
		if at = end; n == nil {
			continue
		}
		rank, kind := uint64(1)<<(n.value.rank%64), field.Kind(table[tag])
		ranks, repeated = ranks|rank, repeated|ranks&rank
		for isString := kind == field.KindString || kind == field.KindBytes; n != nil; n = n.value.next.Load() {
			var value *entry[place[T]]
			switch v := n.value.variant; {
			case v == ofStrings && isString:
				value = n.value.child(hashIn(table, start, end), table[start:end])
			case v == ofOthers && !isString:
				s.value = appendHeaderValue(s.value[:0], field.Value{Kind: kind, Data: table[start:end]})
				value = n.value.child(hashIn(s.value, 0, len(s.value)), s.value)
			case v <= forAny:
				s.met = append(s.met, n)
			}
			for ; value != nil; value = value.value.next.Load() {
				s.met = append(s.met, value)
			}
		}
	}
	return repeated != 0
}

// repeatsAName may also report two names that have one hash.
func (s *Scratch[T]) repeatsAName(table field.Table) bool {
	s.seen.Reset()
	for name := range table.All() {
		if !s.seen.Add(hashIn(name, 0, len(name))) {
			return true
		}
	}
	return false
}

// lastValues returns a table with only the last value of each name, which is the one that counts.
func (s *Scratch[T]) lastValues(table field.Table) field.Table {
	name := func(at int) []byte { return table[at : at+1+int(table[at])] }
	s.starts, s.table = s.starts[:0], s.table[:0]
	for at := 0; at < len(table); _, _, at = table.Locate(at) {
		s.starts = append(s.starts, at)
	}
	slices.SortFunc(s.starts, func(a, b int) int { return cmp.Or(bytes.Compare(name(a), name(b)), b-a) })
	for _, at := range slices.CompactFunc(s.starts, func(a, b int) bool { return bytes.Equal(name(a), name(b)) }) {
		_, _, end := table.Locate(at)
		s.table = append(s.table, table[at:end]...)
	}
	return s.table
}

type headersWalk[T any] struct {
	*Scratch[T]
	sieve uint64 // of the labels
	found []T
}

// fewLabels are searched faster than they are sorted.
const fewLabels = 32

func (w *headersWalk[T]) run() {
	w.labels = w.labels[:0]
	w.seen.Reset()
	for _, n := range w.met {
		if n.value.variant == forAll {
			label := labelOf(n)
			w.labels, w.sieve = append(w.labels, label), w.sieve|sieveBit(label)
		}
	}
	if len(w.labels) > fewLabels {
		slices.Sort(w.labels)
	}
	for _, n := range w.met {
		switch targets := n.value.targets.Load(); {
		case n.value.variant == forAny && targets != nil:
			w.found = targets.appendUnseen(w.found, &w.seen)
		case targets != nil || n.value.sieve.Load()&w.sieve != 0:
			w.visit(n)
		}
	}
}

func (w *headersWalk[T]) meets(label uint64) bool {
	if len(w.labels) <= fewLabels {
		return slices.Contains(w.labels, label)
	}
	_, found := slices.BinarySearch(w.labels, label)
	return found
}

// visit finds the targets at and below n, whose path the message meets.
func (w *headersWalk[T]) visit(n *entry[place[T]]) {
	for {
		if targets := n.value.targets.Load(); targets != nil {
			w.found = targets.appendTo(w.found)
		}
		if n.value.sieve.Load()&w.sieve == 0 {
			return
		}
		// Trying every label on a sole child would make a long path quadratic.
		sole := n.value.sole.Load()
		if sole == nil {
			break
		}
		if n = sole; !w.meets(n.hash) {
			return
		}
	}
	for _, label := range w.labels {
		if child := n.value.child(label, nil); child != nil {
			w.visit(child)
		}
	}
}

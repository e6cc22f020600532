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
	// With a kind added, the parent of the values whose canonical form starts with that. The rest of it is their label.
	ofKind
)

// splitValue returns the variant of the parent of a value in canonical form, and the value's label.
func splitValue[S string | []byte](canonical S) (variant, S) {
	if len(canonical) == 0 {
		return ofKind, canonical
	}
	return ofKind + variant(canonical[0]), canonical[1:]
}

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
			n = e.step(n, label{hash: hopOf(term)}, "", 0)
		}
	}
	e.arrive(n)
}

func (h *headers[T]) noteNames(conditions []condition) {
	for _, c := range conditions {
		name := labelOfString(c.name)
		h.names[sievePosition(name.hash)].Store(h.top.value.children.find(&name))
	}
}

func (e edit[T]) stepToCondition(c condition, v variant) *entry[place[T]] {
	if c.value == anyValue {
		return e.stepTo(&e.top, c.name, v)
	}
	parent, text := splitValue(c.value)
	return e.stepTo(e.stepTo(&e.top, c.name, parent), text, v)
}

// hopOf returns the hash that stands for a term on a path. No other term has it.
func hopOf[T any](term *entry[place[T]]) uint64 { return hashShort(term.value.id, shortText) }

func (h *headers[T]) Match(dst []T, _ []byte, table field.Table, s *Scratch[T]) []T {
	return h.whole(dst, s, func() {
		if mayRepeat := h.findMet(s, table); mayRepeat && s.repeatsAName(table) {
			clear(s.met)
			h.findMet(s, s.lastValues(table))
		}
		if always := h.top.value.targets.Load(); always != nil {
			s.found = always.appendTo(s.found)
		}
		s.followMet()
		clear(s.met)
	})
}

// findMet lists the nodes of the conditions that the headers meet. It reports
// whether a name that counts may have come twice.
//
// A profile-guided build inlines only one level deep, and the lookups gain more from that.
//
//go:noinline
func (h *headers[T]) findMet(s *Scratch[T], table field.Table) (mayRepeat bool) {
	s.met = s.met[:0]
	var ranks, repeated uint64
	for at := 0; at < len(table); {
		tag, start, end := table.Locate(at)
		l := labelIn(table, at+1, tag)
		n := h.names[sievePosition(l.hash)].Load()
		if at = end; n == nil || !n.is(&l) {
			if !sifts(h.top.value.sieve.Load(), l.hash) {
				continue
			}
			if n = h.top.value.children.find(&l); n == nil {
				continue
			}
		}
		rank, kind, parent := uint64(1)<<(n.value.rank%64), field.Kind(table[tag]), ofKind+variant(field.KindString)
		ranks, repeated = ranks|rank, repeated|ranks&rank
		if kind == field.KindString || kind == field.KindBytes {
			l = labelIn(table, start, end)
		} else {
			s.value = appendHeaderValue(s.value[:0], field.Value{Kind: kind, Data: table[start:end]})
			var text []byte
			parent, text = splitValue(s.value)
			l = labelOfBytes(text)
		}
		for ; n != nil; n = n.value.next.Load() {
			if n.value.variant == parent {
				for value := n.value.children.find(&l); value != nil; value = value.value.next.Load() {
					s.met = append(s.met, value)
				}
			} else if n.value.variant <= forAny {
				s.met = append(s.met, n)
			}
		}
	}
	return repeated != 0
}

// repeatsAName may also report two names that have one hash.
func (s *Scratch[T]) repeatsAName(table field.Table) bool {
	s.seen.Reset()
	for name := range table.All() {
		if !s.seen.Add(labelOfBytes(name).hash) {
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

// fewHops are searched faster than they are sorted.
const fewHops = 32

// followMet finds the bindings whose conditions are among those met.
//
//go:noinline
func (s *Scratch[T]) followMet() {
	s.seen.Reset()
	met := s.met
	hops, sieve := slices.Grow(s.hops[:0], len(met))[:len(met)], uint64(0)
	for i, n := range met {
		hops[i] = hopOf(n)
		sieve |= sieveBit(hops[i])
	}
	if s.hops, s.sieve = hops, sieve; len(hops) > fewHops {
		slices.Sort(hops)
	}
	for _, n := range met {
		if targets := n.value.targets.Load(); targets != nil && n.value.variant == forAny {
			s.found = targets.appendUnseen(s.found, &s.seen)
		} else if targets != nil || n.value.sieve.Load()&sieve != 0 {
			s.follow(n)
		}
	}
}

func (s *Scratch[T]) meets(hop uint64) bool {
	if len(s.hops) <= fewHops {
		return slices.Contains(s.hops, hop)
	}
	_, found := slices.BinarySearch(s.hops, hop)
	return found
}

// follow finds the targets at and below n, whose path the message meets.
func (s *Scratch[T]) follow(n *entry[place[T]]) {
	for {
		if targets := n.value.targets.Load(); targets != nil {
			s.found = targets.appendTo(s.found)
		}
		if n.value.sieve.Load()&s.sieve == 0 {
			return
		}
		// Trying every hop on a sole child would make a long path quadratic.
		sole := n.value.children.sole.Load()
		if sole == nil {
			break
		}
		if n = sole; !s.meets(n.hash) {
			return
		}
	}
	for _, hop := range s.hops {
		if sifts(n.value.sieve.Load(), hop) {
			if child := n.value.children.find(&label{hash: hop}); child != nil {
				s.follow(child)
			}
		}
	}
}

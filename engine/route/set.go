package route

import "slices"

const setWidth = 32

// A set is an immutable B-tree of items ordered by binding ID, so that a change
// copies a few short runs however many bindings share a key. Nodes split when
// full and go when empty; they never merge. Nil is the empty set.
type set[T any] struct {
	items    []T       // in a leaf
	children []*set[T] // in any other node
	ids      []uint64  // of each item, or the lowest of each child
}

// appendTo appends every item to dst.
func (s *set[T]) appendTo(dst []T) []T {
	for _, child := range s.children {
		dst = child.appendTo(dst)
	}
	return append(dst, s.items...)
}

func (s *set[T]) appendUnseen(dst []T, seen *Seen) []T {
	for _, child := range s.children {
		dst = child.appendUnseen(dst, seen)
	}
	for i, item := range s.items {
		if seen.Add(s.ids[i]) {
			dst = append(dst, item)
		}
	}
	return dst
}

func (s *set[T]) lowest() (id uint64, item T) {
	for s.children != nil {
		s = s.children[0]
	}
	return s.ids[0], s.items[0]
}

// put returns s with *item under the ID, or without the ID if item is nil.
func (s *set[T]) put(id uint64, item *T) *set[T] {
	if s == nil {
		s = new(set[T])
	}
	parts := s.change(id, item)
	for len(parts) == 1 && len(parts[0].children) == 1 {
		parts = parts[0].children
	}
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	default:
		return &set[T]{children: parts, ids: lowestIDs(parts)}
	}
}

// change returns the nodes that take the place of s: none, one or two.
func (s *set[T]) change(id uint64, item *T) []*set[T] {
	s = new(*s)
	from, found := slices.BinarySearch(s.ids, id)
	to := from
	if found {
		to++
	}
	switch {
	case s.children != nil:
		i := max(to-1, 0)
		parts := s.children[i].change(id, item)
		s.children = splice(s.children, i, i+1, parts...)
		s.ids = splice(s.ids, i, i+1, lowestIDs(parts)...)
	case item != nil:
		s.items, s.ids = splice(s.items, from, to, *item), splice(s.ids, from, to, id)
	default:
		s.items, s.ids = splice(s.items, from, to), splice(s.ids, from, to)
	}
	switch n := len(s.ids); {
	case n == 0:
		return nil
	case n <= setWidth:
		return []*set[T]{s}
	default:
		return []*set[T]{s.part(0, n/2), s.part(n/2, n)}
	}
}

// part copies, because a shared array would keep removed targets alive.
func (s *set[T]) part(from, to int) *set[T] {
	part := &set[T]{ids: slices.Clone(s.ids[from:to])}
	if s.children != nil {
		part.children = slices.Clone(s.children[from:to])
	} else {
		part.items = slices.Clone(s.items[from:to])
	}
	return part
}

func lowestIDs[T any](nodes []*set[T]) []uint64 {
	ids := make([]uint64, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ids[0]
	}
	return ids
}

// splice is [slices.Replace] on a copy.
func splice[E any](s []E, from, to int, with ...E) []E { return slices.Concat(s[:from], with, s[to:]) }

package route

// targets are those of the bindings that share a key or a pattern. Most have
// one, which takes no set. They are immutable, and nil stands for none.
type targets[T any] struct {
	first  T
	id     uint64 // of the first
	others *set[T]
}

func (t *targets[T]) appendTo(dst []T) []T {
	if dst = append(dst, t.first); t.others != nil {
		return t.others.appendTo(dst)
	}
	return dst
}

// appendUnseen leaves out the bindings whose IDs have been seen, and notes the rest.
func (t *targets[T]) appendUnseen(dst []T, seen *Seen) []T {
	if seen.Add(t.id) {
		dst = append(dst, t.first)
	}
	if t.others != nil {
		return t.others.appendUnseen(dst, seen)
	}
	return dst
}

// put returns t with *target under a new ID, or without the ID if target is nil.
func (t *targets[T]) put(id uint64, target *T) *targets[T] {
	switch {
	case t == nil:
		return &targets[T]{first: *target, id: id}
	case t.id != id:
		return &targets[T]{t.first, t.id, t.others.put(id, target)}
	case t.others == nil:
		return nil
	}
	id, first := t.others.lowest()
	return &targets[T]{first, id, t.others.put(id, nil)}
}

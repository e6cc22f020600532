package ring

// Slots keep items under small numbers, which are used again. The zero value is empty.
type Slots[T any] struct {
	items  []T
	vacant []uint32
}

// Add keeps an item, and returns its slot.
func (s *Slots[T]) Add(item T) (slot uint32) {
	last := len(s.vacant) - 1
	if last < 0 {
		s.items = append(s.items, item)
		return uint32(len(s.items) - 1)
	}
	slot, s.vacant = s.vacant[last], s.vacant[:last]
	s.items[slot] = item
	return slot
}

// End returns a number above all slots that are in use.
func (s *Slots[T]) End() int { return len(s.items) }

// At returns the item in a slot, which is zero if that is vacant, until the slots next change.
func (s *Slots[T]) At(slot uint32) *T { return &s.items[slot] }

// Take vacates a slot that is in use.
func (s *Slots[T]) Take(slot uint32) (item T) {
	item, s.items[slot] = s.items[slot], item
	if s.vacant = append(s.vacant, slot); len(s.vacant) == len(s.items) && len(s.items) > pageSlots {
		*s = Slots[T]{}
	}
	return item
}

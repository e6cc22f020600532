package ring

// keptSlots is the most that an empty Deque holds on to. A flow that fills and
// empties one in every turn stays below it, and so does not allocate.
const keptSlots = 1 << 13

// A Deque is a ring that doubles when it is full, and whose items can be reached
// by position. The zero value is empty.
type Deque[T any] struct {
	slots       []T
	head, count int
}

// Len returns the number of items.
func (d *Deque[T]) Len() int { return d.count }

// At returns the i-th oldest item, until the deque next changes.
func (d *Deque[T]) At(i int) *T { return &d.slots[(d.head+i)&(len(d.slots)-1)] }

// Push adds an item after the newest.
func (d *Deque[T]) Push(item T) { *d.Extend() = item }

// Extend adds a zero item after the newest, and returns it as [Deque.At] does.
func (d *Deque[T]) Extend() *T {
	if d.count == len(d.slots) {
		d.grow()
	}
	d.count++
	return d.At(d.count - 1)
}

func (d *Deque[T]) grow() {
	slots := make([]T, max(2*len(d.slots), 2))
	copy(slots[copy(slots, d.slots[d.head:]):], d.slots[:d.head])
	d.slots, d.head = slots, 0
}

// Pop removes the oldest item of a deque that is not empty.
func (d *Deque[T]) Pop() T {
	var zero T
	item := d.slots[d.head]
	d.slots[d.head] = zero
	d.head = (d.head + 1) & (len(d.slots) - 1)
	if d.count--; d.count == 0 && len(d.slots) > keptSlots {
		*d = Deque[T]{}
	}
	return item
}

package ring

// pageSlots is the most that a Deque allocates or copies at once, and that an empty
// one holds on to. A flow that fills and empties one in every turn stays below it,
// and so does not allocate.
const pageSlots = 1 << 13

// A Deque is a ring whose items can be reached by position. When it is full it
// doubles up to a page, and from then on adds a page. The zero value is empty.
type Deque[T any] struct {
	first             []T
	pages             [][]T // all of them, once there are several
	head, count, size int
}

// Len returns the number of items.
func (d *Deque[T]) Len() int { return d.count }

// At returns the i-th oldest item, until the deque next changes.
func (d *Deque[T]) At(i int) *T {
	if i += d.head; i >= d.size {
		i -= d.size
	}
	if uint(i) < uint(len(d.first)) {
		return &d.first[i]
	}
	return &d.pages[uint(i)/pageSlots][uint(i)%pageSlots]
}

// Push adds an item after the newest.
func (d *Deque[T]) Push(item T) { *d.Extend() = item }

// Extend adds a zero item after the newest, and returns it as [Deque.At] does.
func (d *Deque[T]) Extend() *T {
	if d.count == d.size {
		d.grow()
	}
	d.count++
	return d.At(d.count - 1)
}

func (d *Deque[T]) grow() {
	if d.size < pageSlots {
		slots := make([]T, max(2*d.size, 2))
		copy(slots[copy(slots, d.first[d.head:]):], d.first[:d.head])
		d.first, d.head, d.size = slots, 0, len(slots)
		return
	}
	if d.pages == nil {
		d.pages = [][]T{d.first}
	}
	// The newest items share the oldest's page, and move to a new one before it.
	at, page := d.head/pageSlots, make([]T, pageSlots)
	newest := d.pages[at][:d.head%pageSlots]
	copy(page, newest)
	clear(newest)
	d.pages = append(d.pages, nil) // slices.Insert would be compiled for each of dozens of types
	copy(d.pages[at+1:], d.pages[at:])
	d.pages[at] = page
	d.first, d.head, d.size = d.pages[0], d.head+pageSlots, d.size+pageSlots
}

// Pop removes the oldest item of a deque that is not empty.
func (d *Deque[T]) Pop() T {
	oldest := d.At(0)
	if d.head++; d.head == d.size {
		d.head = 0
	}
	return d.remove(oldest)
}

// PopNewest is [Deque.Pop] for the other end.
func (d *Deque[T]) PopNewest() T { return d.remove(d.At(d.count - 1)) }

func (d *Deque[T]) remove(slot *T) (item T) {
	item, *slot = *slot, item
	if d.count--; d.count == 0 && d.size > pageSlots {
		*d = Deque[T]{}
	}
	return item
}

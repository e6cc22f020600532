package ring

const (
	blockItems = 64
	// pooledBlocks is the most that a Pool keeps.
	pooledBlocks = 1024
)

// A Pool keeps the spare blocks of one core. The zero value is empty.
type Pool[T any] struct {
	spare []*[blockItems]T
	lent  int
}

// Lent returns how many items the blocks in use have room for.
func (p *Pool[T]) Lent() int { return p.lent * blockItems }

func (p *Pool[T]) get() *[blockItems]T {
	p.lent++
	last := len(p.spare) - 1
	if last < 0 {
		return new([blockItems]T)
	}
	block := p.spare[last]
	p.spare = p.spare[:last]
	return block
}

func (p *Pool[T]) put(block *[blockItems]T) {
	if p.lent--; len(p.spare) < pooledBlocks {
		p.spare = append(p.spare, block)
	}
}

// Blocks is a ring that grows and shrinks a block at a time, so a deep one never
// stops to copy its items and an empty one holds none. Slots are not cleared:
// it is meant for items without pointers, whose blocks the collector skips.
// The zero value is empty.
type Blocks[T any] struct {
	blocks      Deque[*[blockItems]T]
	head, count int
}

// Len returns the number of items.
func (b *Blocks[T]) Len() int { return b.count }

// At returns the i-th oldest item.
func (b *Blocks[T]) At(i int) *T {
	position := uint(b.head + i)
	return &(*b.blocks.At(int(position / blockItems)))[position%blockItems]
}

// Push adds an item after the newest.
func (b *Blocks[T]) Push(pool *Pool[T], item T) {
	if b.head+b.count == b.blocks.Len()*blockItems {
		b.blocks.Push(pool.get())
	}
	*b.At(b.count) = item
	b.count++
}

// Pop removes the oldest item of a ring that is not empty.
func (b *Blocks[T]) Pop(pool *Pool[T]) T {
	item := *b.At(0)
	b.head++
	if b.count--; b.head == blockItems || b.count == 0 {
		pool.put(b.blocks.Pop())
		b.head = 0
	}
	return item
}

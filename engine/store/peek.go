package store

import "cmp"

// peek reads the rest of one block: the one with the first item that the load asks for.
func (l *backlog) peek(r *segmentReader, load *Load) error {
	for _, g := range l.from(load.From) {
		if g.firstSeq >= load.End {
			break
		}
		from, end := g.span(load.From, load.End)
		if count := g.paged.CardinalityInRange(from, end); load.Skip >= count {
			load.Skip -= count
			continue
		}
		first, _ := g.paged.Select(uint32(g.paged.CardinalityInRange(0, from) + load.Skip))
		load.Skip = 0
		blocks, err := r.index(g)
		i := blockAt(blocks, g.firstSeq+uint64(first))
		if i == len(blocks) {
			return cmp.Or[error](err, r.store.damage(g.name, g.all.size, "messages are missing"))
		}
		load.Items.encoded, err = r.items(load.Items.encoded, &blocks[i], func(item *Item) bool {
			index := uint32(item.Seq - g.firstSeq)
			return index >= first && g.paged.Contains(index)
		})
		return err
	}
	return nil
}

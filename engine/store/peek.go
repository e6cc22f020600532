package store

import "cmp"

// peek reads one block: the one with the paged item that load.From others precede.
func (l *backlog) peek(r *segmentReader, load *Load) error {
	skip := load.From
	for _, g := range l.segments {
		if count := g.paged.GetCardinality(); skip >= count {
			skip -= count
			continue
		}
		first, _ := g.paged.Select(uint32(skip))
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

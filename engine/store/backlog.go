package store

import (
	"cmp"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"
)

// A backlog is the part of a lane that is in segments.
type backlog struct {
	id       LaneID
	segments []*segment // in order of their numbers
	returns  map[uint64]uint64
	emptied  bool // a segment may have nothing alive
}

// from returns the segments with numbers at or above seq.
func (l *backlog) from(seq uint64) []*segment {
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].all.endSeq > seq }):]
}

// add appends items, which are then in the segments' tails.
func (l *backlog) add(s *Store, encoded []byte, segmentBytes int64, awaits uint64, buffer []byte) {
	segmentBytes = min(cmp.Or(segmentBytes, usualSegmentBytes), usualSegmentBytes)
	for len(encoded) > 0 {
		d := decoder{rest: encoded}
		seq := d.number()
		var g *segment
		if len(l.segments) > 0 {
			g = l.segments[len(l.segments)-1]
			g.sealed = g.sealed || g.awaits < awaits || seq-g.firstSeq >= seqsInSegment
		}
		if g == nil || g.sealed {
			serial := s.lastSegment.Add(1)
			g = &segment{name: segmentName(l.id, serial), serial: serial, marker: newMarker(), firstSeq: seq, due: Never, awaits: awaits}
			g.tail, buffer = g.marker.appendFileHeader(buffer), nil
			g.all = extent{size: fileHeaderSize, earliest: Never}
			l.segments = append(l.segments, g)
		} else if g.tail == nil {
			g.tail, buffer = buffer, nil
		}
		encoded = g.addBlock(encoded, int(min(segmentBytes, blockBytes)))
		g.sealed = g.all.size >= segmentBytes || len(g.blocks) >= blocksInSegment
	}
}

func (l *backlog) pageOut(from, end uint64) {
	for _, g := range l.from(from) {
		if g.firstSeq >= end {
			break
		}
		g.paged.AddRange(g.span(from, end))
		if g.blocks == nil {
			g.due = g.all.earliest
		}
		for i := blockAt(g.blocks, from); i < len(g.blocks) && g.blocks[i].firstSeq() < end; i++ {
			b := &g.blocks[i]
			b.due, g.due = b.earliest(), min(g.due, b.earliest())
		}
	}
}

// remove forgets a run of numbers, but for those kept, which are in order.
func (l *backlog) remove(from, end uint64, kept []uint64) {
	for _, seq := range kept {
		l.remove(from, seq, nil)
		from = seq + 1
	}
	for _, g := range l.from(from) {
		if g.firstSeq >= end {
			break
		}
		g.alive.RemoveRange(g.span(from, end))
		g.paged.RemoveRange(g.span(from, end))
		l.emptied = l.emptied || g.alive.IsEmpty()
	}
}

func (l *backlog) retain(limits Retention, now int64) (first uint64, droppedBytes, again int64) {
	var bytes int64
	for _, g := range l.segments {
		bytes += g.all.size
	}
	again = Never
	for i, g := range l.segments {
		if first = g.firstSeq; i == len(l.segments)-1 {
			break
		}
		expires := int64(Never)
		if limits.Age >= 0 && int64(limits.Age) < Never-g.all.latest {
			expires = g.all.latest + int64(limits.Age)
		}
		if (limits.Bytes < 0 || bytes <= limits.Bytes) && expires > now {
			again = expires
			break
		}
		bytes, droppedBytes = bytes-g.all.size, droppedBytes+int64(g.all.bodyBytes)
	}
	l.remove(0, first, nil)
	return first, droppedBytes, again
}

// takeEmptied removes and returns the segments with nothing alive.
func (l *backlog) takeEmptied() (empty []*segment) {
	if l.emptied {
		l.emptied = false
		l.segments = slices.DeleteFunc(l.segments, func(g *segment) bool {
			if g.alive.IsEmpty() {
				empty = append(empty, g)
			}
			return g.alive.IsEmpty()
		})
	}
	return empty
}

// firstDue returns the segment with the earliest paged item, and no later than its time.
func (l *backlog) firstDue() (first *segment, due int64) {
	due = Never
	for _, g := range l.segments {
		if g.due < due && !g.paged.IsEmpty() {
			first, due = g, g.due
		}
	}
	return first, due
}

func (l *backlog) loadNext(r *segmentReader, load *Load) error {
	for _, g := range l.segments {
		for !g.paged.IsEmpty() {
			if load.Items.Size() >= load.Bytes {
				return nil
			}
			blocks, err := r.index(g)
			i := blockAt(blocks, g.firstSeq+uint64(g.paged.Minimum()))
			if i == len(blocks) {
				return cmp.Or[error](err, r.store.damage(g.name, g.all.size, "messages are missing"))
			}
			b := &blocks[i]
			from, end := g.span(b.firstSeq(), b.endSeq())
			whole := g.paged.CardinalityInRange(from, end) == end-from
			load.Items.encoded, err = r.items(load.Items.encoded, b, func(item *Item) bool {
				return whole || g.paged.Contains(uint32(item.Seq-g.firstSeq))
			})
			if err != nil {
				return err
			}
			g.paged.RemoveRange(0, end)
			b.due = Never
		}
	}
	return nil
}

// loadDue reads one block, the most overdue, so that a sweep of a large backlog
// takes turns with other work.
func (l *backlog) loadDue(r *segmentReader, load *Load) error {
	g, due := l.firstDue()
	if due > load.Time {
		return nil
	}
	blocks, err := r.index(g)
	if err != nil {
		return err
	}
	earliest := func() *block {
		first := &blocks[0]
		for i := range blocks {
			if blocks[i].due < first.due {
				first = &blocks[i]
			}
		}
		return first
	}
	if b := earliest(); b.due <= load.Time {
		var taken []uint32
		next := int64(Never)
		if from, end := g.span(b.firstSeq(), b.endSeq()); g.paged.CardinalityInRange(from, end) > 0 {
			load.Items.encoded, err = r.items(load.Items.encoded, b, func(item *Item) bool {
				index := uint32(item.Seq - g.firstSeq)
				switch {
				case !g.paged.Contains(index):
				case item.Time > load.Time:
					next = min(next, item.Time)
				default:
					taken = append(taken, index)
					return true
				}
				return false
			})
		}
		if err != nil {
			return err
		}
		g.paged.AndNot(roaring.BitmapOf(taken...))
		b.due = next
	}
	g.due = earliest().due
	return nil
}

func (l *backlog) loadCopies(r *segmentReader, load *Load) error {
	for _, g := range l.from(load.From) {
		if g.all.latest < load.Time {
			continue
		}
		blocks, err := r.index(g)
		for i := blockAt(blocks, load.From); i < len(blocks); i++ {
			if load.Items.Size() >= load.Bytes {
				return nil
			}
			// A stream's times only grow, so the next block bounds this one's.
			if i+1 < len(blocks) && blocks[i+1].earliest() < load.Time {
				continue
			}
			var err error
			load.Items.encoded, err = r.items(load.Items.encoded, &blocks[i], func(item *Item) bool {
				return item.Seq >= load.From && item.Time >= load.Time
			})
			if err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		if g.sealed {
			g.blocks = nil // or reading a long stream would keep all its index
		}
	}
	return nil
}

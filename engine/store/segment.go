package store

import (
	"errors"
	"io"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lepusmq/lepus/codec/compress"
	"github.com/lepusmq/lepus/engine/message"
)

const (
	// A block is closed once it has blockBytes of items.
	blockBytes = 64 << 10
	// A segment is closed at whichever of these it reaches first.
	usualSegmentBytes = 16 << 20
	blocksInSegment   = 2048
	seqsInSegment     = 1 << 31
)

// An extent sums up the first blocks of a segment.
type extent struct {
	size   int64
	endSeq uint64 // above every number in it
	// earliest and latest are among the times of its items.
	earliest, latest int64
	// durable items, alive or not, and the bytes of their bodies
	durable, bodyBytes uint64
}

// A segment is a file of blocks: frames whose payloads are packed items. A
// block's notes are its first number, the number after its last, and its earliest time.
type segment struct {
	name     string
	serial   uint64
	marker   marker
	firstSeq uint64
	all      extent
	written  extent  // what is in the file
	tail     []byte  // the rest
	blocks   []block // nil if they have to be read first
	sealed   bool

	// These hold numbers less firstSeq.
	alive     roaring.Bitmap
	paged     roaring.Bitmap // alive, and not in memory
	transient roaring.Bitmap
	due       int64 // no later than the earliest time among paged

	listed   bool   // a checkpoint may name it
	awaits   uint64 // a batch of the log, before which none may; see [Core.Moved]
	unsynced int64
}

type block struct {
	frame
	due int64 // as in segment
}

func (b *block) firstSeq() uint64 { return b.notes[0] }
func (b *block) endSeq() uint64   { return b.notes[1] }
func (b *block) earliest() int64  { return int64(b.notes[2]) }

// span returns the part of a run of numbers that falls in the segment, as its bitmaps count.
func (g *segment) span(from, end uint64) (uint64, uint64) {
	return min(max(from, g.firstSeq), g.all.endSeq) - g.firstSeq, min(max(end, g.firstSeq), g.all.endSeq) - g.firstSeq
}

// addBlock packs the first items in encoded into a block at the end of the tail, and returns the rest.
func (g *segment) addBlock(encoded []byte, limit int) (rest []byte) {
	var item Item
	alive, transient := runs{into: &g.alive}, runs{into: &g.transient}
	b := block{frame: frame{offset: g.all.size}, due: Never}
	d := decoder{rest: encoded}
	for first := true; d.more() && len(encoded)-len(d.rest) < limit; first = false {
		before := d.rest
		if d.item(&item); item.Seq-g.firstSeq >= seqsInSegment && !first {
			d.rest = before
			break
		}
		index := item.Seq - g.firstSeq
		if first {
			b.notes[0] = item.Seq
		}
		alive.add(index)
		b.due = min(b.due, item.Time)
		g.all.endSeq, g.all.latest = item.Seq+1, max(g.all.latest, item.Time)
		if item.Durable {
			g.all.durable++
			g.all.bodyBytes += uint64(len(item.Message.Body))
		} else {
			transient.add(index)
		}
	}
	alive.flush()
	transient.flush()
	b.notes[1], b.notes[2] = g.all.endSeq, uint64(b.due)

	start := len(g.tail)
	g.tail = compress.Pack(beginFrame(g.tail), encoded[:len(encoded)-len(d.rest)])
	g.marker.seal(g.tail[start:], b.notes)
	b.size = len(g.tail) - start - frameHeaderSize
	g.all.size, g.all.earliest, g.blocks = b.end(), min(g.all.earliest, b.due), append(g.blocks, b)
	return d.rest
}

// runs adds rising numbers to a bitmap a run at a time, which keeps it small.
type runs struct {
	into      *roaring.Bitmap
	from, end uint64
}

func (r *runs) add(n uint64) {
	if n != r.end {
		r.flush()
		r.from = n
	}
	r.end = n + 1
}

func (r *runs) flush() { r.into.AddRange(r.from, r.end) }

// write puts the tail in the file. After an error it may be called again.
func (g *segment) write(s *Store) error {
	f, err := s.FS.Open(g.name, g.written.size == 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(g.tail, g.written.size)
	if err = errors.Join(err, f.Close()); err == nil {
		g.written = g.all
	}
	return err
}

// A segmentReader reads a segment, part of which may not be in its file yet.
type segmentReader struct {
	store   *Store
	segment *segment
	file    File
	packed  []byte
}

func (r *segmentReader) use(g *segment) {
	if r.segment != g && r.file != nil {
		_ = r.file.Close()
		r.file, r.packed = nil, recycle(r.packed)
	}
	r.segment = g
}

func (r *segmentReader) read(offset int64, size int) (b []byte, err error) {
	g := r.segment
	if offset >= g.written.size {
		return g.tail[offset-g.written.size:][:size], nil
	}
	if r.file == nil {
		if err = r.store.retry(func() (err error) {
			r.file, err = r.store.open(g.name)
			return err
		}); err != nil {
			return nil, err
		}
	}
	r.packed = slices.Grow(recycle(r.packed), size)[:size]
	if _, err = r.file.ReadAt(r.packed, offset); errors.Is(err, io.EOF) {
		err = r.store.damage(g.name, offset, "the file is cut short")
	}
	return r.packed, err
}

// index returns a segment's blocks, whose headers it reads if need be. With an
// error, it returns those before the damage.
func (r *segmentReader) index(g *segment) ([]block, error) {
	if r.use(g); g.blocks != nil {
		return g.blocks, nil
	}
	b, err := r.read(0, fileHeaderSize)
	if err == nil {
		_, err = r.store.readFileHeader(g.name, b)
	}
	var blocks []block
	for offset := int64(fileHeaderSize); err == nil && offset < g.all.size; {
		if b, err = r.read(offset, frameHeaderSize); err != nil {
			break
		}
		f, ok := g.marker.readHeader(b, offset)
		if !ok || f.end() > g.all.size {
			return blocks, r.store.damage(g.name, offset, "a block's header fails its checksum")
		}
		blocks, offset = append(blocks, block{f, int64(f.notes[2])}), f.end()
	}
	if err == nil {
		g.blocks = blocks
	}
	return blocks, err
}

// items appends to dst the items of a block that keep wants. With an error, it appends none.
func (r *segmentReader) items(dst []byte, b *block, keep func(*Item) bool) ([]byte, error) {
	raw, err := r.read(b.offset, frameHeaderSize+b.size)
	if err != nil {
		return dst, err
	}
	_, payload, ok := r.segment.marker.readFrame(raw, b.offset)
	if !ok {
		return dst, r.store.damage(r.segment.name, b.offset, "a block fails its checksum")
	}
	kept, ok := unpackItems(dst, payload, keep)
	if !ok {
		return dst, r.store.damage(r.segment.name, b.offset, "a block cannot be decoded")
	}
	return kept, nil
}

func unpackItems(dst, payload []byte, keep func(*Item) bool) ([]byte, bool) {
	all, err := compress.Unpack(dst, payload, message.MaxSize+2*blockBytes)
	if err != nil {
		return dst, false
	}
	var item Item
	end, d := len(dst), decoder{rest: all[len(dst):]}
	for d.more() {
		at := len(all) - len(d.rest)
		if encoded := d.item(&item); !d.failed && keep(&item) {
			if end != at {
				copy(all[end:], encoded)
			}
			end += len(encoded)
		}
	}
	return all[:end], !d.failed
}

// blockAt returns the position of the first block with numbers at or above seq.
func blockAt(blocks []block, seq uint64) int {
	return sort.Search(len(blocks), func(i int) bool { return blocks[i].endSeq() > seq })
}

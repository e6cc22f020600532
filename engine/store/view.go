package store

import (
	"bufio"
	"cmp"
	"io"
	"iter"
	"slices"
)

// viewWindowBytes are read at once, since records that follow each other by key mostly do so in the file.
const viewWindowBytes = 16 << 10

// A View is a catalog as it was at one moment, however it changes afterwards. It reads
// records from the file as they are wanted, which stays open though it is replaced.
// One goroutine may use it at a time.
type View struct {
	store  *Store
	file   File
	marker marker
	end    int64

	spots    []spot // in order of key
	window   []byte
	windowAt int64
}

// A spot is where a record is in the file.
type spot struct {
	key          uint64
	offset, size int64
}

// View returns a view that has at least all that has been written, once that is durable.
func (c *Catalog) View() (v *View, err error) {
	err = c.whenIdle(func() error {
		file, err := c.store.open(catalogName)
		if err == nil {
			v = &View{store: c.store, file: file, marker: c.journal.marker, end: c.journal.offset}
		}
		return err
	})
	return v, err
}

// Close lets go of the file.
func (v *View) Close() { _ = v.file.Close() }

// Bytes returns the size of the file, which is up to twice that of the records.
func (v *View) Bytes() int64 { return v.end }

// eachChange reads the file from a frame's offset on, a frame at a time.
func (v *View) eachChange(from int64, visit func(spot, []byte), endOfFrame func() error) error {
	r := bufio.NewReaderSize(io.NewSectionReader(v.file, from, v.end-from), draftBufferBytes)
	var b []byte
	for from < v.end {
		header, err := r.Peek(frameHeaderSize)
		if err != nil {
			return err
		}
		f, whole := v.marker.readHeader(header, from)
		b = slices.Grow(b[:0], frameHeaderSize+f.size)[:frameHeaderSize+f.size]
		if _, err := io.ReadFull(r, b); err != nil {
			return err
		}
		d := decoder{rest: b[frameHeaderSize:]}
		if !whole || checksum(d.rest) != f.crc {
			return v.store.damage(catalogName, from, "a frame fails its checksum")
		}
		for from = f.end(); d.more(); {
			key, record := d.number(), d.bytes()
			visit(spot{key, from - int64(len(d.rest)+len(record)), int64(len(record))}, record)
		}
		if err := endOfFrame(); err != nil {
			return err
		}
	}
	return nil
}

// Index reads and checks the whole file, to find the records. It comes before all that follow. A second call does nothing.
func (v *View) Index() error {
	if v.spots != nil {
		return nil
	}
	live := map[uint64]spot{}
	if err := v.eachChange(fileHeaderSize, func(at spot, _ []byte) {
		if at.size == 0 {
			delete(live, at.key)
		} else {
			live[at.key] = at
		}
	}, func() error { return nil }); err != nil {
		return err
	}
	v.spots = make([]spot, 0, len(live))
	for _, at := range live {
		v.spots = append(v.spots, at)
	}
	slices.SortFunc(v.spots, func(a, b spot) int { return cmp.Compare(a.key, b.key) })
	return nil
}

func (v *View) search(key uint64) (i int, found bool) {
	return slices.BinarySearchFunc(v.spots, key, func(at spot, key uint64) int { return cmp.Compare(at.key, key) })
}

// Has reports whether a key has a record.
func (v *View) Has(key uint64) bool {
	_, found := v.search(key)
	return found
}

// Keys yields, in order, those from one on and below another.
func (v *View) Keys(from, below uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, _ := v.search(from); i < len(v.spots) && v.spots[i].key < below && yield(v.spots[i].key); i++ {
			continue
		}
	}
}

// Record returns a key's record or nil. It is good until the next call.
func (v *View) Record(key uint64) ([]byte, error) {
	i, found := v.search(key)
	if !found {
		return nil, nil
	}
	at := v.spots[i]
	if at.offset < v.windowAt || at.offset+at.size > v.windowAt+int64(len(v.window)) {
		size := int(min(max(at.size, viewWindowBytes), v.end-at.offset))
		v.window, v.windowAt = slices.Grow(v.window[:0], size)[:size], at.offset
		if _, err := v.file.ReadAt(v.window, at.offset); err != nil {
			v.window = nil
			return nil, err
		}
	}
	return v.window[at.offset-v.windowAt:][:at.size], nil
}

// AppendPiece appends the records from one key on and below another, for [Draft.AddPiece], until
// b has a size. It returns the key to go on from, which is below if there are no more.
func (v *View) AppendPiece(b []byte, from, below uint64, bytes int) (piece []byte, next uint64, err error) {
	for key := range v.Keys(from, below) {
		if len(b) >= bytes {
			return b, key, nil
		}
		record, err := v.Record(key)
		if err != nil {
			return nil, 0, err
		}
		b = appendChange(b, key, record)
	}
	return b, below, nil
}

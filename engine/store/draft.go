package store

import (
	"errors"
	"math"
)

const (
	// A fresh catalog is cut into frames, so that damage to one place costs few records, and reading it little memory.
	recordsInFrame = 16
	// draftBufferBytes also ends a frame.
	draftBufferBytes = 256 << 10
	// draftSyncBytes keeps the last sync short, and those of other files with it.
	draftSyncBytes = 8 << 20
)

// A Draft is a catalog that is being written afresh, beside the one in force. One goroutine
// may use it at a time. After an error it is good only to be discarded.
type Draft struct {
	store *Store
	name  string
	journal
	buffer  []byte // whole frames, and then the open one
	open    int    // where that starts
	records int    // in it
}

// NewDraft starts a catalog that comes from another node. There is one at a time.
func (c *Catalog) NewDraft() (*Draft, error) { return c.store.newDraft(incomingName) }

// newDraft writes over what a file has, whose blocks even a full disk keeps.
func (s *Store) newDraft(name string) (*Draft, error) {
	file, err := s.FS.Open(name, true)
	if err != nil {
		return nil, err
	}
	d := &Draft{store: s, name: name, journal: journal{file: file, marker: newMarker()}}
	d.buffer = d.marker.appendFileHeader(nil)
	return d, nil
}

func (d *Draft) add(key uint64, record []byte) {
	if d.records++; d.records == 1 {
		d.open, d.buffer = len(d.buffer), beginFrame(d.buffer)
	}
	d.buffer = appendChange(d.buffer, key, record)
}

// put adds a record that need not share a frame with others.
func (d *Draft) put(key uint64, record []byte) error {
	if d.add(key, record); d.records < recordsInFrame && len(d.buffer) < draftBufferBytes {
		return nil
	}
	return d.endFrame()
}

func (d *Draft) endFrame() error {
	if d.records > 0 {
		// The file gets its name only once all of it is synced.
		d.marker.seal(d.buffer[d.open:], [3]uint64{uint64(d.offset) + uint64(d.open)})
	}
	if d.records = 0; len(d.buffer) < draftBufferBytes {
		return nil
	}
	return d.flush(draftSyncBytes)
}

func (d *Draft) flush(mostUnsynced int64) error {
	if _, err := d.file.WriteAt(d.buffer, d.offset); err != nil {
		return err
	}
	if d.offset, d.buffer = d.offset+int64(len(d.buffer)), d.buffer[:0]; d.offset-d.synced <= mostUnsynced {
		return nil
	}
	d.synced = d.offset
	return d.file.Sync()
}

// AddPiece adds what [View.AppendPiece] has made.
func (d *Draft) AddPiece(piece []byte) error {
	for r := (decoder{rest: piece}); r.more(); {
		key, record := r.number(), r.bytes()
		if r.failed {
			return errors.New("a piece of a catalog cannot be decoded")
		}
		if err := d.put(key, record); err != nil {
			return err
		}
	}
	return nil
}

func (d *Draft) addView(v *View) error {
	if err := v.Index(); err != nil {
		return err
	}
	for key := range v.Keys(0, math.MaxUint64) {
		record, err := v.Record(key)
		if err == nil {
			err = d.put(key, record)
		}
		if err != nil {
			return err
		}
	}
	return d.Sync()
}

// Sync makes all that has been added durable.
func (d *Draft) Sync() (err error) {
	if err = d.endFrame(); err == nil {
		err = d.flush(0)
	}
	if err == nil {
		d.size, err = d.file.Size()
	}
	return err
}

// Discard ends a draft, unless it has become the catalog.
func (d *Draft) Discard() {
	if d.name == catalogName {
		return
	}
	if d.close(); d.name == incomingName {
		_ = d.store.FS.Remove(d.name) // or else the next start does
	}
}

// Replace puts a draft that is synced, with some more changes, in the place of all that
// has been written. That is one step which survives a crash.
func (c *Catalog) Replace(d *Draft, changes []Change) error {
	frame := frameOf([][]Change{changes})
	return c.whenIdle(func() error {
		if err := c.store.persist(func() error { return d.append(frame, true, false) }); err != nil {
			return err
		}
		return c.store.persist(func() error { return c.adopt(d) })
	})
}

// adopt gives a draft that is synced the catalog's name.
func (c *Catalog) adopt(d *Draft) error {
	if err := c.store.rename(d.name, catalogName); err != nil {
		return err
	}
	c.journal.close()
	c.journal, c.limit, d.name = new(d.journal), 2*d.offset+catalogSlackBytes, catalogName
	c.journal.vouch()
	return nil
}

// compact has the catalog written afresh if it has grown enough. Changes go on meanwhile,
// and wait only while those that have come since the start are copied after the rest.
func (c *Catalog) compact() {
	if c.journal.offset < c.limit {
		c.keepRoom()
		return
	}
	if !c.compacting.CompareAndSwap(false, true) {
		return
	}
	c.reserved = 0
	c.compactor.Go(func() {
		defer c.compacting.Store(false)
		v, err := c.View()
		if err == nil {
			err = c.rewriteFrom(v)
		}
		// A shortage leaves the old file in place and in use, for a later try.
		if err != nil && !passes(err) && !errors.Is(err, errReplaced) {
			_ = c.store.fail(err)
		}
	})
}

// keepRoom has the spare file follow the journal's growth, since a start writes the catalog afresh however full the disk is.
func (c *Catalog) keepRoom() {
	size := c.journal.offset
	if size <= max(c.reserved, (c.limit-catalogSlackBytes)/2)+spareBytes/2 || !c.compacting.CompareAndSwap(false, true) {
		return
	}
	c.reserved = size + size/4
	c.compactor.Go(func() {
		defer c.compacting.Store(false)
		c.store.reserve(catalogName+spareSuffix, size+size/4)
	})
}

// rewriteFrom closes the view, which frees the old file's blocks for the next spare.
func (c *Catalog) rewriteFrom(v *View) error {
	d, err := c.store.newDraft(catalogName + spareSuffix)
	if err != nil {
		v.Close()
		return err
	}
	if err = d.addView(v); err == nil {
		err = c.whenIdle(func() error { return c.finishRewrite(v, d) })
	}
	if v.Close(); err != nil {
		d.Discard()
		return err
	}
	c.store.reserve(catalogName+spareSuffix, d.offset)
	return nil
}

var errReplaced = errors.New("the catalog has been replaced meanwhile")

func (c *Catalog) finishRewrite(v *View, d *Draft) error {
	if c.journal.marker != v.marker {
		return errReplaced
	}
	from := v.end
	v.end = c.journal.offset
	if err := v.eachChange(from, func(at spot, record []byte) { d.add(at.key, record) }, d.endFrame); err != nil {
		return err
	}
	if err := d.Sync(); err != nil {
		return err
	}
	err := c.adopt(d)
	if err != nil && !passes(err) {
		return c.store.fail(err) // before another change goes to a file that may have lost its name
	}
	return err
}

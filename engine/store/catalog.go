package store

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
)

const (
	// The catalog is written afresh when it has doubled and grown by this much.
	catalogSlackBytes = 1 << 20
	// A fresh catalog is cut into frames, so that damage to one place costs few records.
	recordsInFrame = 16
)

// A Catalog is a durable map from numbers to records. Any goroutine may call it.
//
// Its journal holds changes: a key, and a record with its size. An empty record deletes.
type Catalog struct {
	store   *Store
	records map[uint64][]byte // as read; nil once it has started
	journal *journal
	limit   int64

	mu      sync.Mutex
	changed sync.Cond
	batch   [][]Change
	waiters []func(error)
	busy    bool // a batch is being written
	failed  bool
	closed  bool
	done    sync.WaitGroup
}

func (s *Store) readCatalog(names []string) (*Catalog, error) {
	c := &Catalog{store: s, records: map[uint64][]byte{}}
	c.changed.L = &c.mu
	if !slices.ContainsFunc(names, isStoreFile) {
		return c, nil
	}
	return c, s.tolerate(c.read(c.records))
}

func (c *Catalog) read(records map[uint64][]byte) error {
	file, err := c.store.readFile(catalogName)
	if err != nil {
		return err
	}
	_, _, err = c.store.readJournal(catalogName, file, func(_ int64, payload []byte) bool { return applyChanges(records, payload) })
	return err
}

func applyChanges(records map[uint64][]byte, payload []byte) (whole bool) {
	d := decoder{rest: payload}
	for d.more() {
		if key, record := d.number(), d.bytes(); len(record) > 0 {
			records[key] = record
		} else if !d.failed {
			delete(records, key)
		}
	}
	return !d.failed
}

// start writes the catalog afresh, which also trims a torn tail. The changes so far
// go in with it: a salvage's repairs must be durable once the damage cannot be seen.
func (c *Catalog) start() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch != nil {
		applyChanges(c.records, frameOf(c.batch)[frameHeaderSize:])
	}
	if err := c.rewrite(c.records); err != nil {
		return err
	}
	c.records, c.batch = nil, nil
	c.done.Go(c.run)
	return nil
}

func (c *Catalog) rewrite(records map[uint64][]byte) error {
	var frames [][]byte
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(records)), recordsInFrame) {
		b := beginFrame(nil)
		for _, key := range keys {
			b = appendBytes(appendNumbers(b, key), records[key])
		}
		frames = append(frames, b)
	}
	j, err := c.store.newJournal(catalogName+spareSuffix, catalogName, frames...)
	if err != nil {
		return err
	}
	c.journal.close()
	c.journal, c.limit = j, 2*j.offset+catalogSlackBytes
	c.store.reserve(catalogName+spareSuffix, j.offset)
	j.vouch()
	return nil
}

// Records yields, in order of their keys, the records that were read. It is for before [Store.Recover].
func (c *Catalog) Records() iter.Seq2[uint64, []byte] {
	records := c.records
	return func(yield func(uint64, []byte) bool) {
		for _, key := range slices.Sorted(maps.Keys(records)) {
			if !yield(key, records[key]) {
				return
			}
		}
	}
}

// Import takes the place of the records that were read. It is for before [Store.Recover], which makes them durable.
func (c *Catalog) Import(records map[uint64][]byte) { c.records = records }

// Read fills records with at least all that has been written, and then calls then on another goroutine.
func (c *Catalog) Read(records map[uint64][]byte, then func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters = append(c.waiters, func(err error) {
		if err == nil {
			err = c.read(records)
		}
		then(err)
	})
	c.changed.Signal()
}

// AppendRecords appends records in a form that [ReadRecords] takes.
func AppendRecords(b []byte, records map[uint64][]byte) []byte {
	for key, record := range records {
		b = appendBytes(appendNumbers(b, key), record)
	}
	return b
}

// ReadRecords returns records that are slices of b.
func ReadRecords(b []byte) (map[uint64][]byte, error) {
	records := map[uint64][]byte{}
	if !applyChanges(records, b) {
		return nil, errors.New("the records cannot be decoded")
	}
	return records, nil
}

// A Change sets the record of a key. An empty one deletes it.
type Change struct {
	Key    uint64
	Record []byte
}

// Write makes changes, all or none of which survive a crash. It keeps them, and
// holds up no other caller however many they are.
func (c *Catalog) Write(changes []Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batch = append(c.batch, changes)
	c.changed.Signal()
}

func frameOf(batch [][]Change) (frame []byte) {
	if batch != nil {
		frame = beginFrame(nil)
	}
	for _, changes := range batch {
		for _, change := range changes {
			frame = appendBytes(appendNumbers(frame, change.Key), change.Record)
		}
	}
	return frame
}

// WhenSynced reports whether all that was written is durable already. If it is
// not, it calls then, on another goroutine, when it is or never will be.
func (c *Catalog) WhenSynced(then func(error)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch == nil && !c.busy && !c.failed {
		return true
	}
	c.waiters = append(c.waiters, then)
	c.changed.Signal()
	return false
}

// sync waits until all that was written is durable.
func (c *Catalog) sync() error {
	c.mu.Lock()
	synced := c.batch == nil && !c.busy && !c.failed
	c.mu.Unlock()
	if synced {
		return nil
	}
	result := make(chan error, 1)
	if c.WhenSynced(func(err error) { result <- err }) {
		return nil
	}
	return <-result
}

func (c *Catalog) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.batch != nil || len(c.waiters) > 0 || !c.closed {
		batch, waiters := c.batch, c.waiters
		if batch == nil && len(waiters) == 0 {
			c.changed.Wait()
			continue
		}
		c.batch, c.waiters, c.busy = nil, nil, batch != nil
		failed := c.failed
		c.mu.Unlock()

		var err error
		if batch != nil || failed {
			frame := frameOf(batch)
			err = c.store.persist(func() error { return c.journal.append(frame, true, false) })
		}
		c.mu.Lock()
		c.busy, c.failed = false, err != nil
		c.mu.Unlock()
		for _, then := range waiters {
			then(err)
		}
		if err == nil && batch != nil {
			c.journal.vouch()
			c.compact()
		}
		c.mu.Lock()
	}
}

func (c *Catalog) compact() {
	if c.journal.offset < c.limit {
		return
	}
	records := map[uint64][]byte{}
	err := c.read(records)
	if err == nil {
		err = c.rewrite(records)
	}
	// A shortage leaves the old file in place and in use, for a later try.
	if err != nil && !passes(err) {
		_ = c.store.fail(err)
	}
}

func (c *Catalog) close() {
	c.mu.Lock()
	c.closed = true
	c.changed.Signal()
	c.mu.Unlock()
	c.done.Wait()
	c.journal.close()
}

package store

import (
	"io/fs"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// The catalog is written afresh when it has doubled and grown by this much.
const catalogSlackBytes = 1 << 20

// A Catalog is a durable map from numbers to records. Any goroutine may call it.
//
// Its journal holds changes: a key, and a record with its size. An empty record deletes.
type Catalog struct {
	store    *Store
	records  map[uint64][]byte // as read; nil once it has started
	journal  *journal
	limit    int64
	reserved int64 // the size of journal that the spare file has been grown for since the last rewrite

	compacting atomic.Bool
	compactor  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	batch   [][]Change
	waiters []func(error)
	urgent  bool // the batch has more than notes
	busy    bool // a batch is being written
	failed  bool
	closing bool // no compaction starts
	closed  bool
	done    sync.WaitGroup
}

func (s *Store) readCatalog(names []string) (*Catalog, error) {
	c := &Catalog{store: s, records: map[uint64][]byte{}}
	c.changed.L = &c.mu
	if !slices.ContainsFunc(names, isStoreFile) {
		return c, nil
	}
	file, err := s.readFile(catalogName)
	if err == nil {
		_, _, err = s.readJournal(catalogName, file, func(_ int64, payload []byte) bool { return applyChanges(c.records, payload) })
	}
	return c, s.tolerate(err)
}

func appendChange(b []byte, key uint64, record []byte) []byte {
	return appendBytes(appendNumbers(b, key), record)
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
	d, err := c.store.newDraft(catalogName + spareSuffix)
	if err != nil {
		return err
	}
	if err := c.rewriteAll(d); err != nil {
		d.Discard()
		return err
	}
	c.store.reserve(catalogName+spareSuffix, d.offset)
	c.records, c.batch, c.urgent = nil, nil, false
	c.done.Go(c.run)
	return nil
}

func (c *Catalog) rewriteAll(d *Draft) error {
	for key, record := range c.Records() {
		if err := d.put(key, record); err != nil {
			return err
		}
	}
	if err := d.Sync(); err != nil {
		return err
	}
	return c.adopt(d)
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

// whenIdle has the catalog's goroutine run a task once all that has been written is durable, and waits for it.
func (c *Catalog) whenIdle(task func() error) error {
	result := make(chan error, 1)
	if c.mu.Lock(); c.closed {
		c.mu.Unlock()
		return fs.ErrClosed
	}
	c.waiters = append(c.waiters, func(err error) {
		if err == nil {
			err = task()
		}
		result <- err
	})
	c.changed.Signal()
	c.mu.Unlock()
	return <-result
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
	c.batch, c.urgent = append(c.batch, changes), true
	c.changed.Signal()
}

// Note is [Catalog.Write] for changes that are worth no sync of their own. They are
// written with the next that are, or when somebody waits for them.
func (c *Catalog) Note(changes []Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batch = append(c.batch, changes)
}

func frameOf(batch [][]Change) (frame []byte) {
	if batch != nil {
		frame = beginFrame(nil)
	}
	for _, changes := range batch {
		for _, change := range changes {
			frame = appendChange(frame, change.Key, change.Record)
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
		if !c.urgent && len(waiters) == 0 && !c.closed {
			c.changed.Wait()
			continue
		}
		c.batch, c.waiters, c.urgent, c.busy = nil, nil, false, batch != nil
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
		}
		if c.mu.Lock(); err == nil && batch != nil && !c.closing {
			c.compact()
		}
	}
}

func (c *Catalog) close() {
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	c.compactor.Wait()
	c.mu.Lock()
	c.closed = true
	c.changed.Signal()
	c.mu.Unlock()
	c.done.Wait()
	c.journal.close()
}

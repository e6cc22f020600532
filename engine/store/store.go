// Package store keeps messages and metadata on disk. docs/formats.md has the formats.
//
// To the store, a queue is one or more lanes: sequences of numbered messages.
// Each core has a write-ahead log for all its lanes, and each lane has segment
// files for the messages that outlive a log or do not fit in memory. One
// checkpoint says which messages in the segments are alive and which logs must
// be replayed over them. Metadata is in the catalog.
//
// No call from a core touches the disk. A [Core] belongs to its core's thread and
// has two goroutines behind it, a log writer and a pager, which own their files.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// retryInterval is how often a write that found the disk full is tried again.
	retryInterval = 100 * time.Millisecond
	closingTries  = 3
)

// Options say how to open a store.
type Options struct {
	FS  FS
	Log *slog.Logger
	// NoSync reports log records as done once they are written.
	NoSync bool
	// LogBytes is the size at which a log rolls. Zero chooses it by the number of cores and the size of the disk.
	LogBytes int64
	// Troubled is called, on any goroutine, when [Store.Trouble] may have changed.
	Troubled func()
	// OnPager, if set, is called on each pager's goroutine as it starts.
	OnPager func()
	// Salvage, if set, is told of damage, which is then left out instead of
	// being an error. It also has every segment read.
	Salvage func(*Damage)
	// Fold, if set, has [Store.Recover] make plain queues of replicas. It is told of each,
	// and whether that had caught up once and has a ledger that is whole.
	Fold func(queue uint64, whole bool)
}

// A Store is an open data directory.
type Store struct {
	Options
	// Catalog is the metadata.
	Catalog *Catalog

	cores       []*Core
	lastSegment atomic.Uint64

	checkpointing sync.Mutex // guards checkpoint and its file
	checkpoint    checkpoint

	cramped          atomic.Bool // the first checkpoint of the epoch has yet to be made
	crampedBytes     int
	recoveredSegment uint64 // the last serial number, as the recovery left it

	waitingForSpace atomic.Int32
	reserving       atomic.Bool // those that wait for space must leave it to the checkpoint
	failure         atomic.Pointer[error]
	closing         atomic.Bool
}

// Open reads the catalog and the checkpoint, and changes nothing unless an [Erase] was cut short. [Store.Recover]
// follows, and until then what is written to the catalog only collects.
func Open(options Options) (*Store, error) {
	s := &Store{Options: options}
	names, err := finishErasing(s.FS)
	if err != nil {
		return nil, err
	}
	if s.Catalog, err = s.readCatalog(names); err != nil {
		return nil, err
	}
	if err := s.readCheckpoint(names); err != nil {
		return nil, err
	}
	return s, nil
}

// Close finishes what the cores have flushed. They must have stopped.
func (s *Store) Close() error {
	s.closing.Store(true)
	for _, c := range s.cores {
		c.close()
	}
	for _, c := range s.cores { // any core's pager may have started it
		c.log.close()
	}
	s.Catalog.close()
	return s.Failure()
}

// ErrFull is the trouble of a store whose writes wait for space.
var ErrFull = errors.New("the disk is full")

// Trouble returns why nothing more should be published: [ErrFull], which passes,
// or a failure, which does not.
func (s *Store) Trouble() error {
	if err := s.Failure(); err != nil || s.waitingForSpace.Load() == 0 {
		return err
	}
	return ErrFull
}

// Failure returns the error after which the store writes nothing more. What a
// failed sync has left on the disk cannot be known, so only a restart ends it.
func (s *Store) Failure() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) fail(cause error) error {
	err := fmt.Errorf("storage has failed: %w", cause)
	if s.failure.CompareAndSwap(nil, &err) {
		s.Log.Error("storage has failed; nothing more is confirmed until the broker is restarted", "error", cause)
		s.troubled()
	}
	return s.Failure()
}

func (s *Store) troubled() {
	if s.Troubled != nil {
		s.Troubled()
	}
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// passes reports whether an error is a shortage that may end by itself.
func passes(err error) bool {
	return isFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// final hides the cause of a failed sync whose data cannot be written again, so
// that it is never taken for a shortage. A second sync could succeed and be wrong.
func final(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

// noteFull keeps count of the writers that wait for space. Each has its own flag.
func (s *Store) noteFull(waiting *bool, full bool) {
	if *waiting == full {
		return
	}
	if *waiting = full; full {
		s.waitingForSpace.Add(1)
	} else {
		s.waitingForSpace.Add(-1)
	}
	s.troubled()
}

// persist repeats a write, which must start from scratch each time, until a
// shortage has passed. Any other error fails the store.
func (s *Store) persist(write func() error) error {
	waiting := false
	defer s.noteFull(&waiting, false)
	if err := s.retry(func() error {
		if s.Failure() != nil {
			return nil
		}
		err := write()
		s.noteFull(&waiting, isFull(err))
		return err
	}); err != nil {
		return s.fail(err)
	}
	return s.Failure()
}

// retry tries again while there is a shortage. Once the store closes it has closingTries more, since
// space may have returned meanwhile, or another writer may be about to free some.
func (s *Store) retry(try func() error) error {
	for late := 0; ; {
		if s.closing.Load() {
			late++
		}
		if err := try(); !passes(err) || late == closingTries {
			return err
		}
		for time.Sleep(retryInterval); s.reserving.Load(); {
			time.Sleep(retryInterval)
		}
	}
}

// A Damage is a place in a file that does not hold what was written there.
type Damage struct {
	Path    string
	Offset  int64
	Problem string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s; `lepus salvage` keeps the rest", d.Path, d.Offset, d.Problem)
}

func (s *Store) damage(name string, offset int64, problem string) *Damage {
	return &Damage{s.FS.Path(name), offset, problem}
}

// tolerate returns nil for damage that a salvage is to leave out.
func (s *Store) tolerate(err error) error {
	if d, ok := errors.AsType[*Damage](err); ok && s.Salvage != nil {
		s.Salvage(d)
		return nil
	}
	return err
}

// open opens a file that must exist.
func (s *Store) open(name string) (File, error) {
	f, err := s.FS.Open(name, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.damage(name, 0, "the file is missing")
	}
	return f, err
}

func (s *Store) readFile(name string) (data []byte, err error) {
	f, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, size)
	_, err = f.ReadAt(data, 0)
	return data, err
}

// install gives a name, in one step that survives a crash, to a file that starts
// with data. It writes over a spare file, whose blocks even a full disk has.
func (s *Store) install(spare, name string, data []byte) (File, error) {
	f, err := s.FS.Open(spare, true)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = s.rename(spare, name)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Store) rename(from, to string) error {
	if err := s.FS.Rename(from, to); err != nil {
		return err
	}
	return final(s.FS.Sync())
}

// reserve takes room, if there is any, for the next [Store.install] of a file that is now that large.
func (s *Store) reserve(spare string, size int64) {
	f, err := s.FS.Open(spare, true)
	if err != nil {
		return
	}
	size += spareBytes
	zeros := make([]byte, min(size, draftBufferBytes))
	for at := int64(0); at < size && err == nil; at += draftBufferBytes {
		_, err = f.WriteAt(zeros[:min(size-at, draftBufferBytes)], at)
	}
	_ = f.Close()
}

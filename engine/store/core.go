package store

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/message"
)

// The kinds of log record. Each goes on with its lane's two numbers, and then:
const (
	recordItem      = 1 + iota // an item
	recordAgain                // the start of an item, and the offset in this file of its message
	recordSettle               // the first of a run of numbers that are gone, and its length
	recordPurge                // a number below which all are gone, a count, and that many exceptions
	recordReturns              // a number, and how often that message has come back
	recordDelivered            // a number below which messages may have been delivered
	recordClean                // nothing: the core stopped in good order, and its recordDelivered are complete
	recordReset                // nothing: the lane is empty, and its numbers start again
)

// backlogBytes may be waiting for a core's log writer, and for its pager, before it is congested.
const backlogBytes = 4 << 20

// A Core is one core's end of the store. Only that core's thread may call it.
//
// Records collect in a batch. [Core.Flush] hands the batch to the log writer
// unless that is busy, so whatever arrives during one sync forms the next batch.
type Core struct {
	store    *Store
	index    int
	logBytes int64
	post     func(func())

	batch      []byte
	spare      []byte
	mustSync   bool
	number     uint64               // of the batch that is collecting, from 1
	done       atomic.Uint64        // batches that are durable; the pager reads it
	moved      map[LaneID]uint64    // the last batch, if it is not done, that took a message out of a lane
	ledgers    map[*Ledger]struct{} // those that may have notes which are only in a log
	failed     bool
	offset     int64 // where in its file the batch will go
	generation uint64
	oldestLog  uint64 // generation that recovery still needs
	retiring   bool   // the pager has been asked to retire it

	// A recovery starts a log if it has adopted ledgers. The writer takes that over once the store is not cramped.
	adopted []byte
	log     *journal
	writing bool
	writes  chan logWrite
	written func() // posted by the writer

	tasks        []func() // for the pager
	pager        *pager
	spilledBytes atomic.Int64 // given to the pager, and not yet in a file
	running      sync.WaitGroup
}

// Start starts a core's goroutines. They pass post functions that it must run on the core's thread.
func (s *Store) Start(index int, post func(func())) *Core {
	c := s.cores[index]
	c.post, c.written = post, c.onWritten
	c.running.Go(c.writeLogs)
	c.running.Go(c.pager.run)
	return c
}

func (c *Core) record(kind byte, lane LaneID) []byte {
	if len(c.batch) == 0 {
		c.batch = beginFrame(c.batch)
	}
	return appendNumbers(append(c.batch, kind), lane.Queue, lane.Lane)
}

// A Place is where a message is in a log. The zero value is nowhere.
type Place struct {
	message    message.Ref
	generation uint64
	offset     int64
}

// Log records a durable message. If the same message was last logged at that
// place, which it updates, the record only points there.
func (c *Core) Log(lane LaneID, seq uint64, time int64, m message.Ref, place *Place) {
	c.mustSync = true
	if place.message == m && place.generation == c.generation {
		c.batch = appendNumbers(appendItemStart(c.record(recordAgain, lane), seq, time, true), uint64(place.offset))
		return
	}
	b := appendItemStart(c.record(recordItem, lane), seq, time, true)
	*place = Place{m, c.generation, c.offset + int64(len(b))}
	c.batch = appendMessage(b, m)
}

// LogSettled records that a run of a lane's messages is gone.
func (c *Core) LogSettled(lane LaneID, from, count uint64) {
	c.batch = appendNumbers(c.record(recordSettle, lane), from, count)
}

// Moved says that a message which was in a lane, and not spilled, has just been logged
// in another. What the lane spills from now on lacks that message and would hide its
// old record, so no checkpoint includes that until the new record is durable.
func (c *Core) Moved(from LaneID) { c.moved[from] = c.Barrier() }

// LogPurge records that a lane's messages below a number are gone, but for those kept.
func (c *Core) LogPurge(lane LaneID, below uint64, kept []uint64) {
	c.batch = appendNumbers(appendNumbers(c.record(recordPurge, lane), below, uint64(len(kept))), kept...)
}

// LogReturns records how often a message has come back. Zero forgets it.
func (c *Core) LogReturns(lane LaneID, seq, count uint64) {
	c.batch = appendNumbers(c.record(recordReturns, lane), seq, count)
	c.ask(func() { c.pager.setReturns(lane, seq, count) })
}

// LogDelivered records, as the core stops, below which number a lane's messages
// may have been delivered. It counts only if [Core.LogClean] follows.
func (c *Core) LogDelivered(lane LaneID, below uint64) {
	c.batch = appendNumbers(c.record(recordDelivered, lane), below)
}

// LogClean records that the core has stopped in good order.
func (c *Core) LogClean() { c.batch, c.mustSync = c.record(recordClean, LaneID{}), true }

// Barrier returns the number of a batch, once which is done all that has been recorded is durable.
func (c *Core) Barrier() uint64 {
	if c.mustSync = true; len(c.batch) == 0 {
		c.batch = beginFrame(c.batch)
	}
	return c.number
}

// Done returns the number of the last batch that is durable, and whether those
// after it never will be.
func (c *Core) Done() (batch uint64, failed bool) { return c.done.Load(), c.failed }

// Generation returns the number of the log that records go to.
func (c *Core) Generation() uint64 { return c.generation }

// MustRetire reports whether the core should now spill what is alive in the log
// before this one, and then call [Core.Retire]. It is not asked to at once,
// since in a steady flow all of it is soon consumed.
func (c *Core) MustRetire() bool {
	return c.oldestLog < c.generation && !c.retiring && c.offset > c.logBytes/4
}

// Retire lets go of the log before this one.
func (c *Core) Retire() {
	c.spillLedgers()
	c.retiring = true
	next := c.generation
	c.ask(func() { c.pager.wantedLog = next })
}

// LogCongested reports whether publishers of durable messages should wait.
func (c *Core) LogCongested() bool {
	return int64(len(c.batch)) > min(backlogBytes, c.logBytes) || c.offset > c.logBytes && c.oldestLog < c.generation
}

// PagerCongested reports whether the disk is behind with what has been spilled.
func (c *Core) PagerCongested() bool {
	return c.spilledBytes.Load() > backlogBytes || c.pager.unsyncedBytes.Load() > 2*c.logBytes
}

// OversizeBytes returns the memory of those copies on their way to the disk that have outgrown the
// buffers which a core keeps.
func (c *Core) OversizeBytes() (bytes int64) {
	for _, size := range [...]int64{int64(cap(c.batch)), int64(cap(c.spare)), c.spilledBytes.Load()} {
		if size > keptBufferBytes {
			bytes += size
		}
	}
	return bytes
}

// Flush hands on what the turn has recorded and asked.
func (c *Core) Flush() {
	if len(c.tasks) > 0 {
		c.pager.inbox.add(c.tasks...)
		clear(c.tasks)
		c.tasks = c.tasks[:0]
	}
	if len(c.batch) == 0 || c.writing {
		return
	}
	w := logWrite{frame: c.batch, generation: c.generation, sync: c.mustSync && !c.store.NoSync}
	if c.offset += int64(len(c.batch)); c.offset >= c.logBytes && c.oldestLog == c.generation {
		w.last, w.sync = true, true
		c.generation, c.offset = c.generation+1, fileHeaderSize
	}
	c.batch, c.spare, c.mustSync, c.writing = c.spare[:0], c.batch, false, true
	c.number++
	c.writes <- w // never waits: the writer has finished the one before
}

func (c *Core) onWritten() {
	if c.writing = false; cap(c.spare) > keptBufferBytes {
		c.spare = nil
	}
	if c.failed = c.store.Failure() != nil; !c.failed {
		c.done.Store(c.number - 1)
		maps.DeleteFunc(c.moved, func(_ LaneID, batch uint64) bool { return batch < c.number })
	}
}

func (c *Core) close() {
	if c.post == nil {
		return
	}
	// The core's thread has ended, so nobody is told of the batch being written.
	if len(c.batch) > 0 {
		c.writes <- logWrite{frame: c.batch, generation: c.generation, sync: true}
	}
	close(c.writes)
	c.pager.inbox.add(append(c.tasks, func() { c.pager.stopping = true })...)
	c.running.Wait()
}

type logWrite struct {
	frame      []byte
	generation uint64
	sync, last bool
}

func (c *Core) writeLogs() {
	s := c.store
	var log *journal
	for w := range c.writes {
		err := s.persist(func() (err error) {
			if s.cramped.Load() {
				return errCramped
			}
			if c.log != nil {
				log, c.log = c.log, nil
			} else if log == nil {
				if log, err = s.newJournal(spareLogName(c.index), logName(c.pager.epoch, c.index, w.generation)); err != nil {
					return err
				}
			}
			return log.append(w.frame, w.sync, w.last)
		})
		// A message is no safer than the queue and the binding that took it.
		// If that fails, so has the store.
		_ = s.Catalog.sync()
		recycle(w.frame)
		c.post(c.written)
		if err == nil && w.sync {
			log.vouch()
		}
		if w.last {
			log.close()
			log = nil
		}
	}
	// What was settled before a clean stop must not come back.
	if log != nil && log.synced < log.offset {
		if s.persist(func() error { return log.append(beginFrame(nil), true, false) }) == nil {
			log.vouch()
		}
	}
	log.close()
}

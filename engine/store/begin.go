package store

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"
	"syscall"
)

// A start commits what it has recovered with the first checkpoint of its epoch. If the disk has no
// room for that, the start is cramped: what the logs had stays in the segments' tails, in memory, and
// is consumed from there. The old checkpoint stays in force, and nothing is logged, until every
// pager has written its tails or seen them consumed.

// mostCrampedBytes bounds those tails.
const mostCrampedBytes = 512 << 20

// crampedName marks a directory whose messages may have been delivered since its logs ended.
const crampedName = "cramped"

// mayBeCramped reports whether there is an old checkpoint to stay in force.
func (s *Store) mayBeCramped() bool { return s.Salvage == nil && s.checkpoint.epoch > 0 }

// spillNow is a spill of a recovery, which cannot wait for space.
func (p *pager) spillNow(id LaneID, items []byte, segmentBytes int64) error {
	s := p.store
	if p.spill(id, items, segmentBytes, 0); len(p.unwritten) == 0 {
		return nil
	}
	if s.crampedBytes += len(items); p.full && s.mayBeCramped() && s.crampedBytes <= mostCrampedBytes {
		return nil
	}
	return cmp.Or(s.Failure(), p.unwritten[0].write(s), ErrFull)
}

// begin commits the recovered state as a new epoch, or leaves that to the pagers.
func (s *Store) begin(epoch uint64) error {
	mayBeCramped := s.mayBeCramped()
	s.checkpoint = checkpoint{epoch: epoch, cores: make([][]byte, len(s.cores))}
	// A salvage may have added queues, without which their messages would be dropped.
	if err := s.Catalog.start(); err != nil {
		return err
	}
	for _, c := range s.cores {
		c.setLedgersAside()
	}
	if !slices.ContainsFunc(s.cores, func(c *Core) bool { return len(c.pager.unwritten) > 0 }) {
		if err := s.commitRecovery(); !isFull(err) || !mayBeCramped {
			return err
		}
	}
	s.Log.Warn("the disk has no room to finish the recovery; consumers are served meanwhile")
	s.cramped.Store(true)
	s.recoveredSegment = s.lastSegment.Load()
	clear(s.checkpoint.cores)
	for _, c := range s.cores {
		c.pager.owesFirst = true
		c.pager.inbox.add(func() {})
	}
	mark, err := s.FS.Open(crampedName, true)
	if err != nil {
		return err
	}
	return errors.Join(mark.Close(), s.FS.Sync())
}

func (s *Store) commitRecovery() error {
	var unsynced []string
	for i, c := range s.cores {
		names, bytes := c.pager.takeUnsynced()
		c.pager.unsyncedBytes.Add(-bytes)
		unsynced, s.checkpoint.cores[i] = append(unsynced, names...), c.pager.snapshot(0)
	}
	if err := s.syncSegments(unsynced); err != nil {
		return err
	}
	if err := s.saveLedgers(); err != nil {
		return err
	}
	if err := s.writeCheckpoint(); err != nil {
		return err
	}
	return s.tidy(math.MaxUint64)
}

// tidy follows the first checkpoint of an epoch.
func (s *Store) tidy(lastSegment uint64) error {
	if err := s.FS.Remove(crampedName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.sweep(lastSegment)
}

// errCramped has a write wait as it would for space.
var errCramped = syscall.ENOSPC

// commit makes a checkpoint with one core's new snapshot. It may be called again after an error.
func (s *Store) commit(core int, snapshot []byte) error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	s.checkpoint.cores[core] = snapshot
	if slices.ContainsFunc(s.checkpoint.cores, func(snapshot []byte) bool { return snapshot == nil }) {
		return errCramped
	}
	if err := s.saveLedgers(); err != nil {
		return err
	}
	err := s.writeCheckpoint()
	if err == nil && s.cramped.Load() {
		err = s.tidy(s.recoveredSegment)
		s.cramped.Store(err != nil)
	}
	return err
}

// sweep removes every log, and every segment up to a serial number, that the checkpoint does not need.
// Before a recovery, that gives it room on a full disk. After a cramped start it comes while scratch files may be in use.
func (s *Store) sweep(lastSegment uint64) error {
	if s.checkpoint.rebuild {
		return nil
	}
	needed := map[string]bool{}
	for _, core := range s.checkpoint.cores {
		_, lanes, _ := decodeSnapshot(core)
		for _, l := range lanes {
			for _, g := range l.segments {
				needed[g.name] = true
			}
		}
	}
	names, err := s.FS.List()
	if err == nil {
		err = s.FS.Sync() // a broker that was killed may have left the checkpoint's name unsynced
	}
	for _, name := range names {
		log, segment := parseName(name, logSuffix), parseName(name, segmentSuffix)
		if log != nil && log[0] == s.checkpoint.epoch || segment != nil && segment[2] > lastSegment {
			continue
		}
		if err == nil && !needed[name] && (isDataFile(name) || isScratch(name) && !s.cramped.Load()) {
			// A pager may have removed it meanwhile.
			if err = s.FS.Remove(name); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	return err
}

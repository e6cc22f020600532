package mqtt

import "github.com/lepusmq/lepus/engine/meta"

// mostUnsavedBytes of retained and held messages pause their publisher until the disk has caught up.
const mostUnsavedBytes = 1 << 20

// saving makes a session durable in numbered rounds, one at a time, each of which
// serves all that waits for it. A round syncs the queue's log if a delivery of QoS 2 has
// started or been settled, writes the record if that has changed, and syncs the catalog.
type saving struct {
	started, synced, done uint64 // the last round that has got that far
	wanted                bool
	changed               bool // since the record was written
	failed                bool
	settled               *source // its queue's log must be synced in the next round
	unsavedBytes          int     // since the last round started
}

func (s *saving) isBehind() bool { return s.unsavedBytes > mostUnsavedBytes }

// nextRound returns the round after which all that has happened so far is durable.
func (c *connection) nextRound() uint64 {
	c.saving.wanted = true
	c.wake()
	return c.saving.started + 1
}

// remember is nextRound for a change to the record. If the session is not durable, it returns a round that is over.
func (c *connection) remember() uint64 {
	if !c.durable {
		return 0
	}
	c.saving.changed = true
	return c.nextRound()
}

// save starts a round if one is wanted and none is under way, and reports whether it did.
func (c *connection) save() bool {
	s := &c.saving
	if !s.wanted || s.started > s.done {
		return false
	}
	if s.isBehind() {
		c.Conn.Resume()
	}
	settled := s.settled
	s.wanted, s.settled, s.unsavedBytes = false, nil, 0
	if s.started++; settled != nil {
		settled.consumer.WhenSettled(func(err error) {
			s.changed = true
			c.afterLog(err)
		})
	} else {
		c.afterLog(nil)
	}
	return true
}

func (c *connection) afterLog(err error) {
	s := &c.saving
	recorded := func(_ meta.Effects, err error) {
		if err != nil {
			c.afterCatalog(err)
		} else {
			c.Shard.WhenSaved(c.afterCatalog)
		}
	}
	if err == nil {
		s.synced = s.started
	}
	if err == nil && s.changed && c.Session != nil {
		c.Session.Issue(c.record(), recorded)
	} else {
		recorded(meta.Effects{}, err)
	}
}

func (c *connection) afterCatalog(err error) {
	if c.saving.failed = c.saving.failed || err != nil; !c.saving.failed {
		c.saving.done = c.saving.started
	}
	c.releaseHeld()
	c.fail(err)
	c.wake()
}

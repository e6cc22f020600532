package bench

import (
	"fmt"
	"time"
)

// A publisher sends its part of a script and checks the confirms.
type publisher struct {
	*link
	index     int
	confirms  bool
	sent      uint64
	confirmed ledger
	// settled counts deliveries that have arrived with all earlier ones to the
	// same queue, so a lost message closes the window instead of being outrun.
	settled uint64
	// The messages from number markSent on were sent after markAt.
	markSent uint64
	markAt   time.Duration

	// A driver sets these where its protocol needs them.
	allowed uint64                         // messages from this number on must wait for the broker's credit
	number  func(publish []byte, n uint64) // puts a count into an encoded publish, just before it is sent
	commit  func()                         // appends the end of a transaction, whose answer the link is owed
}

// publish sends a batch, stopping before message number limit. A transaction is
// all the messages up to there, and starts when the last has been delivered.
func (p *publisher) publish(s *script, limit uint64) error {
	if limit = min(limit, p.allowed); p.sent >= limit || p.blocked || p.unsent() > 0 {
		return nil
	}
	if p.commit != nil {
		if p.owed > 0 || p.settled < p.sent {
			return nil
		}
		for p.sent < limit {
			frames, n := s.batch(newMessageID(p.index, p.sent), limit-p.sent, p.number)
			p.out, p.sent = append(p.out, frames...), p.sent+n
		}
		p.commit()
		return p.flush()
	}
	frames, n := s.batch(newMessageID(p.index, p.sent), limit-p.sent, p.number)
	p.sent += n
	written, err := p.write(frames)
	p.out = append(p.out, frames[written:]...)
	return err
}

// finished returns how many messages' worth is both delivered and, if asked for, confirmed.
func (p *publisher) finished(copies uint64) uint64 {
	if p.confirms {
		return min(p.settled/copies, p.confirmed.next)
	}
	return p.settled / copies
}

// confirm takes that of one publish, counted from 1, or of all up to it.
func (p *publisher) confirm(tag uint64, multiple bool) error {
	if multiple && tag == 0 { // the protocol's way to say "all so far"
		tag = p.sent
	}
	switch {
	case tag == 0 || tag > p.sent:
		return fmt.Errorf("%w: publish %d was confirmed but never sent", ErrCheck, tag)
	case multiple && !p.confirmed.tickThrough(tag-1), !multiple && !p.confirmed.tick(tag-1):
		return fmt.Errorf("%w: publish %d was confirmed twice", ErrCheck, tag)
	}
	return nil
}

package bench

import (
	"fmt"
	"time"
)

// A publisher sends its part of a script and checks the confirms.
type publisher struct {
	*link
	index   int
	checker *checker
	batch   uint64 // the most messages in one write
	// others are the links for lanes 1 and up, if each lane has its own.
	others    []*link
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
	number  func(publish []byte, n uint64) // puts a count into the start of an encoded publish, before each attempt to send it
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
	for writes := max(writesInTurn/p.batch, 1); writes > 0 && p.sent < limit; writes-- {
		l := p.link
		if lane := p.sent % uint64(len(p.others)+1); lane > 0 {
			l = p.others[lane-1]
		}
		if l.blocked || l.unsent() > 0 {
			break
		}
		frames, n := s.batch(newMessageID(p.index, p.sent), min(limit-p.sent, p.batch), p.number)
		written, err := l.write(frames)
		switch large := len(frames) > 2*writeBatch; {
		case err != nil || large && written == 0:
			return err
		case large && n == 1 && written > mostStamped:
			l.lent = frames[written:]
		default:
			l.out = append(l.out, frames[written:]...)
		}
		p.sent += n
	}
	return nil
}

// mostStamped is how far into a publish the script may write. The rest never changes.
const mostStamped = 4096

// writesInTurn is how many single messages a publisher sends between two polls.
const writesInTurn = 64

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
		return fmt.Errorf("%w: publish %d was confirmed but never sent", errCheck, tag)
	case multiple && !p.confirmed.tickThrough(tag-1), !multiple && !p.confirmed.tick(tag-1):
		return fmt.Errorf("%w: publish %d was confirmed twice", errCheck, tag)
	}
	return nil
}

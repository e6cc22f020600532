package bench

import (
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A publisher sends its part of a script and checks the confirms.
type publisher struct {
	*conn
	index        int
	confirms     bool
	transactions bool
	sent         uint64
	confirmed    ledger
	// settled counts deliveries that have arrived with all earlier ones to the
	// same queue, so a lost message closes the window instead of being outrun.
	settled uint64
	// The messages from number markSent on were sent after markAt.
	markSent uint64
	markAt   time.Duration
}

// publish sends a batch, stopping before message number limit. A transaction is
// all the messages up to there, and starts when the last has been delivered.
func (p *publisher) publish(s *script, limit uint64) error {
	if p.sent >= limit || p.blocked || p.unsent() > 0 {
		return nil
	}
	if p.transactions {
		if p.commits > 0 || p.settled < p.sent {
			return nil
		}
		for p.sent < limit {
			frames, n := s.batch(newMessageID(p.index, p.sent), limit-p.sent)
			p.out, p.sent = append(p.out, frames...), p.sent+n
		}
		p.commit()
		return p.flush()
	}
	frames, n := s.batch(newMessageID(p.index, p.sent), limit-p.sent)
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

// parse handles the frames that have been read.
func (p *publisher) parse() error {
	for {
		var err error
		kind, payload := p.next()
		switch method, args := wire091.ReadMethod(payload); {
		case kind == noFrame:
			return nil
		case kind == wire091.FrameMethod && method == wire091.BasicAck && p.confirms:
			err = p.confirm(args.LongLong(), args.Bits().Has(0))
		case kind == wire091.FrameMethod && method == wire091.BasicNack:
			err = fmt.Errorf("%w: the broker refused publish %d with basic.nack", ErrCheck, args.LongLong())
		default:
			err = p.other(kind, payload)
		}
		if err != nil {
			return err
		}
	}
}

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

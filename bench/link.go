package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A transport carries bytes to and from a broker, and never waits.
type transport interface {
	// send takes the start of b, which is not empty, and returns how much that was.
	send(b []byte) (int, error)
	// receive fills the start of b with what has arrived, which may be nothing. At the end it returns errHungUp.
	receive(b []byte) (int, error)
	// descriptor is readable while there is input. If it is negative, the loop calls receive on every turn.
	descriptor() int
	// drop ends the connection at once, if it is still open.
	drop()
}

var errHungUp = errors.New("the broker hung up")

// readBatch is the most that one read takes.
const readBatch = 256 << 10

// A link is a transport with its buffers.
type link struct {
	transport
	in     []byte // received; in[:parsed] is done with
	parsed int
	outbox
	// lent is the end of a large publish, to be sent from where it lies before anything in the outbox.
	lent     []byte
	records  *records // nil without TLS
	bodySize int      // of the messages that it receives
	timeout  time.Duration

	// The link's client keeps these for the loop.
	blocked    bool   // the broker has asked it not to publish
	blockedFor string // the reason that the broker gave last
	owed       int    // answers that must come before it may leave
	shut       bool   // its leave is answered
}

// An outbox holds what is to be sent; out[:flushed] is done with.
type outbox struct {
	out     []byte
	flushed int
}

func (o *outbox) left() int { return len(o.out) - o.flushed }

// drain offers what is left, which may be nothing, to write.
func (o *outbox) drain(write func([]byte) (int, error)) error {
	n, err := write(o.out[o.flushed:])
	if o.flushed += n; o.flushed >= 4*o.left() {
		o.out, o.flushed = o.out[:copy(o.out, o.out[o.flushed:])], 0
	}
	return err
}

// write sends the start of b, and returns how much the caller is rid of.
func (l *link) write(b []byte) (int, error) {
	if l.records != nil {
		return l.writeSealed(b)
	}
	return l.offer(b)
}

// offer hands the transport as much of b as it will take.
func (l *link) offer(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	return l.send(b)
}

// flush writes pending output.
func (l *link) flush() error {
	if l.unsent() == 0 {
		return nil
	}
	if len(l.lent) > 0 {
		n, err := l.write(l.lent)
		l.lent = l.lent[n:]
		return err
	}
	return l.drain(l.write)
}

func (l *link) unsent() int {
	if l.records != nil {
		return l.left() + l.records.sealed.left()
	}
	return l.left() + len(l.lent)
}

// fill reads what has arrived. It invalidates all slices of the input.
func (l *link) fill() error {
	// The buffer starts small, and grows on a busy connection until it holds a batch and a whole delivery.
	full, most := len(l.in) == cap(l.in), readBatch+2*l.bodySize
	l.in, l.parsed = l.in[:copy(l.in, l.in[l.parsed:])], 0
	switch {
	case len(l.in) >= most:
		return fmt.Errorf("the broker sent %d bytes without finishing a delivery", len(l.in))
	case l.records != nil:
		return l.fillSealed()
	case full && cap(l.in) < most:
		l.in = slices.Grow(l.in, min(max(4*cap(l.in), 1024), most)-len(l.in))
	}
	n, err := l.receive(l.in[len(l.in):min(len(l.in)+readBatch, cap(l.in))])
	l.in = l.in[:len(l.in)+n]
	return err
}

// until sends what is pending and spins until step, which takes what it can of the input, is done.
func (l *link) until(ctx context.Context, step func() (done bool, err error)) error {
	for start := time.Now(); ; {
		if done, err := step(); done || err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		} else if time.Since(start) > l.timeout {
			return fmt.Errorf("no answer in %v", l.timeout)
		}
		if err := l.flush(); err != nil {
			return err
		}
		yield()
		if err := l.fill(); err != nil {
			return err
		}
	}
}

// parseUntil has the link's client take the input until what it waits for has come.
func (l *link) parseUntil(ctx context.Context, c client, what any, hasCome func() bool) error {
	if err := l.until(ctx, func() (bool, error) { err := c.parse(); return hasCome(), err }); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// awaitAnswer waits for one that the client takes as it does that to its leave, and goes on.
func (l *link) awaitAnswer(ctx context.Context, c client, what string) error {
	err := l.parseUntil(ctx, c, what, func() bool { return l.shut })
	l.shut = false
	return err
}

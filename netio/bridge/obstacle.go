package bridge

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

const (
	// firstWait is how many of its delays a link waits before it first tries an obstacle again.
	firstWait = 6
	// longestWait is where that stops doubling.
	longestWait = 365 * 24 * time.Hour
)

var (
	errStuck = errors.New("the link has given it back, and goes on once it has been removed or can be taken")
	// errFreed ends a wary connection, whose one message has crossed.
	errFreed = errors.New("the obstacle has gone")
)

// An obstacle is a message at a link's source that the link cannot take.
//
// Each try counts against the delivery limit of every message that the source sends for it, and AMQP
// does not tell whether there is a limit. So a link tries with one message alone, and seldom.
type obstacle struct {
	tries int // that have failed
	wait  time.Duration
	// hasShrunk says that a shorter queue has been the cause of a try. If that try failed, another
	// consumer or an expiry is at work, which would be the cause of any number.
	hasShrunk bool
}

// bide waits for the next try: twice as long as before, or until the queue has become shorter.
func (l *link) bide(stop context.Context) {
	o, delay := &l.obstacle, max(l.delay, promptDelay)
	o.tries, o.wait = o.tries+1, min(max(2*o.wait, firstWait*min(delay, longestWait)), longestWait)
	waiting, cancel := context.WithTimeout(stop, o.wait)
	defer cancel()
	if l.watch(waiting, !o.hasShrunk) {
		o.hasShrunk = true
	}
}

// watch looks at the link's queues over a connection of its own. It returns true once
// the source has gone or, if that counts, become shorter, and false when ctx ends.
func (l *link) watch(ctx context.Context, shrinking bool) bool {
	for l.from.Protocol != amqp10Protocol {
		source, err := l.connect(ctx, ctx, &l.from, func(e end) error { return l.watchQueues(e.state(), e.(broker), shrinking) })
		if err == nil {
			source.close()
			return true
		} else if !sleep(ctx, max(l.delay, promptDelay)) {
			return false
		}
	}
	<-ctx.Done()
	return false
}

// watchQueues is [link.watch] on one connection. Each look keeps the queues from expiring, as a consumer would.
func (l *link) watchQueues(ctx context.Context, source broker, shrinking bool) error {
	for before := 0; ; {
		status, err := source.inspectQueue(l.queue)
		if err == nil && l.filled != "" {
			_, err = source.inspectQueue(l.filled)
		}
		switch {
		case meta.Refused(err, meta.NotFound) || err == nil && status.Messages < before && shrinking:
			return nil
		case err != nil:
			return err
		case !sleep(ctx, idleTime):
			return context.Cause(ctx)
		}
		before = max(status.Messages, 1) // an empty queue has no obstacle
	}
}

// watchStalls watches the queues whenever the link has no destination, or messages that do not move. It then
// reads nothing from the source, and so would not learn that a timeout has cancelled its consumer.
func (l *link) watchStalls(ctx context.Context) {
	stalls := func() bool {
		before := l.forwarded.Load()
		if !sleep(ctx, 2*idleTime) || l.forwarded.Load() != before {
			return false
		}
		destination := l.target.Load()
		return destination == nil || destination.Err() != nil || l.pending.Load() > 0
	}
	for ctx.Err() == nil {
		if stalls() {
			end := background(ctx, func(ctx context.Context) { l.watch(ctx, false) })
			for stalled := true; stalled; {
				stalled = stalls()
			}
			end()
		}
	}
}

// background runs a job until ctx ends or end is called, which waits for it.
func background(ctx context.Context, job func(context.Context)) (end func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	running.Go(func() { job(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

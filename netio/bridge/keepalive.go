package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// A link keeps its own queues from expiring by looking at them. A consumer would do that too, but AMQP 0-9-1 has none
// that takes no messages, and what one holds for long meets the source's consumer_timeout and its delivery limit.
const (
	looksPerExpiry = 4
	// shortestLook bounds the load on the source.
	shortestLook = 5 * time.Millisecond
)

// expiring gives a link's own queue a lease, unless it has one, in case the link cannot delete it.
func expiring(args field.Table) field.Table {
	if _, given := args.Get("x-expires"); given {
		return args
	}
	return slices.Clip(args).With("x-expires", field.Int((24 * time.Hour).Milliseconds()))
}

// noteArguments takes those that the link declares its queues with.
func (l *link) noteArguments(args field.Table) {
	given, _ := args.Get("x-expires")
	ms, _ := given.Int()
	kind, _ := args.Get("x-queue-type")
	l.expiry, l.isClassic = time.Duration(min(ms, meta.LongestTTL))*time.Millisecond, string(kind.Data) == "classic"
}

// lookTime is the time from one look to the next.
func (l *link) lookTime() time.Duration {
	if l.expiry <= 0 {
		return idleTime
	}
	return min(max(l.expiry/looksPerExpiry, shortestLook), idleTime)
}

// watch looks at the link's queues over connections of its own. It returns true once
// the source has gone or, if that counts, become shorter, and false when ctx ends.
func (l *link) watch(ctx context.Context, shrinking bool) bool {
	if l.from.Protocol == amqp10Protocol {
		<-ctx.Done()
		return false
	}
	// A host that falls silent holds a look up for longer than a queue may last, so another looks too.
	// That may be a broker which never had the queues, so their absence there says nothing.
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	if others := slices.DeleteFunc(slices.Clone(l.from.endpoints), func(e *endpoint) bool { return e == l.reached }); len(others) > 0 {
		defer background(ctx, func(ctx context.Context) {
			if l.lookOut(ctx, others, shrinking) == nil {
				end(errFreed)
			}
		})()
	}
	err := l.lookOut(ctx, []*endpoint{l.reached}, shrinking)
	return err == nil || isAbsent(err) || errors.Is(err, errFreed)
}

// lookOut is [link.watchQueues] through some of the URIs, and connects again after any other failure.
func (l *link) lookOut(ctx context.Context, endpoints []*endpoint, shrinking bool) error {
	for {
		source, err := l.connectAmong(ctx, ctx, &l.from, endpoints, func(e end) error { return l.watchQueues(e.state(), e.(broker), shrinking) })
		switch {
		case err == nil:
			source.close()
			return nil
		case isAbsent(err):
			return err
		case !sleep(ctx, max(l.delay, promptDelay)):
			return context.Cause(ctx)
		}
	}
}

// watchQueues looks at the queues on one connection, which keeps them from expiring as a consumer would.
// It returns nil if it is to notice that the source becomes shorter, and has.
func (l *link) watchQueues(ctx context.Context, source broker, shrinking bool) error {
	if l.needsRenewal(source) {
		for _, queue := range []string{l.queue, l.filled} {
			if queue != "" { // each on its own connection, which a refusal ends
				defer background(ctx, func(ctx context.Context) { l.renew(ctx, source.state().endpoint, queue) })()
			}
		}
	}
	for before := 0; ; {
		status, err := source.inspectQueue(l.queue)
		if l.filled != "" && (err == nil || isDown(err)) {
			_, other := source.inspectQueue(l.filled)
			err = cmp.Or(other, err)
		}
		switch {
		case err == nil && status.Messages < before && shrinking:
			return nil
		case err == nil:
			before = max(status.Messages, 1) // an empty queue has no obstacle
		case !isDown(err): // a queue's lease runs again when its node is back
			return err
		}
		if !sleep(ctx, l.lookTime()) {
			return context.Cause(ctx)
		}
	}
}

// watchStalls watches the queues whenever the link has no destination, or messages that do not move. It then
// reads nothing from the source, and so would not learn that a timeout has cancelled its consumer.
func (l *link) watchStalls(ctx context.Context) {
	if l.filled != "" { // which has no consumer, however well the messages move
		l.watch(ctx, false)
	}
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

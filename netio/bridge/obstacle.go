package bridge

import (
	"context"
	"errors"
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
	for l.from.Protocol != amqp10Protocol {
		source, err := l.connect(waiting, waiting, &l.from, func(e end) error { return l.watchQueue(e.(broker)) })
		if err == nil {
			source.close()
			o.hasShrunk = true
			return
		} else if !sleep(waiting, delay) {
			return
		}
	}
	<-waiting.Done()
}

// watchQueue returns nil once the queue is worth a try. Each look also keeps the link's queues from expiring, as a consumer would.
func (l *link) watchQueue(source broker) error {
	for before := 0; ; {
		status, err := source.inspectQueue(l.queue)
		if err == nil && l.filled != "" {
			_, err = source.inspectQueue(l.filled)
		}
		switch {
		case meta.Refused(err, meta.NotFound) || err == nil && status.Messages < before && !l.obstacle.hasShrunk:
			return nil
		case err != nil:
			return err
		case !sleep(source.state(), idleTime):
			return source.state().cause()
		}
		before = max(status.Messages, 1) // an empty queue has no obstacle
	}
}

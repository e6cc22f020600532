package bridge

import (
	"context"
	"errors"
	"time"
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

package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// graceTime is how long a link that is to stop waits for its confirms, which spares duplicates.
	graceTime = time.Second
	// promptDelay is the wait after a connection that had served for a while, and the least after any.
	promptDelay = 100 * time.Millisecond
	// endless is a count of messages to move that is never reached.
	endless = -1
)

// A task is what sets a shovel and the two kinds of federation link apart. One goroutine
// calls its methods, but for tend.
type task interface {
	// prepare declares what it needs at a source that has just been opened.
	prepare(l *link, source end) error
	// aim does so at a destination, and has it begin sending.
	aim(destination end) error
	// start subscribes, once there is a destination.
	start() error
	// tend runs from then until the source ends. Its error ends the source.
	tend() error
	// address gives a message its exchange, key and properties, in the batch's
	// memory, and reports whether it is to cross.
	address(m *Message, b *batch) bool
	// settling is told of the last message that the source is about to forget.
	settling(last *Message)
}

// A side is the ways to a link's source or destination.
type side struct {
	Side
	role      string
	endpoints []*endpoint
}

// A course is what a link does.
type course struct {
	from, to side
	acks     ackMode
	// delay is the wait between tries. With none, it tries once.
	delay time.Duration
	task  task
}

// A link keeps a course going: it connects, forwards, and connects again.
type link struct {
	course
	open func(l *line, s *side) (end, error)
	log  *slog.Logger

	settled int64
	left    int64 // how many it has yet to move, or endless
	lostAt  int64 // the number of the oldest message that it held when it last lost its source

	reached   *endpoint     // the source that it last found its queues at
	queue     string        // that it reads, which its task tells it
	filled    string        // another, where messages wait meanwhile
	expiry    time.Duration // the x-expires that it has given them, if any
	isClassic bool          // it has given them that type
	owns      bool          // it has declared them for itself, and they may expire
	obstacle  obstacle

	forwarded, pending, remaining atomic.Int64
	target                        atomic.Pointer[line]
	refusing                      atomic.Bool

	mu     sync.Mutex
	status Status
}

// errAgain ends a connection that is to be made again at once, with nothing amiss.
var errAgain = errors.New("it is starting again")

// isFinal reports whether an error ends [link.retry].
func isFinal(err error) bool {
	return errors.Is(err, errFinished) || errors.Is(err, errStuck) || errors.Is(err, errFreed)
}

// run returns nil if it is stopped, errFinished, or why the only try failed.
func (l *link) run(stop context.Context) error {
	life, kill := context.WithCancel(context.WithoutCancel(stop))
	defer kill()
	defer context.AfterFunc(stop, func() { sleep(life, graceTime); kill() })()
	for {
		switch err := l.serveSources(stop, life); {
		case errors.Is(err, errFreed):
			l.obstacle = obstacle{}
		case !errors.Is(err, errStuck) || l.delay == 0:
			return err
		default:
			l.noteFailure(err)
			l.bide(stop)
		}
		if stop.Err() != nil {
			return nil
		}
	}
}

// retry tries until the link stops or finishes, or within has ended.
func (l *link) retry(stop, within context.Context, try func() error) error {
	for {
		started, before := time.Now(), l.forwarded.Load()
		err := try()
		switch {
		case isFinal(err):
			return err
		case stop.Err() != nil || within.Err() != nil:
			return nil
		case errors.Is(err, errAgain):
			continue
		}
		if l.delay == 0 {
			return err
		}
		l.noteFailure(err)
		delay := max(l.delay, promptDelay)
		if l.forwarded.Load() > before && time.Since(started) > l.delay {
			delay = promptDelay
		}
		select {
		case <-time.After(delay):
		case <-stop.Done():
		case <-within.Done():
		}
		if stop.Err() != nil || within.Err() != nil {
			return nil
		}
	}
}

// connect returns the first end that opens and gets ready, of those that the side's URIs give in any order.
func (l *link) connect(stop, life context.Context, s *side, ready func(end) error) (end, error) {
	e, err := l.connectAmong(stop, life, s, s.endpoints, ready)
	if err == nil {
		l.noteEndpoint(s, e.state().endpoint)
	}
	return e, err
}

func (l *link) connectAmong(stop, life context.Context, s *side, endpoints []*endpoint, ready func(end) error) (e end, err error) {
	for _, i := range rand.Perm(len(endpoints)) {
		line := newLine(life, s.role, endpoints[i])
		line.isWary = s == &l.from && l.obstacle.tries > 0
		settled := context.AfterFunc(stop, func() { line.fail(stop.Err()) })
		if e, err = l.open(line, s); err == nil {
			if err = ready(e); err != nil {
				e.close()
			}
		}
		if settled(); err == nil {
			return e, nil
		}
		line.fail(err)
		if err = line.blame(err); errors.Is(err, errFinished) || errors.Is(err, errAgain) {
			break
		}
	}
	return nil, err
}

// serveSources is [link.serveSource] again and again. A link with two queues watches them whenever it has
// no source open, since each try fails, at once or after a long dial, while the node of one is down.
func (l *link) serveSources(stop, life context.Context) error {
	var watching func()
	endWatch := func() {
		if watching != nil {
			watching()
			watching = nil
		}
	}
	defer endWatch()
	watchAfter := func(err error) error {
		if watching == nil && l.filled != "" && err != nil && !isFinal(err) && !errors.Is(err, errAgain) {
			watching = background(stop, func(ctx context.Context) { l.watch(ctx, false) })
		}
		return err
	}
	return l.retry(stop, stop, func() error {
		return watchAfter(l.serveSource(stop, life, func(e end) error {
			endWatch()
			err := l.task.prepare(l, e)
			if err == nil || isDown(err) || l.reached == nil {
				l.reached = e.state().endpoint
			}
			return watchAfter(err)
		}))
	})
}

// serveSource is the life of one connection to the source.
func (l *link) serveSource(stop, life context.Context, prepare func(end) error) error {
	source, err := l.connect(stop, life, &l.from, prepare)
	if err != nil {
		return err
	}
	var tending sync.WaitGroup
	defer tending.Wait()
	defer source.close()
	defer l.pending.Store(0)
	f, from := &forwarder{link: l, source: source, wanted: l.left}, source.state()
	if l.remaining.Store(l.left); l.left == 0 {
		return errFinished
	} else if l.left == endless {
		f.wanted = math.MaxInt64
	}
	// The destination may be away for any time, and until it comes the queues have no consumer.
	endWatch := background(from, func(ctx context.Context) {
		if l.owns && sleep(ctx, l.lookTime()) {
			_ = l.watchQueues(ctx, source.(broker), false) // subscribing meets any fault again
		}
	})
	defer func() { endWatch() }()
	var unstarted error // the line may have failed first, by the refusal that this explains
	start := sync.OnceFunc(func() {
		if endWatch(); l.owns {
			endWatch = background(from, l.watchStalls)
		}
		if unstarted = l.task.start(); unstarted != nil {
			from.fail(unstarted)
		} else {
			tending.Go(func() {
				if err := l.task.tend(); err != nil {
					from.fail(err)
				}
			})
		}
	})
	err = l.retry(stop, from, func() error {
		destination, err := l.connect(stop, life, &l.to, l.task.aim)
		if err != nil {
			return err
		}
		defer destination.close()
		if start(); from.Err() == nil {
			l.noteRunning(destination.state())
			if f.pump(stop, destination); l.left == 0 {
				return errFinished
			} else if err := f.stuck(); err != nil {
				return fmt.Errorf("%w; %w", err, errStuck)
			} else if f.isFreed() {
				return errFreed
			}
		}
		return destination.state().fault()
	})
	switch {
	case errors.Is(unstarted, errAgain):
		return unstarted
	case from.Err() == nil || isFinal(err):
		return err
	case f.window.Len() == 0 || l.acks != onConfirm || stop.Err() != nil:
	case l.lostAt == l.settled+1:
		l.noteFailure(from.fault())
		l.insist(stop, life, *f.window.At(0))
		return errAgain
	default:
		l.lostAt = l.settled + 1
	}
	return from.fault()
}

// insist sends a message, which the source has taken back twice, until the destination has it. To subscribe
// before that would bring one consumer_timeout after another, and in the end the source's delivery limit.
func (l *link) insist(stop, life context.Context, m *Message) {
	defer background(stop, func(ctx context.Context) { l.watch(ctx, false) })()
	_ = l.retry(stop, stop, func() error { // only success or a stop ends it
		destination, err := l.connect(stop, life, &l.to, l.task.aim)
		if err != nil {
			return err
		}
		defer destination.close()
		to := destination.state()
		if err := destination.send([]*Message{m}); err != nil {
			to.fail(err)
		}
		select {
		case <-to.answered:
			if to.takeAnswers(nil)[0].taken {
				return errFinished
			}
			return to.whyRefused()
		case <-to.Done():
			return to.fault()
		}
	})
}

func (l *link) noteEndpoint(s *side, at *endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s == &l.from {
		l.status.From.URI = at.shown
	} else {
		l.status.To.URI = at.shown
	}
}

func (l *link) noteRunning(destination *line) {
	l.target.Store(destination)
	l.refusing.Store(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	// One that keeps failing at its first message has said so once.
	if time.Since(l.status.FailedAt) > time.Minute || l.status.Failures <= 1 {
		l.log.Info("a link is running", "from", l.status.From.URI, "to", l.status.To.URI)
	}
	l.status.State, l.status.Since, l.status.Connection = Running, time.Now(), destination.connection
}

func (l *link) noteFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status.State, l.status.Since = Failed, time.Now()
	l.noteError(err)
}

func (l *link) noteEnd(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.status.State, l.status.Since = Ended, time.Now(); errors.Is(err, errFinished) {
		l.log.Info("a shovel has moved all that it was to move", "messages", l.settled)
	} else {
		l.noteError(err)
	}
}

// noteError logs the same error at most once in a minute. The caller holds the lock.
func (l *link) noteError(err error) {
	s, text := &l.status, fmt.Sprintf("%.1000s", err)
	if s.Failures++; text != s.Error || time.Since(s.FailedAt) > time.Minute {
		l.log.Warn("a link has failed", "error", text)
		s.Error, s.FailedAt = text, time.Now()
	}
}

func (l *link) noteRefusing(destination *line, refusing bool) {
	if l.refusing.Swap(refusing) != refusing && refusing {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.noteError(destination.whyRefused())
	}
}

func (l *link) report() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.status
	s.Forwarded, s.Pending, s.Remaining = l.forwarded.Load(), l.pending.Load(), l.remaining.Load()
	if to := l.target.Load(); s.State == Running && to != nil {
		s.Blocked = to.blocked.Load() || l.refusing.Load()
	}
	return s
}

package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
)

const (
	// A drain that gets nothing for quietTime asks the source why. It ends after quietRounds of
	// those, or after starvedRounds while the source has messages and gives none.
	quietTime                  = 200 * time.Millisecond
	quietRounds, starvedRounds = 4, 100
	// tailTime is how long a drain follows a stream beyond its goal.
	tailTime = 5 * time.Second
)

var errStarved = errors.New("the source has messages, and delivers none")

// A Load is what to take from a queue, for the queue of the same name on another broker.
type Load struct {
	Queue, To string
	// Through is an exchange to which the destination's queue is bound first, after which messages
	// are published as they came. Without one they go through the default exchange, and lose any CC.
	Through string
	// Most is how many to take from a queue, and Window how many of them may be under way.
	Most, Window int64
	// Largest, if set, ends the drain before a larger body. The destination's own refusal
	// would lose the confirms of those before it, and so double them with each try.
	Largest int
	// Pull takes them without a consumer, whose end would delete an auto-delete queue.
	Pull bool
	// Stream, if set, has the drain read from an offset until the stream is quiet, which it cannot be before its goal.
	Stream *Span
	// Progress is told how many more the destination has confirmed.
	Progress func(int64)
}

// A Span is offsets of a stream. A start of -1 is its first.
type Span struct {
	Start, Goal int64
	// Exact says that the goal is the stream's end, so that there is no need to wait for quiet.
	Exact bool
}

// An Outcome is what a drain has done.
type Outcome struct {
	// Repeated counts those moved that the source had delivered before.
	Moved, Repeated int64
	// First and Last are the offsets of those moved from a stream.
	First, Last int64
	// Complete says that it ended because the source had no more.
	Complete bool
}

// A drain is the task of a load, and stands between the forwarder and the source.
//
// A message that goes back to the source counts against its delivery limit. So a drain holds
// back the last window's acknowledgements, and the source delivers no more than it is to move.
// To stop early, it only lowers that number to what the source may have sent already.
type drain struct {
	*remote
	Load
	Outcome
	link            *link
	interrupt, stop context.Context
	finish          context.CancelCauseFunc
	before          uint64 // deliveries on the connection
	acked           int64
	obstacle        error
	key             []byte
	scratch         field.Table

	arrived, offset atomic.Int64
}

var errQuiet = errors.New("the source has no more")

// Drain moves a load. The source forgets a message only once the destination has confirmed it.
// When the context ends, it moves what is under way, and returns no error for that.
func (d *Drainer) Drain(ctx context.Context, load Load) (Outcome, error) {
	to, err := parseURI(load.To, "/")
	if err = cmp.Or(err, d.reopen()); err != nil {
		return Outcome{}, err
	}
	destination, err := d.connect("destination", to)
	if err != nil {
		return Outcome{}, err
	}
	defer destination.close()
	stop, finish := context.WithCancelCause(context.Background())
	defer finish(nil)
	t := &drain{Load: load, interrupt: ctx, stop: stop, finish: finish, before: d.delivered, key: []byte(load.Queue)}
	l := &link{course: course{acks: onConfirm, task: t}, log: slog.New(slog.DiscardHandler), left: endless}
	if err := cmp.Or(t.prepare(l, d.source), t.aim(destination)); err != nil {
		return Outcome{}, destination.blame(err)
	}
	if err := t.start(); err != nil {
		defer d.hangUp()
		return Outcome{}, t.blame(err)
	}

	var tending sync.WaitGroup
	tending.Go(func() { finish(t.tend()) })
	f := &forwarder{link: l, source: t, wanted: math.MaxInt64}
	f.pump(stop, destination)
	finish(nil)
	err = cmp.Or(destination.fault(), t.blame(t.conclude()), t.obstacle, f.stuck())
	if d.delivered += uint64(t.Moved); err != nil || t.Moved != t.Most || t.Stream != nil || !t.isSpent(&tending) {
		d.hangUp()
	}
	tending.Wait()
	cause := context.Cause(stop)
	if t.Complete = errors.Is(cause, errQuiet); !t.Complete && !errors.Is(cause, context.Canceled) {
		err = cmp.Or(err, cause)
	}
	return t.Outcome, err
}

func (t *drain) prepare(l *link, source end) error {
	t.link, t.remote = l, source.(*remote)
	return nil
}

func (t *drain) aim(destination end) error {
	if t.Through != "" {
		if err := destination.(broker).change(meta.Bind{BindingSpec: meta.BindingSpec{Source: t.Through, Destination: t.Queue}}); err != nil {
			return err
		}
	}
	return destination.beginSending(sending{confirms: true, mandatory: true})
}

func (t *drain) start() error {
	var args field.Table
	if t.Stream != nil {
		start := field.String("first")
		if t.Stream.Start >= 0 {
			start = field.Int(t.Stream.Start)
		}
		t.Most, args = math.MaxInt64, args.With(offsetName, start)
		t.offset.Store(max(t.Stream.Start, 0) - 1)
	}
	t.Window = min(t.Window, t.Most)
	if err := t.limit(int(t.Window)); err != nil {
		return err
	} else if t.Pull {
		return t.pull(t.Queue, int(t.Window))
	}
	// The tag is new each time, since a quorum queue remembers one for a while after its end.
	return t.subscribe(subscription{queue: t.Queue, tag: "drain-" + strconv.FormatUint(t.before, 10), args: args, noWait: true})
}

func (t *drain) address(m *Message, b *batch) bool {
	number := t.arrived.Add(1)
	if t.Largest > 0 && len(m.Body) > t.Largest && t.obstacle == nil {
		t.Most, t.obstacle = number-1, fmt.Errorf("a message has %d bytes, and the destination's max_message_size is %d", len(m.Body), t.Largest)
	}
	if t.obstacle != nil {
		return false // and it is beyond the number that settle keeps to
	}
	if number == 1 && t.Stream != nil {
		t.First, _ = offsetOf(m)
	}
	if m.Redelivered {
		t.Repeated++
	}
	if t.Through != "" {
		return true
	}
	m.Exchange, m.Key = nil, t.key
	headers := wire091.HeadersOf(m.Properties)
	if _, has := headers.Get("CC"); has {
		t.scratch = headers.AppendWithout(t.scratch[:0], "CC")
		m.Properties = b.keep(wire091.AppendWithHeaders(nil, m.Properties, t.scratch))
	}
	return true
}

func (t *drain) settling(last *Message) {
	if t.Stream != nil && t.obstacle == nil {
		t.Last, _ = offsetOf(last)
		if t.offset.Store(t.Last); t.Stream.Exact && t.Last >= t.Stream.Goal {
			t.finish(errQuiet)
		}
	}
}

// settle is told how many the destination has confirmed.
func (t *drain) settle(last uint64) error {
	confirmed := min(int64(last), t.Most)
	t.Progress(confirmed - t.Moved)
	if t.Moved = confirmed; t.interrupt.Err() != nil {
		t.Most = min(t.Most, t.acked+t.Window)
	}
	if t.Moved >= t.Most {
		t.finish(nil)
	}
	more := min(t.Moved, t.Most-t.Window) - t.acked
	if more <= 0 {
		return nil
	}
	t.acked += more
	if err := t.remote.settle(t.before + uint64(t.acked)); err != nil || !t.Pull {
		return err
	}
	return t.pull(t.Queue, int(more))
}

// conclude sends the acknowledgements that were held back, once they can bring no more deliveries.
func (t *drain) conclude() error {
	err := t.cause()
	if err == nil && !t.Pull {
		err = t.unsubscribe()
	}
	if err == nil && t.acked < t.Moved {
		err = t.remote.settle(t.before + uint64(t.Moved))
	}
	return err
}

// isSpent reports whether the source has acted on all that, and delivered nothing more, so that the connection can serve again.
func (t *drain) isSpent(tending *sync.WaitGroup) bool {
	answered := make(chan error, 1)
	go func() {
		tending.Wait()
		_, err := t.inspectQueue(t.Queue)
		answered <- err
	}()
	select {
	case err := <-answered:
		return err == nil
	case <-t.arrivals:
		return false
	}
}

// tend returns why a drain is to end before it has its number.
func (t *drain) tend() error {
	l := t.link
	activity := func() int64 { return t.arrived.Load() + l.forwarded.Load() }
	behind := time.Now() // when a stream was last short of its goal
	for quiet, seen := 0, int64(0); sleep(t.stop, quietTime); {
		reached, refusing := t.Stream != nil && t.offset.Load() >= t.Stream.Goal, l.refusing.Load()
		if !reached {
			behind = time.Now()
		}
		switch quiet++; {
		case activity() != seen && time.Since(behind) > tailTime:
			return nil
		case activity() != seen || l.pending.Load() > 0 && !refusing:
			quiet, seen = 0, activity()
			continue
		case refusing && quiet >= quietRounds:
			return errRefusing
		case refusing:
			continue
		}
		// The answer comes behind any delivery that is on its way, however large.
		status, err := t.inspectQueue(t.Queue)
		switch {
		case err != nil:
			return t.blame(err)
		case quiet < quietRounds || activity() != seen:
		case t.interrupt.Err() != nil:
			return nil
		case reached || t.Stream == nil && (status.Messages == 0 || t.Pull):
			return errQuiet
		case quiet >= starvedRounds:
			return errStarved
		}
	}
	return nil
}

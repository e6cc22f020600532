package queue

import (
	"errors"
	"slices"

	"github.com/lepusmq/lepus/engine/clock"
)

// A Kind is a type of queue.
type Kind uint8

// The kinds.
const (
	Classic Kind = iota
	// Quorum keeps every message on disk, counts returns, and has two priorities.
	Quorum
	// Stream keeps its messages when they have been read.
	Stream
	// Delay has no consumers. Its messages leave as letters when they are due.
	Delay
)

func (k Kind) expires() bool { return k == Classic || k == Quorum }

// Overflow is what a full queue does with one more message.
type Overflow uint8

// The ways to overflow.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDeadLetter
)

// None is the value of a limit that is not set.
const None = -1

// A Config is how a queue behaves. Times are in milliseconds.
type Config struct {
	// ID names the queue in the store.
	ID                                  uint64
	Kind                                Kind
	Durable, Lazy, SingleActiveConsumer bool
	// Replicated has it opened as a [Replica].
	Replicated bool
	// DeadLetter has dead messages become letters, and not just end.
	DeadLetter          bool
	MaxPriority         uint8
	Overflow            Overflow
	TTL, Expires        int64
	MaxLength, MaxBytes int64
	DeliveryLimit       int64
	MaxAge              int64
	SegmentBytes        int64 // zero for the usual size
}

// Plain is the configuration of a queue with no arguments.
var Plain = Config{TTL: None, Expires: None, MaxLength: None, MaxBytes: None, DeliveryLimit: None, MaxAge: None}

// A Queue holds messages for its consumers. It must be opened before any other use.
type Queue struct {
	Config
	// Owner and Arriving are the host's own.
	Owner    any
	Arriving Set
	counters Counters
	core     *Core

	lanes                    []*lane // by priority, where some are nil, or by time
	only                     *lane   // if there can be no other
	top                      int     // no lane above it has a waiting message
	urgentRun                uint8   // high-priority deliveries in a row
	count                    int
	bodyBytes, heldBodyBytes int64
	// These are of the messages that wait, and that are held, and are not logged.
	transient, heldTransient int

	heldCount, heldBytes, letterCount, letterBytes int

	consumers   []*Consumer
	first, last *Consumer // of those that can take a message, best first
	active      *Consumer // the single active consumer
	arrivals    uint64
	getters     []func(Delivery, error)
	pauses      int
	restrained  bool
	halted      bool // restrained for good

	retries             uint8
	retrying            bool // refused letters are to be tried again now
	timer, lease, retry clock.Timer
	alarmed             bool // the timer has fired, and its work is not done
	lazyDue             bool // likewise, for paging out
	stream              *stream
	delay               *delay
	replica             *Replica
	resets              uint32 // tells a count of its bytes that has been overtaken

	scheduled, throttled, closed bool
	timed                        bool // it has had a message that expires
	usage                        usage
}

// Open puts the queue on a core, unless it is there.
func (q *Queue) Open(c *Core) {
	if q.core != nil {
		return
	}
	switch q.core = c; q.Kind {
	case Stream:
		q.stream = new(stream)
	case Delay:
		q.delay = new(delay)
	case Classic, Quorum:
	}
	if q.Replicated {
		q.Replicate(false)
	}
	q.Renew()
}

// IsOpen reports whether [Queue.Open] has been called.
func (q *Queue) IsOpen() bool { return q.core != nil }

// Closed reports whether the queue has been deleted.
func (q *Queue) Closed() bool { return q.closed }

// Len returns the number of messages that wait for a consumer.
func (q *Queue) Len() int {
	// The excess may still be on the disk, but it is as good as dropped.
	if q.MaxLength != None && q.Overflow == DropHead {
		return min(q.count, int(q.MaxLength))
	}
	return q.count
}

func (q *Queue) lane(key uint64) *lane {
	if q.Kind == Delay {
		return q.delayLane(key)
	}
	if index := int(key); index >= len(q.lanes) {
		q.lanes = append(q.lanes, make([]*lane, index+1-len(q.lanes))...)
	}
	if q.lanes[key] == nil {
		q.lanes[key] = q.newLane(key)
	}
	if !q.lanes[key].isAside {
		q.top = max(q.top, int(key))
	}
	if q.Kind == Classic && q.MaxPriority == 0 {
		q.only = q.lanes[0]
	}
	return q.lanes[key]
}

// nextLane returns the lane that the next message comes from. The queue is not empty.
func (q *Queue) nextLane() *lane {
	for q.lanes[q.top] == nil || q.lanes[q.top].count == 0 {
		q.top--
	}
	// A quorum queue lets a normal message through after every two urgent ones.
	if q.urgentRun >= 2 && q.lanes[0] != nil && q.lanes[0].count > 0 {
		return q.lanes[0]
	}
	return q.lanes[q.top]
}

func (q *Queue) schedule() {
	if !q.scheduled {
		q.scheduled = true
		q.core.runnable.Push(q)
	}
}

// Step does a turn's share of the queue's work, and returns about how many bytes
// it moved. Whatever gives a queue work schedules this, and does not do it, so
// that a batch of requeued messages is back in order before the first one leaves.
func (q *Queue) Step() (spent int) {
	switch {
	case q.closed:
	case q.Kind == Stream:
		spent = q.stepStream()
	case q.Passive():
		spent = q.stepPassive()
	case q.Kind == Delay:
		spent = q.stepDelay()
	default:
		if q.alarmed {
			spent = q.expire()
		}
		if spent += q.dispatch(); q.retrying {
			spent += q.retryLetters()
		}
		if q.Lazy {
			spent += q.pageOutLazily()
		}
	}
	if q.core.handOut(); spent >= queueTurnBytes {
		q.schedule()
	}
	return spent
}

// CatchUp does what a client that asks about the queue would expect to be done already.
func (q *Queue) CatchUp() {
	// The timer runs at most sweepInterval behind the first message's time.
	q.alarmed = q.alarmed || q.timer.DueBy(q.core.clock.Now()+int64(sweepInterval))
	q.Step()
}

// Pause keeps messages from leaving the head until [Queue.Unpause] has been called
// as often, so that many can be put back over several turns and still leave in order.
func (q *Queue) Pause() { q.pauses++ }

// Unpause undoes one [Queue.Pause].
func (q *Queue) Unpause() {
	q.pauses--
	q.schedule()
}

// isWanted reports whether a client is ready for a message.
func (q *Queue) isWanted() bool { return len(q.getters) > 0 || q.first != nil && !q.holdsTooMuch() }

// dispatch takes messages from the head for as long as something wants them.
func (q *Queue) dispatch() (spent int) {
	for spent < DeliveryTurnBytes && q.count > 0 && q.pauses == 0 {
		trim := q.mustTrim()
		if !trim && !q.isWanted() {
			break
		}
		l := q.nextLane()
		head := l.head()
		if head == nil {
			if l.damage != nil {
				q.answerGetters(l.damage)
				for len(q.consumers) > 0 {
					q.dismiss(q.consumers[0])
				}
			}
			break
		}
		// An empty message is work too. Its frames are more than this, so a queue keeps up with a read.
		if spent += int(head.Size) + entryBytes; l.returned.isCostly() {
			spent += DeliveryTurnBytes / 8
		}
		switch expired := head.time <= q.core.clock.Now(); {
		case (trim || expired) && q.lettersFull():
			return spent
		case trim:
			e := l.pop(head)
			q.kill(l, &e, MaxLength)
		case expired:
			e := l.pop(head)
			q.kill(l, &e, Expired)
		case len(q.getters) > 0 && q.holdsTooMuch(): // by now, since they waited for the disk
			q.answerGetters(ErrHoldsTooMuch)
		case len(q.getters) > 0:
			var d [1]Delivery
			q.lend(l, []Entry{l.pop(head)}, d[:], 0, false)
			then := q.getters[0]
			q.getters = q.getters[1:]
			q.counters.Got++
			q.core.handOut()
			then(d[0], nil)
		default:
			spent += q.deliverFrom(l, head)
		}
	}
	if q.count == 0 {
		q.answerGetters(nil)
	}
	return spent
}

// deliverFrom gives the next consumer its turn at a lane, and returns the bytes that it took after the head.
func (q *Queue) deliverFrom(l *lane, head *Entry) (more int) {
	c, most, counted := q.claimConsumer()
	if c == nil {
		return 0
	}
	entries, window := append(q.core.leaving[:0], l.pop(head)), c.WindowBytes
	window -= int(entries[0].Size)
	for len(entries) < most && more < min(window, DeliveryTurnBytes) && q.count > 0 && q.nextLane() == l && q.Kind == Classic {
		if head = l.head(); head == nil || head.time <= q.core.clock.Now() {
			break
		}
		more += int(head.Size)
		entries = append(entries, l.pop(head))
	}
	q.deliver(c, l, entries, counted)
	return more + entryBytes*(len(entries)-1)
}

// ErrHoldsTooMuch refuses a get while unsettled messages fill the memory for them.
var ErrHoldsTooMuch = errors.New("too many messages are unacknowledged")

// Get takes the next message for a client that has no consumer, and gives it to
// then: at once, or when it has been loaded. It has no message if the queue is empty.
func (q *Queue) Get(then func(Delivery, error)) {
	if q.Renew(); q.count > 0 && q.holdsTooMuch() {
		then(Delivery{}, ErrHoldsTooMuch)
		return
	}
	q.CatchUp()
	q.getters = append(q.getters, then)
	q.Step()
}

func (q *Queue) answerGetters(err error) {
	q.core.handOut()
	getters := q.getters
	q.getters = nil
	for _, then := range getters {
		then(Delivery{}, err)
	}
}

// Purge drops the waiting messages. Their memory is freed over the next turns.
func (q *Queue) Purge() {
	for _, l := range q.lanes {
		if l != nil {
			l.purge()
		}
	}
	q.emptied()
	q.answerGetters(nil)
}

// Close ends the queue, and returns the consumers that it had.
func (q *Queue) Close() []*Consumer {
	consumers := slices.Clone(q.consumers)
	q.closed = true
	for _, c := range consumers {
		q.Cancel(c)
	}
	if q.Purge(); q.Kind == Delay {
		q.dropImminent()
	}
	if c := q.core; q.throttled {
		i := slices.Index(c.throttled, q)
		q.throttled, c.throttled = false, slices.Delete(c.throttled, i, i+1)
	}
	if r := q.replica; r != nil {
		r.Follow()
		r.Abandon()
		r.wake()
	}
	q.core.clock.Stop(&q.timer)
	q.core.clock.Stop(&q.lease)
	q.core.clock.Stop(&q.retry)
	q.core.noteClosed(q)
	return consumers
}

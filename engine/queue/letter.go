package queue

import (
	"time"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
)

// A Reason is why a message leaves a queue other than through a consumer.
type Reason uint8

// The reasons.
const (
	Expired Reason = iota
	MaxLength
	WasRejected
	DeliveryLimit
	// Due is the end of a delay.
	Due
)

// String returns the reason as a dead letter's headers have it.
func (r Reason) String() string {
	return [...]string{"expired", "maxlen", "rejected", "delivery_limit", "due"}[r]
}

// A Letter is a message that the host must route on from a queue. The queue
// keeps the message, on disk too, until [Letter.Done]: so a crash on the way
// may double it but cannot lose it.
type Letter struct {
	Queue   *Queue
	Message message.Ref
	// Size is the message's.
	Size   int
	Reason Reason
	// Logged says that the queue has the message on disk.
	Logged bool

	lane *lane // nil if the message never entered the queue
	slot uint32
}

// NextLetter returns the oldest letter, if there is one.
func (c *Core) NextLetter() (letter Letter, ok bool) {
	if c.letters.Len() == 0 {
		return Letter{}, false
	}
	return c.letters.Pop(), true
}

// HasLetters reports whether there is a letter.
func (c *Core) HasLetters() bool { return c.letters.Len() > 0 }

// Forwards reports whether the queue has letters that are neither done nor withheld.
func (q *Queue) Forwards() bool { return q.letterBytes > 0 }

// Restrain has a queue come to the end of its letters, so that whoever serves it next doubles none, or lets it go on. One that
// can make letters delivers nothing meanwhile, since a consumer could reject that. A replica withholds the
// letters of what was delivered before, or a consumer could keep it from ever coming to that end.
func (q *Queue) Restrain(restrained bool) {
	if q.restrained == restrained || q.halted || restrained && !q.DeadLetter && q.Kind != Delay {
		return
	}
	if q.restrained = restrained; restrained {
		q.Pause()
		return
	}
	if q.Unpause(); q.replica != nil {
		for _, letter := range q.replica.withheld {
			q.send(letter)
		}
		q.replica.withheld = nil
	}
}

// Halt restrains a queue for good, since its node stops. A logged message that clients of other
// nodes reject from now on makes no letter, and is delivered again after the restart or by the next leader.
func (q *Queue) Halt() {
	q.Restrain(true)
	q.halted = true
}

// IsVoid reports whether the message waits in its replica again, for the next leader. The letter is then done without being routed.
func (t Letter) IsVoid() bool { return t.lane != nil && t.lane.held.at(t.slot).isVoid() }

// kill disposes of an entry that is neither waiting nor held.
func (q *Queue) kill(l *lane, e *Entry, reason Reason) {
	if q.counters.Dead[reason]++; q.DeadLetter && !q.closed {
		q.post(l, l.hold(e), reason)
	} else {
		l.end(e)
	}
}

// post makes a letter of a held entry.
func (q *Queue) post(l *lane, slot uint32, reason Reason) {
	e := l.held.at(slot)
	q.letterCount++
	switch letter := (Letter{q, e.Message, int(e.Size), reason, e.isLogged(), l, slot}); {
	case q.restrained && q.replica != nil:
		q.replica.withheld = append(q.replica.withheld, letter)
	case q.halted && letter.Logged: // it stays held, and so on disk
	default:
		q.send(letter)
	}
}

func (q *Queue) send(letter Letter) {
	q.letterBytes += letter.Size
	q.core.letters.Push(letter)
}

// refuse disposes of an arriving entry that there is no room for.
func (q *Queue) refuse(e *Entry) {
	if q.Overflow != RejectPublishDeadLetter || !q.DeadLetter {
		q.core.release(e)
		return
	}
	q.send(Letter{Queue: q, Message: e.Message, Size: int(e.Size), Reason: MaxLength})
}

// Done lets the queue forget the message.
func (t Letter) Done() {
	q := t.Queue
	if q.lettersFull() {
		q.schedule()
	}
	if q.letterBytes -= t.Size; t.lane == nil {
		q.core.host.Release(t.Message, t.Message.Home())
		return
	}
	q.letterCount--
	var e Entry
	t.lane.unhold(t.slot, &e)
	if e.isVoid() {
		q.core.release(&e)
	} else if t.lane.end(&e); t.lane.isAside {
		q.retries = 0
	}
	if q.throttled || q.Kind == Delay {
		q.schedule()
	}
}

// A quorum queue has a lane for the refused letters of each reason, after those of its two priorities.
const (
	firstAside = 2
	// They are tried again after a second, and then ever more slowly: the queues
	// that did take a letter get another copy each time.
	mostDoublings = 7
)

// Refused has a quorum queue keep the message, to try again later. It waits in a
// lane of its own, where it can be paged out and holds up no consumer.
func (t Letter) Refused() {
	q := t.Queue
	if t.lane == nil || q.closed || t.IsVoid() {
		t.Done()
		return
	}
	q.letterCount--
	var e Entry
	t.lane.unhold(t.slot, &e)
	if q.letterBytes -= int(e.Size); t.lane.isAside {
		t.lane.putBack(&e)
	} else {
		e.time = store.Never
		t.lane.moveTo(q.lane(firstAside+uint64(t.Reason)), &e, 0)
	}
	q.retryLater()
	q.schedule()
}

func (q *Queue) retryLater() {
	if q.retrying = false; q.retry.Fire == nil {
		q.retry.Fire = func() {
			q.retrying, q.retries = true, min(q.retries+1, mostDoublings)
			q.schedule()
		}
	}
	q.core.clock.By(&q.retry, q.core.clock.Now()+int64(time.Second<<q.retries))
}

func (q *Queue) retryLetters() (spent int) {
	for _, l := range q.lanes[firstAside:] {
		for l != nil && l.count > 0 && spent < queueTurnBytes && !q.lettersFull() {
			head := l.head()
			if head == nil {
				break
			}
			e := l.pop(head)
			spent += int(e.Size)
			q.post(l, l.hold(&e), Reason(l.id.Lane-firstAside))
		}
	}
	return spent
}

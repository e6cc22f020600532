package queue_test

import (
	"cmp"
	"math"
	"slices"

	"github.com/lepusmq/lepus/engine/queue"
)

const never = math.MaxInt64

// A model is classic and quorum queues done naively: lists in memory, and every effect at once.
type model struct {
	now     int64
	queues  map[string]*modelQueue
	letters []modelLetter
	serial  int
	// raced says that letters have met in an order that the broker does not promise.
	raced bool
}

type modelQueue struct {
	queue.Config
	name, target string
	waiting      []*item
	consumers    []*modelConsumer // in order of arrival
	line         []*modelConsumer // those with room, in order of turn
	active       *modelConsumer
	yielding     bool
	urgentRun    int
	leaseEnd     int64
	moved        bool // messages have left it in this step
	gone         bool
}

type item struct {
	post
	serial    int
	due       int64
	delivered bool
	returns   int64
	deaths    []death // the latest first
}

type death struct {
	queue, reason string
	count         int64
}

type modelLetter struct {
	*item
	from *modelQueue
}

type modelConsumer struct {
	real                          *consumer
	prefetch, priority, unsettled int
	expected                      []*item
}

func (q *modelQueue) isLimited() bool { return q.MaxLength != queue.None || q.MaxBytes != queue.None }

func (q *modelQueue) over(items []*item) bool {
	var bytes int64
	for _, it := range items {
		bytes += int64(it.size)
	}
	return q.MaxLength != queue.None && int64(len(items)) > q.MaxLength || q.MaxBytes != queue.None && bytes > q.MaxBytes
}

func (q *modelQueue) rank(it *item) int {
	if q.Kind == queue.Quorum {
		return min(int(it.Priority)/5, 1)
	}
	return int(min(it.Priority, q.MaxPriority))
}

func (q *modelQueue) pop() *item {
	slices.SortFunc(q.waiting, func(a, b *item) int { return cmp.Or(q.rank(b)-q.rank(a), a.serial-b.serial) })
	i := 0
	if q.urgentRun >= 2 {
		i = max(slices.IndexFunc(q.waiting, func(it *item) bool { return q.rank(it) == 0 }), 0)
	}
	it := q.waiting[i]
	q.waiting, q.moved = slices.Delete(q.waiting, i, i+1), true
	return it
}

func (q *modelQueue) handOut(it *item) *item {
	if q.urgentRun++; q.Kind != queue.Quorum || q.rank(it) == 0 {
		q.urgentRun = 0
	}
	return it
}

func (q *modelQueue) deliver(it *item) {
	c := q.line[0]
	c.unsettled, c.expected, q.line = c.unsettled+1, append(c.expected, q.handOut(it)), q.line[1:]
	q.lineUp()
}

func (q *modelQueue) lineUp() {
	if q.SingleActiveConsumer && len(q.consumers) > 0 && (!slices.Contains(q.consumers, q.active) || q.yielding && q.active.unsettled == 0) {
		if q.active, q.yielding = q.consumers[0], false; q.Kind == queue.Quorum {
			q.active = slices.MaxFunc(q.consumers, func(a, b *modelConsumer) int { return a.priority - b.priority })
		}
	}
	isReady := func(c *modelConsumer) bool {
		return slices.Contains(q.consumers, c) && (c.prefetch == 0 || c.unsettled < c.prefetch) && (!q.SingleActiveConsumer || c == q.active && !q.yielding)
	}
	for _, c := range q.consumers {
		if !slices.Contains(q.line, c) {
			q.line = append(q.line, c)
		}
	}
	q.line = slices.DeleteFunc(q.line, func(c *modelConsumer) bool { return !isReady(c) })
	slices.SortStableFunc(q.line, func(a, b *modelConsumer) int { return b.priority - a.priority })
}

func (m *model) renew(q *modelQueue) {
	if q.leaseEnd = never; q.Expires != queue.None {
		q.leaseEnd = m.now + q.Expires
	}
}

func (m *model) enqueue(q *modelQueue, it *item) (taken bool) {
	if q.Overflow != queue.DropHead && q.over(append(slices.Clone(q.waiting), it)) {
		if q.Overflow == queue.RejectPublishDeadLetter {
			m.kill(q, it, "maxlen")
		}
		return false
	}
	m.serial++
	if it.serial, it.due = m.serial, never; q.TTL != queue.None {
		it.due = m.now + q.TTL
	}
	if it.HasTTL {
		it.due = min(it.due, m.now+it.TTL)
	}
	if len(q.line) > 0 {
		q.deliver(it)
	} else {
		q.waiting = append(q.waiting, it)
		m.dispatch(q)
	}
	return true
}

func (m *model) dispatch(q *modelQueue) {
	for q.Overflow == queue.DropHead && q.over(q.waiting) {
		m.kill(q, q.pop(), "maxlen")
	}
	for q.lineUp(); len(q.line) > 0 && len(q.waiting) > 0; {
		if it := q.pop(); it.due <= m.now {
			m.kill(q, it, "expired")
		} else {
			q.deliver(it)
		}
	}
}

func (m *model) settle(q *modelQueue, c *modelConsumer, it *item, outcome queue.Outcome) {
	switch c.unsettled--; {
	case q.gone:
		return
	case outcome == queue.Rejected:
		m.kill(q, it, "rejected")
	case outcome == queue.Requeued && q.Kind == queue.Quorum && it.returns == q.DeliveryLimit:
		m.kill(q, it, "delivery_limit")
	case outcome == queue.Requeued:
		if q.waiting = append(q.waiting, it); q.Kind == queue.Quorum {
			it.returns++
		}
		if q.Kind == queue.Quorum && q.DeliveryLimit == queue.None {
			m.serial++
			it.serial = m.serial
		}
	}
	m.dispatch(q)
}

func (m *model) kill(q *modelQueue, it *item, reason string) {
	if !q.DeadLetter {
		return
	}
	dead := &item{post: it.post, deaths: []death{{q.name, reason, 1}}}
	dead.HasTTL = false
	for _, d := range it.deaths {
		if d.queue == q.name && d.reason == reason {
			dead.deaths[0].count += d.count
		} else {
			dead.deaths = append(dead.deaths, d)
		}
	}
	i := slices.IndexFunc(dead.deaths, func(d death) bool { return d.reason == "rejected" || d.queue == q.target })
	if isCycle := i >= 0 && dead.deaths[i].reason != "rejected"; !isCycle && m.queues[q.target] != nil {
		m.letters = append(m.letters, modelLetter{dead, q})
	}
}

// forward routes the letters. A queue that must load its head first may see them
// before it has done what the model did at once, which matters to some queues.
func (m *model) forward() {
	for ; len(m.letters) > 0; m.letters = m.letters[1:] {
		first := m.letters[0]
		to := m.queues[first.from.target]
		isTouchy := to.isLimited() || to.MaxPriority > 0 || to.Kind == queue.Quorum || to.TTL == 0
		m.raced = m.raced || to.moved && isTouchy ||
			slices.ContainsFunc(m.letters, func(l modelLetter) bool { return l.from != first.from })
		m.enqueue(to, first.item)
	}
	for _, q := range m.queues {
		q.moved = false
	}
}

func (m *model) remove(q *modelQueue) {
	q.gone = true
	delete(m.queues, q.name)
}

// nextEvent returns when a message or a lease next runs out.
func (m *model) nextEvent() (due int64) {
	due = never
	for _, q := range m.queues {
		for _, it := range q.waiting {
			due = min(due, it.due)
		}
		if len(q.consumers) == 0 {
			due = min(due, q.leaseEnd)
		}
	}
	return due
}

func (m *model) expire() {
	var unused []*modelQueue
	for _, q := range m.queues {
		q.waiting = slices.DeleteFunc(q.waiting, func(it *item) bool {
			if it.due <= m.now {
				m.kill(q, it, "expired")
				q.moved = true
			}
			return it.due <= m.now
		})
		if len(q.consumers) == 0 && q.leaseEnd <= m.now {
			unused = append(unused, q)
		}
	}
	m.raced = m.raced || len(m.letters) > 1 || len(m.letters) > 0 && len(unused) > 0
	m.forward()
	for _, q := range unused {
		m.remove(q)
	}
	// A letter with no time to live may meet a sweep that is still under way, or the next.
	m.raced = m.raced || m.nextEvent() <= m.now
}

// restart follows the return of all unsettled messages to their queues.
func (m *model) restart() {
	for _, q := range m.queues {
		if !q.Durable {
			m.remove(q)
		}
	}
	for _, q := range m.queues {
		q.waiting = slices.DeleteFunc(q.waiting, func(it *item) bool { return !it.Persistent && q.Kind != queue.Quorum })
		q.consumers, q.line, q.urgentRun = nil, nil, 0
		m.renew(q)
		m.dispatch(q)
	}
}

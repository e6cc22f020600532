package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// An impatientBroker has queues that expire, by the test's clock.
type impatientBroker struct {
	mu     sync.Mutex
	queues map[string]*mortalQueue
	// The node of all queues but the one elsewhere is down between these times. Their leases start anew when it is back.
	downAt, backAt time.Time
	elsewhere      string
	// comparesFirst has it refuse other arguments even for such a queue, as lepus does.
	comparesFirst bool
	// cuts has the link's first connection end when that node goes down.
	cuts bool
}

// deadHost refuses each connection at once, and silentHost lets it time out once the link has been connected.
const deadHost, silentHost = "dead", "silent"

type mortalQueue struct {
	expiry     time.Duration
	usedAt     time.Time
	isConsumed bool
}

func (q *mortalQueue) isGone() bool {
	return q == nil || q.expiry > 0 && !q.isConsumed && time.Since(q.usedAt) >= q.expiry
}

// outage returns the refusal for a queue whose node is down.
func (b *impatientBroker) outage(name string) error {
	q, now := b.queues[name], time.Now()
	if q == nil || name == b.elsewhere || now.Before(b.downAt) || !now.Before(b.backAt) {
		return nil
	}
	q.usedAt = b.backAt
	return meta.Errorf(meta.NotFound, "home node of queue '%s' in vhost '/' is down or inaccessible", name)
}

// An impatientEnd is a connection to one. Each queue reports a message, and delivers none.
type impatientEnd struct {
	broker // what a link that moves nothing does not call
	line   *line
	host   *impatientBroker
}

func (e *impatientEnd) state() *line               { return e.line }
func (e *impatientEnd) close()                     { e.line.fail(errClosed) }
func (*impatientEnd) clusterName() string          { return "there" }
func (*impatientEnd) findExchange(string) error    { return nil }
func (*impatientEnd) change(...meta.Command) error { return nil }
func (*impatientEnd) beginSending(sending) error   { return nil }

// declareQueue does not bring back a queue that has expired, so that the test finds it.
func (e *impatientEnd) declareQueue(spec meta.QueueSpec) (string, error) {
	e.host.mu.Lock()
	defer e.host.mu.Unlock()
	given, _ := spec.Args.Get("x-expires")
	ms, _ := given.Int()
	if err := e.host.outage(spec.Name); err != nil && !e.host.comparesFirst {
		return "", err
	}
	if q, expiry := e.host.queues[spec.Name], time.Duration(ms)*time.Millisecond; q == nil {
		e.host.queues[spec.Name] = &mortalQueue{expiry: expiry, usedAt: time.Now()}
	} else if q.expiry != expiry {
		return "", meta.Errorf(meta.PreconditionFailed, "inequivalent arguments")
	}
	return spec.Name, e.host.outage(spec.Name)
}

func (e *impatientEnd) use(name string, consumes bool) error {
	e.host.mu.Lock()
	defer e.host.mu.Unlock()
	q := e.host.queues[name]
	if err := e.host.outage(name); err != nil {
		return err
	} else if q.isGone() {
		return meta.Errorf(meta.NotFound, "no queue '%s'", name)
	}
	q.usedAt, q.isConsumed = time.Now(), q.isConsumed || consumes
	return nil
}

func (e *impatientEnd) subscribe(s subscription) error { return e.use(s.queue, true) }

func (e *impatientEnd) inspectQueue(name string) (shard.Status, error) {
	return shard.Status{Messages: 1}, e.use(name, false)
}

// outlive runs a link for ten times the expiry of its queues. All of them must then exist, and be that many.
// admits says whether the nth connection to a side opens.
func (b *impatientBroker) outlive(t *testing.T, d *definition, ms int64, queues int, admits func(isSource bool, nth int) bool) {
	t.Helper()
	l, opened := &link{course: d.course, left: endless, log: slog.New(slog.DiscardHandler)}, map[*side]int{}
	var connected atomic.Bool
	l.open = func(line *line, s *side) (end, error) {
		if strings.HasPrefix(line.endpoint.address, silentHost) {
			if connected.Load() {
				sleep(line, line.endpoint.timeout)
			}
			return nil, errCut
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if opened[s]++; !admits(s == &l.from, opened[s]) || strings.HasPrefix(line.endpoint.address, deadHost) {
			return nil, errCut
		} else if b.cuts && opened[s] == 1 {
			time.AfterFunc(time.Until(b.downAt), func() { line.fail(errCut) })
		}
		connected.Store(true)
		return &impatientEnd{line: line, host: b}, nil
	}
	stop, cancel := context.WithTimeout(t.Context(), 10*time.Duration(ms)*time.Millisecond)
	defer cancel()
	if err := l.run(stop); err != nil {
		t.Fatal(err)
	}
	if len(b.queues) != queues {
		t.Errorf("there are %d queues, want %d", len(b.queues), queues)
	}
	for name, q := range b.queues {
		if q.isGone() {
			t.Errorf("with an x-expires of %d, %s has expired", ms, name)
		}
	}
}

var expiries = []int64{10, 100, 499, 500, 4000}

func TestAShovelKeepsItsQueueOverOneConnectionWhileTheDestinationIsDown(t *testing.T) {
	for _, ms := range expiries {
		synctest.Test(t, func(t *testing.T) {
			k := keysOf(fmt.Appendf(nil, `{"src-uri": "amqp://a", "src-exchange": "x", "src-queue-args": {"x-expires": %d}, "dest-uri": "amqp://b"}`, ms))
			d := readShovel(k, &shovel{}, false)
			if err := k.done(); err != nil {
				t.Fatal(err)
			}
			// Nor does it give up on a queue whose node is down for a while.
			expiry := time.Duration(ms) * time.Millisecond
			b := &impatientBroker{queues: map[string]*mortalQueue{}, downAt: time.Now().Add(3 * expiry), backAt: time.Now().Add(5 * expiry)}
			b.outlive(t, d, ms, 1, func(isSource bool, nth int) bool { return isSource && nth == 1 })
		})
	}
}

func someExchange(t *testing.T) (*meta.State, *meta.Exchange) {
	state := meta.New(1)
	if _, err := state.Apply(meta.AddVHost{Name: "/"}); err != nil {
		t.Fatal(err)
	}
	return state, state.VHost("/").Exchanges()[1]
}

func TestAFederatedExchangeWaitsForAStandInWhoseNodeIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, x := someExchange(t)
		d := readUpstream(&keys{table: field.Table{}.With("uri", field.String("amqp://a"))}, "/", "up").federateExchange(state, x, "here")
		queue, standIn := "federation: "+x.Name+" -> here", new(mortalQueue)
		b := &impatientBroker{queues: map[string]*mortalQueue{standInFor(queue): standIn}, backAt: time.Now().Add(time.Second), elsewhere: queue}
		if b.outlive(t, d, 2000, 2, func(bool, int) bool { return true }); !standIn.isConsumed {
			t.Error("its messages are left behind")
		}
	})
}

// The texts are those of RabbitMQ 4.2.5, of LavinMQ 2.9.1's source, and of lepus, which has no code's name before them for a local end.
func TestOnlyAQueueThatIsSaidNotToExistIsAbsent(t *testing.T) {
	const queue = "queue 'no queue 'q'' in vhost 'NOT_FOUND - no queue 'v''"
	for text, absent := range map[string]bool{
		"no " + queue:              true,
		"Queue 'q' doesn't exists": true,
		"Queue 'q' is unavailable": false,
		"queue 'Queue 'q' doesn't exists' in vhost '/' process is stopped by supervisor": false,
		"home node 'rabbit@a' of durable " + queue + " is down or inaccessible":          false,
		"home node of " + queue + " is down or inaccessible":                             false,
		queue + " has no leader that this node can reach":                                false,
		queue + " process is stopped by supervisor":                                      false,
		queue + " has crashed and failed to restart":                                     false,
		"failed to perform operation on " + queue + " due to timeout":                    false,
	} {
		for _, text := range []string{text, "NOT_FOUND - " + text} {
			if isAbsent(refusalOf(wire091.NotFound, text)) != absent {
				t.Errorf("%s: absent should be %t", text, absent)
			}
		}
	}
}

func TestAFederatedExchangeKeepsTheStandInWhileItEmptiesTheQueue(t *testing.T) {
	state, x := someExchange(t)
	for _, ms := range expiries {
		for _, hasDestination := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				k := &keys{table: field.Table{}.With("uri", field.String("amqp://a")).With("expires", field.Int(ms))}
				d := readUpstream(k, "/", "up").federateExchange(state, x, "here")
				b := &impatientBroker{queues: map[string]*mortalQueue{"federation: " + x.Name + " -> here": {}}}
				b.outlive(t, d, ms, 2, func(isSource bool, _ int) bool { return isSource || hasDestination })
			})
		}
	}
}

// The queue's node fails before the link has first connected, or while it waits for its destination.
// The stand-in would expire between two tries.
func TestAFederatedExchangeKeepsTheStandInWhileTheQueuesNodeIsDown(t *testing.T) {
	const expiry = 4 * time.Second
	state, x := someExchange(t)
	one, two := field.String("amqp://a"), field.Array(field.String("amqp://a"), field.String("amqp://"+deadHost))
	for name, c := range map[string]struct {
		uri                 field.Value
		downAfter           time.Duration
		comparesFirst, cuts bool
	}{
		"before":                      {uri: one},
		"before, comparing first":     {uri: one, comparesFirst: true},
		"before, with its URI listed": {uri: two},
		"before, with its URI silent": {uri: field.Array(field.String("amqp://a"), field.String("amqp://"+silentHost))},
		"meanwhile":                   {uri: one, downAfter: expiry},
		"meanwhile, ending the link":  {uri: one, downAfter: expiry, cuts: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k := &keys{table: field.Table{}.With("uri", c.uri).With("expires", field.Int(expiry.Milliseconds()))}
				d := readUpstream(k, "/", "up").federateExchange(state, x, "here")
				queue, now := "federation: "+x.Name+" -> here", time.Now()
				b := &impatientBroker{
					queues: map[string]*mortalQueue{queue: {}, standInFor(queue): {expiry: expiry, usedAt: now}},
					downAt: now.Add(c.downAfter), backAt: now.Add(9 * expiry), elsewhere: standInFor(queue), comparesFirst: c.comparesFirst, cuts: c.cuts,
				}
				b.outlive(t, d, expiry.Milliseconds(), 2, func(isSource bool, _ int) bool { return isSource })
			})
		})
	}
}

// A lookedAtEnd answers each look with the next of some lengths, and then with the last. With none it has no such queue.
type lookedAtEnd struct {
	*impatientEnd
	lengths []int
}

func (e *lookedAtEnd) inspectQueue(name string) (shard.Status, error) {
	if len(e.lengths) == 0 {
		return shard.Status{}, meta.Errorf(meta.NotFound, "no queue '%s'", name)
	}
	status := shard.Status{Messages: e.lengths[0]}
	e.lengths = e.lengths[min(1, len(e.lengths)-1):]
	return status, nil
}

func TestWhatEndsTheWaitOfAStuckLinkWithTwoURIs(t *testing.T) {
	state, x := someExchange(t)
	for name, c := range map[string]struct {
		hosts map[byte][]int // those left out are down
		ends  bool
	}{
		"nothing changes":                       {map[byte][]int{'a': {3}, 'b': {3}}, false},
		"its own host has a shorter queue":      {map[byte][]int{'a': {3, 2}}, true},
		"the other host has a shorter queue":    {map[byte][]int{'b': {3, 2}}, true},
		"its own host no longer has the queue":  {map[byte][]int{'a': {}, 'b': {3}}, true},
		"the other host does not have it":       {map[byte][]int{'a': {3}, 'b': {}}, false},
		"nor while the link's own host is down": {map[byte][]int{'b': {}}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			k := &keys{table: field.Table{}.With("uri", field.Array(field.String("amqp://a"), field.String("amqp://b")))}
			l := &link{course: readUpstream(k, "/", "up").federateExchange(state, x, "here").course, queue: "q"}
			l.reached, l.status.From.URI = l.from.endpoints[0], "its own"
			l.open = func(line *line, _ *side) (end, error) {
				if lengths, isUp := c.hosts[line.endpoint.address[0]]; isUp {
					return &lookedAtEnd{&impatientEnd{line: line}, lengths}, nil
				}
				return nil, errCut
			}
			start := time.Now()
			l.bide(t.Context())
			if ended := time.Since(start) < l.obstacle.wait; ended != c.ends || l.obstacle.hasShrunk != c.ends {
				t.Errorf("%s: it waited %v of %v, with %+v", name, time.Since(start), l.obstacle.wait, l.obstacle)
			}
			if uri := l.report().From.URI; uri != "its own" {
				t.Errorf("%s: the link reports %s as its source", name, uri)
			}
		})
	}
}

package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// An impatientBroker has queues that expire, by the test's clock.
type impatientBroker struct {
	mu     sync.Mutex
	queues map[string]*mortalQueue
}

type mortalQueue struct {
	expiry     time.Duration
	usedAt     time.Time
	isConsumed bool
}

func (q *mortalQueue) isGone() bool {
	return q == nil || q.expiry > 0 && !q.isConsumed && time.Since(q.usedAt) >= q.expiry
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
	if e.host.queues[spec.Name] != nil {
		return "", meta.Errorf(meta.PreconditionFailed, "inequivalent arguments")
	}
	given, _ := spec.Args.Get("x-expires")
	ms, _ := given.Int()
	e.host.queues[spec.Name] = &mortalQueue{expiry: time.Duration(ms) * time.Millisecond, usedAt: time.Now()}
	return spec.Name, nil
}

func (e *impatientEnd) use(name string, consumes bool) error {
	e.host.mu.Lock()
	defer e.host.mu.Unlock()
	q := e.host.queues[name]
	if q.isGone() {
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
	l.open = func(line *line, s *side) (end, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if opened[s]++; !admits(s == &l.from, opened[s]) {
			return nil, errCut
		}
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
			b := &impatientBroker{queues: map[string]*mortalQueue{}}
			b.outlive(t, d, ms, 1, func(isSource bool, nth int) bool { return isSource && nth == 1 })
		})
	}
}

func TestAFederatedExchangeKeepsTheStandInWhileItEmptiesTheQueue(t *testing.T) {
	state := meta.New(1)
	if _, err := state.Apply(meta.AddVHost{Name: "/"}); err != nil {
		t.Fatal(err)
	}
	x := state.VHost("/").Exchanges()[1]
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

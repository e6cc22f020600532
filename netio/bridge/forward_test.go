package bridge

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A world is a source queue and a destination that refuse, answer out of order and break off, as a seed says.
type world struct {
	t      *testing.T
	mu     sync.Mutex
	random *rand.Rand
	faults int   // that it has yet to bring about
	queue  []int // unacknowledged ones included
	taken  []int // by the destination, in order
	// confirmed are those that the link has been told of.
	confirmed map[int]bool
}

func (w *world) fails() bool {
	if w.faults == 0 || w.random.IntN(12) > 0 {
		return false
	}
	w.faults--
	return true
}

type fakeEnd struct {
	*line
	*world
	delivered []int
	settled   uint64
	sent      uint64
}

var errCut = errors.New("cut")

func (e *fakeEnd) close()                     { e.fail(errClosed) }
func (e *fakeEnd) beginSending(sending) error { return nil }

func (e *fakeEnd) subscribe(subscription) error {
	e.world.mu.Lock()
	defer e.world.mu.Unlock()
	e.delivered = slices.Clone(e.queue)
	size := 1 + e.random.IntN(40)
	go func() {
		for some := range slices.Chunk(e.delivered, size) {
			b := newBatch()
			for _, n := range some {
				b.messages = append(b.messages, Message{Body: b.keep([]byte(strconv.Itoa(n)))})
			}
			select {
			case e.arrivals <- b:
			case <-e.Done():
				return
			}
		}
	}()
	return nil
}

func (e *fakeEnd) settle(last uint64) error {
	e.world.mu.Lock()
	defer e.world.mu.Unlock()
	if e.fails() {
		return errCut
	}
	for ; e.settled < last; e.settled++ {
		if n := e.delivered[e.settled]; !e.confirmed[n] && isForwarded(n) {
			e.t.Errorf("%d was acknowledged and not confirmed", n)
		}
		e.queue = e.queue[1:]
	}
	return nil
}

func (e *fakeEnd) send(messages []*Message) error {
	e.world.mu.Lock()
	defer e.world.mu.Unlock()
	for _, m := range messages {
		n, _ := strconv.Atoi(string(m.Body))
		if e.sent++; e.fails() {
			return errCut
		}
		a := answer{number: e.sent, taken: !e.fails()}
		if a.taken {
			e.taken = append(e.taken, n)
		}
		time.AfterFunc(time.Duration(e.random.IntN(1000)), func() {
			e.world.mu.Lock()
			defer e.world.mu.Unlock()
			if e.Err() == nil {
				e.confirmed[n] = e.confirmed[n] || a.taken
				e.answer(a)
			}
		})
	}
	return nil
}

func isForwarded(n int) bool { return n%7 != 0 }

// A sieve is a task that stops some messages.
type sieve struct{ source end }

func (s *sieve) prepare(_ *link, source end) error { s.source = source; return nil }
func (*sieve) aim(end) error                       { return nil }
func (s *sieve) start() error                      { return s.source.subscribe(subscription{}) }
func (*sieve) tend() error                         { return nil }
func (*sieve) settling(*Message)                   {}

func (*sieve) address(m *Message, _ *batch) bool {
	n, _ := strconv.Atoi(string(m.Body))
	return isForwarded(n)
}

func TestNothingIsAcknowledgedBeforeItIsConfirmedAndAllArrives(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			const count, spare = 150, 20
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), faults: int(seed % 20), confirmed: map[int]bool{}}
			var want []int
			for n := range count + spare {
				if w.queue = append(w.queue, n); n < count && isForwarded(n) {
					want = append(want, n)
				}
			}
			nowhere := side{endpoints: []*endpoint{{}}}
			nowhere.Protocol = amqp10Protocol // whose queues cannot be inspected either
			l := &link{course: course{from: nowhere, to: nowhere, acks: onConfirm, delay: time.Second, task: &sieve{}}, left: count, log: slog.New(slog.DiscardHandler)}
			l.open = func(line *line, _ *side) (end, error) { return &fakeEnd{line: line, world: w}, nil }
			stop, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			if err := l.run(stop); !errors.Is(err, errFinished) {
				t.Fatalf("seed %d: it ended with %v", seed, err)
			}
			time.Sleep(time.Second) // for the answers that nobody awaits
			w.mu.Lock()
			defer w.mu.Unlock()
			if seed%20 > 0 { // a fault may double and reorder
				w.taken = slices.Compact(slices.Sorted(slices.Values(w.taken)))
			}
			if !slices.Equal(w.taken, want) || len(w.queue) != spare {
				t.Errorf("seed %d: %v were taken, and %d are left", seed, w.taken, len(w.queue))
			}
		})
	}
}

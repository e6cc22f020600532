package council

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

var (
	exchange = meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: "x", Kind: "direct"}}
	queue    = meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "q", Durable: true}}
	binding  = meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "x", Destination: "q"}}
)

func (w *world) declareAll(on link.NodeID, unconfirmed bool) {
	w.t.Helper()
	for _, c := range []meta.Command{exchange, queue, binding} {
		if effects, err := w.node(on).state.Apply(c); err != nil || effects.Unconfirmed != unconfirmed {
			w.t.Fatalf("%+v: %v, with %+v", c, err, effects)
		}
	}
}

func TestARedeclarationIsNotLoggedAndNeedsNoMajority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		w.declareAll(1, false)
		before := w.shared(1)[progressKey]
		for id := range w.disks {
			w.declareAll(id, false)
		}
		if after := w.shared(1)[progressKey]; string(after) != string(before) {
			t.Errorf("the log has gone from %s to %s", before, after)
		}
		w.crash(2)
		w.crash(3)
		w.declareAll(1, true)
		other := exchange
		other.Kind = "topic"
		if _, err := w.node(1).state.Apply(other); !meta.Refused(err, meta.PreconditionFailed) {
			t.Errorf("another type: %v", err)
		}
	})
}

// The node has the exchange, and does not hear in time that it has been deleted.
func TestARedeclarationOnANodeThatIsBehindMakesWhatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		w.declareAll(1, false)
		w.rewire(func() { w.cuts[[2]link.NodeID{1, 3}] = true })
		_, err := w.node(1).state.Apply(meta.DeleteExchange{VHost: "/", Name: "x"})
		w.must(err)
		var answers sync.WaitGroup
		// The last is not a redeclaration, and fails if it overtakes the first.
		for _, c := range []meta.Command{exchange, binding, meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "x", Destination: "q", Key: "new"}}} {
			answers.Add(1)
			w.node(3).state.Submit(c, func(_ meta.Effects, err error) {
				if answers.Done(); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		w.rewire(func() { clear(w.cuts) })
		answers.Wait()
		s := w.node(2).state
		if x, exists := s.VHost("/").FindExchange("x"); !exists || len(s.BindingsFrom(x)) != 2 {
			t.Error("what was declared is missing")
		}
	})
}

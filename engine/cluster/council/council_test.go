package council

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

var seeds = flag.Uint64("seeds", 3, "how many histories to check")

// An operation declares an exchange of a kind or, with none, deletes it. A declaration
// fails if the exchange has another kind, and says which, so it also reads.
type operation struct{ name, kind string }

const unknown = "?"

var exchanges = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		byName := map[string][]porcupine.Operation{}
		for _, o := range history {
			byName[o.Input.(operation).name] = append(byName[o.Input.(operation).name], o)
		}
		for _, part := range byName {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if kind := input.(operation).kind; kind == "" || state == "" {
			state = kind
		}
		return output == unknown || output == state, state
	},
}

// perform returns the kind that the exchange then has, and false if the operation has surely had no effect.
func (o operation) perform(s *meta.State) (kind string, counts bool) {
	var c meta.Command = meta.DeleteExchange{VHost: "/", Name: o.name}
	if o.kind != "" {
		c = meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: o.name, Kind: o.kind}}
	}
	switch effects, err := s.Apply(c); {
	case effects.Unconfirmed:
		return unknown, true
	case err == nil:
		return o.kind, true
	case meta.Refused(err, meta.PreconditionFailed):
		_, current, _ := strings.Cut(err.Error(), "current is ")
		return strings.Trim(current, "'"), true
	default:
		return unknown, !errors.Is(err, errMinority)
	}
}

func (w *world) shared(id link.NodeID) map[uint64][]byte {
	records, err := storetest.Records(w.node(id).files.Catalog)
	w.must(err)
	maps.DeleteFunc(records, func(key uint64, _ []byte) bool { return key == seatKey || key == hardStateKey })
	return records
}

func (w *world) expectConvergence() {
	w.t.Helper()
	time.Sleep(10 * time.Second)
	for id := range w.disks {
		if got, want := w.shared(id), w.shared(1); !reflect.DeepEqual(got, want) {
			w.t.Errorf("node %d has %d records, at %s, and node 1 has %d, at %s", id, len(got), got[progressKey], len(want), want[progressKey])
		}
	}
}

func TestHistoriesAreLinearizableThroughFaults(t *testing.T) {
	for seed := range *seeds {
		var history []porcupine.Operation
		synctest.Test(t, func(t *testing.T) { history = runThroughFaults(t, seed) })
		answered := 0
		for _, o := range history {
			if o.Output != unknown {
				answered++
			}
		}
		if !porcupine.CheckOperations(exchanges, history) || answered < 50 {
			t.Errorf("seed %d: a history of %d operations, with %d answers, is too short or not linearizable", seed, len(history), answered)
		}
	}
}

func runThroughFaults(t *testing.T, seed uint64) (history []porcupine.Operation) {
	count := link.NodeID(3 + seed%2*2)
	w := newWorld(t, seed, count)
	var clients sync.WaitGroup
	var recording sync.Mutex
	var clock atomic.Int64
	var over atomic.Bool
	for client := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 1+client))
		clients.Go(func() {
			for ; !over.Load(); time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond) {
				n := w.node(1 + link.NodeID(r.IntN(int(count))))
				if n == nil {
					continue
				}
				o := operation{fmt.Sprint(r.IntN(6)), []string{"", "direct", "topic", "fanout"}[r.IntN(4)]}
				call := clock.Add(1)
				kind, counts := o.perform(n.state)
				done := porcupine.Operation{Input: o, Call: call, Output: kind, Return: clock.Add(1)}
				if kind == unknown {
					done.Return = math.MaxInt64
				}
				if recording.Lock(); counts {
					history = append(history, done)
				}
				recording.Unlock()
			}
		})
	}
	r := rand.New(rand.NewPCG(seed, 99))
	pick := func() link.NodeID { return 1 + link.NodeID(r.IntN(int(count))) }
	heal := func() {
		w.rewire(func() { clear(w.cuts); w.rough = false })
		for id := link.NodeID(1); id <= count; id++ {
			if w.node(id) == nil {
				w.start(id)
			}
		}
	}
	for range 8 {
		for range 1 + r.IntN(int(count)) {
			if a, b := pick(), pick(); r.IntN(3) == 0 {
				w.crash(a)
			} else {
				w.rewire(func() { w.cuts[[2]link.NodeID{a, b}], w.rough = true, a < b })
			}
			time.Sleep(time.Duration(r.IntN(2000)) * time.Millisecond)
		}
		heal()
		time.Sleep(2 * time.Second)
	}
	over.Store(true)
	clients.Wait()
	w.expectConvergence()
	return history
}

func TestWhatWasAnsweredSurvivesAPowerCutOfAllNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		for round := range 6 {
			name := fmt.Sprint(round)
			_, err := w.node(link.NodeID(1 + round%3)).state.Apply(meta.AddVHost{Name: name})
			w.must(err)
			for id := range link.NodeID(3) {
				w.node(id + 1).dark.Store(true)
			}
			for id := range link.NodeID(3) {
				w.crash(id + 1)
			}
			w.start(1)
			w.start(2)
			w.start(3)
			for id := range link.NodeID(3) {
				if <-w.node(id + 1).group.CaughtUp(); w.node(id+1).state.VHost(name) == nil {
					t.Fatalf("node %d has lost the change of round %d", id+1, round)
				}
			}
		}
	})
}

func TestCommandsThatAreUnderWayTogetherApplyOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		w.rewire(func() { w.rough = true })
		var answers sync.WaitGroup
		answered := 0
		for i := range 200 {
			var c meta.Command = meta.AddVHost{Name: "v"}
			if i%2 == 1 {
				c = meta.DeleteVHost{Name: "v"} // which fails if it is repeated, or out of turn
			}
			answers.Add(1)
			w.node(2).state.Submit(c, func(_ meta.Effects, err error) {
				if err != nil || answered != i {
					t.Errorf("answer %d is to command %d: %v", answered, i, err)
				}
				answered++
				answers.Done()
			})
			if time.Sleep(3 * time.Millisecond); i == 100 {
				w.crash(1)
			}
		}
		time.Sleep(time.Second)
		w.rewire(func() { w.rough = false }) // well before any is overdue
		answers.Wait()
	})
}

func TestTheMajorityGoesOnAndTheMinorityRefusesInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		_, err := w.node(1).state.Apply(meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "own", Owner: 1<<48 + 256}})
		w.must(err)
		w.rewire(func() { w.cuts[[2]link.NodeID{1, 2}], w.cuts[[2]link.NodeID{1, 3}] = true, true })
		start := time.Now()
		if _, err := w.node(1).state.Apply(meta.AddVHost{Name: "minority"}); !errors.Is(err, errCutOff) || time.Since(start) > 2*time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		_, err = w.node(2).state.Apply(meta.AddVHost{Name: "majority"})
		w.must(err)
		time.Sleep(10 * time.Second)
		if _, exists := w.node(3).state.VHost("/").FindQueue("own"); exists {
			t.Error("the exclusive queue of a node that is gone is still there")
		}
		w.rewire(func() { clear(w.cuts) })
		if w.expectConvergence(); w.node(1).state.VHost("minority") != nil || w.node(1).state.VHost("majority") == nil {
			t.Error("the minority has had its way")
		}
	})
}

func TestAMemberThatIsRestoredFromAnOldCopyStandsAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		w.crash(3)
		old := w.disks[3].AfterPowerCut(w.random, 0)
		w.must(<-w.start(3))
		w.retain(0, 1)
		w.crash(3)
		w.disks[3] = old
		if err := <-w.start(3); !strings.Contains(fmt.Sprint(err), "older copy") {
			t.Errorf("its start gives %v", err)
		}
		w.retain(1, 1)
	})
}

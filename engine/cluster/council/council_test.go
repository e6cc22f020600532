package council

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

func (w *world) shared(id link.NodeID) map[uint64][]byte {
	records, err := storetest.Records(w.node(id).files.Catalog)
	w.must(err)
	maps.DeleteFunc(records, func(key uint64, _ []byte) bool { return key == seatKey || key == hardStateKey })
	return records
}

func (w *world) expectConvergence() {
	w.t.Helper()
	time.Sleep(10 * time.Second)
	ids := slices.Sorted(maps.Keys(w.disks))
	for _, id := range ids {
		if got, want := w.shared(id), w.shared(ids[0]); !reflect.DeepEqual(got, want) {
			w.t.Errorf("node %d has %d records, at %s, and node %d has %d, at %s", id, len(got), got[progressKey], ids[0], len(want), want[progressKey])
		}
	}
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

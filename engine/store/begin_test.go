package store_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

func TestALedgerSurvivesAStartOnAFullDiskAndAPowerCutAtEachStepOutOfIt(t *testing.T) {
	promised := strings.Repeat("p", 128<<10)
	for steps, cut := int64(0), true; cut; steps++ {
		synctest.Test(t, func(t *testing.T) {
			disk := new(storetest.Disk)
			r := opened(t, disk, 0)
			ledger := r.NewLedger(2)
			ledger.Append(store.Entry{Index: 1, Term: 7, Data: []byte(promised)})
			ledger.Record(&store.Standing{Term: 7, Last: 1})
			r.log(laneA, 0, strings.Repeat("x", 256<<10))
			r.sync()
			must(t, r.close())

			disk.Resize(disk.UsedBytes())
			r = opened(t, disk, 0)
			minutesOf := func(r *rig) *store.Minutes {
				i := slices.IndexFunc(r.lanes, func(l store.Recovered) bool { return l.Minutes != nil })
				if i < 0 || len(r.lanes) != 2 {
					t.Fatalf("after %d steps, the lanes are %+v", steps, r.lanes)
				}
				return r.lanes[i].Minutes
			}
			minutesOf(r).Ledger.Record(&store.Standing{Term: 8, Last: 1})
			synctest.Wait()
			var taken atomic.Int64
			disk.Intercept(func(storetest.Op) error {
				if taken.Add(1) > steps {
					return storetest.ErrStopped
				}
				return nil
			})
			disk.Resize(0)
			isAnswered := r.sync()
			_ = r.close() // its disk may have stopped
			cut = taken.Load() > steps

			r = opened(t, disk.AfterPowerCut(rand.New(rand.NewPCG(uint64(steps), 0)), 0.5), 0)
			if m := minutesOf(r); len(m.Entries) != 1 || string(m.Entries[0].Data) != promised || m.Term != 8 && (isAnswered || m.Term != 7) || !cut && !isAnswered {
				t.Errorf("after %d steps, the standing is %+v; answered: %t", steps, m.Standing, isAnswered)
			}
			must(t, r.close())
		})
	}
}

package store_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// replace has the catalog keep only a record under the next key, and reports whether that became durable.
func (r *rig) replace(key uint64, record []byte) bool {
	results := make(chan error, 1)
	r.store.Catalog.Write([]store.Change{{Key: key + 1, Record: record}, {Key: key}})
	return r.store.Catalog.WhenSynced(func(err error) { results <- err }) || <-results == nil
}

func recordsOn(t *testing.T, disk store.FS) map[uint64][]byte {
	s, err := store.Open(store.Options{FS: disk})
	must(t, err)
	return maps.Collect(s.Catalog.Records())
}

func TestCatalogStaysSmallAsItsRecordsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := new(storetest.Disk)
		r, record := opened(t, disk, 0), make([]byte, 32<<10)
		for key := range uint64(200) {
			r.replace(key, record)
			synctest.Wait()
		}
		records := recordsOn(t, synced(disk))
		if must(t, r.close()); len(records) != 1 || !bytes.Equal(records[200], record) || disk.UsedBytes() > 2<<20 {
			t.Errorf("%d records are left in %d bytes", len(records), disk.UsedBytes())
		}
	})
}

func TestChangesGoOnDuringACompactionAndSurviveAPowerCutAtEachOfItsSteps(t *testing.T) {
	for steps, cut := int64(0), true; cut; steps++ {
		synctest.Test(t, func(t *testing.T) {
			disk, resume := new(storetest.Disk), make(chan struct{})
			r := opened(t, disk, 0)
			var resumed atomic.Bool
			var taken atomic.Int64
			disk.Intercept(func(op storetest.Op) error {
				if op.Kind == "sync" && strings.HasSuffix(op.Name, ".spare") {
					<-resume
				}
				if resumed.Load() && taken.Add(1) > steps {
					return storetest.ErrStopped
				}
				return nil
			})
			r.replace(0, make([]byte, 1<<20+1000))
			synctest.Wait()
			r.replace(1, []byte("during"))
			resumed.Store(true)
			close(resume)
			synctest.Wait()
			isAnswered := r.replace(2, []byte("after"))
			_ = r.close() // its disk may have stopped
			records := recordsOn(t, disk.AfterPowerCut(rand.New(rand.NewPCG(uint64(steps), 0)), 0.5))
			if len(records) != 1 || string(records[3]) != "after" && (isAnswered || string(records[2]) != "during") {
				t.Errorf("after %d steps, %d records are left", steps, len(records))
			}
			if cut = taken.Load() > steps; !cut && steps < 10 {
				t.Errorf("a compaction has taken only %d steps", steps)
			}
		})
	}
}

func TestACatalogThatIsArrivingOutlivesTheEndOfACrampedStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := new(storetest.Disk)
		r := opened(t, disk, 0)
		r.log(laneA, 0, "kept")
		r.sync()
		must(t, r.close())
		var roomy atomic.Bool
		disk.Intercept(func(op storetest.Op) error {
			if op.Kind == "write" && strings.HasSuffix(op.Name, ".seg") && !roomy.Load() {
				return syscall.ENOSPC
			}
			return nil
		})
		r = opened(t, disk, 0)
		isCramped := func() bool { _, marked := disk.Files()["cramped"]; return marked }
		draft, err := r.store.Catalog.NewDraft()
		if must(t, err); !isCramped() {
			t.Error("the start is not cramped")
		}
		roomy.Store(true)
		r.until(func() bool { return !isCramped() })
		synctest.Wait()
		err = errors.Join(draft.Sync(), r.store.Catalog.Replace(draft, []store.Change{{Key: 1, Record: []byte("new")}}), r.close())
		if must(t, err); string(recordsOn(t, disk)[1]) != "new" {
			t.Error("the catalog has not been replaced")
		}
	})
}

package store_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

func with(files map[string][]byte, name string, data []byte) *storetest.Disk {
	files = maps.Clone(files)
	files[name] = data
	return storetest.NewDisk(files)
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	files := sample(t)
	for name, file := range files {
		_, payloads, ends := store.FramesOf(file)
		for offset := range file {
			flipped := slices.Clone(file)
			flipped[offset] ^= 1 << (offset % 8)
			got, err := recovered(t, store.Options{FS: with(files, name, flipped)})
			// A journal's last frame holds nothing, and only vouches for the one before.
			if last := len(ends) - 1; len(payloads[last]) == 0 && offset >= ends[last-1] {
				if got != sampleBodies || err != nil {
					t.Errorf("%s at %d: got %q and %v", name, offset, got, err)
				}
			} else if d, ok := errors.AsType[*store.Damage](err); !ok || d.Path != name || d.Offset > int64(offset) || got != "" {
				t.Errorf("%s at %d: got %q and %v", name, offset, got, err)
			}
		}
	}
}

func TestTornTailIsTrimmed(t *testing.T) {
	files := sample(t)
	log := files[sampleLog]
	_, _, ends := store.FramesOf(log)
	for end := ends[0]; end < ends[1]; end++ {
		for _, rest := range []int{0, 100} {
			disk := with(files, sampleLog, append(log[:end:end], bytes.Repeat([]byte{0xee}, rest)...))
			wantRecovered(t, disk, "kept both both")
		}
	}
}

func TestDamageToTheLastFrameOfAFullLogIsNotATornTail(t *testing.T) {
	disk := new(storetest.Disk)
	r := opened(t, disk, 1)
	r.log(laneA, 0, "body")
	r.sync()
	must(t, r.close())
	files := disk.Files()
	files["1-0-0.wal"] = bytes.Replace(files["1-0-0.wal"], []byte("body"), []byte("bodx"), 1)
	if _, err := recovered(t, store.Options{FS: storetest.NewDisk(files)}); !errors.As(err, new(*store.Damage)) {
		t.Errorf("got %v", err)
	}
}

// The first batch after the recovery makes a log, so that is covered too.
func TestPowerCutAtEveryStepOfARecoveryLosesNothing(t *testing.T) {
	disk, random := storetest.NewDisk(sample(t)), rand.New(rand.NewPCG(1, 0))
	var mu sync.Mutex
	var cuts []*storetest.Disk
	disk.Intercept(func(storetest.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for _, chance := range []float64{0, 0.3, 0.5, 0.7, 1} {
			cuts = append(cuts, disk.AfterPowerCut(random, chance))
		}
		return nil
	})
	r := opened(t, disk, 0)
	r.sync()
	must(t, r.close())
	for _, cut := range cuts {
		wantRecovered(t, cut, sampleBodies)
	}
}

func TestCheckpointDoesNotHideAMessageWhoseMoveIsNotDurable(t *testing.T) {
	const logBytes = 4096
	disk := new(storetest.Disk)
	r := opened(t, disk, logBytes)
	r.log(laneA, 0, "moves")
	r.log(laneA, 1, "stays")
	r.sync()
	before, gate := disk.Files()["checkpoint"], make(chan struct{})
	disk.Intercept(func(op storetest.Op) error {
		if op.Kind == "write" && strings.HasSuffix(op.Name, ".wal") {
			<-gate
		}
		return nil
	})

	r.LogSettled(laneA, 0, 1)
	r.Moved(laneA)
	r.log(laneB, 0, "moves")
	r.spill(laneA, 1, "stays")
	// Enough unsynced bytes start a checkpoint.
	noise := make([]byte, logBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	items := store.NewItems()
	items.Add(0, store.Never, false, r.message(string(noise)))
	r.Spill(store.LaneID{Queue: 2}, items, 0)
	r.until(func() bool { return !bytes.Equal(synced(disk).Files()["checkpoint"], before) })
	wantRecovered(t, synced(disk), "moves stays")

	close(gate)
	r.sync()
	wantRecovered(t, synced(disk), "stays moves")
	must(t, r.close())
}

func TestCleanStopSyncsWhatWasSettled(t *testing.T) {
	disk := new(storetest.Disk)
	r := opened(t, disk, 0)
	r.log(laneA, 0, "settled")
	r.sync()
	r.LogSettled(laneA, 0, 1)
	r.Flush()
	must(t, r.close())
	wantRecovered(t, synced(disk), "")
}

func TestRecordNeverPointsAtAnotherMessage(t *testing.T) {
	disk := new(storetest.Disk)
	r := opened(t, disk, 0)
	m, place := r.message("fanned"), new(store.Place)
	r.Log(laneA, 0, store.Never, m, place)
	r.Log(laneA, 1, store.Never, r.message("between"), place)
	r.Log(laneB, 0, store.Never, m, place)
	must(t, r.close())
	wantRecovered(t, disk, "fanned between fanned")
}

// Some file systems find out only in a sync that they are full.
func TestSyncThatLacksSpaceIsRetriedOnlyIfAllItsDataCanBe(t *testing.T) {
	for _, earlierUnsynced := range []bool{false, true} {
		disk := new(storetest.Disk)
		r := opened(t, disk, 0)
		r.log(laneA, 0, "first")
		r.sync()
		var failed atomic.Bool
		disk.Intercept(func(op storetest.Op) error {
			if op.Kind == "sync" && !failed.Swap(true) {
				return syscall.ENOSPC
			}
			return nil
		})
		if earlierUnsynced {
			r.LogReturns(laneA, 0, 1)
			r.Flush()
		}
		r.log(laneA, 1, "second")
		want := map[bool]string{true: "first second", false: "first"}[!earlierUnsynced]
		if done, err := r.sync(), r.close(); done == earlierUnsynced || (err != nil) != earlierUnsynced {
			t.Errorf("with an earlier unsynced frame, %t: done %t, error %v", earlierUnsynced, done, err)
		}
		wantRecovered(t, synced(disk), want)
	}
}

// Only damage in the catalog makes a salvage keep the messages of queues that are not in it.
func TestSalvageThatFailsLeavesTheCatalogsDamageToBeSeen(t *testing.T) {
	files := sample(t)
	disk := with(files, "catalog", bytes.Replace(files["catalog"], []byte("queue"), []byte("qveue"), 1))
	disk.Intercept(func(op storetest.Op) error {
		if op.Kind == "write" && strings.HasSuffix(op.Name, ".seg") {
			return syscall.ENOSPC
		}
		return nil
	})
	if _, err := open(t, store.Options{FS: disk, Salvage: func(*store.Damage) {}}); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	if _, err := store.Open(store.Options{FS: disk}); !errors.As(err, new(*store.Damage)) {
		t.Errorf("then got %v", err)
	}
}

func TestAStopWritesWhatHasWaitedIfThereIsSpaceAgain(t *testing.T) {
	for _, hasSpace := range []bool{true, false} {
		disk, large := new(storetest.Disk), strings.Repeat("x", 1<<20)
		r := opened(t, disk, 64<<20)
		disk.Resize(disk.UsedBytes())
		r.log(laneA, 0, large)
		r.Barrier()
		r.until(func() bool { return errors.Is(r.store.Trouble(), store.ErrFull) })
		if !hasSpace {
			if err := r.close(); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("a stop on a full disk ends with %v", err)
			}
			continue
		}
		disk.Resize(0)
		must(t, r.close())
		wantRecovered(t, synced(disk), large)
	}
}

func TestItemsShrinkToTheirSizeAndReadOn(t *testing.T) {
	r, items, item := opened(t, storetest.NewDisk(nil), 0), store.UsedItems(1<<20), new(store.Item)
	items.Add(0, store.Never, true, r.message("first"))
	items.Add(1, store.Never, true, r.message("second"))
	items.Next(item)
	if items.Shrink(); items.Capacity() > 4*items.Size() {
		t.Errorf("%d bytes take %d", items.Size(), items.Capacity())
	}
	if !items.Next(item) || string(item.Message.Body) != "second" {
		t.Errorf("the next is %q", item.Message.Body)
	}
	must(t, r.close())
}

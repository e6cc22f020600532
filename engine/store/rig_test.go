package store_test

import (
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
	testrig "github.com/lepusmq/lepus/test/rig"
)

var laneA, laneB = store.LaneID{Queue: 1}, store.LaneID{Queue: 1, Lane: 1}

// A rig is a store with one core, whose thread is the test's.
type rig struct {
	*store.Core
	t     testing.TB
	store *store.Store
	lanes []store.Recovered
	heap  *message.Heap
	posts chan func()
}

var must = testrig.Check

func open(t testing.TB, options store.Options) (r *rig, err error) {
	r = &rig{t: t, heap: message.NewHeap(0), posts: make(chan func(), 1000)}
	options.Log = slog.New(slog.DiscardHandler)
	if r.store, err = store.Open(options); err != nil {
		return nil, err
	}
	if r.lanes, err = r.store.Recover(1, func(store.LaneID) (store.Home, bool) { return store.Home{}, true }); err != nil {
		_ = r.store.Close()
		return nil, err
	}
	r.Core = r.store.Start(0, func(task func()) { r.posts <- task })
	return r, nil
}

func opened(t testing.TB, disk store.FS, logBytes int64) *rig {
	t.Helper()
	r, err := open(t, store.Options{FS: disk, LogBytes: logBytes})
	must(t, err)
	return r
}

func (r *rig) close() error {
	defer r.heap.Close()
	return r.store.Close()
}

// until takes turns until a condition holds.
func (r *rig) until(holds func() bool) {
	r.t.Helper()
	patience := time.After(time.Minute)
	for r.Flush(); !holds(); r.Flush() {
		select {
		case task := <-r.posts:
			task()
		case <-time.After(time.Millisecond):
		case <-patience:
			r.t.Fatal("gave up waiting")
		}
	}
}

// sync reports whether all that was recorded became durable.
func (r *rig) sync() (ok bool) {
	batch := r.Barrier()
	r.until(func() bool {
		done, failed := r.Done()
		ok = done >= batch
		return ok || failed
	})
	return ok
}

func (r *rig) message(body string) message.Ref {
	m, err := r.heap.New([]byte{0, 0}, nil, len(body))
	must(r.t, err)
	copy(m.Body(), body)
	return m
}

func (r *rig) log(lane store.LaneID, seq uint64, body string) {
	r.Log(lane, seq, store.Never, r.message(body), new(store.Place))
}

func (r *rig) spill(lane store.LaneID, seq uint64, body string) {
	items := store.NewItems()
	items.Add(seq, store.Never, true, r.message(body))
	r.Spill(lane, items, 0)
}

// bodies pages in all that was recovered.
func (r *rig) bodies() (bodies []string, err error) {
	for _, lane := range r.lanes {
		for more := true; more; {
			load, loaded := &store.Load{Lane: lane.ID, Bytes: 1}, false
			r.Load(load, func() { loaded = true })
			r.until(func() bool { return loaded })
			for item := new(store.Item); load.Items.Next(item); {
				bodies = append(bodies, string(item.Message.Body))
			}
			if more = load.Items.Size() > 0; load.Err != nil {
				return bodies, load.Err
			}
		}
	}
	return bodies, nil
}

// recovered returns the bodies that a restart finds, with spaces between.
func recovered(t testing.TB, options store.Options) (string, error) {
	r, err := open(t, options)
	if err != nil {
		return "", err
	}
	bodies, err := r.bodies()
	must(t, r.close())
	return strings.Join(bodies, " "), err
}

func wantRecovered(t testing.TB, disk store.FS, want string) {
	t.Helper()
	if got, err := recovered(t, store.Options{FS: disk}); got != want || err != nil {
		t.Errorf("got %.200q and %v, want %.200q", got, err, want)
	}
}

// synced returns only what is durable.
func synced(disk *storetest.Disk) *storetest.Disk {
	return disk.AfterPowerCut(rand.New(rand.NewPCG(0, 0)), 0)
}

const (
	sampleLog     = "2-0-0.wal"
	sampleSegment = "1-0-1.seg"
	sampleBodies  = "kept both both last"
)

// sample returns the files of a store with every kind of record.
func sample(t testing.TB) map[string][]byte {
	disk := new(storetest.Disk)
	r := opened(t, disk, 0)
	r.store.Catalog.Write([]store.Change{{Key: 1, Record: []byte("queue")}, {Key: 2, Record: []byte("binding")}})
	for seq, body := range []string{"purged", "kept", "settled"} {
		r.log(laneA, uint64(seq), body)
	}
	r.LogReturns(laneA, 1, 1)
	must(t, r.close())

	r = opened(t, disk, 0)
	r.store.Catalog.Write([]store.Change{{Key: 2}})
	r.LogSettled(laneA, 2, 1)
	r.LogPurge(laneA, 2, []uint64{1})
	r.LogReturns(laneA, 1, 2)
	m, place := r.message("both"), new(store.Place)
	r.Log(laneA, 3, store.Never, m, place)
	r.Log(laneB, 0, 1234, m, place)
	r.sync()
	r.log(laneB, 1, "last")
	r.LogDelivered(laneA, 2)
	r.LogClean()
	must(t, r.close())

	files := map[string][]byte{}
	for _, name := range []string{"catalog", "checkpoint", sampleLog, sampleSegment} {
		file := disk.Files()[name]
		if file == nil {
			t.Fatal("there is no ", name)
		}
		_, _, ends := store.FramesOf(file)
		files[name] = file[:ends[len(ends)-1]]
	}
	return files
}

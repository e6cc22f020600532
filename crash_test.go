package lepus

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/engine/store/storetest"
)

var crashSeeds = flag.Uint64("crash.seeds", 5, "how many histories of crashes to try")

// A history is one data directory through several lives of a broker. The seed
// decides what clients do and at which operation each life ends; the order in
// which the broker's threads reach the disk is still the scheduler's.
type history struct {
	*ledger
	random *rand.Rand
	disk   *storetest.Disk
	// unsynced matches the names of the files whose syncs are left out.
	unsynced string
}

func runHistory(seed uint64, unsynced string) error {
	h := &history{newLedger(), rand.New(rand.NewPCG(seed, 0)), new(storetest.Disk), unsynced}
	for life := range 8 {
		// The check has a disk of its own, since it consumes everything.
		err := h.live(1 + (life+int(seed))%3)
		if err == nil {
			err = h.checkOn(storetest.NewDisk(h.disk.Files()), 1+life%2)
		}
		if err != nil {
			return fmt.Errorf("seed %d, life %d: %w", seed, life, err)
		}
	}
	return nil
}

// live runs a broker until a crash, which may come as it recovers or stops, or until a clean stop.
func (h *history) live(cores int) error {
	ctx, crash := context.WithCancel(context.Background())
	defer crash()
	var operations atomic.Int64
	last := 1 + h.random.Int64N([]int64{60, 500, 1000, 1 << 40}[h.random.IntN(4)])
	shortage := 2 + h.random.Int64N(1000)
	var serving atomic.Bool
	h.wasFull.Store(false)
	h.disk.Intercept(func(op storetest.Op) error {
		n := operations.Add(1)
		unsynced, _ := path.Match(h.unsynced, op.Name)
		switch {
		case n >= last:
			crash()
			return storetest.ErrStopped
		case op.Kind == "sync" && unsynced:
			return storetest.ErrPretend
		case op.Kind == "sync":
			time.Sleep(time.Duration(n%4) * 200 * time.Microsecond) // so that work piles up behind it
		case n == shortage && op.Kind == "open" && serving.Load():
			return syscall.EMFILE
		case n == shortage && op.Kind == "write" && serving.Load():
			h.wasFull.Store(true)
			return syscall.ENOSPC
		}
		return nil
	})

	var acked []*fate
	var stopErr error
	r, err := onDisk(h.disk, tinyLogBytes, withCores(cores, 32<<10))
	if err == nil {
		serving.Store(true)
		acked, err = h.work(ctx, r, h.random, 60)
		serving.Store(false)
		stopErr = r.Close()
	}
	// A stop does not wait for a shortage to pass, and is then as good as a crash.
	crashed := ctx.Err() != nil || errors.Is(stopErr, syscall.EMFILE) || errors.Is(stopErr, syscall.ENOSPC)
	if ctx.Err() == nil && err != nil || !crashed && stopErr != nil {
		return errors.Join(err, stopErr)
	}
	if crashed {
		h.each(func(f *fate) { f.uncertain = true })
	} else {
		for _, f := range acked {
			f.gone = true
		}
	}
	// The power fails after a clean stop too, and one time in four only the process is killed.
	if ending := h.random.IntN(4); ending < 3 {
		h.disk = h.disk.AfterPowerCut(h.random, []float64{0, 0.5, 0.9}[ending])
	}
	return nil
}

func TestWhatWasConfirmedSurvivesCrashes(t *testing.T) {
	for seed := range *crashSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { must(t, runHistory(seed, "")) })
	}
}

func TestLeavingOutAnySyncIsNoticed(t *testing.T) {
	for kind, names := range map[string]string{
		"log": "*.wal", "segment": "*.seg", "directory": ".",
		"checkpoint": "checkpoint.spare", "catalog": "catalog", "new catalog": "catalog.spare",
	} {
		t.Run(kind, func(t *testing.T) {
			for seed := range uint64(200) {
				if err := runHistory(seed, names); err != nil {
					t.Log(err)
					return
				}
			}
			t.Error("no history failed")
		})
	}
}

// Only a delay of over four seconds is long enough for messages to move between lanes.
func TestDelayedMessagesSurvivePowerCutsAsTheyMove(t *testing.T) {
	t.Parallel()
	const shortest, spread = 4400, 540 // milliseconds; the spread is a lane's width
	disk, l, random := new(storetest.Disk), newLedger(), rand.New(rand.NewPCG(1, 0))
	r := startedOn(t, disk, tinyLogBytes, withCores(2, 128<<10))
	_, ch := r.channel(t)
	must(t, declareCourses(ch))
	l.declared = true
	for i := range spread {
		m, fates := l.add(course{queues: []string{"delayed"}, headers: amqp.Table{"x-delay": shortest + i}}, false)
		publishConfirmed(t, ch, "later", "", m)
		fates[0].confirmed, fates[0].uncertain = true, true
	}

	var mu sync.Mutex
	var cuts []*storetest.Disk
	disk.Intercept(func(op storetest.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind == "sync" && len(cuts) < 12 {
			cuts = append(cuts, disk.AfterPowerCut(random, float64(len(cuts)%2)/2))
		}
		return nil
	})
	eventually(t, "all are due", func() bool { return depthOf(t, ch, "delayed") == spread })
	must(t, r.Close())
	for _, cut := range append(cuts, disk) {
		must(t, l.checkOn(cut, 1))
	}
}

func publishConfirmed(t testing.TB, ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(t, err)
	if !confirm.Wait() {
		t.Fatal("a message was not confirmed")
	}
}

func depthOf(t testing.TB, ch *amqp.Channel, queue string) int {
	t.Helper()
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(t, err)
	return q.Messages
}

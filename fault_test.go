package lepus

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/store/storetest"
)

// bulky is a persistent message that does not compress.
func bulky(size int) amqp.Publishing {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(m.Body)
	return m
}

func bytesIn(disk *storetest.Disk, pattern string) (total int) {
	for name, data := range disk.Files() {
		if ok, _ := path.Match(pattern, name); ok {
			total += len(data)
		}
	}
	return total
}

// stick makes the syncs of logs wait until release is called.
func stick(t *testing.T, disk *storetest.Disk) (stuck *atomic.Bool, release func()) {
	gate, stuck := make(chan struct{}), new(atomic.Bool)
	disk.Intercept(func(op storetest.Op) error {
		if op.Kind == "sync" && strings.Contains(op.Name, ".wal") {
			stuck.Store(true)
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return stuck, release
}

func TestNothingIsConfirmedAfterAFailedWriteOrSync(t *testing.T) {
	for _, kind := range []string{"write", "sync"} {
		for _, names := range []string{"*.wal", "*.wal.spare", "*.seg", "checkpoint.spare", "catalog", "."} {
			if kind == "write" && names == "." {
				continue
			}
			t.Run(kind+" "+names, func(t *testing.T) {
				disk, l, random := new(storetest.Disk), newLedger(), rand.New(rand.NewPCG(1, 0))
				r := startedOn(t, disk, tinyLogBytes, withCores(2, 32<<10))
				conn, ch := r.channel(t)
				must(t, declareCourses(ch))
				l.declared = true
				// The disk is well again after the first error that matters.
				disk.Intercept(func(op storetest.Op) error {
					if ok, _ := path.Match(names, op.Name); ok && op.Kind == kind && r.engine.Store.Failure() == nil {
						return syscall.EIO
					}
					return nil
				})
				if _, err := l.work(r.alive, r, random, 5000); err == nil {
					t.Fatal("the clients noticed nothing")
				}

				blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
				eventually(t, "the alarm is raised", func() bool { return r.engine.Alarm() != "" })
				confirm, err := ch.PublishWithDeferredConfirm("", "classic", false, false, numbered(0))
				must(t, err)
				if b := <-blocked; b.Reason != "storage has failed" || confirm.Acked() {
					t.Errorf("got %+v; confirmed: %t", b, confirm.Acked())
				}
				if _, other := r.channel(t); declareDurable(other, "late") == nil {
					t.Error("a durable queue was declared")
				}
				if err := r.Close(); err == nil || !strings.Contains(err.Error(), "input/output error") {
					t.Errorf("the broker stopped with %v", err)
				}
				l.each(func(f *fate) { f.uncertain = true })
				must(t, l.checkOn(disk.AfterPowerCut(random, 0.5), 1))
			})
		}
	}
}

func TestSpaceComesBackAndAnIdleQueueDoesNotPinTheLog(t *testing.T) {
	const messages, size = 300, 4 << 10
	disk := new(storetest.Disk)
	r := startedOn(t, disk, tinyLogBytes, withCores(1, 0))
	_, ch := r.channel(t)
	must(t, errors.Join(declareDurable(ch, "idle"), declareDurable(ch, "q")))
	publishConfirmed(t, ch, "", "idle", numbered(1))
	for how, empty := range []func() error{
		func() (err error) {
			for range messages {
				_, _, err = ch.Get("q", true)
			}
			return err
		},
		func() error { _, err := ch.QueuePurge("q", false); return err },
		func() error { _, err := ch.QueueDelete("q", false, false, false); return err },
	} {
		for range messages {
			publishConfirmed(t, ch, "", "q", bulky(size))
		}
		if logs, segments := bytesIn(disk, "*.wal*"), bytesIn(disk, "*.seg"); logs > messages*size/4 || segments < messages*size/2 {
			t.Errorf("way %d: the logs have %d bytes and the segments %d", how, logs, segments)
		}
		must(t, empty())
		eventually(t, "the segments are gone", func() bool { return bytesIn(disk, "*.seg") < size })
	}
	must(t, r.Close())
	_, ch = startedOn(t, disk, 0, withCores(1, 0)).channel(t)
	if d, _, err := ch.Get("idle", true); numberOf(d) != 1 {
		t.Errorf("the idle queue's message is lost: %v", err)
	}
}

func TestMessageForManyQueuesIsLoggedOnceForEachCore(t *testing.T) {
	const cores = 2
	disk := new(storetest.Disk)
	r := startedOn(t, disk, 0, withCores(1, 0))
	_, ch := r.channel(t)
	for _, queue := range "abcdefghij" {
		must(t, errors.Join(declareDurable(ch, string(queue)), ch.QueueBind(string(queue), "", "amq.fanout", false, nil)))
	}
	must(t, r.Close())
	_, ch = startedOn(t, disk, 0, withCores(cores, 0)).channel(t) // which deals the queues out
	m, copies := bulky(1000), 0
	publishConfirmed(t, ch, "amq.fanout", "", m)
	for _, data := range disk.Files() {
		copies += bytes.Count(data, m.Body)
	}
	if copies != cores {
		t.Errorf("the disk has %d copies", copies)
	}
}

func TestStuckDiskHoldsUpOnlyThoseWhoNeedIt(t *testing.T) {
	const messages, size = 400, 64 << 10
	disk := new(storetest.Disk)
	r := startedOn(t, disk, 0, withCores(1, 0))
	conn, durable := r.channel(t)
	blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	_, other := r.channel(t)
	must(t, errors.Join(declareDurable(other, "q"), declareDurable(other, "light")))
	stuck, release := stick(t, disk)
	first, err := durable.PublishWithDeferredConfirm("", "q", false, false, bulky(size))
	must(t, err)
	eventually(t, "the sync has begun", stuck.Load)
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for m, i := bulky(size), 1; i < messages && err == nil; i++ {
			err = durable.Publish("", "q", false, false, m)
		}
	})

	eventually(t, "the log is behind", func() bool { return depthOf(t, other, "q")*size > 4<<20 })
	for range 200 {
		publishConfirmed(t, other, "", "light", amqp.Publishing{})
		if _, ok, err := other.Get("light", true); !ok {
			t.Fatal("no message: ", err)
		}
	}
	if depth := depthOf(t, other, "q"); depth*size > 6<<20 || first.Acked() || len(blocked) > 0 {
		t.Errorf("took %d messages; confirmed: %t; blocked: %t", depth, first.Acked(), len(blocked) > 0)
	}
	release()
	publishing.Wait()
	must(t, err)
	eventually(t, "all are in", func() bool { return depthOf(t, other, "q") == messages })
}

func TestFilesArePrivateAndNotNamedByClients(t *testing.T) {
	const queue = "../secret"
	defer unix.Umask(unix.Umask(0))
	config := withCores(1, 0)
	config.DataDir = filepath.Join(t.TempDir(), "data")
	r := startedOn(t, nil, tinyLogBytes, config)
	_, ch := r.channel(t)
	must(t, declareDurable(ch, queue))
	for range 8 {
		publishConfirmed(t, ch, "", queue, bulky(tinyLogBytes))
	}
	must(t, r.Close())
	kinds := map[string]bool{}
	must(t, filepath.WalkDir(config.DataDir, func(name string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(name)
		if kinds[filepath.Ext(name)] = true; err == nil && (info.Mode().Perm()&0o077 != 0 || strings.Contains(name, "secret")) {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		return err
	}))
	if !kinds[".seg"] || !kinds[".wal"] {
		t.Errorf("found only %v", kinds)
	}
}

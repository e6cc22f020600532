package loop

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/test/rig"
	"github.com/lepusmq/lepus/tuning"
)

// patience ends a test that would otherwise wait for ever.
const patience = time.Minute

var must, eventually = rig.Check, rig.Eventually

// scripted is a handler that has only input to act on.
type scripted func(b []byte) (used int, pause bool)

func (s scripted) Input(b []byte) (int, bool) { return s(b) }
func (scripted) Flushing()                    {}
func (scripted) Drained()                     {}
func (scripted) Stopping()                    {}
func (scripted) Closed(error)                 {}

func echo(c *Conn, b []byte) (int, bool) {
	c.Commit(append(c.Buffer(len(b)), b...))
	return len(b), false
}

// counter is a log that counts its records.
type counter struct {
	slog.Handler
	records atomic.Int64
}

func (c *counter) Enabled(context.Context, slog.Level) bool { return true }

func (c *counter) Handle(context.Context, slog.Record) error {
	c.records.Add(1)
	return nil
}

// newEngine returns an engine of one shard, which the caller closes.
func newEngine(t *testing.T) *shard.Group {
	log := slog.New(slog.DiscardHandler)
	dir, err := store.OpenDir(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	files, err := store.Open(store.Options{FS: dir, Log: log})
	must(t, err)
	engine, err := shard.NewGroup(shard.Options{Shards: 1, State: meta.New(1), Store: files, Log: log, BudgetBytes: 1 << 30, WatermarkBytes: 1 << 32})
	must(t, err)
	return engine
}

// serve starts one loop with one listener.
func serve(t *testing.T, input func(*Conn, []byte) (int, bool)) (*Listener, *counter) {
	return serveSpinning(t, "never", input)
}

func serveSpinning(t *testing.T, spin string, input func(*Conn, []byte) (int, bool)) (*Listener, *counter) {
	log := &counter{Handler: slog.DiscardHandler}
	settings := tuning.Settings{Steering: "hash", Spin: spin}
	g, err := Start(newEngine(t), time.Now(), tuning.Plan{CPUs: []int{0}}, 1<<30, settings, slog.New(log))
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	ln, err := g.Listen(&tuning.Service{TCP: tuning.TCPOptions{NoDelay: true}}, tuning.Listener{Network: "tcp", Address: "127.0.0.1:0"}, nil, func(c *Conn) Handler {
		return scripted(func(b []byte) (int, bool) { return input(c, b) })
	})
	must(t, err)
	return ln, log
}

func dial(t *testing.T, ln *Listener) net.Conn {
	conn, err := net.Dial("tcp", ln.Addr.String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func send(t *testing.T, conn net.Conn, b []byte) {
	_, err := conn.Write(b)
	must(t, err)
}

// Stopping the broker sets a short deadline, and the client's close-ok then leads to Close.
func TestLaterDeadlineDoesNotReplaceAnEarlierOne(t *testing.T) {
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		c.CloseAfter(time.Millisecond)
		c.Close()
		c.CloseAfter(time.Hour)
		return len(b), false
	})
	conn := dial(t, ln)
	send(t, conn, []byte{0})
	_, err := io.ReadAll(conn)
	must(t, err)
	eventually(t, "the connection is closed", func() bool { return ln.group.Loads()[0].Connections == 0 })
}

func TestPausesKeepTheInputInOrderAndReuseItsBuffer(t *testing.T) {
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		const record = 1000
		if len(b) < record {
			return 0, false
		}
		c.loop.resumed = append(c.loop.resumed, c)
		echo(c, b[:record])
		return record, true
	})
	conn := dial(t, ln)
	sent, got := bytes.Repeat([]byte("0123456"), 3000), make([]byte, 21_000)
	var before, after runtime.MemStats
	for range 20 {
		runtime.ReadMemStats(&before)
		for range 20 {
			send(t, conn, sent)
			if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
				t.Fatal("the echo differs: ", err)
			}
		}
		if runtime.ReadMemStats(&after); after.Mallocs == before.Mallocs {
			return
		}
	}
	t.Errorf("twenty echoes still allocate %d times", after.Mallocs-before.Mallocs)
}

func TestInputThatIsSlowToHandleIsNotReadInLargerPieces(t *testing.T) {
	const total = 64 * readBytes
	var largest, taken atomic.Int64
	ln, _ := serve(t, func(_ *Conn, b []byte) (int, bool) {
		time.Sleep(time.Duration(2 * len(b)))
		largest.Store(max(largest.Load(), int64(len(b))))
		taken.Add(int64(len(b)))
		return len(b), false
	})
	send(t, dial(t, ln), make([]byte, total))
	eventually(t, "all is taken", func() bool { return taken.Load() == total })
	if largest.Load() > readBytes {
		t.Errorf("a read took %d bytes", largest.Load())
	}
}

func TestRunningOutOfDescriptorsIsSurvivedAsleep(t *testing.T) {
	const inChild = "LEPUS_TEST_FEW_DESCRIPTORS"
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	ln, log := serve(t, echo)
	wantEcho := func(conn net.Conn) {
		send(t, conn, []byte{1})
		_, err := conn.Read(make([]byte, 1))
		must(t, err)
	}
	early := dial(t, ln)
	wantEcho(early)

	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
	var held []int
	for fd, err := unix.Dup(1); err == nil; fd, err = unix.Dup(1) {
		held = append(held, fd)
	}
	must(t, unix.Close(held[0]))
	late := dial(t, ln) // takes the last descriptor
	eventually(t, "the loop warns", func() bool { return log.records.Load() > 0 })
	wantEcho(early)
	eventually(t, "the loop sleeps", ln.group.loops[0].shard.Asleep)

	must(t, unix.Close(held[1]))
	must(t, unix.Close(held[2]))
	wantEcho(late)
	if n := log.records.Load(); n != 1 {
		t.Errorf("the loop warned %d times", n)
	}
}

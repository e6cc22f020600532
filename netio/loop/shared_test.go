package loop

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lepusmq/lepus/netio/shm"
	"github.com/lepusmq/lepus/tuning"
)

// serveShared starts one loop with one shared-memory listener, which wants no PROXY header.
func serveShared(t *testing.T, spin string, input func(*Conn, []byte) (int, bool)) *Listener {
	dir, err := os.MkdirTemp("", "lepus") // the test's own may be too long for a socket
	must(t, err)
	g, err := Start(newEngine(t), time.Now(), tuning.Plan{CPUs: []int{0}}, 1<<30, tuning.Settings{Spin: spin}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() {
		must(t, g.Close())
		must(t, os.Remove(dir))
	})
	ln, err := g.Listen(&tuning.Service{ProxyProtocol: true}, tuning.Listener{Network: "shm", Address: filepath.Join(dir, "shm")}, nil, func(c *Conn) Handler {
		return scripted(func(b []byte) (int, bool) { return input(c, b) })
	})
	must(t, err)
	return ln
}

func dialShared(t *testing.T, ln *Listener, spin time.Duration) net.Conn {
	conn, err := shm.Dialer{Spin: spin}.DialContext(t.Context(), ln.Addr.String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// Every exchange races with the other side's falling asleep, and a lost wake-up would hang it.
func TestSharedMemoryEchoesWhoeverSleeps(t *testing.T) {
	for _, loopSpin := range []string{"never", "always"} {
		t.Run(loopSpin, func(t *testing.T) {
			ln := serveShared(t, loopSpin, echo)
			for _, clientSpin := range []time.Duration{-1, 0} {
				conn := dialShared(t, ln, clientSpin)
				for size := range 300 {
					sent := random(size)
					send(t, conn, sent)
					expect(t, conn, sent)
				}
				sent := random(3<<20 + 1) // fills both rings many times
				send(t, conn, sent)
				expect(t, conn, sent)
			}
		})
	}
}

func TestIdleRingsAreNotPolledAndStillHeard(t *testing.T) {
	ln := serveShared(t, "always", echo)
	var conns []net.Conn
	for range 3 * fewRings {
		conns = append(conns, dialShared(t, ln, 0))
	}
	for range 2 {
		eventually(t, "no ring is polled", func() (none bool) {
			ln.group.onEach(func(l *loop) { none = len(l.rings.active) == 0 })
			return none
		})
		for _, conn := range conns {
			send(t, conn, []byte{7})
			expect(t, conn, []byte{7})
		}
	}
}

func TestPausedRingsLetTheLoopSleepAndOutliveTheirClient(t *testing.T) {
	var paused atomic.Pointer[Conn]
	var got []byte
	taking := false
	ln := serveShared(t, "never", func(c *Conn, b []byte) (int, bool) {
		if paused.Store(c); !taking {
			return 0, true
		}
		got = append(got, b...)
		return len(b), false
	})
	for _, leave := range []bool{false, true} {
		conn, sent := dialShared(t, ln, 0), random(200<<10)
		send(t, conn, sent[:1])
		eventually(t, "it is paused", func() bool { return paused.Load() != nil })
		if send(t, conn, sent[1:]); leave {
			must(t, conn.Close())
		}
		eventually(t, "the loop sleeps", ln.group.loops[0].shard.Asleep)
		ln.group.onEach(func(*loop) {
			taking = true
			paused.Load().Resume()
		})
		eventually(t, "all has come", func() (all bool) {
			ln.group.onEach(func(*loop) { all = bytes.Equal(got, sent) })
			return all
		})
		_ = conn.Close()
		eventually(t, "the memory is freed", func() bool { return ln.group.SharedBytes() == 0 })
		ln.group.onEach(func(*loop) { taking, got = false, nil })
		paused.Store(nil)
	}
}

func TestClosingSendsAllTheOutputThroughTheRingFirst(t *testing.T) {
	sent := random(1 << 20)
	ln := serveShared(t, "never", func(c *Conn, b []byte) (int, bool) {
		echo(c, sent)
		c.Close()
		return len(b), false
	})
	conn := dialShared(t, ln, 0)
	send(t, conn, []byte{1})
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
}

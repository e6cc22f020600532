package loop

import (
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestInputComesOnceAndInOrderWhoeverSpeaks(t *testing.T) {
	for _, spin := range []string{"never", "always"} {
		t.Run(spin, func(t *testing.T) {
			ln, _ := serveSpinning(t, spin, echo)
			conns, choices := []net.Conn{dial(t, ln), dial(t, ln)}, rand.New(rand.NewPCG(1, 1))
			for range 100 {
				conn := conns[choices.IntN(len(conns))]
				for range 1 + choices.IntN(5) {
					sent := random(1 + choices.IntN(1<<choices.IntN(18)))
					send(t, conn, sent)
					expect(t, conn, sent)
				}
			}
		})
	}
}

func TestASpeakerIsNotReadWhileItIsPausedOrAfterItHasGone(t *testing.T) {
	var served *Conn
	ln, _ := serveSpinning(t, "always", func(c *Conn, b []byte) (int, bool) {
		served = c
		used, _ := echo(c, b)
		return used, string(b) == "pause"
	})
	conn := dial(t, ln)
	for _, text := range []string{"one", "two", "pause"} {
		send(t, conn, []byte(text))
		expect(t, conn, []byte(text))
	}
	send(t, conn, []byte("more"))
	holds := func(condition func(*loop) bool) func() bool {
		return func() (ok bool) {
			ln.group.onEach(func(l *loop) { ok = condition(l) })
			return ok
		}
	}
	eventually(t, "the input waits", holds(func(*loop) bool { return served.watched == watchPaused && unread(t, served) == 4 }))
	ln.group.onEach(func(*loop) { served.Resume() })
	expect(t, conn, []byte("more"))

	must(t, conn.Close())
	eventually(t, "the loop has forgotten it", holds(func(l *loop) bool { return l.speaker == speaker{} }))
}

// A speaker can end between a poll and its event, and an accept in between then gets its descriptor.
func TestAPausedConnectionOutlivesTheHangUpOfTheLastOwnerOfItsDescriptor(t *testing.T) {
	var served *Conn
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		served = c
		used, _ := echo(c, b)
		return used, used > 0
	})
	conn := dial(t, ln)
	send(t, conn, []byte("hello"))
	expect(t, conn, []byte("hello"))
	var gone bool
	ln.group.onEach(func(l *loop) {
		l.serve(served.fd, unix.EPOLLIN|unix.EPOLLERR|unix.EPOLLHUP)
		gone = served.Gone()
	})
	if gone {
		t.Fatal("its output is thrown away")
	}
}

func TestAPausedConnectionNoticesItsOwnReset(t *testing.T) {
	var gone atomic.Bool
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		gone.Store(c.Gone())
		used, _ := echo(c, b)
		return used, !c.Gone()
	})
	conn := dial(t, ln)
	send(t, conn, []byte("hello"))
	expect(t, conn, []byte("hello"))
	must(t, conn.(*net.TCPConn).SetLinger(0))
	must(t, conn.Close())
	eventually(t, "it has gone", gone.Load)
}

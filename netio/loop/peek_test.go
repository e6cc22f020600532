package loop

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func unread(t *testing.T, c *Conn) int {
	n, err := unix.IoctlGetInt(c.fd, unix.SIOCINQ)
	if err != nil {
		t.Error(err)
	}
	return n
}

func TestInputAfterAnIdleTimeLeavesTheSocketAtTheEndOfItsTurn(t *testing.T) {
	var served *Conn
	var during, after int
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		served, during = c, unread(t, c)
		return echo(c, b)
	})
	conn := dial(t, ln)
	eventually(t, "a read is only a peek", func() bool {
		eventually(t, "the loop sleeps", ln.group.loops[0].shard.Asleep)
		send(t, conn, []byte("abc"))
		expect(t, conn, []byte("abc"))
		ln.group.onEach(func(*loop) { after = unread(t, served) })
		return during == 3
	})
	if after != 0 {
		t.Errorf("%d bytes stay in the socket", after)
	}
}

func TestClosingInTheTurnOfAPeekDoesNotResetTheConnection(t *testing.T) {
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		c.loop.shard.Post(func() { c.finish(nil) })
		return len(b), false
	})
	for range 20 {
		conn := dial(t, ln)
		eventually(t, "the loop sleeps", ln.group.loops[0].shard.Asleep)
		send(t, conn, []byte("abc"))
		_, err := io.ReadAll(conn)
		must(t, err)
	}
}

// The poller reports urgent data until a read has passed it, which a peek never does.
func TestUrgentDataIsPassedOver(t *testing.T) {
	for _, spin := range []string{"never", "always"} {
		t.Run(spin, func(t *testing.T) {
			var fd atomic.Int32
			ln, _ := serveSpinning(t, spin, func(c *Conn, b []byte) (int, bool) {
				fd.Store(int32(c.fd))
				return echo(c, b)
			})
			conn := dial(t, ln)
			raw, err := conn.(*net.TCPConn).SyscallConn()
			must(t, err)
			for range 20 {
				send(t, conn, []byte("abc"))
				expect(t, conn, []byte("abc"))
				must(t, raw.Control(func(fd uintptr) { err = unix.Sendto(int(fd), []byte("!"), unix.MSG_OOB, nil) }))
				must(t, err)
				eventually(t, "the socket has nothing to report", func() bool {
					n, err := unix.Poll([]unix.PollFd{{Fd: fd.Load(), Events: unix.POLLIN | unix.POLLPRI}}, 0)
					return n == 0 && err == nil
				})
			}
		})
	}
}

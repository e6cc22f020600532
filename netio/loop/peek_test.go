package loop

import (
	"io"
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

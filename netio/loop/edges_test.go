package loop

import (
	"net"
	"sync/atomic"
	"testing"
)

// What is done in the last busy turn makes an event that the poller reports behind the bell, in the batch at
// whose bell the loop falls asleep. Nothing else happens afterwards that would wake it.
func asLoopFallsAsleep(t *testing.T, ln *Listener, act func() error) {
	eventually(t, "the loop sleeps", ln.group.loops[0].shard.Asleep)
	var err error
	ln.group.onEach(func(l *loop) { err, l.worked = act(), true })
	must(t, err)
}

func TestRingIsHeardAsTheLoopFallsAsleep(t *testing.T) {
	ln := serveShared(t, "never", echo)
	conn := dialShared(t, ln, 0)
	ln.group.onEach(func(*loop) {}) // comes after the accept
	asLoopFallsAsleep(t, ln, func() error {
		_, err := conn.Write([]byte{7})
		return err
	})
	expect(t, conn, []byte{7})
}

func TestPausedConnectionIsHeardAsTheLoopFallsAsleep(t *testing.T) {
	var paused atomic.Pointer[Conn]
	var gone atomic.Bool
	ln, _ := serve(t, func(c *Conn, b []byte) (int, bool) {
		paused.Store(c)
		gone.Store(c.Gone())
		return len(b), !c.Gone()
	})
	conn := dial(t, ln).(*net.TCPConn)
	send(t, conn, []byte{1})
	eventually(t, "it is paused", func() bool { return paused.Load() != nil })
	send(t, conn, []byte{2})
	eventually(t, "its input is no longer watched", func() (is bool) {
		ln.group.onEach(func(*loop) { is = paused.Load().watched == watchPaused })
		return is
	})
	must(t, conn.SetLinger(0))
	asLoopFallsAsleep(t, ln, conn.Close)
	eventually(t, "the reset is noticed", gone.Load)
}

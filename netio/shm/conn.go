package shm

import (
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/shm/rings"
)

// yieldEvery is a few times what a polling broker takes to answer.
const yieldEvery = 5 * time.Microsecond

// A conn is the client's end. Any goroutine may call its methods.
type conn struct {
	socket *net.UnixConn
	end    *rings.End
	addr   net.Addr
	spin   time.Duration

	reading, writing direction

	listening sync.WaitGroup
	ended     atomic.Bool // the broker will write no more
	closed    atomic.Bool
}

// A direction is what calls to Read, or to Write, have in common.
type direction struct {
	ready    func() bool
	wakeWhen func(on bool)
	deadline atomic.Pointer[time.Time]
	nudges   chan struct{} // something has changed that a sleeper may be waiting for

	// mu is held throughout a call, and so keeps the memory mapped. It guards what follows.
	mu    sync.Mutex
	slow  bool // the last wait was longer than a spin
	timer *time.Timer
}

func newConn(socket *net.UnixConn, end *rings.End, addr net.Addr, spin time.Duration) *conn {
	c := &conn{socket: socket, end: end, addr: addr, spin: spin}
	c.reading.init(end.Readable, end.WakeOnInput)
	c.writing.init(end.Writable, end.WakeOnRoom)
	c.listening.Go(c.listen)
	return c
}

func (d *direction) init(ready func() bool, wakeWhen func(bool)) {
	d.ready, d.wakeWhen, d.nudges, d.timer = ready, wakeWhen, make(chan struct{}, 1), time.NewTimer(time.Hour)
	d.timer.Stop()
	d.deadline.Store(new(time.Time))
}

// listen passes the broker's wake-ups to both directions, until the socket ends.
func (c *conn) listen() {
	for bytes := make([]byte, 64); !c.ended.Load(); {
		if _, err := c.socket.Read(bytes); err != nil {
			c.ended.Store(true)
		}
		c.reading.nudge()
		c.writing.nudge()
	}
}

func (d *direction) nudge() {
	select {
	case d.nudges <- struct{}{}:
	default:
	}
}

func (c *conn) Read(b []byte) (int, error) {
	c.reading.mu.Lock()
	defer c.reading.mu.Unlock()
	for {
		// It is loaded first: the broker's last bytes are in the ring before its socket ends.
		ended := c.ended.Load()
		if err := c.interrupted(&c.reading); err != nil {
			return 0, c.failure("read", err)
		}
		switch n, err := c.end.Read(b); {
		case err != nil:
			return 0, c.failure("read", err)
		case n > 0 || len(b) == 0:
			return n, nil
		case ended:
			return 0, io.EOF
		}
		c.await(&c.reading)
	}
}

func (c *conn) Write(b []byte) (written int, err error) {
	c.writing.mu.Lock()
	defer c.writing.mu.Unlock()
	for {
		ended := c.ended.Load()
		if err := c.interrupted(&c.writing); err != nil {
			return written, c.failure("write", err)
		}
		// A broker that has only stopped writing still takes input, as over TCP.
		if ended && c.hungUp() {
			return written, c.failure("write", unix.EPIPE)
		}
		n, err := c.end.Write(b[written:])
		switch written += n; {
		case err != nil:
			return written, c.failure("write", err)
		case written == len(b):
			return written, nil
		case ended: // no wake-up could come
			return written, c.failure("write", unix.EPIPE)
		}
		c.await(&c.writing)
	}
}

// hungUp sends nothing on the socket, which fails if the broker has closed its end.
func (c *conn) hungUp() bool {
	_, err := c.socket.Write(nil)
	return err != nil
}

func (c *conn) interrupted(d *direction) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	if deadline := d.deadline.Load(); !deadline.IsZero() && time.Until(*deadline) <= 0 {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// await returns when the call should look again, which may be for nothing.
func (c *conn) await(d *direction) {
	start := time.Now()
	if !d.slow && c.poll(d, start) {
		return
	}
	// A nudge from before would end the sleep at once, and pass for a short wait.
	select {
	case <-d.nudges:
	default:
	}
	if d.wakeWhen(true); !c.due(d) {
		if deadline := d.deadline.Load(); !deadline.IsZero() {
			d.timer.Reset(time.Until(*deadline))
		}
		select {
		case <-d.nudges:
		case <-d.timer.C:
		}
		d.timer.Stop()
	}
	d.wakeWhen(false)
	d.slow = time.Since(start) > c.spin
}

// poll reports whether the wait ended within a spin.
func (c *conn) poll(d *direction, start time.Time) bool {
	for spun, next := time.Duration(0), time.Duration(0); spun < c.spin; spun = time.Since(start) {
		if c.due(d) {
			return true
		}
		// What would end the wait may be queued behind it: a goroutine that is to
		// publish or, if no answer has come in the usual time, the broker's thread.
		if spun >= next {
			if runtime.Gosched(); next > 0 {
				_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
			}
			next = time.Since(start) + yieldEvery
		}
	}
	return false
}

func (c *conn) due(d *direction) bool { return d.ready() || c.ended.Load() || c.interrupted(d) != nil }

func (c *conn) failure(op string, cause error) error {
	return &net.OpError{Op: op, Net: c.addr.Network(), Addr: c.addr, Err: cause}
}

// Close ends the calls that are waiting. The broker still gets all that was written.
func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.failure("close", net.ErrClosed)
	}
	err := c.socket.Close()
	c.listening.Wait()
	c.reading.mu.Lock()
	defer c.reading.mu.Unlock()
	c.writing.mu.Lock()
	defer c.writing.mu.Unlock()
	release(c.end)
	return err
}

func (c *conn) LocalAddr() net.Addr  { return &net.UnixAddr{Net: c.addr.Network()} }
func (c *conn) RemoteAddr() net.Addr { return c.addr }

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(t, &c.reading) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(t, &c.writing) }
func (c *conn) SetDeadline(t time.Time) error      { return c.setDeadline(t, &c.reading, &c.writing) }

// setDeadline wakes no sleeper to put its deadline off, as clients do for every frame.
// Its timer will, and it then finds that there is time left.
func (c *conn) setDeadline(t time.Time, directions ...*direction) error {
	if c.closed.Load() {
		return c.failure("set", net.ErrClosed)
	}
	for _, d := range directions {
		if before := d.deadline.Swap(&t); !t.IsZero() && (before.IsZero() || t.Before(*before)) {
			d.nudge()
		}
	}
	return nil
}

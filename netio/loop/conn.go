package loop

import (
	"io"
	"os"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/tlspipe"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

// lingerTime is how long a closing connection has to take its last output.
const lingerTime = 10 * time.Second

// A Handler is the protocol of one connection.
type Handler interface {
	// Input is given what has arrived, which is valid only during the call, and
	// returns how much it used. It gets the rest again: with more behind it or,
	// if it asked to pause, after [Conn.Resume]. Unless it pauses, what it leaves
	// must be bounded.
	Input(b []byte) (used int, pause bool)
	// Flushing is the last chance to add to the output of this turn.
	Flushing()
	// Drained says that the connection is no longer congested.
	Drained()
	// Stopping says that the broker is about to close the connection.
	Stopping()
	// Closed is the last call. The cause is nil after [Conn.Close].
	Closed(cause error)
}

// A Conn is a client's socket.
type Conn struct {
	loop     *loop
	listener *Listener
	handler  Handler
	fd       int
	peer     unix.Sockaddr
	proxied  *proxied   // nil without the PROXY protocol
	records  *records   // nil without TLS
	web      *webSocket // nil unless it is one
	shared   *shared    // nil unless the bytes go through shared memory

	kept           []byte // input of earlier reads
	taken          int    // of kept, by the handler
	output         output
	lastFlushBytes int
	readBytes      int
	peekedBytes    int // of those, still in the socket
	writtenBytes   int
	heldBytes      int // in its buffers, when it was last weighed
	weighedAt      int64

	watched      interest
	admitted     bool
	tight        bool // as its loop was at the last flush, where alone congestion may end
	quick        bool // see [readBytes]
	paused       bool
	resuming     bool // in loop.resumed
	dirty        bool // in loop.dirty
	blocked      bool // the kernel took less than all the output
	wasCongested bool // before a write in the midst of this turn
	mute         bool // nothing more can be written
	closing      bool // the handler is done, and only the output is left
	closed       bool
	deadline     clock.Timer
	closesAt     int64 // when the deadline is due
}

func (c *Conn) start() {
	c.loop.sources[c.fd] = c
	if c.shared != nil {
		c.shared.start()
		c.handler = c.listener.protocol(c) // no proxy can stand between
	} else if c.listener.tls != nil || c.listener.service.ProxyProtocol {
		c.handler = newOpening(c)
	} else {
		c.startProtocol()
	}
	c.WantFlush() // which has the poller watch it, after any answer has gone
}

func (c *Conn) startProtocol() {
	if c.listener.service.WebSocket != nil {
		c.handler = newUpgrade(c)
	} else {
		c.handler = c.listener.protocol(c)
	}
}

// Switch gives the connection to another protocol, in place of a handler that has taken no input and is done.
func (c *Conn) Switch(protocol Protocol) Handler {
	c.handler = protocol(c)
	return c.handler
}

// Shard returns the shard of the connection's loop.
func (c *Conn) Shard() *shard.Shard { return c.loop.shard }

// Read returns how many bytes have been received in all, less those of TLS and a PROXY header.
func (c *Conn) Read() int { return c.readBytes }

func (c *Conn) ready(events netpoll.IOEvent) {
	if c.blocked && events&(netpoll.WriteEvents|netpoll.ErrEvents) != 0 {
		c.blocked = false
		c.WantFlush()
	}
	switch {
	case events&(netpoll.ReadEvents|netpoll.ErrEvents) == 0:
	case c.paused && c.watched != watchPaused:
		// Most pauses end before more input comes, and so cost no system call. A hang-up is
		// reported again if it is this socket's, and not that of the last to have its descriptor.
		c.watch(watchPaused)
	case c.paused:
		// Even a hang-up waits: what was published before it must be read first.
		if events&netpoll.ErrEvents != 0 && !c.mute {
			c.mute = true
			c.WantFlush()
			c.Resume()
		}
	default:
		c.loop.speaker.heard(c)
		c.read()
	}
}

func (c *Conn) read() {
	unused := c.kept[c.taken:]
	most := c.mostToRead()
	if len(c.loop.input) < len(unused)+most {
		c.loop.input = make([]byte, len(unused)+most+readBytes/2)
	}
	buffer := c.loop.input[:len(unused)+most]
	n, errno := c.receive(buffer[len(unused):])
	c.readBytes += n
	switch {
	case errno == unix.EAGAIN:
	case errno != 0:
		c.finish(os.NewSyscallError("read", errno))
	case n == 0:
		c.hangUp()
	case c.closing:
	case n < len(unused)/16 && n <= cap(c.kept)-len(c.kept):
		// Or a frame that comes byte by byte would be copied whole for each.
		c.kept = append(c.kept, buffer[len(unused):][:n]...)
		c.feedKept()
	default:
		copy(buffer, unused)
		if c.keep(c.feed(buffer[:len(unused)+n])); n >= readBytes/2 {
			c.quick = !c.paused && c.loop.group.now()-c.loop.shard.Now() < int64(n)
		}
	}
}

func (c *Conn) mostToRead() int {
	switch {
	case c.loop.isTight():
		return tlspipe.RecordBytes + tightBytes
	case c.quick:
		return 2 * readBytes
	}
	return readBytes
}

func (c *Conn) receive(into []byte) (int, unix.Errno) {
	if c.records != nil {
		return c.readSealed(into)
	}
	if c.shared != nil {
		return c.shared.receive(into)
	}
	return c.readSocket(into)
}

func (c *Conn) feed(b []byte) (rest []byte) {
	used, pause := c.handler.Input(b)
	if c.closing {
		return nil
	}
	c.paused = pause
	return b[used:]
}

// keep copies input that the handler has yet to take. An idle connection has no buffer.
func (c *Conn) keep(unused []byte) {
	c.loop.buffers.put(c.kept)
	if c.kept, c.taken = nil, 0; len(unused) > 0 {
		c.kept = append(c.loop.buffers.get(len(unused)), unused...)
	}
	c.weigh()
}

// Paused reports whether the handler has asked for no more input for now.
func (c *Conn) Paused() bool { return c.paused }

// Resume ends a pause, if there is one, before this turn's output is flushed.
func (c *Conn) Resume() {
	if c.paused && !c.resuming {
		c.resuming, c.loop.resumed = true, append(c.loop.resumed, c)
	}
}

func (c *Conn) resume() {
	if c.resuming = false; c.closed || c.closing {
		return
	}
	if c.feedKept(); !c.paused {
		c.watchActive()
	}
}

func (c *Conn) feedKept() {
	rest := c.feed(c.kept[c.taken:])
	if c.taken = len(c.kept) - len(rest); len(rest) == 0 {
		c.keep(nil)
	}
}

// hangUp gives a client that has only stopped sending the answers to what it sent.
func (c *Conn) hangUp() {
	c.flushOutput(true)
	if c.records != nil && c.records.end != nil {
		c.finish(c.records.end)
	} else {
		c.finish(io.EOF)
	}
}

// Close ends the connection once its output has gone. The handler gets no more input.
func (c *Conn) Close() {
	if c.closing || c.closed {
		return
	}
	c.closing, c.paused = true, false
	c.WantFlush()
	c.CloseAfter(lingerTime)
}

// CloseAfter ends the connection then at the latest, with or without its output.
func (c *Conn) CloseAfter(d time.Duration) {
	if at := c.loop.shard.Now() + int64(d); !c.closed && (!c.deadline.Pending() || at < c.closesAt) {
		c.closesAt = at
		c.deadline.Fire = func() { c.finish(os.ErrDeadlineExceeded) }
		c.loop.shard.After(&c.deadline, d)
	}
}

func (c *Conn) finish(cause error) {
	if c.closed {
		return
	}
	if c.closing {
		cause = nil
	}
	c.closed, c.mute, c.kept, c.taken = true, true, nil, 0
	c.loop.shard.Stop(&c.deadline)
	c.leave()
	if _ = unix.Close(c.fd); c.shared != nil {
		c.shared.close()
	}
	c.handler.Closed(cause)
	if c.output.discard(c.loop); c.records != nil {
		c.records.sealed.discard(c.loop)
	}
	if c.web != nil {
		c.web.framed.discard(c.loop)
	}
	c.weigh()
	c.loop.connections.Add(-1)
	c.listener.sockets.Add(-1)
	c.listener.balance(c.loop)
	c.loop.group.connections.Done()
}

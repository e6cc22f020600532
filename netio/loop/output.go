package loop

import (
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/ring"
)

const (
	// congestedBytes of unwritten output stop a connection's deliveries.
	congestedBytes = 512 << 10
	// earlyBytes of output are written when their buffer is full, without waiting for the turn to end.
	// With what takes it past that, such a write mostly fills three of TCP's 64 KiB segments and starts no fourth.
	earlyBytes = 182 << 10
	// iovecsInWrite is below the kernel's limit of 1024.
	iovecsInWrite = 512
)

// An output is what a connection has yet to write: bytes of its own, between
// which lie parts of messages that are too large to be worth copying.
type output struct {
	own     []byte
	written int // of own
	parts   ring.Deque[part]
	placed  int // of own, up to the last part
	shared  int // bytes in parts

	lender   Lender
	promised int  // by it; there is then nothing else
	borrowed bool // own is the lender's
}

type part struct {
	ownBefore int // unwritten bytes between the part before and this one
	data      []byte
	owner     message.Ref
}

func (o *output) size() int { return len(o.own) - o.written + o.shared + o.promised }

// Buffer returns the output for the caller to append about that many bytes to,
// and pass to [Conn.Commit].
func (c *Conn) Buffer(room int) []byte {
	if o := &c.output; cap(o.own)-len(o.own) <= room {
		c.makeRoom(room)
	}
	return c.output.own
}

func (c *Conn) makeRoom(room int) {
	c.flushIfLarge()
	o := &c.output
	if o.borrow(); o.borrowed || cap(o.own)-len(o.own) < room {
		o.grow(c.loop, room, c.lastFlushBytes)
	}
}

// flushIfLarge writes a large output before the turn ends, and so keeps a turn's
// buffers within the pool however wide a fan-out is.
func (c *Conn) flushIfLarge() {
	if c.output.size() >= earlyBytes && (c.web == nil || !c.web.delimited) {
		c.flushEarly()
	}
}

func (c *Conn) flushEarly() {
	if !c.blocked {
		c.wasCongested = c.wasCongested || c.Congested()
		c.flushOutput(false)
		c.weigh()
	}
}

func (o *output) grow(l *loop, room, usual int) {
	unwritten := o.own[o.written:]
	// A busy connection asks for its usual size at once, not doubling by doubling.
	own := append(l.buffers.get(max(len(unwritten)*3/2+room, usual)), unwritten...)
	o.dropOwn(l)
	o.own, o.placed, o.written = own, max(o.placed-o.written, 0), 0
}

// Commit takes back what [Conn.Buffer] gave. It is written at the end of the turn.
func (c *Conn) Commit(b []byte) {
	c.output.own = b
	c.WantFlush()
}

// Share adds part of a message to the output without copying it.
func (c *Conn) Share(data []byte, owner message.Ref) {
	c.output.redeem(c.loop)
	c.output.share(data, owner)
	c.WantFlush()
}

func (o *output) share(data []byte, owner message.Ref) {
	owner.Retain(1)
	o.parts.Push(part{len(o.own) - max(o.placed, o.written), data, owner})
	o.placed, o.shared = len(o.own), o.shared+len(data)
}

// WantFlush has [Handler.Flushing] called at the end of the turn.
func (c *Conn) WantFlush() {
	if !c.dirty {
		c.dirty, c.loop.dirty = true, append(c.loop.dirty, c)
	}
}

// Congested reports whether the client is behind in reading, or has gone.
func (c *Conn) Congested() bool {
	size := c.output.size()
	if c.web != nil {
		size += c.web.framed.size()
	}
	return c.mute || size >= congestedBytes || c.tight && size >= tightBytes
}

func (c *Conn) flush() {
	if !c.closed {
		c.handler.Flushing()
	}
	c.dirty = false
	congested := c.wasCongested || c.Congested()
	c.wasCongested = false
	c.flushOutput(c.closing)
	c.weigh()
	if c.tight = c.loop.isTight(); c.closed {
		return
	}
	if c.closing && !c.blocked && !c.mute {
		// Closing with input unread would reset the connection, and the client
		// could lose the last output. So half-close, and read until it hangs up.
		c.mute = true
		_ = unix.Shutdown(c.fd, unix.SHUT_WR)
	}
	if c.watched != watchPaused || !c.paused {
		c.watchActive()
	}
	if congested && !c.Congested() {
		c.handler.Drained()
	}
}

func (c *Conn) flushOutput(last bool) {
	o := &c.output
	o.borrow()
	if c.web != nil {
		o = c.web.outgoing(last)
	}
	if c.lastFlushBytes = min(len(o.own)-o.written, earlyBytes); c.tight {
		c.lastFlushBytes = 0
	}
	if c.records == nil {
		c.writtenBytes += c.send(o)
	} else if c.sendSealed(o, last); c.mute || o.size() == 0 {
		o.discard(c.loop)
	}
	c.output.giveBack(c.loop)
}

// send writes as much of an output as the kernel takes, and returns how much.
func (c *Conn) send(o *output) (sent int) {
	for o.size() > 0 && !c.blocked && !c.mute {
		offered := c.loop.gather(o)
		n, errno := c.transmit(c.loop.iovecs)
		clear(c.loop.iovecs)
		o.advance(c.loop, n)
		sent += n
		// After a failure the input is still read to its end, which closes the connection.
		c.mute = errno != 0 && errno != unix.EAGAIN
		c.blocked = n < offered && !c.mute
		if c.mute {
			c.Resume()
		}
	}
	if c.mute || o.size() == 0 {
		o.discard(c.loop)
	}
	return sent
}

func (c *Conn) transmit(iovecs []unix.Iovec) (int, unix.Errno) {
	if c.shared != nil {
		return c.shared.send(iovecs)
	}
	return writev(c.fd, iovecs)
}

// Written returns how many bytes of output the kernel has taken in all. Under
// TLS they count once they are encrypted, which is a little ahead of that.
func (c *Conn) Written() int { return c.writtenBytes }

// Gone reports whether output is being thrown away, since the client can no longer get it.
func (c *Conn) Gone() bool { return c.mute }

// gather points the loop's iovecs at the start of an output, and returns their size.
func (l *loop) gather(o *output) (size int) {
	l.iovecs = l.iovecs[:0]
	add := func(b []byte) {
		if len(b) > 0 {
			l.iovecs = append(l.iovecs, unix.Iovec{Base: &b[0], Len: uint64(len(b))})
			size += len(b)
		}
	}
	own := o.own[o.written:]
	for i := range o.parts.Len() {
		if len(l.iovecs) >= iovecsInWrite {
			return size
		}
		p := o.parts.At(i)
		add(own[:p.ownBefore])
		add(p.data)
		own = own[p.ownBefore:]
	}
	add(own)
	return size
}

// first returns the first stretch of an output that lies in one piece.
func (o *output) first() []byte {
	own := o.own[o.written:]
	if o.parts.Len() == 0 {
		return own
	}
	p := o.parts.At(0)
	if p.ownBefore > 0 {
		return own[:p.ownBefore]
	}
	return p.data
}

// advance drops the first n bytes.
func (o *output) advance(l *loop, n int) {
	for o.parts.Len() > 0 {
		p := o.parts.At(0)
		own := min(n, p.ownBefore)
		shared := min(n-own, len(p.data))
		p.ownBefore, p.data = p.ownBefore-own, p.data[shared:]
		o.written, o.shared, n = o.written+own, o.shared-shared, n-own-shared
		if len(p.data) > 0 {
			return
		}
		l.shard.Release(o.parts.Pop().owner)
	}
	o.written += n
}

func (o *output) discard(l *loop) {
	o.borrow()
	o.advance(l, o.size())
	o.dropOwn(l)
	o.written, o.placed = 0, 0
}

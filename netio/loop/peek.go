package loop

import "golang.org/x/sys/unix"

// A TCP read that empties its socket may send an ACK before it returns, which takes longer than
// routing a message. So the read that ends an idle time only peeks, and its bytes are taken
// from the socket after the turn's output has gone.

// A client that has sent more than mostPeekedBytes may be waiting for room, and gets it at once.
const mostPeekedBytes = 16 << 10

// readSocket returns the socket's next bytes.
func (c *Conn) readSocket(into []byte) (int, unix.Errno) {
	if c.takePeeked(); c.peekedBytes > 0 {
		return 0, unix.EPROTO // urgent data has come between, and a read would repeat bytes
	}
	l := c.loop
	if _, isUnix := c.peer.(*unix.SockaddrUnix); isUnix || !l.hurried || l.peeked != nil {
		return read(c.fd, into)
	}
	n, errno := peek(c.fd, into)
	if n > 0 {
		c.peekedBytes, l.peeked = n, c
	}
	if n > mostPeekedBytes {
		c.takePeeked()
	}
	return n, errno
}

// takePeeked must come before the socket closes, or that would reset the connection.
func (c *Conn) takePeeked() {
	if c.loop.peeked == c {
		c.loop.peeked, c.peekedBytes = nil, c.peekedBytes-skip(c.fd, c.peekedBytes)
	}
}

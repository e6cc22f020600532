package loop

import (
	"crypto/tls"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/tlspipe"
)

const (
	// sealBytes of output are encrypted at a time, once the kernel has taken the last lot.
	sealBytes = 112 << 10
	// mostSealedBytes is only reached by a client that asks for new keys and does not read.
	mostSealedBytes = 1 << 20
)

// records is the TLS record layer of a connection. The handler's input and output
// are in the clear as on any other, so pauses and congestion work the same.
type records struct {
	tls    *tls.Conn
	state  tls.ConnectionState
	pipe   tlspipe.Pipe
	sealed output // encrypted, and not yet written
	end    error  // why there will be no more input; io.EOF after close_notify
}

// TLS returns the outcome of the handshake, or nil on a plain connection. It
// never changes, so any goroutine may read it.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.records == nil {
		return nil
	}
	return &c.records.state
}

// secure puts a paused connection under TLS, with the outcome of a first read.
func (c *Conn) secure(r *records, input []byte, readErr error) {
	r.sealed, c.output = c.output, output{} // the end of the handshake
	r.pipe.Output = func(b []byte) error {
		if r.sealed.size() > mostSealedBytes {
			return errors.New("the client does not read")
		}
		if cap(r.sealed.own)-len(r.sealed.own) < len(b) {
			rest := min(c.output.size(), sealBytes)
			r.sealed.grow(c.loop, len(b), rest+rest/8) // with the records' overhead
		}
		r.sealed.own = append(r.sealed.own, b...)
		return nil
	}
	c.records, c.readBytes, c.writtenBytes = r, len(input), 0
	c.keep(input)
	c.endUnsealing(readErr)
}

// readSealed is read for a connection under TLS. It decrypts every whole record,
// since the poller would not report one that was left behind.
func (c *Conn) readSealed(into []byte) (int, unix.Errno) {
	// The clear text starts a record ahead, because part of one may be left from
	// the last read. So it never catches up with the records that it comes from.
	r, sealed := c.records, into[tlspipe.RecordBytes:]
	n, errno := c.readSocket(sealed)
	switch {
	case n == 0:
		return 0, errno
	case c.closing:
		return 0, unix.EAGAIN
	case r.end != nil:
		return 0, 0
	}
	r.pipe.Input = sealed[:n]
	size := 0
	var err error
	for err == nil {
		n, err = r.tls.Read(into[size:])
		size += n
	}
	if c.endUnsealing(err); size == 0 {
		return 0, unix.EAGAIN
	}
	return size, 0
}

func (c *Conn) endUnsealing(err error) {
	r := c.records
	if r.pipe.Input = nil; !errors.Is(err, tlspipe.ErrStarved) {
		// From here on it is like any hang-up, which waits for the input before it.
		r.end = err
		_ = unix.Shutdown(c.fd, unix.SHUT_RD)
	}
	if r.sealed.size() > 0 { // an alert, or new keys
		c.WantFlush()
	}
}

// sendSealed is send for a connection under TLS. If the output is the last, close_notify follows it.
func (c *Conn) sendSealed(o *output, last bool) {
	r := c.records
	for !c.blocked && !c.mute {
		if r.sealed.size() == 0 && c.seal(o, last) != nil {
			// As when a write fails. If there was an alert, it has gone out.
			c.mute = true
			_ = unix.Shutdown(c.fd, unix.SHUT_WR)
			c.Resume()
		}
		if r.sealed.size() == 0 {
			break
		}
		c.send(&r.sealed)
	}
}

func (c *Conn) seal(o *output, last bool) error {
	r := c.records
	for room := sealBytes; room > 0 && o.size() > 0; {
		b := o.first()
		n, err := r.tls.Write(b[:min(len(b), room)])
		if err != nil {
			return err
		}
		o.advance(c.loop, n)
		room, c.writtenBytes = room-n, c.writtenBytes+n
	}
	if last && o.size() == 0 {
		return r.tls.CloseWrite() // does nothing the second time
	}
	return nil
}

// Package tlspipe lets crypto/tls work on bytes in memory, for a caller that does
// its own non-blocking I/O.
package tlspipe

import (
	"net"
	"syscall"
	"time"
)

// RecordBytes is the most that TLS allows a record on the wire.
const RecordBytes = 5 + 16<<10 + 2<<10

// ErrStarved says that the input is used up for now. It is a temporary
// [net.Error], the only kind after which crypto/tls can read on, and that only
// once the handshake is over.
var ErrStarved error = syscall.EAGAIN

// A Pipe is what crypto/tls takes for a socket. One goroutine uses it at a time.
type Pipe struct {
	// Input has arrived, and is not yet read.
	Input []byte
	// Await waits for more input during the handshake. It is nil afterwards.
	Await func() ([]byte, error)
	// Output takes all of a record, and must copy it.
	Output func([]byte) error
}

func (p *Pipe) Read(b []byte) (n int, err error) {
	for len(p.Input) == 0 {
		if p.Await == nil {
			return 0, ErrStarved
		}
		if p.Input, err = p.Await(); err != nil {
			return 0, err
		}
	}
	n = copy(b, p.Input)
	p.Input = p.Input[n:]
	return n, nil
}

func (p *Pipe) Write(b []byte) (int, error) {
	if err := p.Output(b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// Close does nothing: the socket, its addresses and its deadlines are the caller's.
func (*Pipe) Close() error { return nil }

// LocalAddr returns nil.
func (*Pipe) LocalAddr() net.Addr { return nil }

// RemoteAddr returns nil.
func (*Pipe) RemoteAddr() net.Addr { return nil }

// SetDeadline does nothing.
func (*Pipe) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (*Pipe) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (*Pipe) SetWriteDeadline(time.Time) error { return nil }

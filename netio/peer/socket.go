package peer

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// socketBytes are read or written in one system call. TLS alone would make one for each record.
const socketBytes = 256 << 10

// A socket lies under TLS. It fails a read that has had nothing for some time.
type socket struct {
	*net.TCPConn
	patience time.Duration

	in  io.Reader
	mu  sync.Mutex // TLS may write an alert while it reads
	out *bufio.Writer
}

func newSocket(raw net.Conn) *socket {
	s := &socket{TCPConn: raw.(*net.TCPConn), patience: handshakeTime}
	s.in = (*patient)(s)
	return s
}

// buffer makes it a link's, whose writes wait for [socket.flush].
func (s *socket) buffer() {
	s.in, s.out = bufio.NewReaderSize(s.in, socketBytes), bufio.NewWriterSize(s.TCPConn, socketBytes)
}

func (s *socket) Read(b []byte) (int, error) { return s.in.Read(b) }

func (s *socket) Write(b []byte) (int, error) {
	if s.out == nil {
		return s.TCPConn.Write(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(b)
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

// patient is a socket without its buffer.
type patient socket

func (s *patient) Read(b []byte) (n int, err error) {
	// The second look is for a process that has itself been held up, with data waiting.
	for _, wait := range [...]time.Duration{s.patience - s.patience/10, s.patience / 10} {
		_ = s.SetReadDeadline(time.Now().Add(wait))
		if n, err = s.TCPConn.Read(b); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return n, err
}

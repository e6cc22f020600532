package bridge

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// farewellTime is how long a broker has to answer a close.
	farewellTime = 2 * time.Second
	readBytes    = 64 << 10
)

// A socket is what the ends in other brokers have in common, whatever their protocol. It closes when its line fails.
type socket struct {
	*line
	conn      net.Conn
	heartbeat time.Duration // that the broker owes
	running   sync.WaitGroup
	writing   sync.Mutex
	leaving   chan struct{}

	// The reader's.
	reader      *bufio.Reader
	arriving    *batch
	isListening bool // the handshake is over
	isHeldUp    bool // so it passes over deliveries, which go back when the end closes
}

// open connects and shakes hands. It then has a goroutine listen, whose error ends the line.
func (s *socket) open(l *line, shakeHands, listen func() error) (err error) {
	s.line, s.leaving = l, make(chan struct{})
	if s.conn, err = l.endpoint.dial(l); err != nil {
		return err
	}
	context.AfterFunc(l, func() { hangUp(s.conn) })
	s.reader = bufio.NewReaderSize((*listener)(s), readBytes)
	slow := time.AfterFunc(l.endpoint.timeout, func() { l.fail(errors.New("the broker did not finish the handshake in time")) })
	defer slow.Stop()
	if err := shakeHands(); err != nil {
		return l.failWith(err)
	}
	s.isListening = true
	s.running.Go(func() { l.fail(listen()) })
	return nil
}

// dial opens a socket, with TLS if the endpoint has it.
func (e *endpoint) dial(ctx context.Context) (net.Conn, error) {
	plain := &net.Dialer{Timeout: e.timeout}
	if e.secure == nil {
		return plain.DialContext(ctx, "tcp", e.address)
	}
	config, err := e.secure.config()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, "tcp", e.address)
}

// hangUp does not wait, as closing TLS would.
func hangUp(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

// A listener is a socket as its buffered reader sees it. Time that the reader spends waiting
// for the destination is no silence of the broker's.
type listener socket

func (l *listener) Read(b []byte) (int, error) {
	if l.isListening && l.heartbeat > 0 {
		_ = l.conn.SetReadDeadline(time.Now().Add(2*l.heartbeat + time.Second)) // Read says if it is closed
	}
	n, err := l.conn.Read(b)
	return n, explain(err)
}

// explain puts an error of a socket in plain words.
func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the connection was lost")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("the broker has missed its heartbeats")
	}
	return err
}

func (s *socket) write(b []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if _, err := s.conn.Write(b); err != nil {
		if s.isListening { // the reader may be about to find the reason
			sleep(s, 100*time.Millisecond)
		}
		return s.failWith(explain(err))
	}
	return nil
}

func (s *socket) handOver() {
	if s.arriving != nil && len(s.arriving.messages) > 0 {
		select {
		case s.arrivals <- s.arriving:
		case <-s.leaving:
		case <-s.Done():
		}
		s.arriving = nil
	}
}

// holdUp ends the arrivals at a message that cannot be taken. The connection stays, for those before it to be settled.
func (s *socket) holdUp(fault error) {
	if !s.isHeldUp {
		s.handOver()
		s.isHeldUp = true
		s.impasse <- fault
	}
}

func tooLarge(size uint64, most int) error {
	return fmt.Errorf("a message has %d bytes, and this broker's max_message_size is %d", size, most)
}

var errClosed = errors.New("the connection was closed")

// leave has farewell ask the broker to close, unless the line has failed, and waits a while for that. Deliveries are dropped meanwhile.
func (s *socket) leave(farewell func()) {
	close(s.leaving)
	slow := time.AfterFunc(farewellTime, func() { s.fail(errClosed) })
	defer slow.Stop()
	if s.cause() == nil {
		farewell()
	}
	<-s.Done()
	s.running.Wait()
}

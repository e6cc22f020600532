// Package shm connects to a lepus broker on the same host through shared memory.
//
// The connection is a [net.Conn] that carries ordinary AMQP frames, which need no
// system call while both sides are awake. The broker needs a listeners.shm setting.
// The package depends on nothing else of the broker.
package shm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/shm/rings"
)

const (
	defaultSpin = 100 * time.Microsecond
	dialTimeout = 10 * time.Second
	// backlogRetry is how soon to try again when the listener's backlog is full.
	backlogRetry = 5 * time.Millisecond
)

// A Dialer holds the options for connecting. The zero value is ready to use.
type Dialer struct {
	// Spin is how long a Read or Write that cannot go on polls before it sleeps,
	// unless the wait before was longer than that. Zero means 100 µs. If it is
	// negative, they never poll, which saves CPU time and costs latency.
	Spin time.Duration
}

// Dial connects to the listener at a path, and gives up after 10 seconds.
func Dial(path string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return Dialer{}.DialContext(ctx, path)
}

// DialContext connects to the listener at a path. The context bounds only the connecting.
// The caller must close the connection, whose memory the collector does not free.
func (d Dialer) DialContext(ctx context.Context, path string) (net.Conn, error) {
	addr := &net.UnixAddr{Net: "shm", Name: path}
	socket, err := connect(ctx, path)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: addr.Net, Addr: addr, Err: err}
	}
	end, err := awaitOffer(ctx, socket)
	if err != nil {
		_ = socket.Close()
		return nil, &net.OpError{Op: "dial", Net: addr.Net, Addr: addr, Err: err}
	}
	return newConn(socket, end, addr, cmp.Or(d.Spin, defaultSpin)), nil
}

// connect waits out a full backlog, at which a Unix socket fails where TCP would try again.
func connect(ctx context.Context, path string) (*net.UnixConn, error) {
	for ctx.Err() == nil {
		socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if !errors.Is(err, unix.EAGAIN) {
			return socket, errors.Unwrap(err)
		}
		time.Sleep(backlogRetry)
	}
	return nil, ctx.Err()
}

func awaitOffer(ctx context.Context, socket *net.UnixConn) (end *rings.End, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	waitErr := raw.Read(func(fd uintptr) bool {
		end, err = rings.Accept(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	if stop() {
		return end, cmp.Or(waitErr, err)
	}
	if end != nil {
		release(end)
	}
	return nil, fmt.Errorf("no shared memory was offered, as by a listeners.shm socket: %w", ctx.Err())
}

func release(end *rings.End) {
	end.Unmap()
	_ = unix.Close(end.Bell)
}

package loop

import (
	"cmp"
	"slices"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/clock"
)

const (
	acceptsInTurn = 16
	acceptRetry   = 50 * time.Millisecond
	warnEvery     = time.Minute
)

// An acceptor is one listening socket.
type acceptor struct {
	listener *Listener
	loop     *loop
	fd       int
	retry    clock.Timer
	warnedAt int64
}

func (a *acceptor) ready(netpoll.IOEvent) {
	// An accept that finds nobody has still made a socket, which costs far more than asking.
	// One who ends an idle time is answered first, and the poller reports any others.
	for i := 0; i == 0 || i < acceptsInTurn && !a.loop.hurried && isReadable(a.fd); i++ {
		switch fd, peer, errno := accept(a.fd); errno {
		case 0:
			a.adopt(fd, peer)
		case unix.EAGAIN:
			return
		case unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM:
			a.pause(errno)
			return
		default:
			// accept(2) passes on the errors of a connection that is already dead.
		}
	}
}

func (a *acceptor) adopt(fd int, peer unix.Sockaddr) {
	c := &Conn{loop: a.loop, listener: a.listener, fd: fd, peer: peer}
	if !a.hasRoom(fd) || a.listener.shared && !a.offerRings(c) {
		a.listener.sockets.Add(-1)
		return
	}
	if _, isUnix := peer.(*unix.SockaddrUnix); isUnix {
		c.loop = slices.MinFunc(a.loop.group.loops, func(a, b *loop) int {
			return cmp.Compare(a.connections.Load(), b.connections.Load())
		})
	}
	c.loop.group.connections.Add(1)
	c.loop.connections.Add(1)
	a.listener.balance(a.loop)
	if c.loop != a.loop {
		c.loop.shard.Post(c.start)
	} else if c.start(); c.shared == nil {
		c.ready(unix.EPOLLIN) // a client's first bytes follow its handshake at once
	}
}

// hasRoom counts a socket, and closes it if it is one too many.
func (a *acceptor) hasRoom(fd int) bool {
	ln := a.listener
	if most := int64(ln.service.MostSockets); ln.sockets.Add(1) <= most || most == 0 {
		return true
	}
	const trouble = "closing a connection beyond the limit"
	if _ = unix.Close(fd); a.loop.mayWarn(trouble) {
		ln.group.log.Warn(trouble, "listener", ln.Addr.String(), "limit", ln.service.MostSockets)
	}
	return false
}

// pause leaves new connections in the kernel's backlog for a while. Going on
// would spin, since the socket stays readable.
func (a *acceptor) pause(cause error) {
	if now := a.loop.shard.Now(); now-a.warnedAt > int64(warnEvery) {
		a.warnedAt = now
		a.loop.group.log.Warn("cannot accept connections until some close", "listener", a.listener.Addr.String(), "error", cause)
	}
	_ = a.loop.poller.Delete(a.fd)
	a.loop.shard.After(&a.retry, acceptRetry)
}

func (a *acceptor) resume() {
	if err := a.loop.watch(a.fd); err != nil {
		a.pause(err)
	}
}

// close leaves the poller first, for the reason that [Conn.leave] gives.
func (a *acceptor) close() {
	delete(a.loop.sources, a.fd)
	_ = a.loop.poller.Delete(a.fd)
	_ = unix.Close(a.fd)
}

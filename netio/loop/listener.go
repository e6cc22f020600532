package loop

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/ebpf"
	"github.com/lepusmq/lepus/tuning"
)

// A Protocol returns the handler of a new connection.
type Protocol func(*Conn) Handler

// A Listener is one address: for TCP a socket on every loop, and for a Unix
// socket one, whose connections are dealt out.
type Listener struct {
	// Addr is the address that was bound.
	Addr net.Addr
	// Steering is nil for a Unix socket.
	Steering *ebpf.Steering

	group     *Group
	service   *tuning.Service
	sockets   *atomic.Int64 // of the whole service
	protocol  Protocol
	tls       *tls.Config // nil if it is plain
	shared    bool        // its connections go through shared memory
	acceptors []*acceptor

	mu     sync.Mutex // guards what follows, and calls to Steering
	loads  []int
	closed bool
}

// Listen starts to accept connections on one of a service's addresses. One with TLS
// needs a configuration, which any other ignores.
func (g *Group) Listen(service *tuning.Service, address tuning.Listener, config *tls.Config, protocol Protocol) (*Listener, error) {
	if g.sockets[service] == nil {
		g.sockets[service] = new(atomic.Int64)
	}
	ln := &Listener{group: g, service: service, sockets: g.sockets[service], protocol: protocol, loads: make([]int, len(g.loops))}
	if address.TLS {
		if ln.tls = config; config == nil {
			return nil, fmt.Errorf("listen on %s: TLS needs a certificate", address.Address)
		}
	}
	bind := ln.bindTCP
	if ln.shared = address.Network == "shm"; ln.shared || address.Network == "unix" {
		bind = ln.bindUnix
	}
	if err := bind(address.Address); err != nil {
		ln.close()
		return nil, fmt.Errorf("listen on %s: %w", address.Address, err)
	}
	errs := make([]error, len(ln.acceptors))
	ln.onAcceptors(func(i int, a *acceptor) {
		a.loop.sources[a.fd] = a
		errs[i] = a.loop.watch(a.fd)
	})
	if err := errors.Join(errs...); err != nil {
		ln.close()
		return nil, err
	}
	g.listeners = append(g.listeners, ln)
	return ln, nil
}

// StopAccepting closes a listener, if it is open, and leaves its connections alone.
func (g *Group) StopAccepting(ln *Listener) {
	if i := slices.Index(g.listeners, ln); i >= 0 {
		g.listeners = slices.Delete(g.listeners, i, i+1)
		ln.close()
	}
}

// Unlisten closes a listener, and has its connections take their leave.
func (g *Group) Unlisten(ln *Listener) {
	g.StopAccepting(ln)
	defer g.engine.KeepSessions()()
	g.onEach(func(l *loop) {
		for _, s := range l.sources {
			if c, ok := s.(*Conn); ok && c.listener == ln {
				c.handler.Stopping()
				c.CloseAfter(farewellTime)
			}
		}
	})
}

func (ln *Listener) onAcceptors(task func(int, *acceptor)) {
	ln.group.onEach(func(l *loop) {
		for i, a := range ln.acceptors {
			if a.loop == l {
				task(i, a)
			}
		}
	})
}

func (ln *Listener) add(fd int) {
	a := &acceptor{listener: ln, loop: ln.group.loops[len(ln.acceptors)], fd: fd}
	a.retry.Fire = a.resume
	ln.acceptors = append(ln.acceptors, a)
}

func (ln *Listener) bindTCP(address string) error {
	claim, addr, err := claimPort(address)
	if host, port, _ := net.SplitHostPort(address); host == "" && errors.Is(err, unix.EAFNOSUPPORT) {
		// Every interface, on a kernel without IPv6.
		claim, addr, err = claimPort(net.JoinHostPort("0.0.0.0", port))
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(claim) }()
	ln.Addr = addr

	var fds []int
	for range ln.group.loops {
		fd, _, err := socket.TCPSocket("tcp", addr.String(), true, ln.tcpOptions(), nil)
		if err != nil {
			return err
		}
		ln.add(fd)
		fds = append(fds, fd)
		if backlog := ln.service.TCP.Backlog; backlog != 0 {
			if err := unix.Listen(fd, backlog); err != nil {
				return os.NewSyscallError("listen", err)
			}
		}
	}
	ln.Steering, err = ebpf.Steer(fds, ln.group.plan.CPUs, ln.group.settings.Steering)
	return err
}

// claimPort binds an address without SO_REUSEPORT, which fails if anything
// listens there. With it, a second broker would quietly take half of the first
// one's clients. It also turns port 0 into a real one.
func claimPort(address string) (fd int, addr *net.TCPAddr, err error) {
	sockaddr, family, addr, v6Only, err := socket.GetTCPSockAddr("tcp", address)
	if err != nil {
		return 0, nil, err
	}
	if fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return 0, nil, err
	}
	if err = socket.SetReuseAddr(fd, 1); err == nil && v6Only {
		err = socket.SetIPv6Only(fd, 1)
	}
	if err == nil {
		err = unix.Bind(fd, sockaddr)
	}
	if err == nil {
		sockaddr, err = unix.Getsockname(fd)
	}
	if err != nil {
		_ = unix.Close(fd)
		return 0, nil, err
	}
	addr.Port = socket.SockaddrToTCPOrUnixAddr(sockaddr).(*net.TCPAddr).Port
	return fd, addr, nil
}

// tcpOptions are set on the listener, from which each connection inherits them.
func (ln *Listener) tcpOptions() (options []socket.Option[int]) {
	tcp := ln.service.TCP
	set := func(wanted bool, level, name, value int) {
		if wanted {
			options = append(options, socket.Option[int]{Opt: value, SetSockOpt: func(fd, value int) error {
				return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, level, name, value))
			}})
		}
	}
	set(true, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	set(true, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	set(tcp.NoDelay, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	set(tcp.KeepAlive, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	set(tcp.SendTimeout != 0, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(tcp.SendTimeout.Milliseconds()))
	set(tcp.SendBuffer != 0, unix.SOL_SOCKET, unix.SO_SNDBUF, tcp.SendBuffer)
	set(tcp.ReceiveBuffer != 0, unix.SOL_SOCKET, unix.SO_RCVBUF, tcp.ReceiveBuffer)
	return options
}

func (ln *Listener) bindUnix(path string) error {
	// A broker that was killed leaves its socket's file behind.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if probe, err := net.Dial("unix", path); err == nil {
			_ = probe.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
	fd, addr, err := socket.UnixSocket("unix", path, true, nil, nil)
	if err != nil {
		return err
	}
	if ln.Addr = addr; ln.shared {
		ln.Addr = &net.UnixAddr{Net: "shm", Name: path}
	}
	ln.add(fd)
	return nil
}

// balance tells the steering how many connections each loop has, from the thread of one of them.
func (ln *Listener) balance(on *loop) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.closed || ln.Steering == nil {
		return
	}
	for i, l := range ln.group.loops {
		ln.loads[i] = int(l.connections.Load())
	}
	const trouble = "cannot rebalance the loops"
	if err := ln.Steering.Balance(ln.loads); err != nil && on.mayWarn(trouble) {
		ln.group.log.Warn(trouble, "listener", ln.Addr.String(), "error", err)
	}
}

func (ln *Listener) close() {
	ln.mu.Lock()
	if ln.closed = true; ln.Steering != nil {
		_ = ln.Steering.Close()
	}
	ln.mu.Unlock()
	ln.onAcceptors(func(_ int, a *acceptor) {
		a.loop.shard.Stop(&a.retry)
		a.close()
	})
	if path, ok := ln.Addr.(*net.UnixAddr); ok {
		_ = os.Remove(path.Name)
	}
}

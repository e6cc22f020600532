package bench

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// A socket is the transport for TCP. It is unknown to Go's poller, which would otherwise be woken for every packet.
type socket struct{ fd int }

func connectTCP(ctx context.Context, d *dialer) (_ transport, err error) {
	if d.addresses == nil {
		ctx, cancel := context.WithTimeout(ctx, d.timeout)
		defer cancel()
		if d.addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", d.target.host); err != nil {
			return nil, err
		}
	}
	for i, address := range d.addresses {
		s := &socket{fd: -1}
		if err = s.connect(address.Unmap(), int(d.target.port)); err == nil && len(d.addresses) > 1 {
			err = s.established(d.timeout)
		}
		if err == nil {
			d.addresses = d.addresses[i : i+1]
			return s, nil
		}
		s.drop()
	}
	return nil, err
}

// connect sends the SYN. The first write or read reports how that went.
func (s *socket) connect(address netip.Addr, port int) (err error) {
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: port, Addr: address.As16()})
	if address.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Port: port, Addr: address.As4()}
	}
	if s.fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// Closing with a reset leaves no TIME_WAIT, in which the connect workload would use up the local ports.
	err = errors.Join(
		unix.SetsockoptLinger(s.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	if err != nil {
		return err
	}
	if err = unix.Connect(s.fd, to); errors.Is(err, unix.EINPROGRESS) {
		return nil
	}
	return err
}

// established waits for the answer to the SYN. A send of nothing fails with EAGAIN until then.
func (s *socket) established(timeout time.Duration) error {
	for start := time.Now(); time.Since(start) < timeout; yield() {
		if err := unix.Send(s.fd, nil, unix.MSG_NOSIGNAL); !errors.Is(err, unix.EAGAIN) {
			return err
		}
	}
	return unix.ETIMEDOUT
}

func (s *socket) send(b []byte) (int, error) {
	switch n, errno := transfer(unix.SYS_SENDTO, s.fd, b); errno {
	case 0:
		return n, nil
	case unix.EAGAIN:
		return 0, nil
	default:
		return 0, errno
	}
}

func (s *socket) receive(b []byte) (int, error) {
	switch n, errno := transfer(unix.SYS_RECVFROM, s.fd, b); {
	case errno == unix.EAGAIN:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, errHungUp
	default:
		return n, nil
	}
}

func (s *socket) descriptor() int { return s.fd }

func (s *socket) drop() {
	if s.fd >= 0 {
		_ = unix.Close(s.fd) // the descriptor is gone whatever close returns
		s.fd = -1
	}
}

package loop

import (
	"net"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

// Peer returns the client's address, which behind a proxy is the one in its header.
func (c *Conn) Peer() net.Addr {
	if c.proxied != nil && c.proxied.peer != nil {
		return c.proxied.peer
	}
	return socket.SockaddrToTCPOrUnixAddr(c.peer)
}

// Local returns the address that the client connected to, which behind a proxy is
// the one in its header. Once the socket is closed, it is the listener's.
func (c *Conn) Local() net.Addr {
	if c.proxied != nil && c.proxied.local != nil {
		return c.proxied.local
	}
	if !c.closed {
		if local, err := unix.Getsockname(c.fd); err == nil {
			return socket.SockaddrToTCPOrUnixAddr(local)
		}
	}
	return c.listener.Addr
}

// IsLoopback reports whether the client is on this host, by a Unix socket or a
// loopback address. Behind a proxy, the header must say so and the proxy must be
// on this host too, since anyone can write a header. A web page from elsewhere is not,
// though its browser is.
func (c *Conn) IsLoopback() bool {
	if c.web != nil && c.web.request.Foreign {
		return false
	}
	if p := c.proxied; p != nil && (p.peer == nil || !p.peer.IP.IsLoopback()) {
		return false
	}
	tcp, ok := socket.SockaddrToTCPOrUnixAddr(c.peer).(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

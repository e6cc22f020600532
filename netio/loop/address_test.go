package loop

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnotherHostCannotClaimLoopbackInAHeader(t *testing.T) {
	c := &Conn{peer: &unix.SockaddrInet4{Addr: [4]byte{192, 0, 2, 1}}, proxied: &proxied{peer: &net.TCPAddr{IP: net.IPv6loopback}}}
	if c.IsLoopback() {
		t.Error("it counts as loopback")
	}
}

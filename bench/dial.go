package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

var clientProperties = field.Table(nil).
	With("product", field.String("lepus bench")).
	With("capabilities", field.Nested(field.Table(nil).
		With("authentication_failure_close", field.Bool(true)).
		With("connection.blocked", field.Bool(true)).
		With("consumer_cancel_notify", field.Bool(true))))

// A dialer opens connections to one broker.
type dialer struct {
	target  Target
	timeout time.Duration
	// addresses are the host's. Once one has answered it is the only one, so all connections meet at one broker.
	addresses []netip.Addr
	scratch   []byte // for TLS
}

func newDialer(ctx context.Context, target Target, timeout time.Duration) (*dialer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", target.host)
	return &dialer{target, timeout, addresses, make([]byte, readBatch)}, err
}

// dial connects from that CPU, logs in and opens the channel.
func (d *dialer) dial(ctx context.Context, cpu int) (c *conn, err error) {
	for i, address := range d.addresses {
		c = &conn{fd: -1, timeout: d.timeout, outbox: outbox{out: []byte(wire091.ProtocolHeader)}}
		err = onCPU(cpu, func() error { return c.connect(address.Unmap(), int(d.target.port)) })
		if err == nil && d.target.tls != nil {
			err = c.secure(ctx, d.target.tls, d.scratch)
		}
		if err == nil {
			err = c.open(ctx, d.target)
		}
		if err == nil {
			d.addresses = d.addresses[i : i+1]
			return c, nil
		}
		c.drop()
	}
	return nil, fmt.Errorf("connecting to %s: %w", d.target.Address(), err)
}

// connect sends the SYN. The first write reports how that went.
func (c *conn) connect(address netip.Addr, port int) (err error) {
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: port, Addr: address.As16()})
	if address.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Port: port, Addr: address.As4()}
	}
	if c.fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// Closing with a reset leaves no TIME_WAIT, in which the connect workload would use up the local ports.
	err = errors.Join(
		unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	if err != nil {
		return err
	}
	if err = unix.Connect(c.fd, to); errors.Is(err, unix.EINPROGRESS) {
		return nil
	}
	return err
}

// open negotiates, with heartbeats off, and opens the channel.
func (c *conn) open(ctx context.Context, t Target) error {
	if _, err := c.await(ctx, wire091.ConnectionStart); err != nil {
		return err
	}
	c.out = c.begin(wire091.ConnectionStartOK).Table(clientProperties).
		ShortStr("PLAIN").LongStr("\x00" + t.user + "\x00" + t.password).ShortStr("en_US").End()
	tune, err := c.await(ctx, wire091.ConnectionTune)
	if err != nil {
		return err
	}
	tune.Short()
	if c.frameMax = min(cmp.Or(int(tune.Long()), frameMax), frameMax); c.frameMax < wire091.MinFrameMax {
		return fmt.Errorf("the broker's frame_max of %d is below the protocol's minimum", c.frameMax)
	}
	c.out = c.begin(wire091.ConnectionTuneOK).Short(channel).Long(uint32(c.frameMax)).Short(0).End()
	if err := c.call(ctx, c.begin(wire091.ConnectionOpen).ShortStr(t.vhost).ShortStr("").Bits(), wire091.ConnectionOpenOK); err != nil {
		return err
	}
	return c.call(ctx, c.begin(wire091.ChannelOpen).ShortStr(""), wire091.ChannelOpenOK)
}

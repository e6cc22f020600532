package bench

import (
	"context"
	"fmt"
	"net/netip"
	"time"
)

// A dialer opens links to one broker.
type dialer struct {
	target  Target
	timeout time.Duration
	// addresses are the host's. Once one has answered it is the only one, so all connections meet at one broker.
	addresses []netip.Addr
	scratch   []byte // for TLS
}

func newDialer(target Target, timeout time.Duration) *dialer {
	return &dialer{target: target, timeout: timeout, scratch: make([]byte, readBatch)}
}

// dial connects from that CPU and has greet start the protocol. The link is dropped if that fails.
func (d *dialer) dial(ctx context.Context, cpu int, greet func(*link) error) error {
	l := &link{timeout: d.timeout}
	err := onCPU(cpu, func() (err error) {
		l.transport, err = schemes[d.target.scheme].connect(ctx, d)
		return err
	})
	if err == nil && d.target.tls != nil {
		err = l.secure(ctx, d.target.tls, d.scratch)
	}
	if err == nil {
		err = greet(l)
	}
	if err == nil {
		return nil
	}
	if l.transport != nil {
		l.drop()
	}
	return fmt.Errorf("connecting to %s: %w", d.target.address(), err)
}

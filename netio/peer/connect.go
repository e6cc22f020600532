package peer

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"
)

const (
	// A lost SYN or query is repeated only slowly, and a new attempt notices sooner that a partition has healed, or a name exists.
	attemptTime = 2500 * time.Millisecond
	// slowLookupTime is for a resolver that first waits 5 seconds for each of two name servers that are down.
	slowLookupTime = 12 * time.Second
)

func connect(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, fault := lookUp(ctx, host, attemptTime)
	if errors.Is(fault, context.DeadlineExceeded) {
		ips, fault = lookUp(ctx, host, slowLookupTime)
	}
	for _, ip := range ips {
		raw, err := (&net.Dialer{Timeout: attemptTime}).DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return raw, nil
		}
		fault = cmp.Or(fault, err)
	}
	return nil, fault
}

// lookUp is not by LookupHost, which goes on waiting for a name server when its context is cancelled.
func lookUp(ctx context.Context, host string, limit time.Duration) ([]net.IPAddr, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return net.DefaultResolver.LookupIPAddr(ctx, host)
}

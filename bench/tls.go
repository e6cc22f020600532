package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/tlspipe"
)

// Trust has the amqps targets checked against the authorities in a PEM file, in place of the host's.
func Trust(targets []Target, path string) error {
	var configs []*tls.Config
	for _, first := range targets {
		for t := &first; t != nil; t = t.next {
			if t.tls != nil {
				configs = append(configs, t.tls)
			}
		}
	}
	if configs == nil {
		return errors.New("--ca needs an amqps URL")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("--ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return fmt.Errorf("--ca: %s holds no PEM certificate", path)
	}
	for _, config := range configs {
		config.RootCAs = roots
	}
	return nil
}

// records is the TLS of a connection.
type records struct {
	tls     *tls.Conn
	pipe    tlspipe.Pipe
	sealed  outbox
	scratch []byte // for encrypted input; shared by a dialer's connections
}

// secure spins through the TLS handshake.
func (l *link) secure(ctx context.Context, config *tls.Config, scratch []byte) error {
	r, start := &records{scratch: scratch}, time.Now()
	l.records, r.tls = r, tls.Client(&r.pipe, config)
	r.pipe.Output = func(b []byte) error {
		r.sealed.out = append(r.sealed.out, b...)
		return nil
	}
	r.pipe.Await = func() ([]byte, error) {
		if time.Since(start) > l.timeout {
			return nil, fmt.Errorf("no answer in %v", l.timeout)
		}
		if err := errors.Join(ctx.Err(), r.sealed.drain(l.offer)); err != nil {
			return nil, err
		}
		yield()
		n, err := l.receive(scratch)
		return scratch[:n], err
	}
	if err := r.tls.Handshake(); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	r.pipe.Await = nil
	return l.unseal()
}

// writeSealed takes all of b. What the kernel does not take yet counts as unsent.
func (l *link) writeSealed(b []byte) (int, error) {
	n, err := l.records.tls.Write(b)
	if err != nil {
		return n, err
	}
	return n, l.records.sealed.drain(l.offer)
}

// fillSealed adds what has arrived to the input.
func (l *link) fillSealed() error {
	r := l.records
	n, err := l.receive(r.scratch)
	if n == 0 {
		return err
	}
	r.pipe.Input = r.scratch[:n]
	return l.unseal()
}

// unseal decrypts every whole record, since epoll would not report one that was left behind.
func (l *link) unseal() error {
	r, had := l.records, len(l.in)
	for {
		l.in = slices.Grow(l.in, 1024)
		n, err := r.tls.Read(l.in[len(l.in):cap(l.in)])
		switch l.in = l.in[:len(l.in)+n]; {
		case err == nil:
		case errors.Is(err, tlspipe.ErrStarved), len(l.in) > had: // any other error comes again, after this input
			return nil
		case errors.Is(err, io.EOF):
			return errHungUp
		default:
			return err
		}
	}
}

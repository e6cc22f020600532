package lepus

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/httpapi"
	"github.com/lepusmq/lepus/tuning"
)

// management is the broker's HTTP side.
type management struct {
	api       *httpapi.Server
	diskLimit atomic.Int64
	done      chan struct{}
	finish    sync.Once
	// private is the API on the control socket, while the app runs.
	private      atomic.Pointer[http.Handler]
	closeControl func() error

	mu        sync.Mutex
	listeners []httpapi.Listener
}

// manage starts the HTTP API, once the other protocols listen.
func (b *Broker) manage() (err error) {
	m := &b.management
	if m.api, err = httpapi.New(httpapi.Options{
		Engine: b.engine, Replicas: b.replicas(), Links: b.startLinks(), Access: b.access, Host: host{b}, Settings: b.settings, Log: b.log,
		CPUs: b.plan.CPUs, TotalMemory: b.limits.TotalMemory, DataDir: filepath.Clean(b.dir.Path("")),
	}); err != nil {
		return err
	}
	if m.mu.Lock(); b.cluster != nil {
		m.listeners = append(m.listeners, httpapi.Listener{Protocol: "clustering", Addr: b.cluster.net.Addr(), TLS: true})
	}
	m.mu.Unlock()
	b.undo = append(b.undo, m.api.Close, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.private.Store(nil)
		m.listeners = nil
		return nil
	})
	if err := b.listenHTTP(b.settings.Management.Listeners, "", m.api.Public()); err != nil {
		return err
	}
	if err := b.listenHTTP(b.settings.Prometheus.Listeners, "/prometheus", m.api.Metrics()); err != nil {
		return err
	}
	m.private.Store(new(m.api.Private()))
	return nil
}

// listenHTTP serves a handler. Its protocol is "http" or "https", and then the suffix.
func (b *Broker) listenHTTP(addresses []tuning.HTTPListener, suffix string, handler http.Handler) error {
	for _, address := range addresses {
		var secure *tls.Config
		if address.TLS != nil {
			source, err := b.loadCertificates(*address.TLS)
			if err != nil {
				return err
			}
			secure = source.Config()
		}
		listener, err := net.Listen("tcp", address.Address)
		if address.Optional && errors.Is(err, unix.EADDRINUSE) {
			b.log.Warn("the HTTP API and the web UI are not served, since their port is busy", "address", address.Address)
			continue
		} else if err != nil {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		l := httpapi.Listener{Protocol: "http" + suffix, Addr: listener.Addr(), TLS: secure != nil}
		if l.TLS {
			l.Protocol, listener = "https"+suffix, tls.NewListener(listener, secure)
		}
		b.management.mu.Lock()
		b.management.listeners = append(b.management.listeners, l)
		b.management.mu.Unlock()
		b.management.api.Serve(listener, handler, address.HTTPTimeouts)
		b.log.Info("listening", "protocol", l.Protocol, "address", l.Addr.String(), "tls", l.TLS)
	}
	return nil
}

// Done is closed when an operator has asked the broker to stop, which is then for
// its owner to do with [Broker.Close], or when that has been called.
func (b *Broker) Done() <-chan struct{} { return b.management.done }

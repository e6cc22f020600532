package lepus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/httpapi"
	"github.com/lepusmq/lepus/tuning"
)

// controlSocket is the file in the data directory on which the API is served with no login.
const controlSocket = "ctl.sock"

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
func (b *Broker) manage(cpus []int) (err error) {
	m := &b.management
	if m.api, err = httpapi.New(httpapi.Options{
		Engine: b.engine, Replicas: b.replicas(), Links: b.startLinks(), Access: b.access, Host: host{b}, Settings: b.settings, Log: b.log,
		CPUs: cpus, TotalMemory: b.limits.TotalMemory, DataDir: filepath.Clean(b.dir.Path("")),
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

// A privateListener removes its socket's file when it closes.
type privateListener struct {
	net.Listener
	path string
}

func (l privateListener) Close() error {
	_ = os.Remove(l.path)
	return l.Listener.Close()
}

// listenPrivately opens the control socket of a data directory, whose lock says that any file of that name is stale.
func listenPrivately(dataDir string) (_ net.Listener, err error) {
	path := filepath.Join(dataDir, controlSocket)
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	address := &unix.SockaddrUnix{Name: path}
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) { // too long for an address, so go by the directory's descriptor
		dir, err := os.Open(dataDir)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		address.Name = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocket)
	} else if path[0] == '@' { // which would mean the abstract namespace, where anyone may connect
		address.Name = "./" + path
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), path)
	defer socket.Close()
	// Nobody can connect before listen, so the mode is set in time, whatever the umask.
	if err := errors.Join(unix.Bind(fd, address), os.Chmod(path, 0o600), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	return privateListener{listener, path}, err
}

// ManagementURL returns the URL, with no slash at its end, under which a client on this
// host finds the web UI and, at /api, the HTTP API. It is empty if they are not served.
func (b *Broker) ManagementURL() string {
	for _, l := range (host{b}).Listeners() {
		if l.Protocol != "http" && l.Protocol != "https" {
			continue
		}
		tcp := *l.Addr.(*net.TCPAddr)
		if tcp.IP.IsUnspecified() {
			tcp.IP = net.IPv4(127, 0, 0, 1) // Go takes both families on either wildcard
		}
		return (&url.URL{Scheme: l.Protocol, Host: net.JoinHostPort(tcp.IP.String(), strconv.Itoa(tcp.Port)), Path: b.settings.Management.PathPrefix}).String()
	}
	return ""
}

// Done is closed when an operator has asked the broker to stop, which is then for
// its owner to do with [Broker.Close], or when that has been called.
func (b *Broker) Done() <-chan struct{} { return b.management.done }

// host is what the HTTP API needs of the broker.
type host struct{ *Broker }

func (h host) Stop() { h.management.finish.Do(func() { close(h.management.done) }) }

func (h host) Listeners() []httpapi.Listener {
	h.management.mu.Lock()
	defer h.management.mu.Unlock()
	return append(h.services.listeners(), h.management.listeners...)
}

func (h host) Certificates() (all []*x509.Certificate) {
	h.certificates.mu.Lock()
	defer h.certificates.mu.Unlock()
	for _, source := range h.certificates.sources {
		latest, _ := source.Config().GetConfigForClient(nil) // never fails
		for _, encoded := range latest.Certificates[0].Certificate {
			if certificate, err := x509.ParseCertificate(encoded); err == nil {
				all = append(all, certificate)
			}
		}
	}
	return all
}

func (h host) Disk() (free, limit int64) {
	free, _ = h.dir.FreeBytes() // zero if it cannot be read
	return free, h.management.diskLimit.Load()
}

func (h host) SetDiskLimit(bytes int64) {
	h.management.diskLimit.Store(bytes)
	h.report()
}

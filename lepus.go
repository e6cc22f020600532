// Package lepus runs a RabbitMQ-compatible message broker inside a Go program or test.
package lepus

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/amqp091"
	"github.com/lepusmq/lepus/netio/loop"
	"github.com/lepusmq/lepus/tuning"
)

// A Broker is a running broker. Any goroutine may call its methods.
type Broker struct {
	settings tuning.Settings
	log      *slog.Logger
	dataLock io.Closer
	loops    *loop.Group
	addrs    []net.Addr
	close    func() error
}

// Start starts a broker, which accepts connections by the time that it returns.
func Start(config Config) (*Broker, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	b := &Broker{settings: settings, log: config.logger(settings)}
	b.close = sync.OnceValue(b.stop)
	if err := b.start(config.DataDir); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Broker) start(dataDir string) error {
	plan, err := tuning.PlanCores(b.settings)
	if err != nil {
		return err
	}
	if dataDir != "" {
		if b.dataLock, err = lockDataDir(dataDir); err != nil {
			return err
		}
	}
	state := meta.New(len(plan.CPUs))
	if err := errors.Join(
		state.Apply(meta.AddVHost{Name: b.settings.DefaultVHost}),
		state.Apply(meta.PutUser{User: meta.User{Name: b.settings.DefaultUser, PasswordHash: meta.HashPassword(b.settings.DefaultPass)}}),
	); err != nil {
		return err
	}
	if b.loops, err = loop.Start(state, plan, b.settings, b.log); err != nil {
		return err
	}
	b.log.Info("loops started", "cores", len(plan.CPUs), "cpus", plan.CPUs, "pinned", plan.Pin, "reason", plan.Reason)
	return b.listen()
}

func (b *Broker) listen() error {
	protocol := amqp091.Protocol(b.settings, b.log)
	var fallback sync.Once
	for _, address := range b.settings.Listeners {
		listener, err := b.loops.Listen(address, protocol)
		if err != nil {
			return err
		}
		b.addrs = append(b.addrs, listener.Addr)
		attrs := []any{"protocol", "amqp", "address", listener.Addr.String()}
		if steering := listener.Steering; steering != nil {
			attrs = append(attrs, "steering", steering.Mode())
			if cause := steering.Fallback(); cause != nil {
				fallback.Do(func() { b.log.Info("eBPF steering is unavailable", "using", steering.Mode(), "cause", cause) })
			}
		}
		b.log.Info("listening", attrs...)
	}
	return nil
}

// Addrs returns the addresses of the AMQP listeners, with the ports that they got.
func (b *Broker) Addrs() []net.Addr { return slices.Clone(b.addrs) }

// URL returns the URL by which a client on this host logs in to the first TCP
// listener as the default user. It is empty if there is no such listener.
func (b *Broker) URL() string {
	for _, addr := range b.addrs {
		tcp, ok := addr.(*net.TCPAddr)
		if !ok {
			continue
		}
		host := (&net.IPAddr{IP: tcp.IP, Zone: tcp.Zone}).String()
		if tcp.IP.Equal(net.IPv6unspecified) {
			host = "::1"
		} else if tcp.IP == nil || tcp.IP.IsUnspecified() {
			host = "127.0.0.1"
		}
		u := url.URL{Scheme: "amqp", User: url.UserPassword(b.settings.DefaultUser, b.settings.DefaultPass), Host: net.JoinHostPort(host, strconv.Itoa(tcp.Port))}
		if b.settings.DefaultVHost == "/" {
			return u.String() + "/"
		}
		return u.String() + "/" + url.PathEscape(b.settings.DefaultVHost)
	}
	return ""
}

// Close tells the clients, stops the broker and frees all that it holds.
// Calling it again does nothing more.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) stop() error {
	if b.loops != nil {
		b.loops.Close()
		b.log.Info("stopped")
	}
	if b.dataLock != nil {
		return b.dataLock.Close()
	}
	return nil
}

package lepus

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/netio/amqp091"
	"github.com/lepusmq/lepus/netio/amqp10"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/httpapi"
	"github.com/lepusmq/lepus/netio/loop"
	"github.com/lepusmq/lepus/netio/mqtt"
	"github.com/lepusmq/lepus/netio/stomp"
	"github.com/lepusmq/lepus/tuning"
)

// protocols starts each protocol that a [tuning.Service] may name. That happens once,
// when the first of its services opens.
var protocols = map[string]func(*Broker, *front.Server) loop.Protocol{
	"amqp":  func(_ *Broker, s *front.Server) loop.Protocol { return amqp091.Protocol(s, amqp10.Protocol(s)) },
	"stomp": func(_ *Broker, s *front.Server) loop.Protocol { return stomp.Protocol(s) },
	"mqtt":  func(b *Broker, s *front.Server) loop.Protocol { return mqtt.Protocol(s, b.engine) },
}

// services are what the loops serve.
type services struct {
	mu       sync.Mutex // also keeps the calls on the loops' group in order
	all      []*service
	started  map[string]loop.Protocol
	fallback sync.Once
	stopped  bool
	drained  atomic.Bool // those that run have no listeners
}

type service struct {
	tuning.Service
	secure  *tls.Config
	running bool
	open    []*loop.Listener // in the order of its addresses
}

func (b *Broker) listen() error {
	all := &b.services
	all.mu.Lock()
	defer all.mu.Unlock()
	all.all, all.started, all.stopped = nil, map[string]loop.Protocol{}, false
	all.drained.Store(false)
	b.undo = append(b.undo, func() error {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.stopped = true
		return nil
	})
	for _, settings := range b.settings.Services() {
		s := &service{Service: settings}
		if all.all = append(all.all, s); s.Enabled {
			if err := b.openService(s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) startProtocol(name string) loop.Protocol {
	started := b.services.started
	if started[name] == nil {
		started[name] = protocols[name](b, &front.Server{Authority: b.access, Memory: b.clientMemory, Settings: b.settings, Log: b.loopLog})
	}
	return started[name]
}

// openService opens all the listeners of a service, or none.
func (b *Broker) openService(s *service) error {
	protocol := b.startProtocol(s.Protocol)
	if s.secure == nil && s.HasTLS() {
		source, err := b.loadCertificates(s.TLS)
		if err != nil {
			return err
		}
		s.secure = source.Config()
	}
	if b.services.drained.Load() {
		s.running = true
		return nil
	}
	for _, address := range s.Listeners {
		listener, err := b.loops.Listen(&s.Service, address, s.secure, protocol)
		if err != nil {
			b.closeService(s)
			return err
		}
		s.open = append(s.open, listener)
		attrs := []any{"protocol", s.ListenerName(address), "address", listener.Addr.String(), "tls", address.TLS}
		if steering := listener.Steering; steering != nil {
			attrs = append(attrs, "steering", steering.Mode())
			if cause := steering.Fallback(); cause != nil {
				b.services.fallback.Do(func() { b.log.Info("eBPF steering is unavailable", "using", steering.Mode(), "cause", cause) })
			}
		}
		b.log.Info("listening", attrs...)
	}
	s.running = true
	return nil
}

func (b *Broker) closeService(s *service) {
	for _, listener := range s.open {
		b.loops.Unlisten(listener)
		b.log.Info("no longer listening", "address", listener.Addr.String())
	}
	s.open, s.running = nil, false
}

// SetPlugin starts or stops a protocol that RabbitMQ has as a plugin, by that plugin's
// name. Stopping it closes its connections. The change lasts until the broker stops.
func (b *Broker) SetPlugin(name string, enabled bool) error {
	all := &b.services
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.IndexFunc(all.all, func(s *service) bool { return s.Plugin == name })
	switch {
	case all.stopped:
		return errStopped
	case i < 0 || name == "":
		return fmt.Errorf("%q is not a plugin that can be started and stopped", name)
	case !enabled:
		b.closeService(all.all[i])
	case !all.all[i].running:
		return b.openService(all.all[i])
	}
	return nil
}

// listeners returns those of the loops, AMQP's first.
func (all *services) listeners() (listeners []httpapi.Listener) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.all {
		for i, l := range s.open {
			listeners = append(listeners, httpapi.Listener{Protocol: s.ListenerName(s.Listeners[i]), Addr: l.Addr, TLS: s.Listeners[i].TLS})
		}
	}
	return listeners
}

// Addrs returns the addresses of the AMQP listeners.
func (b *Broker) Addrs() []net.Addr { return b.AddrsOf("amqp", "amqp/ssl") }

// Package httpapi serves RabbitMQ's management API, from the one table in routes.go.
//
// Each request has its own goroutine, which reads the metadata without locks and
// asks the shards for the rest, a little at a time. One more goroutine samples
// the counters, and publishes what it finds as a value that never changes. Changes
// are the commands that AMQP issues, and pass the same permission checks.
package httpapi

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/bridge"
	"github.com/lepusmq/lepus/tuning"
)

const (
	headerTime = 10 * time.Second
	// transferTime is for reading a request, and again for writing its answer.
	transferTime = time.Minute
	idleTime     = 2 * time.Minute
	// closingTime is how long requests have to finish when the server stops.
	closingTime = 2 * time.Second

	mostHeaderBytes = 64 << 10
	// mostConnections, on each listener, keeps descriptors for the other protocols.
	mostConnections = 1024
)

// A Listener is a place where the broker takes connections.
type Listener struct {
	// Protocol is RabbitMQ's name: "amqp", "amqp/ssl", "http", "https"...
	Protocol string
	Addr     net.Addr
	TLS      bool
}

// A Host is the broker around the engine. Any goroutine may call it.
type Host interface {
	Listeners() []Listener
	// Plugins returns the protocols that run, by the names of RabbitMQ's plugins.
	Plugins() []string
	SetPlugin(name string, enabled bool) error
	// Certificates returns those that the listeners now present.
	Certificates() []*x509.Certificate
	// Disk returns the bytes that are free, and the least that must be.
	Disk() (free, limit int64)
	SetDiskLimit(bytes int64)
	// SetDrained closes the listeners and connections of all protocols but HTTP, or opens those listeners again.
	SetDrained(drained bool) error
	IsDrained() bool
	// Stop asks for the broker to be stopped, and does not wait.
	Stop()
}

// Options are what a server is made from.
type Options struct {
	Engine   *shard.Group
	Replicas *quorum.Replicas // nil on a single node
	Links    *bridge.Manager
	Access   *access.Authority
	Host     Host
	Settings tuning.Settings
	Log      *slog.Logger
	// CPUs has the CPU of each shard.
	CPUs        []int
	TotalMemory int64
	DataDir     string
}

// A Server is the management API of one broker.
type Server struct {
	Options
	// The socket in the data directory has rooms of its own, so that the network cannot keep an operator out.
	publicRooms, privateRooms *rooms

	started  time.Time
	sessions sessions
	origins  http.CrossOriginProtection
	scrapes  scrapes
	latest   atomic.Pointer[history]
	// edits is held to change part of a user or a virtual host, which commands replace whole.
	edits sync.Mutex

	ctx     context.Context
	cancel  context.CancelFunc
	servers []*http.Server
	running sync.WaitGroup
}

// New returns a server that listens nowhere yet. The engine's shards must be running.
func New(options Options) (*Server, error) {
	s := &Server{Options: options, started: time.Now()}
	s.publicRooms, s.privateRooms = newRooms(s.TotalMemory), newRooms(s.TotalMemory)
	s.latest.Store(new(history))
	sampler := &sampler{Server: s}
	if err := sampler.sample(); err != nil {
		return nil, err
	}
	s.answerOthers()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(sampler.run)
	return s, nil
}

// Serve answers on a listener until [Server.Close], which closes it. Only the
// goroutine that will close the server may call it.
func (s *Server) Serve(listener net.Listener, handler http.Handler, timeouts tuning.HTTPTimeouts) {
	var open atomic.Int64
	transfer := cmp.Or(timeouts.Idle, transferTime)
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: mostHeaderBytes,
		ReadHeaderTimeout: cmp.Or(timeouts.Request, headerTime), ReadTimeout: transfer, WriteTimeout: transfer, IdleTimeout: cmp.Or(timeouts.Request, idleTime),
		ErrorLog:    slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return s.ctx },
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > mostConnections {
				_ = conn.Close()
			}
		},
	}
	s.servers = append(s.servers, server)
	s.running.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error("an HTTP listener has failed", "address", listener.Addr().String(), "error", err)
		}
	})
}

// Close stops listening and sampling. It comes before the shards stop.
func (s *Server) Close() error {
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	for _, server := range s.servers {
		s.running.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close()
			}
		})
	}
	s.running.Wait()
	return nil
}

//go:build soak

package soak

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/netio/shm"
	"github.com/lepusmq/lepus/test/rig"
)

// A site is a broker with every listener, as its clients know it.
type site struct {
	*rig.Broker
	t       *testing.T
	trust   *tls.Config
	shmPath string
}

// A port is a way to the broker: the scheme of a URL, and what follows the host.
type port struct{ scheme, number, subprotocol string }

var (
	amqpTCP, amqpTLS, amqpSHM = port{"tcp", "5672", ""}, port{"tls", "5671", ""}, port{scheme: "shm"}
	mqttTCP, mqttTLS, mqttWS  = port{"tcp", "1883", ""}, port{"tls", "8883", ""}, port{"ws", "15675", "mqtt"}
	stompTCP, stompWS         = port{"tcp", "61613", ""}, port{"ws", "15674", "v12.stomp"}
	stompWSS                  = port{"wss", "15673", "v12.stomp"}
)

func newSite(t *testing.T, settings ...string) *site {
	rig.Shell(t, "ip link set lo up")
	authority := certstest.Root(t)
	s, server := &site{t: t, trust: authority.Client(nil), shmPath: filepath.Join(t.TempDir(), "shm")}, authority.Issue("localhost")
	for _, section := range []string{"ssl_options", "web_stomp.ssl"} {
		settings = append(settings, section+".certfile="+server.CertFile(), section+".keyfile="+server.KeyFile())
	}
	s.Broker = rig.NewBroker(t, "127.0.0.1", append(settings,
		"listeners.ssl.1=5671", "listeners.shm.1="+s.shmPath, "mqtt.listeners.tcp.1=1883", "mqtt.listeners.ssl.1=8883", "stomp.listeners.tcp.1=61613",
		"web_mqtt.tcp.port=15675", "web_stomp.tcp.port=15674", "web_stomp.ssl.port=15673",
	)...)
	return s
}

// A line is the life of a client, from its first dial. The code that has one
// does not return errors: [check] and [must] end the line with them.
type line struct {
	*site
	context.Context
	*rand.Rand
	// cut resets its connections, as when its process has died.
	cut context.CancelCauseFunc
	// bye, if its protocol has set it, returns once the broker has acted on all that was sent.
	bye func() error

	// dribbles says that its writes come in pieces.
	dribbles bool
	// allowance is how many more bytes it may write. With that spent, it calls spent and writes no more.
	allowance atomic.Int64
	spent     func()

	socket  *socket // the latest
	awaited string  // is to be heard in place of the usual answer
	hearing sync.Mutex
	heard   []byte // the end of all that it has read
}

var errVanished = errors.New("the client has vanished")

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func catch(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// run gives a client a line, and returns what ended it early.
func (s *site) run(ctx context.Context, random *rand.Rand, client func(*line)) error {
	l := &line{site: s, Rand: random}
	l.Context, l.cut = context.WithCancelCause(ctx)
	l.allowance.Store(math.MaxInt64)
	defer l.cut(nil)
	err := catch(func() {
		if client(l); l.bye != nil {
			check(l.bye())
		}
	})
	if cause := context.Cause(l); err != nil && cause != nil {
		return errors.Join(cause, err)
	}
	return err
}

// hangUp is what a line hears when the broker closes its connection.
const hangUp = "<EOF>"

// hear waits until the broker has said something.
func (l *line) hear(words string) {
	for ; ; time.Sleep(5 * time.Millisecond) {
		ended := l.Err() != nil
		l.hearing.Lock()
		heard := string(l.heard)
		l.hearing.Unlock()
		if strings.Contains(heard, words) {
			return
		} else if ended {
			check(fmt.Errorf("the broker has not said %q, but %q", words, heard[max(0, len(heard)-300):]))
		}
	}
}

func (l *line) oneIn(n int) bool { return l.IntN(n) == 0 }

func (l *line) pause(most time.Duration) {
	select {
	case <-time.After(time.Duration(l.Int64N(int64(most)))):
	case <-l.Done():
		check(l.Err())
	}
}

// receive returns what comes next on a library's channel, unless that or the line ends.
func receive[T any](l *line, from <-chan T) (value T) {
	select {
	case value, open := <-from:
		if open {
			return value
		}
	case <-l.Done():
	}
	panic(failure{errors.New("the connection or the consumer has ended")})
}

func (l *line) dial(p port) net.Conn {
	s := &socket{line: l}
	l.socket = s
	if p.scheme == "shm" {
		s.Conn = must(shm.Dial(l.shmPath))
	} else {
		s.Conn = must(net.Dial("tcp", net.JoinHostPort(l.Host, p.number)))
	}
	context.AfterFunc(l, func() {
		if tcp, ok := s.Conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // its library may have closed it
		}
		s.Close()
	})
	var conn net.Conn = s
	if p.scheme == "tls" || p.scheme == "wss" {
		conn = tls.Client(conn, l.trust)
	}
	if strings.HasPrefix(p.scheme, "ws") {
		config := must(websocket.NewConfig(p.scheme+"://localhost/ws", "http://localhost"))
		config.Protocol = []string{p.subprotocol}
		web := must(websocket.NewClient(config, conn))
		conn, web.PayloadType = web, websocket.BinaryFrame
	}
	return conn
}

// A socket lies below TLS and WebSocket, and gives a library the bad habits of its line.
type socket struct {
	net.Conn
	line    *line
	writing sync.Mutex
}

// Read does not say that the socket of a cut line is closed, which a library would take for its own doing.
func (s *socket) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	l := s.line
	l.hearing.Lock()
	l.heard = append(l.heard[max(0, len(l.heard)-1024):], b[max(0, n-4096):n]...)
	if errors.Is(err, io.EOF) {
		l.heard = append(l.heard, hangUp...)
	}
	l.hearing.Unlock()
	if err != nil && l.Err() != nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if left := s.line.allowance.Add(-int64(len(b))); left < 0 {
		written, _ = s.Conn.Write(b[:max(0, int64(len(b))+left)]) // it fails anyway
		s.line.spent()
		<-s.line.Done()
		return written, errVanished
	}
	if s.line.dribbles && len(b) > 0 {
		if written, err = s.Conn.Write(b[:rand.IntN(len(b))]); err != nil {
			return written, err
		}
		time.Sleep(time.Millisecond)
	}
	n, err := s.Conn.Write(b[written:])
	return written + n, err
}

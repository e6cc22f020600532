package loop

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/tuning"
)

// serveWith starts one loop behind TLS, a proxy or both. It returns a client's configuration too.
func serveWith(t *testing.T, secure, proxied bool, input func(*Conn, []byte) (int, bool)) (*Listener, *tls.Config) {
	settings := tuning.Settings{Steering: "hash", HandshakeTimeout: time.Hour, TLSHandshakeTimeout: time.Hour}
	service := &tuning.Service{ProxyProtocol: proxied, TCP: tuning.TCPOptions{NoDelay: true}}
	g, err := Start(newEngine(t), time.Now(), tuning.Plan{CPUs: []int{0}}, 1<<30, settings, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	root := certstest.Root(t)
	config := &tls.Config{Certificates: []tls.Certificate{root.Issue("server").Certificate}}
	ln, err := g.Listen(service, tuning.Listener{Network: "tcp", Address: "127.0.0.1:0", TLS: secure}, config, func(c *Conn) Handler {
		return scripted(func(b []byte) (int, bool) { return input(c, b) })
	})
	must(t, err)
	return ln, root.Client(nil)
}

// onConn runs a task on the loop for each connection.
func onConn(ln *Listener, task func(*Conn)) {
	ln.group.onEach(func(l *loop) {
		for _, s := range l.sources {
			if c, ok := s.(*Conn); ok {
				task(c)
			}
		}
	})
}

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func expect(t *testing.T, conn net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %.80q, %v; want %.80q", got, err, want)
	}
}

// A gathering connection holds back what is written until the next read, to send it in one piece.
type gathering struct {
	net.Conn
	held []byte
}

func (g *gathering) Write(b []byte) (int, error) {
	g.held = append(g.held, b...)
	return len(b), nil
}

func (g *gathering) Read(b []byte) (int, error) {
	if len(g.held) > 0 {
		if _, err := g.Conn.Write(g.held); err != nil {
			return 0, err
		}
		g.held = nil
	}
	return g.Conn.Read(b)
}

func (*gathering) SetWriteDeadline(time.Time) error { return nil }

// The client never shuts its socket, so only close_notify tells the loop that it has finished.
func TestInputBeforeCloseNotifyOutlastsPausesAndIsAnswered(t *testing.T) {
	ln, config := serveWith(t, true, false, func(c *Conn, b []byte) (int, bool) {
		if len(b) == 0 {
			return 0, false
		}
		c.loop.resumed = append(c.loop.resumed, c)
		used, _ := echo(c, b[:min(len(b), 1000)])
		return used, true
	})
	for _, config.MaxVersion = range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, size := range []int{0, 1, 20_000} {
			// Under TLS 1.3 this all arrives with the end of the handshake.
			conn, sent := tls.Client(&gathering{Conn: dial(t, ln)}, config), random(size)
			send(t, conn, sent)
			must(t, conn.CloseWrite())
			if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("version %#x: %d of %d bytes came back: %v", config.MaxVersion, len(got), size, err)
			}
		}
	}
}

func TestClosingSendsCloseNotifyAfterTheOutput(t *testing.T) {
	answer := random(1 << 20)
	ln, config := serveWith(t, true, false, func(c *Conn, b []byte) (int, bool) {
		if len(b) > 0 {
			echo(c, answer)
			c.Close()
		}
		return len(b), false
	})
	config.MaxVersion = tls.VersionTLS12 // which shows a record's type
	var raw bytes.Buffer
	socket := dial(t, ln)
	conn := tls.Client(tapped{socket, io.TeeReader(socket, &raw)}, config)
	send(t, conn, []byte{1})
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, answer) {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
	var kind byte
	for b := raw.Bytes(); len(b) > 0; b = b[5+int(b[3])<<8+int(b[4]):] {
		kind = b[0]
	}
	if alert := byte(21); kind != alert {
		t.Errorf("the last record is of type %d", kind)
	}
}

type tapped struct {
	net.Conn
	tap io.Reader
}

func (c tapped) Read(b []byte) (int, error) { return c.tap.Read(b) }

func TestStalledReaderLeavesLittleEncryptedAndLosesNothing(t *testing.T) {
	body := random(300_000)
	var want []byte
	for i := range 100 {
		want = append(append(want, byte(i)), body...)
	}
	ln, config := serveWith(t, true, false, func(c *Conn, b []byte) (int, bool) {
		m, err := c.Shard().NewMessage([]byte{0, 0}, nil, len(body))
		if err != nil {
			panic(err)
		}
		defer c.Shard().Release(m)
		copy(m.Body(), body)
		for i := range 100 * len(b) {
			echo(c, []byte{byte(i)})
			c.Share(m.Body(), m)
		}
		return len(b), false
	})
	conn := tls.Client(dial(t, ln), config)
	send(t, conn, []byte{1})
	eventually(t, "the output is stuck", func() (stuck bool) {
		onConn(ln, func(c *Conn) {
			if stuck = c.blocked; stuck && (!c.Congested() || c.records.sealed.size() > 2*sealBytes) {
				t.Errorf("%d bytes wait in the clear, and %d encrypted", c.output.size(), c.records.sealed.size())
			}
		})
		return stuck
	})
	expect(t, conn, want)
	// Heartbeats rely on these being the protocol's own bytes.
	onConn(ln, func(c *Conn) {
		if c.Read() != 1 || c.Written() != len(want) {
			t.Errorf("read %d, wrote %d of %d", c.Read(), c.Written(), len(want))
		}
		if c.deadline.Pending() {
			t.Error("the handshake's deadline is still set")
		}
	})
	if n := ln.group.Loads()[0].Messages; n != 0 {
		t.Errorf("%d messages are still held", n)
	}
}

func TestDamagedRecordEndsTheConnectionWithAnAlert(t *testing.T) {
	ln, config := serveWith(t, true, false, echo)
	socket := dial(t, ln)
	conn := tls.Client(socket, config)
	send(t, conn, []byte{1})
	expect(t, conn, []byte{1})
	send(t, socket, append([]byte{23, 3, 3, 0, 32}, make([]byte, 32)...))
	var alert *net.OpError
	if _, err := conn.Read(make([]byte, 1)); !errors.As(err, &alert) || alert.Op != "remote error" {
		t.Errorf("got %v", err)
	}
	eventually(t, "the connection is closed", func() bool { return ln.group.Loads()[0].Connections == 0 })
}

func TestHandshakesBeyondTheBoundWaitTheirTurn(t *testing.T) {
	ln, config := serveWith(t, true, false, echo)
	ln.group.onEach(func(l *loop) { l.handshakes.underWay = handshakesOnLoop - 1 })
	await := func(underWay, waiting int) {
		eventually(t, fmt.Sprint(waiting, " wait"), func() (holds bool) {
			ln.group.onEach(func(l *loop) { holds = l.handshakes.underWay == underWay && l.handshakes.waiting.Len() == waiting })
			return holds
		})
	}
	slow := dial(t, ln)
	send(t, slow, []byte{22})
	await(handshakesOnLoop, 0)

	conn, done := tls.Client(dial(t, ln), config), make(chan error)
	go func() { done <- conn.Handshake() }()
	await(handshakesOnLoop, 1)
	must(t, slow.Close())
	must(t, <-done)
	await(handshakesOnLoop-1, 0)

	// Stopping must not wait for either kind.
	send(t, dial(t, ln), []byte{22})
	send(t, dial(t, ln), []byte{22})
	await(handshakesOnLoop, 1)
}

func TestAddressesFollowTheProxyHeader(t *testing.T) {
	for _, secure := range []bool{false, true} {
		ln, config := serveWith(t, secure, true, func(c *Conn, b []byte) (int, bool) {
			if len(b) > 0 {
				echo(c, fmt.Appendln(nil, c.Peer(), c.Local(), c.IsLoopback(), c.TLS() != nil, c.Read()))
			}
			return len(b), false
		})
		for header, want := range map[string]string{
			"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n": "192.0.2.1:1 192.0.2.2:2 false",
			"PROXY TCP6 ::1 ::1 1 2\r\n":             "[::1]:1 [::1]:2 true",
			"PROXY UNKNOWN\r\n":                      "",
		} {
			var conn net.Conn = &gathering{Conn: dial(t, ln)}
			if want == "" {
				want = fmt.Sprint(conn.LocalAddr(), " ", ln.Addr, " false")
			}
			if send(t, conn, []byte(header)); secure {
				conn = tls.Client(conn, config)
			}
			send(t, conn, []byte{1})
			expect(t, conn, fmt.Appendln(nil, want, secure, 1))
		}
	}
}

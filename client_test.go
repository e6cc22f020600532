package lepus

import (
	"bufio"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	testrig "github.com/lepusmq/lepus/test/rig"
)

const (
	// patience ends a test that would otherwise wait for ever.
	patience       = time.Minute
	clientFrameMax = 128 << 10
)

var must, eventually = testrig.Check, testrig.Eventually

// lacks skips a test that this host cannot run. CI must run them all.
func lacks(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("CI must be able to run this test: ", reason)
	}
	t.Skip(reason)
}

// overTCP is a silent broker with one loop on a free port, unless the settings differ.
func overTCP(settings map[string]string) Config {
	all := map[string]string{"listeners.tcp.1": "127.0.0.1:0", "tuning.cores": "1", "tuning.pin": "false"}
	maps.Copy(all, settings)
	return Config{Settings: all, Logger: slog.New(slog.DiscardHandler)}
}

// acrossCores is a broker with two loops, which take turns to get a connection.
func acrossCores(t testing.TB) Config {
	dir, err := os.MkdirTemp("", "lepus") // t.TempDir may be too long for a socket's name
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := overTCP(map[string]string{"tuning.cores": "2", "listeners.tcp": "none", "listeners.unix.1": filepath.Join(dir, "amqp")})
	delete(config.Settings, "listeners.tcp.1")
	return config
}

func started(t testing.TB, config Config) *Broker {
	t.Helper()
	b, err := Start(config)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// frames is what a client sends. All but the connection's own methods are on channel 1.
type frames []byte

func (f frames) method(m wire091.Method) wire091.Writer {
	if m.Class() == wire091.ConnectionStart.Class() {
		return wire091.Begin(f, 0, m)
	}
	return wire091.Begin(f, 1, m)
}

func (f frames) declare(queue string, noWait bool) frames {
	return f.method(wire091.QueueDeclare).Short(0).ShortStr(queue).Bits(false, false, false, false, noWait).Table(nil).End()
}

func (f frames) bind(queue, exchange, key string, args field.Table) frames {
	return f.method(wire091.QueueBind).Short(0).ShortStr(queue).ShortStr(exchange).ShortStr(key).Bits(true).Table(args).End()
}

// consume asks for no answer, and names the consumer after its queue.
func (f frames) consume(queue string, noAck bool) frames {
	return f.method(wire091.BasicConsume).Short(0).ShortStr(queue).ShortStr(queue).Bits(false, noAck, false, true).Table(nil).End()
}

func (f frames) get(queue string) frames {
	return f.method(wire091.BasicGet).Short(0).ShortStr(queue).Bits(false).End()
}

// announce is a publish without its body.
func (f frames) announce(exchange, key string, headers field.Table, bodySize int) frames {
	var properties wire091.Properties
	if headers != nil {
		properties.Set(wire091.Headers, headers)
	}
	f = f.method(wire091.BasicPublish).Short(0).ShortStr(exchange).ShortStr(key).Bits(true).End()
	return wire091.AppendHeader(f, 1, bodySize, properties.AppendTo(nil))
}

func (f frames) body(size int) frames {
	return wire091.AppendBody(f, 1, make([]byte, size), clientFrameMax)
}

func (f frames) publish(exchange, key string, headers field.Table, bodySize int) frames {
	return f.announce(exchange, key, headers, bodySize).body(bodySize)
}

// A client speaks raw AMQP, and allocates nothing to send or receive.
type client struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
}

func connect(t testing.TB, b *Broker) *client {
	t.Helper()
	addr := b.Addrs()[0]
	conn, err := net.Dial(addr.Network(), addr.String())
	must(t, err)
	return logIn(t, conn, 0)
}

// logIn opens the connection and channel 1.
func logIn(t testing.TB, conn net.Conn, heartbeatSeconds uint16) *client {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	c := &client{t, conn, bufio.NewReaderSize(conn, 2*clientFrameMax)}
	f := frames(wire091.ProtocolHeader)
	f = f.method(wire091.ConnectionStartOK).Table(nil).ShortStr("PLAIN").LongStr("\x00guest\x00guest").ShortStr("en_US").End()
	f = f.method(wire091.ConnectionTuneOK).Short(2047).Long(clientFrameMax).Short(heartbeatSeconds).End()
	f = f.method(wire091.ConnectionOpen).ShortStr("/").ShortStr("").Bits().End()
	c.send(f.method(wire091.ChannelOpen).ShortStr("").End())
	c.await(wire091.ChannelOpenOK)
	return c
}

func (c *client) send(f frames) {
	_, err := c.conn.Write(f)
	must(c.t, err)
}

// frame returns a payload that is valid until the next one is read.
func (c *client) frame() (wire091.FrameType, []byte) {
	b, err := c.in.Peek(wire091.FrameStartSize)
	must(c.t, err)
	kind, _, size := wire091.FrameStart(b)
	b, err = c.in.Peek(size + wire091.FrameOverhead)
	must(c.t, err)
	_, _ = c.in.Discard(len(b))
	return kind, b[wire091.FrameStartSize : len(b)-1]
}

// await skips all that precedes a method, except a close.
func (c *client) await(want wire091.Method) wire091.Reader {
	for {
		kind, payload := c.frame()
		if kind != wire091.FrameMethod {
			continue
		}
		method, args := wire091.ReadMethod(payload)
		if method == want {
			return args
		}
		if method == wire091.ChannelClose || method == wire091.ConnectionClose {
			c.t.Fatalf("got %s, want %s: %q", method, want, payload)
		}
	}
}

// depth declares a queue once all that was sent is done, and returns its length.
func (c *client) depth(queue string) int {
	c.send(frames{}.declare(queue, false))
	args := c.await(wire091.QueueDeclareOK)
	args.ShortStr()
	return int(args.Long())
}

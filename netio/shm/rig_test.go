package shm_test

import (
	"bytes"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/netio/shm"
	"github.com/lepusmq/lepus/test/rig"
)

// patience ends a test that would otherwise wait for ever.
const patience = time.Minute

var must, eventually = rig.Check, rig.Eventually

// socketPath is not in the test's own directory, whose name may be too long for a socket.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "lepus")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "shm")
}

// start runs a broker of one loop, so that a client that stalled it would stall all.
func start(t testing.TB, overrides map[string]string) (_ *lepus.Broker, path string) {
	path = socketPath(t)
	settings := map[string]string{"listeners.tcp.1": "127.0.0.1:0", "listeners.shm.1": path, "tuning.cores": "1", "tuning.pin": "false"}
	maps.Copy(settings, overrides)
	broker, err := lepus.Start(lepus.Config{Settings: settings, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, broker.Close()) })
	return broker, path
}

func dial(t testing.TB, path string) net.Conn {
	t.Helper()
	conn, err := shm.Dial(path)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func logIn(conn net.Conn, password string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:"+password+"@localhost/", amqp.Config{Dial: func(_, _ string) (net.Conn, error) { return conn, nil }})
}

// A client has a channel with confirms, and a queue.
type client struct {
	*amqp.Channel
	t     testing.TB
	queue string
}

func open(t testing.TB, conn net.Conn) client {
	const queue = "q"
	t.Helper()
	connection, err := logIn(conn, "guest")
	must(t, err)
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	_, err = channel.QueueDeclare(queue, false, false, false, false, nil)
	must(t, err)
	return client{channel, t, queue}
}

func (c client) publish(body []byte) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm("", c.queue, false, false, amqp.Publishing{Body: body})
	if must(c.t, err); !confirm.Wait() {
		c.t.Fatal("the message was not confirmed")
	}
}

// works sends a message through the client's queue, which is empty.
func (c client) works(body []byte) {
	c.t.Helper()
	c.publish(body)
	if got, _, err := c.Get(c.queue, true); err != nil || !bytes.Equal(got.Body, body) {
		c.t.Fatalf("got %d bytes for %d, %v", len(got.Body), len(body), err)
	}
}

func (c client) state() amqp.Queue {
	c.t.Helper()
	queue, err := c.QueueDeclarePassive(c.queue, false, false, false, false, nil)
	must(c.t, err)
	return queue
}

// mappings counts the rings that this process has mapped, at both ends.
func mappings(t testing.TB) int {
	all, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return bytes.Count(all, []byte("memfd:lepus-shm"))
}

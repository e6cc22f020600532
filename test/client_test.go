package test

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/netio/shm"
)

// A client is one channel of amqp091-go. Its lower-case methods fail the test on any error.
type client struct {
	*amqp.Channel
	t          *testing.T
	conn       *amqp.Connection
	socket     net.Conn
	closed     chan *amqp.Error
	confirming bool
}

// connect opens a connection with one channel.
func connect(t *testing.T) *client {
	t.Helper()
	return connectOver(t, dial(t), amqp.Config{})
}

func brokerURI(t *testing.T) amqp.URI {
	t.Helper()
	uri, err := amqp.ParseURI(brokerURL)
	check(t, err)
	return uri
}

func dial(t *testing.T) net.Conn {
	t.Helper()
	if sharedPath != "" {
		return dialAddress(t, "shm", sharedPath)
	}
	uri := brokerURI(t)
	return dialAddress(t, "tcp", net.JoinHostPort(uri.Host, fmt.Sprint(uri.Port)))
}

// dialAddress returns a socket that closes with the test, or sooner if the test
// hangs: the library's calls have no time limit of their own.
func dialAddress(t *testing.T, network, address string) net.Conn {
	t.Helper()
	socket, err := openSocket(network, address)
	check(t, err)
	hangUp := func() { _ = socket.Close() }
	watchdog := time.AfterFunc(3*patience, hangUp)
	t.Cleanup(func() {
		watchdog.Stop()
		hangUp()
	})
	return socket
}

func openSocket(network, address string) (net.Conn, error) {
	if network == "shm" {
		return shm.Dial(address)
	}
	return net.DialTimeout(network, address, patience)
}

func open(t *testing.T, socket net.Conn, config amqp.Config) (*amqp.Connection, error) {
	config.Dial = func(string, string) (net.Conn, error) { return socket, nil }
	conn, err := amqp.DialConfig(brokerURL, config)
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func connectOver(t *testing.T, socket net.Conn, config amqp.Config) *client {
	t.Helper()
	conn, err := open(t, socket, config)
	check(t, err)
	return (&client{t: t, conn: conn, socket: socket}).sibling()
}

// sibling opens another channel on the same connection.
func (c *client) sibling() *client {
	c.t.Helper()
	channel, err := c.conn.Channel()
	check(c.t, err)
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	return &client{Channel: channel, t: c.t, conn: c.conn, socket: c.socket, closed: closed}
}

// newQueue declares a queue that holds those messages, on a connection of its own.
func newQueue(t *testing.T, bodies ...string) string {
	t.Helper()
	c := connect(t)
	queue := c.queue()
	c.publish("", queue, bodies...)
	check(t, c.conn.Close())
	return queue
}

func (c *client) queue() string { return c.queueWith(flags{}, nil) }

// flags are the bits of queue.declare and exchange.declare.
type flags struct{ durable, autoDelete, exclusive, internal bool }

func (c *client) queueWith(f flags, args amqp.Table) string {
	c.t.Helper()
	name := newName(c.t)
	check(c.t, c.declareQueue(name, f, args))
	return name
}

func (c *client) declareQueue(name string, f flags, args amqp.Table) error {
	return errorOf(c.QueueDeclare(name, f.durable, f.autoDelete, f.exclusive, false, args))
}

func (c *client) exchange(kind string) string { return c.exchangeWith(kind, flags{}, nil) }

func (c *client) exchangeWith(kind string, f flags, args amqp.Table) string {
	c.t.Helper()
	name := newName(c.t)
	check(c.t, c.declareExchange(name, kind, f, args))
	return name
}

func (c *client) declareExchange(name, kind string, f flags, args amqp.Table) error {
	return c.ExchangeDeclare(name, kind, f.durable, f.autoDelete, f.internal, false, args)
}

func (c *client) bind(queue, exchange string, keys ...string) {
	c.t.Helper()
	for _, key := range keys {
		check(c.t, c.QueueBind(queue, key, exchange, false, nil))
	}
}

func (c *client) bindExchange(destination, source, key string) {
	c.t.Helper()
	check(c.t, c.ExchangeBind(destination, key, source, false, nil))
}

// boundQueue declares a queue on a connection of its own and binds it on this one.
func (c *client) boundQueue(exchange string, keys ...string) string {
	c.t.Helper()
	queue := newQueue(c.t)
	c.bind(queue, exchange, keys...)
	return queue
}

// publish returns once the messages are confirmed, and so are in their queues.
func (c *client) publish(exchange, key string, bodies ...string) {
	c.t.Helper()
	messages := make([]amqp.Publishing, len(bodies))
	for i, body := range bodies {
		messages[i].Body = []byte(body)
	}
	c.publishMessages(exchange, key, messages...)
}

func (c *client) publishMessages(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	if !c.confirming {
		check(c.t, c.Confirm(false))
		c.confirming = true
	}
	var confirms []*amqp.DeferredConfirmation
	for _, message := range messages {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
		check(c.t, err)
		confirms = append(confirms, confirm)
	}
	for i, confirm := range confirms {
		if !confirm.Wait() {
			c.t.Fatalf("message %d of %d was not confirmed (channel closed: %t)", i+1, len(confirms), c.IsClosed())
		}
	}
}

func (c *client) inspect(queue string) (amqp.Queue, error) {
	return c.QueueDeclarePassive(queue, false, false, false, false, nil)
}

func (c *client) counts(queue string) amqp.Queue {
	c.t.Helper()
	counts, err := c.inspect(queue)
	check(c.t, err)
	return counts
}

// awaitReady waits until that many messages are ready for delivery.
func (c *client) awaitReady(queue string, want int) {
	c.t.Helper()
	eventually(c.t, "ready messages", func() int { return c.counts(queue).Messages }, want)
}

func (c *client) hasQueue(name string) bool {
	c.t.Helper()
	return c.finds(func(probe *client) error { return errorOf(probe.inspect(name)) })
}

func (c *client) hasExchange(name string) bool {
	c.t.Helper()
	return c.finds(func(probe *client) error {
		return probe.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil)
	})
}

// finds asks on a spare channel, since the answer "no" closes it.
func (c *client) finds(ask func(probe *client) error) bool {
	c.t.Helper()
	probe := c.sibling()
	err := ask(probe)
	if err == nil {
		check(c.t, probe.Close())
		return true
	}
	refusal, ok := errors.AsType[*amqp.Error](err)
	if !ok || refusal.Code != amqp.NotFound && refusal.Code != amqp.ResourceLocked {
		c.t.Fatal(err)
	}
	return refusal.Code == amqp.ResourceLocked
}

// get takes a message that must be there, and leaves it unacknowledged.
func (c *client) get(queue string) amqp.Delivery {
	c.t.Helper()
	delivery, ok, err := c.Get(queue, false)
	check(c.t, err)
	equal(c.t, "the queue has a message", ok, true)
	return delivery
}

// drain empties a queue and checks the labels of what it held.
func (c *client) drain(queue string, want ...string) {
	c.t.Helper()
	var got []string
	for len(got) <= len(want)+10 {
		delivery, ok, err := c.Get(queue, true)
		check(c.t, err)
		if !ok {
			break
		}
		got = append(got, label(delivery))
	}
	equal(c.t, "messages in the queue", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
}

// label is a delivery's body, followed by a star if it is marked as redelivered.
func label(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

type consumer struct {
	t          *testing.T
	tag        string
	deliveries <-chan amqp.Delivery
}

// The values of consume's noAck.
const manualAck, noAck = false, true

func (c *client) consume(queue string, noAck bool) consumer {
	c.t.Helper()
	tag := fmt.Sprintf("tag-%x", randomBytes(4))
	deliveries, err := c.Consume(queue, tag, noAck, false, false, false, nil)
	check(c.t, err)
	return consumer{c.t, tag, deliveries}
}

func (c consumer) next() amqp.Delivery {
	c.t.Helper()
	return receive(c.t, "a delivery", c.deliveries)
}

// expect checks the labels of the next deliveries, and returns the last.
func (c consumer) expect(labels ...string) (last amqp.Delivery) {
	c.t.Helper()
	for _, want := range labels {
		last = c.next()
		equal(c.t, "delivery", label(last), want)
	}
	return last
}

// A reply is the code and text with which the broker closes a channel or a connection.
type reply struct {
	code int
	text string
}

func replyf(code int, format string, args ...any) reply {
	return reply{code, fmt.Sprintf(format, args...)}
}

// refused checks how the broker answers the call that returned err, which is nil
// for a method that has no answer. A code below 500 must spare the connection.
func (c *client) refused(err error, want reply) {
	c.t.Helper()
	equal(c.t, "refusal", c.refusal(err), want)
	if want.code < 500 {
		check(c.t, c.sibling().Close())
	} else {
		eventually(c.t, "the connection is closed", c.conn.IsClosed, true)
	}
}

// refusal sends nothing more. The library can write a call after its own close-ok,
// for which any broker ends the connection.
func (c *client) refusal(err error) reply {
	c.t.Helper()
	closed := receive(c.t, fmt.Sprintf("a refusal (the call returned %v)", err), c.closed)
	return reply{closed.Code, closed.Reason}
}

func errorOf[T any](_ T, err error) error { return err }

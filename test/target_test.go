// Package test checks a broker from outside, as its clients see it.
//
// The expected values are RabbitMQ's, and the same tests run against it. Where
// lepus differs on purpose, a [departure] states both expectations.
//
//	LEPUS_TEST_CORES  shards of the embedded broker (2)
//	LEPUS_TEST_SHM    if set, AMQP clients reach the embedded broker through shared memory
//	LEPUS_TEST_URL    a running broker to test instead, with default settings
//	LEPUS_TEST_PEER   "rabbitmq" if that broker is RabbitMQ
//	LEPUS_TEST_MQTT   its host and port for MQTT; likewise _STOMP, _WEB_MQTT and _WEB_STOMP
//	LEPUS_TEST_SEED   seed of the stress test (1)
//
// A queue lives on the shard of the connection that declared it, and the
// embedded broker spreads connections by hash. So tests declare, publish and
// consume on separate connections, and use many where crossing is the point.
package test

import (
	"crypto/rand"
	"os"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/lepusmq/lepus/test/rig"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var (
	brokerURL  = os.Getenv("LEPUS_TEST_URL")
	isExternal = brokerURL != ""
	isRabbitMQ = os.Getenv("LEPUS_TEST_PEER") == "rabbitmq"
)

// addresses has the broker's host and port for each other protocol, by the name of its listener.
var addresses = map[string]string{
	"mqtt": os.Getenv("LEPUS_TEST_MQTT"), "http/web-mqtt": os.Getenv("LEPUS_TEST_WEB_MQTT"),
	"stomp": os.Getenv("LEPUS_TEST_STOMP"), "http/web-stomp": os.Getenv("LEPUS_TEST_WEB_STOMP"),
}

// A departure is an expectation in which lepus differs from RabbitMQ on purpose.
type departure[T any] struct{ lepus, rabbitMQ T }

func (d departure[T]) want() T {
	if isRabbitMQ {
		return d.rabbitMQ
	}
	return d.lepus
}

// newName returns an unused name for a queue or an exchange. A broker that
// outlives the tests is rid of whatever has that name when the test ends.
func newName(t *testing.T) string {
	name := "test-" + rand.Text()[:10]
	if isExternal {
		t.Cleanup(func() {
			c := connect(t)
			check(t, c.ExchangeDelete(name, false, false))
			// This fails only for an exclusive queue, which goes with its connection.
			_, _ = c.QueueDelete(name, false, false, false)
		})
	}
	return name
}

var check = rig.Check

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// eventually polls for a state that the protocol does not announce.
func eventually[T comparable](t *testing.T, what string, poll func() T, want T) {
	t.Helper()
	deadline, pace := time.Now().Add(patience), time.Tick(2*time.Millisecond)
	for got := poll(); got != want; got = poll() {
		if now := <-pace; now.After(deadline) {
			t.Fatalf("%s: still %v, want %v", what, got, want)
		}
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case v, ok := <-from:
		if !ok {
			t.Fatalf("closed before %s came", what)
		}
		return v
	case <-time.After(patience):
		t.Fatalf("timed out before %s came", what)
		panic("unreachable")
	}
}

// run starts a parallel subtest.
func run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// numbers returns the bodies from, from+1, ... to.
func numbers(from, to int) []string {
	var bodies []string
	for n := from; n <= to; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // It never fails.
	return b
}

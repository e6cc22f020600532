// Package links checks shovels and federation between two brokers, as their clients and operators see them.
//
// Most tests run for each pair of a broker that has the link and one at its other end. These are two
// of lepus or, with LEPUS_TEST_PEER=rabbitmq, lepus and RabbitMQ each way round. So RabbitMQ's own
// links confirm the expected values.
//
//	LEPUS_TEST_URL  RabbitMQ's AMQP URL
//	LEPUS_TEST_API  that of its HTTP API
//	SANDBOX         set by test/compat/sandbox, where tests may start processes on fixed ports
package links

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/test/rig"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 45 * time.Second

var withRabbitMQ = os.Getenv("LEPUS_TEST_PEER") == "rabbitmq"

type (
	object   = map[string]any
	settings = map[string]string
)

// A site is a virtual host of a broker, with a client in it.
type site struct {
	*amqp.Channel
	t                   testing.TB
	address, api, vhost string
	isRabbitMQ          bool
}

// ownAddress is on loopback, where a link that outlives its other end finds no broker of another test.
func ownAddress() string {
	var b [3]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return fmt.Sprintf("127.%d.%d.%d:0", 1+b[0]%250, b[1], 1+b[2]%250)
}

func configOf(t *testing.T, more ...settings) lepus.Config {
	config := lepus.Config{Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Settings: settings{
		"listeners.tcp.default": ownAddress(), "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0",
		"tuning.cores": "2", "tuning.pin": "false", "tuning.spin": "never", "cluster_name": "lepus-" + rand.Text()[:6],
	}}
	for _, s := range more {
		maps.Copy(config.Settings, s)
	}
	return config
}

func start(t *testing.T, config lepus.Config) *lepus.Broker {
	t.Helper()
	b, err := lepus.Start(config)
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	return b
}

func newLepus(t *testing.T, more ...settings) *site {
	return siteOf(t, start(t, configOf(t, more...)))
}

// siteOf is the default virtual host of a broker.
func siteOf(t *testing.T, b *lepus.Broker) *site {
	s := &site{t: t, address: b.AddrsOf("amqp")[0].String(), api: b.ManagementURL(), vhost: "/"}
	s.Channel = s.channel()
	return s
}

func newRabbitMQ(t *testing.T) *site {
	u, err := url.Parse(os.Getenv("LEPUS_TEST_URL"))
	check(t, err)
	return (&site{t: t, address: u.Host, api: os.Getenv("LEPUS_TEST_API"), isRabbitMQ: true}).neighbour()
}

// neighbour returns a new virtual host of the same broker.
func (s site) neighbour() *site {
	s.vhost = "links-" + rand.Text()[:8]
	s.must("PUT", "vhosts/V", nil)
	s.must("PUT", "permissions/V/guest", object{"configure": ".*", "write": ".*", "read": ".*"})
	if s.isRabbitMQ {
		s.t.Cleanup(func() { s.request("DELETE", "vhosts/V", nil) })
	}
	s.Channel = s.channel()
	return &s
}

// eachWay runs a test for each pair. The link is here.
func eachWay(t *testing.T, test func(t *testing.T, here, there *site)) {
	t.Parallel()
	if !withRabbitMQ {
		test(t, newLepus(t), newLepus(t))
		return
	}
	t.Run("lepus has the link", func(t *testing.T) { t.Parallel(); test(t, newLepus(t), newRabbitMQ(t)) })
	t.Run("RabbitMQ has the link", func(t *testing.T) { t.Parallel(); test(t, newRabbitMQ(t), newLepus(t)) })
}

// fromLepus is eachWay for what RabbitMQ's links do otherwise.
func fromLepus(t *testing.T) (here, there *site) {
	t.Parallel()
	return newLepus(t), newOther(t)
}

// newOther returns the far end of a link that lepus has.
func newOther(t *testing.T) *site {
	if withRabbitMQ {
		return newRabbitMQ(t)
	}
	return newLepus(t)
}

// onlyLepus starts a test that has no use for RabbitMQ.
func onlyLepus(t *testing.T) {
	if t.Parallel(); withRabbitMQ {
		t.Skip("it has only lepus in it")
	}
}

func (s *site) shown() string { return "amqp://" + s.address + "/" + url.PathEscape(s.vhost) }
func (s *site) uri() string   { return strings.Replace(s.shown(), "//", "//guest:guest@", 1) }
func (s *site) local() string { return "amqp:///" + url.PathEscape(s.vhost) }

func (s *site) channel() *amqp.Channel {
	conn, err := amqp.Dial(s.uri())
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(s.t, err)
	check(s.t, ch.Confirm(false))
	return ch
}

// request calls the API. A V in the path stands for the virtual host, and a user's password is their name.
func (s *site) request(method, path string, body any, user ...string) (status int, answer []byte) {
	s.t.Helper()
	encoded, err := json.Marshal(body)
	if check(s.t, err); body == nil {
		encoded = nil
	}
	r, err := http.NewRequest(method, s.api+"/api/"+strings.Replace(path, "/V", "/"+url.PathEscape(s.vhost), 1), bytes.NewReader(encoded))
	check(s.t, err)
	name := cmp.Or(append(user, "guest")...)
	r.SetBasicAuth(name, name)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	check(s.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	check(s.t, err)
	return response.StatusCode, answer
}

func (s *site) must(method, path string, body any, user ...string) []byte {
	s.t.Helper()
	status, answer := s.request(method, path, body, user...)
	if status >= 300 {
		s.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return answer
}

func (s *site) list(path string) (all []object) {
	s.t.Helper()
	check(s.t, json.Unmarshal(s.must("GET", path, nil), &all))
	return all
}

func (s *site) clusterName() string {
	var answer struct{ Name string }
	check(s.t, json.Unmarshal(s.must("GET", "cluster-name", nil), &answer))
	return answer.Name
}

// set sets a parameter, whose link retries soon.
func (s *site) set(component, name string, value object, user ...string) {
	s.t.Helper()
	if _, given := value["reconnect-delay"]; !given {
		value["reconnect-delay"] = map[bool]any{true: 1, false: 0.1}[s.isRabbitMQ]
	}
	s.must("PUT", "parameters/"+component+"/V/"+name, object{"value": value}, user...)
}

func (s *site) shovel(value object) { s.t.Helper(); s.set("shovel", "s", value) }

func (s *site) queue(name string, args amqp.Table) string {
	s.t.Helper()
	_, err := s.QueueDeclare(name, true, false, false, false, args)
	check(s.t, err)
	return name
}

func (s *site) exchange(name, kind string) {
	s.t.Helper()
	check(s.t, s.ExchangeDeclare(name, kind, true, false, false, false, nil))
}

func (s *site) bound(queue, exchange string, keys ...string) string {
	s.t.Helper()
	for _, key := range keys {
		check(s.t, s.QueueBind(s.queue(queue, nil), key, exchange, false, nil))
	}
	return queue
}

// send publishes, and waits for the confirms.
func (s *site) send(exchange, key string, messages ...amqp.Publishing) {
	s.t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		confirm, err := s.PublishWithDeferredConfirm(exchange, key, false, false, m)
		check(s.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if receive(s.t, confirm.Done()); !confirm.Acked() {
			s.t.Fatal("a message was refused")
		}
	}
}

// numbered returns persistent messages with the bodies from, from+1, ... to.
func numbered(from, to int) (messages []amqp.Publishing) {
	for n := from; n <= to; n++ {
		messages = append(messages, amqp.Publishing{Body: []byte(strconv.Itoa(n)), DeliveryMode: amqp.Persistent})
	}
	return messages
}

func (s *site) consume(queue string) <-chan amqp.Delivery {
	s.t.Helper()
	deliveries, err := s.Consume(queue, "", true, false, false, false, nil)
	check(s.t, err)
	return deliveries
}

// expect takes the messages from, from+1, ... to, and no others, and returns the last.
func expect(t *testing.T, deliveries <-chan amqp.Delivery, from, to int) (last amqp.Delivery) {
	t.Helper()
	for n := from; n <= to; n++ {
		last = receive(t, deliveries)
		equal(t, "the body", string(last.Body), strconv.Itoa(n))
	}
	return last
}

// expectAll takes messages until it has had 1 to count, each any number of times.
func expectAll(t *testing.T, deliveries <-chan amqp.Delivery, count int) {
	t.Helper()
	for seen := map[string]bool{}; len(seen) < count; {
		body := string(receive(t, deliveries).Body)
		if n, err := strconv.Atoi(body); err != nil || n < 1 || n > count {
			t.Fatalf("a message of %q came", body)
		}
		seen[body] = true
	}
}

func (s *site) inspect(queue string) amqp.Queue {
	s.t.Helper()
	q, err := s.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(s.t, err)
	return q
}

func (s *site) awaitReady(queue string, want int) {
	s.t.Helper()
	eventually(s.t, "the messages in "+queue, func() int { return s.inspect(queue).Messages }, want)
}

func (s *site) awaitConsumers(queue string, want int) {
	s.t.Helper()
	eventually(s.t, "the consumers of "+queue, func() int { return s.inspect(queue).Consumers }, want)
}

func (s *site) has(path string) bool {
	status, _ := s.request("GET", path, nil)
	return status == http.StatusOK
}

func (s *site) await(path string, want bool) {
	s.t.Helper()
	eventually(s.t, "whether there is "+path, func() bool { return s.has(path) }, want)
}

func (s *site) awaitBindings(exchange string, want int) {
	s.t.Helper()
	s.await("exchanges/V/"+exchange, true)
	eventually(s.t, "the bindings of "+exchange, func() int { return len(s.list("exchanges/V/" + exchange + "/bindings/source")) }, want)
}

var check = rig.Check

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func eventually[T comparable](t testing.TB, what string, poll func() T, want T) {
	t.Helper()
	deadline, pace := time.Now().Add(patience), time.Tick(10*time.Millisecond)
	for got := poll(); got != want; got = poll() {
		if now := <-pace; now.After(deadline) {
			t.Fatalf("%s: still %v, want %v", what, got, want)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

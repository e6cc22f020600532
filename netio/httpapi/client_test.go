package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/test/rig"
)

var must, eventually = rig.Check, rig.Eventually

const node = "rabbit@test"

// A client talks to a broker of its own, at first as guest.
type client struct {
	testing.TB
	broker         *lepus.Broker
	dataDir        string
	http           *http.Client
	base           string
	user, password string
	header         http.Header
}

// start takes settings as keys and values in turn.
func start(t testing.TB, settings ...string) *client { return startLogging(t, io.Discard, settings...) }

func startLogging(t testing.TB, log io.Writer, settings ...string) *client {
	dir, err := os.MkdirTemp("", "api") // shorter than t.TempDir, for the socket's sake
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := lepus.Config{DataDir: dir, Logger: slog.New(slog.NewTextHandler(log, nil)), Settings: map[string]string{
		"listeners.tcp.1": "127.0.0.1:0", "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0",
		"stomp.listeners.tcp": "none", // so that starting the plugin opens no port
		"node_name":           node, "tuning.cores": "2", "tuning.pin": "false", "store.sync": "false", "disk_free_limit.absolute": "1",
	}}
	for i := 0; i < len(settings); i += 2 {
		config.Settings[settings[i]] = settings[i+1]
	}
	broker, err := lepus.Start(config)
	must(t, err)
	c := &client{TB: t, broker: broker, dataDir: dir, http: &http.Client{Transport: &http.Transport{}}, base: broker.ManagementURL(), user: "guest", password: "guest"}
	t.Cleanup(func() {
		c.http.CloseIdleConnections()
		must(t, broker.Close())
	})
	return c
}

// as returns a client with other credentials, or with none if the user is empty.
func (c client) as(user, password string) *client {
	c.user, c.password = user, password
	return &c
}

// with returns a client that sends those headers, as names and values in turn.
func (c client) with(headers ...string) *client {
	c.header = http.Header{}
	for i := 0; i < len(headers); i += 2 {
		c.header.Set(headers[i], headers[i+1])
	}
	return &c
}

func (c client) onSocket() *client {
	c.base, c.user = "http://socket", ""
	c.http = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(c.dataDir, "ctl.sock"))
	}}}
	return &c
}

type answer struct {
	*http.Response
	body string
}

// do sends a request such as "PUT /api/vhosts/v {}", whose body may be absent.
func (c *client) do(line string) answer {
	c.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := http.NewRequest(method, c.base+path, strings.NewReader(body))
	must(c, err)
	if c.header != nil {
		request.Header = c.header.Clone()
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(request)
	must(c, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(c, err)
	return answer{response, string(text)}
}

// ok sends requests that must succeed.
func (c *client) ok(lines ...string) (last answer) {
	c.Helper()
	for _, line := range lines {
		if last = c.do(line); last.StatusCode/100 != 2 {
			c.Fatalf("%.200s: %s %s", line, last.Status, last.body)
		}
	}
	return last
}

// want checks a status and, unless it is empty, the JSON, where objects may have more keys than those expected.
func (c *client) want(line string, status int, expected string) answer {
	c.Helper()
	got := c.do(line)
	if got.StatusCode != status || expected != "" && !covers(decode[any](c, got.body), decode[any](c, expected)) {
		c.Errorf("%.200s:\n got %d %.2000s\nwant %d %s", line, got.StatusCode, got.body, status, expected)
	}
	return got
}

func (c *client) await(path, expected string) {
	c.Helper()
	eventually(c, path+" has "+expected, func() bool { return covers(get[any](c, path), decode[any](c, expected)) })
}

// covers takes an empty object to mean exactly that.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, ok := got.(map[string]any)
		for key, value := range want {
			if own, present := have[key]; !present || !covers(own, value) {
				return false
			}
		}
		return ok && (len(want) > 0 || len(have) == 0)
	case []any:
		have, ok := got.([]any)
		for i := range min(len(have), len(want)) {
			ok = ok && covers(have[i], want[i])
		}
		return ok && len(have) == len(want)
	}
	return reflect.DeepEqual(got, want)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

func get[T any](c *client, path string) T {
	c.Helper()
	return decode[T](c, c.ok("GET "+path).body)
}

// publish sends payloads to a queue of the default virtual host.
func (c *client) publish(queue string, payloads ...string) {
	c.Helper()
	for _, payload := range payloads {
		c.ok(fmt.Sprintf(`POST /api/exchanges/%%2F/amq.default/publish {"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{}}`, queue, payload))
	}
}

// wantPayloads checks the messages in an answer, with spaces between them.
func (c *client) wantPayloads(line, expected string) {
	c.Helper()
	var payloads []string
	for _, m := range decode[[]struct{ Payload string }](c, c.ok(line).body) {
		payloads = append(payloads, m.Payload)
	}
	if got := strings.Join(payloads, " "); got != expected {
		c.Errorf("%s: got %q, want %q", line, got, expected)
	}
}

// connect opens an AMQP connection with one channel, and returns the connection's name as a path has it.
func (c *client) connect(vhost string) (conn *amqp.Connection, ch *amqp.Channel, name string) {
	c.Helper()
	conn, err := amqp.DialConfig("amqp://"+c.broker.Addrs()[0].String(), amqp.Config{
		Vhost: vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: c.user, Password: c.password}},
		Properties: amqp.Table{"connection_name": "named"},
	})
	must(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	ch, err = conn.Channel()
	must(c, err)
	return conn, ch, url.PathEscape(conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String())
}

package test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

// An operator sets up users and virtual hosts through the HTTP API, as guest.
type operator struct {
	t            *testing.T
	api, address string
	vhost        string // which only this test uses

	// These are set if the broker is the test's own.
	broker *lepus.Broker
	log    *transcript
}

type object = map[string]any

// operate serves a test that default settings suit. An external broker's HTTP API is at LEPUS_TEST_API.
func operate(t *testing.T) *operator {
	t.Helper()
	if !isExternal {
		return operateOwn(t, "", nil)
	}
	api, uri := os.Getenv("LEPUS_TEST_API"), brokerURI(t)
	if api == "" {
		t.Skip("needs LEPUS_TEST_API")
	}
	o := &operator{t: t, api: api, address: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))}
	o.addVHost()
	return o
}

func operateOwn(t *testing.T, dataDir string, overrides settings) *operator {
	t.Helper()
	if isExternal {
		t.Skip("needs a broker of its own")
	}
	o := &operator{t: t, log: new(transcript)}
	o.start(dataDir, overrides)
	o.addVHost()
	return o
}

func (o *operator) start(dataDir string, overrides settings) {
	o.t.Helper()
	config := brokerConfig(dataDir, overrides)
	config.Settings["management.tcp.ip"], config.Settings["management.tcp.port"] = "127.0.0.1", "0"
	config.Logger = slog.New(slog.NewTextHandler(o.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	broker, err := lepus.Start(config)
	check(o.t, err)
	o.t.Cleanup(func() { check(o.t, broker.Close()) })
	uri, err := url.Parse(broker.URL())
	check(o.t, err)
	o.broker, o.api, o.address = broker, strings.TrimSuffix(broker.ManagementURL(), "/"), uri.Host
}

// A transcript is a broker's log.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *transcript) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func (o *operator) awaitLog(text string) {
	o.t.Helper()
	eventually(o.t, "the log has "+text, func() bool { return o.log.has(text) }, true)
}

func (o *operator) request(method string, body object, path ...string) (status int, answer string) {
	o.t.Helper()
	encoded, err := json.Marshal(body)
	check(o.t, err)
	if body == nil {
		encoded = nil
	}
	request, err := http.NewRequest(method, o.api+"/api/"+strings.Join(path, "/"), bytes.NewReader(encoded))
	check(o.t, err)
	request.Close = true
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	check(o.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	check(o.t, err)
	return response.StatusCode, string(text)
}

func (o *operator) must(method string, body object, path ...string) {
	o.t.Helper()
	if status, answer := o.request(method, body, path...); status >= http.StatusMultipleChoices {
		o.t.Fatalf("%s %v: %d %s", method, path, status, answer)
	}
}

func (o *operator) put(body object, path ...string) {
	o.t.Helper()
	o.must(http.MethodPut, body, path...)
}

func (o *operator) delete(path ...string) {
	o.t.Helper()
	o.must(http.MethodDelete, nil, path...)
}

// create adds a user or a virtual host under a new name.
func (o *operator) create(kind string, body object) string {
	o.t.Helper()
	name := "test-" + rand.Text()[:10]
	o.put(body, kind, name)
	if isExternal {
		o.t.Cleanup(func() { o.request(http.MethodDelete, nil, kind, name) })
	}
	return name
}

func (o *operator) addVHost() {
	o.vhost = o.create("vhosts", object{})
	o.grant("guest", everything)
}

// password is every test user's, and is in no log.
const password = "open-sesame"

// rights are the patterns of a permission.
type rights struct{ configure, write, read string }

var everything = rights{".*", ".*", ".*"}

func (o *operator) grant(user string, r rights) {
	o.t.Helper()
	o.put(object{"configure": r.configure, "write": r.write, "read": r.read}, "permissions", o.vhost, user)
}

func (o *operator) addUser(r rights, tags ...string) string {
	o.t.Helper()
	user := o.create("users", object{"password": password, "tags": strings.Join(tags, ",")})
	o.grant(user, r)
	return user
}

func (o *operator) dial() net.Conn { return dialAddress(o.t, "tcp", o.address) }

func (o *operator) configFor(user, password string) amqp.Config {
	return amqp.Config{Vhost: o.vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}}
}

func (o *operator) as(user string) *client {
	o.t.Helper()
	return connectOver(o.t, o.dial(), o.configFor(user, password))
}

func (o *operator) guest() *client {
	o.t.Helper()
	return connectOver(o.t, o.dial(), o.configFor("guest", "guest"))
}

func (o *operator) admits(user, password string) bool {
	o.t.Helper()
	return admitted(o.t, o.dial(), o.configFor(user, password))
}

// admitted tells a login that works from one that is refused, and fails the test on any other outcome.
func admitted(t *testing.T, socket net.Conn, config amqp.Config) bool {
	t.Helper()
	conn, err := open(t, socket, config)
	if errors.Is(err, amqp.ErrCredentials) {
		return false
	}
	check(t, err)
	check(t, conn.Close())
	return true
}

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/netio/cli"
)

// A site is one end of a migration, and the virtual host that a test has there.
// With LEPUS_TEST_API and LEPUS_TEST_URL, the source is that broker, as in package test.
type site struct {
	*testing.T
	api, address, dir, vhost string
	broker                   *lepus.Broker // if it runs in this process
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func startSite(t *testing.T, name string, more map[string]string) *site {
	settings := map[string]string{
		"listeners.tcp.1": "127.0.0.1:0", "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0",
		"node_name": name + "@test", "tuning.pin": "false", "tuning.cores": "2", "store.sync": "false", "disk_free_limit.absolute": "1",
	}
	maps.Copy(settings, more)
	s := &site{T: t, dir: t.TempDir()}
	broker, err := lepus.Start(lepus.Config{DataDir: s.dir, Logger: slog.New(slog.DiscardHandler), Settings: settings})
	s.check(err)
	t.Cleanup(func() { _ = broker.Close() })
	s.broker, s.api, s.address = broker, broker.ManagementURL(), broker.AddrsOf("amqp")[0].String()
	return s
}

// oldSite has a virtual host of the test's own.
func oldSite(t *testing.T) (s *site) {
	t.Parallel()
	if api := os.Getenv("LEPUS_TEST_API"); api == "" {
		s = startSite(t, "old", nil)
	} else {
		uri, err := url.Parse(os.Getenv("LEPUS_TEST_URL"))
		s = &site{T: t, api: api}
		s.check(err)
		s.address = uri.Host
		t.Cleanup(func() { s.call("DELETE /vhosts/{vhost}", "") })
	}
	return s.furnish()
}

func (s *site) furnish() *site {
	s.vhost = "a/" + rand.Text()[:8]
	s.call("PUT /vhosts/{vhost}", "{}")
	s.call("PUT /permissions/{vhost}/guest", `{"configure":".*","write":".*","read":".*"}`)
	return s
}

func (s *site) newSite(settings map[string]string) *site {
	to := startSite(s.T, "new", settings)
	to.vhost = s.vhost
	return to
}

func (s *site) try(route, body string) (string, error) {
	client := cli.Client{Base: s.api, User: url.UserPassword("guest", "guest"), Transport: &http.Transport{DisableKeepAlives: true}}
	request := cli.Request{Route: route, Value: func(string) string { return s.vhost }}
	if body != "" {
		request.Body = json.RawMessage(body)
	}
	answer, err := client.Do(context.Background(), request)
	return string(answer), err
}

func (s *site) call(route, body string) string {
	s.Helper()
	answer, err := s.try(route, body)
	s.check(err)
	return answer
}

func (s *site) has(path string) bool {
	_, err := s.try("GET "+path, "")
	return err == nil
}

func (s *site) channel() (ch *amqp.Channel, hangUp func()) {
	s.Helper()
	conn, err := amqp.DialConfig("amqp://guest:guest@"+s.address, amqp.Config{Vhost: s.vhost})
	s.check(err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err = conn.Channel()
	s.check(err)
	s.check(ch.Confirm(false))
	return ch, func() { s.check(conn.Close()) }
}

// declare makes a durable queue, with arguments as JSON without its braces.
func (s *site) declare(queue, arguments string) {
	s.Helper()
	s.call("PUT /queues/{vhost}/"+queue, `{"durable":true,"arguments":{`+arguments+`}}`)
}

const quorumType, streamType = `"x-queue-type":"quorum"`, `"x-queue-type":"stream"`

// fill publishes transient messages of 100 bytes, which are their numbers.
func (s *site) fill(queue string, from, to int) {
	s.Helper()
	var messages []amqp.Publishing
	for n := from; n < to; n++ {
		messages = append(messages, amqp.Publishing{Body: fmt.Appendf(nil, "%0100d", n)})
	}
	s.publish("", queue, messages...)
}

func (s *site) publish(exchange, key string, messages ...amqp.Publishing) {
	s.Helper()
	ch, hangUp := s.channel()
	defer hangUp()
	var confirms []*amqp.DeferredConfirmation
	for _, message := range messages {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
		s.check(err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			s.Fatal("a message was refused")
		}
	}
}

func (s *site) count(queue string) amqp.Queue {
	s.Helper()
	ch, hangUp := s.channel()
	defer hangUp()
	q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	s.check(err)
	return q
}

func (s *site) wantCount(queue string, want int) {
	s.Helper()
	if got := s.count(queue).Messages; got != want {
		s.Errorf("%s has %d messages, want %d", queue, got, want)
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("never: ", what)
		}
	}
}

// read takes that many messages, from the start if the queue's name is that of a stream.
func (s *site) read(queue string, count int) (all []amqp.Delivery) {
	s.Helper()
	ch, hangUp := s.channel()
	defer hangUp()
	var arguments amqp.Table
	if strings.HasPrefix(queue, "stream") {
		arguments = amqp.Table{"x-stream-offset": "first"}
	}
	s.check(ch.Qos(count, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, arguments)
	s.check(err)
	for timeout := time.After(30 * time.Second); len(all) < count; {
		select {
		case d := <-deliveries:
			all = append(all, d)
		case <-timeout:
			s.Fatalf("%s gave %d messages of %d", queue, len(all), count)
		}
	}
	return all
}

// wantNumbers checks that a queue has each number below the end for the first time in order, and returns how many more it has.
func (s *site) wantNumbers(queue string, end int) (doubles int) {
	s.Helper()
	next := 0
	for _, d := range s.read(queue, max(end, s.count(queue).Messages)) {
		switch n, _ := strconv.Atoi(string(d.Body)); {
		case n > next:
			s.Fatalf("%s has %d before %d", queue, n, next)
		case n < next:
			doubles++
		default:
			next++
		}
	}
	if next != end {
		s.Fatalf("%s ends at %d, want %d", queue, next, end)
	}
	return doubles
}

// A migrating is a process of lepus migrate.
type migrating struct {
	*site
	*exec.Cmd
	path string // of its output
}

func (m *migrating) output() string {
	text, err := os.ReadFile(m.path)
	m.check(err)
	return string(text)
}

// begin starts one from this site's virtual host, with the password in the environment.
func (s *site) begin(args ...string) *migrating {
	s.Helper()
	self, err := os.Executable()
	s.check(err)
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	s.Cleanup(cancel)
	m := &migrating{site: s, Cmd: exec.CommandContext(ctx, self, append([]string{"migrate", "--from", strings.Replace(s.api, "//", "//guest@", 1), "--vhost", s.vhost}, args...)...)}
	m.Env = []string{"LEPUS_TEST_RUN_MAIN=1", "GORACE=atexit_sleep_ms=0", "LEPUS_FROM_PASSWORD=guest"}
	output, err := os.CreateTemp(s.TempDir(), "")
	s.check(err)
	defer output.Close()
	m.path, m.Stdout, m.Stderr = output.Name(), output, output
	s.check(m.Start())
	return m
}

// ends checks the exit status, and that the output has each text, with any run of spaces as one.
func (m *migrating) ends(status int, texts ...string) (output string) {
	m.Helper()
	_ = m.Wait()
	if got := m.ProcessState.ExitCode(); got != status {
		m.Fatalf("exit status %d, want %d:\n%s", got, status, m.output())
	}
	output = strings.Join(strings.Fields(m.output()), " ")
	for _, text := range texts {
		if !strings.Contains(output, text) {
			m.Errorf("no %q in:\n%s", text, m.output())
		}
	}
	return output
}

func (s *site) moveTo(to *site, args ...string) *migrating {
	s.Helper()
	return s.begin(append(args, "--go", "--data-dir", to.dir)...)
}

// A gate relays connections, and holds back what clients send once they have sent so many bytes.
type gate struct {
	address      string
	reached      chan struct{}
	open, cutOff func()
}

func (s *site) gate(network, address string, passing int64) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	opened, open := context.WithCancel(context.Background())
	life, cut := context.WithCancel(context.Background())
	g := &gate{listener.Addr().String(), make(chan struct{}), open, func() { cut(); open() }}
	s.Cleanup(func() { g.cutOff(); _ = listener.Close() })
	var passed atomic.Int64
	reach := sync.OnceFunc(func() { close(g.reached) })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial(network, address)
		if err != nil {
			return
		}
		defer server.Close()
		defer context.AfterFunc(life, func() { _ = client.Close() })()
		go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
		for buffer := make([]byte, 16<<10); ; {
			n, err := client.Read(buffer)
			if passed.Add(int64(n)) > passing {
				reach()
				<-opened.Done()
			}
			if err != nil || life.Err() != nil {
				return
			}
			_, _ = server.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return g
}

func (s *site) await(g *gate) {
	s.Helper()
	select {
	case <-g.reached:
	case <-time.After(time.Minute):
		s.Fatal("the transfer never came to the gate")
	}
}

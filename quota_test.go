package lepus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestLimitsInTheSettingsAllowThatManyAndNoMore(t *testing.T) {
	t.Parallel()
	b := started(t, overTCP(map[string]string{
		"vhost_max": "2", "cluster_exchange_limit": "15", "cluster_queue_limit": "1", "runtime_parameters.limits.mine": "1", "queue_types.stream.enabled": "false",
		"default_limits.vhosts.a.pattern": "^v", "default_limits.vhosts.a.max_queues": "7", "default_limits.vhosts.b.max_queues": "8",
		"default_policies.operator.p.vhost_pattern": "^v", "default_policies.operator.p.max_length": "3", "channel_max_per_node": "1",
	}))
	stream := meta.QueueSpec{Name: "s", Durable: true, Args: field.Table{}.With("x-queue-type", field.String("stream"))}
	if err := b.engine.Change(meta.DeclareQueue{VHost: "/", QueueSpec: stream}); !strings.Contains(fmt.Sprint(err), "not enabled") {
		t.Errorf("a stream: got %v", err)
	}
	for _, named := range []func(string) meta.Command{
		func(name string) meta.Command { return meta.AddVHost{Name: name} },
		func(name string) meta.Command {
			return meta.DeclareQueue{VHost: "v", QueueSpec: meta.QueueSpec{Name: name}}
		},
		func(name string) meta.Command {
			return meta.DeclareExchange{VHost: "v", ExchangeSpec: meta.ExchangeSpec{Name: name, Kind: "topic"}}
		},
		func(name string) meta.Command {
			return meta.Parameter{VHost: "v", Component: "mine", Name: name, Value: json.RawMessage("1")}
		},
	} {
		must(t, b.engine.Change(named("v"), named("v")))
		if err := b.engine.Change(named("w")); !strings.Contains(fmt.Sprint(err), "is reached") {
			t.Errorf("%+v: got %v", named("w"), err)
		}
	}
	v := b.engine.State.VHost("v")
	q, _ := v.FindQueue("v")
	if got := fmt.Sprint(v.Spec().Limits, b.engine.State.VHost("/").Spec().Limits, q.Behaviour().MaxLength); got != "map[max-queues:7] map[max-queues:8] 3" {
		t.Errorf("the virtual hosts were given %s", got)
	}

	c := connect(t, b)
	c.send(wire091.Begin(nil, 2, wire091.ChannelOpen).ShortStr("").End())
	c.await(wire091.ConnectionClose)
}

func TestDefaultUsersComeWithEachNewVHostAndKeepTheirPasswords(t *testing.T) {
	t.Parallel()
	b := started(t, overTCP(map[string]string{
		"default_users.ann.password": "first", "default_users.ann.tags": "management,monitoring", "default_users.ann.read": "^a",
		"default_users.bob.vhost_pattern": "^v", "default_users.cy.vhost_pattern": "^v", "default_users.cy.password": "first",
	}))
	state, changed := b.engine.State, meta.User{Hashing: "sha256", PasswordHash: meta.Hashing("sha256").Hash("second")}
	if ann := state.Authenticate("ann", []byte("first")); ann == nil || fmt.Sprint(ann.Tags) != "[management monitoring]" || state.User("bob") != nil {
		t.Fatalf("at first there are %+v and %+v", ann, state.User("bob"))
	}
	ann, cy := changed, changed
	ann.Name, cy.Name = "ann", "cy"
	must(t, b.engine.Change(meta.PutUser{User: ann}))
	must(t, b.engine.Change(meta.PutUser{User: cy}, meta.AddVHost{Name: "v"}))
	var got []string
	for _, v := range state.VHosts() {
		for _, p := range v.Permissions() {
			got = append(got, fmt.Sprintln(v.Name, p.User, p.Configure, p.Write, p.Read, state.Authenticate(p.User, []byte("second")) != nil))
		}
	}
	if want := "/ ann .* .* ^a true\n/ guest .* .* .* false\nv ann .* .* ^a true\nv bob .* .* .* false\nv cy .* .* .* true\n"; strings.Join(got, "") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if state.Authenticate("bob", nil) != nil {
		t.Error("a user without a password logs in")
	}
}

// The codes are those that RabbitMQ 4.2.5 gives with these settings.
func TestDeprecatedFeaturesCanBeDenied(t *testing.T) {
	t.Parallel()
	config := overTCP(map[string]string{"mqtt.listeners.tcp.1": "127.0.0.1:0"})
	for feature := range strings.FieldsSeq("amqp_address_v1 classic_queue_mirroring global_qos queue_master_locator transient_nonexcl_queues") {
		config.Settings["deprecated_features.permit."+feature] = "false"
	}
	b := started(t, config)
	channel := func() *amqp.Channel {
		conn, err := amqp.Dial(b.URL())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		ch, err := conn.Channel()
		must(t, err)
		return ch
	}
	denied := func(err error, words string) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want %s", err, words)
		}
	}
	_, err := channel().QueueDeclare("q", false, false, false, false, nil)
	denied(err, `(541) Reason: "INTERNAL_ERROR - Feature `+"`transient_nonexcl_queues` is deprecated")
	_, err = channel().QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-master-locator": "client-local"})
	denied(err, `(541) Reason: "INTERNAL_ERROR - Feature `+"`queue_master_locator` is deprecated")
	for key, feature := range map[string]string{"ha-mode": "classic_queue_mirroring", "queue-master-locator": "queue_master_locator"} {
		denied(b.engine.Change(meta.Policy{VHost: "/", Name: "p", Definition: map[string]json.RawMessage{key: []byte(`"all"`)}}), feature)
	}

	ch := channel()
	_, err = ch.QueueDeclare("q", false, false, true, false, nil)
	must(t, errors.Join(err, ch.Qos(1, 0, true)))
	for range 5 {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
	}
	for range 2 {
		_, err = ch.Consume("q", "", false, false, false, false, nil)
		must(t, err)
	}
	eventually(t, "each consumer has one", func() bool {
		q, err := ch.QueueDeclarePassive("q", false, false, true, false, nil)
		return err == nil && q.Messages == 3
	})

	conn, err := amqp10.Dial(t.Context(), "amqp://guest:guest@"+b.Addrs()[0].String(), nil)
	must(t, err)
	defer func() { _ = conn.Close() }()
	session, err := conn.NewSession(t.Context(), nil)
	must(t, err)
	_, err = session.NewSender(t.Context(), "/exchanges/amq.topic/k", nil)
	must(t, err)
	_, err = session.NewSender(t.Context(), "/topic/k", nil)
	denied(err, "amqp:invalid-field, Description: Attach refused: '/topic/k' is of version 1")
	_, err = session.NewReceiver(t.Context(), "/topic/k", nil)
	denied(err, "amqp:invalid-field, Description: Attach refused: '/topic/k' is of version 1")

	d := connectDevice(t, b, "d", 0)
	d.send(append(subscribing("k", 0), publishing(mqtt.Publish{Topic: []byte("k")}, "")...))
	d.await(mqtt.TypeSubAck)
	d.delivery()
}

func TestAPolicysKeysThatChangeNothingAreLogged(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	config := overTCP(nil)
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	b, policy := started(t, config), meta.Policy{VHost: "/", Name: "p"}
	must(t, json.Unmarshal([]byte(`{"ha-mode":"all","ha-sync-mode":"manual","ha-sync-batch-size":9,"ha-promote-on-failure":"always","ha-promote-on-shutdown":"when-synced"}`), &policy.Definition))
	must(t, errors.Join(b.engine.Change(policy), b.Close()))
	got := regexp.MustCompile(`WARN msg="a policy's key has no effect" vhost=/ policy=p key=(\S+)`).FindAllStringSubmatch(log.String(), -1)
	if len(got) != 3 || got[0][1] != "ha-promote-on-failure" || got[1][1] != "ha-sync-batch-size" || got[2][1] != "ha-sync-mode" {
		t.Errorf("the log has %q", got)
	}
}

func TestDefaultPrefetchHoldsForAConsumerThatSetsNone(t *testing.T) {
	t.Parallel()
	c := connect(t, started(t, overTCP(map[string]string{"default_consumer_prefetch": "1"})))
	c.send(frames{}.declare("q", true).publish("", "q", nil, 1).publish("", "q", nil, 1).consume("q", false))
	if depth := c.depth("q"); depth != 1 {
		t.Errorf("%d are left", depth)
	}
}

func TestListenersKeepToTheirLimits(t *testing.T) {
	t.Parallel()
	config := withSTOMP("1")
	maps.Copy(config.Settings, map[string]string{
		"mqtt.listeners.tcp.1": "127.0.0.1:0", "mqtt.max_connections": "1", "handshake_timeout": "3600000", "mqtt.login_timeout": "3600000",
		"stomp.login_timeout": "3600000", "web_stomp.cowboy_opts.max_headers": "5", "web_stomp.ws_opts.idle_timeout": "50",
		"web_mqtt.tcp.ip": "127.0.0.1", "web_mqtt.tcp.port": "0", "web_mqtt.cowboy_opts.idle_timeout": "1",
		"management.tcp.ip": "127.0.0.1", "management.tcp.port": "0", "management.tcp.request_timeout": "1",
	})
	b := started(t, config)
	answer := func(listener, request string) string {
		conn, err := net.Dial("tcp", b.AddrsOf(listener)[0].String())
		must(t, err)
		defer func() { _ = conn.Close() }()
		must(t, conn.SetDeadline(time.Now().Add(9*time.Second))) // less than any usual timeout
		_, _ = io.WriteString(conn, request)                     // if this fails, so does the read
		text, err := io.ReadAll(conn)
		must(t, err)
		return string(text)
	}
	first := connectDevice(t, b, "first", 0)
	if got := answer("mqtt", "") + answer("http/web-mqtt", "") + answer("http", ""); got != "" {
		t.Errorf("got %q", got)
	}
	must(t, first.conn.Close())
	eventually(t, "the first has gone", func() bool { return b.loops.Loads()[0].Connections == 0 })
	connectDevice(t, b, "second", 0)

	if got := answer("http/web-stomp", "GET /ws HTTP/1.1\r\n"+strings.Repeat("A: b\r\n", 6)+"\r\n"); !strings.HasPrefix(got, "HTTP/1.1 431") {
		t.Errorf("got %q", got)
	}
	_, err := io.ReadAll(connectSTOMP(t, b, "http/web-stomp").in)
	must(t, err)
}

func TestRevokedClientIsRefusedAfterAReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	b := startTLSBroker(t, map[string]string{
		"ssl_options.verify": "verify_peer", "ssl_options.crl_check": "peer", "ssl_options.crl_sources.1": "dir", "ssl_options.crl_sources.1.path": dir,
	})
	kept, revoked := b.root.Issue("kept"), b.root.Issue("revoked")
	for _, named := range [][]*certstest.Identity{nil, {revoked}} {
		must(t, os.WriteFile(filepath.Join(dir, "root.r0"), b.root.Revoke(time.Hour, named...), 0o600))
		must(t, b.Reload())
		b.wantAdmitted(true, "the one that is kept", "", b.root.Client(kept))
		b.wantAdmitted(named == nil, "the other", "", b.root.Client(revoked))
	}
}

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

// onHost gives the test an /etc/rabbitmq and an environment of its own. A name
// that starts with RABBITMQ_ is a variable, and any other is a file.
func onHost(t *testing.T, contents map[string]string) {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "RABBITMQ_") {
			t.Setenv(name, "") // restores it afterwards
			_ = os.Unsetenv(name)
		}
	}
	root := t.TempDir()
	t.Setenv("SYS_PREFIX", root)
	dir := filepath.Join(root, "etc", "rabbitmq")
	t.Setenv("HOME", dir)
	if err := os.MkdirAll(filepath.Join(dir, "conf.d"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range contents {
		if strings.HasPrefix(name, "RABBITMQ_") {
			t.Setenv(name, strings.ReplaceAll(text, "DIR", dir))
		} else if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSourcesWinInRabbitMQsOrder(t *testing.T) {
	sources := [][2]string{
		{"rabbitmq.conf", "default_user = u0"},
		{"conf.d/10-a.conf", "default_user = u1"},
		{"conf.d/20-b.conf", "default_user = u2"},
		{"advanced.config", `[{rabbit, [{default_user, <<"u3">>}]}].`},
		{"rabbitmq.config", `[{rabbit, [{default_user, <<"u4">>}]}].`},
		{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", `+S 2 -rabbit heartbeat 1 default_user <<"u5">>`},
		{"RABBITMQ_DEFAULT_USER", "u6"},
	}
	present := map[string]string{"conf.d/99.conf.old": "default_user = never"}
	for i, source := range sources {
		present[source[0]] = source[1]
		onHost(t, present)
		if s, err := (Spec{Host: true}).Read(); err != nil || s.DefaultUser != fmt.Sprint("u", i) {
			t.Errorf("with %s: got user %q, %v", source[0], s.DefaultUser, err)
		}
	}
	if s, err := (Spec{}).Read(); err != nil || s.DefaultUser != "guest" || len(s.Management.Listeners) > 0 {
		t.Errorf("an embedded broker read its host: %+v, %v", s, err)
	}
}

func TestVariablesMoveFilesAndTheListener(t *testing.T) {
	onHost(t, map[string]string{
		"RABBITMQ_CONFIG_FILE": "DIR/other", "other.conf": "heartbeat = 7\nssl_options.depth = 1",
		"RABBITMQ_NODE_PORT": "1", "RABBITMQ_PORT": "tcp://service",
		"advanced.config": `[{rabbit, [{ssl_options, [{certfile, "c"}]}]}].`,
		"enabled_plugins": "[rabbitmq_management, rabbitmq_top].",
	})
	s, err := Spec{Host: true}.Read()
	if err != nil || s.Heartbeat != 7*time.Second || s.Listeners[0].Address != ":1" || s.TLS.Depth != 10 ||
		!reflect.DeepEqual(s.Management.Listeners, []tuning.HTTPListener{{Address: ":15672", Optional: true}}) {
		t.Fatalf("got %+v, %v", s, err)
	}
	if n := s.Notices; len(n) != 2 || n[0].Key != "ssl_options.depth" || n[1].Key != "enabled_plugins.rabbitmq_top" {
		t.Errorf("got notices %+v", n)
	}
}

func TestFaultsOnTheHostNameTheirPlaceButNoValue(t *testing.T) {
	for want, contents := range map[string]map[string]string{
		`a.conf: line 2: "hearbeat" is not`:                {"conf.d/a.conf": "\nhearbeat = hunter2"},
		`advanced.config: line 2: "hearbeat" is not`:       {"advanced.config": "[{rabbit,\n[{hearbeat, hunter2}]}]."},
		`line 1: "default_pass": encrypted values`:         {"advanced.config": `[{rabbit, [{default_pass, {encrypted, <<"hunter2">>}}]}].`},
		`"ssl_options.verify_fun" is a security setting`:   {"advanced.config": "[{rabbit, [{ssl_options, [{verify_fun, {m, hunter2}}]}]}]."},
		"line 1: expected at least one of auth_backends":   {"advanced.config": "[{rabbit, [{auth_backends, []}]}]."},
		"enabled_plugins: line 1: expected a list":         {"enabled_plugins": "hunter2."},
		"rabbitmq-env.conf: line 2: expected NAME=value":   {"rabbitmq-env.conf": "A=1\nNODENAME=$(hunter2)"},
		"absent does not exist":                            {"RABBITMQ_CONFIG_FILE": "DIR/absent"},
		"RABBITMQ_SSL_VERIFY is retired; set ssl_options.": {"RABBITMQ_SSL_VERIFY": "hunter2"},
	} {
		onHost(t, contents)
		_, err := Spec{Host: true}.Read()
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// sameMeaning pairs Erlang applications with the lines of a rabbitmq.conf.
var sameMeaning = map[string]string{
	`{rabbit, [{default_limits, [{vhosts, [{<<"a">>, [{<<"max_queues">>, 1}]}]}]}]}`:                                            "default_limits.vhosts.a.max_queues=1",
	`{rabbit, [{default_users, [{<<"a.b">>, [{<<"password">>, "p"}, {<<"tags">>, [x, y]}]}]}]}`:                                 `default_users.a\.b.password=p;default_users.a\.b.tags=x, y`,
	`{rabbit, [{permit_deprecated_features, #{global_qos => false}}]}`:                                                          "deprecated_features.permit.global_qos=false",
	`{rabbit, [{tcp_listeners, [1, {"::1", 2}, {{127,0,0,1}, 3, inet}]}]}`:                                                      "listeners.tcp.a=1;listeners.tcp.b=::1:2;listeners.tcp.c=127.0.0.1:3",
	`{rabbit, [{loopback_users, []}, {default_user_tags, [monitoring]}]}`:                                                       "loopback_users=none;default_user_tags.monitoring=true",
	`{rabbit, [{loopback_users, [<<"a.b">>]}]}`:                                                                                 `loopback_users.guest=false;loopback_users.a\.b=true`,
	`{rabbit, [{default_permissions, [<<"c">>, <<"w">>, <<>>]}]}`:                                                               "default_permissions.configure=c;default_permissions.write=w;default_permissions.read=''",
	`{rabbit, [{vm_memory_high_watermark, 0.5}, {disk_free_limit, "1GB"}]}`:                                                     "vm_memory_high_watermark.relative=0.5;disk_free_limit.absolute=1GB",
	`{rabbit, [{vm_memory_high_watermark, {absolute, 9}}, {disk_free_limit, {mem_relative, 2.0}}]}`:                             "vm_memory_high_watermark.absolute=9;disk_free_limit.relative=2",
	`{rabbit, [{auth_backends, [{rabbit_auth_backend_cache, rabbit_auth_backend_internal}]}]}`:                                  "auth_backends.1.authn=cache;auth_backends.1.authz=internal",
	`{rabbit, [{tcp_listen_options, [binary, {nodelay, false}]}]}, {kernel, [{net_ticktime, 1}]}`:                               "tcp_listen_options.nodelay=false",
	`{rabbit, [{log, [{file, [{file, "f"}, {formatter, {rabbit_logger_json_fmt, #{}}}]}]}]}`:                                    "log.file=f;log.file.formatter=json",
	`{rabbit, [{tcp_listeners, []}, {ssl_listeners, [1]}, {ssl_options, [{certfile, "c"}]}]}, {ssl, [{versions, ['tlsv1.3']}]}`: "listeners.tcp=none;listeners.ssl.a=1;ssl_options.certfile=c;ssl_options.versions.a=tlsv1.3",
	`{ssl, [{versions, ['tlsv1.2', 'tlsv1.1']}]}, {rabbit, [{ssl_options, [{versions, ['tlsv1.3']}]}]}`:                         "ssl_options.versions.a=tlsv1.3",
	`{rabbitmq_management, [{listener, [{port, 1}, {ssl, true}, {ssl_opts, [{certfile, "c"}]}]}]}`:                              "management.ssl.port=1;management.ssl.certfile=c",
}

func translate(text string) (tuning.Settings, error) {
	term, err := erlang.Parse([]byte("[" + text + "]."))
	if err != nil {
		return tuning.Settings{}, err
	}
	var from sources
	if err := from.overlay(term, func(int) string { return "here" }); err != nil {
		return tuning.Settings{}, err
	}
	return tuning.Parse(from.files)
}

func TestErlangTermsMeanWhatTheirKeysDo(t *testing.T) {
	for terms, lines := range sameMeaning {
		want, wantErr := Spec{File: confFile(t, strings.ReplaceAll(lines, ";", "\n"))}.Read()
		got, err := translate(terms)
		if got.Notices, got.Files = nil, want.Files; err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v, %v", terms, got, err, want, wantErr)
		}
	}
}

func FuzzErlangTranslation(f *testing.F) {
	for terms := range sameMeaning {
		f.Add(terms)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := translate(text); err == nil && (len(s.Listeners) == 0 || len(s.AuthBackends) == 0 || len(s.AuthMechanisms) == 0) {
			t.Fatalf("nobody could log in: %+v", s)
		}
	})
}

func confFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "rabbitmq.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

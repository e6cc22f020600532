package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func onHostNamed(t *testing.T, name string, contents map[string]string) {
	t.Helper()
	onHost(t, contents)
	hostname = func() (string, error) { return name, nil }
	t.Cleanup(func() { hostname = os.Hostname })
}

func TestAnErlangCookieOpensTheClusterPort(t *testing.T) {
	const (
		cookie, file, port = "RABBITMQ_ERLANG_COOKIE", ".erlang.cookie", "RABBITMQ_DIST_PORT"
		peers, container   = "cluster_formation.classic_config.nodes.1 = rabbit@a", "3f4e5d6c7b8a"
	)
	type with = map[string]string
	for name, c := range map[string]struct {
		host     string
		contents with
		want     string // the address, and the secret or its file
	}{
		"variable":               {"", with{cookie: "c", file: "f"}, ":25672 c"},
		"argument":               {"", with{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 2 -setcookie c -rabbit heartbeat 1"}, ":25672 c"},
		"file alone":             {"", with{file: "f"}, " "},
		"file and peers":         {"", with{file: "f", "rabbitmq.conf": peers}, ":25672 " + file},
		"file and port":          {"", with{file: "f", port: "7"}, ":7 " + file},
		"port alone":             {"", with{port: "7"}, " "},
		"another AMQP port":      {"", with{cookie: "c", "RABBITMQ_NODE_PORT": "5673"}, ":25673 c"},
		"Erlang's listener":      {"", with{cookie: "c", "rabbitmq.conf": "distribution.listener.interface = 127.0.0.1\ndistribution.listener.port_range.min = 8"}, "127.0.0.1:8 c"},
		"own listener":           {"", with{cookie: "c", "rabbitmq.conf": "cluster.listen = 9"}, ":9 c"},
		"own secret":             {"", with{cookie: "c", "rabbitmq.conf": "cluster.listen = 9\ncluster.secret = s"}, ":9 s"},
		"nameless container":     {container, with{cookie: "c"}, " "},
		"container, named node":  {container, with{cookie: "c", "RABBITMQ_NODENAME": "rabbit@a"}, ":25672 c"},
		"container with a peer":  {container, with{cookie: "c", "rabbitmq.conf": peers}, ":25672 c"},
		"from rabbitmq-env.conf": {"", with{"rabbitmq-env.conf": "ERLANG_COOKIE=c\nDIST_PORT=7"}, ":7 c"},
	} {
		onHostNamed(t, cmp.Or(c.host, "mq"), c.contents)
		s, err := Spec{Host: true}.Read()
		secret := s.Cluster.Secret + strings.TrimPrefix(s.Cluster.SecretFile, os.Getenv("HOME")+"/")
		if got := s.Cluster.Listen + " " + secret; err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestALongNodeNameHasTheHostsDomain(t *testing.T) {
	for name, want := range map[string]string{"": "rabbit@mq.example", "hare": "hare@mq.example", "hare@other": "hare@other"} {
		onHostNamed(t, "mq.example", map[string]string{"RABBITMQ_USE_LONGNAME": "true", "RABBITMQ_NODENAME": name})
		if s, err := (Spec{Host: true}).Read(); err != nil || s.NodeName != want {
			t.Errorf("%q: got %q, %v", name, s.NodeName, err)
		}
	}
}

func TestTheEnvironmentWinsOverTheFileOfVariables(t *testing.T) {
	onHost(t, map[string]string{
		"rabbitmq-env.conf":  "RABBITMQ_NODE_IP_ADDRESS=127.0.0.1\nNODE_PORT=1\nRABBITMQ_NODENAME=file@h\nMNESIA_BASE=/elsewhere",
		"RABBITMQ_NODE_PORT": "2", "RABBITMQ_NODENAME": "environment@h",
	})
	s, err := Spec{Host: true}.Read()
	if err != nil || s.Listeners[0].Address != "127.0.0.1:2" || s.NodeName != "environment@h" {
		t.Fatalf("got %+v, %v", s, err)
	}
	if n := s.Notices; len(n) != 1 || n[0].Key != "MNESIA_BASE" || !n[0].Warning {
		t.Errorf("got notices %+v", n)
	}
}

func TestEtcLepusIsReadInPlaceOfEtcRabbitMQ(t *testing.T) {
	onHost(t, map[string]string{"rabbitmq.conf": "heartbeat = 1\nchannel_max = 1"})
	dir := filepath.Join(os.Getenv("SYS_PREFIX"), "etc", "lepus")
	if err := cmp.Or(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte("heartbeat = 2"), 0o600)); err != nil {
		t.Fatal(err)
	}
	s, err := Spec{Host: true}.Read()
	if err != nil || s.Heartbeat != 2*time.Second || s.ChannelMax == 1 || filepath.Dir(s.PluginsFile) != dir {
		t.Errorf("got %+v, %v", s, err)
	}
}

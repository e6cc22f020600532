package bench

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestWorkloadsPassOverTLS(t *testing.T) {
	root := certstest.Root(t)
	server := root.Issue("server")
	broker, err := lepus.Start(lepus.Config{DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"listeners.tcp": "none", "listeners.ssl.1": "127.0.0.1:0", "ssl_handshake_timeout": "60000",
		"ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	secure := target(t, "amqps://"+broker.Addrs()[0].String())
	trust := func(authority *certstest.Identity) {
		if err := Trust([]Target{secure}, authority.CertFile()); err != nil {
			t.Fatal(err)
		}
	}

	trust(root)
	small := selectOne(t, "direct-1k", Overrides{})
	for _, w := range []Workload{small, selectOne(t, "confirm", Overrides{}), selectOne(t, "direct-16", Overrides{Size: new(3 * frameMax)})} {
		if cell := measureOne(t, secure, w, brief); cell.Error != "" {
			t.Error(w.Name, ": ", cell.Error)
		}
	}
	trust(certstest.Root(t))
	if cell := measureOne(t, secure, small, brief); !strings.Contains(cell.Error, "unknown authority") {
		t.Errorf("with another authority: got %q", cell.Error)
	}
	wantError(t, Trust([]Target{secure}, server.KeyFile()), "no PEM certificate")
	wantError(t, Trust([]Target{target(t, "amqp://localhost")}, root.CertFile()), "needs an amqps URL")
}

package main

import (
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/netio/cli"
)

func TestTheCheckOfCertificatesNamesThoseThatExpire(t *testing.T) {
	t.Parallel()
	server := certstest.Root(t).Issue("server")
	s := startSite(t, "secure", map[string]string{
		"listeners.ssl.1": "127.0.0.1:0", "ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(),
	})
	var out strings.Builder
	args := []string{"--data-dir", s.dir, "check_certificate_expiration", "--within", "500", "--unit", "years"}
	code := toolFor("ctl").Run(t.Context(), cli.Env{Stdout: &out, Stderr: &out}, args)
	if code != 69 || !strings.Contains(out.String(), `"CN=server`) || !strings.Contains(out.String(), " expires on 2") {
		t.Errorf("exit code %d, after %s", code, &out)
	}
}

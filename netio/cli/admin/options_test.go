package admin

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/cli"
)

func TestTLSChecksWhatItIsNotToldToSkip(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `[{"name":%q}]`, r.URL.Path)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	address, _ := url.Parse(server.URL)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}

	// The certificate names 127.0.0.1, and not localhost.
	const anyHost, listed = "--ssl-disable-hostname-verification", "/mq/api/users\n"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"-H", "127.0.0.1"}, "unknown authority"},
		{[]string{"-H", "127.0.0.1", "--ssl-ca-cert-file", ca}, listed},
		{[]string{"-H", "localhost", "--ssl-ca-cert-file", ca}, "not localhost"},
		{[]string{"-H", "localhost", "--ssl-ca-cert-file", ca, anyHost}, listed},
		{[]string{"-H", "localhost", anyHost}, "unknown authority"},
		{[]string{"-H", "localhost", "-k"}, listed},
	} {
		var out bytes.Buffer
		args := append(c.args, "-c", os.DevNull, "-s", "-P", address.Port(), "--path-prefix", "/mq/", "-f", "bash", "list", "users")
		code := Tool{}.Run(t.Context(), cli.Env{Stdout: &out, Stderr: &out}, args)
		if !strings.Contains(out.String(), c.want) || (code == 0) != (c.want == listed) {
			t.Errorf("%v: exit code %d: %s", c.args, code, &out)
		}
	}
}

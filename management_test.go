package lepus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/ctl"
	"github.com/lepusmq/lepus/tuning"
)

func wantHTTPStatus(t *testing.T, transport *http.Transport, method, url string, want int) {
	t.Helper()
	defer transport.CloseIdleConnections()
	request, err := http.NewRequest(method, url, nil)
	must(t, err)
	if request.Host != "socket" {
		request.SetBasicAuth("guest", "guest")
	}
	response, err := transport.RoundTrip(request)
	must(t, err)
	if must(t, response.Body.Close()); response.StatusCode != want {
		t.Errorf("%s %s: %s, want %d", method, url, response.Status, want)
	}
}

// throughSocket reaches the control socket of a data directory whose path has any length.
func throughSocket(t *testing.T, dataDir string) *http.Transport {
	dir, err := os.Open(dataDir)
	must(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocket))
	}}
}

func TestControlSocketIsPrivateAndGoesWithTheBroker(t *testing.T) {
	for _, name := range []string{"short", strings.Repeat("long", 50)} {
		config := overTCP(map[string]string{})
		config.DataDir = filepath.Join(t.TempDir(), name)
		path := filepath.Join(config.DataDir, controlSocket)
		must(t, os.Mkdir(config.DataDir, 0o755))
		must(t, os.WriteFile(path, nil, 0o666)) // as if a broker had been killed
		b := started(t, config)
		if info, err := os.Stat(path); err != nil || info.Mode() != os.ModeSocket|0o600 || b.ManagementURL() != "" {
			t.Errorf("the socket is %v (%v), and the URL %q", info, err, b.ManagementURL())
		}
		if second, err := Start(config); err == nil {
			t.Fatal("a second broker has started", second.Close())
		}
		wantHTTPStatus(t, throughSocket(t, config.DataDir), http.MethodGet, "http://socket/api/users", http.StatusOK)
		select {
		case <-b.Done():
			t.Error("the broker is done before it is asked to stop")
		default:
		}
		wantHTTPStatus(t, throughSocket(t, config.DataDir), http.MethodPost, "http://socket/api/nodes/"+b.settings.NodeName+"/stop", http.StatusNoContent)
		<-b.Done()
		must(t, b.Close())
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the socket is left behind: %v", err)
		}
	}
}

func TestManagementIsServedOverTLSUnderItsPrefix(t *testing.T) {
	authority := certstest.Root(t)
	server := authority.Issue("localhost")
	b := started(t, overTCP(map[string]string{
		"management.ssl.ip": "127.0.0.1", "management.ssl.port": "0", "management.path_prefix": "/mq",
		"management.ssl.certfile": server.CertFile(), "management.ssl.keyfile": server.KeyFile(),
	}))
	origin, prefixed := strings.CutSuffix(b.ManagementURL(), "/mq")
	if !prefixed || !strings.HasPrefix(origin, "https://127.0.0.1:") {
		t.Fatalf("the URL is %s", b.ManagementURL())
	}
	for path, status := range map[string]int{
		"/mq/api/vhosts/%2F": 200, "/mq/": 200, "/mq": 302, "/": 302, "/api/overview": 404, "/mqx/api/overview": 404,
		"/mq/debug/pprof/heap": 200, "/mq/debug/pprof/": 200,
		"/mq/api/health/checks/certificate-expiration/0/days": 200, "/mq/api/health/checks/certificate-expiration/500/years": 503,
	} {
		wantHTTPStatus(t, &http.Transport{TLSClientConfig: authority.Client(nil)}, http.MethodGet, origin+path, status)
	}
}

func TestABusyPortStopsTheStartUnlessNobodyAskedForIt(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer busy.Close()
	host, port, _ := net.SplitHostPort(busy.Addr().String())
	if _, err := Start(overTCP(map[string]string{"management.tcp.ip": host, "management.tcp.port": port})); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
	b := started(t, overTCP(nil))
	must(t, b.listenHTTP([]tuning.HTTPListener{{Address: busy.Addr().String(), Optional: true}}, "", http.NotFoundHandler()))
	if b.ManagementURL() != "" {
		t.Errorf("the URL is %s", b.ManagementURL())
	}
}

func TestStatusNamesTheFilesOfTheConfigurationAndTheLog(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	config := overTCP(nil)
	config.File, config.DataDir = confFile(t, "log.file = "+log), t.TempDir()
	started(t, config)
	var out strings.Builder
	code := ctl.New(nil).Run(t.Context(), cli.Env{Stdout: &out, Stderr: &out}, []string{"status", "--data-dir", config.DataDir})
	want := fmt.Sprintf("Config files\n\n * %s\n\nLog file(s)\n\n * %s\n * <stderr>\n", config.File, log)
	if code != 0 || !strings.Contains(out.String(), want) {
		t.Errorf("got %d, %s\nwant %s", code, &out, want)
	}
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"
)

// TestMain lets the test binary stand in for lepus, so that tests can run the
// command as a real process.
func TestMain(m *testing.M) {
	if os.Getenv("LEPUS_TEST_RUN_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// serveProcess prepares `lepus serve` in dir, listening only on dir/amqp.sock.
// The process is killed if it outlives its test or hangs.
func serveProcess(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	process := exec.CommandContext(ctx, self, append([]string{
		"serve", "--data-dir", "data", "--set", "listeners.tcp=none", "--set", "listeners.unix.1=amqp.sock",
		"--set", "management.default_listener=false",
	}, args...)...)
	process.Dir, process.Env = dir, []string{"LEPUS_TEST_RUN_MAIN=1", "SYS_PREFIX=" + t.TempDir()}
	return process
}

// awaitListener starts the process and reads its log up to its listener.
// It returns a function that reads on, up to a line with the given text.
func awaitListener(t *testing.T, process *exec.Cmd) (await func(text string) (line string)) {
	t.Helper()
	return awaitLog(t, process, "address=amqp.sock")
}

func awaitLog(t *testing.T, process *exec.Cmd, first string) (await func(text string) (line string)) {
	t.Helper()
	stderr, err := process.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Wait() })
	lines, log := bufio.NewScanner(stderr), ""
	await = func(text string) string {
		t.Helper()
		for ; lines.Scan(); log += lines.Text() + "\n" {
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("the log ended without %q:\n%s", text, log)
		return ""
	}
	await(first)
	return await
}

func TestHangupReloadsAndDoesNotStop(t *testing.T) {
	process := serveProcess(t, t.TempDir())
	await := awaitListener(t, process)
	for range 2 {
		if err := process.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		await("certificates reloaded")
	}
}

func TestCheckOpensCertificatesAndStartsNothing(t *testing.T) {
	dir := t.TempDir()
	out, err := serveProcess(t, dir, "--check", "--set", "net_ticktime=1", "--set", "log.file=log").CombinedOutput()
	left, _ := os.ReadDir(dir)
	if err != nil || len(left) > 0 || !strings.Contains(string(out), "key=net_ticktime") || !strings.HasSuffix(string(out), "is valid.\n") {
		t.Errorf("got %v, files %v:\n%s", err, left, out)
	}
	out, err = serveProcess(t, dir, "--check", "--set", "management.ssl.certfile=absent.pem").CombinedOutput()
	if fmt.Sprint(err) != "exit status 1" || !strings.Contains(string(out), "absent.pem: no such file") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestServeRunsWithItsSettingsAndStopsCleanlyOnASignal(t *testing.T) {
	const password = `a,b;c=d #$(e)\`
	// Both runs share a directory, so the first must leave it usable.
	t.Chdir(t.TempDir())
	if err := os.WriteFile("rabbitmq.conf", []byte("default_user = ann\r\ndefault_pass = old\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		process := serveProcess(t, ".", "--config", "rabbitmq.conf", "--set", "default_pass="+password)
		awaitListener(t, process)
		client, err := amqp.DialConfig("amqp://localhost", amqp.Config{
			SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "ann", Password: password}},
			Dial: func(_, _ string) (net.Conn, error) { return net.Dial("unix", "amqp.sock") },
		})
		if err != nil {
			t.Fatal(err)
		}
		closed := client.NotifyClose(make(chan *amqp.Error, 1))

		if err := process.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if err := process.Wait(); err != nil {
			t.Errorf("after %v: %v", signal, err)
		}
		if reason := <-closed; reason == nil || reason.Code != amqp.ConnectionForced {
			t.Errorf("after %v, the client was told %v", signal, reason)
		}
	}
}

func TestServeRefusesADataDirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	awaitListener(t, serveProcess(t, dir))
	out, err := serveProcess(t, dir).CombinedOutput()
	if err == nil || !strings.Contains(string(out), `data directory "data" is in use by another broker`) {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestServeRefusesADataDirectoryWithoutAName(t *testing.T) {
	out, err := serveProcess(t, t.TempDir(), "--data-dir", "").CombinedOutput()
	if fmt.Sprint(err) != "exit status 80" || !strings.Contains(string(out), "--data-dir is empty") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

// nobody is a user other than root.
const nobody = 65534

// canBeNobody is false for other users than root, and for the root of a user namespace that has no other.
func canBeNobody(t *testing.T) bool { return os.Chown(t.TempDir(), nobody, nobody) == nil }

func TestRootLeavesNoFilesInTheDataDirectoryOfAnotherUsersBroker(t *testing.T) {
	if !canBeNobody(t) && os.Getenv("CI") != "true" {
		t.Skip("only root can write there, and only where there are other users")
	}
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Mkdir("data", 0o700), os.Chown("data", nobody, nobody)); err != nil {
		t.Fatal(err)
	}
	salvage := salvageCommand{DataDir: "data"}
	for range 2 { // No broker has run there, and then only root's has.
		if err := salvage.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chown("data/lock", nobody, nobody); err != nil {
		t.Fatal(err)
	}
	served, _ := serveProcess(t, ".").CombinedOutput()
	for _, said := range []any{string(served), salvage.Run(t.Context()), (&detachCommand{salvage}).Run(t.Context())} {
		if !strings.Contains(fmt.Sprint(said), "run this as that user") {
			t.Errorf("got %v", said)
		}
	}
}

func TestAUserWhoMayNotReadTheServicesConfigurationIsToldOfAWayOut(t *testing.T) {
	if os.Geteuid() == 0 && !canBeNobody(t) && os.Getenv("CI") != "true" {
		t.Skip("root has no other user to become")
	}
	t.Chdir(t.TempDir())
	t.Setenv("SYS_PREFIX", ".")
	if err := errors.Join(os.Mkdir("etc", 0o700), os.Mkdir("etc/lepus", 0), os.WriteFile("own.conf", nil, 0o600),
		os.Chmod(".", 0o755), os.Chmod("etc", 0o755), os.Chmod("own.conf", 0o644)); err != nil {
		t.Fatal(err)
	}
	// Root loses its rights over files on this thread, which ends with the test. Another user stays as it is.
	runtime.LockOSThread()
	defer unix.Setfsuid(os.Geteuid()) //nolint:errcheck // it reports no failure
	_ = unix.Setfsuid(nobody)
	flags := brokerFlags{DataDir: "data"}
	for _, err := range []error{
		(&serveCommand{flags, false}).Run(t.Context()), (&serveCommand{flags, true}).Run(t.Context()), (&tuneCommand{brokerFlags: flags}).Run(t.Context()),
	} {
		if !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "give --config a file") {
			t.Errorf("got %v", err)
		}
	}
	flags.Config = "own.conf"
	if err := (&serveCommand{flags, true}).Run(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestServeExplainsBadSettingsWithoutTheirValues(t *testing.T) {
	for setting, want := range map[string]string{
		"defalt_pass=hunter2":  `did you mean "default_pass"?`,
		"default_pass hunter2": "--set number 4 is not of the form key=value",
		"heartbeat=hunter2":    "expected 0 to 65535 seconds",
	} {
		out, err := serveProcess(t, t.TempDir(), "--set", setting).CombinedOutput()
		if fmt.Sprint(err) != "exit status 1" || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%s: got %v:\n%s", setting, err, out)
		}
	}
}

func TestDefaultDataDirectorySuitsTheUser(t *testing.T) {
	for _, c := range []struct {
		uid             int
		home, xdg, want string
	}{
		{0, "/h", "/x", "/var/lib/lepus"},
		{1000, "/h", "/x", "/x/lepus"},
		{1000, "/h", "relative", "/h/.local/share/lepus"},
		{1000, "", "", ""},
		{999, "/var/lib/lepus", "/x", "/var/lib/lepus"},
	} {
		t.Setenv("HOME", c.home)
		t.Setenv("XDG_DATA_HOME", c.xdg)
		if got, err := defaultDataDir(c.uid); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestVariablesNameTheDataDirectoryInOrder(t *testing.T) {
	variables := [][2]string{{"RABBITMQ_MNESIA_BASE", "/a/lepus"}, {"RABBITMQ_MNESIA_DIR", "/b/lepus"}, {"LEPUS_DATA_DIR", "/c"}}
	for _, v := range variables {
		t.Setenv(v[0], "")
	}
	for _, v := range variables {
		t.Setenv(v[0], v[1][:2])
		if got, err := brokerDir(); got != v[1] || err != nil {
			t.Errorf("with %s: got %q, %v", v[0], got, err)
		}
	}
}

func TestSystemdIsToldOfReadinessAndOfTheStop(t *testing.T) {
	t.Chdir(t.TempDir())
	systemd, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	expect := func(want string) {
		t.Helper()
		state := make([]byte, 64)
		_ = systemd.SetDeadline(time.Now().Add(time.Minute))
		if n, _, err := systemd.ReadFrom(state); string(state[:n]) != want {
			t.Fatalf("got %q, %v; want %s", state[:n], err, want)
		}
	}
	process := serveProcess(t, ".")
	process.Env = append(process.Env, "NOTIFY_SOCKET=notify")
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	expect("READY=1")
	for _, path := range []string{"amqp.sock", "data/ctl.sock"} {
		conn, err := net.Dial("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
	if err := process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	expect("STOPPING=1")
	if err := process.Wait(); err != nil {
		t.Error(err)
	}
}

func TestAStopWhileWaitingForTheClusterIsNoFailure(t *testing.T) {
	// The other node's port is taken, by one that hangs up.
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	go func() {
		for conn, err := other.Accept(); err == nil; conn, err = other.Accept() {
			conn.Close()
		}
	}()
	process := serveProcess(t, t.TempDir(), "--set", "cluster.listen=127.0.0.1:0", "--set", "cluster_formation.classic_config.nodes.1=a@"+other.Addr().String())
	process.Env = append(process.Env, "RABBITMQ_ERLANG_COOKIE=secret")
	awaitLog(t, process, "waiting for the cluster")
	if err := process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := process.Wait(); err != nil {
		t.Error(err)
	}
}

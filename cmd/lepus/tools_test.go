package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/netio/cli"
)

// TestToolsAgainstABroker runs each script against a broker of its own, in
// this process. The scripts have these commands, beside testscript's own:
//
//	[exit N] ctl|admin|plugins ARGS [<FILE]   run a tool, which must exit with 0, or N
//	prints LINE...                            its whole output, with | for a tab
//	await PATH TEXT                           wait until that answer of the API has the text
//	consume QUEUE                             connect as guest, and consume
//	closed REASON                             wait until that connection is closed
func TestToolsAgainstABroker(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){
		"exit": func(ts *testscript.TestScript, _ bool, args []string) {
			code, err := strconv.Atoi(args[0])
			ts.Check(err)
			sessionOf(ts).run(ts, code, args[1], args[2:])
		},
		"prints": func(ts *testscript.TestScript, _ bool, lines []string) {
			got, want := strings.TrimSuffix(ts.ReadFile("stdout"), "\n"), strings.ReplaceAll(strings.Join(lines, "\n"), "|", "\t")
			if got != want {
				ts.Fatalf("got\n%s\nwant\n%s", got, want)
			}
		},
		"await":   func(ts *testscript.TestScript, _ bool, args []string) { sessionOf(ts).await(ts, args[0], args[1]) },
		"consume": func(ts *testscript.TestScript, _ bool, args []string) { sessionOf(ts).consume(ts, args[0]) },
		"closed": func(ts *testscript.TestScript, _ bool, args []string) {
			if reason := <-sessionOf(ts).closed; reason == nil || reason.Reason != args[0] {
				ts.Fatalf("the client was told %v", reason)
			}
		},
	}
	for _, tool := range tools {
		commands[tool.command] = func(ts *testscript.TestScript, _ bool, args []string) { sessionOf(ts).run(ts, 0, tool.command, args) }
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/tools", Cmds: commands, Setup: func(env *testscript.Env) (err error) {
		// The directory's name is too long for a socket's address.
		s := &session{t: t, dir: filepath.Join(env.WorkDir, strings.Repeat("d", 120))}
		env.Values[session{}] = s
		if s.broker, err = lepus.Start(lepus.Config{DataDir: s.dir, Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
			"listeners.tcp.1": "127.0.0.1:0", "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0", "node_name": "rabbit@test",
		}}); err != nil {
			return err
		}
		env.Defer(func() { s.broker.Close() })
		s.port = strings.TrimPrefix(s.broker.ManagementURL(), "http://127.0.0.1:")
		env.Setenv("PORT", s.port)
		return nil
	}})
}

type session struct {
	t         *testing.T
	broker    *lepus.Broker
	dir, port string
	closed    chan *amqp.Error
}

func sessionOf(ts *testscript.TestScript) *session { return ts.Value(session{}).(*session) }

func (s *session) await(ts *testscript.TestScript, path, text string) {
	deadline := time.Now().Add(time.Minute)
	for now := range time.Tick(10 * time.Millisecond) {
		response, err := http.Get("http://guest:guest@127.0.0.1:" + s.port + "/api/" + path)
		ts.Check(err)
		body, err := io.ReadAll(response.Body)
		ts.Check(errors.Join(err, response.Body.Close()))
		if strings.Contains(string(body), text) {
			return
		} else if now.After(deadline) {
			ts.Fatalf("%s is still %s", path, body)
		}
	}
}

func (s *session) run(ts *testscript.TestScript, want int, command string, args []string) {
	env := cli.Env{Name: command, Stdin: strings.NewReader(""), Stdout: ts.Stdout(), Stderr: ts.Stderr()}
	if last := len(args) - 1; last >= 0 && strings.HasPrefix(args[last], "<") && !strings.HasSuffix(args[last], ">") {
		env.Stdin, args = strings.NewReader(ts.ReadFile(args[last][1:])), args[:last]
	}
	target := []string{"--data-dir", s.dir, "--node", "rabbit"}
	if command == "admin" {
		target = []string{"-c", os.DevNull, "-H", "127.0.0.1", "-P", s.port}
	}
	if code := toolFor(command).Run(s.t.Context(), env, slices.Concat(target, args)); code != want {
		ts.Fatalf("exit code %d, want %d", code, want)
	}
}

func (s *session) consume(ts *testscript.TestScript, queue string) {
	conn, err := amqp.Dial(s.broker.URL())
	ts.Check(err)
	ts.Defer(func() { conn.Close() })
	s.closed = conn.NotifyClose(make(chan *amqp.Error, 1))
	channel, err := conn.Channel()
	ts.Check(err)
	ts.Check(channel.Qos(7, 0, false))
	_, err = channel.Consume(queue, "tag", false, false, false, false, nil)
	ts.Check(err)
	ts.Setenv("CONNECTION", fmt.Sprintf("<%s-%s>", conn.LocalAddr(), conn.RemoteAddr()))
}

// TestLinkNames runs the scripts that need real processes: this binary, under each of its names.
// In them, `occupy PORT` keeps a broker from listening there on all interfaces.
func TestLinkNames(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/links",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"occupy": func(ts *testscript.TestScript, _ bool, args []string) {
			// An address of its own does not depend on another run of this test, and a port that the host uses will do too.
			pid := os.Getpid()
			if held, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:%s", 1+pid>>16, pid>>8&255, pid&255, args[0])); !errors.Is(err, syscall.EADDRINUSE) {
				ts.Check(err)
				ts.Defer(func() { held.Close() })
			}
		}},
		Setup: func(env *testscript.Env) error {
			bin := filepath.Join(env.WorkDir, "bin")
			env.Vars = append(env.Vars, "PATH="+bin+":"+env.Getenv("PATH"), "SYS_PREFIX="+env.WorkDir,
				"LEPUS_TEST_RUN_MAIN=1", "GORACE=atexit_sleep_ms=0")
			if err := os.Mkdir(bin, 0o755); err != nil {
				return err
			}
			return os.Symlink(self, filepath.Join(bin, "lepus"))
		},
	})
}

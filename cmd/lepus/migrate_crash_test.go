package main

import (
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/netio/cli"
)

// The gate closes after about 2,600 messages of the backlog, of which 2,000 may be under way.
const backlog, gateBytes, underWay = 5000, 400_000, 2000

// awaitReturns waits until the source has taken back what a broken connection held.
func (s *site) awaitReturns(queue string) {
	s.Helper()
	s.until("the consumer has gone", func() bool { return s.count(queue).Consumers == 0 })
}

func TestAMigrationThatIsInterruptedDoublesAndReturnsNothing(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.declare("q", quorumType)
	from.fill("q", 0, 2*backlog)
	g := to.gate("tcp", to.address, gateBytes)
	m := from.moveTo(to, "--to-amqp", "amqp://"+g.address)
	from.await(g)
	from.check(m.Process.Signal(os.Interrupt))
	m.until("it has the signal", func() bool { return strings.Contains(m.output(), "Finishing") })
	g.open()
	m.ends(1, "interrupted")
	if left := from.count("q").Messages; left == 0 || left+to.count("q").Messages != 2*backlog || to.has("/users/lepus-migrate") {
		t.Fatalf("%d messages are left, and %d have moved", left, to.count("q").Messages)
	}

	rival, err := amqp.DialConfig("amqp://guest:guest@"+to.address, amqp.Config{Properties: amqp.Table{"connection_name": "lepus migrate rival"}})
	to.check(err)
	m = from.moveTo(to)
	m.until("it waits", func() bool { return strings.Contains(m.output(), "another run") })
	to.check(rival.Close())
	m.ends(0)
	from.wantCount("q", 0)
	for n, d := range to.read("q", 2*backlog) {
		if got, _ := strconv.Atoi(string(d.Body)); got != n || d.Headers["x-delivery-count"] != nil {
			t.Fatalf("message %d is %d, with the headers %v", n, got, d.Headers)
		}
	}
}

func TestAMigrationThatIsKilledLosesNothing(t *testing.T) {
	for queue, declaration := range map[string]string{
		"classic": `{"durable":true}`, "quorum": `{"durable":true,"arguments":{` + quorumType + `}}`,
		"auto-delete": `{"durable":true,"auto_delete":true}`, "stream": `{"durable":true,"arguments":{` + streamType + `}}`,
	} {
		t.Run(queue, func(t *testing.T) {
			from := oldSite(t)
			to := from.newSite(nil)
			from.call("PUT /queues/{vhost}/"+queue, declaration)
			from.fill(queue, 0, backlog)
			g := to.gate("tcp", to.address, gateBytes)
			m := from.moveTo(to, "--to-amqp", "amqp://"+g.address)
			from.await(g)
			from.check(m.Process.Kill())
			m.ends(-1)
			if queue != "stream" {
				from.awaitReturns(queue)
				from.until("the messages are back", func() bool { return from.count(queue).Messages >= backlog-to.count(queue).Messages })
			}
			g.open()
			from.moveTo(to).ends(0)
			if doubles := to.wantNumbers(queue, backlog); doubles > underWay || queue == "stream" && doubles > 0 {
				t.Errorf("%d messages are doubled", doubles)
			}
			if to.has("/users/lepus-migrate") {
				t.Error("the user that the killed run left is still there")
			}
		})
	}
}

func TestAMigrationOutlivesTheDeathOfItsTarget(t *testing.T) {
	from := oldSite(t)
	from.declare("q", "")
	from.fill("q", 0, backlog) // and they are transient
	home := t.TempDir()
	to := &site{T: t, dir: filepath.Join(home, "data"), vhost: from.vhost}
	serve := func(passing int64) (*exec.Cmd, *gate) {
		process := serveProcess(t, home, "--set", "tuning.pin=false", "--set", "disk_free_limit.absolute=1")
		awaitListener(t, process)
		if code := toolFor("ctl").Run(t.Context(), cli.Env{Stdout: io.Discard, Stderr: io.Discard}, []string{"await_startup", "--data-dir", to.dir}); code != 0 {
			t.Fatal("the target did not start: ", code)
		}
		g := to.gate("unix", filepath.Join(home, "amqp.sock"), passing)
		to.address = g.address
		return process, g
	}
	process, g := serve(gateBytes)
	m := from.moveTo(to, "--to-amqp", "amqp://"+g.address)
	from.await(g)
	to.check(process.Process.Kill())
	_ = process.Wait()
	g.cutOff()
	m.ends(1, "still on the source")
	from.awaitReturns("q")
	if left := from.count("q").Messages; left == backlog {
		t.Fatal("nothing had left the source")
	}
	_, g = serve(math.MaxInt64)
	from.moveTo(to, "--to-amqp", "amqp://"+g.address).ends(0)
	to.wantNumbers("q", backlog)
}

func TestAMigrationOutlivesTheLossOfItsSource(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.declare("q", "")
	from.fill("q", 0, backlog)
	source, target := from.gate("tcp", from.address, math.MaxInt64), to.gate("tcp", to.address, gateBytes)
	m := from.moveTo(to, "--from-amqp", "amqp://"+source.address, "--to-amqp", "amqp://"+target.address)
	from.await(target)
	source.cutOff()
	from.awaitReturns("q")
	target.open()
	m.ends(1, "the connection was lost")
	from.moveTo(to).ends(0, "may be doubles")
	to.wantNumbers("q", backlog)
}

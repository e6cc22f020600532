package links

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// A process is a broker that can be killed, and started again on the same data and ports.
type process struct {
	site
	command *exec.Cmd
	args    []string
	env     []string
	log     string
}

// launch starts bin/lepus or RabbitMQ, with AMQP on a port and HTTP on the next.
func launch(t testing.TB, product string, port int) *process {
	if os.Getenv("SANDBOX") == "" {
		t.Skip("it starts processes, as `make compat` and `make bench ARGS=links` let it")
	}
	dir := t.TempDir()
	p := &process{log: filepath.Join(dir, "log.txt"), site: site{
		t: t, address: fmt.Sprint("127.0.0.1:", port), api: fmt.Sprint("http://127.0.0.1:", port+1), vhost: "/", isRabbitMQ: product == "rabbitmq",
	}}
	lines := []string{"listeners.tcp.1=" + p.address, fmt.Sprint("management.tcp.port=", port+1), fmt.Sprint("cluster_name=", product, port)}
	if p.args = append([]string{"../compat/rabbitmq", "serve"}, lines...); p.isRabbitMQ {
		p.env = []string{
			"SANDBOX=" + dir, fmt.Sprintf("RABBITMQ_NODENAME=n%d@localhost", port), fmt.Sprint("RABBITMQ_DIST_PORT=", port+2),
			"RABBITMQ_ENABLED_PLUGINS=rabbitmq_shovel_management,rabbitmq_federation_management",
		}
	} else {
		p.args = []string{"../../bin/lepus", "serve", "--data-dir", filepath.Join(dir, "data")}
		for _, line := range lines {
			p.args = append(p.args, "--set", line)
		}
	}
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			log, _ := os.ReadFile(p.log) // there may be none
			t.Logf("the log of %s ends:\n%s", product, log[max(0, len(log)-4000):])
		}
	})
	p.start()
	return p
}

func (p *process) start() {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(p.t, err)
	defer log.Close()
	p.command = exec.Command(p.args[0], p.args[1:]...)
	p.command.Env, p.command.Stdout, p.command.Stderr = append(os.Environ(), p.env...), log, log
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(p.t, p.command.Start())
	eventually(p.t, "whether the broker answers", func() bool {
		conn, err := net.Dial("tcp", p.address)
		if err != nil {
			return false
		}
		defer conn.Close()
		page, err := http.Get(p.api)
		return err == nil && page.Body.Close() == nil
	}, true)
	p.Channel = p.channel()
}

// crash kills the broker and starts it again. RabbitMQ saves the names of its quorum queues
// only now and then, and comes back without one that it has not saved, so it is told to first.
func (p *process) crash() {
	if p.isRabbitMQ {
		save := exec.Command("../compat/rabbitmq", "eval", "[dets:sync(Table) || Table <- dets:all()].")
		save.Env = p.command.Env
		if output, err := save.CombinedOutput(); err != nil {
			p.t.Fatalf("%v: %s", err, output)
		}
	}
	p.kill()
	p.start()
}

func (p *process) kill() {
	_ = syscall.Kill(-p.command.Process.Pid, syscall.SIGKILL) // it may have failed by itself
	_ = p.command.Wait()
}

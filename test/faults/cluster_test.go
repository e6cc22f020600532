//go:build faults

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A cluster's nodes reach each other only through the test's own namespace, which routes for them.
type cluster struct {
	t     *testing.T
	nodes []*node
}

type node struct {
	t              *testing.T
	name, host     string
	namespace, dir string
	process        *exec.Cmd
	mayDropClients atomic.Bool
}

func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", format, err, out)
	}
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	shell(t, "mount -t tmpfs run /run; ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward")
	for i := range 3 {
		host := fmt.Sprintf("10.0.%d.2", i)
		n := &node{t: t, name: fmt.Sprintf("n%d@%s", i, host), host: host, namespace: fmt.Sprint("n", i), dir: t.TempDir()}
		shell(t, `ip netns add n%[1]d; ip link add v%[1]d type veth peer name eth0 netns n%[1]d
			ip address add 10.0.%[1]d.1/24 dev v%[1]d; ip link set v%[1]d up
			ip -n n%[1]d address add 10.0.%[1]d.2/24 dev eth0; ip -n n%[1]d link set eth0 up; ip -n n%[1]d link set lo up
			ip -n n%[1]d route add default via 10.0.%[1]d.1`, i)
		c.nodes = append(c.nodes, n)
		t.Cleanup(n.cleanUp)
		n.start()
	}
	eventually(t, "all nodes run", func() bool {
		var nodes []struct{ Running bool }
		return c.nodes[0].ask(http.MethodGet, "nodes", "", &nodes) && len(nodes) == 3 && nodes[0].Running && nodes[1].Running && nodes[2].Running
	})
	return c
}

func (n *node) start() {
	n.t.Helper()
	args := []string{"netns", "exec", n.namespace, "../../bin/lepus", "serve", "--data-dir", filepath.Join(n.dir, "data")}
	for _, setting := range []string{
		"node.name=" + n.name, "cluster.listen=" + n.host + ":25672", "cluster.secret=the secret of a test",
		"loopback_users=none", "tuning.cores=2", "tuning.pin=false", "tuning.spin=never",
	} {
		args = append(args, "--set", setting)
	}
	if n.namespace != "n0" {
		args = append(args, "--set", "cluster_formation.classic_config.nodes.1=n0@10.0.0.2")
	}
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(n.t, err)
	defer log.Close()
	n.process = exec.Command("ip", args...)
	n.process.Stdout, n.process.Stderr = log, log
	check(n.t, n.process.Start())
	eventually(n.t, n.name+" answers", func() bool { return n.ask(http.MethodGet, "whoami", "", new(any)) })
}

func (n *node) signal(s syscall.Signal) { check(n.t, n.process.Process.Signal(s)) }

// freeze returns once all the threads have stopped.
func (n *node) freeze() {
	n.signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(n.process.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil)
	check(n.t, err)
}

func (n *node) end(s syscall.Signal) {
	n.signal(s)
	if err := n.process.Wait(); s != syscall.SIGKILL {
		check(n.t, err)
	}
}

func (n *node) cleanUp() {
	if n.process != nil && n.process.ProcessState == nil {
		n.end(syscall.SIGKILL)
	}
	if log, _ := os.ReadFile(filepath.Join(n.dir, "log")); n.t.Failed() {
		n.t.Logf("the log of %s ends:\n%s", n.name, log[max(0, len(log)-6000):])
	}
}

// ask reports whether the HTTP API has done as it was asked.
func (n *node) ask(method, path, body string, answer any) bool {
	request, err := http.NewRequest(method, "http://guest:guest@"+n.host+":15672/api/"+path, strings.NewReader(body))
	check(n.t, err)
	response, err := (&http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < 300 && (answer == nil || json.NewDecoder(response.Body).Decode(answer) == nil)
}

// leader waits until a queue has three members that lack little, and returns the one that leads.
func (c *cluster) leader(queue string) *node {
	c.t.Helper()
	at := -1
	eventually(c.t, queue+" has all its members", func() bool {
		var q struct {
			Leader string
			Online []string
			Lag    map[string]int
		}
		answered := c.nodes[0].ask(http.MethodGet, "queues/%2F/"+queue, "", &q)
		at = slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == q.Leader })
		return answered && at >= 0 && len(q.Online) == 3 && !slices.ContainsFunc(c.nodes, func(n *node) bool {
			lag, known := q.Lag[n.name]
			return !known || lag > 20
		})
	})
	return c.nodes[at]
}

// part adds or deletes the rules that drop packets between a node and the others. Its clients still reach it.
func (c *cluster) part(verb string, victim *node, outwards, inwards bool) {
	const rule = "ip rule %s from %s to %s blackhole"
	for _, other := range c.nodes {
		if other != victim && outwards {
			shell(c.t, rule, verb, victim.host, other.host)
		}
		if other != victim && inwards {
			shell(c.t, rule, verb, other.host, victim.host)
		}
	}
}

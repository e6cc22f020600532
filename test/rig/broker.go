package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Broker is a process of `lepus serve` that can be ended, and started again on the same data.
type Broker struct {
	Host, DataDir string
	// Prefix is a command that runs it, such as `ip netns exec`.
	Prefix []string
	// Timeout bounds a request to its HTTP API.
	Timeout time.Duration

	t        *testing.T
	log      string
	settings []string
	process  *exec.Cmd
}

// NewBroker returns one that has not been started. Its two loops bear with a machine that is busy.
func NewBroker(t *testing.T, host string, settings ...string) *Broker {
	b := &Broker{Host: host, DataDir: t.TempDir(), Timeout: Patience, t: t, log: filepath.Join(t.TempDir(), "log")}
	for _, setting := range append(settings, "tuning.cores=2", "tuning.pin=false", "tuning.spin=never") {
		b.settings = append(b.settings, "--set", setting)
	}
	t.Cleanup(b.cleanUp)
	return b
}

// Start returns once the broker answers.
func (b *Broker) Start() {
	b.t.Helper()
	log, err := os.OpenFile(b.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(b.t, err)
	defer log.Close()
	args := slices.Concat(b.Prefix, []string{"../../bin/lepus", "serve", "--data-dir", b.DataDir}, b.settings)
	b.process = exec.Command(args[0], args[1:]...)
	b.process.Stdout, b.process.Stderr = log, log
	Check(b.t, b.process.Start())
	Eventually(b.t, b.Host+" answers", func() bool { return b.Ask(http.MethodGet, "whoami", "", nil) == nil })
}

// Pid returns the ID of the process.
func (b *Broker) Pid() int { return b.process.Process.Pid }

// Signal sends it one.
func (b *Broker) Signal(s syscall.Signal) { Check(b.t, b.process.Process.Signal(s)) }

// Freeze returns once all its threads have stopped.
func (b *Broker) Freeze() {
	b.Signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(b.Pid(), new(syscall.WaitStatus), syscall.WUNTRACED, nil)
	Check(b.t, err)
}

// End returns once the process has gone, which after any signal but SIGKILL it must do cleanly.
func (b *Broker) End(s syscall.Signal) {
	b.Signal(s)
	if err := b.process.Wait(); s != syscall.SIGKILL {
		Check(b.t, err)
	}
}

// Log returns all that the broker has logged, in all its runs.
func (b *Broker) Log() string {
	log, _ := os.ReadFile(b.log) // there is none before the first
	return string(log)
}

func (b *Broker) cleanUp() {
	if b.process != nil && b.process.ProcessState == nil {
		b.End(syscall.SIGKILL)
	}
	if log := b.Log(); b.t.Failed() {
		b.t.Logf("the log of %s ends:\n%s", b.Host, log[max(0, len(log)-6000):])
	}
}

// Fetch makes a request on the management port, and returns the body of an answer that is not an error.
func (b *Broker) Fetch(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://guest:guest@"+b.Host+":15672"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: b.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, answer)
	}
	return answer, err
}

// Ask is Fetch for a path under /api. It decodes the answer, unless that is nil.
func (b *Broker) Ask(method, path, body string, answer any) error {
	text, err := b.Fetch(method, "/api/"+path, body)
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

// A build is a lepus program that is started afresh for each run. What differs from one process
// to the next, such as its hash seeds, then counts as noise and not as a difference between builds.
type build struct {
	path string
	cpu  int
}

// Build returns the target that runs a lepus program on one CPU.
func Build(label, path string, cpu int) (Target, error) {
	path, err := exec.LookPath(path)
	if err == nil {
		err = onCPU(cpu, func() error { return nil })
	}
	return Target{Label: label, build: &build{path, cpu}}, err
}

var listening = regexp.MustCompile(`listening protocol=(amqp|http) address=(127\.0\.0\.1:\d+) `)

// serve calls use while the program runs, with default settings and an empty data directory.
func (b *build) serve(ctx context.Context, w Workload, timeout time.Duration, use func(Target) error) error {
	dir, err := os.MkdirTemp("", "lepus-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config, settings, urls := filepath.Join(dir, "lepus.conf"), "listeners.tcp.1 = 127.0.0.1:0\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = 0\n", []string(nil)
	if w.Via == "shm" {
		settings, urls = settings+"listeners.shm.1 = "+dir+"/shm\n", []string{"build=shm://" + dir + "/shm"}
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	program := exec.Command(b.path, "serve", "--config", config, "--data-dir", filepath.Join(dir, "data"))
	program.Stdout, program.Stderr, program.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		return err
	} else if err := onCPU(b.cpu, program.Start); err != nil {
		return err
	}
	exited, ended := context.WithCancelCause(context.Background())
	go func() {
		_ = program.Wait() // its state says the same
		ended(fmt.Errorf("it ended with %v", program.ProcessState))
	}()
	defer func() {
		_ = program.Process.Kill() // fails only if it has exited
		<-exited.Done()
	}()

	var found [][]string
	for start := time.Now(); len(found) < 2; time.Sleep(2 * time.Millisecond) {
		failure := cmp.Or(context.Cause(exited), ctx.Err())
		text, err := os.ReadFile(log.Name())
		if found = listening.FindAllStringSubmatch(string(text), 2); time.Since(start) > timeout {
			failure = fmt.Errorf("it is not listening after %v", timeout)
		}
		if err = cmp.Or(err, failure); err != nil {
			return fmt.Errorf("starting %s: %w, with the output %q", b.path, err, text[max(len(text)-500, 0):])
		}
	}
	for _, match := range found {
		urls = append(urls, "build="+match[1]+"://"+match[2])
	}
	targets, err := ParseTargets(urls, []int{program.Process.Pid})
	if err != nil {
		return err
	}
	return use(targets[0])
}

// Package rig runs processes of bin/lepus for the tests that kill, freeze or starve them.
// Such a test is root in namespaces of its own, so it needs no privilege and no free port.
// [Check] and [Eventually] serve any test.
package rig

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = time.Minute

// Main starts the tests again in new namespaces, where they have no way out, and take all their children with them.
func Main(m *testing.M) {
	if os.Getpid() == 1 {
		os.Exit(m.Run())
	}
	inside := exec.Command("unshare", append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"}, os.Args...)...)
	inside.Stdout, inside.Stderr, inside.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	inside.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin")
	if err := inside.Run(); errors.As(err, new(*exec.ExitError)) {
		os.Exit(1)
	} else if err != nil {
		log.Fatal(err)
	}
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(min(time.Millisecond+time.Since(start)/10, 5*time.Millisecond)) {
		if time.Since(start) > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Shell runs a script, which must succeed.
func Shell(t *testing.T, format string, args ...any) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", format, err, out)
	}
}

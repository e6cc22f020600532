package lepus

import (
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/tuning"
)

func TestSecondBrokerOnTheSameAddressIsRefused(t *testing.T) {
	for key, config := range map[string]Config{"listeners.tcp.1": overTCP(nil), "listeners.unix.1": acrossCores(t)} {
		first := started(t, config)
		config.Settings[key] = first.Addrs()[0].String()
		second, err := Start(config)
		if err == nil {
			must(t, second.Close())
		}
		if !errors.Is(err, unix.EADDRINUSE) || !strings.Contains(err.Error(), config.Settings[key]) {
			t.Errorf("%s: got %v", key, err)
		}
		connect(t, first)
	}
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

// One more descriptor each time makes Start fail at each step that needs one.
func TestFailedStartLeavesNothingBehind(t *testing.T) {
	config := acrossCores(t)
	delete(config.Settings, "listeners.tcp")
	config.Settings["listeners.tcp.1"], config.DataDir = "127.0.0.1:0", t.TempDir()
	must(t, started(t, config).Close()) // the runtime opens its own descriptors once
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	descriptors, procs := openDescriptors(t), runtime.GOMAXPROCS(0)

	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	for limit := range uint64(1000) {
		must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: usual.Max}))
		b, err := Start(config)
		must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual))
		if err == nil {
			must(t, b.Close())
		} else if !errors.Is(err, unix.EMFILE) {
			t.Errorf("limit %d: %v", limit, err)
		}
		if now := openDescriptors(t); now > descriptors || runtime.GOMAXPROCS(0) != procs {
			t.Fatalf("after %v: %d descriptors and %d procs, want %d and %d", err, now, runtime.GOMAXPROCS(0), descriptors, procs)
		}
		if err == nil {
			return
		}
	}
	t.Error("the broker never started")
}

func TestConnectionLandsOnTheLoopOfItsCPU(t *testing.T) {
	// A kernel objects to the descriptor. qemu-user does not know the option.
	if err := unix.SetsockoptInt(-1, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, 0); errors.Is(err, unix.ENOPROTOOPT) {
		lacks(t, "no SO_ATTACH_REUSEPORT_CBPF")
	}
	config := overTCP(map[string]string{"tuning.cores": "2", "tuning.pin": "true"})
	b := started(t, config)
	plan, err := tuning.PlanCores(b.settings)
	must(t, err)
	if plan.CPUs[0] == plan.CPUs[1] {
		lacks(t, "too few CPUs")
	}
	runtime.LockOSThread() // and the thread ends with the test
	want := make([]int, 2)
	for _, loop := range []int{1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0} {
		must(t, tuning.PinThread(plan.CPUs[loop]))
		connect(t, b)
		want[loop]++
		loads := b.loops.Loads()
		if got := []int{loads[0].Connections, loads[1].Connections}; !slices.Equal(got, want) {
			t.Fatalf("the loops have %v connections, want %v", got, want)
		}
	}
}

// isolate moves the test to a thread with a network of its own, where the
// loopback interface has a further address.
func isolate(t *testing.T, address net.IP) {
	runtime.LockOSThread() // and the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		lacks(t, "no network namespace: "+err.Error())
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer func() { _ = unix.Close(fd) }()
	up, err := unix.NewIfreq("lo")
	must(t, err)
	up.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up))
	alias, err := unix.NewIfreq("lo:1")
	must(t, err)
	must(t, alias.SetInet4Addr(address.To4()))
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
}

func TestGuestLogsInOnlyFromLoopback(t *testing.T) {
	const remote = "192.0.2.1"
	// Package net probes the host once, and must not take the namespace for it.
	connect(t, started(t, overTCP(nil)))
	isolate(t, net.ParseIP(remote))
	for _, c := range []struct {
		listener, host, onlyLocal string
		want                      error
	}{
		{"0.0.0.0:5672", remote, "true", amqp.ErrCredentials},
		{"0.0.0.0:5672", "127.0.0.1", "true", nil},
		{"0.0.0.0:5672", remote, "false", nil},
		// A port alone takes IPv4 clients on an IPv6 socket, under mapped addresses.
		{"5672", remote, "true", amqp.ErrCredentials},
		{"5672", "127.0.0.1", "true", nil},
	} {
		b := started(t, overTCP(map[string]string{"listeners.tcp.1": c.listener, "loopback_users.guest": c.onlyLocal}))
		conn, err := amqp.Dial("amqp://guest:guest@" + c.host)
		if err == nil {
			must(t, conn.Close())
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		must(t, b.Close())
	}
}

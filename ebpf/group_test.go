package ebpf

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/test/rig"
)

// group is the listeners of one loopback address, with a count of the
// connections that each has accepted.
type group struct {
	t         testing.TB
	family    int
	address   unix.Sockaddr
	listeners []int
	accepted  []int
}

// lacks skips a test that this host cannot run. CI must run them all.
func lacks(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("CI must be able to run this test: ", reason)
	}
	t.Skip(reason)
}

var must = rig.Check

// needsPrograms skips a test where sockets take no program at all, as under qemu-user.
// A kernel that knows the option objects to the descriptor instead.
func needsPrograms(t testing.TB) {
	t.Helper()
	if errors.Is(unix.SetsockoptInt(-1, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, 0), unix.ENOPROTOOPT) {
		lacks(t, "no SO_ATTACH_REUSEPORT_CBPF")
	}
}

func listen(t testing.TB, family, loops int) *group {
	t.Helper()
	needsPrograms(t)
	g := &group{t: t, family: family, accepted: make([]int, loops)}
	g.address = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}
	if family == unix.AF_INET6 {
		g.address = &unix.SockaddrInet6{Addr: [16]byte{15: 1}}
	}
	for range loops {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			lacks(t, "no IPv6")
		}
		must(t, err)
		t.Cleanup(func() { _ = unix.Close(fd) })
		// The first socket asks to share only once it has a port, or the kernel
		// could give it the port of another test's group.
		if g.listeners != nil {
			must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		}
		if err = unix.Bind(fd, g.address); errors.Is(err, unix.EADDRNOTAVAIL) {
			lacks(t, "no loopback address of this family")
		}
		must(t, err)
		must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		must(t, unix.Listen(fd, 16))
		g.address, err = unix.Getsockname(fd)
		must(t, err)
		g.listeners = append(g.listeners, fd)
	}
	return g
}

func (g *group) steer(cpus []int, mode string) *Steering {
	g.t.Helper()
	s, err := Steer(g.listeners, cpus, mode)
	if mode == modeExtended && errors.Is(err, unix.EPERM) {
		lacks(g.t, err)
	}
	must(g.t, err)
	g.t.Cleanup(func() { must(g.t, s.Close()) })
	return s
}

// connect dials from a thread on cpu, where loopback also receives the packets,
// and returns the loop that got the connection.
func (g *group) connect(cpu int) (loop int) {
	g.t.Helper()
	client, err := unix.Socket(g.family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(g.t, err)
	defer func() { _ = unix.Close(client) }()
	// A reset leaves no port waiting in TIME_WAIT.
	must(g.t, unix.SetsockoptLinger(client, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
	must(g.t, onOwnThread(func() error {
		var mask unix.CPUSet
		mask.Set(cpu)
		if err := unix.SchedSetaffinity(0, &mask); err != nil {
			return err
		}
		return unix.Connect(client, g.address)
	}))

	polls := make([]unix.PollFd, len(g.listeners))
	for i, fd := range g.listeners {
		polls[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll(polls, 30_000)
	}
	must(g.t, err)
	for loop, poll := range polls {
		if poll.Revents != 0 {
			server, _, err := unix.Accept4(g.listeners[loop], unix.SOCK_CLOEXEC)
			must(g.t, err)
			// The client goes first, so that its reset precedes any FIN.
			must(g.t, unix.Close(client))
			client = -1
			must(g.t, unix.Close(server))
			g.accepted[loop]++
			return loop
		}
	}
	g.t.Fatal("no listener got the connection")
	return 0
}

// onOwnThread runs f on a thread that ends with it, so f may alter the thread.
func onOwnThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

// usableCPUs returns n CPUs on which the test may run.
func usableCPUs(t testing.TB, n int) []int {
	t.Helper()
	var mask unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &mask))
	if mask.Count() < n {
		lacks(t, "too few CPUs")
	}
	var cpus []int
	for cpu := 0; len(cpus) < n; cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

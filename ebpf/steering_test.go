package ebpf

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// inEachMode runs a test on the real kernel, with both programs and both
// address families.
func inEachMode(t *testing.T, test func(t *testing.T, mode string, family int)) {
	for _, mode := range []string{modeExtended, modeClassic} {
		t.Run(mode+"/IPv4", func(t *testing.T) { test(t, mode, unix.AF_INET) })
		t.Run(mode+"/IPv6", func(t *testing.T) { test(t, mode, unix.AF_INET6) })
	}
}

func TestConnectionsReachTheLoopOfTheirCPU(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string, family int) {
		cpus := usableCPUs(t, 2)
		slices.Reverse(cpus) // so that a loop's number is not its CPU's
		g := listen(t, family, 2)
		s := g.steer(cpus, mode)
		if s.Mode() != mode || s.Fallback() != nil {
			t.Fatalf("mode %s, fallback %v", s.Mode(), s.Fallback())
		}
		// The longest runs that keep each loop within its slack.
		for i := range 200 {
			want := i / (2*slack + 1) % 2
			if got := g.connect(cpus[want]); got != want {
				t.Fatalf("connection %d reached loop %d, want %d; counts %v", i, got, want, g.accepted)
			}
			must(t, s.Balance(g.accepted))
		}
	})
}

func TestLoopsStayBalancedWhenOneCPUReceivesEverything(t *testing.T) {
	// A loop's CPU need not exist, as no packet has to arrive on it.
	for name, layout := range map[string]func(cpu int) []int{
		"single-queue NIC":       func(cpu int) []int { return []int{cpu + 1, cpu, cpu + 2, cpu + 3} },
		"CPU without a loop":     func(cpu int) []int { return []int{cpu + 1, cpu + 2, cpu + 3} },
		"loops share the CPU":    func(cpu int) []int { return []int{cpu, cpu, cpu, cpu} },
		"loops share their CPUs": func(cpu int) []int { return []int{cpu, cpu + 1, cpu, cpu + 1, cpu} },
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string, family int) {
				cpu := usableCPUs(t, 1)[0]
				checkBalancing(t, mode, family, layout(cpu), cpu)
			})
		})
	}
	t.Run("CPU beyond the last loop's", func(t *testing.T) {
		inEachMode(t, func(t *testing.T, mode string, family int) {
			cpus := usableCPUs(t, 2)
			checkBalancing(t, mode, family, []int{cpus[0], cpus[0], cpus[0]}, cpus[1])
		})
	})
}

func checkBalancing(t *testing.T, mode string, family int, cpus []int, from int) {
	const each = 40
	g := listen(t, family, len(cpus))
	s := g.steer(cpus, mode)
	for range each * len(cpus) {
		allowed := candidates(cpus, g.accepted, from)
		if loop := g.connect(from); !slices.Contains(allowed, loop) {
			t.Fatalf("loop %d got a connection meant for one of %v; counts %v", loop, allowed, g.accepted)
		}
		must(t, s.Balance(g.accepted))
	}
	if slices.Max(g.accepted) > each+slack+1 {
		t.Errorf("uneven loops: %v", g.accepted)
	}
}

func TestLoopGetsItsCPUBackWhenItsConnectionsClose(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string, family int) {
		cpu := usableCPUs(t, 1)[0]
		g := listen(t, family, 2)
		s := g.steer([]int{cpu, cpu + 1}, mode)
		for _, step := range []struct {
			connections []int
			want        int
		}{{[]int{100, 10}, 1}, {[]int{10, 10}, 0}, {[]int{0, 100}, 0}} {
			must(t, s.Balance(step.connections))
			for range 20 {
				if got := g.connect(cpu); got != step.want {
					t.Fatalf("%+v: got loop %d", step, got)
				}
			}
		}
	})
}

// A burst arrives before any loop can accept it and call Balance.
func TestBurstSpreadsOverEveryCandidate(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string, family int) {
		cpu := usableCPUs(t, 1)[0]
		for _, cpus := range [][]int{{cpu, cpu, cpu}, {cpu + 1, cpu + 2, cpu + 3}} {
			g := listen(t, family, len(cpus))
			g.steer(cpus, mode)
			for range 100 { // misses a loop once in 10^17 runs
				g.connect(cpu)
			}
			if slices.Min(g.accepted) == 0 {
				t.Errorf("CPUs %v: a loop got nothing: %v", cpus, g.accepted)
			}
		}
	})
}

func TestLargestBrokerIsSteered(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string, family int) {
		const loops = 256
		cpu := usableCPUs(t, 1)[0]
		apart, together := make([]int, loops), slices.Repeat([]int{cpu}, loops)
		for loop := range apart {
			apart[loop] = cpu + loops - 1 - loop
		}
		for _, cpus := range [][]int{apart, together} {
			g := listen(t, family, loops)
			g.steer(cpus, mode)
			for range 20 {
				if loop := g.connect(cpu); cpus[loop] != cpu {
					t.Fatalf("got loop %d, on CPU %d", loop, cpus[loop])
				}
			}
		}
	})
}

func TestAutoPrefersEBPF(t *testing.T) {
	listen(t, unix.AF_INET, 2).steer([]int{0, 1}, modeExtended) // skips without the privilege
	if s := listen(t, unix.AF_INET, 2).steer([]int{0, 1}, modeAuto); s.Mode() != modeExtended || s.Fallback() != nil {
		t.Errorf("mode %s, fallback %v", s.Mode(), s.Fallback())
	}
}

func TestAutoFallsBackToClassicWithoutPrivileges(t *testing.T) {
	cpu := usableCPUs(t, 1)[0]
	cpus := []int{cpu + 1, cpu}
	g := listen(t, unix.AF_INET, 2)
	var s *Steering
	var named error
	// Capabilities belong to a thread, so the rest of the process keeps its own.
	must(t, onOwnThread(func() (err error) {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		_, named = Steer(g.listeners, cpus, modeExtended)
		if s, err = Steer(g.listeners, cpus, modeAuto); err != nil {
			return err
		}
		return s.Balance([]int{0, 100})
	}))
	if !errors.Is(named, unix.EPERM) || !strings.Contains(named.Error(), "CAP_BPF") {
		t.Errorf("asking for ebpf by name: %v", named)
	}
	if s.Mode() != modeClassic || !errors.Is(s.Fallback(), unix.EPERM) {
		t.Fatalf("mode %s, fallback %v", s.Mode(), s.Fallback())
	}
	for range 20 {
		if loop := g.connect(cpu); loop != 0 {
			t.Fatal("the crowded loop got a connection")
		}
	}
}

func TestAutoFallsBackToTheHashWhenNoProgramAttaches(t *testing.T) {
	needsPrograms(t)
	notSockets := []int{-1, -1}
	s, err := Steer(notSockets, []int{0, 1}, modeAuto)
	must(t, err)
	if s.Mode() != modeHash || !errors.Is(s.Fallback(), unix.EBADF) {
		t.Errorf("mode %s, fallback %v", s.Mode(), s.Fallback())
	}
	must(t, s.Balance([]int{100, 0}))
	if _, err := Steer(notSockets, []int{0, 1}, modeClassic); !errors.Is(err, unix.EBADF) {
		t.Errorf("asking for cbpf by name: %v", err)
	}
}

func TestHashIgnoresTheCPU(t *testing.T) {
	cpu := usableCPUs(t, 1)[0]
	g := listen(t, unix.AF_INET, 2)
	s := g.steer([]int{cpu, cpu + 1}, modeHash)
	for range 64 {
		g.connect(cpu)
	}
	if s.Mode() != modeHash || s.Fallback() != nil || slices.Min(g.accepted) == 0 {
		t.Errorf("mode %s, fallback %v, counts %v", s.Mode(), s.Fallback(), g.accepted)
	}
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	g := listen(t, unix.AF_INET, 2)
	must(t, g.steer([]int{0, 1}, modeExtended).Close())
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, fd := range descriptors {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(target, "anon_inode:bpf") {
			t.Errorf("descriptor %s is still %s", fd.Name(), target)
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	g := listen(t, unix.AF_INET, 2)
	for _, cpus := range [][]int{nil, {0}, {0, -1}} {
		if _, err := Steer(g.listeners, cpus, modeAuto); err == nil {
			t.Errorf("CPUs %v were accepted", cpus)
		}
	}
	if _, err := Steer(g.listeners, []int{0, 1}, "fast"); err == nil {
		t.Error("an unknown mode was accepted")
	}
	s := g.steer([]int{0, 1}, modeClassic)
	for _, connections := range [][]int{nil, {1}, {1, -1}} {
		if s.Balance(connections) == nil {
			t.Errorf("counts %v were accepted", connections)
		}
	}
}

func BenchmarkSteer(b *testing.B) {
	for _, mode := range []string{modeExtended, modeClassic} {
		b.Run(mode, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				g := listen(b, unix.AF_INET, 2)
				b.StartTimer()
				g.steer([]int{0, 1}, mode)
			}
		})
	}
}

func BenchmarkBalanceChanged(b *testing.B) {
	for _, mode := range []string{modeExtended, modeClassic} {
		b.Run(mode, func(b *testing.B) {
			s := listen(b, unix.AF_INET, 2).steer([]int{0, 1}, mode)
			connections := []int{100, 0}
			for b.Loop() {
				slices.Reverse(connections)
				must(b, s.Balance(connections))
			}
		})
	}
}

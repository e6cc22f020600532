package bench

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// A Machine is where the generator ran. What the kernel does not tell is empty.
type Machine struct {
	CPU      string `json:"cpu,omitempty"`
	CPUs     int    `json:"cpus"` // online, whichever of them the generator may use
	Governor string `json:"governor,omitempty"`
	Memory   uint64 `json:"memory_bytes"`
	Kernel   string `json:"kernel"`
	Arch     string `json:"arch"`
	// Go and Version are those of the generator.
	Go      string `json:"go"`
	Version string `json:"version,omitempty"`
}

func thisMachine() Machine {
	m := Machine{Arch: runtime.GOARCH, Go: runtime.Version()}
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(cpus)) {
		switch key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) {
		case "processor":
			m.CPUs++
		case "model name":
			m.CPU = strings.TrimSpace(value)
		}
	}
	governor, _ := os.ReadFile("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor")
	m.Governor = strings.TrimSpace(string(governor))
	var system unix.Utsname
	var memory unix.Sysinfo_t
	if unix.Uname(&system) == nil && unix.Sysinfo(&memory) == nil {
		m.Kernel, m.Memory = unix.ByteSliceToString(system.Release[:]), memory.Totalram*uint64(memory.Unit)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		m.Version = build.Main.Version
	}
	return m
}

// String describes the hardware and the kernel.
func (m Machine) String() string {
	return fmt.Sprintf("%d × %s, %.0f GiB, Linux %s", m.CPUs, strings.TrimSpace(m.CPU+" "+m.Arch), float64(m.Memory)/(1<<30), m.Kernel)
}

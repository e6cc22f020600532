package tuning

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
)

// slowestWake, in microseconds, is about what a message takes through a waking loop anyway.
const slowestWake = 20

func (in *inspection) loopCPUs() []int { return distinct(in.plan.CPUs) }

func serveWith(setting string, value any) string {
	return command("lepus", "serve", "--set", fmt.Sprintf("%s=%v", setting, value))
}

func (in *inspection) checkLoops() {
	f := in.note("Loops", "%d, on CPUs %s: %s", len(in.plan.CPUs), formatCPUs(in.plan.CPUs), in.plan.Reason)
	if len(in.plan.CPUs) > len(in.allowed) {
		f.fault("Loops that share a CPU wait for each other's time slices.", serveWith("tuning.cores", "auto"))
	}
}

func (in *inspection) checkSiblings() {
	cpus := in.loopCPUs()
	cores := len(placesOf(cpus, in.core))
	if f := in.note("SMT", "the loops have %s on %s", count(len(cpus), "CPU"), count(cores, "physical core")); cores < len(cpus) {
		f.fault("A busy or spinning loop slows the one on its sibling thread. Fewer loops trade throughput for latency.", serveWith("tuning.cores", cores))
	}
}

func (in *inspection) checkNodes() {
	nodes := placesOf(in.plan.CPUs, in.node)
	f := in.note("NUMA", "the loops are on node %s", formatCPUs(nodes))
	best := nodes[0]
	for _, dir := range in.interfaces() {
		if node, ok := in.number(dir + "/device/numa_node"); ok && slices.Contains(placesOf(in.allowed, in.node), node) {
			f.State += fmt.Sprintf(", and %s is on node %d", path.Base(dir), node)
			best = node
			break
		}
	}
	if len(nodes) > 1 || nodes[0] != best {
		local := slices.DeleteFunc(slices.Clone(in.allowed), func(cpu int) bool { return in.node[cpu] != best })
		f.fault("A message that crosses nodes is read from remote memory.", command("taskset", "-c", formatCPUs(local), "lepus", "serve"))
	}
	const balancing = "kernel.numa_balancing"
	if on, _ := in.number(sysctlFile(balancing)); on != 0 && len(in.list("/sys/devices/system/node", "node")) > 1 {
		in.note("NUMA", "%s is on", balancing).fault("The kernel unmaps pages to learn who uses them, and the loops take the faults.", sysctl(balancing, 0))
	}
}

func (in *inspection) checkQuota() {
	q := in.quota
	if math.IsInf(q.limit, 1) {
		in.note("CPU quota", "none")
		return
	}
	if f := in.note("CPU quota", "%.4g CPUs, in %s", q.limit, q.dir); q.limit < float64(len(in.allowed)) {
		lift := write("max", q.dir+"/cpu.max")
		if q.v1 {
			lift = write(-1, q.dir+"/cpu.cfs_quota_us")
		}
		f.fault("A group that has spent its quota stops until the period ends. A set of CPUs limits it without stalls.",
			lift, command("taskset", "-c", formatCPUs(in.plan.CPUs), "lepus", "serve"))
	}
}

func (in *inspection) checkGovernor() {
	var governors, slow []string
	for _, cpu := range in.loopCPUs() {
		file := cpuDir(cpu) + "/cpufreq/scaling_governor"
		governor := in.text(file)
		if governor == "" {
			continue
		}
		if governors = append(governors, governor); governor != "performance" {
			slow = append(slow, file)
		}
	}
	f := in.note("Governor", "%s", cmp.Or(strings.Join(distinct(governors), ", "), "none: this kernel does not set the CPUs' frequency"))
	if len(slow) > 0 {
		f.fault("A CPU that has been idle runs slowly at first.", write("performance", slow...))
	}
}

func (in *inspection) checkIdleStates() {
	var deep []string
	worst := -1
	for _, cpu := range in.loopCPUs() {
		for _, state := range in.list(cpuDir(cpu)+"/cpuidle", "state") {
			if latency, ok := in.number(state + "/latency"); ok && in.text(state+"/disable") == "0" {
				if worst = max(worst, latency); latency > slowestWake {
					deep = append(deep, state+"/disable")
				}
			}
		}
	}
	if worst < 0 {
		in.note("Idle states", "none are listed")
	} else if f := in.note("Idle states", "the deepest takes %d µs to leave", worst); len(deep) > 0 {
		f.fault("The first message after a pause waits for the CPU to wake. Keeping it awake takes more power.", write(1, deep...))
	}
}

func (in *inspection) checkClock() {
	const dir = "/sys/devices/system/clocksource/clocksource0/"
	source := in.text(dir + "current_clocksource")
	if f := in.note("Clock", "%s", cmp.Or(source, "unknown")); source == "hpet" || source == "acpi_pm" {
		f.fault("Loops read the clock in every turn, and this one takes a system call and a device access.")
		if slices.Contains(strings.Fields(in.text(dir+"available_clocksource")), "tsc") {
			f.Fixes = []string{write("tsc", dir+"current_clocksource")}
		}
	}
}

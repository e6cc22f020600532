package tuning

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// usualBacklog is the kernel's own default for net.core.somaxconn since Linux 5.4.
const usualBacklog = 4096

// interfaces returns the directories of the network devices that are up.
func (in *inspection) interfaces() []string {
	return slices.DeleteFunc(in.list("/sys/class/net", ""), func(dir string) bool {
		return in.link(dir+"/device") == "" || in.text(dir+"/operstate") != "up"
	})
}

func (in *inspection) checkInterfaces() {
	cpus, dirs := in.loopCPUs(), in.interfaces()
	if len(dirs) == 0 {
		in.note("Queues", "no network device is visible, as in a container; run lepus tune on the host too")
	}
	for _, dir := range dirs {
		name, queues := path.Base(dir), len(in.list(dir+"/queues", "rx-"))
		if f := in.note("Queues", "%s has %s for %s", name, count(queues, "receive queue"), count(len(cpus), "CPU")); queues < len(cpus) {
			f.fault("Some loops get their packets from another CPU. ethtool -l shows how many queues the device can have.",
				command("ethtool", "-L", name, "combined", len(cpus)))
		}
		in.checkInterrupts(name, in.receiveInterrupts(name, path.Base(in.link(dir+"/device"))))
	}
}

// receiving matches what drivers call the interrupts of receive queues: eth0-TxRx-0,
// virtio2-input.0, mlx5_comp0@pci:0000:3b:00.0, eth0-fp-0, gve-ntfy-blk0@pci:0000:00:04.0.
var receiving = regexp.MustCompile(`(?i)rx|input|comp|-fp-|ntfy`)

// receiveInterrupts finds them in lines of "number: counts... chip name". A name holds the interface's or its device's.
func (in *inspection) receiveInterrupts(name, device string) (numbers []string) {
	mentions := func(text, word string) bool {
		before, after, found := strings.Cut("-"+text+"-", word)
		return found && strings.TrimRight(before, "-:@") != before && strings.TrimLeft(after, "-:@") != after
	}
	for line := range strings.Lines(in.text("/proc/interrupts")) {
		number, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		action := rest[strings.LastIndexByte(rest, ' ')+1:]
		if receiving.MatchString(action) && (mentions(action, name) || mentions(action, device)) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// checkInterrupts wants each on the CPU of a loop, and as many loops served as can be.
func (in *inspection) checkInterrupts(name string, numbers []string) {
	if len(numbers) == 0 {
		in.note("Interrupts", "those of %s were not recognised, and are not checked", name)
		return
	}
	cpus := in.loopCPUs()
	var targets []int
	var fixes []string
	for i, number := range numbers {
		dir := "/proc/irq/" + number
		on := parseCPUs(in.text(dir + "/effective_affinity_list"))
		if len(on) == 0 {
			on = parseCPUs(in.text(dir + "/smp_affinity_list"))
		}
		if targets = append(targets, on...); !slices.Equal(on, []int{cpus[i%len(cpus)]}) {
			fixes = append(fixes, write(cpus[i%len(cpus)], dir+"/smp_affinity_list"))
		}
	}
	if targets = distinct(targets); len(targets) == 0 {
		in.note("Interrupts", "the affinity of those of %s is hidden, and is not checked", name)
		return
	}
	f := in.note("Interrupts", "%s receives on CPUs %s", name, formatCPUs(targets))
	astray := slices.ContainsFunc(targets, func(cpu int) bool { return !slices.Contains(cpus, cpu) })
	if astray || len(targets) < min(len(numbers), len(cpus)) {
		f.fault("A packet that arrives on another CPU than its loop's has to cross over.", fixes...)
	}
	if slices.ContainsFunc(in.list("/proc", ""), func(dir string) bool { return in.text(dir+"/comm") == "irqbalance" }) {
		f.State += ", and irqbalance is running"
		f.fault("irqbalance moves interrupts away from the loops that their connections were steered to.",
			slices.Insert(fixes, 0, command("systemctl", "stop", "irqbalance"))...)
	}
}

// mayLoadBPF reports whether the process has a capability for it that counts, as one within a user namespace does not.
func (in *inspection) mayLoadBPF() bool {
	capabilities, _ := strconv.ParseUint(in.field(in.process+"/status", "CapEff:"), 16, 64)
	users := strings.Join(strings.Fields(in.text(in.process+"/uid_map")), " ")
	return capabilities&(1<<unix.CAP_BPF|1<<unix.CAP_SYS_ADMIN) != 0 && (users == "" || users == "0 0 4294967295")
}

func (in *inspection) checkSteering() {
	mode, may := in.settings.Steering, in.mayLoadBPF()
	f := in.note("BPF", "the process has CAP_BPF, and tuning.steering is %s", mode)
	if !may {
		f.State = "the process lacks CAP_BPF, and tuning.steering is " + mode
	}
	switch {
	case mode == "ebpf" && !may:
		f.fault("The broker will not start.", command("setcap", "cap_bpf+ep", in.link(in.process+"/exe")))
	case mode == "hash" && len(in.plan.CPUs) > 1:
		f.fault("Connections go to loops whatever their CPU and load.", serveWith("tuning.steering", "auto"))
	case mode == "auto" && !may:
		f.State += ": classic BPF steers to the same loops"
	}
}

func (in *inspection) checkSockets() {
	atLeast := func(key string, want int, cost string) {
		if have, ok := in.number(sysctlFile(key)); ok && want > 0 {
			if f := in.note("Sockets", "%s is %d", key, have); have < want {
				f.fault(fmt.Sprintf(cost, want), sysctl(key, want))
			}
		}
	}
	tcp := in.settings.TCP
	if tcp.Backlog == 0 {
		tcp.Backlog = usualBacklog
	}
	atLeast("net.core.somaxconn", tcp.Backlog, "In a burst of %d connections, some are dropped and try again a second later.")
	atLeast("net.core.wmem_max", tcp.SendBuffer, "It caps tcp_listen_options.sndbuf, which is %d.")
	atLeast("net.core.rmem_max", tcp.ReceiveBuffer, "It caps tcp_listen_options.recbuf, which is %d.")

	const slowStart = "net.ipv4.tcp_slow_start_after_idle"
	if on, ok := in.number(sysctlFile(slowStart)); ok {
		if f := in.note("Sockets", "%s is %d", slowStart, on); on != 0 {
			f.fault("A burst for a consumer that has been idle takes several round trips.", sysctl(slowStart, 0))
		}
	}
}

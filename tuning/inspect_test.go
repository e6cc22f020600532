package tuning

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"
)

// A machine is a host that a test makes up. A text that starts with "->" is a link.
type machine map[string]string

// tuned has two nodes of two cores of two threads, numbered as on a two-socket
// Intel host. The process has one thread of each core of node 0, and nothing costs it latency.
func tuned() machine {
	m := machine{
		"proc/self/task/1/status":               "Name:\tlepus\nCpus_allowed:\t05\nCpus_allowed_list:\t0,2",
		"proc/self/status":                      "CapPrm:\t0000000000000000\nCapEff:\t0000008000000000",
		"proc/self/uid_map":                     "         0          0 4294967295",
		"proc/self/limits":                      "Max processes  63 63 processes\nMax open files            1024                 524288               files",
		"proc/self/exe":                         "->/opt/my broker/lepus",
		"proc/self/cgroup":                      "0::/a",
		"proc/self/mountinfo":                   v2Mount + v1Mount,
		"proc/swaps":                            "Filename Type Size Used Priority",
		"proc/sys/vm/swappiness":                "60",
		"proc/sys/net/core/somaxconn":           "4096",
		"proc/sys/net/core/wmem_max":            "212992",
		"sys/devices/system/node/node0/cpulist": "0,2,4,6",
		"sys/devices/system/node/node1/cpulist": "1,3,5,7",
		"sys/class/net/lo/operstate":            "unknown",
		"sys/class/net/eth10/operstate":         "down",
		"sys/class/net/eth10/device":            "->../../../pci/0000:5e:00.0",
		"sys/pci/0000:3b:00.0/numa_node":        "0",
		"proc/irq/41/effective_affinity_list":   "0",
		"proc/irq/42/smp_affinity_list":         "2",
		"proc/interrupts": ` CPU0 CPU1
 40: 0 0 PCI-MSI 0-edge eth1
 41: 7 0 PCI-MSI 1-edge i40e-eth1-TxRx-0
 42: 0 9 PCI-MSI 2-edge mlx5_comp1@pci:0000:3b:00.0
 43: 0 9 PCI-MSI 2-edge eth10-TxRx-0
NMI: 0 0 Non-maskable interrupts`,
	}
	m.addInterface("eth1", 2)
	for cpu := range 8 {
		dir := cpuDir(cpu)[1:]
		m[dir+"/topology/thread_siblings_list"] = fmt.Sprintf("%d,%d", cpu%4, cpu%4+4)
		m[dir+"/cpufreq/scaling_governor"] = "performance"
		m[dir+"/cpuidle/state1/latency"], m[dir+"/cpuidle/state1/disable"] = "2", "0"
		m[dir+"/cpuidle/state2/latency"], m[dir+"/cpuidle/state2/disable"] = "133", "1"
	}
	return m
}

func (m machine) addInterface(name string, queues int) {
	dir := "sys/class/net/" + name
	m[dir+"/operstate"], m[dir+"/device"] = "up", "->../../../pci/0000:3b:00.0"
	for i := range queues {
		m[fmt.Sprintf("%s/queues/rx-%d/rps_cpus", dir, i)] = "0"
	}
}

func (m machine) files() fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range m {
		if target, ok := strings.CutPrefix(text, "->"); ok {
			root[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		} else {
			root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return root
}

func (m machine) host() Host {
	return Host{Root: m.files(), DataDir: "/data", TimeSync: func(string) (time.Duration, error) { return 300 * time.Microsecond, nil }}
}

// costs returns the subject and the commands of each finding with a cost.
func costs(t *testing.T, host Host, settings ...string) (found []string) {
	t.Helper()
	var given []Assignment
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		given = append(given, Assignment{Key: key, Value: value})
	}
	s, err := Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	report, err := Inspect(host, s)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range report {
		if f.Cost != "" {
			found = append(found, f.Subject+": "+strings.Join(f.Fixes, "; "))
		}
	}
	return found
}

func TestInspectionFindsEachCostAndNoOther(t *testing.T) {
	const cpus, mask, clock = "sys/devices/system/cpu/", "proc/self/task/1/status", "sys/devices/system/clocksource/clocksource0/"
	const huge, noRights = "sys/kernel/mm/transparent_hugepage/", "CapEff:\t0000000000000400"
	for name, c := range map[string]struct {
		changes  machine
		settings []string
		want     []string
	}{
		"tuned":           {},
		"too many loops":  {nil, []string{"tuning.cores=3"}, []string{"Loops: lepus serve --set tuning.cores=auto"}},
		"spare siblings":  {machine{mask: "Cpus_allowed_list:\t0-7"}, []string{"tuning.cores=2"}, nil},
		"shared core":     {machine{mask: "Cpus_allowed_list:\t0,4", "proc/irq/42/smp_affinity_list": "4"}, nil, []string{"SMT: lepus serve --set tuning.cores=1"}},
		"two nodes":       {machine{mask: "Cpus_allowed_list:\t0-1,4", "proc/irq/42/smp_affinity_list": "1"}, []string{"tuning.cores=2"}, []string{"NUMA: taskset -c 0,4 lepus serve"}},
		"remote device":   {machine{mask: "Cpus_allowed_list:\t0-7", "sys/pci/0000:3b:00.0/numa_node": "1"}, []string{"tuning.cores=2"}, []string{"NUMA: taskset -c 1,3,5,7 lepus serve"}},
		"device nowhere":  {machine{"sys/pci/0000:3b:00.0/numa_node": "-1"}, nil, nil},
		"page migration":  {machine{"proc/sys/kernel/numa_balancing": "1"}, nil, []string{"NUMA: sysctl -w kernel.numa_balancing=0"}},
		"ample quota":     {machine{"cg/a/cpu.max": "200000 100000"}, nil, nil},
		"quota, v2":       {machine{"cg/cpu.max": "150000 100000"}, nil, []string{"CPU quota: echo max > /cg/cpu.max; taskset -c 0,2 lepus serve"}},
		"quota, v1":       {machine{"proc/self/cgroup": "2:cpu:/a b", "cpu/a b/cpu.cfs_quota_us": "150000", "cpu/a b/cpu.cfs_period_us": "100000"}, nil, []string{"CPU quota: echo -1 > '/cpu/a b/cpu.cfs_quota_us'; taskset -c 0,2 lepus serve"}},
		"governor":        {machine{cpus + "cpu2/cpufreq/scaling_governor": "powersave", cpus + "cpu1/cpufreq/scaling_governor": "powersave"}, nil, []string{"Governor: echo performance > /" + cpus + "cpu2/cpufreq/scaling_governor"}},
		"deep sleep":      {machine{cpus + "cpu0/cpuidle/state2/disable": "0", cpus + "cpu2/cpuidle/state2/disable": "0"}, nil, []string{"Idle states: echo 1 | tee /" + cpus + "cpu0/cpuidle/state2/disable /" + cpus + "cpu2/cpuidle/state2/disable"}},
		"slow clock":      {machine{clock + "current_clocksource": "hpet", clock + "available_clocksource": "tsc hpet"}, nil, []string{"Clock: echo tsc > /" + clock + "current_clocksource"}},
		"memory":          {machine{"cg/a/memory.max": "1000000000"}, []string{"total_memory_available_override_value=2GB"}, []string{"Memory: lepus serve --set total_memory_available_override_value=1000000000"}},
		"swap":            {machine{"proc/swaps": "Filename Type\n/swap file"}, nil, []string{"Swap: sysctl -w vm.swappiness=1"}},
		"huge pages":      {machine{huge + "enabled": "[always] never", huge + "defrag": "[always] defer"}, nil, []string{"Huge pages: echo defer+madvise > /" + huge + "defrag"}},
		"crossed queues":  {machine{"proc/irq/41/effective_affinity_list": "2", "proc/irq/42/smp_affinity_list": "0"}, nil, nil},
		"piled queues":    {machine{"proc/irq/42/smp_affinity_list": "0"}, nil, []string{"Interrupts: echo 2 > /proc/irq/42/smp_affinity_list"}},
		"stray queue":     {machine{"proc/irq/41/effective_affinity_list": "5"}, nil, []string{"Interrupts: echo 0 > /proc/irq/41/smp_affinity_list"}},
		"irqbalance":      {machine{"proc/77/comm": "irqbalance"}, nil, []string{"Interrupts: systemctl stop irqbalance"}},
		"classic BPF":     {machine{"proc/self/status": noRights}, nil, nil},
		"eBPF refused":    {machine{"proc/self/status": noRights}, []string{"tuning.steering=ebpf"}, []string{"BPF: setcap cap_bpf+ep '/opt/my broker/lepus'"}},
		"eBPF allowed":    {nil, []string{"tuning.steering=ebpf"}, nil},
		"user namespace":  {machine{"proc/self/uid_map": "0 1000 1"}, []string{"tuning.steering=ebpf"}, []string{"BPF: setcap cap_bpf+ep '/opt/my broker/lepus'"}},
		"no steering":     {nil, []string{"tuning.steering=hash"}, []string{"BPF: lepus serve --set tuning.steering=auto"}},
		"short backlog":   {machine{"proc/sys/net/core/somaxconn": "128"}, nil, []string{"Sockets: sysctl -w net.core.somaxconn=4096"}},
		"capped buffer":   {nil, []string{"tcp_listen_options.sndbuf=1000000"}, []string{"Sockets: sysctl -w net.core.wmem_max=1000000"}},
		"slow start":      {machine{"proc/sys/net/ipv4/tcp_slow_start_after_idle": "1"}, nil, []string{"Sockets: sysctl -w net.ipv4.tcp_slow_start_after_idle=0"}},
		"few files":       {machine{"proc/self/limits": "Max open files 1024 4096 files"}, nil, []string{"Open files: ulimit -n 65536"}},
		"very many files": {machine{"proc/sys/fs/nr_open": "1048576"}, []string{"connection_max=2000000"}, []string{"Open files: sysctl -w fs.nr_open=2001024; ulimit -n 2001024"}},
	} {
		m := tuned()
		maps.Copy(m, c.changes)
		if got := costs(t, m.host(), c.settings...); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestInspectionOfAnotherProcessUnitesItsThreads(t *testing.T) {
	m := tuned()
	m["proc/9/task/9/status"], m["proc/9/task/10/status"] = "Cpus_allowed_list:\t0", "Cpus_allowed_list:\t2"
	m["proc/9/limits"], m["proc/9/cgroup"], m["cg/b/cpu.max"] = "Max open files 1024 1024 files", "0::/b", "150000 100000"
	host := m.host()
	host.PID = 9
	want := []string{"CPU quota: echo max > /cg/b/cpu.max; taskset -c 0,2 lepus serve", "Open files: prlimit --pid 9 --nofile=65536"}
	if got := costs(t, host); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	host.PID = 8
	if _, err := Inspect(host, Settings{}); err == nil || !strings.Contains(err.Error(), "/proc/8") {
		t.Errorf("a process that does not exist gave %v", err)
	}
}

func TestOnlyASlowOrUnwritableDiskIsACost(t *testing.T) {
	host := machine{"proc/self/task/1/status": "Cpus_allowed_list:\t0-3"}.host() // and every other file is missing
	if got := costs(t, host); got != nil {
		t.Errorf("a fast disk gave %q", got)
	}
	for _, err := range []error{nil, errors.New("permission denied")} {
		host.TimeSync = func(string) (time.Duration, error) { return 9 * time.Millisecond, err }
		if got := costs(t, host); !slices.Equal(got, []string{"Sync: "}) {
			t.Errorf("got %q", got)
		}
		if got := costs(t, host, "store.sync=false"); got != nil {
			t.Errorf("without syncs, got %q", got)
		}
	}
}

func TestTimingSyncsLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	if took, err := TimeSync(filepath.Join(dir, "not", "yet")); err != nil || took <= 0 {
		t.Errorf("got %v, %v", took, err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestNamesFromTheHostStayText(t *testing.T) {
	m := tuned()
	m.addInterface("a;$(b)'\x1b", 1)
	report, err := Inspect(m.host(), Settings{})
	if text := report.String(); err != nil || strings.Contains(text, "\x1b") || !strings.Contains(text, `ethtool -L $'\x61\x3b\x24\x28\x62\x29\x27\x1b' combined 2`) {
		t.Errorf("got %v and\n%s", err, text)
	}

	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no shell to read the commands back")
	}
	for _, word := range []string{"", "eth0", "a b", "it's", `"$HOME"`, "`echo`", `\`, "*", "~", "a\nb", "é", "\xff'", "#", "a!b", "{a,b}"} {
		if out, err := exec.Command("bash", "-c", command("printf", "[%s]", word)).Output(); err != nil || string(out) != "["+word+"]" {
			t.Errorf("%q came back as %q, %v", word, out, err)
		}
	}
}

func TestLoopsPreferDistinctCoresAndThenOneNode(t *testing.T) {
	adjacent := machine{}
	for cpu := range 6 {
		adjacent[cpuDir(cpu)[1:]+"/topology/thread_siblings_list"] = fmt.Sprintf("%d-%d", cpu&^1, cpu|1)
	}
	for _, c := range []struct {
		machine    machine
		mask, want []int
	}{
		{tuned(), []int{0, 1, 2, 3, 4, 5, 6, 7}, []int{0, 2, 1, 3, 4, 6, 5, 7}},
		{adjacent, []int{0, 1, 2, 3, 4, 5}, []int{0, 2, 4, 1, 3, 5}},
		{adjacent, []int{1, 2, 3, 5}, []int{1, 2, 5, 3}},
		{machine{}, []int{1, 2, 3}, []int{1, 2, 3}},
	} {
		if got := readTopology(sysfs{c.machine.files()}, c.mask).preferred(c.mask); !slices.Equal(got, c.want) {
			t.Errorf("%v gave %v, want %v", c.mask, got, c.want)
		}
	}
}

func TestCPUListsSurviveARoundTrip(t *testing.T) {
	if got := formatCPUs([]int{8, 0, 1, 2, 2, 10, 11}); got != "0-2,8,10-11" {
		t.Errorf("got %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		cpus := rapid.SliceOf(rapid.IntRange(0, 40)).Draw(t, "cpus")
		if got := parseCPUs(formatCPUs(cpus)); !slices.Equal(got, distinct(cpus)) {
			t.Fatalf("got %v", got)
		}
	})
}

// FuzzInspect replaces one file of a host.
func FuzzInspect(f *testing.F) {
	names := slices.Sorted(maps.Keys(tuned()))
	f.Add(uint(0), "41: 7 eth1-rx\n\x1b: eth1-rx")
	f.Add(uint(8), "Cpus_allowed_list: 3-1,9999")
	f.Fuzz(func(t *testing.T, file uint, text string) {
		m := tuned()
		m[names[file%uint(len(names))]] = strings.TrimLeft(text, "->") // a link to itself would never end
		report, _ := Inspect(m.host(), Settings{})
		for line := range strings.SplitSeq(report.String(), "\n") {
			if printable(line) != line {
				t.Fatalf("the report holds %q", line)
			}
		}
	})
}

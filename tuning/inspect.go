package tuning

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A Host is what [Inspect] looks at.
type Host struct {
	Root fs.FS // "/"
	// PID is the process whose CPUs, limits, rights and cgroup count, or 0 for this one.
	PID     int
	DataDir string
	// TimeSync is [TimeSync], unless the disk is a test's.
	TimeSync func(dir string) (time.Duration, error)
}

// A Finding is how one aspect of a host stands.
type Finding struct {
	Subject string
	State   string
	Cost    string   // empty if nothing is wrong
	Fixes   []string // shell commands, for root
}

// A Report is all that was found.
type Report []Finding

// An inspection is a host under examination, with the loops that would run there.
type inspection struct {
	Host
	sysfs
	topology
	settings Settings
	process  string // its directory in /proc
	allowed  []int
	quota    bound
	plan     Plan
	report   Report
}

// Inspect says what would cost a broker with these settings latency on a host. It changes nothing.
func Inspect(host Host, s Settings) (_ Report, err error) {
	in := &inspection{Host: host, sysfs: sysfs{host.Root}, settings: s, process: thisProcess}
	if host.PID != 0 {
		in.process = "/proc/" + strconv.Itoa(host.PID)
	}
	// Any one thread of a running broker may be a pinned loop.
	for _, thread := range in.list(in.process+"/task", "") {
		in.allowed = append(in.allowed, parseCPUs(in.field(thread+"/status", "Cpus_allowed_list:"))...)
	}
	if in.allowed = distinct(in.allowed); len(in.allowed) == 0 {
		return nil, fmt.Errorf("cannot read the process in %s", in.process)
	}
	if in.quota, err = tightest(host.Root, in.process, "cpu", cgroup.quota); err != nil {
		return nil, err
	}
	memory, err := tightest(host.Root, in.process, "memory", cgroup.memory)
	if err != nil {
		return nil, err
	}
	in.topology = readTopology(in.sysfs, in.allowed)
	in.plan = plan(s, in.preferred(in.allowed), in.quota.limit)

	in.checkLoops()
	in.checkSiblings()
	in.checkNodes()
	in.checkQuota()
	in.checkGovernor()
	in.checkIdleStates()
	in.checkClock()
	in.checkMemory(memory)
	in.checkInterfaces()
	in.checkSteering()
	in.checkSockets()
	in.checkFiles()
	in.checkSync()
	return in.report, nil
}

// note adds a finding, which the caller may fault before it adds the next.
func (in *inspection) note(subject, format string, args ...any) *Finding {
	in.report = append(in.report, Finding{Subject: subject, State: fmt.Sprintf(format, args...)})
	return &in.report[len(in.report)-1]
}

func (f *Finding) fault(cost string, fixes ...string) { f.Cost, f.Fixes = cost, fixes }

// String lays the report out for a terminal.
func (r Report) String() string {
	var b strings.Builder
	const layout = "%-5s %-12s %s\n"
	costs := 0
	for _, f := range r {
		if f.Cost == "" {
			fmt.Fprintf(&b, layout, "ok", f.Subject, printable(f.State))
			continue
		}
		costs++
		fmt.Fprintf(&b, layout, "COST", f.Subject, printable(f.State))
		fmt.Fprintf(&b, layout, "", "", printable(f.Cost))
		for _, fix := range f.Fixes {
			fmt.Fprintf(&b, layout, "", "", "  "+fix)
		}
	}
	fmt.Fprintf(&b, "\nFindings with a cost: %d of %d. Nothing was changed.\n", costs, len(r))
	return b.String()
}

// printable keeps a name from the host from moving the cursor or starting a line.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// command joins words into a line of which a shell makes the same words again.
func command(words ...any) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		switch word := fmt.Sprint(w); {
		case plainWord.MatchString(word):
			quoted[i] = word
		case printable(word) == word:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		default:
			quoted[i] = `$'\x` + strings.ReplaceAll(fmt.Sprintf("% x", word), " ", `\x`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// write returns the command that puts a value in some of the kernel's files.
func write(value any, files ...string) string {
	if len(files) == 1 {
		return command("echo", value) + " > " + command(files[0])
	}
	line := command("echo", value) + " | tee"
	for _, file := range files {
		line += " " + command(file)
	}
	return line
}

func sysctlFile(key string) string { return "/proc/sys/" + strings.ReplaceAll(key, ".", "/") }

func sysctl(key string, value int) string {
	return command("sysctl", "-w", fmt.Sprintf("%s=%d", key, value))
}

// count returns "1 loop" or "2 loops".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

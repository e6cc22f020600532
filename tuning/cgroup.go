package tuning

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroup is the group in which one controller governs the process.
type cgroup struct {
	controller string
	path       string // from the root of its hierarchy
	v1         bool
}

const thisProcess = "/proc/self"

// A bound is the limit of one controller, or +Inf, and the group that sets it.
type bound struct {
	limit float64
	dir   string
	v1    bool
}

// cpuQuota returns the process's quota in CPUs, or +Inf. root is "/".
func cpuQuota(root fs.FS) (float64, error) {
	b, err := tightest(root, thisProcess, "cpu", cgroup.quota)
	return b.limit, err
}

// memoryLimit returns the process's limit in bytes, or +Inf. root is "/".
func memoryLimit(root fs.FS) (float64, error) {
	b, err := tightest(root, thisProcess, "memory", cgroup.memory)
	return b.limit, err
}

// tightest returns the smallest limit of a process's cgroup and of the
// ancestors that this process can see.
func tightest(root fs.FS, process, controller string, read func(cgroup, fs.FS, string) (float64, error)) (bound, error) {
	membership, err := readVisible(root, process+"/cgroup")
	if err != nil {
		return bound{}, err
	}
	mounts, err := readVisible(root, thisProcess+"/mountinfo")
	if err != nil {
		return bound{}, err
	}
	group := findCgroup(membership, controller)
	least := bound{limit: math.Inf(1)}
	for _, dir := range group.directories(mounts) {
		limit, err := read(group, root, dir)
		if err != nil {
			return bound{}, err
		}
		if limit < least.limit {
			least = bound{limit, dir, group.v1}
		}
	}
	return least, nil
}

// findCgroup reads lines of "id:controllers:path". Where both versions are
// mounted, a controller that version 1 lists is absent from version 2.
func findCgroup(membership, controller string) cgroup {
	unified := cgroup{controller: controller}
	for line := range strings.SplitSeq(membership, "\n") {
		switch fields := strings.SplitN(line, ":", 3); {
		case len(fields) < 3:
		case lists(fields[1], controller):
			return cgroup{controller: controller, path: fields[2], v1: true}
		case fields[0] == "0":
			unified.path = fields[2]
		}
	}
	return unified
}

func lists(controllers, controller string) bool {
	return slices.Contains(strings.Split(controllers, ","), controller)
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// directories returns where the group and its ancestors are mounted. A line of
// mountinfo is "id parent device root point options... - type source options",
// and in a container root is often the container's own group.
func (g cgroup) directories(mountinfo string) []string {
	var dirs []string
	for line := range strings.SplitSeq(mountinfo, "\n") {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Split(before, " "), strings.Split(after, " ")
		if len(mount) < 5 || len(filesystem) < 3 {
			continue
		}
		if g.v1 && (filesystem[0] != "cgroup" || !lists(filesystem[2], g.controller)) || !g.v1 && filesystem[0] != "cgroup2" {
			continue
		}
		top, point := mountEscapes.Replace(mount[3]), mountEscapes.Replace(mount[4])
		below, inside := strings.CutPrefix(g.path+"/", strings.TrimSuffix(top, "/")+"/")
		if !inside || strings.HasPrefix(below, "../") {
			continue
		}
		dirs = append(dirs, point)
		for name := range strings.FieldsFuncSeq(below, func(r rune) bool { return r == '/' }) {
			point = path.Join(point, name)
			dirs = append(dirs, point)
		}
	}
	return dirs
}

// quota reads the limit of one directory: microseconds of CPU time, where
// "max" or -1 means no limit, and the period in which they may be spent.
func (g cgroup) quota(root fs.FS, dir string) (float64, error) {
	files := []string{"cpu.max"}
	if g.v1 {
		files = []string{"cpu.cfs_quota_us", "cpu.cfs_period_us"}
	}
	var fields []string
	for _, file := range files {
		text, err := readVisible(root, path.Join(dir, file))
		if err != nil {
			return 0, err
		}
		fields = append(fields, strings.Fields(text)...)
	}
	if len(fields) == 0 || fields[0] == "max" || fields[0] == "-1" {
		return math.Inf(1), nil
	}
	limit := strings.Join(fields, " ")
	var budget, period uint64
	if _, err := fmt.Sscanf(limit, "%d %d", &budget, &period); err != nil || budget == 0 || period == 0 {
		return 0, fmt.Errorf("%s: %q is not a quota and a period", dir, limit)
	}
	return float64(budget) / float64(period), nil
}

// memory reads the limit of one directory. Version 2 spells no limit "max",
// and version 1 as a number beyond any host's memory. A process above
// memory.high is not killed, but is throttled nearly to a halt.
func (g cgroup) memory(root fs.FS, dir string) (float64, error) {
	files := []string{"memory.max", "memory.high"}
	if g.v1 {
		files = []string{"memory.limit_in_bytes"}
	}
	least := math.Inf(1)
	for _, file := range files {
		text, err := readVisible(root, path.Join(dir, file))
		if err != nil {
			return 0, err
		}
		if text = strings.TrimSpace(text); text == "" || text == "max" {
			continue
		}
		limit, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%s: %q is not a number of bytes", path.Join(dir, file), text)
		}
		least = min(least, float64(limit))
	}
	return least, nil
}

// readVisible reads a file that a sandbox may hide, and that a group without
// the controller lacks. Either way the file counts as empty.
func readVisible(root fs.FS, name string) (string, error) {
	text, err := fs.ReadFile(root, strings.TrimPrefix(name, "/"))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return "", nil
	}
	return string(text), err
}

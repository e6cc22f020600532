package tuning

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// sysfs reads the kernel's files. Hosts and sandboxes differ in which they have,
// so one that cannot be read counts as empty.
type sysfs struct{ fs.FS }

func (s sysfs) text(name string) string {
	text, _ := readVisible(s.FS, name)
	return strings.TrimSpace(text)
}

func (s sysfs) number(name string) (n int, ok bool) {
	n, err := strconv.Atoi(s.text(name))
	return n, err == nil
}

// list returns the paths in a directory whose names start with a prefix.
func (s sysfs) list(dir, prefix string) (paths []string) {
	entries, _ := fs.ReadDir(s.FS, dir[1:])
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, path.Join(dir, entry.Name()))
		}
	}
	return paths
}

func (s sysfs) link(name string) string {
	target, _ := fs.ReadLink(s.FS, name[1:])
	return target
}

// field returns the rest of the line that starts with a label.
func (s sysfs) field(name, label string) string {
	_, rest, _ := strings.Cut("\n"+s.text(name), "\n"+label)
	rest, _, _ = strings.Cut(rest, "\n")
	return strings.TrimSpace(rest)
}

func cpuDir(cpu int) string { return "/sys/devices/system/cpu/cpu" + strconv.Itoa(cpu) }

// parseCPUs reads a list such as "0-3,8" and sorts it. A malformed one is empty.
func parseCPUs(list string) (cpus []int) {
	var listed [maxCPUs]bool
	for span := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if err1 != nil || err2 != nil || last < first || last >= maxCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			if !listed[cpu] {
				listed[cpu], cpus = true, append(cpus, int(cpu))
			}
		}
	}
	slices.Sort(cpus)
	return cpus
}

// formatCPUs is the reverse of parseCPUs.
func formatCPUs(cpus []int) string {
	var spans []string
	for cpus = distinct(cpus); len(cpus) > 0; {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		span := strconv.Itoa(cpus[0])
		if n > 1 {
			span = fmt.Sprintf("%d-%d", cpus[0], cpus[n-1])
		}
		spans, cpus = append(spans, span), cpus[n:]
	}
	return strings.Join(spans, ",")
}

func distinct[T cmp.Ordered](all []T) []T { return slices.Compact(slices.Sorted(slices.Values(all))) }

// A topology places CPUs. One that the kernel says nothing about is a core of its own on node 0.
type topology struct {
	core map[int]int // by CPU, the first CPU of its physical core
	node map[int]int // by CPU
}

func readTopology(root sysfs, cpus []int) topology {
	t := topology{map[int]int{}, map[int]int{}}
	for _, cpu := range cpus {
		t.core[cpu] = slices.Min(append(parseCPUs(root.text(cpuDir(cpu)+"/topology/thread_siblings_list")), cpu))
	}
	const nodes = "/sys/devices/system/node"
	for _, dir := range root.list(nodes, "node") {
		node, _ := strconv.Atoi(strings.TrimPrefix(dir, nodes+"/node"))
		for _, cpu := range parseCPUs(root.text(dir + "/cpulist")) {
			t.node[cpu] = node
		}
	}
	return t
}

// preferred orders CPUs as loops take them: one thread of every physical core
// before a second of any, since siblings share the execution units, and
// within that node by node, since loops pass messages through their caches.
func (t topology) preferred(cpus []int) []int {
	taken, thread := map[int]int{}, map[int]int{}
	for _, cpu := range cpus {
		thread[cpu] = taken[t.core[cpu]]
		taken[t.core[cpu]]++
	}
	return slices.SortedFunc(slices.Values(cpus), func(a, b int) int {
		return cmp.Or(thread[a]-thread[b], t.node[a]-t.node[b], a-b)
	})
}

// placesOf returns the distinct cores or nodes of some CPUs.
func placesOf(cpus []int, place map[int]int) []int {
	places := make([]int, len(cpus))
	for i, cpu := range cpus {
		places[i] = place[cpu]
	}
	return distinct(places)
}

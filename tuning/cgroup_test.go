package tuning

import (
	"math"
	"testing"
	"testing/fstest"
)

const (
	v2Mount = "30 1 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	v1Mount = "31 1 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n" +
		"32 1 0:28 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
)

// host is a file system with the process's two files and pairs of name and text.
func host(membership, mounts string, files ...string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(membership)}, "proc/self/mountinfo": {Data: []byte(mounts)}}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1] + "\n")}
	}
	return root
}

func TestQuotaIsTheSmallestOfTheGroupAndItsAncestors(t *testing.T) {
	unlimited := math.Inf(1)
	for name, c := range map[string]struct {
		root fstest.MapFS
		want float64
	}{
		"no /proc":     {fstest.MapFS{}, unlimited},
		"v2 unlimited": {host("0::/a\n", v2Mount, "cg/a/cpu.max", "max 100000"), unlimited},
		"v2 container": {host("0::/\n", v2Mount, "cg/cpu.max", "150000 100000"), 1.5},
		"v2 ancestor": {host("0::/a/b:c/d\n", v2Mount,
			"cg/a/cpu.max", "400000 100000", "cg/a/b:c/cpu.max", "100000 50000", "cg/a/b:c/d/cpu.max", "300000 100000"), 2},
		"v2 group outside the namespace": {host("0::/../x\n", v2Mount, "cg/cpu.max", "100000 100000"), unlimited},
		"v1 beside v2": {host("3:cpuset:/other\n2:cpu,cpuacct:/a/b\n0::/\n", v2Mount+v1Mount,
			"cpu/a/cpu.cfs_quota_us", "50000", "cpu/a/cpu.cfs_period_us", "100000",
			"cpu/a/b/cpu.cfs_quota_us", "-1", "cpu/a/b/cpu.cfs_period_us", "100000"), 0.5},
		"v1 container mounted at its own group": {host("2:cpu:/pod/1\n", `9 1 0:2 /pod/1 /my\040cpu ro - cgroup cgroup rw,cpu`,
			"my cpu/cpu.cfs_quota_us", "300000", "my cpu/cpu.cfs_period_us", "100000"), 3},
		"mount of a group with a similar name": {host("0::/pod/12\n", "9 1 0:2 /pod/1 /cg ro - cgroup2 none rw",
			"cg/cpu.max", "100000 100000"), unlimited},
	} {
		if got, err := cpuQuota(c.root); err != nil || got != c.want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}

func TestMalformedQuotaIsAnError(t *testing.T) {
	for _, limit := range []string{"lots", "100000", "100000 0"} {
		if got, err := cpuQuota(host("0::/\n", v2Mount, "cg/cpu.max", limit)); err == nil {
			t.Errorf("%q gave %v", limit, got)
		}
	}
}

func FuzzQuota(f *testing.F) {
	f.Add("0::/a\n", v2Mount, "150000 100000")
	f.Add("2:cpu:/\n", v1Mount, "50000")
	f.Fuzz(func(t *testing.T, membership, mounts, limit string) {
		root := host(membership, mounts, "cg/a/cpu.max", limit, "cpu/cpu.cfs_quota_us", limit, "cpu/cpu.cfs_period_us", "100000")
		if quota, err := cpuQuota(root); err == nil && len(plan(Settings{}, []int{0, 1}, quota).CPUs) == 0 {
			t.Fatalf("a quota of %v leaves no loop", quota)
		}
	})
}

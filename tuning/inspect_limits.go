package tuning

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// usualFiles is enough descriptors where connection_max names no number.
	usualFiles = 65536
	// ownFiles is allowed for the store, the pollers and management, beside connections.
	ownFiles = 1024
	// slowSync is several times what a local SSD takes.
	slowSync = 2 * time.Millisecond
)

func (in *inspection) checkMemory(limit bound) {
	if math.IsInf(limit.limit, 1) || limit.limit >= maxBytes { // as version 1 spells no limit
		in.note("Memory", "no cgroup limits it")
	} else if f := in.note("Memory", "%.0f MiB, in %s", limit.limit/(1<<20), limit.dir); float64(in.settings.TotalMemory) > limit.limit {
		f.fault("total_memory_available_override_value is above that, so the kernel may stop the broker before it blocks publishers.",
			serveWith("total_memory_available_override_value", int64(limit.limit)))
	}

	const swappiness = "vm.swappiness"
	devices := strings.Count(in.text("/proc/swaps"), "\n") // below a heading
	if level, _ := in.number(sysctlFile(swappiness)); devices > 0 && level > 1 {
		in.note("Swap", "it is on, and %s is %d", swappiness, level).fault("A loop that touches a swapped page waits for the disk.", sysctl(swappiness, 1))
	}

	const huge = "/sys/kernel/mm/transparent_hugepage/"
	if strings.Contains(in.text(huge+"enabled"), "[always]") && strings.Contains(in.text(huge+"defrag"), "[always]") {
		in.note("Huge pages", "always used, and compacted on demand").fault("A page fault can stall a loop for milliseconds.", write("defer+madvise", huge+"defrag"))
	}
}

// checkFiles goes by the hard limit, to which Go's runtime raises the soft one.
func (in *inspection) checkFiles() {
	var soft, hard int
	if _, err := fmt.Sscan(in.field(in.process+"/limits", "Max open files"), &soft, &hard); err != nil {
		in.note("Open files", "the limit is hidden, and is not checked")
		return
	}
	want := usualFiles
	if in.settings.ConnectionMax > 0 {
		want = in.settings.ConnectionMax + ownFiles
	}
	f := in.note("Open files", "at most %d", hard)
	if hard >= want {
		return
	}
	raise := command("ulimit", "-n", want)
	if in.PID != 0 {
		raise = command("prlimit", "--pid", in.PID, fmt.Sprintf("--nofile=%d", want))
	}
	f.fault("Connections beyond that wait until others close. Under systemd, set LimitNOFILE.", raise)
	if most, ok := in.number(sysctlFile("fs.nr_open")); ok && most < want {
		f.Fixes = slices.Insert(f.Fixes, 0, sysctl("fs.nr_open", want))
	}
}

func (in *inspection) checkSync() {
	if !in.settings.StoreSync {
		in.note("Sync", "store.sync is false, so no confirm waits for the disk")
		return
	}
	took, err := in.TimeSync(in.DataDir)
	if err != nil {
		in.note("Sync", "not measured: %v", err).fault("Run lepus tune as the broker's user, or name another --data-dir.")
	} else if f := in.note("Sync", "fdatasync takes %v for %s", took.Round(time.Microsecond), in.DataDir); took > slowSync {
		f.fault("Each confirm of a persistent message waits that long. Put the data directory on a local SSD.")
	}
}

// TimeSync returns the median time to overwrite a page and sync it, as a log
// does, in a directory or the nearest one above it that exists. The file
// loses its name before it is written.
func TimeSync(dir string) (time.Duration, error) {
	const mostSyncs, mostTime = 101, time.Second
	file, err := os.CreateTemp(dir, ".tune-")
	if above := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && above != dir {
		return TimeSync(above)
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return 0, err
	}
	var times []time.Duration
	page := make([]byte, 4096)
	for began := time.Now(); len(times) < mostSyncs && (len(times) == 0 || time.Since(began) < mostTime); {
		start := time.Now()
		if _, err := file.WriteAt(page, 0); err != nil {
			return 0, err
		}
		if err := unix.Fdatasync(int(file.Fd())); err != nil {
			return 0, os.NewSyscallError("fdatasync", err)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

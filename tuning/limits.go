package tuning

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// maxAutoBudget is enough to absorb bursts; a larger backlog gains little from memory.
const maxAutoBudget = 64 << 20

// An Amount is a number of bytes, given outright or as a multiple of the total
// memory. At most one field is set.
type Amount struct {
	Absolute int64
	Relative float64
}

func (a Amount) of(totalMemory int64) int64 {
	return a.Absolute + int64(min(a.Relative*float64(totalMemory), maxBytes))
}

// Limits are the bounds on a broker's memory and disk, in bytes.
type Limits struct {
	TotalMemory     int64 // what the process may use
	MemoryWatermark int64 // publishers are blocked above it, so 0 blocks them all
	MemoryBudget    int64 // of messages in memory, before queues page to disk; positive
	DiskFree        int64 // publishers are blocked below it
}

// PlanLimits resolves the settings against the total memory: the host's, or
// the limit of the process's cgroup if that is smaller, unless the settings
// give it.
func PlanLimits(s Settings) (Limits, error) {
	if s.TotalMemory > 0 {
		return limitsWithin(s, s.TotalMemory)
	}
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return Limits{}, fmt.Errorf("read the host's memory size: %w", err)
	}
	limit, err := memoryLimit(os.DirFS("/"))
	if err != nil {
		return Limits{}, fmt.Errorf("read the cgroup's memory limit: %w", err)
	}
	return limitsWithin(s, int64(min(limit, float64(host.Totalram)*float64(host.Unit))))
}

func limitsWithin(s Settings, total int64) (Limits, error) {
	l := Limits{
		TotalMemory:     total,
		MemoryWatermark: min(s.MemoryWatermark.of(total), total),
		MemoryBudget:    s.MemoryBudget,
		DiskFree:        s.DiskFreeLimit.of(total),
	}
	// A watermark of 0 stops publishers and says nothing about the room for
	// the messages that consumers go on draining.
	room, name := cmp.Or(l.MemoryWatermark, total), "the memory watermark"
	if l.MemoryWatermark == 0 {
		name = "the total memory"
	}
	switch {
	case l.MemoryBudget == 0:
		l.MemoryBudget = max(min(maxAutoBudget, room/4), 1)
	case l.MemoryBudget > room/2:
		return Limits{}, fmt.Errorf("store.memory_budget is %d bytes, which is more than half of %s (%d bytes)", l.MemoryBudget, name, room)
	}
	return l, nil
}

package bench

import (
	"fmt"
	"os"
	"strings"
)

// A memoryWatch finds the most memory that a process had resident during a run.
//
// The kernel's high-water mark is exact, but covers the life of the process.
// So it counts only once it has risen, and until then samples stand in for it.
type memoryWatch struct {
	pid        int // 0 watches nothing
	markBefore int64
	peak       int64 // bytes
}

func (m *memoryWatch) sample() error {
	if m.pid == 0 {
		return nil
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.pid))
	if err != nil {
		return err
	}
	return m.note(string(status))
}

// note takes the text of /proc/PID/status.
func (m *memoryWatch) note(status string) error {
	var resident, mark int64
	for name, kib := range map[string]*int64{"VmRSS": &resident, "VmHWM": &mark} {
		_, value, _ := strings.Cut(status, "\n"+name+":")
		if _, err := fmt.Sscanf(value, "%d kB", kib); err != nil {
			return fmt.Errorf("process %d has no %s: %w", m.pid, name, err)
		}
	}
	if m.markBefore == 0 {
		m.markBefore = mark
	} else if mark > m.markBefore {
		resident = mark
	}
	m.peak = max(m.peak, resident<<10)
	return nil
}

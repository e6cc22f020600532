package tuning

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Since Linux 6.12 a thread may ask for a shorter time slice. It then gets no
	// more of the CPU, but gets it sooner when it wakes. Older kernels ignore that.
	promptSlice = 200 * time.Microsecond
	// bulkNice leaves bulk work a tenth of a CPU that a loop also wants.
	bulkNice = 10
)

// Hasten has the calling thread, which is locked as for [PinThread], scheduled
// promptly. It is a hint, which a sandbox may refuse.
func Hasten() { reschedule(func(attr *unix.SchedAttr) { attr.Runtime = uint64(promptSlice) }) }

// Yield locks the calling goroutine to a thread, for good, that gives way to the
// loops. It is a hint too.
func Yield() {
	runtime.LockOSThread()
	reschedule(func(attr *unix.SchedAttr) { attr.Nice = min(attr.Nice+bulkNice, 19) })
}

// reschedule leaves alone a thread that an operator has given another policy.
func reschedule(change func(*unix.SchedAttr)) {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		change(attr)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

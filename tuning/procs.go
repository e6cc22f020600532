package tuning

import (
	"runtime"
	"sync"
)

// reserved is global because GOMAXPROCS is.
var reserved struct {
	sync.Mutex
	loops    int // of all brokers in the process
	original int // GOMAXPROCS before the first of them
}

// ReserveProcs keeps GOMAXPROCS above the number of loops in the process until
// release is called. A busy loop holds its P, so without a spare one every
// other goroutine would wait for preemption. Calling release again does nothing.
func ReserveProcs(loops int) (release func()) {
	addLoops(loops)
	return sync.OnceFunc(func() { addLoops(-loops) })
}

func addLoops(loops int) {
	reserved.Lock()
	defer reserved.Unlock()
	if reserved.loops == 0 {
		reserved.original = runtime.GOMAXPROCS(0)
	}
	if reserved.loops += loops; reserved.loops > 0 {
		runtime.GOMAXPROCS(max(reserved.original, reserved.loops+1))
		return
	}
	// Setting a number stops the runtime from following the cgroup's quota,
	// so prefer its default whenever that is what the process had.
	runtime.SetDefaultGOMAXPROCS()
	if runtime.GOMAXPROCS(0) != reserved.original {
		runtime.GOMAXPROCS(reserved.original)
	}
}

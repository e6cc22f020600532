package bench

import (
	"errors"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls of the spinning loop never block, so they bypass the scheduler.
// Told of them, Go's monitor thread takes the P away during a long write and
// wakes other threads, on the CPU that the generator is timing with.

// transfer is sendto or recvfrom, with a buffer that is not empty.
func transfer(call uintptr, fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// pollNow returns the events that are ready, without waiting.
func pollNow(epoll int, events []unix.EpollEvent) ([]unix.EpollEvent, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return nil, fmt.Errorf("epoll_pwait: %w", errno)
	}
	return events[:n], nil
}

// pollAwhile sleeps until an event is ready, or for a tenth of a second.
func pollAwhile(epoll int, events []unix.EpollEvent) ([]unix.EpollEvent, error) {
	n, err := unix.EpollWait(epoll, events, 100)
	if errors.Is(err, unix.EINTR) {
		return nil, nil
	}
	return events[:max(n, 0)], err
}

// yield lets a broker that shares this CPU run. On a CPU of its own it returns at once.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// anyCPU leaves the choice to the kernel.
const anyCPU = -1

// onCPU runs f on that CPU, then gives the thread its affinity back.
func onCPU(cpu int, f func() error) error {
	if cpu == anyCPU {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, only unix.CPUSet
	if cpu >= 0 {
		only.Set(cpu)
	}
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return err
	}
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return fmt.Errorf("cannot run on CPU %d: %w", cpu, err)
	}
	return errors.Join(f(), unix.SchedSetaffinity(0, &before))
}

// processTime returns the CPU time that all threads of a process have used, and 0
// for process 0. The clock is that of clock_getcpuclockid(3); it holds the total
// that /proc/PID/stat rounds to 10 ms.
func processTime(pid int) (time.Duration, error) {
	if pid == 0 {
		return 0, nil
	}
	const schedulerClock, mostPIDs = 2, 1 << 22
	var t unix.Timespec
	if pid < 0 || pid > mostPIDs || unix.ClockGettime(^int32(pid)<<3|schedulerClock, &t) != nil {
		return 0, fmt.Errorf("there is no process %d", pid)
	}
	return time.Duration(t.Nano()), nil
}

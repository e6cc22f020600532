package loop

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls in this file never block, so they do not tell the scheduler. If they
// did, it would take the thread's P away in the midst of a large copy and wake
// another thread for it, on a core that the loop is using.

func rawCall(trap uintptr, fd int, p unsafe.Pointer, n int) (int, unix.Errno) {
	for {
		done, _, errno := unix.RawSyscall(trap, uintptr(fd), uintptr(p), uintptr(n))
		if errno == 0 {
			return int(done), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func read(fd int, b []byte) (int, unix.Errno) {
	return rawCall(unix.SYS_READ, fd, unsafe.Pointer(&b[0]), len(b))
}

func writev(fd int, iovecs []unix.Iovec) (int, unix.Errno) {
	return rawCall(unix.SYS_WRITEV, fd, unsafe.Pointer(&iovecs[0]), len(iovecs))
}

// isReadable may say no because of a signal.
func isReadable(fd int) bool {
	asked, atOnce := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&asked)), 1, uintptr(unsafe.Pointer(&atOnce)), 0, 0, 0)
	return errno == 0 && ready == 1
}

// drainCounter resets an eventfd or a timerfd. The only failure is that it was zero.
func drainCounter(fd int) {
	var count uint64
	_, _ = rawCall(unix.SYS_READ, fd, unsafe.Pointer(&count), 8)
}

// ringBell makes an eventfd readable. The only failure is that it is so already.
func ringBell(fd int) {
	count := uint64(1)
	_, _ = rawCall(unix.SYS_WRITE, fd, unsafe.Pointer(&count), 8)
}

// giveWay lets any other thread that wants this CPU have it.
func giveWay() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

package loop

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls in this file never block, so they do not tell the scheduler. If they
// did, it would take the thread's P away in the midst of a large copy and wake
// another thread for it, on a core that the loop is using.

func rawCall(trap uintptr, fd int, p unsafe.Pointer, n int, flags uintptr) (int, unix.Errno) {
	for {
		done, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(p), uintptr(n), flags, 0, 0)
		if errno == 0 {
			return int(done), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// read and writev take a socket. Its own calls are quicker than read(2) and writev(2), which pass through the file layer.
func read(fd int, b []byte) (int, unix.Errno) {
	return rawCall(unix.SYS_RECVFROM, fd, unsafe.Pointer(&b[0]), len(b), 0)
}

func writev(fd int, iovecs []unix.Iovec) (int, unix.Errno) {
	if len(iovecs) == 1 {
		return rawCall(unix.SYS_SENDTO, fd, unsafe.Pointer(iovecs[0].Base), int(iovecs[0].Len), unix.MSG_NOSIGNAL)
	}
	return rawCall(unix.SYS_WRITEV, fd, unsafe.Pointer(&iovecs[0]), len(iovecs), 0)
}

func peek(fd int, b []byte) (int, unix.Errno) {
	return rawCall(unix.SYS_RECVFROM, fd, unsafe.Pointer(&b[0]), len(b), unix.MSG_PEEK)
}

// skip discards input, as tcp(7) has MSG_TRUNC do, and returns how much.
func skip(fd, n int) int {
	n, _ = rawCall(unix.SYS_RECVFROM, fd, nil, n, unix.MSG_TRUNC)
	return n
}

// accept is [unix.Accept4] less its call to getsockopt, which asks whether the protocol is L2TP.
// It leaves out the name of a client on a Unix socket.
func accept(listener int) (fd int, peer unix.Sockaddr, errno unix.Errno) {
	var raw unix.RawSockaddrInet6
	size := uint32(unsafe.Sizeof(raw))
	done, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener),
		uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	port := int(binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&raw.Port))[:]))
	switch raw.Family {
	case unix.AF_INET:
		peer = &unix.SockaddrInet4{Port: port, Addr: (*unix.RawSockaddrInet4)(unsafe.Pointer(&raw)).Addr}
	case unix.AF_INET6:
		peer = &unix.SockaddrInet6{Port: port, ZoneId: raw.Scope_id, Addr: raw.Addr}
	case unix.AF_UNIX:
		peer = &unix.SockaddrUnix{Name: "@"}
	}
	return int(done), peer, errno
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
	_, _ = rawCall(unix.SYS_READ, fd, unsafe.Pointer(&count), 8, 0)
}

// ringBell makes an eventfd readable. The only failure is that it is so already.
func ringBell(fd int) {
	count := uint64(1)
	_, _ = rawCall(unix.SYS_WRITE, fd, unsafe.Pointer(&count), 8, 0)
}

// giveWay lets any other thread that wants this CPU have it.
func giveWay() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

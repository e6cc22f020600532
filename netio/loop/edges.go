package loop

import (
	"os"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// edges watches the descriptors that must be edge-triggered, and is itself one
// level-triggered source of the poller.
//
// A loop falls asleep in the midst of a batch, unless the poller still has something to
// report. An edge that the poller had taken for the rest of that batch would not count,
// and would wait until something else woke the loop.
type edges struct {
	loop   *loop
	epoll  int
	events [64]unix.EpollEvent
}

func (e *edges) open(l *loop) (err error) {
	if e.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	e.loop, l.sources[e.epoll] = l, e
	return l.watch(e.epoll)
}

func (e *edges) watch(fd int, events uint32) error {
	event := unix.EpollEvent{Fd: int32(fd), Events: events | unix.EPOLLET}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(e.epoll, unix.EPOLL_CTL_ADD, fd, &event))
}

func (e *edges) unwatch(fd int) { _ = unix.EpollCtl(e.epoll, unix.EPOLL_CTL_DEL, fd, nil) }

func (e *edges) ready(netpoll.IOEvent) {
	n, _ := unix.EpollWait(e.epoll, e.events[:], 0) // what it leaves, the poller reports again
	for _, event := range e.events[:max(n, 0)] {
		e.loop.serve(int(event.Fd), event.Events)
	}
}

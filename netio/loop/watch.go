package loop

import (
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// interest is what the poller watches a connection for.
type interest uint8

const (
	watchNothing interest = iota
	watchInput
	watchBoth
	// watchPaused is edge-triggered, or a hang-up would be reported without end.
	watchPaused
)

func (c *Conn) watch(want interest) {
	if want == c.watched || c.closed {
		return
	}
	if want == watchPaused || c.watched == watchPaused {
		c.unwatch()
	}
	poller, fd := c.loop.poller, &netpoll.PollAttachment{FD: c.fd}
	var err error
	switch {
	case want == watchPaused:
		err = c.loop.edges.watch(c.fd, unix.EPOLLOUT|unix.EPOLLRDHUP)
	case c.watched == watchNothing && want == watchBoth:
		err = poller.AddReadWrite(fd, false)
	case c.watched == watchNothing:
		err = poller.AddRead(fd, false)
	case want == watchBoth:
		err = poller.ModReadWrite(fd, false)
	default:
		err = poller.ModRead(fd, false)
	}
	if c.watched = want; err != nil {
		c.finish(err)
	}
}

func (c *Conn) unwatch() {
	if c.watched == watchPaused {
		c.loop.edges.unwatch(c.fd)
	} else {
		_ = c.loop.poller.Delete(c.fd)
	}
	c.watched = watchNothing
}

// leave takes the connection's descriptors off its loop. Closing them would not: a child
// process that is being started may share them for a moment, and the client shares a bell.
func (c *Conn) leave() {
	c.unwatch()
	c.takePeeked()
	c.loop.speaker.forget(c)
	if delete(c.loop.sources, c.fd); c.shared != nil {
		c.loop.edges.unwatch(c.shared.Bell)
		delete(c.loop.sources, c.shared.Bell)
	}
}

func (c *Conn) watchActive() {
	if c.shared != nil {
		c.watch(watchInput)
		c.shared.watch()
	} else if c.blocked {
		c.watch(watchBoth)
	} else {
		c.watch(watchInput)
	}
}

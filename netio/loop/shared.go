package loop

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/shm/rings"
)

const (
	// mostMappings leaves Go's runtime most of the 65,530 that the kernel allows a process.
	mostMappings = 16384

	// quietTime without work makes a socket quiet, and has rings left to their bell.
	quietTime = int64(time.Millisecond)
	// So few rings cost a turn next to nothing, and are polled for longer.
	fewRings       = 8
	fewRingsLinger = int64(100 * time.Millisecond)
)

// shared is the transport of a connection through shared memory. Its socket
// carries no input, and is watched like any other for the client's leaving.
//
// While the connection is in use the loop polls its rings. Otherwise it rests:
// it has asked the client to ring the bell, and costs the loop nothing.
type shared struct {
	*rings.End
	conn      *Conn
	polled    bool // in polling.active
	listening bool // while it rests, input rings the bell
	activeAt  int64
	fault     error // the connection ends at its next read
}

// polling is the part of a loop that looks at rings.
type polling struct {
	active  []*shared
	eventAt int64 // when the poller last reported a source
}

// SharedBytes returns the memory that is mapped for connections. Any goroutine may call it.
func (g *Group) SharedBytes() int64 { return g.mappings.Load() * rings.MappingBytes }

// offerRings gives a new connection its rings or, failing that, closes its socket.
func (a *acceptor) offerRings(c *Conn) (ok bool) {
	g := a.loop.group
	// Rings cannot be paged out or consumed, so they must not be able to hold the alarm on.
	_, watermark := g.engine.Memory()
	most := min(max(watermark/4, g.engine.BudgetBytes)/rings.MappingBytes, mostMappings)
	var end *rings.End
	var err error
	if g.mappings.Add(1) > most {
		err = fmt.Errorf("the memory watermark leaves room for only %d shared-memory connections", most)
	} else if end, err = rings.Offer(c.fd); err == nil {
		c.shared = &shared{End: end, conn: c}
		return true
	}
	g.mappings.Add(-1)
	rings.Refuse(c.fd, err)
	_ = unix.Close(c.fd)
	const what = "a shared-memory connection was refused"
	if !errors.Is(err, unix.EPIPE) && a.loop.mayWarn(what) { // a health check hangs up at once
		g.log.Warn(what, "listener", a.listener.Addr.String(), "error", err)
	}
	return false
}

func (s *shared) start() {
	l := s.conn.loop
	l.sources[s.Bell] = s
	// Edge-triggered, since it is never read: see [rings.Offer].
	s.fault = l.edges.watch(s.Bell, unix.EPOLLIN)
	s.attend()
}

func (s *shared) close() {
	_ = unix.Close(s.Bell)
	s.Unmap()
	s.conn.loop.group.mappings.Add(-1)
}

// ready is the client's ringing of the bell.
func (s *shared) ready(netpoll.IOEvent) {
	s.attend()
	s.poll()
}

// attend notes that the connection is in use, and has the loop poll it.
func (s *shared) attend() {
	l := s.conn.loop
	if s.activeAt = l.shard.Now(); !s.polled {
		s.polled, l.rings.active = true, append(l.rings.active, s)
		s.WakeOnInput(false)
		s.WakeOnRoom(false)
	}
}

// watch takes the place of asking the poller for input again after a pause.
func (s *shared) watch() {
	if c := s.conn; !s.polled && !s.listening && !c.paused && !c.closed {
		s.attend()
	}
}

// events returns what the poller would report of a socket.
func (s *shared) events() (events netpoll.IOEvent) {
	if !s.conn.paused && (s.Readable() || s.fault != nil) {
		events |= unix.EPOLLIN
	}
	if s.conn.blocked && s.Writable() {
		events |= unix.EPOLLOUT
	}
	return events
}

func (s *shared) poll() (worked bool) {
	events := s.events()
	if events != 0 {
		s.attend()
		s.conn.ready(events)
	}
	return events != 0
}

// rest leaves the connection to its bell, unless work came before the client could know.
func (s *shared) rest() (rests bool) {
	s.listening = !s.conn.paused
	s.WakeOnInput(s.listening)
	s.WakeOnRoom(s.conn.blocked)
	s.polled = s.events() != 0
	return !s.polled
}

// receive is read for rings. They are empty only when it is the socket that is ready.
func (s *shared) receive(into []byte) (int, unix.Errno) {
	if s.fault == nil && !s.Readable() {
		// A client that leaves with wake-ups unread resets the socket.
		if n, errno := read(s.conn.fd, into[:1]); n > 0 {
			s.fault = errors.New("the client wrote to the socket, and not to the shared memory")
		} else if errno != 0 && errno != unix.ECONNRESET {
			return 0, errno
		}
	}
	// If the socket has ended, this finds what was written just before, or else the end.
	n := 0
	if s.fault == nil {
		n, s.fault = s.Read(into)
	}
	if s.fault != nil {
		s.conn.finish(s.fault)
		return 0, unix.EAGAIN
	}
	return n, 0
}

// send is writev for rings.
func (s *shared) send(iovecs []unix.Iovec) (sent int, errno unix.Errno) {
	for _, piece := range iovecs {
		n, err := s.Write(unsafe.Slice(piece.Base, piece.Len))
		if sent += n; n < int(piece.Len) {
			if s.attend(); err != nil {
				s.fault, errno = err, unix.EPROTO
			}
			break
		}
	}
	return sent, errno
}

// poll serves each active connection once, and rests those that have been quiet.
func (p *polling) poll(now int64) (worked bool) {
	for _, s := range p.active { // not those that are added meanwhile
		worked = !s.conn.closed && s.poll() || worked
	}
	if len(p.active) > fewRings {
		p.rest(now - quietTime)
	} else if len(p.active) > 0 {
		p.rest(now - fewRingsLinger)
	}
	return worked
}

// rest rests the connections that have had no work after a time, and reports whether none is left.
func (p *polling) rest(since int64) bool {
	p.active = slices.DeleteFunc(p.active, func(s *shared) bool { return s.conn.closed || s.activeAt <= since && s.rest() })
	return len(p.active) == 0
}

// Package loop runs the event loops: for each core one pinned thread, one gnet
// poller, one shard of the engine, and the connections that were steered there.
//
// Everything in a loop belongs to its thread. A [Handler] is called only there,
// and must never block. It starts after the PROXY header, the TLS handshake and the request
// for a WebSocket, and sees neither them nor the encryption and the framing.
package loop

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/tuning"
)

// A connection is read for readBytes in one turn, or for twice that if its input has taken less than
// a nanosecond for each byte. Such a turn is still short, and large messages need half the system calls.
const readBytes = queue.DeliveryTurnBytes / 2

// A loop polls rings, or its [speaker], for a spell between two calls to the poller. The long
// one delays a quiet socket no more than finding the loop asleep would.
const (
	longSpell  = int64(20 * time.Microsecond)
	shortSpell = int64(2 * time.Microsecond)
)

// A source is a descriptor that the poller watches.
type source interface {
	ready(events netpoll.IOEvent)
}

// A loop works in turns: it reads every socket that is ready, runs its shard,
// and then writes each connection's output in one call.
//
// gnet's poller does not say where a batch of events ends. So an awake loop
// leaves its bell, an eventfd, unread: the poller then reports it once in every
// batch, and that report is the end of a turn. When turns have found nothing
// to do for as long as the [spinner] allows, the loop reads the bell, and sleeps.
// Other threads wake it by ringing the bell.
type loop struct {
	group  *Group
	shard  *shard.Shard
	poller *netpoll.Poller
	epoll  int // the poller's
	edges  edges
	bell   int
	alarm  int   // a timerfd
	alarms int64 // when the alarm will ring, or zero

	sources     map[int]source
	connections atomic.Int64
	warnings    warnings
	handshakes  handshakes

	heldBytes, mostHeldBytes int // in its connections' buffers
	trimming                 clock.Timer

	input   []byte // shared by all connections: a handler takes what it needs at once
	buffers bufferPool
	iovecs  []unix.Iovec
	dirty   []*Conn // have output to flush
	resumed []*Conn // may have input that they were paused on
	peeked  *Conn   // its input of this turn is still in its socket
	rings   polling
	speaker speaker
	spinner spinner
	hurried bool // this turn's input is likely to be alone, so its answer comes before all else
	worked  bool // since the last turn ended
	halted  bool
}

func (l *loop) open() (err error) {
	if l.poller, err = netpoll.OpenPoller(); err != nil {
		return err
	}
	l.epoll = int(reflect.ValueOf(l.poller).Elem().FieldByName("fd").Int())
	if l.bell, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err != nil {
		return fmt.Errorf("eventfd: %w", err)
	}
	if l.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
		return fmt.Errorf("timerfd: %w", err)
	}
	l.trimming.Fire = l.buffers.trim
	l.shard.OnWake(func() { ringBell(l.bell) })
	ringBell(l.bell) // the shard starts awake
	return errors.Join(l.watch(l.bell), l.watch(l.alarm), l.edges.open(l))
}

func (l *loop) watch(fd int) error { return l.poller.AddRead(&netpoll.PollAttachment{FD: fd}, false) }

// close frees what open made, once no loop of the group runs.
func (l *loop) close() {
	if l.poller != nil {
		_ = l.poller.Close()
	}
	l.endWarnings()
	_ = unix.Close(l.bell)
	_ = unix.Close(l.alarm)
	_ = unix.Close(l.edges.epoll)
}

// run reports on started whether the loop runs, and returns when it has halted.
func (l *loop) run(cpu int, pin bool, started chan<- error) {
	// Never unlocked, so that the thread and its affinity end with the loop.
	runtime.LockOSThread()
	tuning.Hasten()
	spin := l.group.settings.Spin
	l.spinner = spinner{always: spin == "always", adaptive: spin == "auto" && pin}
	var err error
	if pin {
		err = tuning.PinThread(cpu)
	}
	started <- err
	if err := l.poller.Polling(l.onEvent); !errors.Is(err, gneterrors.ErrEngineShutdown) {
		panic(fmt.Sprintf("the poller failed: %v", err))
	}
}

func (l *loop) onEvent(fd int, events netpoll.IOEvent, _ netpoll.IOFlags) error {
	l.shard.SetTime(l.group.now())
	if fd == l.bell {
		l.takeTurns()
	} else {
		l.hurried = l.spinner.idle() && events&unix.EPOLLPRI == 0 // after a peek, urgent data would be reported without end
		l.noteWork()
		if fd == l.alarm {
			drainCounter(l.alarm)
			l.alarms = 0
		} else {
			l.serve(fd, events)
		}
		// The event that ends an idle time is likely to be alone, so its answer does
		// not wait for the rest of a batch.
		if l.hurried {
			l.endTurn()
		} else {
			l.worked = true
		}
		l.shard.Wake()
	}
	if l.halted {
		return gneterrors.ErrEngineShutdown
	}
	return nil
}

// serve passes events to their source, unless an earlier one of the batch has closed it.
func (l *loop) serve(fd int, events netpoll.IOEvent) {
	if s := l.sources[fd]; s != nil {
		l.rings.eventAt = l.shard.Now()
		s.ready(events)
		l.tendBuffers()
	}
}

func (l *loop) noteWork() {
	l.spinner.worked(l.shard.Now())
	l.shard.Idled(l.spinner.idled)
}

func (l *loop) endTurn() {
	l.worked = l.shard.Run() || l.worked
	takeAll(&l.resumed, (*Conn).resume)
	// Other cores get their commands before this one spends time in the kernel.
	l.shard.Flush()
	takeAll(&l.dirty, (*Conn).flush)
	if l.hurried = false; l.peeked != nil {
		l.peeked.takePeeked()
	}
	l.tendBuffers()
	l.shard.Flush()
	if due, ok := l.shard.NextTimer(); ok && (l.alarms == 0 || due < l.alarms) {
		l.alarms = due
		wait := unix.ItimerSpec{Value: unix.NsecToTimespec(max(due-l.group.now(), 1))}
		_ = unix.TimerfdSettime(l.alarm, 0, &wait, nil) // fails only on bad arguments
	}
}

// takeAll calls f for the connections that are in a list now, and removes them.
// Those added meanwhile stay for the next turn.
func takeAll(list *[]*Conn, f func(*Conn)) {
	n := len(*list)
	for i := range n {
		f((*list)[i])
	}
	*list = slices.Delete(*list, 0, n)
}

func (l *loop) busy() bool {
	return len(l.dirty) > 0 || len(l.resumed) > 0 || l.shard.Busy()
}

// takeTurns ends the turn of the poller's batch and, for a spell, takes more that look
// only at shared memory and the [speaker]. Then it lets the poller go on or sleep.
func (l *loop) takeTurns() {
	now := l.shard.Now()
	for until := now + l.spell(now); ; now = l.shard.Now() {
		l.worked = l.rings.poll(now) || l.awaitsSpeaker() && l.speaker.listen() || l.worked
		switch l.endTurn(); {
		case l.worked || l.busy():
			l.worked = false
			l.noteWork()
		case l.spinner.keepPolling(now):
			if now >= until && l.spinner.mustYield(now) {
				giveWay()
			}
		case l.rings.rest(now):
			drainCounter(l.bell)
			l.shard.Sleep()
			l.awaitEvent()
			return
		}
		if now >= until || l.halted {
			return
		}
		l.shard.SetTime(l.group.now())
	}
}

func (l *loop) awaitsSpeaker() bool { return l.spinner.isSpinning() && l.speaker.isAwaited() }

// spell returns for how long the loop may take turns without calling the poller.
func (l *loop) spell(now int64) int64 {
	switch hasRings := len(l.rings.active) > 0; {
	case hasRings && now-l.rings.eventAt >= quietTime:
		return longSpell
	case hasRings || l.awaitsSpeaker():
		return shortSpell
	}
	return 0
}

// awaitEvent sleeps until the poller has something to report. Left to find nothing, the
// poller would call runtime.Gosched, which on a locked thread takes two context switches.
// The events of this batch that are yet to come end the sleep at once, since all are level-triggered: see [edges].
func (l *loop) awaitEvent() {
	if !l.halted {
		// If a signal ends it early, the poller sleeps.
		_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(l.epoll), Events: unix.POLLIN}}, nil, nil)
	}
}

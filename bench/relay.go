package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// A Relay is the ceiling: the least that can stand between the generator's publishers and
// consumers, and so a measure of what the kernel, the disk and the generator allow.
//
// It is one thread that rewrites each publish as a delivery. It matches nothing, since it knows
// that the generator sends to its queues in turn, or to all of a fanout's. It queues nothing,
// checks no password, and serves one run at a time.
type Relay struct {
	// Spin has it poll without sleeping for as long as it has clients.
	Spin bool
	// Dir is where persistent messages are written and synced before they are confirmed.
	Dir string

	epoll int
	peers map[int32]*peer // by descriptor
	due   []*peer         // those with output or confirms to send

	exchange relayExchange

	journal  *os.File
	unsynced []byte
	offset   int64
}

const (
	// syncBatch is how much may gather while more keeps arriving.
	syncBatch = 512 << 10
	// journalSize is where the journal starts over.
	journalSize = 1 << 30
	// relayBacklog is the unread output at which a peer is dropped. It is more than any window of the generator.
	relayBacklog = 2 << 30
)

// driveRelay is the AMQP driver, for the workloads that a relay can serve.
func driveRelay(r *run) (driver, error) {
	if w := r.workload; w.plainFlow() != nil || w.Prefetch > 0 {
		return nil, unsupported("the relay has no queues or bindings")
	}
	return driveAMQP(r)
}

// Serve listens on a TCP address, says where, and relays until ctx ends.
func (r *Relay) Serve(ctx context.Context, address string, listening func(net.Addr)) (err error) {
	if r.journal, err = os.CreateTemp(r.Dir, "lepus-relay-"); err != nil {
		return err
	}
	defer r.journal.Close()
	if err := os.Remove(r.journal.Name()); err != nil {
		return err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return err
	}
	if r.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	r.peers = map[int32]*peer{}
	defer func() {
		for _, p := range r.peers {
			p.drop()
		}
		_ = unix.Close(r.epoll)
	}()
	listening(listener.Addr())
	return errors.Join(raw.Control(func(fd uintptr) { err = r.loop(ctx, int(fd)) }), err)
}

func (r *Relay) watch(fd int) error {
	return unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (r *Relay) loop(ctx context.Context, listener int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	events := make([]unix.EpollEvent, 256)
	err := r.watch(listener)
	for err == nil && ctx.Err() == nil {
		var ready []unix.EpollEvent
		if r.Spin && len(r.peers) > 0 || len(r.due) > 0 || len(r.unsynced) > 0 {
			ready, err = pollNow(r.epoll, events)
		} else {
			ready, err = pollAwhile(r.epoll, events)
		}
		for _, event := range ready {
			if p := r.peers[event.Fd]; p == nil {
				err = r.accept(listener)
			} else if p.fill() != nil || p.parse() != nil {
				r.dismiss(p)
			}
		}
		if err == nil && len(r.unsynced) > 0 && (len(ready) == 0 || len(r.unsynced) > syncBatch) {
			err = r.sync()
		}
		r.flush()
	}
	return err
}

func (r *Relay) accept(listener int) error {
	fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ECONNABORTED) {
		return nil
	} else if err != nil {
		return fmt.Errorf("accept: %w", err)
	}
	r.peers[int32(fd)] = &peer{amqpConn: amqpConn{link: &link{transport: &socket{fd}}}, relay: r}
	return errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), r.watch(fd))
}

func (r *Relay) dismiss(p *peer) {
	delete(r.peers, int32(p.descriptor()))
	p.unsubscribe()
	p.drop()
}

func (r *Relay) sync() error {
	if r.offset > journalSize {
		r.offset = 0
	}
	n, err := r.journal.WriteAt(r.unsynced, r.offset)
	if r.offset, r.unsynced = r.offset+int64(n), r.unsynced[:0]; err != nil {
		return err
	}
	return unix.Fdatasync(int(r.journal.Fd()))
}

// flush makes one write for each peer that has output, the publishers last. After a confirm's
// few bytes, the kernel took three times as long to copy the deliveries on an AMD EPYC.
func (r *Relay) flush() {
	for _, p := range slices.Backward(r.due) {
		if len(r.unsynced) == 0 {
			p.confirm()
		}
		failed := p.flush() != nil || p.unsent() > relayBacklog
		if p.isDue = !failed && (p.unsent() > 0 || p.unconfirmed()); failed {
			r.dismiss(p)
		}
	}
	r.due = slices.DeleteFunc(r.due, func(p *peer) bool { return !p.isDue })
}

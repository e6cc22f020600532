package rings

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The broker's first message on the Unix socket is the greeting, with the memfd
// and the eventfd, or else a refusal and its reason.
const (
	greeting = "lepus-shm 1\n"
	refusal  = "lepus-shm refused: "
)

// seals keep the size as it is: a page past the end of the file would raise SIGBUS.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

const neverWait = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

// Offer makes the rings, and sends them to the client at the other end of a new
// Unix socket, which must stay open for as long as they are used.
//
// The client shares the flags and the count of the eventfd, and so could make a
// read or a write of it block. So the broker only watches it, edge-triggered, and
// wakes the client with a byte on the socket, whose end is the broker's alone.
func Offer(socket int) (_ *End, err error) {
	memory, err := unix.MemfdCreate("lepus-shm", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	defer func() { _ = unix.Close(memory) }()
	if err := unix.Ftruncate(memory, MappingBytes); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	if _, err := unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, seals); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	mapping, err := unix.Mmap(memory, 0, MappingBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	// If the send fails, the client has gone or has wake-ups yet to read.
	nudge := []byte{0}
	e := newEnd(mapping, true, func() { _ = unix.Send(socket, nudge, neverWait) })
	if e.Bell, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err != nil {
		e.Unmap()
		return nil, os.NewSyscallError("eventfd", err)
	}
	if err := unix.Sendmsg(socket, []byte(greeting), unix.UnixRights(memory, e.Bell), nil, neverWait); err != nil {
		e.Unmap()
		_ = unix.Close(e.Bell)
		return nil, os.NewSyscallError("sendmsg", err)
	}
	return e, nil
}

// Refuse tells a client why it gets no rings.
func Refuse(socket int, cause error) { _ = unix.Send(socket, []byte(refusal+cause.Error()), neverWait) }

// Accept takes the rings that a broker offers on a new Unix socket. The error
// is [unix.EAGAIN] until the offer has come. After it, each byte on the socket
// is a wake-up, and its end follows the broker's last output.
func Accept(socket int) (*End, error) {
	text, rights := make([]byte, 512), make([]byte, unix.CmsgSpace(2*4))
	n, rightsBytes, _, _, err := unix.Recvmsg(socket, text, rights, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsBytes]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	e, err := join(string(text[:n]), fds)
	for _, fd := range fds {
		if err != nil || fd != e.Bell {
			_ = unix.Close(fd)
		}
	}
	return e, err
}

func join(text string, fds []int) (*End, error) {
	if reason, refused := strings.CutPrefix(text, refusal); refused {
		return nil, fmt.Errorf("the broker refused: %q", reason)
	} else if text != greeting {
		return nil, fmt.Errorf("the listener said %.40q, and not %q", text, greeting)
	} else if len(fds) != 2 {
		return nil, errors.New("the descriptors did not arrive; this process may have too many open")
	}
	memory, bell := fds[0], fds[1]
	var stat unix.Stat_t
	sealed, err := unix.FcntlInt(uintptr(memory), unix.F_GET_SEALS, 0)
	if err != nil || sealed&seals != seals || unix.Fstat(memory, &stat) != nil || stat.Size != MappingBytes {
		return nil, errors.New("the memory is not sealed at the right size")
	}
	// The client has the pages allocated, so that the broker's loop need not.
	mapping, err := unix.Mmap(memory, 0, MappingBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	// The count is never read, and would take centuries to fill.
	one := binary.NativeEndian.AppendUint64(nil, 1)
	e := newEnd(mapping, false, func() { _, _ = unix.Write(bell, one) })
	e.Bell = bell
	return e, nil
}

// Unmap gives up the memory. No method may be running, or be called afterwards.
func (e *End) Unmap() { _ = unix.Munmap(e.mapping) } // fails only on bad arguments

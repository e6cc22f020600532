package bench

import (
	"context"
	"errors"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/shm/rings"
)

// socketLooks is how many empty reads pass between two looks at the socket, which tells of a hang-up.
const socketLooks = 1 << 12

// shared is the transport for lepus's shared memory. It never sleeps, so the broker never wakes it.
type shared struct {
	socket
	end   *rings.End // nil once it is dropped
	empty int
}

// locateShared reads the end of shm://[user:password@]/path[?vhost=name].
func (t *Target) locateShared(u *url.URL) error {
	query, err := url.ParseQuery(u.RawQuery)
	if len(query["vhost"]) == 1 {
		t.vhost = query.Get("vhost")
		delete(query, "vhost")
	}
	if t.host = u.Path; err != nil || len(query) > 0 || u.Host != "" || u.Path == "" || u.Fragment != "" {
		return errors.New("want shm://[user:password@]/path[?vhost=name]")
	}
	return nil
}

func connectShared(ctx context.Context, d *dialer) (_ transport, err error) {
	s, start := &shared{}, time.Now()
	if s.fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, err
	}
	for err = unix.Connect(s.fd, &unix.SockaddrUnix{Name: d.target.host}); err == nil; yield() {
		switch s.end, err = rings.Accept(s.fd); {
		case err == nil:
			return s, nil
		case !errors.Is(err, unix.EAGAIN):
		case time.Since(start) > d.timeout:
			err = errors.New("no shared memory was offered")
		default:
			err = ctx.Err()
		}
	}
	s.drop()
	return nil, err
}

func (s *shared) send(b []byte) (int, error) { return s.end.Write(b) }

func (s *shared) receive(b []byte) (int, error) {
	if !s.end.Readable() {
		if s.empty++; s.empty%socketLooks != 0 {
			return 0, nil
		}
		if _, err := s.socket.receive(b); err != nil && !s.end.Readable() {
			return 0, err
		}
	}
	return s.end.Read(b)
}

func (s *shared) descriptor() int { return -1 }

func (s *shared) drop() {
	if s.socket.drop(); s.end != nil {
		s.end.Unmap()
		_ = unix.Close(s.end.Bell)
		s.end = nil
	}
}

package shm_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/netio/shm"
	"github.com/lepusmq/lepus/netio/shm/rings"
)

func TestMessagesOfAnySizePassAndLoginIsChecked(t *testing.T) {
	_, path := start(t, nil)
	c := open(t, dial(t, path))
	for _, size := range []int{0, 1, 8 << 10, 256<<10 - 1, 256 << 10, 10 << 20} {
		body := make([]byte, size)
		_, _ = rand.Read(body)
		c.works(body)
	}
	if _, err := logIn(dial(t, path), "wrong"); !errors.Is(err, amqp.ErrCredentials) {
		t.Errorf("a wrong password gave %v", err)
	}
}

// A peer stands in for a broker, and does only what its test does.
type peer struct {
	*rings.End
	socket int
}

func pair(t *testing.T, dialer shm.Dialer) (net.Conn, peer) {
	path := socketPath(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	defer listener.Close()
	var conn net.Conn
	dialled := make(chan error)
	go func() {
		var err error
		conn, err = dialer.DialContext(t.Context(), path)
		dialled <- err
	}()
	socket, err := listener.AcceptUnix()
	must(t, err)
	defer socket.Close()
	file, err := socket.File()
	must(t, err)
	p := peer{socket: int(file.Fd())}
	p.End, err = rings.Offer(p.socket)
	must(t, errors.Join(err, <-dialled))
	t.Cleanup(func() {
		_, _, _ = conn.Close(), file.Close(), unix.Close(p.Bell)
		p.Unmap()
	})
	return conn, p
}

// stall starts two reads and two writes that cannot finish, and returns once the ring is full.
func stall(t *testing.T, conn net.Conn, p peer) (errs chan error) {
	errs = make(chan error, 4)
	for range 2 {
		for _, call := range []func([]byte) (int, error){conn.Read, conn.Write} {
			go func() {
				_, err := call(make([]byte, 1<<20))
				errs <- err
			}()
		}
	}
	eventually(t, "a write has begun", p.Readable)
	return errs
}

func TestWaitingCallsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(net.Conn, peer)
		want []error
	}{
		"at a deadline that has passed": {func(c net.Conn, _ peer) { _ = c.SetDeadline(time.Unix(1, 0)) }, []error{os.ErrDeadlineExceeded}},
		"at a deadline brought forward": {func(c net.Conn, _ peer) {
			_, _ = c.SetDeadline(time.Now().Add(time.Hour)), c.SetDeadline(time.Now().Add(5*time.Millisecond))
		}, []error{os.ErrDeadlineExceeded}},
		"on many closes at once": {func(c net.Conn, _ peer) {
			var closing sync.WaitGroup
			for range 4 {
				closing.Go(func() { _ = c.Close() })
			}
			closing.Wait()
		}, []error{net.ErrClosed}},
		"when the broker goes": {func(_ net.Conn, p peer) { _ = unix.Shutdown(p.socket, unix.SHUT_RDWR) }, []error{io.EOF, syscall.EPIPE}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, spin := range []time.Duration{-1, 0, time.Hour} {
				conn, p := pair(t, shm.Dialer{Spin: spin})
				errs := stall(t, conn, p)
				c.end(conn, p)
				for range cap(errs) {
					if err := <-errs; !errors.Is(err, c.want[0]) && !errors.Is(err, c.want[len(c.want)-1]) {
						t.Errorf("with a spin of %v, got %v", spin, err)
					}
				}
			}
		})
	}
}

func TestADeadlineCanBeLifted(t *testing.T) {
	conn, p := pair(t, shm.Dialer{})
	_, err := p.Write([]byte{7})
	must(t, err)
	must(t, conn.SetReadDeadline(time.Now()))
	b := make([]byte, 2)
	var timeout net.Error
	if _, err := conn.Read(b); !errors.As(err, &timeout) || !timeout.Timeout() {
		t.Fatalf("got %v", err)
	}
	_, err = conn.Write(b)
	must(t, errors.Join(err, conn.SetReadDeadline(time.Time{})))
	if n, err := conn.Read(b); n != 1 || b[0] != 7 {
		t.Errorf("got %v, %v", b[:n], err)
	}
}

func TestLastOutputIsReadBeforeTheEnd(t *testing.T) {
	conn, p := pair(t, shm.Dialer{})
	_, err := p.Write([]byte("bye"))
	must(t, errors.Join(err, unix.Shutdown(p.socket, unix.SHUT_WR)))
	if got, err := io.ReadAll(conn); string(got) != "bye" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = conn.Write([]byte("the broker still reads"))
	must(t, errors.Join(err, unix.Shutdown(p.socket, unix.SHUT_RD)))
	if _, err := conn.Write([]byte{0}); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("a write to a broker that has gone gave %v", err)
	}
	must(t, conn.Close())
	_, readErr := conn.Read(nil)
	for _, err := range []error{readErr, conn.Close(), conn.SetDeadline(time.Time{})} {
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("once it is closed, got %v", err)
		}
	}
}

func TestDiallingTheWrongPlaceIsExplained(t *testing.T) {
	plain := socketPath(t)
	if _, err := shm.Dial(plain); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("no socket gave %v", err)
	}
	listener, err := net.Listen("unix", plain)
	must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		conn, _ := listener.Accept()
		accepted <- conn
		cancel()
	}()
	if _, err := (shm.Dialer{}).DialContext(ctx, plain); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "listeners.shm") {
		t.Errorf("a silent listener gave %v", err)
	}
	must(t, (<-accepted).Close())
}

func TestAClientGetsNoneOfTheBroker(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	const want = "golang.org/x/sys/unix\ngithub.com/lepusmq/lepus/netio/shm/rings\ngithub.com/lepusmq/lepus/netio/shm\n"
	if err != nil || string(out) != want {
		t.Errorf("the package needs %s, %v", out, err)
	}
}

// BenchmarkRoundTrip times amqp091-go from a publish to its delivery.
func BenchmarkRoundTrip(b *testing.B) {
	broker, path := start(b, map[string]string{"tuning.pin": "true"})
	for _, name := range []string{"tcp", "shm", "shm-asleep"} {
		b.Run(name, func(b *testing.B) {
			var conn net.Conn
			var err error
			switch name {
			case "tcp":
				conn, err = net.Dial("tcp", strings.TrimSuffix(strings.TrimPrefix(broker.URL(), "amqp://guest:guest@"), "/"))
			case "shm":
				conn, err = shm.Dial(path)
			default:
				conn, err = shm.Dialer{Spin: -1}.DialContext(b.Context(), path)
			}
			must(b, err)
			connection, err := logIn(conn, "guest")
			must(b, err)
			defer connection.Close()
			channel, err := connection.Channel()
			must(b, err)
			queue, err := channel.QueueDeclare("", false, true, true, false, nil)
			must(b, err)
			deliveries, err := channel.Consume(queue.Name, "", true, false, false, false, nil)
			must(b, err)
			message := amqp.Publishing{Body: make([]byte, 64)}
			for b.Loop() {
				must(b, channel.Publish("", queue.Name, false, false, message))
				<-deliveries
			}
		})
	}
}

package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

const (
	// channel is the only one that a remote end has.
	channel = 1
	// farewellTime is how long a broker has to answer a close.
	farewellTime = 2 * time.Second
	readBytes    = 64 << 10
)

// A remote is an end that speaks AMQP 0-9-1 over a socket. Client libraries decode and encode every
// message's properties, which changes them, and write each message by itself. This one passes the
// bytes on, and writes a batch at once.
type remote struct {
	*line
	conn      net.Conn
	cluster   string
	frameMax  int
	heartbeat time.Duration
	running   sync.WaitGroup

	// The reader's.
	reader      *bufio.Reader
	frame       []byte
	arriving    *batch
	mostBody    int
	properties  wire091.Properties
	isListening bool // the handshake is over

	writing sync.Mutex

	calling   sync.Mutex // guards what follows
	isOpen    bool       // the channel
	expecting atomic.Bool
	committed atomic.Bool // to messages, so that the channel cannot be opened again
	replies   chan reply

	subscription subscription
	sending      sending
	out          []byte
	converter    convert.Converter
	leaving      chan struct{}
}

// dial opens a socket, with TLS if the endpoint has it.
func (e *endpoint) dial(ctx context.Context) (net.Conn, error) {
	plain := &net.Dialer{Timeout: e.timeout}
	if e.secure == nil {
		return plain.DialContext(ctx, "tcp", e.address)
	}
	config, err := e.secure.config()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, "tcp", e.address)
}

// openRemote connects. The name is what the broker's operators see.
func openRemote(l *line, name string, mostBody int) (_ end, err error) {
	r := &remote{line: l, frameMax: l.endpoint.frameMax, mostBody: mostBody, replies: make(chan reply, 1), leaving: make(chan struct{})}
	if r.conn, err = l.endpoint.dial(l); err != nil {
		return nil, err
	}
	context.AfterFunc(l, func() { hangUp(r.conn) })
	r.reader = bufio.NewReaderSize((*listener)(r), readBytes)
	slow := time.AfterFunc(l.endpoint.timeout, func() { l.fail(errors.New("the broker did not finish the handshake in time")) })
	defer slow.Stop()
	if err := r.shakeHands(name); err != nil {
		return nil, l.failWith(err)
	}
	r.isListening = true
	r.running.Go(func() { l.fail(r.listen()) })
	if r.heartbeat > 0 {
		r.running.Go(r.beat)
	}
	return r, nil
}

// hangUp does not wait, as closing TLS would.
func hangUp(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

func (r *remote) shakeHands(name string) error {
	start, err := r.exchange([]byte(wire091.ProtocolHeader), wire091.ConnectionStart)
	if err != nil {
		return err
	}
	start.Short() // the version
	cluster, _ := start.Table().Get("cluster_name")
	r.cluster = string(cluster.Data)
	mechanism, response := r.endpoint.credentials(strings.Fields(string(start.LongStr())))
	var can field.Table
	for _, capability := range []string{"authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify"} {
		can = can.With(capability, field.Bool(true))
	}
	about := field.Table{}.With("capabilities", field.Nested(can)).With("connection_name", field.String(name)).With("product", field.String("lepus"))
	tune, err := r.exchange(wire091.Begin(nil, 0, wire091.ConnectionStartOK).Table(about).ShortStr(mechanism).LongStr(response).ShortStr("en_US").End(), wire091.ConnectionTune)
	if err != nil {
		return err
	}
	tune.Short() // channel_max
	r.frameMax = max(min(r.frameMax, cmp.Or(int(tune.Long()), r.frameMax)), wire091.MinFrameMax)
	offered := time.Duration(tune.Short()) * time.Second
	r.heartbeat = min(r.endpoint.heartbeat, cmp.Or(offered, r.endpoint.heartbeat))
	b := wire091.Begin(nil, 0, wire091.ConnectionTuneOK).Short(channel).Long(uint32(r.frameMax)).Short(uint16(r.heartbeat / time.Second)).End()
	_, err = r.exchange(wire091.Begin(b, 0, wire091.ConnectionOpen).ShortStr(r.endpoint.vhost).ShortStr("").Bit(false).End(), wire091.ConnectionOpenOK)
	return err
}

// login returns the user and the password, which are guest's unless the URI has them.
func (e *endpoint) login() (user, password string) {
	password, given := e.user.Password()
	if !given {
		password = "guest"
	}
	return cmp.Or(e.user.Username(), "guest"), password
}

func (e *endpoint) credentials(offered []string) (mechanism, response string) {
	user, password := e.login()
	switch {
	case e.external:
		return "EXTERNAL", ""
	case !slices.Contains(offered, "PLAIN") && slices.Contains(offered, "AMQPLAIN"):
		return "AMQPLAIN", string(field.Table{}.With("LOGIN", field.String(user)).With("PASSWORD", field.String(password)))
	}
	return "PLAIN", "\x00" + user + "\x00" + password
}

// exchange is a step of the handshake.
func (r *remote) exchange(request []byte, expected wire091.Method) (*wire091.Reader, error) {
	if err := r.write(request); err != nil {
		return nil, err
	}
	for {
		kind, payload, err := r.readFrame()
		switch method, args := wire091.ReadMethod(payload); {
		case err != nil:
			return nil, err
		case kind == wire091.FrameHeartbeat:
		case kind == wire091.FrameMethod && method == expected:
			return &args, nil
		case kind == wire091.FrameMethod && method == wire091.ConnectionClose:
			return nil, r.acceptClose(0, wire091.ConnectionCloseOK, &args)
		default:
			return nil, errForeign
		}
	}
}

var errForeign = errors.New("the other side does not speak AMQP 0-9-1; check the port, and whether it needs amqps://")

// A listener is a remote as its buffered reader sees it. Time that the reader spends waiting
// for the destination is no silence of the broker's.
type listener remote

func (l *listener) Read(b []byte) (int, error) {
	if l.isListening && l.heartbeat > 0 {
		_ = l.conn.SetReadDeadline(time.Now().Add(2*l.heartbeat + time.Second)) // Read says if it is closed
	}
	n, err := l.conn.Read(b)
	return n, explain(err)
}

// explain puts an error of a socket in plain words.
func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the connection was lost")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("the broker has missed its heartbeats")
	}
	return err
}

func (r *remote) write(b []byte) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if _, err := r.conn.Write(b); err != nil {
		if r.isListening { // the reader may be about to find the reason
			sleep(r, 100*time.Millisecond)
		}
		return r.failWith(explain(err))
	}
	return nil
}

func (r *remote) beat() {
	for sleep(r, r.heartbeat/2) && r.write([]byte(wire091.Heartbeat)) == nil { //nolint:revive // the condition is the work
	}
}

// sleep reports whether the time has passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// acceptClose answers the close of the connection or the channel, and returns its reason.
func (r *remote) acceptClose(number uint16, ok wire091.Method, args *wire091.Reader) error {
	code, text := wire091.ReplyCode(args.Short()), bytes.ToValidUTF8(args.ShortStr(), []byte("?"))
	// A send may hold the socket, and wait for a broker that no longer reads.
	if r.writing.TryLock() {
		_, _ = r.conn.Write(wire091.Begin(nil, number, ok).End())
		r.writing.Unlock()
	} else if !r.committed.Load() {
		_ = r.write(wire091.Begin(nil, number, ok).End())
	}
	return refusalOf(code, cmp.Or(string(text), fmt.Sprintf("closed with code %d", code)))
}

var errClosed = errors.New("the connection was closed")

func (r *remote) close() {
	close(r.leaving)
	slow := time.AfterFunc(farewellTime, func() { r.fail(errClosed) })
	defer slow.Stop()
	if r.cause() == nil {
		// RabbitMQ may close a connection before its channel has acted on all that it was sent.
		if r.committed.Load() {
			_, _ = r.call(closing(channel, wire091.ChannelClose))
		}
		_ = r.write(closing(0, wire091.ConnectionClose))
	}
	<-r.Done()
	r.running.Wait()
}

func closing(number uint16, method wire091.Method) []byte {
	return wire091.Begin(nil, number, method).Short(uint16(wire091.ReplySuccess)).ShortStr("").Long(0).End()
}

func (r *remote) clusterName() string { return r.cluster }

package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// channel is the only one that a remote end has.
const channel = 1

// A remote is an end that speaks AMQP 0-9-1 over a socket. Client libraries decode and encode every
// message's properties, which changes them, and write each message by itself. This one passes the
// bytes on, and writes a batch at once.
type remote struct {
	socket
	cluster  string
	isErlang bool // which tells RabbitMQ from the brokers that give its name
	frameMax int

	// The reader's.
	frame      []byte
	mostBody   int
	properties wire091.Properties

	calling   sync.Mutex // guards what follows
	isOpen    bool       // the channel
	expecting atomic.Bool
	committed atomic.Bool // to messages, so that the channel cannot be opened again
	replies   chan reply

	subscription subscription
	sending      sending
	out          []byte
	converter    convert.Converter
}

// openRemote connects. The name is what the broker's operators see.
func openRemote(l *line, name string, mostBody int) (end, error) {
	r := &remote{frameMax: l.endpoint.frameMax, mostBody: mostBody, replies: make(chan reply, 1)}
	if err := r.open(l, func() error { return r.shakeHands(name) }, r.listen); err != nil {
		return nil, err
	}
	if r.heartbeat > 0 {
		r.running.Go(r.beat)
	}
	return r, nil
}

func (r *remote) shakeHands(name string) error {
	start, err := r.exchange([]byte(wire091.ProtocolHeader), wire091.ConnectionStart)
	if err != nil {
		return err
	}
	start.Short() // the version
	server := start.Table()
	cluster, _ := server.Get("cluster_name")
	platform, _ := server.Get("platform")
	r.cluster, r.isErlang = string(cluster.Data), bytes.HasPrefix(platform.Data, []byte("Erlang"))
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

func (r *remote) close() {
	r.leave(func() {
		// RabbitMQ may close a connection before its channel has acted on all that it was sent.
		if r.committed.Load() {
			_, _ = r.call(closing(channel, wire091.ChannelClose))
		}
		_ = r.write(closing(0, wire091.ConnectionClose))
	})
}

func closing(number uint16, method wire091.Method) []byte {
	return wire091.Begin(nil, number, method).Short(uint16(wire091.ReplySuccess)).ShortStr("").Long(0).End()
}

func (r *remote) clusterName() string { return r.cluster }

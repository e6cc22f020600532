package test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

// A raw client sends and shows frames as they are, where a library would refuse or hide them.
type raw struct {
	t      *testing.T
	socket net.Conn
	in     *bufio.Reader
	tuning tuning
}

type tuning struct {
	channelMax uint16
	frameMax   uint32
	heartbeat  uint16
}

const defaultFrameMax = 131072

var usualTuning = tuning{channelMax: 2047, frameMax: defaultFrameMax}

type frame struct {
	kind    wire.FrameType
	channel uint16
	payload []byte
}

func (f frame) method() (wire.Method, *wire.Reader) {
	if f.kind != wire.FrameMethod {
		return 0, nil
	}
	method, args := wire.ReadMethod(f.payload)
	return method, &args
}

func rawOver(t *testing.T, socket net.Conn) *raw {
	return &raw{t, socket, bufio.NewReader(socket), usualTuning}
}

// connectRaw opens a connection and its channel 1.
func connectRaw(t *testing.T) *raw { return connectTuned(t, usualTuning) }

func connectTuned(t *testing.T, tune tuning) *raw {
	t.Helper()
	r := rawOver(t, dial(t))
	r.handshake(tune, capabilities("consumer_cancel_notify"))
	return r
}

func capabilities(names ...string) field.Table {
	var announced field.Table
	for _, name := range names {
		announced = announced.With(name, field.Bool(true))
	}
	return field.Table{}.With("capabilities", field.Nested(announced))
}

func (r *raw) handshake(tune tuning, properties field.Table) {
	r.t.Helper()
	r.logIn(properties)
	r.tuning = tune
	r.call(0, wire.ConnectionOpenOK, tuneOK(tune), openVhost(brokerURI(r.t).Vhost))
	r.call(1, wire.ChannelOpenOK, openChannel(1))
}

func (r *raw) greet() *wire.Reader {
	r.t.Helper()
	return r.call(0, wire.ConnectionStart, []byte(wire.ProtocolHeader))
}

// logIn returns the limits that the broker offers.
func (r *raw) logIn(properties field.Table) tuning {
	r.t.Helper()
	r.greet()
	offer := r.call(0, wire.ConnectionTune, startOK(properties, "PLAIN", plainLogin(r.t)))
	return tuning{offer.Short(), offer.Long(), offer.Short()}
}

func plainLogin(t *testing.T) string {
	uri := brokerURI(t)
	return "\x00" + uri.Username + "\x00" + uri.Password
}

func (r *raw) send(frames ...[]byte) {
	r.t.Helper()
	check(r.t, r.write(frames...))
}

func (r *raw) write(frames ...[]byte) error {
	return errors.Join(r.socket.SetWriteDeadline(time.Now().Add(patience)), errorOf(r.socket.Write(slices.Concat(frames...))))
}

// read returns the next frame, or false if the broker has hung up. It holds
// the broker to the negotiated frame size.
func (r *raw) read() (frame, bool) {
	r.t.Helper()
	check(r.t, r.socket.SetReadDeadline(time.Now().Add(patience)))
	start := make([]byte, wire.FrameStartSize)
	_, err := io.ReadFull(r.in, start)
	if isHangUp(err) {
		return frame{}, false
	}
	check(r.t, err)
	kind, channel, size := wire.FrameStart(start)
	if limit := int(r.tuning.frameMax); limit != 0 && size+wire.FrameOverhead > limit {
		r.t.Fatalf("a frame of %d bytes exceeds frame_max %d", size+wire.FrameOverhead, limit)
	}
	rest := make([]byte, size+1)
	check(r.t, errorOf(io.ReadFull(r.in, rest)))
	equal(r.t, "frame end", rest[size], wire.FrameEnd)
	return frame{kind, channel, rest[:size]}, true
}

func isHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

func (r *raw) next() frame {
	r.t.Helper()
	f, ok := r.read()
	if !ok {
		r.t.Fatal("the broker hung up")
	}
	return f
}

// expect reads a frame, which must be that method, and returns its arguments.
func (r *raw) expect(channel uint16, want wire.Method) *wire.Reader {
	r.t.Helper()
	f := r.next()
	got, args := f.method()
	if got != want || f.channel != channel {
		r.t.Fatalf("got %v on channel %d (type %d, %.200q), want %v on channel %d", got, f.channel, f.kind, f.payload, want, channel)
	}
	return args
}

func (r *raw) call(channel uint16, answer wire.Method, frames ...[]byte) *wire.Reader {
	r.t.Helper()
	r.send(frames...)
	return r.expect(channel, answer)
}

// roundTrip shows that the channel works, and that no other frame was on its way.
func (r *raw) roundTrip(channel uint16) {
	r.t.Helper()
	r.call(channel, wire.BasicQosOK, qos(channel))
}

// content reads the header and body frames that follow a method.
func (r *raw) content() (properties, body []byte) {
	r.t.Helper()
	header := r.next()
	equal(r.t, "frame type", header.kind, wire.FrameHeader)
	_, size, properties, err := wire.ReadHeader(header.payload)
	check(r.t, err)
	for uint64(len(body)) < size {
		f := r.next()
		equal(r.t, "frame type", f.kind, wire.FrameBody)
		equal(r.t, "channel of the body", f.channel, header.channel)
		body = append(body, f.payload...)
	}
	equal(r.t, "body size", uint64(len(body)), size)
	return properties, body
}

func (r *raw) delivery() (properties, body []byte) {
	r.t.Helper()
	r.expect(1, wire.BasicDeliver)
	return r.content()
}

// skipDeliveries reads deliveries up to that method, and returns their number.
func (r *raw) skipDeliveries(until wire.Method) int {
	r.t.Helper()
	for n := 0; ; n++ {
		method, _ := r.next().method()
		if method == until {
			return n
		}
		equal(r.t, "method", method, wire.BasicDeliver)
		r.content()
	}
}

func readReply(args *wire.Reader) reply { return reply{int(args.Short()), string(args.ShortStr())} }

// silence stands for a hang-up without connection.close.
var silence reply

// ending returns the reply that closes the connection, after seeing the broker hang up.
func (r *raw) ending() reply {
	r.t.Helper()
	f, ok := r.read()
	if !ok {
		return silence
	}
	method, args := f.method()
	if method != wire.ConnectionClose || f.channel != 0 {
		r.t.Fatalf("got %v on channel %d (%.200q), want the connection to end", method, f.channel, f.payload)
	}
	_ = r.write(bare(0, wire.ConnectionCloseOK)) // The broker need not wait for it.
	r.expectHangUp()
	return readReply(args)
}

func (r *raw) expectHangUp() {
	r.t.Helper()
	if f, ok := r.read(); ok {
		r.t.Fatalf("got a frame of type %d (%.200q), want a hang-up", f.kind, f.payload)
	}
}

func sameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("%s differs:\n got %d bytes %.300q\nwant %d bytes %.300q", what, len(got), got, len(want), want)
	}
}

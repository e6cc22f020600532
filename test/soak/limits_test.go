//go:build soak

package soak

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	mqtt5 "github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/test/rig"
)

const (
	capKiB = 256 << 10

	frameMax, messageMax, stompMax, httpMax = 128 << 10, 16 << 20, 4 << 20, 10_000_000
)

var (
	httpTCP = port{"tcp", "15672", ""}
	// beneathWS is the port of a WebSocket, for a client that makes the request itself.
	beneathWS = port{"tcp", stompWS.number, ""}
	filler    = bytes.Repeat([]byte("x"), messageMax)
)

func fill(size int) []byte {
	if size <= len(filler) {
		return filler[:size:size]
	}
	return bytes.Repeat(filler[:1], size)
}

// capped runs a trial on a broker that is told that it has 256 MiB, and must never have had more. The trial
// calls serves to see a message go through a connection that was there before it, as happens again afterwards.
func capped(t *testing.T, settings []string, trial func(s *site, serves func())) {
	s := newSite(t, append(settings, fmt.Sprintf("total_memory_available_override_value=%dKiB", capKiB))...)
	s.Start()
	s.succeed(func(l *line) {
		ch := l.channel(amqpTCP)
		must(ch.QueueDeclare("sink", true, false, false, false, amqp.Table{"x-max-length": 1}))
		must(ch.QueueDeclare("bystander", true, false, false, false, nil))
		next := l.consume(ch, "bystander", nil)
		serves := func() {
			check(ch.Publish("", "bystander", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
			check(next().Ack(false))
		}
		defer func() {
			if peak := s.status("VmHWM"); peak > capKiB {
				t.Errorf("the broker has had %d MiB", peak>>10)
			} else {
				t.Logf("at most %d MiB", peak>>10)
			}
		}()
		trial(s, serves)
		serves()
	})
}

func (s *site) try(client func(*line)) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
	defer cancel()
	return s.run(ctx, rand.New(rand.NewPCG(*seed, 0)), client)
}

func (s *site) succeed(client func(*line)) {
	s.t.Helper()
	rig.Check(s.t, s.try(client))
}

// An edge is a limit. What is just below it must work, and ten times that must be refused in those words.
type edge struct {
	name    string
	below   int
	refusal string
	attempt func(l *line, n int)
}

func sized(p producer) func(*line, int) {
	return func(l *line, size int) {
		if !p(l)(fill(size))() {
			check(fmt.Errorf("a message of %d bytes is refused", size))
		}
	}
}

func withHeaders(headers func(n int) amqp.Table) func(*line, int) {
	return func(l *line, n int) {
		sized(publish091(amqpTCP, "", "sink", func(_ *line, _ *string, m *amqp.Publishing) { m.Headers = headers(n) }))(l, 0)
	}
}

// nest returns a table in a table, and so on to that depth.
func nest[T ~map[string]any](depth int) T {
	table := T{}
	for range depth - 1 {
		table = T{"x-inner": table}
	}
	return table
}

// say writes past any library, which would keep to the limits that the broker has announced, and waits for an answer.
func (l *line) say(answer string, parts ...[]byte) {
	must(l.socket.Write(slices.Concat(parts...)))
	l.hear(cmp.Or(l.awaited, answer))
}

// speak is say on a connection of its own.
func (l *line) speak(p port, answer, format string, args ...any) {
	go io.Copy(io.Discard, l.dial(p)) //nolint:errcheck // the line hears what it reads
	l.say(answer, fmt.Appendf(nil, format, args...))
}

func frame10(channel uint16, d wire10.Descriptor, payload []byte, fields func(*wire10.Writer)) []byte {
	var w wire10.Writer
	frame := w.OpenFrame(channel, d)
	fields(&w)
	w.CloseFrame(frame, len(payload))
	return append(w.B, payload...)
}

// transfer10 sends the start of a message, in frames of that size.
func transfer10(l *line, frames, size int) {
	must(l.session(amqpTCP).NewSender(l, "/queues/sink", nil))
	frame := frame10(0, wire10.TransferFrame, filler[:size], func(w *wire10.Writer) { w.Uint(0).Uint(0).Bytes(wire10.Binary, nil).Uint(0).Bool(false).Bool(true) })
	for range frames {
		must(l.socket.Write(frame))
	}
}

const (
	httpHead = "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nFiller: %s\r\nContent-Length: %d\r\n\r\n%s"
	upgrade  = "GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n" +
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nFiller: %s\r\n\r\n"
)

func post(l *line, properties, payload string) {
	body := `{"routing_key":"sink","payload_encoding":"string","properties":` + properties + `,"payload":"` + payload + `"}`
	l.speak(httpTCP, `"routed":true`, httpHead, "POST /api/exchanges/%2F/amq.default/publish", "", len(body), body)
}

// sendUnsized has no content-length, so that the broker cannot know what is to come.
func sendUnsized(l *line, size int) {
	c := l.connectSTOMP(stompTCP)
	must(fmt.Fprintf(c, "SEND\ndestination:/amq/queue/sink\nreceipt:sent\n\n%s\x00", fill(size)))
	c.await("RECEIPT")
}

func openChannels(l *line, count int) {
	go io.Copy(io.Discard, l.dial(amqpTCP)) //nolint:errcheck // as in speak
	frames := wire091.Begin([]byte(wire091.ProtocolHeader), 0, wire091.ConnectionStartOK).Table(nil).ShortStr("ANONYMOUS").LongStr("").ShortStr("").End()
	frames = wire091.Begin(frames, 0, wire091.ConnectionTuneOK).Short(0).Long(0).Short(0).End()
	frames = wire091.Begin(frames, 0, wire091.ConnectionOpen).ShortStr("/").ShortStr("").Bits(false).End()
	for n := range uint16(count) {
		frames = wire091.Begin(frames, n+1, wire091.ChannelOpen).ShortStr("").End()
	}
	l.say(string(wire091.Begin(nil, uint16(count), wire091.ChannelOpenOK).LongStr("").End()), frames)
}

var edges = []edge{
	{"0-9-1 message", messageMax, "larger than configured max size", sized(publish091(amqpTCP, "", "sink", nil))},
	{"0-9-1 message by shared memory", messageMax, "larger than configured max size", sized(publish091(amqpSHM, "", "sink", nil))},
	{"0-9-1 frame", frameMax - 100, "larger than frame_max", func(l *line, n int) {
		ch := l.channel(amqpTCP)
		must(l.socket.Write(wire091.Begin(nil, 1, wire091.QueueDeclare).Short(0).ShortStr("sink").Bits(true, false, false, false, true).
			Table(field.Table{}.With("filler", field.String(string(fill(n))))).End()))
		check(ch.Qos(0, 0, false))
	}},
	{"0-9-1 table", 10_000, "larger than frame_max", withHeaders(func(n int) amqp.Table {
		table := amqp.Table{}
		for i := range n {
			table[fmt.Sprint(i)] = int32(0)
		}
		return table
	})},
	{"0-9-1 nesting", 64, "nest", withHeaders(nest[amqp.Table])},
	{"0-9-1 blind keys", 250, "BCC", withHeaders(func(n int) amqp.Table { return amqp.Table{"BCC": slices.Repeat([]any{string(fill(40))}, n)} })},
	{"0-9-1 channels", 2047, "channel_max", openChannels},

	{"1.0 message", messageMax - 100, "maximum message size", func(l *line, n int) {
		if n < messageMax {
			sized(publish10(amqpTCP, "/queues/sink"))(l, n)
		} else {
			transfer10(l, n/100_000, 100_000)
		}
	}},
	{"1.0 frame", frameMax - 100, "maximum frame size", func(l *line, n int) { transfer10(l, 1, n) }},
	{"1.0 sections", 1<<20 - 1000, "more than 1048576 bytes", func(l *line, n int) {
		check(must(l.session(amqpTCP).NewSender(l, "/queues/sink", nil)).Send(l, &amqp10.Message{ApplicationProperties: map[string]any{"filler": fill(n)}, Value: 0}, nil))
	}},
	{"1.0 nesting", 59, "nest", func(l *line, n int) {
		check(must(l.session(amqpTCP).NewSender(l, "/queues/sink", nil)).Send(l, &amqp10.Message{Annotations: amqp10.Annotations{"x-outer": nest[map[string]any](n)}, Value: 0}, nil))
	}},
	{"1.0 sessions", 64, "maximum channel number", func(l *line, n int) {
		conn := l.connect10(amqpTCP)
		for range min(n, 64) {
			must(conn.NewSession(l, nil))
		}
		if n > 64 {
			must(l.socket.Write(frame10(uint16(n), wire10.BeginFrame, nil, func(w *wire10.Writer) { w.Null().Uint(0).Uint(1).Uint(1) })))
		}
	}},
	{"1.0 links", 256, "maximum link handle", func(l *line, n int) {
		session := l.session(amqpTCP)
		for range min(n, 256) {
			must(session.NewSender(l, "/queues/sink", nil))
		}
		if n > 256 {
			must(l.socket.Write(frame10(0, wire10.AttachFrame, nil, func(w *wire10.Writer) { w.String("far").Uint(uint32(n)).Bool(false) })))
		}
	}},

	{"MQTT message", messageMax - 100, "is larger than", func(l *line, n int) {
		if n < messageMax {
			sized(publish5(mqttTCP, "sink", 1))(l, n)
		} else {
			l.connect5(mqttTCP, "")
			must(l.socket.Write(binary.AppendUvarint([]byte{0x30}, uint64(n))))
		}
	}},
	{"MQTT CONNECT", 60, hangUp, func(l *line, n int) {
		client := mqtt5.NewClient(mqtt5.ClientConfig{Conn: l.dial(mqttTCP)})
		must(client.Connect(l, &mqtt5.Connect{CleanStart: true, Properties: &mqtt5.ConnectProperties{User: kilobytes(n)}}))
	}},
	{"MQTT properties", 250, "are larger than", func(l *line, n int) {
		client, _ := l.connect5(mqttTCP, "")
		must(client.Publish(l, &mqtt5.Publish{Topic: "sink", QoS: 1, Properties: &mqtt5.PublishProperties{User: kilobytes(n)}}))
	}},
	{"MQTT levels", 256, "\x8f", func(l *line, n int) { consume5(mqttTCP, "", strings.Repeat("/", n-1))(l) }},

	{"STOMP frame", stompMax - 100, "stomp.max_frame_size", sized(publishSTOMP(stompTCP, "/amq/queue/sink"))},
	{"STOMP frame without a length", stompMax - 100, "stomp.max_frame_size", sendUnsized},
	{"STOMP frame by WebSocket", stompMax - 100, "stomp.max_frame_size", sized(publishSTOMP(stompWS, "/amq/queue/sink"))},
	{"STOMP head", 64<<10 - 100, "headers", func(l *line, n int) { l.speak(stompTCP, "CONNECTED", "CONNECT\nfiller:%s\n\n\x00", fill(n)) }},
	{"STOMP headers", 256, "headers", func(l *line, n int) {
		var headers []byte
		for i := range n {
			headers = fmt.Appendf(headers, "%d:\n", i)
		}
		l.speak(stompTCP, "CONNECTED", "CONNECT\n%s\n\x00", headers)
	}},

	{"WebSocket request", 32<<10 - 300, "HTTP/1.1 4", func(l *line, n int) { l.speak(beneathWS, "101 Switching", upgrade, fill(n)) }},
	{"HTTP head", 64<<10 - 300, "431 Request", func(l *line, n int) { l.speak(httpTCP, "200 OK", httpHead, "GET /api/whoami", fill(n), 0, "") }},
	{"HTTP body", httpMax - 200, "max_body_size", func(l *line, n int) { post(l, "{}", string(fill(n))) }},
	{"HTTP body of small values", httpMax/2 - 200, "max_body_size", func(l *line, n int) {
		body := `{"value":[` + strings.Repeat("0,", n) + `0]}`
		l.speak(httpTCP, "HTTP/1.1 20", httpHead, "PUT /api/global-parameters/zeros", "", len(body), body)
	}},
	{"HTTP nesting", 60, "nest", func(l *line, n int) {
		post(l, `{"headers":`+strings.Repeat(`{"a":`, n)+"0"+strings.Repeat("}", n+1), "")
	}},

	{"connections", 99, "NOT_ALLOWED", func(l *line, n int) {
		for range n {
			l.connect091(amqpTCP, "/")
		}
	}},
	{"backtracking in a permission", 10, "ACCESS_REFUSED", func(l *line, n int) {
		l.ask(http.MethodPut, "vhosts/slow", "{}")
		l.ask(http.MethodPut, "permissions/slow/guest", `{"configure":"^(?=x)((x+)+y|x*$)","write":"","read":""}`)
		must(must(l.connect091(amqpTCP, "slow").Channel()).QueueDeclare(string(fill(n)), false, false, true, false, nil))
	}},
}

func kilobytes(n int) mqtt5.UserProperties {
	return slices.Repeat(mqtt5.UserProperties{{Key: "filler", Value: string(fill(1013))}}, n)
}

func TestLimitsAreWhereTheyAreStated(t *testing.T) {
	for _, e := range edges {
		t.Run(e.name, func(t *testing.T) {
			capped(t, []string{"connection_max=100"}, func(s *site, serves func()) {
				s.succeed(func(l *line) { e.attempt(l, e.below) })
				serves()
				s.succeed(func(l *line) {
					l.awaited = e.refusal
					_ = catch(func() { e.attempt(l, 10*e.below) }) // what counts is what the broker says
					l.hear(e.refusal)
					l.bye = nil
				})
			})
		})
	}
}

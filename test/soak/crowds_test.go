//go:build soak

package soak

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/test/rig"
)

// A crowd is clients that each keep to every limit, and together bring more than the broker's memory.
type crowd struct {
	name     string
	size     int
	client   func(*line)
	settings []string
	prepare  func(*line) // or nil
}

// largest has the largest message of each protocol.
var largest = []struct {
	name  string
	bytes int
	send  func(*line, int)
}{
	{"0-9-1", messageMax, sized(publish091(amqpTCP, "", "sink", nil))},
	{"1.0", messageMax - 100, sized(publish10(amqpTCP, "/queues/sink"))},
	{"MQTT", messageMax - 100, sized(publish3(mqttTCP, "sink", 1))},
	{"STOMP", stompMax - 100, sized(publishSTOMP(stompWS, "/amq/queue/sink"))},
	{"STOMP without a length", stompMax - 100, sendUnsized},
	{"HTTP", httpMax - 200, func(l *line, n int) { post(l, "{}", string(fill(n))) }},
}

const crowdBytes = capKiB << 10 / 4 * 5

func TestCrowdOfTheLargestMessagesIsServed(t *testing.T) {
	for _, m := range largest {
		t.Run(m.name, func(t *testing.T) {
			capped(t, nil, func(s *site, _ func()) {
				var all sync.WaitGroup
				for range crowdBytes / m.bytes {
					all.Go(func() {
						if err := s.try(func(l *line) { m.send(l, m.bytes) }); err != nil {
							t.Error(err)
						}
					})
				}
				all.Wait()
			})
		})
	}
}

// stopShort has a client stop writing after that many bytes, and stay.
func stopShort(bytes int, client func(*line)) func(*line) {
	return func(l *line) {
		l.spent = func() {}
		l.allowance.Store(int64(bytes))
		client(l)
	}
}

// halfOpen is clients that have not logged in, and send the start of something and then most of its rest.
func halfOpen(name string, p port, start string, rest int, settings ...string) crowd {
	return crowd{name, min(crowdBytes/rest, 9000), func(l *line) {
		conn := l.dial(p)
		must(io.WriteString(conn, start))
		must(conn.Write(filler[:rest]))
	}, append(settings, "handshake_timeout=60000", "ssl_handshake_timeout=60000"), nil}
}

// clientHello is the start of one of 65,000 bytes, in records of 16 KiB.
var clientHello = func() (records string) {
	for hello := "\x01\x00\xfd\xe8" + string(filler[:3<<14]); len(hello) >= 1<<14; hello = hello[1<<14:] {
		records += "\x16\x03\x01\x40\x00" + hello[:1<<14]
	}
	return records + "\x16\x03\x01\x40\x00"
}()

func stuckCrowds() []crowd {
	all := []crowd{
		halfOpen("frames of 0-9-1", amqpTCP, wire091.ProtocolHeader+string(wire091.AppendFrameStart(nil, wire091.FrameMethod, 0, frameMax-8)), frameMax-100),
		halfOpen("frames of 1.0", amqpTCP, "AMQP\x03\x01\x00\x00\x00\x02\x00\x00", frameMax-100),
		halfOpen("CONNECT of MQTT", mqttTCP, "\x10\xf0\xff\x03", 65000),
		halfOpen("CONNECT of STOMP", stompTCP, "CONNECT\nfiller:", 65000),
		halfOpen("requests for a WebSocket", beneathWS, "GET /ws HTTP/1.1\r\nFiller: ", 32000),
		halfOpen("TLS handshakes", port{"tcp", amqpTLS.number, ""}, clientHello, 15000),
		halfOpen("PROXY headers", mqttTCP, "\r\n\r\n\x00\r\nQUIT\n\x21\x11\xff\xff", 65000, "mqtt.proxy_protocol=true"),
		halfOpen("heads of HTTP", httpTCP, "GET / HTTP/1.1\r\nFiller: ", 65000),
		{name: "channels", size: 600, client: func(l *line) { openChannels(l, 2047) }},
		{name: "connections with TLS", size: 9000, client: func(l *line) { l.connect3(mqttTLS, "") }},
		replays("readers of small messages", 1500, 4000, 1000),
		replays("readers of the largest messages", 40, 4, messageMax),
		backlogs("holders of small messages", 400, 64, 16<<10, settleNothing),
		backlogs("holders of the largest messages", 24, 1, messageMax, settleNothing),
		backlogs("readers of the largest messages over HTTP", 6, 4, messageMax, func(l *line, queue string) {
			const body = `{"count":4,"ackmode":"ack_requeue_true","encoding":"base64"}`
			must(fmt.Fprintf(l.dial(httpTCP), httpHead, "POST /api/queues/%2F/"+queue+"/get", "", len(body), body))
		}),
		{name: "subscribers to retained messages", size: 1000, prepare: retainMany, settings: []string{"mqtt.tcp_listen_options.sndbuf=8192"}, client: func(l *line) {
			must(io.WriteString(l.dial(mqttTCP), "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"+"\x82\x06\x00\x01\x00\x01#\x00"))
		}},
	}
	for _, path := range []string{"api/queues", "api/bindings", "api/definitions", "metrics/per-object"} {
		all = append(all, crowd{name: "readers of " + filepath.Base(path), size: 500, prepare: declareMany, client: func(l *line) {
			must(fmt.Fprintf(l.dial(httpTCP), httpHead, "GET /"+path, "", 0, ""))
		}})
	}
	for _, m := range largest {
		all = append(all, crowd{name: "messages of " + m.name, size: crowdBytes / m.bytes, client: stopShort(m.bytes-1000, func(l *line) { m.send(l, m.bytes) })})
	}
	return all
}

func (l *line) fillQueue(name, kind string, messages, size int) {
	ch := l.channel(amqpTCP)
	must(ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": kind}))
	check(ch.Confirm(false))
	var last *amqp.DeferredConfirmation
	for range messages {
		last = must(ch.PublishWithDeferredConfirm("", name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: filler[:size]}))
	}
	must(last.WaitContext(l))
}

// replays is clients that subscribe to one stream, and read nothing.
func replays(name string, clients, messages, size int) crowd {
	return crowd{
		name: name, size: clients, settings: []string{"stomp.tcp_listen_options.sndbuf=8192"},
		prepare: func(l *line) { l.fillQueue("stream", "stream", messages, size) },
		client: func(l *line) {
			check(l.connectSTOMP(stompTCP).send("SUBSCRIBE", nil, "id:0", "destination:/amq/queue/stream", "ack:client", "prefetch-count:5000", "x-stream-offset:first"))
		},
	}
}

// backlogs is clients that each find a queue of their own with messages in it.
func backlogs(name string, clients, messages, size int, client func(l *line, queue string)) crowd {
	queues := make(chan string, clients)
	return crowd{
		name: name, size: clients,
		prepare: func(l *line) {
			for i := range clients {
				l.fillQueue(strconv.Itoa(i), "classic", messages, size)
				queues <- strconv.Itoa(i)
			}
		},
		client: func(l *line) { client(l, <-queues) },
	}
}

func retainMany(l *line) {
	client, _ := l.connect3(mqttTCP, "")
	for i := range 5000 {
		l.await3(client.Publish(strconv.Itoa(i), 0, true, filler[:1000]))
	}
	l.await3(client.Publish("last", 1, true, "x"))
}

func declareMany(l *line) {
	ch := l.channel(amqpTCP)
	for i := range 5000 {
		must(ch.QueueDeclare(strconv.Itoa(i), false, false, false, false, nil))
	}
}

func settleNothing(l *line, queue string) {
	must(l.channel(amqpTCP).Consume(queue, "", false, false, false, false, nil))
}

func TestCrowdThatIsStuckHoldsUpNobodyElse(t *testing.T) {
	for _, c := range stuckCrowds() {
		t.Run(c.name, func(t *testing.T) {
			capped(t, c.settings, func(s *site, serves func()) {
				disperse := s.gather(c)
				defer disperse()
				serves()
				disperse()
				rig.Eventually(t, "the largest message is taken", func() bool {
					return s.try(func(l *line) { largest[0].send(l, messageMax) }) == nil
				})
			})
		})
	}
}

// gather returns once the broker reads next to nothing more of a crowd, any of whom it may have sent away.
func (s *site) gather(c crowd) (disperse func()) {
	if c.prepare != nil {
		s.succeed(c.prepare)
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var all sync.WaitGroup
	for range c.size {
		all.Go(func() {
			_ = s.run(ctx, rand.New(rand.NewPCG(*seed, 0)), func(l *line) { c.client(l); <-l.Done() })
		})
	}
	for before, now := -1<<20, 0; now-before > 1000; {
		time.Sleep(time.Second)
		counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.Pid()))
		rig.Check(s.t, err)
		before, now = now, s.find(counts, `rchar: (\d+)`)/100
	}
	return func() { cancel(); all.Wait() }
}

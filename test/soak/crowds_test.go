//go:build soak

package soak

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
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
	}, append(settings, "handshake_timeout=60000", "ssl_handshake_timeout=60000")}
}

// clientHello is the start of one of 65,000 bytes, in records of 16 KiB.
var clientHello = func() (records string) {
	for hello := "\x01\x00\xfd\xe8" + string(filler[:3<<14]); len(hello) >= 1<<14; hello = hello[1<<14:] {
		records += "\x16\x03\x01\x40\x00" + hello[:1<<14]
	}
	return records + "\x16\x03\x01\x40\x00"
}()

func stuckCrowds() []crowd {
	smallSockets := []string{"tcp_listen_options.sndbuf=8192", "stomp.tcp_listen_options.sndbuf=8192"}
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
		{name: "readers that do not read", size: 1500, client: readNothing(4000, 1000), settings: smallSockets},
		{name: "readers of the largest messages", size: 40, client: readNothing(4, messageMax), settings: smallSockets},
	}
	for _, m := range largest {
		all = append(all, crowd{name: "messages of " + m.name, size: crowdBytes / m.bytes, client: stopShort(m.bytes-1000, func(l *line) { m.send(l, m.bytes) })})
	}
	return all
}

// readNothing subscribes to a stream of so many messages.
func readNothing(messages, size int) func(*line) {
	var filled sync.Once
	return func(l *line) {
		filled.Do(func() {
			l.ask(http.MethodPut, "queues/%2F/stream", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
			publish := publish091(amqpTCP, "", "stream", func(_ *line, _ *string, m *amqp.Publishing) { m.Body = filler[:size] })(l)
			for range messages - 1 {
				publish(nil)
			}
			publish(nil)()
		})
		check(l.connectSTOMP(stompTCP).send("SUBSCRIBE", nil, "id:0", "destination:/amq/queue/stream", "ack:client", "prefetch-count:5000", "x-stream-offset:first"))
	}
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

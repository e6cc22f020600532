package lepus

import (
	"bytes"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

func TestClientCannotFloodTheLog(t *testing.T) {
	const refusals = 500
	var log bytes.Buffer
	config := overTCP(nil)
	config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b := started(t, config)
	c := connect(t, b)
	quoted := field.Table{}.With("x-queue-type", field.String(strings.Repeat("x", 20_000)))
	f := frames(frames{}.method(wire091.QueueDeclare).Short(0).ShortStr("q").Bits().Table(quoted).End())
	f = f.method(wire091.ChannelCloseOK).End()
	f = f.method(wire091.ChannelOpen).ShortStr("").End()
	for range refusals {
		c.send(f)
		c.await(wire091.ChannelClose)
	}
	must(t, c.conn.Close())
	must(t, b.Close())
	if log.Len() > refusals*200 || !strings.Contains(log.String(), "unsupported queue type") || !strings.Contains(log.String(), "left out") {
		t.Errorf("the log has %d bytes in %d lines, ending %q", log.Len(), strings.Count(log.String(), "\n"), log.Bytes()[max(log.Len()-200, 0):])
	}
}

// Each new consumer has a window of its own, and the same messages can fill it again.
func TestClientThatDoesNotReadCannotKeepStartingConsumers(t *testing.T) {
	const rounds = 400
	b := started(t, overTCP(map[string]string{"tcp_listen_options.sndbuf": "262144"}))
	deaf, watcher := connect(t, b), connect(t, b)
	watcher.send(append(frames{}.declare("q", true), slices.Repeat(frames{}.publish("", "q", nil, 4000), 16)...))
	watcher.depth("rounds")

	round := frames{}.consume("q", false).declare("q", true)
	round = round.method(wire091.BasicCancel).ShortStr("q").Bits(true).End()
	round = round.method(wire091.BasicRecoverAsync).Bits(true).End()
	deaf.send(slices.Repeat(round.publish("", "rounds", nil, 0), rounds))
	done := 0
	eventually(t, "the broker does no more rounds", func() bool {
		before := done
		done = watcher.depth("rounds")
		return done > 0 && done == before
	})
	if done > rounds/2 {
		t.Errorf("the broker holds the output of %d rounds", done)
	}
	for range rounds * 16 / 2 {
		deaf.await(wire091.BasicDeliver) // reading ends the pause
	}
}

// The broker reads nothing from a client with a large answer ahead of it, and so misses its heartbeats.
func TestSlowReaderOfALargeAnswerIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	const size, slowFrames = 16 << 20, 60
	b := started(t, overTCP(map[string]string{"tcp_listen_options.sndbuf": "65536"}))
	publisher := connect(t, b)
	publisher.send(frames{}.declare("q", true).publish("", "q", nil, size))
	publisher.depth("q")

	conn, err := net.Dial("tcp", b.Addrs()[0].String())
	must(t, err)
	must(t, conn.(*net.TCPConn).SetReadBuffer(128<<10))
	c := logIn(t, conn, 1)
	c.send(frames{}.get("q"))
	pace := time.NewTicker(50 * time.Millisecond) // so the slow part outlasts two heartbeat periods
	defer pace.Stop()
	for read := 0; read < size; {
		if kind, payload := c.frame(); kind == wire091.FrameBody {
			read += len(payload)
		}
		if c.send(frames(wire091.Heartbeat)); read < slowFrames*clientFrameMax {
			<-pace.C
		}
	}
	if n := c.depth("q"); n != 0 {
		t.Errorf("%d messages went back to the queue", n)
	}
}

// There is room for one message at a time, so each must wait until the store has given up its copies of the last.
func TestMessagesThatOutgrowTheStoresBuffersTakeTurnsAndComeBackWhole(t *testing.T) {
	t.Parallel()
	const size = 9 << 20
	queues := []string{"classic", "lazy", "quorum", "stream"}
	body := func(queue string) []byte { return bytes.Repeat([]byte(queue[:4]), size/4) }
	config := withCores(2, 0)
	config.DataDir = t.TempDir()
	maps.Copy(config.Settings, map[string]string{"total_memory_available_override_value": "128MiB", "vm_memory_high_watermark.absolute": "64GiB"})
	r := startedOn(t, nil, 0, config)
	var publishers sync.WaitGroup
	for _, queue := range queues {
		_, ch := r.channel(t)
		must(t, declareDurable(ch, queue))
		publishers.Go(func() {
			confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body(queue)})
			if err != nil || !confirm.Wait() {
				t.Errorf("%s has not confirmed: %v", queue, err)
			}
		})
	}
	publishers.Wait()
	eventually(t, "no copy is counted", func() bool { return r.engine.Shard(0).CopiedBytes() == 0 })
	must(t, r.Close())

	_, ch := startedOn(t, nil, 0, config).channel(t)
	must(t, ch.Qos(1, 0, false))
	for _, queue := range queues {
		deliveries, err := ch.Consume(queue, "", false, false, false, false, map[string]amqp.Table{"stream": {"x-stream-offset": "first"}}[queue])
		if must(t, err); !bytes.Equal((<-deliveries).Body, body(queue)) {
			t.Errorf("the message of %s has changed", queue)
		}
	}
}

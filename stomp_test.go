package lepus

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// A stompPeer allocates nothing once it is connected.
type stompPeer struct {
	t    testing.TB
	conn *net.TCPConn
	in   *bufio.Reader
	web  bool
	out  []byte
}

func withSTOMP(cores string) Config {
	return overTCP(map[string]string{"tuning.cores": cores, "stomp.listeners.tcp.1": "127.0.0.1:0", "web_stomp.tcp.ip": "127.0.0.1", "web_stomp.tcp.port": "0"})
}

func dialSTOMP(t testing.TB, b *Broker, listener string) *stompPeer {
	conn, err := net.DialTCP("tcp", nil, b.AddrsOf(listener)[0].(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	p := &stompPeer{t: t, conn: conn, in: bufio.NewReaderSize(conn, 1<<20)}
	if listener != "stomp" {
		p.send("GET /ws HTTP/1.1\r\nHost: h\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
		p.web = true
	}
	return p
}

func connectSTOMP(t testing.TB, b *Broker, listener string) *stompPeer {
	p := dialSTOMP(t, b, listener)
	p.send("CONNECT\naccept-version:1.2\n\n\x00")
	p.await("CONNECTED")
	return p
}

func (p *stompPeer) send(frames string) { p.write(append(p.out[:0], frames...)) }

// write sends frames that were appended to p.out[:0].
func (p *stompPeer) write(frames []byte) {
	if p.out = frames; p.web {
		size := len(frames)
		p.out = slices.Insert(frames, 0, 0x80|byte(ws.OpBinary), 0xff, 0, 0, 0, 0, 0, byte(size>>16), byte(size>>8), byte(size), 0, 0, 0, 0)
	}
	if _, err := p.conn.Write(p.out); err != nil {
		p.t.Fatal(err)
	}
}

// await returns the next frame, which has no NUL in its body. It passes over the headers of a WebSocket.
func (p *stompPeer) await(command string) []byte {
	for {
		frame, err := p.in.ReadSlice(0)
		if err != nil {
			p.t.Fatal(err)
		} else if bytes.Contains(frame, []byte(command)) {
			return frame
		} else if len(frame) > 16 {
			p.t.Fatalf("got %.200q, want %s", frame, command)
		}
	}
}

func TestSteadySTOMPAllocatesNothing(t *testing.T) {
	for _, listener := range []string{"stomp", "http/web-stomp"} {
		for _, destination := range []string{"/queue/q", "/topic/a.b"} {
			t.Run(listener+destination, func(t *testing.T) {
				b := started(t, withSTOMP("1"))
				publisher, consumer := connectSTOMP(t, b, listener), connectSTOMP(t, b, listener)
				consumer.send("SUBSCRIBE\nid:s\nack:client\nreceipt:r\ndestination:" + destination + "\n\n\x00")
				consumer.await("RECEIPT")
				send := "SEND\ndestination:" + destination + "\n"
				batch := strings.Repeat(send+"\nalike\x00", 3) + send + "reply-to:q\npriority:1\nescaped:\\c\ncontent-length:1\n\n1\x00" +
					send + "content-length:20000\nreceipt:r\n\n" + strings.Repeat("x", 20000) + "\x00"
				wantNoAllocation(t, func() {
					publisher.send(batch)
					var id []byte
					for range 5 {
						_, id, _ = bytes.Cut(consumer.await("MESSAGE"), []byte("\nack:"))
					}
					consumer.write(append(append(append(consumer.out[:0], "ACK\nid:"...), id[:bytes.IndexByte(id, '\n')]...), "\n\n\x00"...))
					publisher.await("RECEIPT")
				})
			})
		}
	}
}

func TestAnAlarmHoldsBackASTOMPSendUntilItIsOver(t *testing.T) {
	b := started(t, withSTOMP("1"))
	p := connectSTOMP(t, b, "stomp")
	const send = "SEND\ndestination:/queue/q\n\nbody\x00"
	p.send("SUBSCRIBE\nid:s\ndestination:/queue/q\n\n\x00" + send)
	p.await("MESSAGE")
	host{b}.SetDiskLimit(1 << 60)
	p.send(send)
	eventually(t, "the client is blocked", func() bool {
		census, err := b.engine.Census()
		return err == nil && census.Connections[0].State == "blocked"
	})
	host{b}.SetDiskLimit(0)
	p.await("MESSAGE")
}

func TestASTOMPClientThatAwaitsASlowDiskIsNotSilent(t *testing.T) {
	t.Parallel()
	disk := new(storetest.Disk)
	b := startedOn(t, disk, 0, withSTOMP("1")).Broker
	declarer := connectSTOMP(t, b, "stomp")
	declarer.send("SEND\ndestination:/queue/q\nreceipt:r\n\n\x00")
	declarer.await("RECEIPT")
	stuck, release := stick(t, disk)
	const connect = "CONNECT\nheart-beat:1000,0\n\n\x00"
	waiting := dialSTOMP(t, b, "stomp")
	waiting.send(connect + "SEND\ndestination:/queue/q\npersistent:true\n\n\x00DISCONNECT\nreceipt:r\n\n\x00")
	waiting.await("CONNECTED")
	eventually(t, "the sync has begun", stuck.Load)
	// One that comes later, and is silent by choice, shows that the time is up.
	silent := dialSTOMP(t, b, "stomp")
	silent.send(connect)
	_, err := io.Copy(io.Discard, silent.in)
	must(t, err)
	release()
	waiting.await("RECEIPT")
}

func TestAHandoffInTheTurnOfASTOMPDisconnectLeavesNoConnection(t *testing.T) {
	t.Parallel()
	b := started(t, withSTOMP("2"))
	p := connectSTOMP(t, b, "stomp")
	census, err := b.engine.Census()
	must(t, err)
	c, held, sent := census.Connections[0], make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(sent) })
	defer release()
	b.engine.Shard(c.Shard).Post(func() {
		close(held)
		<-sent
		// The next turn precedes the read, and the one after it has the flush.
		b.engine.Shard(c.Shard).Post(func() { b.handOff(c.ID, c.Shard, 1-c.Shard) })
	})
	next(t, held)
	p.send("DISCONNECT\nreceipt:r\n\n\x00")
	release()
	p.await("RECEIPT")
	for id := range 2 {
		must(t, b.engine.Do(id, func() {
			if n := len(b.engine.Shard(id).Connections()); n > 0 {
				t.Errorf("shard %d keeps %d sessions", id, n)
			}
		}))
	}
}

func TestStoppingAPluginEndsItsConnectionsAndKeepsItsCounts(t *testing.T) {
	b, guest := overHTTP(t, withSTOMP("2"))
	plain, web := connectSTOMP(t, b, "stomp"), connectSTOMP(t, b, "http/web-stomp")
	const send = "SEND\ndestination:/queue/q\nreceipt:r\n\n\x00"
	web.send(send)
	web.await("RECEIPT")
	must(t, b.SetPlugin("rabbitmq_web_stomp", false))
	web.await("connection_forced")
	if addrs := b.AddrsOf("http/web-stomp"); len(addrs) > 0 {
		t.Errorf("it still listens on %v", addrs)
	}
	must(t, b.SetPlugin("rabbitmq_web_stomp", true))
	for _, p := range []*stompPeer{plain, connectSTOMP(t, b, "http/web-stomp")} {
		p.send(send)
		p.await("RECEIPT")
	}
	const received = "rabbitmq_global_messages_received_total{protocol=%q}"
	guest.scrape("/metrics").has(t, scraped{fmt.Sprintf(received, "stomp"): 3, fmt.Sprintf(received, "amqp091"): 0})
}

// FuzzRunningSTOMP sends anything after CONNECT and hangs up, and then looks for messages that no queue has.
// In the input, SESSION stands for the session's id.
func FuzzRunningSTOMP(f *testing.F) {
	const start = "SUBSCRIBE\nid:s\nack:client\ndestination:/queue/q\n\n\x00SEND\ndestination:q\n\n1\x00SEND\ndestination:q\nreceipt:r\npersistent:true\n\n2\x00BEGIN\ntransaction:t\n\n\x00"
	for _, seed := range []string{
		"SEND\ndestination:/topic/a\ncontent-length:9000\n\nunfinished",
		"SEND\ndestination:/topic/a\ntransaction:t\nreply-to:/temp-queue/r\n\nheld\x00SEND\ndestination:q\n\nunfinished",
		"ACK\nid:T_s@@SESSION@@1\ntransaction:t\n\n\x00UNSUBSCRIBE\nid:s\n\n\x00ABORT\ntransaction:t\n\n\x00",
		"NACK\nid:T_s@@SESSION@@2\ntransaction:t\n\n\x00SEND\ndestination:q\ntransaction:t\n\n\x00COMMIT\ntransaction:t\nreceipt:\n\n\x00",
		"ACK\nid:T_s@@SESSION@@1\ntransaction:t\n\n\x00NACK\nid:T_s@@SESSION@@2\n\n\x00DISCONNECT\nreceipt:r\n\n\x00",
		"SUBSCRIBE\nid:d\ndurable:true\ndestination:/topic/#\n\n\x00SEND\ndestination:/topic/a\n\n\x00UNSUBSCRIBE\nid:d\ndurable:true\n\n\x00",
		"SUBSCRIBE\nid:r\ndestination:/amq/queue/amq.rabbitmq.reply-to\n\n\x00SUBSCRIBE\nid:x\ndestination:/exchange/amq.fanout\nx-stream-offset:first\n\n\x00",
	} {
		f.Add(start + seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		b := started(t, withSTOMP("2"))
		p := connectSTOMP(t, b, "stomp")
		p.send("SUBSCRIBE\nid:p\ndestination:/topic/p\n\n\x00SEND\ndestination:/topic/p\n\n\x00")
		session := strings.Split(string(p.await("MESSAGE")), "@@")[1]
		go func() {
			_, _ = io.WriteString(p.conn, strings.ReplaceAll(input, "SESSION", session)) // the broker may hang up first
			_ = p.conn.CloseWrite()
		}()
		_, _ = io.Copy(io.Discard, p.in)
		eventually(t, "the connection has ended", func() bool { loads := b.loops.Loads(); return loads[0].Connections+loads[1].Connections == 0 })
		must(t, b.engine.Change(meta.DeleteVHost{Name: "/"}))
		eventually(t, "no message is left", func() bool { loads := b.loops.Loads(); return loads[0].Messages+loads[1].Messages == 0 })
	})
}

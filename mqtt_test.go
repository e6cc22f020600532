package lepus

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/netio/loop"
)

func withMQTT(t testing.TB, cores int) *Broker {
	return started(t, overTCP(map[string]string{
		"mqtt.listeners.tcp.1": "127.0.0.1:0", "tuning.cores": strconv.Itoa(cores), "tuning.handoff": "false", "store.sync": "false",
	}))
}

// A device is a client of MQTT 5 that allocates nothing to read.
type device struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
	body []byte
}

func connectDevice(t testing.TB, b *Broker, id string, expiry uint32) *device {
	conn, err := net.Dial("tcp", b.AddrsOf("mqtt")[0].String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(2*patience)))
	d := &device{t: t, conn: conn, in: bufio.NewReader(conn)}
	d.send((&mqtt.Connect{Version: mqtt.V5, ClientID: []byte(id), Properties: mqtt.Properties{}.WithNumber(mqtt.SessionExpiry, expiry)}).AppendTo(nil))
	d.await(mqtt.TypeConnAck)
	return d
}

func (d *device) send(b []byte) {
	if _, err := d.conn.Write(b); err != nil {
		d.t.Fatal(err)
	}
}

func subscribing(filter string, qos uint8) []byte {
	return mqtt.AppendSubscribe(nil, mqtt.V5, mqtt.TypeSubscribe, 1, mqtt.Subscription{Filter: filter, Options: mqtt.Options{QoS: qos, ID: 7}})
}

func publishing(p mqtt.Publish, payload string) []byte {
	return append(p.AppendTo(nil, mqtt.V5, len(payload)), payload...)
}

// await leaves the packet's body in d.body.
func (d *device) await(want mqtt.Type) (h mqtt.Header) {
	for n := 2; h.Size == 0; n++ {
		start, err := d.in.Peek(n)
		must(d.t, err)
		h, _ = mqtt.ReadHeader(start)
	}
	_, _ = d.in.Discard(h.Size) // it has been seen
	d.body = slices.Grow(d.body[:0], h.BodySize)[:h.BodySize]
	if _, err := io.ReadFull(d.in, d.body); err != nil || h.Type != want {
		d.t.Fatalf("got %s %q, want %s: %v", h.Type, d.body, want, err)
	}
	return h
}

func (d *device) delivery() (id uint16, payload []byte) {
	var p mqtt.Publish
	flags := d.await(mqtt.TypePublish).Flags
	at, err := p.Read(mqtt.V5, flags, d.body)
	must(d.t, err)
	return p.ID, d.body[at:]
}

// A batchOfMQTT is messages from one device to another, with every acknowledgement that their QoS has.
type batchOfMQTT struct {
	from, to         *device
	qos              uint8
	publishes, acks  []byte
	ids, deliveryIDs []uint16
}

func newBatchOfMQTT(from, to *device, qos uint8, count int) *batchOfMQTT {
	to.send(subscribing("a/#", qos))
	to.await(mqtt.TypeSubAck)
	b := &batchOfMQTT{from: from, to: to, qos: qos}
	properties := mqtt.Properties{}.WithNumber(mqtt.MessageExpiry, 600).With(mqtt.Property{ID: mqtt.UserProperty, Name: []byte("k"), Data: []byte("v")})
	for n := range uint16(count) {
		topic := []string{"a/b", "a/b", "a/b.c"}[n%3]
		b.ids = append(b.ids, n+1)
		b.publishes = append(b.publishes, publishing(mqtt.Publish{Topic: []byte(topic), QoS: qos, ID: n + 1, Properties: properties}, string(rune(n)))...)
	}
	return b
}

func (b *batchOfMQTT) pass() {
	b.from.send(b.publishes)
	b.deliveryIDs = b.deliveryIDs[:0]
	for n := range b.ids {
		id, payload := b.to.delivery()
		if b.deliveryIDs = append(b.deliveryIDs, id); int(payload[0]) != n {
			b.to.t.Fatalf("message %d came in the place of %d", payload[0], n)
		}
	}
	send := func(d *device, t mqtt.Type, ids []uint16) {
		b.acks = b.acks[:0]
		for _, id := range ids {
			b.acks = mqtt.AppendAck(b.acks, mqtt.V5, t, id, mqtt.Success)
		}
		d.send(b.acks)
	}
	await := func(d *device, t mqtt.Type) {
		for range b.ids {
			d.await(t)
		}
	}
	switch b.qos {
	case 1:
		send(b.to, mqtt.TypePubAck, b.deliveryIDs)
		await(b.from, mqtt.TypePubAck)
	case 2:
		send(b.to, mqtt.TypePubRec, b.deliveryIDs)
		await(b.to, mqtt.TypePubRel)
		send(b.to, mqtt.TypePubComp, b.deliveryIDs)
		await(b.from, mqtt.TypePubRec)
		send(b.from, mqtt.TypePubRel, b.ids)
		await(b.from, mqtt.TypePubComp)
	}
}

func TestSteadyMQTTFlowAllocatesNothing(t *testing.T) {
	for qos := range uint8(3) {
		t.Run("QoS "+strconv.Itoa(int(qos)), func(t *testing.T) {
			b := withMQTT(t, 2)
			wantNoAllocation(t, newBatchOfMQTT(connectDevice(t, b, "from", 0), connectDevice(t, b, "to", 0), qos, 100).pass)
		})
	}
}

func TestMQTTConnectionsChangeLoopsUnnoticed(t *testing.T) {
	t.Parallel()
	b := withMQTT(t, 3)
	older := connectDevice(t, b, "to", 600)
	batch, m := newBatchOfMQTT(connectDevice(t, b, "from", 600), older, 2, 100), newMover(t, b)
	eventually(t, "each has moved often", func() bool {
		batch.pass()
		return m.shuffle() >= 5
	})
	connectDevice(t, b, "to", 600)
	older.await(mqtt.TypeDisconnect)
}

// FuzzRunningMQTTConnection sends anything after a CONNECT, and hangs up.
func FuzzRunningMQTTConnection(f *testing.F) {
	ack := func(t mqtt.Type) []byte { return mqtt.AppendAck(nil, mqtt.V5, t, 1, mqtt.Success) }
	for qos := range uint8(3) {
		message := publishing(mqtt.Publish{Topic: []byte("a/b.c"), QoS: qos, ID: 1, Retain: qos != 1, Properties: mqtt.Properties{}.WithNumber(mqtt.TopicAlias, 1)}, "payload")
		start := slices.Concat(message, subscribing("a/#", qos), subscribing("$share/g/#", qos), message, message, []byte(mqtt.PingReq))
		for _, seed := range [][]byte{
			slices.Concat(ack(mqtt.TypePubAck), ack(mqtt.TypePubRec), ack(mqtt.TypePubRel), ack(mqtt.TypePubComp)),
			slices.Concat(mqtt.AppendSubscribe(nil, mqtt.V5, mqtt.TypeUnsubscribe, 1, mqtt.Subscription{Filter: "$share/g/#"}), message[:len(message)-2]),
			slices.Concat(subscribing("a/#", 2-qos), mqtt.AppendDisconnect(nil, mqtt.V5, mqtt.Success, nil)),
		} {
			f.Add(slices.Concat(start, seed), qos > 0)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte, kept bool) {
		b := withMQTT(t, 2)
		var expiry uint32
		if kept {
			expiry = 600
		}
		fuzzed := connectDevice(t, b, "fuzzed", expiry)
		go func() {
			_, _ = fuzzed.conn.Write(input) // the broker may hang up first
			_ = fuzzed.conn.(*net.TCPConn).CloseWrite()
		}()
		_, _ = io.Copy(io.Discard, fuzzed.in)
		// This ends the session, and so whatever remains is a leak.
		must(t, cmp.Or(fuzzed.conn.Close(), connectDevice(t, b, "fuzzed", 0).conn.Close()))
		v := b.engine.State.VHost("/")
		eventually(t, "nothing is left", func() bool {
			return slices.Equal(b.loops.Loads(), []loop.Load{{}, {}}) && len(v.Queues()) == 0 && v.ClientCount() == 0
		})
	})
}

package lepus

import (
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// withExchangeX returns a broker, and a way to replace its exchange x with one that leads to a new queue.
func withExchangeX(t *testing.T) (b *Broker, replace func(queue string)) {
	b = started(t, overTCP(map[string]string{"mqtt.listeners.tcp.1": "127.0.0.1:0", "mqtt.exchange": "x", "stomp.listeners.tcp.1": "127.0.0.1:0"}))
	replace = func(queue string) {
		must(t, b.engine.Change(
			meta.DeleteExchange{VHost: "/", Name: "x"}, meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: "x", Kind: "topic"}},
			meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: queue}},
			meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "x", Destination: queue, Key: "#"}},
		))
	}
	replace("old")
	return b, replace
}

func awaitHead(t *testing.T, b *Broker) {
	eventually(t, "the start of the message has arrived", func() bool { return b.loops.Loads()[0].Messages == 1 })
}

// beginMQTT sends all of a message but its last byte.
func beginMQTT(t *testing.T, b *Broker, retain bool) (d *device, rest []byte) {
	d, packet := connectDevice(t, b, "d", 0), publishing(mqtt.Publish{Topic: []byte("k"), QoS: 1, ID: 1, Retain: retain}, "ab")
	d.send(packet[:len(packet)-1])
	awaitHead(t, b)
	return d, packet[len(packet)-1:]
}

func TestAMessageGoesByTheExchangeThatThereIsWhenItIsWhole(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*testing.T, *Broker) (finish func()){
		"0-9-1": func(t *testing.T, b *Broker) func() {
			c := connect(t, b)
			c.send(frames{}.announce("x", "k", nil, 1))
			awaitHead(t, b)
			return func() { c.send(frames{}.body(1)) }
		},
		"1.0": func(t *testing.T, b *Broker) func() {
			c, m := connect10(t, b), message10(1, 100)
			c.send(new(frames10).attach(0, "/exchanges/x/k", false, wire10.SendUnsettled).transfer(0, 0, false, true, m[:50]).
				attach(1, "/exchanges/x/j", false, wire10.SendUnsettled).B)
			c.await10(new(wire10.Frame), wire10.AttachFrame)
			c.await10(new(wire10.Frame), wire10.AttachFrame)
			return func() { c.send(new(frames10).transfer(0, 0, false, false, m[50:]).B) }
		},
		"MQTT": func(t *testing.T, b *Broker) func() {
			d, rest := beginMQTT(t, b, false)
			return func() { d.send(rest) }
		},
		"MQTT, retained": func(t *testing.T, b *Broker) func() {
			d, rest := beginMQTT(t, b, true)
			return func() { d.send(rest) }
		},
		"STOMP": func(t *testing.T, b *Broker) func() {
			p := connectSTOMP(t, b, "stomp")
			p.send("SEND\ndestination:/exchange/x/k\ncontent-length:2\n\na")
			awaitHead(t, b)
			return func() { p.send("b\x00") }
		},
		"a shovel at an alarm": func(t *testing.T, b *Broker) func() {
			must(t, b.engine.Change(meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "from"}}))
			c := connect(t, b)
			c.send(frames{}.publish("", "from", nil, 1))
			c.depth("from")
			host{b}.SetDiskLimit(1 << 60)
			eventually(t, "the alarm is raised", func() bool { return b.engine.Alarm() != "" })
			must(t, b.engine.Change(meta.Parameter{VHost: "/", Component: "shovel", Name: "s",
				Value: []byte(`{"src-uri":"amqp://","src-queue":"from","dest-uri":"amqp://","dest-exchange":"x","reconnect-delay":0.1}`)}))
			eventually(t, "the shovel is blocked", func() bool {
				census, err := b.engine.Census()
				return err == nil && slices.ContainsFunc(census.Connections, func(c shard.ConnectionInfo) bool { return c.State == "blocked" })
			})
			return func() { host{b}.SetDiskLimit(0) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, replace := withExchangeX(t)
			finish := begin(t, b)
			replace("new")
			finish()
			c := connect(t, b)
			eventually(t, "a queue has the message", func() bool { return c.depth("old")+c.depth("new") > 0 })
			if c.depth("old") > 0 {
				t.Error("it went by the exchange that was deleted")
			}
		})
	}
}

func TestAnMQTTMessageFinishedAfterItsExchangeWasDeletedEndsItsConnection(t *testing.T) {
	t.Parallel()
	b, _ := withExchangeX(t)
	d, rest := beginMQTT(t, b, false)
	must(t, b.engine.Change(meta.DeleteExchange{VHost: "/", Name: "x"}))
	d.send(rest)
	d.await(mqtt.TypeDisconnect)
	if depth, live := connect(t, b).depth("old"), b.loops.Loads()[0].Messages; depth != 0 || live != 0 {
		t.Errorf("%d messages are queued, and %d alive", depth, live)
	}
}

func TestMessageFinishedAfterItsExchangeWasDeletedIsRefused(t *testing.T) {
	b := started(t, overTCP(nil))
	publisher, other := connect(t, b), connect(t, b)
	f := frames(frames{}.method(wire091.ExchangeDeclare).Short(0).ShortStr("x").ShortStr("fanout").Bits().Table(nil).End())
	publisher.send(f.declare("q", true).bind("q", "x", "", nil).announce("x", "", nil, 1))
	eventually(t, "the header has arrived", func() bool { return b.loops.Loads()[0].Messages == 1 })
	other.send(frames{}.method(wire091.ExchangeDelete).Short(0).ShortStr("x").Bits().End())
	other.await(wire091.ExchangeDeleteOK)

	publisher.send(frames{}.body(1))
	publisher.await(wire091.ExchangeDeclareOK)
	publisher.send(frames{}.method(wire091.ChannelClose).Short(200).ShortStr("").Long(0).End())
	_, payload := publisher.frame()
	if method, args := wire091.ReadMethod(payload); method != wire091.ChannelClose || args.Short() != uint16(wire091.NotFound) {
		t.Errorf("got %s %q, want 404", method, payload)
	}
	if depth, live := other.depth("q"), b.loops.Loads()[0].Messages; depth != 0 || live != 0 {
		t.Errorf("%d messages are queued, and %d alive", depth, live)
	}
}

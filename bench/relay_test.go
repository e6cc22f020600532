package bench

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/codec/wire091"
)

func startRelay(t *testing.T, relay *Relay) Target {
	ctx, stop := context.WithCancel(context.Background())
	listening, ended := make(chan net.Addr), make(chan error)
	relay.Dir = t.TempDir()
	go func() { ended <- relay.Serve(ctx, "127.0.0.1:0", func(a net.Addr) { listening <- a }) }()
	select {
	case err := <-ended:
		t.Fatal(err)
	case address := <-listening:
		t.Cleanup(func() {
			if stop(); <-ended != nil {
				t.Error("the relay ended with an error")
			}
		})
		return target(t, "relay://"+address.String())
	}
	stop()
	return Target{}
}

func TestTheRelayPassesEveryCheck(t *testing.T) {
	workloads := slices.DeleteFunc(coreWorkloads(), func(w Workload) bool { return w.Kind == Binds })
	workloads = append(workloads,
		selectOne(t, "confirm", Overrides{Queues: new(2), Publishers: new(3), Consumers: new(5)}),
		selectOne(t, "persistent", Overrides{Size: new(3 * frameMax), Publishers: new(2)}))
	for relay, workloads := range map[*Relay][]Workload{{}: workloads, {Spin: true}: workloads[:1]} {
		to := startRelay(t, relay)
		for _, w := range workloads {
			if cell := measureOne(t, to, w, brief); cell.Median == nil {
				t.Errorf("%s: %+v", w.Name, cell)
			}
		}
	}
}

func TestAWorkloadThatATargetCannotRunIsNoFailure(t *testing.T) {
	workloads, err := Scenarios{}.Select([]string{"bind", "prefetch-1", "tls", "idle"}, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	report, err := Run(t.Context(), []Target{target(t, "relay://127.0.0.1:1"), target(t, "nats://127.0.0.1:2")}, workloads, brief)
	var table strings.Builder
	if err != nil || report.Err() != nil || report.WriteTable(&table) != nil || strings.Count(table.String(), "n/a") != 8 {
		t.Errorf("error %v with the table\n%s", err, &table)
	}
}

func TestTheRelayConfirmsOnlyWhatIsSynced(t *testing.T) {
	relay, sent := &Relay{exchange: relayExchange{durable: true}}, new(recorder)
	p := &peer{amqpConn: amqpConn{link: &link{transport: sent}}, relay: relay, greeted: true, confirms: true}
	publish, _ := newRig(t, "persistent", Overrides{}, 0).script.batch(0, 2, nil)
	wantError(t, feed(p.link, publish, p.parse), "")
	if relay.flush(); len(sent.bytes) > 0 || len(relay.unsynced) < 400 {
		t.Fatalf("with %d bytes unsynced it sent %q", len(relay.unsynced), sent.bytes)
	}
	relay.unsynced = nil
	if relay.flush(); !slices.Equal(sent.bytes, wire091.Begin(nil, channel, wire091.BasicAck).LongLong(2).Bits(true).End()) {
		t.Errorf("after the sync it sent %q", sent.bytes)
	}
}

// A recorder is a transport that keeps what is sent.
type recorder struct {
	transport
	bytes []byte
}

func (r *recorder) send(b []byte) (int, error) {
	r.bytes = append(r.bytes, b...)
	return len(b), nil
}

func FuzzRelayInput(f *testing.F) {
	c, x := &amqpConn{link: new(link)}, topology{exchange: "x"}
	c.out = c.begin(wire091.ExchangeDeclare).Short(0).ShortStr("x").ShortStr("direct").Bits().Table(nil).End()
	c.out = x.declareQueue(c, 0).End()
	c.out = c.begin(wire091.BasicConsume).Short(0).ShortStr(x.queue(0)).ShortStr("000").Bits().Table(nil).End()
	publish, _ := newRig(f, "direct-16", Overrides{}, 0).script.batch(0, 2, nil)
	f.Add(slices.Concat([]byte(wire091.ProtocolHeader), c.out, publish), uint8(5))
	f.Fuzz(func(t *testing.T, input []byte, split uint8) {
		output := func(chunk int) []byte {
			p := &peer{amqpConn: amqpConn{link: new(link)}, relay: new(Relay)}
			for piece := range slices.Chunk(input, chunk) {
				if feed(p.link, piece, p.parse) != nil {
					break
				}
			}
			return p.out
		}
		if whole, pieces := output(len(input)+1), output(int(split)+1); !slices.Equal(whole, pieces) {
			t.Errorf("in one piece it answers %q, and in several %q", whole, pieces)
		}
	})
}

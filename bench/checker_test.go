package bench

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A rig is a publisher and its consumers with no sockets: the test plays the broker.
type rig struct {
	*checker
	consumers []*amqpConsumer
	publisher *amqpPublisher
	tags      []uint64
}

func newRig(t testing.TB, name string, o Overrides, sent uint64) *rig {
	w := selectOne(t, name, o)
	d := &amqpDriver{run: &run{workload: w, topology: newTopology(w)}, frameMax: wire091.MinFrameMax}
	d.topology.exchange = "x"
	r := &rig{checker: newChecker(w, d.topology, newScript(w, newRouting(w).routes, d)), tags: make([]uint64, w.Consumers)}
	r.publishers = []*publisher{{link: new(link), confirms: w.Confirms, sent: sent}}
	r.publisher = &amqpPublisher{&amqpConn{link: r.publishers[0].link}, r.publishers[0]}
	for i := range w.Consumers {
		c := &consumer{&link{bodySize: w.Size}, i, r.checker, r.subscriptions(i, w.Consumers)}
		r.consumers = append(r.consumers, d.newConsumer(&amqpConn{link: c.link}, c))
	}
	return r
}

func selectOne(t testing.TB, name string, o Overrides) Workload {
	t.Helper()
	workloads, err := Scenarios{}.Select([]string{name}, o)
	if err != nil {
		t.Fatal(err)
	}
	return workloads[len(workloads)-1]
}

// asDelivery rewrites the frames of a publish.
func asDelivery(publish []byte, consumerTag string, tag uint64) []byte {
	_, _, size := wire091.FrameStart(publish)
	end := wire091.FrameStartSize + size
	method := wire091.Begin(nil, channel, wire091.BasicDeliver).ShortStr(consumerTag).LongLong(tag).Bits()
	return append(method.Raw(publish[wire091.FrameStartSize+6:end-1]).End(), publish[end+1:]...)
}

func (r *rig) frames(consumer, subscription int, n uint64) []byte {
	r.tags[consumer]++
	publish, _ := r.script.batch(newMessageID(0, n), 1, nil)
	return asDelivery(publish, consumerTag(subscription), r.tags[consumer])
}

// feed stands in for fill, and like it reuses the buffer.
func feed(c *link, b []byte, parse func() error) error {
	c.in, c.parsed = append(c.in[:copy(c.in, c.in[c.parsed:])], b...), 0
	return parse()
}

func (r *rig) deliver(consumer int, frames []byte) error {
	return feed(r.consumers[consumer].link, frames, r.consumers[consumer].parse)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if text == "" && err != nil || text != "" && (err == nil || !strings.Contains(err.Error(), text)) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestCheckerJudgesWhatEachQueueGets(t *testing.T) {
	type arrival struct{ consumer, message int }
	competing, twoQueues := Overrides{Consumers: new(2)}, Overrides{Consumers: new(2), Queues: new(2)}
	fanout := Overrides{Consumers: new(2), Queues: new(2), Exchange: new("fanout")}
	for _, test := range []struct {
		name     string
		load     Overrides
		arrivals []arrival
		want     string
	}{
		{"competing consumers overtake each other", competing, []arrival{{1, 1}, {1, 2}, {0, 0}}, ""},
		{"both competitors get one message", competing, []arrival{{1, 1}, {0, 1}}, "message 1 of publisher 0 came twice"},
		{"one competitor's are out of order", competing, []arrival{{1, 2}, {1, 0}}, "was reordered"},
		{"no competitor gets one", competing, []arrival{{0, 0}, {1, 2}}, "message 1 of publisher 0 is lost"},
		{"queues take turns", twoQueues, []arrival{{1, 1}, {0, 0}, {0, 2}}, ""},
		{"wrong queue", twoQueues, []arrival{{1, 0}}, "belongs in queue 0"},
		{"never sent", twoQueues, []arrival{{1, 3}}, "was never published"},
		{"fanout is complete", fanout, []arrival{{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}}, ""},
		{"fanout lacks a last copy", fanout, []arrival{{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}}, "queue 1: message 2 of publisher 0 is lost"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, "direct-16", test.load, 3)
			var err error
			for _, a := range test.arrivals {
				if err == nil {
					err = r.deliver(a.consumer, r.frames(a.consumer, 0, uint64(a.message)))
				}
			}
			if err == nil {
				err = r.missing()
			}
			wantError(t, err, test.want)
		})
	}
}

func TestEveryByteThatIsSentIsChecked(t *testing.T) {
	load := Overrides{Queues: new(1), Bindings: new(1), Persistent: new(true)}
	for _, name := range []string{"topic", "headers"} {
		good := newRig(t, name, load, 1).frames(0, 0, 0)
		for i := range good {
			r := newRig(t, name, load, 1)
			bad := slices.Clone(good)
			bad[i] ^= 0x41
			if r.deliver(0, bad) == nil && r.missing() == nil {
				t.Errorf("%s: a change to byte %d of %q passed", name, i, good)
			}
		}
	}
}

func TestDeliveriesMaySplitAnywhere(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		size := rapid.IntRange(idSize, 3*wire091.MinFrameMax).Draw(rt, "size")
		r := newRig(t, "headers", Overrides{Size: &size, Queues: new(1), Bindings: new(2), Acks: new(true)}, 2)
		var stream []byte
		for frames := slices.Concat(r.frames(0, 0, 0), r.frames(0, 0, 1)); len(frames) > 0; {
			_, _, rest := cut(frames)
			stream, frames = append(stream, frames[:len(frames)-len(rest)]...), rest
			if rapid.Bool().Draw(rt, "heartbeat") {
				stream = append(stream, wire091.Heartbeat...)
			}
		}
		for chunk := range slices.Chunk(stream, rapid.IntRange(1, 600).Draw(rt, "chunk")) {
			if err := r.deliver(0, chunk); err != nil {
				rt.Fatal(err)
			}
		}
		ack := func(b []byte, tag uint64) []byte {
			return wire091.Begin(b, channel, wire091.BasicAck).LongLong(tag).Bits().End()
		}
		if got := r.consumers[0].out; r.missing() != nil || !slices.Equal(got, ack(ack(nil, 1), 2)) {
			rt.Fatalf("missing: %v; acks: %q", r.missing(), got)
		}
	})
}

func TestEachPublishIsConfirmedOnce(t *testing.T) {
	for _, test := range []struct {
		tags []int // negative for multiple
		want string
	}{
		{[]int{1, 2, 3}, ""},
		{[]int{3, 1, 2}, ""},
		{[]int{2, -3}, ""},
		{[]int{1, 1}, "publish 1 was confirmed twice"},
		{[]int{3, 3}, "publish 3 was confirmed twice"},
		{[]int{-2, 1}, "publish 1 was confirmed twice"},
		{[]int{-2, -2}, "publish 2 was confirmed twice"},
		{[]int{4}, "never sent"},
		{[]int{1, 3}, "publish 2 of publisher 0 is unconfirmed"},
	} {
		r := newRig(t, "confirm", Overrides{}, 3)
		err := r.deliver(0, slices.Concat(r.frames(0, 0, 0), r.frames(0, 0, 1), r.frames(0, 0, 2)))
		var acks []byte
		for _, tag := range test.tags {
			acks = wire091.Begin(acks, channel, wire091.BasicAck).LongLong(uint64(max(tag, -tag))).Bits(tag < 0).End()
		}
		err = errors.Join(err, feed(r.publishers[0].link, acks, r.publisher.parse), r.missing())
		wantError(t, err, test.want)
	}
}

func TestLedgerAgreesWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l ledger
		seen, lowest := map[uint64]bool{}, uint64(0)
		for _, step := range rapid.SliceOfN(rapid.IntRange(-3, 200), 50, 500).Draw(t, "steps") {
			n := uint64(max(int(lowest)+step, 0))
			if step%7 == 0 {
				if l.tickThrough(n) != (n >= lowest) {
					t.Fatalf("tickThrough(%d) is wrong with %d missing", n, lowest)
				}
				lowest = max(lowest, n+1)
			} else if l.tick(n) != (n >= lowest && !seen[n]) {
				t.Fatalf("tick(%d) is wrong", n)
			}
			for seen[n] = true; seen[lowest]; {
				lowest++
			}
			if l.next != lowest {
				t.Fatalf("next is %d, want %d", l.next, lowest)
			}
		}
	})
}

// replayer returns a function that publishes a batch and checks its deliveries, all in memory.
func replayer(t testing.TB, name string, batch int) func() {
	r := newRig(t, name, Overrides{}, 0)
	p, c := r.publishers[0], r.consumers[0]
	var stream []byte
	for n := range batch {
		stream = append(stream, r.frames(0, n%len(c.subscriptions), uint64(n))...)
	}
	return func() {
		c.out, c.deliveryTag, c.in, c.parsed = c.out[:0], 0, stream, 0
		for _, ledgers := range r.arrived {
			clear(ledgers)
		}
		if _, p.sent = r.script.batch(0, uint64(batch), nil); c.parse() != nil || c.deliveryTag != p.sent {
			t.Fatal("the replay failed its check")
		}
	}
}

var replayed = []string{"direct-16", "confirm", "topic", "headers"}

func TestAMessageAllocatesNothing(t *testing.T) {
	for _, name := range replayed {
		if n := testing.AllocsPerRun(10, replayer(t, name, 256)); n > 0 {
			t.Errorf("%s: %v allocations for a batch", name, n)
		}
	}
}

func BenchmarkPublishAndCheck(b *testing.B) {
	const batch = 256
	for _, name := range replayed {
		b.Run(name, func(b *testing.B) {
			replay := replayer(b, name, batch)
			for b.Loop() {
				replay()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/message")
		})
	}
}

func FuzzBrokerInput(f *testing.F) {
	f.Add(newRig(f, "confirm", Overrides{}, 2).frames(0, 0, 0), uint8(9))
	f.Add(wire091.Begin(nil, channel, wire091.BasicAck).LongLong(2).Bits(true).End(), uint8(0))
	f.Add(wire091.Begin(nil, 0, wire091.ConnectionBlocked).ShortStr("memory").End(), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, split uint8) {
		r := newRig(t, "confirm", Overrides{}, 2)
		p := r.publishers[0]
		var consumerErr, publisherErr error
		for chunk := range slices.Chunk(input, int(split)+1) {
			if consumerErr == nil {
				consumerErr = r.deliver(0, chunk)
			}
			if publisherErr == nil {
				publisherErr = feed(p.link, chunk, r.publisher.parse)
			}
		}
		if r.delivered > p.sent || p.confirmed.next > p.sent {
			t.Fatalf("accepted %d deliveries and %d confirms for %d publishes", r.delivered, p.confirmed.next, p.sent)
		}
	})
}

package lepus

import (
	"bufio"
	"io"
	"math"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/netio/loop"
)

// frames10 are those of AMQP 1.0, on channel 0.
type frames10 struct{ wire10.Writer }

func (f *frames10) frame(d wire10.Descriptor, fields func()) *frames10 {
	frame := f.OpenFrame(0, d)
	fields()
	f.CloseFrame(frame, 0)
	return f
}

func (f *frames10) attach(handle uint32, address string, receives bool, mode uint32) *frames10 {
	var source, target wire10.Writer
	terminus := wire10.Terminus{Kind: wire10.Source, Address: new(wire10.Writer).String(address).First(), Dynamic: address == ""}
	source.Terminus(&terminus)
	terminus.Kind = wire10.Target
	paired := target.Terminus(&terminus).First()
	var properties wire10.Writer
	entries := properties.Open(wire10.Map)
	f.Attach(0, &wire10.Attach{
		Name: []byte(address), Handle: handle, IsReceiver: receives, SendMode: mode, Source: source.First(), Target: paired,
		Properties: properties.Symbol("paired").Bool(true).Close(entries).First(),
	})
	return f
}

func (f *frames10) credit(handle, credit, window uint32, drain bool) *frames10 {
	f.Flow(0, &wire10.Flow{IncomingWindow: window, OutgoingWindow: math.MaxInt32, HasHandle: true, Handle: handle, Credit: credit, Drain: drain})
	return f
}

func (f *frames10) transfer(handle, id uint32, settled, more bool, payload []byte) *frames10 {
	f.B = append(wire10.AppendTransfer(f.B, 0, handle, id, settled, more, len(payload)), payload...)
	return f
}

func (f *frames10) settle(first, last uint32, state wire10.Value) *frames10 {
	f.Disposition(0, &wire10.Disposition{IsReceiver: true, First: first, Last: last, Settled: true, State: state})
	return f
}

// message10 has properties of every kind that the broker converts.
func message10(id int64, size int) []byte {
	var w wire10.Writer
	properties := w.Composite(wire10.PropertiesSection)
	w.Number(wire10.Ulong, id).Null().Null().Null().String("/queues/a%20b").Close(properties)
	application := w.Describe(wire10.ApplicationSection).Open(wire10.Map)
	w.String("colour").String("red").Close(application).DataHead(size)
	return append(w.B, make([]byte, size)...)
}

// connect10 opens a connection of AMQP 1.0 with one session.
func connect10(t testing.TB, b *Broker) *client {
	t.Helper()
	conn, err := net.Dial(b.Addrs()[0].Network(), b.Addrs()[0].String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	c, f := &client{t, conn, bufio.NewReaderSize(conn, 2*clientFrameMax)}, &frames10{wire10.Writer{B: []byte(wire10.SASLHeader)}}
	f.frame(wire10.SASLInit, func() { f.Symbol("ANONYMOUS") })
	f.B = append(f.B, wire10.AMQPHeader...)
	f.frame(wire10.OpenFrame, func() { f.String("test").Null().Uint(4096) })
	c.send(f.frame(wire10.BeginFrame, func() { f.Null().Uint(0).Uint(math.MaxInt32).Uint(math.MaxInt32) }).B)
	c.await10(new(wire10.Frame), wire10.BeginFrame)
	return c
}

// await10 skips all that precedes a frame of that kind, except the end of anything.
func (c *client) await10(f *wire10.Frame, want wire10.Descriptor) {
	for f.Descriptor = 0; f.Descriptor != want; {
		b, err := c.in.Peek(wire10.FrameHeaderSize)
		if must(c.t, err); !wire10.IsHeader(b) {
			b, err = c.in.Peek(wire10.FrameSize(b))
			must(c.t, err)
			must(c.t, f.Decode(b))
		}
		if _, _ = c.in.Discard(len(b)); f.Descriptor >= wire10.DetachFrame && f.Descriptor <= wire10.CloseFrame {
			c.t.Fatalf("got %s, want %s: %q", f.Descriptor, want, b)
		}
	}
}

func TestSteadyFlowOfAMQP10AllocatesNothing(t *testing.T) {
	for name, config := range map[string]func(*testing.T) Config{
		"one core": func(*testing.T) Config { return overTCP(nil) }, "across cores": func(t *testing.T) Config { return acrossCores(t) },
	} {
		for how, mode := range map[string]uint32{"settled": wire10.SendSettled, "unsettled": wire10.SendUnsettled} {
			t.Run(name+" "+how, func(t *testing.T) { checkFlow10(t, started(t, config(t)), mode) })
		}
	}
}

// checkFlow10 sends each message to a consumer of each version.
func checkFlow10(t *testing.T, b *Broker, mode uint32) {
	const batch = 50
	publisher, consumer, old := connect10(t, b), connect10(t, b), connect(t, b)
	old.send(frames{}.declare("new", true).declare("old", true).bind("new", "amq.fanout", "", nil).bind("old", "amq.fanout", "", nil).consume("old", true))
	old.depth("old")
	publisher.send(new(frames10).attach(0, "/exchanges/amq.fanout", false, mode).B)
	consumer.send(new(frames10).attach(0, "/queues/new", true, mode).credit(0, math.MaxInt32, math.MaxInt32, false).B)
	f, out, sent, settled := new(wire10.Frame), new(frames10), uint32(0), mode == wire10.SendSettled
	consumer.await10(f, wire10.AttachFrame)
	messages := [][]byte{message10(1, 16), message10(1, 16), message10(2, 16)}
	wantNoAllocation(t, func() {
		for out.B = out.B[:0]; len(out.B) == 0 || sent%batch != 0; sent++ {
			out.transfer(0, sent, settled, false, messages[sent%3])
		}
		publisher.send(out.B)
		for range batch {
			consumer.await10(f, wire10.TransferFrame)
			old.await(wire091.BasicDeliver)
		}
		if out.B = out.B[:0]; !settled {
			consumer.send(out.settle(sent-batch, sent-batch, wire10.AcceptedState).settle(sent-batch+1, sent-1, wire10.AcceptedState).B)
			for d := (wire10.Disposition{}); d.Last != sent-1; must(t, d.Decode(&f.Fields)) {
				publisher.await10(f, wire10.DispositionFrame)
			}
		}
	})
}

func TestAnAlarmClosesTheWindowsOfAMQP10AndLetsConsumersGoOn(t *testing.T) {
	b := started(t, overTCP(nil))
	c, f := connect10(t, b), new(wire10.Frame)
	wantWindow := func(open bool) {
		t.Helper()
		var flow wire10.Flow
		c.await10(f, wire10.FlowFrame)
		if must(t, flow.Decode(&f.Fields)); flow.IncomingWindow > 0 != open {
			t.Fatalf("the window is %d", flow.IncomingWindow)
		}
	}
	c.send(new(frames10).attach(0, "q", false, wire10.SendUnsettled).B)
	wantWindow(true)
	b.engine.SetWatermark(0)
	wantWindow(false)
	// What was on its way is taken, and a message that has begun may be finished.
	onItsWay := message10(1, 100)
	c.send(new(frames10).transfer(0, 0, false, true, onItsWay[:50]).B)
	wantWindow(true)
	c.send(new(frames10).transfer(0, 0, false, false, onItsWay[50:]).B)
	wantWindow(false)
	c.send(new(frames10).attach(1, "q", true, wire10.SendSettled).credit(1, 1, 10, false).B)
	c.await10(f, wire10.TransferFrame)
	b.engine.SetWatermark(1 << 40)
	wantWindow(true)
}

// FuzzRunningConnectionOfAMQP10 sends anything after a handshake, and hangs up. The
// queue "far" is on another core than the connection.
func FuzzRunningConnectionOfAMQP10(f *testing.F) {
	var modified, request wire10.Writer
	outcome := modified.Composite(wire10.Modified)
	annotations := modified.Bool(true).Bool(false).Open(wire10.Map)
	modified.Symbol("x-why").String("so").Close(annotations).Close(outcome)
	properties := request.Composite(wire10.PropertiesSection)
	request.String("id").Null().String("/bindings?src=a&dstq=far&key=").String("GET").Close(properties).Describe(wire10.ValueSection).Null()
	large := message10(1, 9000)
	for _, address := range []string{"/queues/far", "/topic/a", ""} {
		start := func() *frames10 {
			return new(frames10).attach(0, address, true, wire10.SendUnsettled).attach(1, address, false, wire10.SendMixed).
				transfer(1, 0, true, false, message10(1, 3)).transfer(1, 1, false, true, large[:100]).transfer(1, 1, false, false, large[100:])
		}
		detached, ended := start().credit(0, 5, 2, true), start().credit(0, 5, 100, true)
		for _, seed := range []*frames10{
			start().credit(0, 5, 100, true).settle(0, 1, modified.First()).transfer(1, 2, false, true, large),
			start().attach(2, address, true, wire10.SendSettled).credit(2, 5, 2, true),
			start().attach(2, "/management", true, wire10.SendSettled).attach(3, "/management", false, wire10.SendSettled).
				transfer(3, 2, true, false, request.B).credit(2, 1, 9, false),
			detached.frame(wire10.DetachFrame, func() { detached.Uint(0) }),
			ended.frame(wire10.EndFrame, func() {}).frame(wire10.CloseFrame, func() {}),
		} {
			f.Add(seed.B)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		b := started(t, acrossCores(t))
		other, fuzzed := connect(t, b), connect10(t, b)
		other.depth("far")
		go func() {
			_, _ = fuzzed.conn.Write(input) // the broker may hang up first
			_ = fuzzed.conn.(*net.UnixConn).CloseWrite()
		}()
		_, _ = io.Copy(io.Discard, fuzzed.in)
		eventually(t, "the connection has ended", func() bool { return b.loops.Loads()[1].Connections == 0 })

		other.send(frames{}.declare("after", true).publish("", "after", nil, 1).consume("after", true))
		other.await(wire091.BasicDeliver)
		for _, q := range b.engine.State.VHost("/").Queues() {
			_, _ = b.engine.DeleteQueue(q, false, false) // an exclusive one may be going by itself
		}
		eventually(t, "no message is left", func() bool { return slices.Equal(b.loops.Loads(), []loop.Load{{Connections: 1}, {}}) })
		must(t, other.conn.Close())
	})
}

package test

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/wire10"
)

// A raw10 speaks AMQP 1.0 frame by frame, on channel 0, for what no library lets its user do.
type raw10 struct {
	t              *testing.T
	socket         net.Conn
	sent, received uint32 // transfers
	frameMax, idle uint32
	incomingWindow uint32
}

func frame10(d wire10.Descriptor, fields func(*wire10.Writer), payload ...byte) []byte {
	var w wire10.Writer
	frame := w.OpenFrame(0, d)
	fields(&w)
	w.CloseFrame(frame, len(payload))
	return append(w.B, payload...)
}

func begin10(t *testing.T, socket net.Conn, r raw10) *raw10 {
	t.Helper()
	r.t, r.socket = t, socket
	check(t, socket.SetDeadline(time.Now().Add(patience)))
	r.send([]byte(wire10.SASLHeader), frame10(wire10.SASLInit, func(w *wire10.Writer) { w.Symbol("PLAIN").Bytes(wire10.Binary, []byte(plainLogin(t))) }))
	equal(t, "header", string(r.read(8)), wire10.SASLHeader)
	r.expect(wire10.SASLMechanisms)
	equal(t, "outcome", r.expect(wire10.SASLOutcome).Uint(), 0)
	r.send([]byte(wire10.AMQPHeader), frame10(wire10.OpenFrame, func(w *wire10.Writer) {
		w.String("test").Null().OptionalUint(r.frameMax, r.frameMax > 0).Null().Uint(r.idle)
	}), frame10(wire10.BeginFrame, func(w *wire10.Writer) { w.Null().Uint(0).Uint(r.incomingWindow).Uint(math.MaxInt32) }))
	equal(t, "header", string(r.read(8)), wire10.AMQPHeader)
	r.expect(wire10.OpenFrame)
	r.expect(wire10.BeginFrame)
	return &r
}

func connectRaw10(t *testing.T) *raw10 { return begin10(t, dial(t), raw10{incomingWindow: 1000}) }

func (r *raw10) send(frames ...[]byte) {
	r.t.Helper()
	check(r.t, errorOf(r.socket.Write(slices.Concat(frames...))))
}

func (r *raw10) read(n int) []byte {
	r.t.Helper()
	b := make([]byte, n)
	check(r.t, errorOf(io.ReadFull(r.socket, b)))
	return b
}

func (r *raw10) next() *wire10.Frame {
	r.t.Helper()
	f, size := new(wire10.Frame), r.read(4)
	if r.frameMax > 0 && binary.BigEndian.Uint32(size) > r.frameMax {
		r.t.Fatalf("a frame has %d bytes", wire10.FrameSize(size))
	}
	check(r.t, f.Decode(append(size, r.read(wire10.FrameSize(size)-4)...)))
	return f
}

// expect passes over empty frames and, unless one is wanted, over flows.
func (r *raw10) expect(want wire10.Descriptor) *wire10.Frame {
	r.t.Helper()
	f := r.next()
	for f.Descriptor == 0 || f.Descriptor == wire10.FlowFrame && want != wire10.FlowFrame {
		f = r.next()
	}
	equal(r.t, "frame", f.Descriptor.String(), want.String())
	return f
}

func (r *raw10) attach(handle uint32, queue string, receives bool) {
	r.t.Helper()
	a := wire10.Attach{Name: []byte(queue + string(rune('a'+handle))), Handle: handle, IsReceiver: receives, SendMode: wire10.SendUnsettled}
	address := new(wire10.Writer).String(addressOf(queue)).First()
	source, target := wire10.Terminus{Kind: wire10.Source}, wire10.Terminus{Kind: wire10.Target, Address: address}
	if receives {
		source.Address, target.Address = address, wire10.Value{}
	}
	a.Source, a.Target = new(wire10.Writer).Terminus(&source).First(), new(wire10.Writer).Terminus(&target).First()
	var w wire10.Writer
	w.Attach(0, &a)
	r.send(w.B)
	if r.expect(wire10.AttachFrame); !receives {
		r.expectFlow()
	}
}

func (r *raw10) flow(f wire10.Flow) {
	r.t.Helper()
	f.NextIncomingID, f.IncomingWindow, f.NextOutgoingID, f.OutgoingWindow = r.received, r.incomingWindow, r.sent, math.MaxInt32
	var w wire10.Writer
	w.Flow(0, &f)
	r.send(w.B)
}

func (r *raw10) expectFlow() (f wire10.Flow) {
	r.t.Helper()
	check(r.t, f.Decode(&r.expect(wire10.FlowFrame).Fields))
	return f
}

func data10(body string) []byte {
	var w wire10.Writer
	w.DataHead(len(body))
	return append(w.B, body...)
}

func (r *raw10) transfer(handle, id uint32, more bool, payload []byte) {
	r.t.Helper()
	r.sent++
	r.send(wire10.AppendTransfer(nil, 0, handle, id, false, more, len(payload)), payload)
}

func (r *raw10) part() (t wire10.Transfer, payload []byte) {
	r.t.Helper()
	f := r.expect(wire10.TransferFrame)
	check(r.t, t.Decode(&f.Fields))
	r.received++
	return t, f.Payload
}

func (r *raw10) bodyOf(payload []byte) string {
	r.t.Helper()
	var m wire10.Message
	check(r.t, m.Decode(payload))
	return string(m.Body.Value().Data)
}

func (r *raw10) expectBodies(bodies ...string) {
	r.t.Helper()
	for _, want := range bodies {
		_, payload := r.part()
		equal(r.t, "body", r.bodyOf(payload), want)
	}
}

func (r *raw10) settle(first, last uint32, settled bool, state wire10.Value) {
	var w wire10.Writer
	w.Disposition(0, &wire10.Disposition{IsReceiver: true, First: first, Last: last, Settled: settled, State: state})
	r.send(w.B)
}

func (r *raw10) expectOutcome() (d wire10.Disposition, outcome wire10.Descriptor) {
	r.t.Helper()
	check(r.t, d.Decode(&r.expect(wire10.DispositionFrame).Fields))
	var state wire10.Fields
	state.Open(d.State)
	return d, state.Descriptor
}

// ending returns the kind of the frame that ends something, and its condition.
func (r *raw10) ending() string {
	r.t.Helper()
	f := r.next()
	for f.Descriptor < wire10.DetachFrame {
		f = r.next()
	}
	if f.Descriptor == wire10.DetachFrame {
		f.Skip(2)
	}
	return strings.Split(f.Descriptor.String(), ":")[1] + " " + f.Failure().Condition
}

func TestAMQP10EchoAndDrainReportTheLinksState(t *testing.T) {
	onEach(t, []kind{transientKind, quorumKind}, func(t *testing.T, k kind) {
		c, r := connect(t), connectRaw10(t)
		queue := k.queueOn(c)
		c.publish("", queue, "1", "2", "3")
		r.attach(0, queue, true)
		state := func() []any { f := r.expectFlow(); return []any{f.DeliveryCount, f.Credit, f.Available, f.Drain} }
		r.flow(wire10.Flow{HasHandle: true, Credit: 0, Echo: true})
		equal(t, "before any credit", state(), []any{uint32(0), uint32(0), uint32(3), false})
		r.flow(wire10.Flow{HasHandle: true, Credit: 2, Drain: true})
		r.expectBodies("1", "2")
		equal(t, "with all credit used", state(), []any{uint32(2), uint32(0), uint32(1), true})
		r.flow(wire10.Flow{HasHandle: true, DeliveryCount: 2, Credit: 10, Drain: true})
		r.expectBodies("3")
		equal(t, "with the queue empty", state(), []any{uint32(12), uint32(0), uint32(0), true})

		r.flow(wire10.Flow{HasHandle: true, DeliveryCount: 12, Credit: 5})
		r.flow(wire10.Flow{HasHandle: true, DeliveryCount: 12, Credit: 0, Echo: true})
		equal(t, "with the credit taken back", state(), []any{uint32(12), uint32(0), uint32(0), false})
		c.publish("", queue, "4")
		c.drain(queue, "4")
	})
}

func TestAMQP10ADrainGetsABacklogThatTakesManyTurns(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t), begin10(t, dial(t), raw10{incomingWindow: 1 << 20})
	connect(t).flood(queue)
	r.attach(0, queue, true)
	r.flow(wire10.Flow{HasHandle: true, Credit: 2 * floodMessages, Drain: true})
	for n := range floodMessages {
		_, payload := r.part()
		equal(t, "message", floodNumber([]byte(r.bodyOf(payload))), n)
		r.settle(uint32(n), uint32(n), true, wire10.AcceptedState)
	}
	equal(t, "delivery-count", r.expectFlow().DeliveryCount, 2*floodMessages)
}

func TestAMQP10TransfersKeepWithinTheSessionsWindow(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("0123456789", 120)
	queue, r := newQueue(t, long, "2", "3", "4", "5"), begin10(t, dial(t), raw10{incomingWindow: 2, frameMax: 512})
	r.attach(0, queue, true)
	r.flow(wire10.Flow{HasHandle: true, Credit: 10})
	var whole []byte
	for range 2 {
		transfer, payload := r.part()
		equal(t, "more", transfer.More, true)
		whole = append(whole, payload...)
	}
	// An attach is answered in order, so nothing has come beyond the window.
	r.attach(1, newQueue(t), true)
	r.flow(wire10.Flow{})
	_, payload := r.part()
	equal(t, "body", r.bodyOf(append(whole, payload...)), long)
	r.expectBodies("2")
	r.send(frame10(wire10.DetachFrame, func(w *wire10.Writer) { w.Uint(0).Bool(true) }))
	r.expect(wire10.DetachFrame)
	c := connect(t)
	c.awaitReady(queue, 5)
	c.drain(queue, long+"*", "2*", "3*", "4*", "5*")
}

func TestAMQP10ADispositionSettlesARange(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t, numbers(0, 5)...), connectRaw10(t)
	r.attach(0, queue, true)
	r.flow(wire10.Flow{HasHandle: true, Credit: 6})
	r.expectBodies(numbers(0, 5)...)
	r.settle(2, 2, true, wire10.ReleasedState)
	r.settle(4, 100, true, wire10.AcceptedState)
	r.settle(1, 3, false, wire10.AcceptedState)
	d, outcome := r.expectOutcome()
	equal(t, "answer", []any{d.IsReceiver, d.First, d.Last, d.Settled, outcome}, []any{false, uint32(1), uint32(3), true, wire10.Accepted})
	r.send(frame10(wire10.EndFrame, func(*wire10.Writer) {}))
	r.expect(wire10.EndFrame)
	c := connect(t)
	c.awaitReady(queue, 2)
	c.drain(queue, "0*", "2*")
}

func TestAMQP10TransfersOfLinksInterleaveAndMayBeAborted(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ takes an aborted transfer for the last of its message")
	}
	queue, r := newQueue(t), connectRaw10(t)
	r.attach(0, queue, false)
	r.attach(1, queue, false)
	first, second := data10("first"), data10("second")
	r.transfer(0, 0, true, first[:4])
	r.transfer(1, 1, true, second[:7])
	r.send(frame10(wire10.TransferFrame, func(w *wire10.Writer) { w.Uint(0).Null().Null().Null().Null().Null().Null().Null().Null().Bool(true) }, first[4:]...))
	r.send(frame10(wire10.TransferFrame, func(w *wire10.Writer) { w.Uint(1) }, second[7:]...))
	d, outcome := r.expectOutcome()
	equal(t, "outcome", []any{d.First, d.Last, outcome}, []any{uint32(1), uint32(1), wire10.Accepted})
	r.transfer(0, 2, false, data10("third"))
	r.expectOutcome()
	connect(t).drain(queue, "second", "third")
}

func TestAMQP10BadInputEndsNoMoreThanItMust(t *testing.T) {
	t.Parallel()
	transfer := func(payload []byte) []byte {
		return append(wire10.AppendTransfer(nil, 0, 0, 0, false, false, len(payload)), payload...)
	}
	deep := []byte{0x40}
	for range wire10.MaxDepth {
		deep = append([]byte{0xc0, byte(len(deep) + 1), 1}, deep...)
	}
	annotated := func(value []byte) []byte {
		return transfer(slices.Concat([]byte{0, 0x53, 0x72, 0xc1, byte(len(value) + 6), 2, 0xa3, 3, 'x', '-', 'a'}, value, data10("m")))
	}
	for name, test := range map[string]struct {
		input       []byte
		want        string
		rabbitMQToo bool
	}{
		"frame too large":   {[]byte{0, 2, 0, 1, 2, 0, 0, 0}, "close amqp:connection:framing-error", true},
		"frame too small":   {[]byte{0, 0, 0, 7, 2, 0, 0, 0}, "close amqp:connection:framing-error", false},
		"no performative":   {[]byte{0, 0, 0, 9, 2, 0, 0, 0, 0xff}, "close amqp:decode-error", false},
		"wrong type":        {frame10(wire10.FlowFrame, func(w *wire10.Writer) { w.String("0") }), "close amqp:decode-error", false},
		"second open":       {frame10(wire10.OpenFrame, func(w *wire10.Writer) { w.String("again") }), "close amqp:illegal-state", false},
		"channel too high":  {[]byte{0, 0, 0, 18, 2, 0, 0, 64, 0, 0x53, 0x11, 0xc0, 5, 4, 0x40, 0x43, 0x43, 0x43}, "close amqp:connection:framing-error", true},
		"unattached handle": {wire10.AppendTransfer(nil, 0, 9, 0, false, false, 0), "end amqp:session:unattached-handle", true},
		"handle too high":   {frame10(wire10.AttachFrame, func(w *wire10.Writer) { w.String("n").Uint(256).Bool(true) }), "end amqp:connection:framing-error", true},
		"handle in use":     {frame10(wire10.AttachFrame, func(w *wire10.Writer) { w.String("n").Uint(0).Bool(true) }), "end amqp:session:handle-in-use", false},
		"flow from ahead":   {frame10(wire10.FlowFrame, func(w *wire10.Writer) { w.Uint(5).Uint(1).Uint(0).Uint(1) }), "end amqp:session:window-violation", true},
		"settled":           {append(wire10.AppendTransfer(nil, 0, 0, 0, true, false, 6), data10("m")...), "detach amqp:invalid-field", true},
		"no body":           {transfer([]byte{0, 0x53, 0x70, 0x45}), "detach amqp:decode-error", true},
		"body cut short":    {transfer(data10("body")[:7]), "detach amqp:decode-error", false},
		"out of order":      {transfer(append(data10("m"), 0, 0x53, 0x70, 0x45)), "detach amqp:decode-error", false},
		"too deep":          {annotated(deep), "detach amqp:decode-error", false},
		"billions of nulls": {annotated([]byte{0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40}), "detach amqp:decode-error", false},
	} {
		if !isRabbitMQ || test.rabbitMQToo {
			run(t, name, func(t *testing.T) {
				queue, r := newQueue(t), connectRaw10(t)
				r.attach(0, queue, false)
				r.send(test.input)
				equal(t, "ending", r.ending(), test.want)
				connect(t).drain(queue)
			})
		}
	}
}

func TestAMQP10NeedsSASL(t *testing.T) {
	t.Parallel()
	r := raw10{t: t, socket: dial(t)}
	r.send([]byte(wire10.AMQPHeader))
	equal(t, "answer", string(r.read(8)), wire10.SASLHeader)
	equal(t, "the broker has hung up", isHangUp(errorOf(r.socket.Read(make([]byte, 1)))), true)
}

func TestAMQP10RefusesAMessageBeyondTheLimitAsItArrives(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{"max_message_size": "1000"})
	r := begin10(t, broker.dial("tcp"), raw10{})
	r.attach(0, broker.connect("tcp").queue(), false)
	r.transfer(0, 0, true, make([]byte, 600))
	r.transfer(0, 0, true, make([]byte, 600))
	equal(t, "ending", r.ending(), "end amqp:link:message-size-exceeded")
}

func TestAMQP10IdleTimeOuts(t *testing.T) {
	t.Parallel()
	run(t, "the client's", func(t *testing.T) {
		r := begin10(t, startOwnBroker(t, settings{"heartbeat": "0"}).dial("tcp"), raw10{idle: 1000})
		equal(t, "the first frame is empty", r.next().Descriptor, 0)
	})
	run(t, "the broker's", func(t *testing.T) {
		r := begin10(t, startOwnBroker(t, settings{"heartbeat": "1"}).dial("tcp"), raw10{})
		equal(t, "ending", r.ending(), "close amqp:resource-limit-exceeded")
	})
}

func TestAMQP10AQueuesConsumerTimeoutDetachesItsLink(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, nil)
	c, r := broker.connect("tcp"), begin10(t, broker.dial("tcp"), raw10{incomingWindow: 10})
	queue := c.queueWith(flags{}, amqp.Table{"x-consumer-timeout": 20})
	c.publish("", queue, "slow")
	r.attach(0, queue, true)
	r.flow(wire10.Flow{HasHandle: true, Credit: 1})
	equal(t, "ending", r.ending(), "detach amqp:precondition-failed")
	c.consume(queue, noAck).expect("slow*")
}

func TestTheAPIShowsSessionsAndLinks(t *testing.T) {
	t.Parallel()
	o := operate(t)
	old := o.guest()
	check(t, old.declareQueue("q", flags{}, nil))
	old.publish("", "q", "held")
	socket := o.dial()
	c := connect10Over(t, socket, amqp10.ConnOptions{HostName: "vhost:" + o.vhost, ContainerID: "mine"})
	check(t, errorOf(c.NewSender(c.ctx, "/exchanges/amq.topic", &amqp10.SenderOptions{Name: "in"})))
	c.receiverWith("/queues/q", amqp10.ReceiverOptions{Name: "out", Credit: 5}).expect("held")
	name := url.PathEscape(socket.LocalAddr().String() + " -> " + socket.RemoteAddr().String())
	get := func(into any, path ...string) {
		eventually(t, "status", func() int {
			status, answer := o.request(http.MethodGet, nil, path...)
			_ = json.Unmarshal([]byte(answer), into)
			return status
		}, http.StatusOK)
	}
	var connection object
	get(&connection, "connections", name)
	equal(t, "connection", []any{connection["protocol"], connection["container_id"]}, []any{"AMQP 1-0", "mine"})
	var sessions []struct {
		Unsettled int      `json:"outgoing_unsettled_deliveries"`
		In        []object `json:"incoming_links"`
		Out       []object `json:"outgoing_links"`
	}
	get(&sessions, "connections", name, "sessions")
	equal(t, "sessions", len(sessions), 1)
	in, out := sessions[0].In[0], sessions[0].Out[0]
	equal(t, "incoming", []any{in["link_name"], in["target_address"], in["snd_settle_mode"], in["unconfirmed_messages"]}, []any{"in", "/exchanges/amq.topic", "mixed", 0.0})
	equal(t, "outgoing", []any{out["link_name"], out["source_address"], out["queue_name"], out["send_settled"], out["delivery_count"], out["credit"], out["max_message_size"], sessions[0].Unsettled},
		[]any{"out", "/queues/q", "q", false, 1.0, 4.0, "unlimited", 1})
}

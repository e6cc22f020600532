package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

// openWindow is the size of both session windows. What holds a source back is credit, and the socket.
const openWindow = math.MaxInt32

// A remote10 is an end that speaks AMQP 1.0, with one session and one link, both of number zero.
// Client libraries decode and encode every message, which changes its bytes. This one passes them on.
//
// Its reader never writes, since a broker may read nothing while it waits to be read. It rings for [remote10.talk].
type remote10 struct {
	socket
	name, id string

	// The handshake sets these.
	mostPayload int
	brokersIdle time.Duration
	hasStreams  bool // it is RabbitMQ or lepus

	frameBytes []byte // the reader's
	frame      wire10.Frame

	bell       chan struct{}
	expecting  atomic.Bool
	replies    chan error
	isAttached bool

	telling sync.Mutex // keeps frames in the order in which they were made
	mu      sync.Mutex // guards what follows, and is never held over a wait
	// flow is the state of the session and the link, as it would be told.
	flow     wire10.Flow
	owed     wire10.Writer // dispositions
	owesFlow bool

	intake10
	outlet10
}

// openRemote10 connects. The broker's operators see the name, and the id sets the link apart from any other.
func openRemote10(l *line, name, id string, mostBody int) (end, error) {
	r := &remote10{name: name, id: id, bell: make(chan struct{}, 1), replies: make(chan error, 1)}
	r.mostBody, r.heartbeat = mostBody, l.endpoint.heartbeat
	r.eased, r.halted = make(chan struct{}, 1), make(chan struct{}, 1)
	if err := r.open(l, r.shakeHands, r.listen); err != nil {
		return nil, err
	}
	r.running.Go(r.talk)
	return r, nil
}

var errForeign10 = errors.New("the other side does not speak AMQP 1.0 with SASL; check the port, and whether it needs amqps://")

func (r *remote10) shakeHands() error {
	at, f := r.endpoint, &r.frame
	if err := r.logIn(); err != nil {
		return err
	}
	w := wire10.Writer{B: []byte(wire10.AMQPHeader)}
	open := w.OpenFrame(0, wire10.OpenFrame)
	w.String(cmp.Or(at.container, r.name)).String(at.hostname).Uint(uint32(at.frameMax)).Null().OptionalUint(uint32(at.heartbeat.Milliseconds()), at.heartbeat > 0)
	convert.WriteTable(w.Null().Null().Null().Null(), field.Table{}.With("connection_name", field.String(r.name)).With("product", field.String("lepus")), wire10.Symbol)
	w.CloseFrame(open, 0)
	if err := r.exchange(w.B, wire10.AMQPHeader, wire10.OpenFrame); err != nil {
		return fmt.Errorf("opening '%s': %w", at.hostname, err) // RabbitMQ only hangs up at a virtual host that it lacks
	}
	f.Skip(2)
	r.mostPayload = max(min(int(f.Or(math.MaxInt32)), at.frameMax), wire10.MinFrameMax) - wire10.TransferOverhead
	f.Skip(1)
	r.brokersIdle = time.Duration(f.Or(0)) * time.Millisecond
	if f.Skip(4); f.Err == nil {
		r.hasStreams = f.Of(wire10.Map).Get("cluster_name").IsText()
	}
	w.B = w.B[:0]
	begin := w.OpenFrame(0, wire10.BeginFrame)
	w.Null().Uint(0).Uint(openWindow).Uint(openWindow).CloseFrame(begin, 0)
	if err := cmp.Or(f.Err, r.exchange(w.B, "", wire10.BeginFrame)); err != nil {
		return err
	}
	f.Skip(1)
	r.flow = wire10.Flow{NextIncomingID: f.Uint(), IncomingWindow: openWindow, OutgoingWindow: openWindow}
	r.window = int64(f.Uint())
	return f.Err
}

func (r *remote10) logIn() error {
	at, f := r.endpoint, &r.frame
	if err := r.exchange([]byte(wire10.SASLHeader), wire10.SASLHeader, wire10.SASLMechanisms); err != nil {
		return err
	}
	if offered := f.Any(); !offered.Has(at.mechanism) {
		var names []string
		for name := range offered.Elements() {
			names = append(names, plain(string(name.Data)))
		}
		return fmt.Errorf("the broker offers no login by %s, only by %s", at.mechanism, strings.Join(names, ", "))
	}
	var w wire10.Writer
	var response []byte
	if user, password := at.login(); at.mechanism == "PLAIN" {
		response = fmt.Appendf(nil, "\x00%s\x00%s", user, password)
	}
	init := w.OpenFrame(0, wire10.SASLInit)
	w.Symbol(at.mechanism).Bytes(wire10.Binary, response).String(at.hostname).CloseFrame(init, 0)
	if err := r.exchange(w.B, "", wire10.SASLOutcome); err != nil {
		return err
	} else if f.Uint() != 0 {
		return fmt.Errorf("the broker refused the login by %s", at.mechanism)
	}
	return f.Err
}

// exchange is a step of the handshake, whose answer may start with a protocol's header. It leaves that answer in r.frame.
func (r *remote10) exchange(request []byte, header string, expected wire10.Descriptor) error {
	got := make([]byte, len(header))
	if err := r.write(request); err != nil {
		return err
	} else if _, err := io.ReadFull(r.reader, got); err != nil {
		return err
	} else if string(got) != header {
		return errForeign10
	}
	for {
		switch err := r.readFrame(); {
		case err != nil || r.frame.Descriptor == expected:
			return err
		case r.frame.Descriptor == wire10.CloseFrame:
			return reasonOf(&r.frame.Fields, "the broker closed the connection")
		case r.frame.Descriptor != 0:
			return errMalformed
		}
	}
}

// reasonOf returns the error that is the next field, if it is one.
func reasonOf(f *wire10.Fields, what string) error {
	if told := f.Failure(); told != nil {
		what += ": " + plain(strings.TrimSuffix(told.Error(), ": "))
	}
	return errors.New(what)
}

func plain(text string) string { return strings.ToValidUTF8(text, "?") }

// readFrame fills r.frame, which is valid until the next.
func (r *remote10) readFrame() error {
	start, err := r.reader.Peek(wire10.FrameHeaderSize)
	if err != nil {
		return err
	}
	size := wire10.FrameSize(start)
	if size > max(r.endpoint.frameMax, readBytes) {
		return fmt.Errorf("the broker sent a frame of %d bytes", size)
	}
	r.frameBytes = slices.Grow(r.frameBytes[:0], size)[:size]
	if _, err := io.ReadFull(r.reader, r.frameBytes); err != nil {
		return err
	} else if r.frame.Decode(r.frameBytes) != nil {
		return errMalformed
	}
	return nil
}

// listen reads until the connection ends. It waits while the link takes no deliveries.
func (r *remote10) listen() error {
	for {
		if err := r.readFrame(); err != nil {
			return err
		} else if err := r.hear(&r.frame); err != nil {
			return err
		}
		if r.arriving != nil && (r.arriving.isFull() || r.reader.Buffered() == 0) {
			r.handOver()
		}
	}
}

// hear acts on a frame. An error ends the connection.
func (r *remote10) hear(f *wire10.Frame) error {
	switch f.Descriptor {
	case 0:
		return nil
	case wire10.TransferFrame:
		return r.hearTransfer(f)
	case wire10.DispositionFrame:
		return r.hearDisposition(&f.Fields)
	case wire10.FlowFrame:
		return r.hearFlow(&f.Fields)
	case wire10.AttachFrame:
		return r.hearAttach(&f.Fields)
	case wire10.DetachFrame:
		r.handOver() // so that the link knows what it has lost
		f.Skip(2)
		return r.reply(reasonOf(&f.Fields, "the broker detached the link"))
	case wire10.EndFrame:
		return r.reply(reasonOf(&f.Fields, "the broker ended the session"))
	case wire10.CloseFrame:
		return reasonOf(&f.Fields, "the broker closed the connection")
	default:
		return errMalformed
	}
}

// ask sends frames, and waits for an attach, a detach or an end.
func (r *remote10) ask(frames []byte) error {
	r.expecting.Store(true)
	if err := r.write(frames); err != nil {
		return err
	}
	select {
	case err := <-r.replies:
		return err
	case <-r.Done():
		return r.cause()
	}
}

// reply gives an error to whoever asks, or else returns it.
func (r *remote10) reply(err error) error {
	if !r.expecting.Swap(false) {
		return err
	}
	r.replies <- err
	return nil
}

// attach makes the link. Its terminus is durable, so that RabbitMQ and lepus declare a missing queue as durable. Its
// name is the same each time, so that a broker that keeps a subscription for a link resumes that, and makes no other.
func (r *remote10) attach(a *wire10.Attach, address string, filter wire10.Value) error {
	source, target := wire10.Terminus{Kind: wire10.Source, Filter: filter}, wire10.Terminus{Kind: wire10.Target}
	brokers := &target
	if a.IsReceiver {
		brokers = &source
	}
	brokers.Address, brokers.Durable = new(wire10.Writer).String(address).First(), true
	a.Name, a.Source, a.Target = []byte("shovel-"+r.id+"-"+r.role), new(wire10.Writer).Terminus(&source).First(), new(wire10.Writer).Terminus(&target).First()
	var w wire10.Writer
	w.Attach(0, a)
	slow := time.AfterFunc(r.endpoint.timeout, func() { r.fail(errors.New("the broker did not attach the link in time")) })
	defer slow.Stop()
	err := r.ask(w.B)
	r.isAttached = err == nil
	return err
}

func (r *remote10) hearAttach(f *wire10.Fields) error {
	var a wire10.Attach
	if a.Decode(f) != nil || !r.expecting.Load() {
		return errMalformed
	} else if a.IsReceiver && a.Target.Type() == wire10.Null || !a.IsReceiver && a.Source.Type() == wire10.Null {
		return nil // a refusal, whose reason follows in a detach
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.flow.HasHandle, r.mostBytes = true, a.MaxMessageSize; !a.IsReceiver {
		if r.flow.DeliveryCount = a.DeliveryCount; a.SendMode == wire10.SendSettled && !r.subscription.noAck {
			return errors.New("the broker would forget messages as it sends them, which only no-ack allows")
		}
	}
	return r.reply(nil)
}

// tell sends what is owed.
func (r *remote10) tell() error {
	r.telling.Lock()
	defer r.telling.Unlock()
	r.mu.Lock()
	w := r.owed
	if r.owesFlow {
		w.Flow(0, &r.flow)
	}
	r.owed, r.owesFlow = wire10.Writer{}, false
	if r.mu.Unlock(); len(w.B) == 0 {
		return nil
	}
	return r.write(w.B)
}

// talk writes for the reader, and shows life.
func (r *remote10) talk() {
	beats := time.Tick(r.brokersIdle / 2) // none, if it is zero
	for err := error(nil); err == nil; {
		select {
		case <-r.bell:
			err = r.tell()
		case <-beats:
			err = r.write([]byte(wire10.EmptyFrame))
		case <-r.Done():
			return
		}
	}
}

// bare returns a frame with no fields.
func bare(d wire10.Descriptor) []byte {
	var w wire10.Writer
	w.CloseFrame(w.OpenFrame(0, d), 0)
	return w.B
}

// close ends the session first, whose answer says that the broker has acted on all that it was sent.
// It does not close the link, which would delete a subscription.
func (r *remote10) close() {
	r.leave(func() {
		if r.isAttached && r.giveBack() == nil {
			_ = r.ask(bare(wire10.EndFrame)) // the answer is an end
		}
		_ = r.write(bare(wire10.CloseFrame))
	})
}

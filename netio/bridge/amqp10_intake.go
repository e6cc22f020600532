package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	deque "github.com/lepusmq/lepus/engine/ring"
)

const offsetFilter = "rabbitmq:stream-offset-spec"

// An intake10 is the part of a 1.0 end that serves as a source.
type intake10 struct {
	// halted rings when the broker says that it has no credit, once that has been taken back.
	halted chan struct{}

	// The reader's.
	mostBody int
	first    wire10.Transfer // of the message that is arriving, if it has More
	parts    []byte
	inbound  convert.Converter

	// The end's lock guards these.
	subscription subscription
	receives     bool
	unsettled    deque.Deque[uint32] // the ids of those after the settled ones
	settled      uint64
	arrived      int64
}

func (r *remote10) subscribe(s subscription) error {
	a := wire10.Attach{IsReceiver: true}
	if r.isWary {
		s.most = 1
	}
	if s.prefetch = cmp.Or(s.prefetch, math.MaxUint16); s.noAck {
		a.SendMode = wire10.SendSettled
	}
	if priority, given := s.args.Get(priorityName); given {
		n, _ := priority.Int()
		var w wire10.Writer
		entries := w.Open(wire10.Map)
		a.Properties = w.Symbol("rabbitmq:priority").Number(wire10.Int, n).Close(entries).First()
	}
	var filter wire10.Value
	if offset, given := s.args.Get(offsetName); given && r.hasStreams {
		filter = filterOf(offset)
	} else if given {
		return meta.Errorf(meta.PreconditionFailed, "the broker has no streams, which %s is for", offsetName)
	}
	r.mu.Lock()
	r.subscription = s
	r.mu.Unlock()
	if err := r.attach(&a, s.queue, filter); err != nil && strings.Contains(err.Error(), offsetName) {
		return meta.Errorf(meta.PreconditionFailed, "%s", err) // it is no stream, for which AMQP 1.0 has no condition
	} else if err != nil {
		return err
	}
	r.mu.Lock()
	r.receives = true
	r.grant()
	r.mu.Unlock()
	return r.tell()
}

func filterOf(offset field.Value) wire10.Value {
	described := wire10.Writer{B: []byte{0}}
	convert.WriteField(described.Symbol(offsetFilter), offset)
	var w wire10.Writer
	entries := w.Open(wire10.Map)
	return w.Symbol(offsetFilter).Value(described.First()).Close(entries).First()
}

// grant gives credit for what the prefetch and the link's count leave room for. The caller holds the lock.
func (r *remote10) grant() {
	credit := int64(r.subscription.prefetch - r.unsettled.Len())
	if r.subscription.most > 0 {
		credit = min(credit, r.subscription.most-r.arrived)
	}
	if credit > int64(r.flow.Credit) && r.receives {
		r.flow.Credit, r.owesFlow = uint32(credit), true
	}
}

func (r *remote10) hearTransfer(f *wire10.Frame) error {
	var t wire10.Transfer
	if t.Decode(&f.Fields) != nil || !t.HasID && !r.first.More {
		return errMalformed
	}
	payload := f.Payload
	if r.first.More || t.More {
		if r.first.More {
			t.ID, t.Format, t.Settled = r.first.ID, r.first.Format, t.Settled || r.first.Settled
		} else if r.parts = r.parts[:0]; cap(r.parts) > windowBytes {
			r.parts = nil
		}
		if len(r.parts) > r.mostBody+wire10.MaxEnvelopeSize {
			r.holdUp(fmt.Errorf("a message is larger than this broker's max_message_size, which is %d", r.mostBody))
		} else {
			r.parts = append(r.parts, payload...)
		}
		payload = r.parts
	}
	r.first, r.first.More = t, t.More && !t.Aborted
	if !t.More && !t.Aborted && !r.isHeldUp {
		if err := r.take(&t, payload); err != nil {
			r.holdUp(err)
		}
	}
	return r.count(&t)
}

// count notes a transfer, before its message is handed over.
func (r *remote10) count(t *wire10.Transfer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.flow.NextIncomingID++; r.first.More {
		return nil
	}
	r.flow.DeliveryCount++
	if r.flow.Credit = max(r.flow.Credit, 1) - 1; !t.Aborted {
		if r.arrived++; !r.subscription.noAck {
			r.unsettled.Push(t.ID)
		} else if !t.Settled {
			r.owed.Disposition(0, &wire10.Disposition{IsReceiver: true, First: t.ID, Last: t.ID, Settled: true, State: wire10.AcceptedState})
		}
	}
	if t.Aborted || r.subscription.noAck && int(r.flow.Credit) <= r.subscription.prefetch/2 {
		r.grant()
	}
	if r.owesFlow || len(r.owed.B) > 0 {
		ring(r.bell)
	}
	return r.checkOwed()
}

// checkOwed ends a broker that goes on sending while it reads nothing.
func (r *remote10) checkOwed() error {
	if len(r.owed.B) > windowBytes {
		return errors.New("the broker reads nothing of what it is sent")
	}
	return nil
}

var errUnrouted = errors.New("a message does not tell its exchange, so the shovel needs dest-queue or dest-exchange")

// take adds a whole message to the batch that is arriving.
func (r *remote10) take(t *wire10.Transfer, payload []byte) error {
	var m wire10.Message
	var p wire10.Properties
	err := m.Decode(payload)
	if errors.Is(err, wire10.ErrNoBody) { // which some clients send, and few brokers take
		w := wire10.Writer{B: payload[:len(payload):len(payload)]}
		w.DataHead(0)
		err = m.Decode(w.B)
	}
	if t.Format != 0 {
		return fmt.Errorf("a message has the format %#x, which is not that of AMQP", t.Format)
	} else if err != nil {
		return fmt.Errorf("a message cannot be read: %w", err)
	}
	p.Decode(m.Properties)
	properties, size := r.inbound.From10(&m, &p)
	exchange, key, isRouted := convert.RouteOf10(&m, &p)
	if size > r.mostBody {
		return tooLarge(uint64(size), r.mostBody)
	} else if !isRouted && r.needsRoutes() {
		return errUnrouted
	} else if r.arriving == nil {
		r.arriving = newBatch()
	}
	b := r.arriving
	made := Message{Exchange: b.keep(exchange), Key: b.keep(key), Properties: b.keep(properties), Body: b.reserve(size)}
	convert.Body10(made.Body, &m)
	b.messages = append(b.messages, made)
	return nil
}

func (r *remote10) needsRoutes() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.subscription.routed
}

func (r *remote10) settle(last uint64) error {
	r.mu.Lock()
	r.dispose(int(last-r.settled), wire10.AcceptedState)
	r.settled = last
	r.grant()
	r.mu.Unlock()
	return r.tell()
}

// dispose settles the oldest deliveries, in a frame for each run of ids. The caller holds the lock.
func (r *remote10) dispose(count int, state wire10.Value) {
	for count > 0 {
		first := r.unsettled.Pop()
		last := first
		for count--; count > 0 && *r.unsettled.At(0) == last+1; count-- {
			last = r.unsettled.Pop()
		}
		r.owed.Disposition(0, &wire10.Disposition{IsReceiver: true, First: first, Last: last, Settled: true, State: state})
	}
}

// giveBack releases what is unsettled, which a broker would otherwise count as failed. It first takes the credit back, and
// waits to hear that: RabbitMQ may act on the release sooner, deliver the messages again, and so count two returns.
func (r *remote10) giveBack() error {
	r.mu.Lock()
	received := r.receives
	if received {
		r.receives, r.flow.Credit, r.flow.Echo, r.owesFlow = false, 0, true, true
	}
	r.mu.Unlock()
	if err := r.tell(); err != nil || !received {
		return err
	}
	select {
	case <-r.halted:
	case <-time.After(farewellTime / 2):
	}
	r.mu.Lock()
	r.dispose(r.unsettled.Len(), wire10.ReleasedState)
	r.mu.Unlock()
	return r.tell()
}

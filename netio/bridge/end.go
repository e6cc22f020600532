package bridge

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// An end is one connection of a link, which serves as its source or as its destination.
// Its deliveries, and the messages that it is sent, are numbered from 1.
type end interface {
	state() *line

	// subscribe starts the arrivals. From then on, an answer of the broker may be held up
	// behind them, so whoever takes them must ask for none.
	subscribe(subscription) error
	// settle acknowledges all deliveries up to that number.
	settle(last uint64) error

	// beginSending comes before any send.
	beginSending(sending) error
	// send waits while the broker takes no more, and keeps no hold of the messages.
	send([]*Message) error

	// close lets what has been sent and settled take effect, unless the line has failed.
	close()
}

// A broker is an end that has the model of AMQP 0-9-1. Its refusals are [meta.Error]s,
// and until it subscribes or begins sending, none of them ends it.
type broker interface {
	end
	clusterName() string
	// declareQueue returns the name, which the broker chooses if there is none. Any owner makes the queue exclusive.
	declareQueue(meta.QueueSpec) (name string, err error)
	inspectQueue(name string) (shard.Status, error)
	deleteQueue(name string) error
	findExchange(name string) error
	// change declares and deletes exchanges, binds, and unbinds exchanges, all in the end's virtual host.
	change(...meta.Command) error
	// unsubscribe does not wait. Deliveries that are on their way still arrive.
	unsubscribe() error
}

type subscription struct {
	queue, tag string
	prefetch   int
	noAck      bool
	args       field.Table
	// most, unless it is zero, is how many the link will take in all.
	most int64
	// routed says that each message must tell its exchange.
	routed bool
	// noWait leaves a refusal to fail the line.
	noWait bool
}

type sending struct {
	confirms bool
	// mandatory fails the line at a message that reaches no queue.
	mandatory bool
	// These are for AMQP 1.0.
	address string
	overlay overlay
}

// An answer confirms or refuses the message of a number or, if multiple, all up to it that have had none.
type answer struct {
	number          uint64
	multiple, taken bool
}

// A line is what every end tells its link. Its context ends with the connection, and gives the cause.
type line struct {
	context.Context //nolint:containedctx // it is the connection's life
	fail            context.CancelCauseFunc
	role            string // "source", "destination" or "upstream"
	endpoint        *endpoint
	connection      string // its name among this broker's, if it is local
	// isWary has a source ask for one message and no more.
	isWary bool

	arrivals chan *batch
	// impasse says why the message after the last arrival cannot be taken. No more arrive.
	impasse chan error
	blocked atomic.Bool           // the broker has an alarm
	refusal atomic.Pointer[error] // why it last refused a message, if it has said

	mu       sync.Mutex
	answers  []answer
	answered chan struct{}
}

func newLine(ctx context.Context, role string, at *endpoint) *line {
	l := &line{role: role, endpoint: at, arrivals: make(chan *batch), impasse: make(chan error, 1), answered: make(chan struct{}, 1)}
	l.Context, l.fail = context.WithCancelCause(ctx)
	return l
}

func (l *line) state() *line { return l }

// cause returns why the line has failed, or nil.
func (l *line) cause() error { return context.Cause(l) }

// fault is cause with the name of the end.
func (l *line) fault() error { return l.blame(l.cause()) }

func (l *line) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", l.role, l.endpoint.shown, err)
}

// failWith fails the line, and returns its first cause.
func (l *line) failWith(err error) error {
	l.fail(err)
	return l.cause()
}

func (l *line) whyRefused() error {
	if said := l.refusal.Load(); said != nil {
		return *said
	}
	return errRefusing
}

// answer never waits.
func (l *line) answer(a answer) {
	l.mu.Lock()
	l.answers = append(l.answers, a)
	l.mu.Unlock()
	ring(l.answered)
}

// takeAnswers returns those that have come, and keeps spare for the next.
func (l *line) takeAnswers(spare []answer) (answers []answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answers, l.answers = l.answers, spare[:0]
	return answers
}

func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// A Message is a copy of one that is crossing a link.
type Message struct {
	Exchange, Key []byte
	// Properties are as the engine keeps them: see package convert.
	Properties, Body []byte
	Redelivered      bool

	fate fate
	ends *batch // if it is the last of one
}

// A batch is a run of deliveries, with their memory.
type batch struct {
	messages []Message
	buffer   []byte
	bytes    int
}

// A source hands over a batch at either size, so that the two brokers work at the same time.
const (
	batchMessages = 256
	batchBytes    = 256 << 10
)

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

func (b *batch) isFull() bool { return len(b.messages) >= batchMessages || b.bytes >= batchBytes }

// reserve returns memory that lasts as long as the batch.
func (b *batch) reserve(size int) []byte {
	if b.bytes += size; cap(b.buffer)-len(b.buffer) < size {
		// What was reserved before stays where it is.
		b.buffer = slices.Grow([]byte(nil), max(size, min(2*cap(b.buffer), 2*batchBytes), 512))
	}
	start := len(b.buffer)
	b.buffer = b.buffer[:start+size]
	return b.buffer[start : start+size : start+size]
}

// keep returns a copy that lasts as long as the batch.
func (b *batch) keep(data []byte) []byte {
	kept := b.reserve(len(data))
	copy(kept, data)
	return kept
}

func (b *batch) release() {
	// A window counts what its batches use, so one must not come back with much more than it needs.
	if clear(b.messages); cap(b.buffer) <= 4*max(b.bytes, 1<<10) {
		b.messages, b.buffer, b.bytes = b.messages[:0], b.buffer[:0], 0
		batches.Put(b)
	}
}

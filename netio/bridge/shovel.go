package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

const (
	wayHeader  = "x-shovelled"
	timeHeader = "x-shovelled-timestamp"
	// purposeArgument marks a queue or an exchange as a link's own, which no policy federates.
	purposeArgument = "x-internal-purpose"
	// idleTime is how often a link that waits for a queue to empty or shrink looks at it.
	idleTime = 500 * time.Millisecond
)

// A shovel is the task of moving messages from a queue or an exchange to another.
type shovel struct {
	*course
	kind                 Kind
	cluster, vhost, name string

	sourceNeeds, destinationNeeds []declaration
	fromExchange                  bool
	queueArgs, consumerArgs       field.Table
	prefetch                      int
	deleteAfter                   int64 // or endless, or queueLength

	exchange, key     []byte // nil where a message keeps its own
	imposed           wire091.Properties
	imposes           []wire091.Property
	addsWay, addsTime bool
	way               field.Table // the end of what it adds to wayHeader
	overlay           overlay     // in place of all these, for AMQP 1.0

	link      *link
	source    end
	broker    broker // the source, if it has queues to declare and inspect
	queue     string // or address
	counted   bool   // the link knows how many to move
	consumers int    // that the queue then had
	hop       field.Value
	editor    editor
	bookmark  bookmark
}

func (s *shovel) asset(d *definition) asset {
	a := asset{at: d.from.endpoints, name: cmp.Or(s.from.Queue, s.from.Address)}
	if s.hasTap() {
		a.name = s.tap()
	}
	s.bookmark.name = idOf(string(s.kind), s.vhost, s.name, a.name)
	return a
}

func (s *shovel) prepare(l *link, source end) (err error) {
	s.link, s.source, s.queue = l, source, cmp.Or(s.from.Queue, s.from.Address)
	if s.broker, _ = source.(broker); s.fromExchange {
		err = s.openTap(s.broker)
	} else {
		var last string
		last, err = declareAll(s.broker, s.sourceNeeds)
		s.queue = cmp.Or(s.queue, last)
	}
	if l.queue, l.owns = s.queue, s.hasTap(); err != nil || s.counted {
		return err
	}
	if l.left = s.deleteAfter; l.left == queueLength {
		status, err := s.broker.inspectQueue(s.queue)
		if err != nil {
			return err
		}
		l.left, s.consumers = int64(status.Messages), status.Consumers
	}
	s.counted = true
	return nil
}

func (s *shovel) aim(destination end) error {
	if b, declares := destination.(broker); declares {
		if _, err := declareAll(b, s.destinationNeeds); err != nil {
			return err
		}
	}
	hop := field.Table{}.With("shovelled-by", field.String(s.cluster)).With("shovel-type", field.String(string(s.kind))).With("shovel-name", field.String(s.name))
	if s.kind == DynamicShovel {
		hop = hop.With("shovel-vhost", field.String(s.vhost))
	}
	hop = hop.With("src-uri", field.String(s.source.state().endpoint.shown)).With("dest-uri", field.String(destination.state().endpoint.shown))
	s.hop = field.Nested(append(hop, s.way...))
	return destination.beginSending(sending{confirms: s.acks == onConfirm, mandatory: s.to.Queue != "", address: s.to.Address, overlay: s.overlay})
}

func (s *shovel) start() error {
	prefetch := s.prefetch
	if left := s.link.left; left > 0 && left < int64(cmp.Or(prefetch, 1<<16)) {
		prefetch = int(left)
	}
	return s.bookmark.subscribe(s.source, subscription{
		queue: s.queue, prefetch: prefetch, noAck: s.acks == noAck, args: s.consumerArgs,
		most: max(s.link.left, 0), routed: s.exchange == nil && s.to.Address == "",
	})
}

// tend finishes a shovel that was to empty a queue, if its messages have gone some other way. A
// consumer more than it knows of may be its own last connection, which still has some.
func (s *shovel) tend() error {
	seen, quiet := int64(0), 0
	for s.deleteAfter == queueLength && sleep(s.source.state(), idleTime) {
		if forwarded := s.link.forwarded.Load(); forwarded != seen || s.link.pending.Load() > 0 {
			seen, quiet = forwarded, 0
			continue
		}
		status, err := s.broker.inspectQueue(s.queue)
		if quiet++; err != nil {
			return err
		} else if status.Messages > 0 || status.Consumers > s.consumers+1 {
			quiet = 0
		} else if quiet > 1 {
			return errFinished
		}
	}
	return nil
}

func (s *shovel) address(m *Message, b *batch) bool {
	if s.bookmark.arrived(m); s.exchange != nil {
		m.Exchange = s.exchange
	}
	if s.key != nil {
		m.Key = s.key
	}
	if len(s.imposes) == 0 && !s.addsWay && !s.addsTime {
		return true
	}
	e := &s.editor
	e.open(m)
	for _, property := range s.imposes {
		value, _ := s.imposed.Get(property)
		e.set(property, value)
	}
	if s.addsWay {
		e.prepend(wayHeader, s.hop)
	}
	if s.addsTime {
		e.setHeader(timeHeader, field.Int(time.Now().Unix()))
	}
	e.save(m, b)
	return true
}

func (s *shovel) settling(last *Message) { s.bookmark.settling(last) }

// clear removes a tap, and a bookmark.
func (s *shovel) clear(open func(use func(broker) error) error, replaced bool) error {
	if !replaced {
		defer removeBookmark(s.bookmark.engine, s.givenNamesKey())
	}
	if s.bookmark.remove(); !s.hasTap() {
		return nil
	}
	return s.clearTap(open, replaced)
}

var errInUse = errors.New("it is in use")

// deleteOwnQueue spares the messages of a link that was only changed.
func deleteOwnQueue(b broker, name string, replaced bool) error {
	status, err := b.inspectQueue(name)
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
		return err
	// A consumer may be the link's own broken connection, whose messages are not in the count.
	case replaced && status.Messages+status.Consumers > 0:
		return fmt.Errorf("queue '%s' has %d messages and %d consumers: %w", name, status.Messages, status.Consumers, errInUse)
	}
	return b.deleteQueue(name)
}

package amqp091

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

type stage uint8

const (
	awaitingMethod stage = iota
	awaitingHeader
	awaitingBody
)

// incoming is the message that a channel is receiving.
type incoming struct {
	stage      stage
	mandatory  bool
	hasHeaders bool
	past       message.Past
	route      []byte // as [message.Ref.Route] has it, and then any blind keys
	routeSize  int    // without those
	traits     message.Traits
	outlet     front.Outlet
	message    message.Ref
	unfilled   []byte        // of the message's body
	envelope   meta.Envelope // its headers and properties are the message's own
}

func (in *incoming) unexpected() error {
	return exceptionf(wire091.UnexpectedFrame, "%s", [...]string{
		awaitingMethod: "expected method frame, got non method frame instead",
		awaitingHeader: "expected content header for class 60, got non content header frame instead",
		awaitingBody:   "expected content body, got non content body frame instead",
	}[in.stage])
}

// A precedent is the last message of the same input, as it came. Nothing that the client
// could know of has changed since, so one like it needs no checking and no routing.
type precedent struct{ arguments, properties []byte }

// takeMessages acts on the whole frames of publishes and acknowledgements that b starts with,
// and returns their size. These go ahead while earlier work is on its way to other cores.
func (ch *channel) takeMessages(b []byte) (used int) {
	var last precedent
	in, number, frameMax := &ch.incoming, ch.number, ch.frameMax
	in.envelope.Again = false
	for {
		var arguments []byte
		if in.stage == awaitingMethod {
			payload, size := wire091.Cut(b[used:], wire091.FrameMethod, number, frameMax)
			if len(payload) < 4 {
				return used
			}
			var err error
			method := wire091.Method(binary.BigEndian.Uint32(payload))
			switch arguments = payload[4:]; {
			case method == wire091.BasicAck || method == wire091.BasicNack || method == wire091.BasicReject:
				err = ch.acknowledge(method, arguments)
			case method != wire091.BasicPublish:
				return used
			// One that has unfinished messages goes on, since only finishing them frees their memory.
			case ch.announcedBytes == 0 && !ch.Session.MayPublish(ch.uncommittedBytes):
				if ch.Session.IsBlocked() {
					return used
				}
				err = front.ErrUncommitted
			case last.arguments != nil && last.properties != nil && string(arguments) == string(last.arguments):
				in.stage = awaitingHeader
			default:
				last.properties, err = nil, ch.publish(arguments)
			}
			if used += size; err != nil {
				ch.check(method, err)
				return used
			}
		}
		if in.stage == awaitingHeader {
			payload, size := wire091.Cut(b[used:], wire091.FrameHeader, number, frameMax)
			if size == 0 {
				return used
			}
			var err error
			if last.properties, err = ch.header(payload, last.properties); err != nil {
				if ch.check(wire091.BasicPublish, err); errors.Is(err, front.ErrAsking) {
					return used
				}
				return used + size
			}
			last.arguments, used = arguments, used+size
		}
		if in.stage == awaitingBody {
			for len(in.unfilled) > 0 {
				payload, size := wire091.Cut(b[used:], wire091.FrameBody, number, min(frameMax, len(in.unfilled)))
				if size == 0 {
					return used
				}
				unfilled := in.unfilled
				in.unfilled, used = unfilled[len(payload):], used+size
				copy(unfilled, payload)
			}
			ch.route()
		}
		if ch.closing || ch.MustPause() {
			return used
		}
	}
}

func (ch *channel) publish(args []byte) error {
	route, bits, err := wire091.ReadPublish(args)
	if err != nil {
		return err
	}
	if bits.Has(1) {
		return exceptionf(wire091.NotImplemented, "immediate=true")
	}
	in := &ch.incoming
	in.stage, in.mandatory, in.route = awaitingHeader, bits.Has(0), append(in.route[:0], route...)
	in.routeSize = len(route)
	return nil
}

// header makes the message that will take the body. It is given the properties of the
// precedent, if that has the same route, and returns those for the next message.
func (ch *channel) header(payload, precedent []byte) ([]byte, error) {
	in := &ch.incoming
	class, bodySize, encoded, err := wire091.ReadHeader(payload)
	switch {
	case err != nil:
		return nil, err
	case class != wire091.ClassBasic:
		return nil, exceptionf(wire091.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", class)
	case bodySize > uint64(ch.Settings.MaxMessageSize):
		return nil, ch.TooLarge(bodySize)
	case ch.announcedBytes > 0 && ch.announcedBytes+int(bodySize) > ch.MostUnfinishedBytes():
		return nil, exceptionf(wire091.ResourceError, "the connection has more than %d bytes of unfinished messages", ch.MostUnfinishedBytes())
	}
	e, kept := &in.envelope, encoded
	if e.Again = precedent != nil && string(encoded) == string(precedent); !e.Again {
		var rewritten []byte
		if rewritten, err = ch.checkEnvelope(encoded); err != nil {
			return nil, err
		} else if rewritten != nil {
			kept, encoded = rewritten, nil
		}
	}
	if err := ch.Receive(ch.announcedBytes + int(bodySize)); err != nil {
		return nil, err
	}
	m, err := ch.Shard.NewMessage(in.route, kept, int(bodySize))
	if err != nil {
		return nil, exceptionf(wire091.ResourceError, "%s", err)
	}
	m.SetTraits(in.traits)
	m.SetPast(in.past)
	in.stage, in.message, in.unfilled = awaitingBody, m, m.Body()
	ch.announcedBytes += int(bodySize)
	return encoded, nil
}

// route sends a complete message on its way.
func (ch *channel) route() {
	in := &ch.incoming
	m, e := in.message, &in.envelope
	if e.Properties, e.Headers = m.Properties(), nil; in.hasHeaders {
		e.Headers = wire091.HeadersOf(e.Properties)
	}
	returns := in.mandatory && !isReply(m)
	queues, err := ch.Route(&in.outlet, e, &ch.traffic, returns)
	if len(queues) == 0 && ch.restoresTo != "" {
		err = exceptionf(wire091.NotFound, "queue '%s' has been deleted", ch.restoresTo)
	}
	if err != nil {
		ch.check(wire091.BasicPublish, err)
		return
	}
	ch.takeIncoming()
	returned := returns && len(queues) == 0
	if ch.tx != nil {
		ch.check(wire091.BasicPublish, ch.holdPublish(m, queues, returned))
		return
	}
	if returned {
		ch.sendReturn(m)
	}
	ch.ensurePublisher().Publish(m, queues)
}

func (ch *channel) ensurePublisher() *shard.Publisher {
	if ch.publisher == nil {
		ch.publisher = ch.Session.NewPublisher()
	}
	return ch.publisher
}

func (ch *channel) sendReturn(m message.Ref) {
	route, properties, body := m.Parts()
	w := wire091.Begin(ch.Conn.Buffer(contentRoom(properties, body)), ch.number, wire091.BasicReturn)
	ch.Conn.Commit(ch.appendContent(w.Short(uint16(wire091.NoRoute)).ShortStr(wire091.NoRoute.String()).Raw(route).End(), m, properties, body))
	ch.CountReply(m.Size())
}

// isReply reports whether a message is for a direct reply-to consumer. RabbitMQ
// never returns one, even if that consumer has gone.
func isReply(m message.Ref) bool {
	return m.Route()[0] == 0 && bytes.HasPrefix(m.Key(), []byte(front.ReplyQueue+"."))
}

func (ch *channel) takeIncoming() message.Ref {
	in := &ch.incoming
	m := in.message
	ch.announcedBytes -= m.BodySize()
	ch.Received(ch.announcedBytes)
	in.stage, in.message = awaitingMethod, 0
	return m
}

func (ch *channel) dropIncoming() {
	ch.incoming.outlet.Tally()
	if ch.incoming.message != 0 {
		ch.Shard.Release(ch.takeIncoming())
	}
	ch.Received(ch.announcedBytes) // there may be room for a message that has not begun
	if ch.incoming = (incoming{}); ch.body.channel == ch {
		ch.body.channel = nil
	}
}

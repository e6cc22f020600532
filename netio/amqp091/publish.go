package amqp091

import (
	"bytes"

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
	stage     stage
	mandatory bool
	route     []byte // as [message.Ref.Route] has it
	outlet    front.Outlet
	message   message.Ref
	unfilled  []byte        // of the message's body
	envelope  meta.Envelope // its headers and properties are the message's own
}

func (in *incoming) unexpected() error {
	return exceptionf(wire091.UnexpectedFrame, "%s", [...]string{
		awaitingMethod: "expected method frame, got non method frame instead",
		awaitingHeader: "expected content header for class 60, got non content header frame instead",
		awaitingBody:   "expected content body, got non content body frame instead",
	}[in.stage])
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
	return nil
}

func (ch *channel) header(payload []byte) error {
	in := &ch.incoming
	class, bodySize, encoded, err := wire091.ReadHeader(payload)
	switch {
	case err != nil:
		return err
	case class != wire091.ClassBasic:
		return exceptionf(wire091.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", class)
	case bodySize > uint64(ch.Settings.MaxMessageSize):
		return exceptionf(wire091.PreconditionFailed, "message size %d is larger than configured max size %d", bodySize, ch.Settings.MaxMessageSize)
	case ch.announcedBytes > 0 && ch.announcedBytes+int(bodySize) > ch.MostUnfinishedBytes():
		return exceptionf(wire091.ResourceError, "the connection has more than %d bytes of unfinished messages", ch.MostUnfinishedBytes())
	}
	if err := ch.Aim(&in.outlet, in.route[1:1+int(in.route[0])]); err != nil {
		return err
	}
	if err := ch.newMessage(encoded, int(bodySize)); err != nil {
		return err
	}
	in.stage, in.unfilled = awaitingBody, in.message.Body()
	if ch.announcedBytes += int(bodySize); bodySize == 0 {
		ch.route()
	}
	return nil
}

// route sends a complete message on its way.
func (ch *channel) route() {
	in := &ch.incoming
	returns := in.mandatory && !isReply(in.message)
	queues, err := ch.Route(&in.outlet, &in.envelope, &ch.traffic, returns)
	if err != nil {
		ch.check(wire091.BasicPublish, err)
		return
	}
	m, returned := ch.takeIncoming(), returns && len(queues) == 0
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
	ch.sendContent(w.Short(uint16(wire091.NoRoute)).ShortStr(wire091.NoRoute.String()).Raw(route).End(), m, properties, body)
	ch.CountReply(m.Size())
}

// isReply reports whether a message is for a direct reply-to consumer. RabbitMQ
// never returns one, even if that consumer has gone.
func isReply(m message.Ref) bool {
	return m.Route()[0] == 0 && bytes.HasPrefix(m.Key(), []byte(replyQueue+"."))
}

func (ch *channel) takeIncoming() message.Ref {
	in := &ch.incoming
	m := in.message
	ch.announcedBytes -= len(m.Body())
	in.stage, in.message = awaitingMethod, 0
	return m
}

func (ch *channel) dropIncoming() {
	ch.incoming.outlet.Tally()
	if ch.incoming.message != 0 {
		ch.Shard.Release(ch.takeIncoming())
	}
	if ch.incoming = (incoming{}); ch.body.channel == ch {
		ch.body.channel = nil
	}
}

func (ch *channel) selectConfirms(_ wire091.Method, args *wire091.Reader) error {
	noWait := args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	if ch.tx != nil {
		return exceptionf(wire091.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirms = true
	if ch.ensurePublisher().Confirm(ch.wantEndTurn); !noWait {
		ch.send(ch.reply(wire091.ConfirmSelectOK))
	}
	return nil
}

// sendConfirms tells the client of all that has been answered, in a frame for each run of acks or nacks.
func (ch *channel) sendConfirms() {
	for ch.confirms && !ch.closing {
		count, last, taken := ch.publisher.Next()
		if count == 0 {
			return
		}
		ch.traffic.Confirmed += count
		method := wire091.BasicAck
		if !taken {
			method = wire091.BasicNack
		}
		ch.send(ch.reply(method).LongLong(last).Bit(count > 1))
	}
}

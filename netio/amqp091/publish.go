package amqp091

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
)

const (
	// mostAnnouncedBytes bounds the unfinished bodies of all of a connection's channels.
	mostAnnouncedBytes = 1 << 30
	// longestExpiry is RabbitMQ's: ten years, in milliseconds.
	longestExpiry = 315_360_000_000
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
	route     []byte         // as [message.Ref.Route] has it
	exchange  *meta.Exchange // kept from one message to the next
	message   message.Ref
	unfilled  []byte      // of the message's body
	headers   field.Table // within the message
	keys      [][]byte    // the routing key, then those of CC and BCC
}

func (in *incoming) unexpected() error {
	return exceptionf(wire091.UnexpectedFrame, "%s", [...]string{
		awaitingMethod: "expected method frame, got non method frame instead",
		awaitingHeader: "expected content header for class 60, got non content header frame instead",
		awaitingBody:   "expected content body, got non content body frame instead",
	}[in.stage])
}

func (ch *channel) publish(args *wire091.Reader) error {
	args.Short()
	route, bits := args.ShortStrPair(), args.Bits()
	if err := args.Done(); err != nil {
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
	if in.stage != awaitingHeader {
		return in.unexpected()
	}
	class, bodySize, encoded, err := wire091.ReadHeader(payload)
	switch {
	case err != nil:
		return err
	case class != wire091.ClassBasic:
		return exceptionf(wire091.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", class)
	case bodySize > uint64(ch.settings.MaxMessageSize):
		return exceptionf(wire091.PreconditionFailed, "message size %d is larger than configured max size %d", bodySize, ch.settings.MaxMessageSize)
	case ch.announcedBytes+int(bodySize) > mostAnnouncedBytes:
		return exceptionf(wire091.ResourceError, "the connection has more than %d bytes of unfinished messages", mostAnnouncedBytes)
	}
	if err := ch.findExchange(); err != nil {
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

func (ch *channel) findExchange() (err error) {
	in := &ch.incoming
	name := in.route[1 : 1+int(in.route[0])]
	if in.exchange != nil && in.exchange.Name == string(name) && !in.exchange.Deleted() {
		return nil
	}
	if in.exchange, err = ch.session.VHost().Exchange(name); err == nil && in.exchange.Internal {
		return exceptionf(wire091.AccessRefused, "cannot publish to internal %s", in.exchange)
	}
	return err
}

// newMessage checks the properties, and makes the message that will take the body.
func (ch *channel) newMessage(encoded []byte, bodySize int) error {
	in := &ch.incoming
	var properties wire091.Properties
	if err := properties.Decode(encoded); err != nil {
		return err
	}
	rewritten, err := ch.redirectReplies(&properties)
	if err != nil {
		return err
	}
	expiresAt, err := ch.expiry(&properties)
	if err != nil {
		return err
	}
	blind, err := in.readCopies(properties.Headers())
	if err != nil {
		return err
	}
	if claimed, ok := properties.Get(wire091.UserID); ok && string(claimed) != ch.user.Name {
		return exceptionf(wire091.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", claimed, ch.user.Name)
	}
	if blind {
		properties.Set(wire091.Headers, properties.Headers().AppendWithout(nil, "BCC"))
	}
	if blind || rewritten {
		encoded = properties.AppendTo(nil)
	}
	if in.message, err = ch.shard.NewMessage(in.route, encoded, bodySize); err != nil {
		return exceptionf(wire091.ResourceError, "%s", err)
	}
	in.message.SetExpiresAt(expiresAt)
	in.keys[0], in.headers = in.message.Key(), wire091.HeadersOf(in.message.Properties())
	return nil
}

func (ch *channel) expiry(properties *wire091.Properties) (unixNano int64, err error) {
	text, ok := properties.Get(wire091.Expiration)
	if !ok {
		return 0, nil
	}
	ms, err := strconv.ParseInt(string(text), 10, 64)
	var problem string
	switch unsigned := bytes.TrimLeft(text, "+-"); {
	case errors.Is(err, strconv.ErrRange) || ms > longestExpiry:
		problem = fmt.Sprintf("{value_too_large,%s}", text)
	case err != nil && len(unsigned) > 0 && '0' <= unsigned[0] && unsigned[0] <= '9':
		problem = fmt.Sprintf("{leftover_string,%q}", bytes.TrimLeft(unsigned, "0123456789"))
	case err != nil:
		problem = "no_integer"
	case ms < 0:
		problem = fmt.Sprintf("{value_negative,%d}", ms)
	default:
		return ch.shard.Now() + ms*int64(time.Millisecond), nil
	}
	return 0, exceptionf(wire091.PreconditionFailed, "invalid expiration '%s': %s", text, problem)
}

// readCopies notes the further routing keys in CC and BCC, and reports whether there is a BCC.
func (in *incoming) readCopies(headers field.Table) (blind bool, err error) {
	in.keys = append(in.keys[:0], nil)
	for len(headers) > 0 {
		var name []byte
		var value field.Value
		if name, value, headers = headers.Next(); string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		if value.Kind != field.KindArray {
			return false, exceptionf(wire091.PreconditionFailed, "invalid message: {unacceptable_type_in_header,%q,%s}", name, value.Kind)
		}
		blind = blind || string(name) == "BCC"
		// The body may come in a later read, when the frame is gone.
		value.Data = bytes.Clone(value.Data)
		for key := range value.Elements() {
			if key.Kind == field.KindString {
				in.keys = append(in.keys, key.Data)
			}
		}
	}
	return blind, nil
}

// route sends a complete message on its way.
func (ch *channel) route() {
	in := &ch.incoming
	// The client may have taken any time over the body.
	if in.exchange.Deleted() && !ch.check(wire091.BasicPublish, ch.findExchange()) {
		return
	}
	m := ch.takeIncoming()
	queues := ch.session.Route(in.exchange, in.keys, in.headers)
	if len(queues) == 0 && in.mandatory && !isReply(m) {
		ch.sendContent(ch.beginContent(wire091.BasicReturn, m).Short(uint16(wire091.NoRoute)).ShortStr(wire091.NoRoute.String()).Raw(m.Route()), m)
		ch.countReply(m.Size())
	}
	ch.session.Publish(m, queues, ch.publisher)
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
	if ch.incoming.message != 0 {
		ch.shard.Release(ch.takeIncoming())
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
	if ch.publisher == nil {
		ch.publisher = ch.session.NewPublisher(ch.wantEndTurn)
	}
	if !noWait {
		ch.send(ch.reply(wire091.ConfirmSelectOK))
	}
	return nil
}

// sendConfirms tells the client, in one frame, of all that has been confirmed since the last.
func (ch *channel) sendConfirms() {
	if ch.publisher == nil || ch.closing {
		return
	}
	if upTo := ch.publisher.Confirmed(); upTo > ch.confirmed {
		ch.send(ch.reply(wire091.BasicAck).LongLong(upTo).Bits(upTo > ch.confirmed+1))
		ch.confirmed = upTo
	}
}

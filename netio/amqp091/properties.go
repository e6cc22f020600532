package amqp091

import (
	"bytes"
	"math"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// mostBlindBytes leaves room in a message's route for any exchange and key that a dead letter may get.
const mostBlindBytes = message.MaxRouteSize - 2*(1+math.MaxUint8)

// The properties that the broker must check or act on. The rest pass through unread.
var (
	traitProperties   = wire091.SetOf(wire091.DeliveryMode, wire091.Priority, wire091.Expiration)
	checkedProperties = wire091.SetOf(wire091.Headers, wire091.ReplyTo, wire091.UserID)
)

// checkEnvelope checks the exchange, the keys and the properties of the incoming
// message. It returns the properties if consumers are to get others than came.
func (ch *channel) checkEnvelope(encoded []byte) (rewritten []byte, err error) {
	in, properties := &ch.incoming, &ch.decoded
	in.route = in.route[:in.routeSize] // the frame may have come before
	if ch.restoresTo != "" {
		return nil, ch.checkRestored(encoded)
	}
	keyAt := 2 + int(in.route[0])
	if err := ch.Aim(&in.outlet, in.route[1:keyAt-1]); err != nil {
		return nil, err
	}
	if err := properties.Decode(encoded); err != nil {
		return nil, err
	}
	if in.traits = (message.Traits{}); properties.HasAny(traitProperties) {
		if in.traits, err = front.ReadTraits(properties); err != nil {
			return nil, err
		}
	}
	e := &in.envelope
	e.Keys = append(e.Keys[:0], in.route[keyAt:])
	if in.hasHeaders = properties.HasAny(checkedProperties); in.hasHeaders {
		if rewritten, err = ch.checkProperties(properties); err != nil {
			return nil, err
		}
	}
	return rewritten, ch.PermitKeys(&in.outlet, e.Keys)
}

func (ch *channel) checkProperties(properties *wire091.Properties) ([]byte, error) {
	rewritten, err := ch.redirectReplies(properties)
	if err != nil {
		return nil, err
	}
	blind, err := ch.incoming.readCopies(properties)
	if err != nil {
		return nil, err
	}
	if claimed, ok := properties.Get(wire091.UserID); ok && string(claimed) != ch.User.Name {
		if err := ch.User.CheckUserID(string(claimed)); err != nil {
			return nil, err
		}
	}
	if blind {
		ch.headers = properties.Headers().AppendWithout(ch.headers[:0], "BCC")
		properties.Set(wire091.Headers, ch.headers)
	}
	if blind || rewritten {
		ch.properties = properties.AppendTo(ch.properties[:0])
		return ch.properties, nil
	}
	return nil, nil
}

// readCopies notes the further routing keys in CC and BCC, and reports whether
// there is a BCC. Its keys are added to the route, as blind keys.
func (in *incoming) readCopies(properties *wire091.Properties) (blind bool, err error) {
	if !properties.MayHaveHeader("CC") && !properties.MayHaveHeader("BCC") {
		return false, nil
	}
	keys, routeSize := in.envelope.Keys, len(in.route)
	for headers := properties.Headers(); len(headers) > 0; {
		var name []byte
		var value field.Value
		if name, value, headers = headers.Next(); string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		if value.Kind != field.KindArray {
			return false, exceptionf(wire091.PreconditionFailed, "invalid message: {unacceptable_type_in_header,%q,%s}", name, value.Kind)
		}
		isBlind := string(name) == "BCC"
		blind = blind || isBlind
		// The body may come in a later read, when the frame is gone.
		value.Data = bytes.Clone(value.Data)
		for key := range value.Elements() {
			if key.Kind != field.KindString {
				continue
			}
			if keys = append(keys, key.Data); isBlind && len(key.Data) <= math.MaxUint8 {
				in.route = append(append(in.route, byte(len(key.Data))), key.Data...)
			}
		}
	}
	if in.envelope.Keys = keys; len(in.route)-routeSize > mostBlindBytes {
		return false, exceptionf(wire091.PreconditionFailed, "the keys in BCC have more than %d bytes", mostBlindBytes)
	}
	return blind, nil
}

// Prepare checks and rewrites a message that has come by another way, as a channel
// would. The names have at most 255 bytes; the caller checks user_id and the size.
func Prepare(exchange, key string, properties *wire091.Properties, body []byte) (*shard.Publication, error) {
	in := incoming{route: wire091.AppendRoute(nil, exchange, key)}
	in.envelope.Keys = [][]byte{[]byte(key)}
	traits, err := front.ReadTraits(properties)
	if err != nil {
		return nil, err
	}
	blind, err := in.readCopies(properties)
	if err != nil {
		return nil, err
	}
	if blind {
		properties.Set(wire091.Headers, properties.Headers().AppendWithout(nil, "BCC"))
	}
	in.envelope.Properties, in.envelope.Headers = properties.AppendTo(nil), properties.Headers()
	return &shard.Publication{Route: in.route, Body: body, Traits: traits, Envelope: in.envelope}, nil
}

package amqp091

import (
	"bytes"
	"math"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/netio/front"
)

// mostBlindBytes leaves room in a message's route for any exchange and key that a dead letter may get.
const mostBlindBytes = message.MaxRouteSize - 2*(1+math.MaxUint8)

// The properties that the broker must check or act on. The rest pass through unread.
var (
	traitProperties   = wire091.SetOf(wire091.DeliveryMode, wire091.Priority, wire091.Expiration)
	checkedProperties = wire091.SetOf(wire091.Headers, wire091.ReplyTo, wire091.UserID)
)

// newMessage checks the properties, and makes the message that will take the body.
func (ch *channel) newMessage(encoded []byte, bodySize int) (err error) {
	in, properties := &ch.incoming, &ch.decoded
	if err := properties.Decode(encoded); err != nil {
		return err
	}
	var traits message.Traits
	if properties.HasAny(traitProperties) {
		if traits, err = front.ReadTraits(properties); err != nil {
			return err
		}
	}
	e := &in.envelope
	e.Keys, e.Headers = append(e.Keys[:0], in.route[2+int(in.route[0]):]), nil
	checked := properties.HasAny(checkedProperties)
	if checked {
		if encoded, err = ch.checkProperties(properties, encoded); err != nil {
			return err
		}
	}
	if err := ch.PermitKeys(&in.outlet, e.Keys); err != nil {
		in.route = in.route[:2+int(in.route[0])+len(e.Keys[0])] // without blind keys, since the frame may come again
		return err
	}
	m, err := ch.Shard.NewMessage(in.route, encoded, bodySize)
	if err != nil {
		return exceptionf(wire091.ResourceError, "%s", err)
	}
	m.SetTraits(traits)
	if in.message, e.Properties = m, m.Properties(); checked {
		e.Headers = wire091.HeadersOf(e.Properties)
	}
	return nil
}

// checkProperties returns the properties as consumers are to get them.
func (ch *channel) checkProperties(properties *wire091.Properties, encoded []byte) ([]byte, error) {
	rewritten, err := ch.redirectReplies(properties)
	if err != nil {
		return nil, err
	}
	blind, err := ch.incoming.readCopies(properties.Headers())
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
	return encoded, nil
}

// readCopies notes the further routing keys in CC and BCC, and reports whether
// there is a BCC. Its keys are added to the route, as blind keys.
func (in *incoming) readCopies(headers field.Table) (blind bool, err error) {
	if !bytes.Contains(headers, []byte("CC")) {
		return false, nil
	}
	keys, routeSize := in.envelope.Keys, len(in.route)
	for len(headers) > 0 {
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

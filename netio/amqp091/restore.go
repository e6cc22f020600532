package amqp091

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

// RestoreExchange is no exchange. A channel that binds a queue to it then puts all that it publishes
// into that queue, as another broker's queue held it: the exchange and the routing key are only
// kept, no property is acted on that was acted on there, and a durable queue syncs it whatever
// its delivery mode. Any other broker refuses the binding, so it cannot route the message again.
const RestoreExchange = "amq.lepus.restore"

// startRestoring serves a binding to [RestoreExchange].
func (ch *channel) startRestoring(queue string, noWait bool) error {
	if err := ch.permitRestoring(queue); err != nil {
		return err
	}
	if ch.restoresTo = queue; !noWait {
		ch.send(ch.reply(wire091.QueueBindOK))
	}
	return nil
}

// permitRestoring asks for the rights to publish to the queue by name, to bind it, and to speak for other users.
func (ch *channel) permitRestoring(queue string) error {
	if !ch.User.HasTag("impersonator") {
		return exceptionf(wire091.AccessRefused, "restoring messages needs the tag impersonator, which user '%s' lacks", ch.User.Name)
	}
	if err := ch.Aim(&ch.incoming.outlet, nil); err != nil {
		return err
	}
	if err := ch.Permit(access.OnQueue(ch.VHost(), queue, meta.Write)); err != nil {
		return err
	}
	_, err := ch.Session.VHost().Queue(queue, ch.Session.Owner())
	return err
}

// checkRestored is [channel.checkEnvelope] for a channel that restores.
func (ch *channel) checkRestored(encoded []byte) (err error) {
	in, properties := &ch.incoming, &ch.decoded
	if err := ch.permitRestoring(ch.restoresTo); err != nil {
		return err
	}
	if err := properties.Decode(encoded); err != nil {
		return err
	}
	in.traits, err = front.ReadTraits(properties)
	in.traits.Persistent, in.past, in.hasHeaders = true, message.Restored, false
	if deaths, _ := properties.Headers().Get("x-death"); deaths.Kind == field.KindArray {
		in.past |= message.Died // so that a consumer that counts its retries by them counts on
	}
	in.envelope.Keys = append(in.envelope.Keys[:0], []byte(ch.restoresTo))
	return err
}

package front

import (
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// These are worded once for all protocols. Where RabbitMQ has such a refusal, the words are its own, since clients match them.

// ShutdownReason is what a client is told when the broker stops.
const ShutdownReason = "broker forced connection closure with reason 'shutdown'"

// The refusals of direct reply-to.
var (
	ErrReplyAcknowledges   = meta.Errorf(meta.PreconditionFailed, "reply consumer cannot acknowledge")
	ErrSecondReplyConsumer = meta.Errorf(meta.PreconditionFailed, "reply consumer already set")
	ErrNoReplyConsumer     = meta.Errorf(meta.PreconditionFailed, "fast reply consumer does not exist")
)

// ErrUncommitted ends a client that an alarm would block while its transactions hold what could lift it.
var ErrUncommitted = meta.Errorf(meta.Exhausted, "the broker is low on memory, and uncommitted transactions hold too much of it")

// CheckUncommitted refuses transactions that hold more than [Client.MostUnfinishedBytes].
func (c *Client) CheckUncommitted(bytes int) error {
	if most := c.MostUnfinishedBytes(); bytes > most {
		return meta.Errorf(meta.PreconditionFailed, "the connection's transactions hold more than %d bytes", most)
	}
	return nil
}

// TooLarge is the refusal of a body that is over max_message_size.
func (c *Client) TooLarge(size uint64) error {
	return meta.Errorf(meta.PreconditionFailed, "message size %d is larger than configured max size %d", size, c.Settings.MaxMessageSize)
}

// TimedOut is the refusal of a consumer that has kept a delivery too long.
func (c *Client) TimedOut(channel uint16, late *shard.Consumer) error {
	return meta.Errorf(meta.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
		"This timeout value can be configured, see consumers doc guide to learn more", channel, c.AckTimeout(late).Milliseconds())
}

// ReplyCodes are those of AMQP 0-9-1, which RabbitMQ also passes on in STOMP.
var ReplyCodes = map[meta.Refusal]wire091.ReplyCode{
	meta.NotFound:           wire091.NotFound,
	meta.AccessRefused:      wire091.AccessRefused,
	meta.Locked:             wire091.ResourceLocked,
	meta.PreconditionFailed: wire091.PreconditionFailed,
	meta.NotImplemented:     wire091.NotImplemented,
	meta.Exhausted:          wire091.ResourceError,
	meta.Failed:             wire091.InternalError,
}

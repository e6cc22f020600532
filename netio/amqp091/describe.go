package amqp091

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.Flushing() // the last confirms
	c.fail(0, exceptionf(wire091.ConnectionForced, "%s", reason))
}

// Describe implements [shard.Connection].
func (c *connection) Describe() shard.ConnectionInfo {
	info := c.Info(c.dialect.name)
	info.Mechanism, info.ClientProperties = c.mechanism, c.clientProperties
	info.Heartbeat, info.FrameMax, info.ChannelMax = c.heartbeat, c.frameMax, c.channelMax
	for _, number := range slices.Sorted(maps.Keys(c.channels)) {
		if ch := c.channels[number]; !ch.closing {
			info.Channels = append(info.Channels, ch.describe())
		}
	}
	return info
}

func (ch *channel) describe() shard.ChannelInfo {
	ch.incoming.outlet.Tally()
	info := shard.ChannelInfo{
		Traffic: ch.traffic, Number: int(ch.number), Confirms: ch.confirms, Transactional: ch.tx != nil,
		Prefetch: ch.prefetch, GlobalPrefetch: ch.globalPrefetch, Unacknowledged: ch.unacked.Len(),
	}
	if ch.confirms {
		info.Unconfirmed = ch.publisher.Pending()
	}
	if ch.tx != nil {
		info.UncommittedPublishes, info.UncommittedSettles = len(ch.tx.publishes), len(ch.tx.outcomes)
	}
	for _, c := range ch.consumers {
		if c != ch.replies {
			info.Consumers = append(info.Consumers, shard.ConsumerInfo{ConsumerSpec: c.spec, Tag: c.tag, AckTimeout: ch.AckTimeout(c.Consumer), Handle: c.Consumer})
		}
	}
	slices.SortFunc(info.Consumers, func(a, b shard.ConsumerInfo) int { return cmp.Compare(a.Tag, b.Tag) })
	return info
}

// Prepare checks and rewrites a message that has come by another way, as a channel
// would. The names have at most 255 bytes; the caller checks user_id and the size.
func Prepare(exchange, key string, properties *wire091.Properties, body []byte) (*shard.Publication, error) {
	in := incoming{route: slices.Concat([]byte{byte(len(exchange))}, []byte(exchange), []byte{byte(len(key))}, []byte(key))}
	in.envelope.Keys = [][]byte{[]byte(key)}
	traits, err := front.ReadTraits(properties)
	if err != nil {
		return nil, err
	}
	blind, err := in.readCopies(properties.Headers())
	if err != nil {
		return nil, err
	}
	if blind {
		properties.Set(wire091.Headers, properties.Headers().AppendWithout(nil, "BCC"))
	}
	in.envelope.Properties, in.envelope.Headers = properties.AppendTo(nil), properties.Headers()
	return &shard.Publication{Route: in.route, Body: body, Traits: traits, Envelope: in.envelope}, nil
}

var _ shard.Traveller = (*connection)(nil)

// Arrive implements [shard.Traveller].
func (c *connection) Arrive(s *shard.Shard) {
	c.scratch = c.scratches.Of(s)
	c.Client.Arrive(s)
}

// Timers implements [shard.Traveller].
func (c *connection) Timers() []*clock.Timer {
	timers := c.PulseTimers()
	for _, ch := range c.channels {
		timers = append(timers, ch.unacked.Timer())
	}
	return timers
}

package amqp091

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/shard"
)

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

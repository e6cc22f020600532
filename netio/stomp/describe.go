package stomp

import (
	"maps"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/shard"
)

var clientProperties = field.Table{}.With("product", field.String("STOMP client"))

// Describe implements [shard.Connection]. As in RabbitMQ, a connection shows one channel.
func (c *connection) Describe() shard.ConnectionInfo {
	c.incoming.outlet.Tally()
	p := &c.publishing
	channel := shard.ChannelInfo{
		Traffic: c.traffic, Number: 1, Prefetch: c.prefetch,
		Confirms: p.numbered > 0, Unconfirmed: int(p.numbered - p.answered), Transactional: len(c.transactions) > 0,
	}
	for _, tx := range c.transactions {
		channel.UncommittedPublishes += len(tx.sends)
		channel.UncommittedSettles += len(tx.outcomes)
	}
	for _, tag := range slices.Sorted(maps.Keys(c.subscriptions)) {
		s := c.subscriptions[tag]
		if channel.Unacknowledged += s.unacked.Len(); s != c.replies {
			channel.Consumers = append(channel.Consumers, shard.ConsumerInfo{ConsumerSpec: s.spec, Tag: tag, AckTimeout: c.AckTimeout(s.Consumer), Handle: s.Consumer})
		}
	}
	info := c.Info("STOMP " + c.version.String())
	info.Mechanism, info.ClientProperties, info.Heartbeat = c.mechanism, clientProperties, c.heartbeat
	info.ChannelMax, info.Channels = 1, []shard.ChannelInfo{channel}
	return info
}

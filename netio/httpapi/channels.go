package httpapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/shard"
)

type channel struct {
	*shard.ChannelInfo
	connection *connection
}

func channelsOf(connections []connection) []channel {
	return slices.DeleteFunc(everyChannelOf(connections), func(ch channel) bool { return ch.connection.NoChannels })
}

// everyChannelOf also returns those that stand for a connection which has none.
func everyChannelOf(connections []connection) (channels []channel) {
	for i := range connections {
		for j := range connections[i].Channels {
			channels = append(channels, channel{&connections[i].Channels[j], &connections[i]})
		}
	}
	return channels
}

func (ch channel) name() string { return fmt.Sprintf("%s (%d)", ch.connection.name, ch.Number) }

func (c *call) showChannel(o object, ch channel) object {
	conn, state := ch.connection, "running"
	if conn.State == "flow" {
		state = "flow"
	}
	o = append(o, object{
		{"name", ch.name()}, {"number", ch.Number}, {"vhost", conn.VHost}, {"user", conn.User}, {"user_who_performed_action", conn.User},
		{"node", c.nodeName(conn.ID.Node())}, {"state", state}, {"connection_details", conn.brief()},
		{"confirm", ch.Confirms}, {"transactional", ch.Transactional}, {"consumer_count", len(ch.Consumers)},
		{"prefetch_count", ch.Prefetch}, {"global_prefetch_count", ch.GlobalPrefetch},
		{"messages_unacknowledged", ch.Unacknowledged}, {"messages_unconfirmed", ch.Unconfirmed},
		{"messages_uncommitted", ch.UncommittedPublishes}, {"acks_uncommitted", ch.UncommittedSettles},
	}...)
	return c.rates.showTraffic(o, readTraffic(&ch.Traffic), channelKey{conn.ID, ch.Number})
}

func (c *call) listChannels() (any, error) {
	connections, err := c.connections()
	if err != nil {
		return nil, err
	}
	return list(c, channelsOf(connections), c.showChannel)
}

func (c *call) listConnectionChannels(conn connection) (any, error) {
	return list(c, channelsOf([]connection{conn}), c.showChannel)
}

func (c *call) getChannel() (any, error) {
	name := c.arg("name")
	conn, err := c.findConnection(name[:max(0, strings.LastIndex(name, " ("))], c.isMonitor())
	if err != nil {
		return nil, err
	}
	for _, ch := range everyChannelOf([]connection{conn}) {
		if ch.name() == name {
			consumers, err := c.consumersOf([]channel{ch})
			return append(c.showChannel(nil, ch), object{
				{"consumer_details", objectsOf(consumers, c.showConsumer)}, {"publishes", []object{}}, {"deliveries", []object{}},
			}...), err
		}
	}
	return nil, errNotFound
}

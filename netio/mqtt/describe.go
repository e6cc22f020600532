package mqtt

import (
	"maps"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/shard"
)

// protocolNames are RabbitMQ's.
var protocolNames = map[mqtt.Version]string{mqtt.V31: "MQTT 3-1", mqtt.V311: "MQTT 3-1-1", mqtt.V5: "MQTT 5-0"}

// families are RabbitMQ's labels in the metrics.
var families = map[mqtt.Version]string{mqtt.V31: "mqtt310", mqtt.V311: "mqtt311", mqtt.V5: "mqtt50"}

// Describe implements [shard.Connection].
func (c *connection) Describe() shard.ConnectionInfo {
	c.publishing.outlet.Tally()
	own := shard.ChannelInfo{Traffic: c.traffic, Prefetch: c.sending.window, Unacknowledged: c.sending.flights.count}
	if p := c.publishing.confirmed; p != nil {
		own.Confirms, own.Unconfirmed = true, p.Pending()
	}
	for _, name := range slices.Sorted(maps.Keys(c.sources)) {
		if s := c.sources[name]; s.consumer != nil {
			own.Consumers = append(own.Consumers, shard.ConsumerInfo{ConsumerSpec: s.spec(), Tag: "mqtt", Handle: s.consumer})
		}
	}
	info := c.Info(protocolNames[c.version])
	info.Mechanism, info.Heartbeat = "none", time.Duration(c.keepAlive)*time.Second
	info.Channels, info.NoChannels = []shard.ChannelInfo{own}, true
	if info.ClientProperties = info.ClientProperties.With("client_id", field.String(c.ClientID)); len(c.userProperties) > 0 {
		info.ClientProperties = info.ClientProperties.With("user_property", field.Nested(c.userProperties))
	}
	info.Details = field.Table{}.With("client_id", field.String(c.ClientID)).With("clean_sess", field.Bool(c.cleanStart && c.expiry == 0)).
		With("exchange", field.String(c.options.Exchange)).With("prefetch", field.Int(int64(own.Prefetch))).
		With("messages_unconfirmed", field.Int(int64(own.Unconfirmed))).With("messages_unacknowledged", field.Int(int64(own.Unacknowledged)))
	return info
}

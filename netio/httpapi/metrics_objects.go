package httpapi

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

func keyOfQueue(q queueInfo) any { return q.Queue }

func queueTypeLabel(q queueInfo) string { return "rabbit_" + q.Type() + "_queue" }

var queueMetrics = &metricTable[queueInfo]{
	labels: []string{"vhost", "queue"}, values: func(q queueInfo) []string { return []string{q.VHost().Name, q.Name} },
	ofObjects: true, key: keyOfQueue,
	metrics: []metric[queueInfo]{
		{"rabbitmq_queue_messages", "queue_coarse_metrics", "Messages, ready or unacknowledged.",
			func(q queueInfo) float64 { return float64(q.stats.Ready + q.stats.Unacknowledged) }},
		{"rabbitmq_queue_messages_ready", "queue_coarse_metrics", "Messages that wait for a consumer.",
			func(q queueInfo) float64 { return float64(q.stats.Ready) }},
		{"rabbitmq_queue_messages_unacked", "queue_coarse_metrics", "Messages that wait for an acknowledgement.",
			func(q queueInfo) float64 { return float64(q.stats.Unacknowledged) }},
		{"rabbitmq_queue_consumers", "queue_consumer_count queue_metrics", "Consumers of the queue.",
			func(q queueInfo) float64 { return float64(q.stats.Consumers) }},
		{"rabbitmq_queue_process_memory_bytes", "queue_metrics", "Memory that the queue's messages take.",
			func(q queueInfo) float64 { return float64(q.stats.MemoryBytes) }},
		{"rabbitmq_queue_messages_ram", "queue_metrics", "Messages in memory.",
			func(q queueInfo) float64 { return float64(q.stats.Ready + q.stats.Unacknowledged - q.stats.PagedOut) }},
		{"rabbitmq_queue_messages_paged_out", "queue_metrics", "Messages that are only on disk.",
			func(q queueInfo) float64 { return float64(q.stats.PagedOut) }},
		{"rabbitmq_queue_messages_persistent", "queue_metrics", "Messages that a restart would keep.",
			func(q queueInfo) float64 { return float64(q.stats.Persistent) }},
		{"rabbitmq_queue_consumer_capacity", "queue_metrics", "Share of the last 5 s in which a consumer had room.",
			func(q queueInfo) float64 { return q.stats.Capacity }},
		{"rabbitmq_queue_consumer_utilisation", "queue_metrics", "The same as the capacity.",
			func(q queueInfo) float64 { return q.stats.Capacity }},
		{"rabbitmq_queue_messages_bytes", "queue_metrics", "Size of all bodies.",
			func(q queueInfo) float64 { return float64(q.stats.ReadyBytes + q.stats.UnacknowledgedBytes) }},
		{"rabbitmq_queue_messages_ready_bytes", "queue_metrics", "Size of the bodies that wait for a consumer.",
			func(q queueInfo) float64 { return float64(q.stats.ReadyBytes) }},
		{"rabbitmq_queue_messages_unacked_bytes", "queue_metrics", "Size of the bodies that wait for an acknowledgement.",
			func(q queueInfo) float64 { return float64(q.stats.UnacknowledgedBytes) }},
		{"rabbitmq_queue_messages_published_total", "channel_queue_exchange_metrics", "Messages that entered the queue.",
			func(q queueInfo) float64 { return float64(q.stats.Published) }},
		{"rabbitmq_queue_messages_redelivered_total", "queue_delivery_metrics", "Deliveries of messages that were delivered before.",
			func(q queueInfo) float64 { return float64(q.stats.Redelivered) }},
		{"rabbitmq_queue_messages_acked_total", "queue_delivery_metrics", "Messages acknowledged.",
			func(q queueInfo) float64 { return float64(q.stats.Acknowledged) }},
		{"lepus_queue_messages_delivered_total", "queue_delivery_metrics", "Messages handed to clients in any way.",
			func(q queueInfo) float64 { return float64(q.stats.Delivered + q.stats.Got) }},
	},
}

var queueInfoMetrics = &metricTable[queueInfo]{
	labels: []string{"vhost", "queue", "queue_type", "membership"}, ofObjects: true, key: keyOfQueue,
	values: func(q queueInfo) []string { return []string{q.VHost().Name, q.Name, queueTypeLabel(q), "leader"} },
	metrics: []metric[queueInfo]{
		{"rabbitmq_queue_info", "queue_coarse_metrics queue_consumer_count queue_metrics queue_delivery_metrics", "The type of the queue.",
			func(queueInfo) float64 { return 1 }},
	},
}

func keyOfExchange(x *meta.Exchange) any { return x }

var exchangeMetrics = &metricTable[*meta.Exchange]{
	labels: []string{"vhost", "exchange"}, values: func(x *meta.Exchange) []string { return []string{x.VHost().Name, x.Name} },
	ofObjects: true, key: keyOfExchange,
	metrics: []metric[*meta.Exchange]{
		{"rabbitmq_exchange_messages_published_total", "exchange_metrics", "Messages published to the exchange.",
			func(x *meta.Exchange) float64 { return float64(x.Published.Load()) }},
	},
}

func exchangeInfoMetrics(state *meta.State) *metricTable[*meta.Exchange] {
	return &metricTable[*meta.Exchange]{
		labels: []string{"vhost", "exchange", "type"}, ofObjects: true, key: keyOfExchange,
		values: func(x *meta.Exchange) []string { return []string{x.VHost().Name, x.Name, x.Kind} },
		metrics: []metric[*meta.Exchange]{
			{"rabbitmq_cluster_exchange_name", "exchange_names", "1 for each exchange.",
				func(*meta.Exchange) float64 { return 1 }},
			{"rabbitmq_cluster_exchange_bindings", "exchange_bindings", "Bindings that the exchange is the source of.",
				func(x *meta.Exchange) float64 { return float64(len(state.BindingsFrom(x))) }},
		},
	}
}

var vhostMetrics = &metricTable[*meta.VHost]{
	labels: []string{"vhost"}, values: func(v *meta.VHost) []string { return []string{v.Name} },
	ofObjects: true, key: func(v *meta.VHost) any { return v },
	metrics: []metric[*meta.VHost]{
		{"rabbitmq_cluster_vhost_status", "vhost_status", "1 for each virtual host, none of which can stop alone.",
			func(*meta.VHost) float64 { return 1 }},
	},
}

var mqttMetrics = &metricTable[*meta.VHost]{
	labels: vhostMetrics.labels, values: vhostMetrics.values, ofObjects: true, key: vhostMetrics.key,
	metrics: []metric[*meta.VHost]{
		{"lepus_mqtt_sessions", "", "Sessions that are kept, or share a subscription.",
			func(v *meta.VHost) float64 { return float64(v.ClientCount()) }},
		{"lepus_mqtt_retained_messages", "", "Retained messages.",
			func(v *meta.VHost) float64 { return float64(v.RetainedSize().Messages) }},
		{"lepus_mqtt_retained_bytes", "", "Memory that they count for.",
			func(v *meta.VHost) float64 { return float64(v.RetainedSize().Bytes) }},
	},
}

// RabbitMQ labels a connection, too, with "channel".
var connectionMetrics = &metricTable[connection]{
	labels: []string{"channel"}, values: func(c connection) []string { return []string{c.name} },
	ofObjects: true, key: func(c connection) any { return c.ID },
	metrics: []metric[connection]{
		{"rabbitmq_connection_incoming_bytes_total", "connection_coarse_metrics", "Bytes received.",
			func(c connection) float64 { return float64(c.ReceivedBytes) }},
		{"rabbitmq_connection_outgoing_bytes_total", "connection_coarse_metrics", "Bytes sent.",
			func(c connection) float64 { return float64(c.SentBytes) }},
		{"rabbitmq_connection_channels", "connection_metrics", "Channels of the connection.",
			func(c connection) float64 { return float64(c.ChannelCount()) }},
	},
}

func keyOfChannel(ch channel) any { return channelKey{ch.connection.ID, ch.Number} }

var channelMetrics = &metricTable[channel]{
	labels: []string{"channel"}, values: func(ch channel) []string { return []string{ch.name()} },
	ofObjects: true, key: keyOfChannel,
	metrics: []metric[channel]{
		{"rabbitmq_channel_consumers", "channel_metrics", "Consumers on the channel.",
			func(ch channel) float64 { return float64(len(ch.Consumers)) }},
		{"rabbitmq_channel_messages_unacked", "channel_metrics", "Deliveries that wait for an acknowledgement.",
			func(ch channel) float64 { return float64(ch.Unacknowledged) }},
		{"rabbitmq_channel_messages_unconfirmed", "channel_metrics", "Publishes that wait for a confirm.",
			func(ch channel) float64 { return float64(ch.Unconfirmed) }},
		{"rabbitmq_channel_messages_uncommitted", "channel_metrics", "Publishes that wait for a commit.",
			func(ch channel) float64 { return float64(ch.UncommittedPublishes) }},
		{"rabbitmq_channel_acks_uncommitted", "channel_metrics", "Acknowledgements that wait for a commit.",
			func(ch channel) float64 { return float64(ch.UncommittedSettles) }},
		{"rabbitmq_consumer_prefetch", "channel_metrics", "The prefetch limit of each consumer.",
			func(ch channel) float64 { return float64(ch.Prefetch) }},
		{"rabbitmq_channel_prefetch", "channel_metrics", "The prefetch limit of the whole channel.",
			func(ch channel) float64 { return float64(ch.GlobalPrefetch) }},
	},
}

var trafficMetrics = []metric[*shard.Traffic]{
	{"rabbitmq_channel_messages_published_total", "channel_exchange_metrics", "Messages published.",
		func(t *shard.Traffic) float64 { return float64(t.Published) }},
	{"rabbitmq_channel_messages_confirmed_total", "channel_exchange_metrics", "Messages confirmed.",
		func(t *shard.Traffic) float64 { return float64(t.Confirmed) }},
	{"rabbitmq_channel_messages_unroutable_returned_total", "channel_exchange_metrics", "Messages that found no queue and were returned.",
		func(t *shard.Traffic) float64 { return float64(t.Returned) }},
	{"rabbitmq_channel_messages_unroutable_dropped_total", "channel_exchange_metrics", "Messages that found no queue and were dropped.",
		func(t *shard.Traffic) float64 { return float64(t.Dropped) }},
	{"rabbitmq_channel_get_ack_total", "channel_queue_metrics", "Gets that need an acknowledgement.",
		func(t *shard.Traffic) float64 { return float64(t.Got) }},
	{"rabbitmq_channel_get_total", "channel_queue_metrics", "Gets that need none.",
		func(t *shard.Traffic) float64 { return float64(t.GotNoAck) }},
	{"rabbitmq_channel_get_empty_total", "channel_queue_metrics", "Gets that found no message.",
		func(t *shard.Traffic) float64 { return float64(t.GotEmpty) }},
	{"rabbitmq_channel_messages_delivered_ack_total", "channel_queue_metrics", "Deliveries that need an acknowledgement.",
		func(t *shard.Traffic) float64 { return float64(t.Delivered) }},
	{"rabbitmq_channel_messages_delivered_total", "channel_queue_metrics", "Deliveries that need none.",
		func(t *shard.Traffic) float64 { return float64(t.DeliveredNoAck) }},
	{"rabbitmq_channel_messages_redelivered_total", "channel_queue_metrics", "Deliveries of messages that were delivered before.",
		func(t *shard.Traffic) float64 { return float64(t.Redelivered) }},
	{"rabbitmq_channel_messages_acked_total", "channel_queue_metrics", "Messages acknowledged.",
		func(t *shard.Traffic) float64 { return float64(t.Acknowledged) }},
}

func trafficMetricsOf[T any](traffic func(T) *shard.Traffic) (all []metric[T]) {
	for _, m := range trafficMetrics {
		all = append(all, metric[T]{m.name, m.families, m.help, func(subject T) float64 { return m.value(traffic(subject)) }})
	}
	return all
}

var openChannelMetrics = &metricTable[channel]{
	labels: []string{"channel", "vhost"}, values: func(ch channel) []string { return []string{ch.name(), ch.connection.VHost} },
	ofObjects: true, key: keyOfChannel, metrics: trafficMetricsOf(func(ch channel) *shard.Traffic { return &ch.Traffic }),
}

// allChannelMetrics also count the channels that came and went between two scrapes.
var allChannelMetrics = &metricTable[*flow]{key: keyOfFlow, metrics: trafficMetricsOf(func(f *flow) *shard.Traffic { return &f.Traffic })}

package httpapi

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// A flow is the traffic of one virtual host in one protocol, closed channels included.
// It is the largest part of the traffic whose counters end all at once.
type flow struct {
	flowKey
	shard.Traffic
	publishers, consumers int
}

type flowKey struct {
	vhost  *meta.VHost
	family string
}

func keyOfFlow(f *flow) any { return f.flowKey }

func (s *scrape) flows(vhosts []*meta.VHost) (all []*flow) {
	byName, flows := map[string]*meta.VHost{}, map[flowKey]*flow{}
	flowOf := func(vhost, family string) *flow {
		key := flowKey{byName[vhost], family}
		if flows[key] == nil {
			if flows[key] = (&flow{flowKey: key}); key.vhost != nil {
				all = append(all, flows[key])
			}
		}
		return flows[key]
	}
	for _, v := range vhosts {
		byName[v.Name] = v
		flowOf(v.Name, overAMQP["protocol"]) // zero is worth saying
	}
	for _, retired := range s.Retired {
		for source, traffic := range retired {
			flowOf(source.VHost, source.Family).Add(&traffic)
		}
	}
	for _, c := range s.Connections {
		for i := range c.Channels {
			f, ch := flowOf(c.VHost, c.Family), &c.Channels[i]
			f.Add(&ch.Traffic)
			f.publishers += int(min(ch.Published, 1))
			f.consumers += len(ch.Consumers)
		}
	}
	return all
}

var overAMQP = map[string]string{"protocol": "amqp091"}

var globalMetrics = &metricTable[*flow]{
	labels: []string{"protocol"}, values: func(f *flow) []string { return []string{f.family} }, key: keyOfFlow,
	metrics: []metric[*flow]{
		{"rabbitmq_global_publishers", "", "Open channels that have published.",
			func(f *flow) float64 { return float64(f.publishers) }},
		{"rabbitmq_global_consumers", "", "Consumers.",
			func(f *flow) float64 { return float64(f.consumers) }},
		{"rabbitmq_global_messages_received_total", "", "Messages from publishers.",
			func(f *flow) float64 { return float64(f.Published) }},
		{"rabbitmq_global_messages_confirmed_total", "", "Messages confirmed to publishers.",
			func(f *flow) float64 { return float64(f.Confirmed) }},
		{"rabbitmq_global_messages_unroutable_dropped_total", "", "Messages that found no queue and were dropped.",
			func(f *flow) float64 { return float64(f.Dropped) }},
		{"rabbitmq_global_messages_unroutable_returned_total", "", "Messages that found no queue and were returned.",
			func(f *flow) float64 { return float64(f.Returned) }},
		{"rabbitmq_global_messages_delivered_total", "", "Messages handed to clients in any way.",
			func(f *flow) float64 { return float64(handedOut(&f.Traffic)) }},
		{"rabbitmq_global_messages_delivered_consume_manual_ack_total", "", "Deliveries that need an acknowledgement.",
			func(f *flow) float64 { return float64(f.Delivered) }},
		{"rabbitmq_global_messages_delivered_consume_auto_ack_total", "", "Deliveries that need none.",
			func(f *flow) float64 { return float64(f.DeliveredNoAck) }},
		{"rabbitmq_global_messages_delivered_get_manual_ack_total", "", "Gets that need an acknowledgement.",
			func(f *flow) float64 { return float64(f.Got) }},
		{"rabbitmq_global_messages_delivered_get_auto_ack_total", "", "Gets that need none.",
			func(f *flow) float64 { return float64(f.GotNoAck) }},
		{"rabbitmq_global_messages_get_empty_total", "", "Gets that found no message.",
			func(f *flow) float64 { return float64(f.GotEmpty) }},
		{"rabbitmq_global_messages_redelivered_total", "", "Deliveries of messages that were delivered before.",
			func(f *flow) float64 { return float64(f.Redelivered) }},
		{"rabbitmq_global_messages_acknowledged_total", "", "Messages that clients acknowledged.",
			func(f *flow) float64 { return float64(f.Acknowledged) }},
	},
}

var routingMetrics = &metricTable[queueInfo]{
	constant: overAMQP, key: keyOfQueue,
	metrics: []metric[queueInfo]{
		{"rabbitmq_global_messages_routed_total", "", "Messages that entered a queue, once for each queue.",
			func(q queueInfo) float64 { return float64(q.stats.Published) }},
	},
}

func deadLetterStrategy(b *meta.Behaviour) string {
	switch {
	case !b.DeadLetter:
		return "disabled"
	case b.DeadLetters.Retry:
		return "at_least_once"
	}
	return "at_most_once"
}

var deathMetrics = &metricTable[queueInfo]{
	labels: []string{"queue_type", "dead_letter_strategy"}, key: keyOfQueue,
	values: func(q queueInfo) []string { return []string{queueTypeLabel(q), deadLetterStrategy(q.Behaviour())} },
	metrics: []metric[queueInfo]{
		{"rabbitmq_global_messages_dead_lettered_expired_total", "", "Messages that expired.",
			func(q queueInfo) float64 { return float64(q.stats.Dead[queue.Expired]) }},
		{"rabbitmq_global_messages_dead_lettered_maxlen_total", "", "Messages that a length limit pushed out.",
			func(q queueInfo) float64 { return float64(q.stats.Dead[queue.MaxLength]) }},
		{"rabbitmq_global_messages_dead_lettered_rejected_total", "", "Messages that consumers rejected for good.",
			func(q queueInfo) float64 { return float64(q.stats.Dead[queue.WasRejected]) }},
		{"rabbitmq_global_messages_dead_lettered_delivery_limit_total", "", "Messages that passed their delivery limit.",
			func(q queueInfo) float64 { return float64(q.stats.Dead[queue.DeliveryLimit]) }},
	},
}
